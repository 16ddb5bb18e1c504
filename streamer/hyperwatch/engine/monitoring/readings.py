"""The readings of one batch that lie beyond a usual range, in terms of named tags."""

import math
from collections.abc import Container

import numpy as np

from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.judging import Outcome
from hyperwatch.engine.precedents.weighing import Precedents, Weighed
from hyperwatch.engine.types import Explanation, Reason, Signature
from hyperwatch_models.signals.excursions import NOTABLE
from hyperwatch_models.signals.monitor import LARGEST
from hyperwatch_models.signals.pace import QUIET_ROWS, QUIET_SECONDS
from hyperwatch_models.signals.state import Shape
from hyperwatch_models.stream.kernel import Doubles

WEIGHED = -7.0
"""Verdicts are not asked about a reading with lower log odds."""
MAX_REASONS = 5
FINDINGS = [shape.name.lower() for shape in Shape]
RARE_TEXT = "rare_text"


class Readings:
    """Notes signatures in the outcome's rows, and lets verdicts change its scores.

    A reading whose like was judged normal gets at most the `quiet_score`.
    """

    def __init__(
        self, out: Outcome, seconds: Doubles, precedents: Precedents, quiet_score: float
    ) -> None:
        self._out, self._precedents = out, precedents
        self._weighed: dict[tuple[int, int], tuple[Signature, Weighed]] = {}
        self.records = out.readings
        """By row, and there the most suspect first."""
        self._sort()
        if len(self.records) and self._weigh(seconds, quiet_score):
            self._sort()

    def name(self, index: int) -> tuple[str, str]:
        """Return a reading's tag and its finding."""
        reading = self.records[index]
        name = self._out.kept.layout(reading["row"]).names[reading["tag"]]
        return (name[:-1], RARE_TEXT) if name.endswith(TEXT) else (name, FINDINGS[reading["shape"]])

    def driver(self, row: int) -> str:
        own = self._of_row(row)
        return self.name(own[0])[0] if own else ""

    def explain(self, key: int, lead: str | None, without: Container[str]) -> Explanation:
        """Give a row's reasons: first any of the `lead` tag, and none of the tags in `without`."""
        row = self._out.kept.row_of(key)
        assert row is not None
        tags = {index: self.name(index)[0] for index in self._of_row(row)}
        own = [index for index, tag in tags.items() if tag == lead or tag not in without]
        if not (own := sorted(own, key=lambda index: tags[index] != lead)[:MAX_REASONS]):
            return Explanation([], None)
        least = min(NOTABLE, self.records["score"][own[0]] - 1)
        own = [index for index in own if self.records["score"][index] > least]
        scores = self.records["score"][own]
        odds = np.exp((scores - scores.max()) / 2)
        shares = (odds / odds.sum()).tolist()
        reasons = [self._reason(*each) for each in zip(own, shares, strict=True)]
        if not (found := self._weighed.get((row, int(self.records["tag"][own[0]])))):
            return Explanation(reasons, None)
        return self._precedents.explain(reasons, *found)

    def _of_row(self, row: int) -> range:
        return range(*self.records["row"].searchsorted((row, row + 1)))

    def _sort(self) -> None:
        records = self.records
        self.records = records.take(np.lexsort((records["tag"], -records["score"], records["row"])))

    def _weigh(self, seconds: Doubles, quiet_score: float) -> bool:
        """Return whether any score has changed."""
        records, kept, changed = self.records, self._out.kept, []
        scores, stands = records["score"], records["stands"]
        chosen = np.flatnonzero((scores > WEIGHED) | stands | records["is_confirmed"])
        rows = records["row"][chosen]
        patience = np.maximum(QUIET_SECONDS, QUIET_ROWS * self._out.paces[rows, 1])
        columns = chosen, rows, seconds[rows], patience
        for index, row, time, quiet in zip(*(each.tolist() for each in columns), strict=True):
            signature = self._signature(index, time)
            weighed = self._precedents.weigh(signature, quiet)
            if records["is_rebaselined"][index] and signature.score < NOTABLE and weighed.shift > 0:
                weighed = Weighed()  # Or a confirmed fault that stands would hide a further one.
            if stands[index] or signature.score + max(weighed.shift, 0) > NOTABLE:
                kept.signatures.setdefault(row, []).append(signature)
            if weighed.shift == -math.inf:
                scores[index], stands[index] = min(signature.score, quiet_score), False
            elif weighed.shift:
                scores[index] += weighed.shift
                self._weighed[row, int(records["tag"][index])] = signature, weighed
            if weighed.shift:
                changed.append(row)
        if not changed:
            return False
        self._out.scores[changed] = -np.inf
        again = np.isin(records["row"], changed)
        np.maximum.at(self._out.scores, records["row"][again], scores[again])
        return True

    def _signature(self, index: int, time: float) -> Signature:
        (field, finding), reading = self.name(index), self.records[index]
        kept, row, deviation = self._out.kept, int(reading["row"]), float(reading["deviation"])
        direction = "up" if deviation > 0 else "down"
        sizes, ordinary = (float(reading["size"]), abs(deviation)), float(reading["ordinary"])
        if finding in (RARE_TEXT, "lost_variance"):
            direction = kept.texts.get(row, {}).get(field, "") if finding == RARE_TEXT else ""
            sizes, ordinary = (1.0, 1.0), 0.0
        value = (
            float(reading["observed"]) if finding in ("step", "drift", "lost_variance") else None
        )
        about = kept.layout(row).entity, field, direction, finding
        score, mode = float(reading["score"]), self._out.other_modes.get(row, "")
        return Signature(*about, *sizes, score, time, value, mode=mode, ordinary=ordinary)

    def _reason(self, index: int, share: float) -> Reason:
        reading, (field, finding) = self.records[index], self.name(index)
        kept, row = self._out.kept, int(reading["row"])
        if finding == RARE_TEXT and field in (texts := kept.texts.get(row, {})):
            return Reason(field, texts[field], self._out.usual_texts[row, field], share, finding)
        observed, usual = float(reading["observed"]), float(reading["usual"])
        if abs(observed) == LARGEST:  # The model saw it cut off.
            observed = float(kept.values[kept.starts[row] + reading["tag"]])
        return Reason(field, observed, _rounded(usual, observed), share, finding)


def _rounded(usual: float, observed: float) -> float:
    """Drop the digits that are nothing beside the difference from the observed value.

    That counts only up to a limit, or the huge number that a logger writes for "no value" would
    leave none.
    """
    gap = min(abs(observed - usual), max(abs(usual), 1.0))
    return round(usual, 4 - math.ceil(math.log10(gap))) + 0.0 if gap else observed
