"""Kafka messages to events."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hyperwatch_connectors.errors import RecordError, Reject
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.json_records import read_json
from hyperwatch_connectors.layouts import read_uniform
from hyperwatch_connectors.records import SPARE_CELLS, Run
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader

_MOST_SPARE_CELLS = 1 << 23


@dataclass(frozen=True)
class Decoded:
    """Consecutive messages, each of which is either an event or a reject."""

    events: Events
    rejects: list[Reject]


class Decoder:
    """Reads each message by itself, so its event is the same in any batch."""

    def __init__(self, settings: InputSettings | None = None) -> None:
        self._times = TimeReader(settings or InputSettings())

    def decode_runs(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None = None,
    ) -> Iterator[Decoded]:
        """Read a batch in order, in memory proportional to its size.

        An ordinary batch gives one run. It is cut into several where records keep bringing new
        field names, since one table of them all would be mostly gaps.

        Parameters
        ----------
        positions
            The offset of each message.
        fallback_times
            Nanoseconds since the epoch, for the `stamps` of events with no time of their own.
        """
        start = 0
        while start < len(payloads):
            decoded, start = self._read(payloads, positions, fallback_times, start, SPARE_CELLS)
            yield decoded

    def decode(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None = None,
    ) -> Decoded:
        """Like `decode_runs`, but as one table. Raises ValueError if its gaps would pass 64 MiB."""
        decoded, end = self._read(payloads, positions, fallback_times, 0, _MOST_SPARE_CELLS)
        if end < len(payloads):
            raise ValueError("too many field names for one table: use decode_runs")
        return decoded

    def _read(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None,
        start: int,
        spare_cells: int,
    ) -> tuple[Decoded, int]:
        if start == 0 and (uniform := read_uniform(payloads)):
            fields, spelled = uniform
            with suppress(RecordError):
                own = list(map(self._times.read, spelled)) if spelled else [NO_TIME] * len(payloads)
                stamps = NO_TIME if fallback_times is None else fallback_times
                return Decoded(fields.events(positions, own, stamps), []), len(payloads)

        run = Run(spare_cells)
        rows, times, rejects = [], [], []
        end = len(payloads)
        for row in range(start, end):
            try:
                record = read_json(payloads[row])
                time = run.take_time(record)
                time = NO_TIME if time is None else self._times.read(time)
            except RecordError as error:
                rejects.append(error.reject(positions[row]))
                continue
            if not run.add(record):
                end = row
                break
            rows.append(row)
            times.append(time)
        fallbacks = NO_TIME if fallback_times is None else [fallback_times[row] for row in rows]
        events = run.fields().events([positions[row] for row in rows], times, fallbacks)
        return Decoded(events, rejects), end
