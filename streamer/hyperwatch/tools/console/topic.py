"""Feeds the console from a daemon's topics, so that every console shows the same."""

import base64
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from hyperwatch.config.daemon import KafkaSettings
from hyperwatch.engine.episodes.records import decode_alert
from hyperwatch.engine.episodes.trends import decode_trend
from hyperwatch.engine.ids import may_be_one_topic
from hyperwatch.engine.verdicts import VerdictRequest, decode_request, decode_stored
from hyperwatch.errors import InputError
from hyperwatch.runtime.daemon.labels import SendError, send_requests
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch.tools.console.desk import Desk
from hyperwatch.tools.console.follower import Follower, Message
from hyperwatch.tools.console.pulse import Probe, Pulse
from hyperwatch.tools.console.source import PATIENCE_SECONDS, Health, Order
from hyperwatch.tools.console.verdicts import Sent
from hyperwatch_connectors.kafka.admin import Admin
from hyperwatch_connectors.kafka.cluster import Away, Cluster, KafkaProblem

PULSE_SECONDS = 2.0


class _Reject(msgspec.Struct):
    topic: str
    partition: int
    offset: int
    message: str
    base64: str


class TopicSource:
    """Needs the alerts, verdicts and rejects. If it is denied anything else, it says so."""

    is_live = True

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._names = names = Names.of(settings)
        self._cluster = cluster = Cluster(settings.brokers, settings.properties)
        self.desk, self.name = Desk(is_live=True), settings.topic
        takers = {names.alerts: self._alert, names.verdicts: self._verdict}
        takers[names.rejects] = self._reject
        self._main = Follower(cluster, names.group, takers, from_end={names.rejects})
        self._others = {
            "Verdicts that wait elsewhere are not shown": Follower(
                cluster, names.group, {names.labels: self._request}
            ),
            "Trends are not shown": Follower(cluster, names.group, {names.trends: self._piece}),
        }
        self._pulse: Health | KafkaProblem | None = None
        self._stop, self._started = threading.Event(), time.monotonic()

    @property
    def health(self) -> Health:
        pulse, problem = self._pulse, self._main.problem
        if away := next((each for each in (pulse, problem) if isinstance(each, Away)), None):
            return Health("bad", f"This page may be out of date, and takes no verdicts: {away}")
        if problem:
            return Health("bad", f"This page may be out of date: {problem}")
        if pulse is None or not self._main.has_caught_up:
            return Health("busy", "Reading earlier alerts…")
        remarks = tuple(
            f"{lack}: {each.problem}"
            for lack, each in self._others.items()
            if each.problem and not isinstance(each.problem, Away)
        )
        if isinstance(pulse, KafkaProblem):
            return Health("warning", f"It is not known whether a daemon runs: {pulse}", remarks)
        with self.desk.lock:
            alarms = [c for c in self.desk.cases if c.is_open and c.rule.startswith("feed_")]
        if alarms and pulse.level != "bad":
            return Health("bad", f"Nothing is being detected: {alarms[-1].reason}", remarks)
        return pulse._replace(remarks=remarks)

    @property
    def is_loading(self) -> bool:
        is_early = time.monotonic() - self._started < PATIENCE_SECONDS
        return is_early and not (self._main.has_caught_up or self._main.problem)

    def submit(self, orders: Sequence[Order]) -> None:
        # Noted first, as the daemon's answer can come before the broker's.
        notes = [Sent(self._request_for(order), "sending") for order in orders]
        with self.desk.changing():
            for sent in notes:
                self.desk.verdicts.attempt(sent)
        try:
            send_requests(self._settings, *(sent.request for sent in notes))
        except InputError:
            with self.desk.changing():
                self.desk.verdicts.discard(notes)
            raise
        except SendError as error:
            with self.desk.changing():
                for sent in notes:
                    sent.stage = "unconfirmed" if error.may_have_arrived else "unsent"
                    sent.why, sent.is_outage = str(error), error.is_outage
                self._pulse = Away(str(error)) if error.is_outage else self._pulse
            raise
        with self.desk.changing():
            for sent in notes:
                self.desk.verdicts.acknowledge(sent)

    def follow(self) -> None:
        self._started = time.monotonic()
        for work in self._feel_pulse, *(each.run for each in self._others.values()):
            threading.Thread(target=work, args=[self._stop], daemon=True).start()
        self._main.run(self._stop)

    def close(self) -> None:
        self._stop.set()

    def _request_for(self, order: Order) -> VerdictRequest:
        """A verdict that no case shows may be from before the topic was created again."""
        request, loose = order
        if not (loose and loose.topic_id and request.place):
            return request
        if request.verdict == "retract":
            return msgspec.structs.replace(request, topic_id=loose.topic_id)
        with suppress(KafkaProblem):
            if may_be_one_topic(loose.topic_id, Admin(self._cluster).identity(self.name)):
                return request
        raise InputError(f"{loose.target} may be of an earlier topic, and cannot be judged again")

    def _feel_pulse(self, stop: threading.Event) -> None:
        probe, pulse = Probe(self._cluster, self._names), Pulse(self._names.group)
        while not stop.is_set():
            with self.desk.lock:
                stale = [sent for sent in self.desk.verdicts.failed() if sent.is_outage]
            answered = self.desk.verdicts.answered
            try:
                reading = probe.read()
                self._pulse, answered = pulse.judge(reading, time.monotonic()), reading.answered
            except KafkaProblem as problem:
                self._pulse, stale = problem, [] if isinstance(problem, Away) else stale
            if stale or answered != self.desk.verdicts.answered:
                with self.desk.changing():
                    self.desk.verdicts.answered = answered
                    for sent in stale:
                        sent.why, sent.is_outage = "", False
            stop.wait(PULSE_SECONDS)
        probe.close()

    def _alert(self, message: Message) -> None:
        alert = decode_alert(message.value)
        with self.desk.changing():
            self.desk.add_record(alert, message.time_ms)

    def _piece(self, message: Message) -> None:
        piece = decode_trend(message.value)
        with self.desk.changing():
            self.desk.add_piece(piece)

    def _verdict(self, message: Message) -> None:
        stored = decode_stored(message.value)
        with self.desk.changing():
            self.desk.verdicts.store(stored, message.time_ms, message.time_ms)

    def _request(self, message: Message) -> None:
        with suppress(InputError), self.desk.changing():  # The daemon rejects that one.
            place = message.partition, message.offset
            self.desk.verdicts.read(Sent(decode_request(message.value), "waiting", place=place))

    def _reject(self, message: Message) -> None:
        with suppress(ValueError, msgspec.DecodeError):  # Then it names no target.
            reject = msgspec.json.decode(message.value, type=_Reject)
            if reject.topic == self._names.labels:
                request = decode_request(base64.b64decode(reject.base64))
                place = reject.partition, reject.offset
                with self.desk.changing():
                    self.desk.verdicts.refuse(Sent(request, "refused", reject.message, place))
