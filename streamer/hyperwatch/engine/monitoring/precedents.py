"""What verdicts say of a tag's excursions: "normal" quiets their like, "anomalous" raises it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.types import Example, Label, Neighbour

ODD = 4.0
"""A verdict is on the tags that had a finding, or lay so many deviations off."""
LARGER = 1.5
""""Normal" also covers an excursion that is this many times as large."""
SMALLER = 0.5
""""Anomalous" also covers one that is this share as large."""
NOISE_REACH = 4.0
"""Where variance is added, single readings go this many times as far as the jitter."""
EVERYWHERE = None
LOST, ADDED = "lost_variance", "added_variance"


class Excursion(NamedTuple):
    """One tag of one row."""

    entity: str
    field: str
    finding: str
    deviation: float
    observed: float | str
    usual: float | str


class _Judged(NamedTuple):
    verdict_id: str
    anomalous: bool
    entity: str
    size: float
    value: float | None


Side = int | str
"""1 or -1, 0 for lost variance, or a text."""


class Precedents:
    """An index of verdicts, to be made anew when they change."""

    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._judged: dict[tuple[str | None, str, Side], list[_Judged]] = defaultdict(list)
        self._modes: dict[tuple[str | None, str], bool] = {}
        for verdict_id, label in labels.items():
            for example in label.examples:
                scope = EVERYWHERE if label.is_shared else example.entity
                for field, side, size, value in _odd_tags(example):
                    judged = _Judged(verdict_id, label.anomalous, example.entity, size, value)
                    self._judged[scope, field, side].append(judged)
                if (mode := example.texts.get(MODE)) and example.findings:
                    self._modes[example.entity if label.anomalous else scope, mode] = (
                        label.anomalous
                    )
        self.fields = {field for _, field, _ in self._judged}

    def on_mode(self, entity: str, mode: str) -> bool | None:
        """Return whether the latest verdict on an excursion in a mode was "anomalous"."""
        return self._modes.get((entity, mode), self._modes.get((EVERYWHERE, mode)))

    def decide(self, excursion: Excursion) -> bool | None:
        """Return whether an excursion's like was judged anomalous, or None if it has not been.

        "Normal" prevails, unless this very entity's like was judged anomalous.
        """
        covering = [each for each in self._like(excursion) if _covers(each, excursion)]
        if any(each.anomalous and each.entity == excursion.entity for each in covering):
            return True
        return all(each.anomalous for each in covering) if covering else None

    def nearest(self, excursion: Excursion) -> Neighbour | None:
        """Return the verdict on the same tag and direction that is nearest in size."""
        size = abs(excursion.deviation) + 1
        found = [
            Neighbour(
                each.verdict_id, each.anomalous, min(size, each.size + 1) / max(size, each.size + 1)
            )
            for each in self._like(excursion)
        ]
        return max(found, key=lambda neighbour: neighbour.similarity, default=None)

    def _like(self, excursion: Excursion) -> list[_Judged]:
        side = _side(excursion.finding, excursion.deviation, excursion.observed)
        keys = ((scope, excursion.field, side) for scope in (excursion.entity, EVERYWHERE))
        return [each for key in keys for each in self._judged.get(key, ())]


def _side(finding: str | None, deviation: float, value: float | str) -> Side:
    if isinstance(value, str):
        return value
    return 0 if finding == LOST else 1 if deviation > 0 else -1


def _odd_tags(example: Example) -> Iterator[tuple[str, Side, float, float | None]]:
    for field, text in example.texts.items():
        if field in example.findings:
            yield field, text, 0.0, None
    for field, value in example.numbers.items():
        finding, deviation = example.findings.get(field), example.deviations.get(field, 0.0)
        if finding == ADDED:
            yield from ((field, side, NOISE_REACH * (abs(deviation) + 1), None) for side in (1, -1))
        elif finding or abs(deviation) >= ODD:
            level = value if finding in (None, "step", "drift") else None
            yield field, _side(finding, deviation, value), abs(deviation), level


def _covers(judged: _Judged, excursion: Excursion) -> bool:
    observed, usual, size = excursion.observed, excursion.usual, abs(excursion.deviation)
    if isinstance(observed, str) or isinstance(usual, str) or excursion.finding == LOST:
        return True
    if judged.anomalous:
        return size >= SMALLER * judged.size
    if size <= LARGER * judged.size:
        return True
    # On its own entity, the value that was judged holds too, however the tag's spread has changed.
    is_comparable = judged.entity == excursion.entity and excursion.finding in ("step", "drift")
    if judged.value is None or not is_comparable or observed == usual:
        return False
    return LARGER * (judged.value - usual) / (observed - usual) >= 1
