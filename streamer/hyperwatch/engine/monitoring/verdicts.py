"""What verdicts say of operating modes, and which changes of a tag they have confirmed."""

import math
from collections import defaultdict
from collections.abc import Mapping

from hyperwatch.engine.features.machines.classes import MODE
from hyperwatch.engine.precedents.weighing import SAME
from hyperwatch.engine.types import Label
from hyperwatch_models.signals.state import Records

EVERYWHERE = None


class MachineVerdicts:
    """An index, to be made anew when the verdicts change."""

    def __init__(self, labels: Mapping[str, Label]) -> None:
        self._modes: dict[tuple[str | None, str], bool] = {}
        self._steps: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
        for label in labels.values():
            for example in label.examples:
                if (mode := example.texts.get(MODE)) and example.signatures:
                    is_shared = label.is_shared and not label.anomalous
                    self._modes[EVERYWHERE if is_shared else example.entity, mode] = label.anomalous
                for each in example.signatures if label.anomalous else ():
                    if each.finding == "step":
                        steps, key = self._steps[each.entity], (each.subject, each.direction)
                        steps[key] = min(steps.get(key, math.inf), SAME * each.size)

    def on_mode(self, entity: str, mode: str) -> bool | None:
        """Return whether the latest verdict on an excursion in a mode was "anomalous"."""
        return self._modes.get((entity, mode), self._modes.get((EVERYWHERE, mode)))

    def with_steps(self, settings: Records, entity: str, names: tuple[str, ...]) -> Records:
        """Have the steps reported that were confirmed on a machine, even once they are usual."""
        if steps := self._steps.get(entity):
            settings = settings.copy()
            for (tag, direction), size in steps.items():
                if tag in names:
                    settings[f"confirmed_{direction}"][names.index(tag)] = size
        return settings
