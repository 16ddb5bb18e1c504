"""Keeps checking, beside the main loop, that Kafka answers and the topics are fit for use."""

import logging
import threading
import time

from hyperwatch.engine.episodes.silence import Hearing
from hyperwatch.runtime.daemon.status import Status
from hyperwatch.runtime.daemon.topics import Names, Topics
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Cluster, KafkaProblem

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5.0
_RETRY_SECONDS = 1.0
_BREAK_NS = int(2 * _CHECK_SECONDS * 1e9)
"""Answers that are further apart than this had an outage between them."""


class Watch:
    """Starts its thread at once. The counts of partitions are 0 until `is_well` is first set."""

    def __init__(self, cluster: Cluster, names: Names, status: Status) -> None:
        self._cluster, self._names, self._status = cluster, names, status
        self._admin = Admin(cluster)
        self._topics = Topics(self._admin, names)
        self._closed = threading.Event()
        self.is_well = False
        self.partitions: dict[str, int] = {}
        """By role, such as `topic`, `events` or `labels`."""
        self.listens = False
        """Whether to ask where the input ends, which only the first partition's owner needs."""
        self.hearing: Hearing | None = None
        """The latest answer, unless the latest check gave none."""
        status.busy("kafka", f"connecting to Kafka at {cluster.brokers}")
        threading.Thread(target=self._run, name="watch", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                self._check()
            except KafkaProblem as problem:
                self.is_well, self.hearing = False, None
                if not self._closed.is_set():
                    self._status.problem("kafka", str(problem))
            self._closed.wait(_CHECK_SECONDS if self.is_well else _RETRY_SECONDS)

    def _check(self) -> None:
        before, self.partitions = self.partitions, self._topics.ensure_all()
        topic, count = self._names.topic, self.partitions["topic"]
        if not self.is_well:
            log.info("connected to %s; %s has %d partition(s)", self._cluster.brokers, topic, count)
        elif count > before["topic"]:
            log.warning(
                "%s has grown to %d partitions; each new one is read from its start", topic, count
            )
        self.is_well = True
        self._status.clear("kafka")
        self.hearing = self._listen() if self.listens else None

    def _listen(self) -> Hearing | None:
        try:
            offsets = sum(self._admin.ends(self._names.topic, self.partitions["topic"]).values())
        except KafkaProblem as problem:  # One partition may lack a leader while the rest work.
            log.warning("%s; until that is known, a silent feed raises no alert", problem)
            return None
        last, now = self.hearing, time.time_ns()
        is_unbroken = last is not None and 0 <= now - last.time_ns <= _BREAK_NS
        return Hearing(offsets, now, last.since_ns if last and is_unbroken else now)
