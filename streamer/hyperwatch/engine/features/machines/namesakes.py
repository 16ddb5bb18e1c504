"""Tells apart machines that have one name in different places, as each line has its filler."""

from dataclasses import replace

from hyperwatch.config import Config
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.feeds.names import fold, listed

FirstPlaces = dict[str, dict[str, str]]
"""By a machine's name, the first value that it had in each of the feed's `places`."""

_LONGEST_PLACE = 100


class Namesakes:
    """The first machine keeps the name. One elsewhere gets the places that differ put before it."""

    def __init__(self, config: Config, first: FirstPlaces) -> None:
        self._fields = list(map(fold, listed(config.input.load_feed().places)))
        self._capacity, self.first = config.entities.capacity, first

    def apart(self, events: Events) -> Events:
        """Return the events with a name of its own for each machine."""
        names = [name for own in self._fields for name in sorted(events.ids) if fold(name) == own]
        if not (names and events.entities):
            return events
        fields = list(map(fold, names))
        rows = list(zip(events.entities, *(events.ids[name] for name in names), strict=True))
        found = {row: self._name(fields, *row) for row in dict.fromkeys(rows)}
        return replace(events, entities=list(map(found.__getitem__, rows)))

    def _name(self, fields: list[str], entity: str, *places: str | None) -> str:
        has_room = entity in self.first or len(self.first) < self._capacity
        if not (has_room and any(places)):
            return entity
        first = self.first.setdefault(entity, {})
        own = [
            (f, place[:_LONGEST_PLACE]) for f, place in zip(fields, places, strict=True) if place
        ]
        others = [place for field, place in own if first.setdefault(field, place) != place]
        return "/".join(filter(None, [*others, entity]))
