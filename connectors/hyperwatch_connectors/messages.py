"""Kafka messages to events."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from hyperwatch_connectors.errors import Reason, RecordError, Reject
from hyperwatch_connectors.events import NO_TIME, Events
from hyperwatch_connectors.records import assemble, columns_of, flatten
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader, time_field


@dataclass(frozen=True)
class Decoded:
    events: Events
    rejects: list[Reject]


class Decoder:
    def __init__(self, settings: InputSettings | None = None) -> None:
        self._times = TimeReader(settings or InputSettings())

    def decode(
        self,
        payloads: Sequence[bytes | None],
        positions: Sequence[int],
        fallback_times: Sequence[int] | None = None,
    ) -> Decoded:
        """Read each payload as one event or one reject. Times are in nanoseconds."""
        records, kept, times, fallbacks, rejects = [], [], [], [], []
        for row, payload in enumerate(payloads):
            try:
                try:
                    parsed = msgspec.json.decode(payload or b"")
                except msgspec.DecodeError:
                    parsed = json.loads(payload or b"")
                if not isinstance(parsed, dict):
                    raise RecordError(Reason.NOT_AN_OBJECT, "the record is not a JSON object")
                record = flatten(parsed)
                name = time_field(record)
                times.append(self._times.read(record.pop(name) if name else None))
            except (ValueError, RecursionError) as error:
                rejects.append(Reject(positions[row], Reason.MALFORMED, f"not JSON: {error}"))
            except RecordError as error:
                rejects.append(Reject(positions[row], error.reason, str(error)))
            else:
                records.append(record)
                kept.append(positions[row])
                fallbacks.append(NO_TIME if fallback_times is None else fallback_times[row])
        return Decoded(assemble(kept, times, fallbacks, columns_of(records).items()), rejects)
