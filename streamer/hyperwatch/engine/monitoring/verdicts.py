"""What verdicts say of operating modes, and which changes of a tag they have confirmed."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import numpy as np

from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.tag_settings import SettingsCache
from hyperwatch.engine.monitoring.timetable import OVERDUE
from hyperwatch.engine.precedents.weighing import SAME
from hyperwatch.engine.types import Label, Signature
from hyperwatch_models.signals.excursions import ALARMING
from hyperwatch_models.signals.row import COMPARED
from hyperwatch_models.signals.state import Records, Shape

EVERYWHERE = None
_Limit = tuple[str, str, float | list[list[float]]]
"""A column, a field of `row.SETTING`, and its value."""
_COMPARED = [Shape(each).name.lower() for each in COMPARED]


class MachineVerdicts:
    """An index, to be made anew when the verdicts change."""

    def __init__(self, labels: Mapping[str, Label], configured: SettingsCache) -> None:
        self._modes: dict[tuple[str | None, str], bool] = {}
        limits: dict[str, list[_Limit]] = defaultdict(list)
        for label in labels.values():
            for example in label.examples:
                if (mode := example.texts.get(MODE)) and example.signatures:
                    is_shared = label.is_shared and not label.anomalous
                    whose = EVERYWHERE if is_shared else example.entity
                    self._modes[whose, mode] = label.anomalous
                    # A mode that was kept too long shows as this, and so can a new one.
                    if any(e.mode and e.finding == "schedule" for e in example.signatures):
                        self._modes[whose, OVERDUE + mode] = label.anomalous
                for each in example.signatures if label.anomalous else ():
                    limits[each.entity] += _limit(each)
        make = partial(_with_limits, configured, limits)
        self.settings = SettingsCache(make, configured.most_tags)
        """Those that are `configured`, with the limits that confirmed faults have set."""

    def on_mode(self, entity: str, mode: str) -> bool | None:
        """Return whether the latest verdict on an excursion in a mode was "anomalous"."""
        return self._modes.get((entity, mode), self._modes.get((EVERYWHERE, mode)))


def _with_limits(
    configured: SettingsCache,
    limits: Mapping[str, list[_Limit]],
    entity: str,
    names: tuple[str, ...],
) -> Records:
    """Have the faults reported that were confirmed on a machine, even once they are usual."""
    if not limits.get(entity):
        return configured[entity, names]
    settings = configured[entity, names].copy()
    for tag, name, limit in (each for each in limits[entity] if each[0] in names):
        wider, place = np.fmax if name in ("low", "calm") else np.fmin, names.index(tag)
        settings[name][place] = wider(settings[name][place], limit)
    return settings


def _limit(each: Signature) -> list[_Limit]:
    """A verdict keeps a fault from becoming usual. What was usual already stays so."""
    is_up, value = each.direction == "up", each.value or 0.0
    least = max(SAME * each.size, each.ordinary)
    if each.finding == "step":
        return [(each.subject, "rise" if is_up else "fall", least)]
    # A broken relation also moves the residuals of other tags, which are no faults of their own.
    if each.finding in _COMPARED and each.score > ALARMING:
        gaps = np.full((len(COMPARED), 2), np.nan)
        gaps[_COMPARED.index(each.finding), int(not is_up)] = least
        return [(each.subject, "gaps", gaps.tolist())]
    short = each.size - least
    limits: dict[str, _Limit] = {
        "drift": (each.subject, *(("high", value - short) if is_up else ("low", value + short))),
        "lost_variance": (each.subject, "calm", value / SAME),
        "rare_text": (each.subject + TEXT, "rise", 1.0),
    }
    return [limits[each.finding]] if each.finding in limits else []
