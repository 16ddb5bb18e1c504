"""Notices a topic whose entities are spread over its partitions, where nothing mends that."""

from contextlib import suppress

from hyperwatch_connectors.errors import RegistryAway
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.reading import Scanner
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings

_MESSAGES = 256


class Spread:
    """Compares the latest messages of the partitions with each other, and with the last sample."""

    def __init__(self, admin: Admin, scanner: Scanner, topic: str, settings: InputSettings) -> None:
        self._admin, self._scanner, self._topic, self._settings = admin, scanner, topic, settings
        self._last: list[set[str]] = []

    def take(self, partitions: int) -> int:
        """Return how many entities were seen in more than one partition."""
        decoder = Decoder(self._settings)
        sample = [self._entities(decoder, number) for number in range(partitions)]
        last, self._last = self._last if len(self._last) == partitions else sample, sample
        seen: set[str] = set()
        spread: set[str] = set()
        for before, now in zip(last, sample, strict=True):
            spread |= seen & (before | now)
            seen |= before | now
        return len(spread - {""})

    def _entities(self, decoder: Decoder, number: int) -> set[str]:
        span = self._admin.span(self._topic, number)[-_MESSAGES:]
        run = self._scanner.read(self._topic, number, span)
        with suppress(RegistryAway, StopIteration):
            runs = next(decoder.decode_batches(run.values, run.offsets)).runs
            return {entity for decoded in runs for entity in decoded.events.entities or ()}
        return set()
