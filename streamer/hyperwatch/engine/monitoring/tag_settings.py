"""What users have said of tags, in the form that the model takes."""

from collections.abc import Callable, Sequence

import numpy as np

from hyperwatch.config.entities import TagSettings
from hyperwatch.config.patterns import Patterns
from hyperwatch.engine.features.machines.classes import RATE
from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch_models.signals.row import SETTING
from hyperwatch_models.signals.state import Records

_SIGNS = {"up": 1, "down": -1, "both": 0}


class SettingsCache(dict[tuple[str, tuple[str, ...]], Records]):
    """Settings by entity and tags. Machines and tags come and go, so it is emptied when full."""

    def __init__(self, make: Callable[[str, tuple[str, ...]], Records], most_tags: int) -> None:
        self._make, self.most_tags, self._tags = make, most_tags, 0

    def __missing__(self, key: tuple[str, tuple[str, ...]]) -> Records:
        if self._tags >= self.most_tags:
            self.clear()
            self._tags = 0
        settings = self[key] = self._make(*key)
        self._tags += max(len(settings), 1)
        return settings


class TagRules:
    """Of each setting, the first rule that matches a tag and gives it holds."""

    def __init__(self, rules: Sequence[TagSettings]) -> None:
        self._rules = [(Patterns(rule.entity), Patterns(rule.name), rule) for rule in rules]

    def of(self, entity: str, names: tuple[str, ...]) -> Records:
        rules = [(tags, rule) for entities, tags, rule in self._rules if entities.match(entity)]
        settings = np.zeros(len(names), SETTING)
        for name in "deadband", "rise", "fall", "high", "low", "calm", "gaps":
            settings[name] = np.nan
        for setting, name in zip(settings, names, strict=True):
            tag = name.removesuffix(TEXT)
            for tags, rule in reversed(rules):
                if not (tags.match(tag) or tags.match(tag.removesuffix(RATE))):
                    continue
                if rule.deadband is not None:
                    setting["deadband"] = rule.deadband
                if rule.direction is not None:
                    setting["direction"] = _SIGNS[rule.direction]
                if rule.input is not None:
                    setting["is_input"] = rule.input
            if name != tag:  # Only a rare text is news.
                setting["deadband"], setting["direction"], setting["is_text"] = np.nan, 1, True
        return settings
