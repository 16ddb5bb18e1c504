"""Keeps the trend topic, which only the console reads, from holding up the alerts."""

import logging
import time
from collections.abc import Iterable, Iterator

from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem
from hyperwatch_connectors.kafka.writing import Record, send

log = logging.getLogger(__name__)

_FAILURES = 2
_RETRY_SECONDS = 10.0
_RETRY_FACTOR = 30
"""The pause after a failed write is also this many times as long as the write took."""


class Trends:
    """Trends commit with their alerts, unless two transactions with trends have failed in a row.

    Kafka does not say which topic failed a transaction. So trends are then written by themselves
    after each commit, and dropped while that fails. Once it works, they rejoin the transactions.
    """

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._met: list[Record] = []
        self._homeless = 0
        self._failures, self._retry_at, self._said = 0, 0.0, ""

    def sift(self, records: Iterable[Record], topic_exists: bool) -> Iterator[Record]:
        """Yield the records that belong in a transaction. Then call `committed` or `failed`."""
        for record in records:
            if record.topic != self._topic:
                yield record
            elif topic_exists:
                self._met.append(record)
                if self._failures < _FAILURES:
                    yield record
            else:
                self._homeless += 1

    def failed(self) -> None:
        self._failures += bool(self._met)
        self._met, self._homeless = [], 0

    def committed(self) -> int:
        """Write the trends that were kept out of the transaction. Return how many are lost."""
        met, self._met, began = self._met, [], time.monotonic()
        homeless, self._homeless = self._homeless, 0
        if self._failures < _FAILURES:
            self._failures = 0
        elif met and began >= self._retry_at:
            try:
                send(self._cluster, *met)
            except KafkaProblem as problem:
                now = time.monotonic()
                self._retry_at = now + max(_RETRY_SECONDS, _RETRY_FACTOR * (now - began))
                if str(problem) != self._said:
                    log.warning("%s; until that is mended the console shows no trends", problem)
                self._said = str(problem)
            else:
                self._failures, self._said = 0, ""
        return homeless + (len(met) if self._failures else 0)
