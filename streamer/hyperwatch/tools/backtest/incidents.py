"""What really happened at a site. Times are nanoseconds since the epoch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

import numpy as np

SECOND = 10**9
DAY = 86_400 * SECOND


@dataclass(frozen=True)
class Incident:
    entity: str
    start: int
    end: int
    peers: tuple[str, ...] = ()
    """If there are any, an alert must also name one of them."""
    what: str = ""
    required: bool = True
    """Whether it has to be paged."""
    file: str = ""
    """The recording that it belongs to, where a site has several."""

    def is_among(self, names: Set[str]) -> bool:
        """Tell whether these names, in `casefold`, hold its entity and one of its peers."""
        return self.entity.casefold() in names and (
            not self.peers or any(peer.casefold() in names for peer in self.peers)
        )


class IncidentIndex:
    """Finds incidents by name and time. With `ends`, each lasts until the one in its place."""

    def __init__(self, incidents: Sequence[Incident], ends: Sequence[int] | None = None) -> None:
        self._incidents = incidents
        ends = ends or [incident.end for incident in incidents]
        rows = defaultdict(list)
        for number, (incident, end) in enumerate(zip(incidents, ends, strict=True)):
            rows[incident.entity.casefold()].append((incident.start, end, number))
        self._tables = {}
        for name, own in rows.items():
            table = np.array(sorted(own), np.int64).T.copy()
            self._tables[name] = (*table, np.maximum.accumulate(table[1]))

    def overlapping(self, names: Set[str], start: int, end: int) -> Iterator[int]:
        """Yield the place of each incident that is among `names` and touches this span."""
        for name in filter(self._tables.__contains__, names):
            starts, ends, numbers, reached = self._tables[name]
            near = slice(reached.searchsorted(start), starts.searchsorted(end, "right"))
            for number in numbers[near][ends[near] >= start].tolist():
                if self._incidents[number].is_among(names):
                    yield number
