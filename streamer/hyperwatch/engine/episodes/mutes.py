"""Finds the mute that covers an alert, and reports those that never could."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache

from hyperwatch.config.attention import Mute, never_matches
from hyperwatch.config.patterns import Patterns, Written
from hyperwatch.engine.episodes.batch import ScoredBatch
from hyperwatch.engine.episodes.inputs import Occasion
from hyperwatch.text import NETWORK_FINDINGS

log = logging.getLogger(__name__)

CHECK_AFTER = 1000
"""A mute whose field none of this many events has had is reported."""
_CACHED_TEXTS = 1024


class _Compiled:
    def __init__(self, mute: Mute) -> None:
        self.mute = mute
        self.start_us = -(2**63) if mute.start is None else round(mute.start.timestamp() * 1e6)
        self.until_us = round(mute.until.timestamp() * 1e6)
        self.entity, self.field = _matcher(mute.entity), _matcher(mute.field)
        self.values = [(name, _matcher(written)) for name, written in mute.values.items()]

    def covers(self, occasion: Occasion) -> bool:
        return (
            self.start_us <= occasion.now_us < self.until_us
            and self.mute.rule in (None, occasion.rule)
            and self.entity(occasion.entity)
            and self.field(occasion.field)
            and all(
                (text := occasion.value_of(name)) is not None and fits(text)
                for name, fits in self.values
            )
        )


class Mutes:
    """The mutes of one source."""

    def __init__(self, mutes: Sequence[Mute], source: str) -> None:
        self._mutes, self._source = [_Compiled(mute) for mute in mutes], source
        self._seen = 0
        self._fields: set[str] = set()
        self._has_entities = False

    def __bool__(self) -> bool:
        return bool(self._mutes)

    def find(self, occasion: Occasion) -> str | None:
        """Return the name of the first mute that applies."""
        return next((each.mute.name for each in self._mutes if each.covers(occasion)), None)

    def inspect(self, batch: ScoredBatch, now_us: int) -> None:
        """Note what the first events are like, and then warn of each mute that does not fit."""
        if not self._mutes or self._seen >= CHECK_AFTER:
            return
        self._seen += len(batch)
        self._has_entities |= any(batch.entities)
        self._fields.update(batch.events.names, batch.events.texts, batch.events.ids)
        self._fields.update(NETWORK_FINDINGS if batch.scored.leads is not None else ())
        if self._seen >= CHECK_AFTER:
            for each in self._mutes:
                if problem := self._problem(each, now_us):
                    log.warning("%s, after %d events: %s", self._source, CHECK_AFTER, problem)

    def _problem(self, each: _Compiled, now_us: int) -> str | None:
        mute = each.mute
        for name in mute.values:
            if name not in self._fields:
                return never_matches(mute, name, self._fields)
        if mute.field is not None and not any(map(each.field, self._fields)):
            return never_matches(mute, str(mute.field), self._fields)
        if not (self._has_entities or each.entity("")):
            return f"the mute {mute.name!r} matches nothing, as the events have no entities"
        if each.until_us <= now_us:
            return f"the mute {mute.name!r} expired at {mute.until.isoformat()}"
        return None


def _matcher(written: Written | None) -> Callable[[str], bool]:
    return lru_cache(_CACHED_TEXTS)(Patterns("*" if written is None else written).match)
