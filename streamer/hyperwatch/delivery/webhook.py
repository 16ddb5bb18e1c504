"""Posts each record as it is, in order, until the receiver takes it."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable
from urllib.parse import quote

from hyperwatch.delivery.lane import Lane, Letter
from hyperwatch.delivery.metrics import Series
from hyperwatch_connectors.sinks import Receiver, Refused

log = logging.getLogger(__name__)


class Webhook:
    """`set_aside` keeps a record that the receiver refuses, which must not hold up the rest."""

    def __init__(
        self, receiver: Receiver, series: Series, set_aside: Callable[[Lane, Letter, str], None]
    ) -> None:
        self._receiver, self._series, self._set_aside = receiver, series, set_aside
        self._queue: deque[tuple[Lane, Letter]] = deque()

    def take(self, lane: Lane, letter: Letter, now: float) -> None:
        if letter.offset >= lane.told_before:
            self._queue.append((lane, letter))
            lane.untold.add(letter.offset)

    def send(self, now: float) -> bool:
        if not self._queue:
            return False
        lane, letter = self._queue[0]
        name = letter.alert.event.id
        try:
            self._receiver.post(letter.value, {"Idempotency-Key": _key(letter)})
        except Refused as refusal:
            self._set_aside(lane, letter, f"{refusal} to {name}")
            log.error("%s to %s, which is set aside in the reject topic", refusal, name)
            self._series.refused.inc()
        else:
            self._series.records.inc()
        self._queue.popleft()
        lane.untold.remove(letter.offset)
        return True

    def drop(self, lane: Lane) -> None:
        self._queue = deque(entry for entry in self._queue if entry[0] is not lane)


def _key(letter: Letter) -> str:
    """Ids repeat when offsets do, as in a topic that was created again, so the content counts."""
    digest = hashlib.sha256(letter.value).hexdigest()[:16]
    return f"{quote(letter.alert.event.id, safe=':/')}@{digest}"
