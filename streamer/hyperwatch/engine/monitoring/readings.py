"""The readings of one batch that lie beyond a usual range, in terms of named tags."""

import math
from collections.abc import Container

import numpy as np

from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.judging import Outcome, joined
from hyperwatch.engine.monitoring.precedents import Excursion, Precedents
from hyperwatch.engine.types import Explanation, Reason
from hyperwatch_models.signals.excursions import NOTABLE
from hyperwatch_models.signals.monitor import LARGEST
from hyperwatch_models.signals.state import Shape

CONFIRMED = 2.0
"""What an "anomalous" verdict adds to the log odds of its like."""
MAX_REASONS = 5
FINDINGS = [shape.name.lower() for shape in Shape]
RARE_TEXT = "rare_text"


class Readings:
    """Notes findings in the outcome's rows, and lets verdicts change its scores.

    A reading whose like was judged normal gets at most the `quiet_score`.
    """

    def __init__(self, out: Outcome, precedents: Precedents, quiet_score: float) -> None:
        self._out = out
        self.records = joined(out.readings)
        """By row, and there the most suspect first."""
        if not out.readings:
            return
        self._note_findings()
        if precedents.fields:
            self._heed(precedents, quiet_score)
        self.records = self.records[np.lexsort((-self.records["score"], self.records["row"]))]

    def name(self, index: int) -> tuple[str, str]:
        """Return a reading's tag and its finding."""
        reading = self.records[index]
        name = self._out.kept[reading["row"]].layout.names[reading["tag"]]
        return (name[:-1], RARE_TEXT) if name.endswith(TEXT) else (name, FINDINGS[reading["shape"]])

    def driver(self, row: int) -> str:
        own = self._of_row(row)
        return self.name(own[0])[0] if own else ""

    def explain(
        self, row: int, precedents: Precedents, lead: str | None, without: Container[str]
    ) -> Explanation:
        """Give a row's reasons: first any of the `lead` tag, and none of the tags in `without`."""
        tags = {index: self.name(index)[0] for index in self._of_row(row)}
        own = [index for index, tag in tags.items() if tag == lead or tag not in without]
        if not (own := sorted(own, key=lambda index: tags[index] != lead)[:MAX_REASONS]):
            return Explanation([], None)
        least = min(NOTABLE, self.records["score"][own[0]] - 1)
        own = [index for index in own if self.records["score"][index] > least]
        scores = self.records["score"][own]
        odds = np.exp((scores - scores.max()) / 2)
        excursions = list(map(self._excursion, own))
        reasons = [
            Reason(each.field, each.observed, each.usual, share, each.finding)
            for each, share in zip(excursions, (odds / odds.sum()).tolist(), strict=True)
        ]
        return Explanation(reasons, next(filter(None, map(precedents.nearest, excursions)), None))

    def _of_row(self, row: int) -> range:
        return range(*self.records["row"].searchsorted((row, row + 1)))

    def _above(self, score: float) -> list[tuple[int, int]]:
        """Return the index and row of each reading that passes a score, or whose fault stands."""
        chosen = np.flatnonzero((self.records["score"] > score) | self.records["stands"])
        return list(zip(chosen.tolist(), self.records["row"][chosen].tolist(), strict=True))

    def _note_findings(self) -> None:
        kept = self._out.kept
        for index, row in self._above(NOTABLE):
            field, finding = self.name(index)
            if findings := kept[row].findings:
                findings[field] = finding
            else:
                kept[row] = kept[row]._replace(findings={field: finding})

    def _heed(self, precedents: Precedents, quiet_score: float) -> None:
        scores, rows, changed = self.records["score"], self.records["row"], []
        for index, row in self._above(NOTABLE - CONFIRMED):
            if self.name(index)[0] not in precedents.fields:
                continue
            if (is_anomalous := precedents.decide(self._excursion(index))) is None:
                continue
            changed.append(row)
            if is_anomalous:
                scores[index] += CONFIRMED
            else:
                scores[index] = min(scores[index], quiet_score)
                self.records["stands"][index] = False
        self._out.scores[changed] = -np.inf
        again = np.isin(rows, changed)
        np.maximum.at(self._out.scores, rows[again], scores[again])

    def _excursion(self, index: int) -> Excursion:
        reading, (field, finding) = self.records[index], self.name(index)
        row, deviation = int(reading["row"]), float(reading["deviation"])
        kept = self._out.kept[row]
        if finding == RARE_TEXT and kept.texts and field in kept.texts:
            texts = kept.texts[field], self._out.usual_texts[row, field]
            return Excursion(kept.layout.entity, field, finding, deviation, *texts)
        observed, usual = float(reading["observed"]), float(reading["usual"])
        if abs(observed) == LARGEST:  # The model saw it cut off.
            observed = float(np.frombuffer(kept.values)[reading["tag"]])
        return Excursion(
            kept.layout.entity, field, finding, deviation, observed, _rounded(usual, observed)
        )


def _rounded(usual: float, observed: float) -> float:
    """Drop the digits that are nothing beside the difference from the observed value.

    That counts only up to a limit, or the huge number that a logger writes for "no value" would
    leave none.
    """
    gap = min(abs(observed - usual), max(abs(usual), 1.0))
    return round(usual, 4 - math.ceil(math.log10(gap))) + 0.0 if gap else observed
