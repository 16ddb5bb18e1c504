"""Today's daemon takes over the topics that 0.1.0 left, and is then restarted twice.

Only what the user docs name is used here, and no score, so that the tests hold for any model.
"""

import json
from collections import Counter
from contextlib import contextmanager

import pytest
from confluent_kafka.admin import NewPartitions

from tests.daemon.harness import Broker, Daemon, wait_for
from tests.daemon.test_repartition import copied, scatter, wanted
from tests.formats import deployment
from tests.formats.fixtures import FORMAT_1
from tests.formats.pages import Pages
from tests.formats.sites import (
    AGAIN,
    END,
    FIRST,
    FROZEN,
    LAST,
    LENGTH,
    RESTART,
    SECOND_RESTART,
    SITES,
    SNAPSHOT,
    UPGRADE,
    Office,
)


class Upgrade:
    """Plays the whole story once. The events that a snapshot covers are always deleted."""

    def __init__(self, broker, site, folder):
        self.site, self._broker, self._folder = site, broker, folder
        self.logs, self.stored = [], []
        left = deployment.read(FORMAT_1 / f"{site.name}.deployment.xz")
        self.old = Pages(site, [json.loads(record.value) for record in left.topics["alerts"]])
        deployment.restore(broker, site, left)
        deployment.expire(broker, site.topic, site.offset(SNAPSHOT))

        # This one leaves its own journal beside the old snapshot, with episodes still open.
        with self._daemon(UPGRADE, RESTART) as daemon:
            daemon.wait(lambda: daemon.metric("verdicts_total") or daemon.metric("rejects_total"))

        with self._daemon(RESTART, SECOND_RESTART, "daemon.snapshot_seconds = 1") as daemon:
            self._label(
                daemon,
                {"verdict": "normal", "alert": self.episode_id("unjudged alert")},
                {"verdict": "anomalous", "event": self.event_id("unjudged event")},
                {"verdict": "retract", "alert": self.episode_id("normal alert")},
            )
            daemon.wait(lambda: daemon.samples("unsaved_offsets") == [0])
        deployment.expire(broker, site.topic, site.offset(SECOND_RESTART))

        with self._daemon(SECOND_RESTART, END):
            pass
        self.records = broker.read_json(f"{site.topic}.alerts")
        self.pages = Pages(site, self.records)
        self.new = Pages(site, self.records[len(left.topics["alerts"]) :])
        self.rejects = broker.read_json(f"{site.topic}.rejects")

    def episode_id(self, name):
        (opened,) = self.old.of(FIRST[name])
        return opened["hyperwatch"]["episode"]

    def event_id(self, name):
        return f"{self.site.topic}:0:{self.site.middle(FIRST[name])}"

    def assert_quiet(self, fault):
        assert self.new.of(FIRST["new"]), "a model that is warming up is quiet about everything"
        assert not self.new.of(fault), fault

    @contextmanager
    def _daemon(self, start, stop, config=""):
        broker, site, lines = self._broker, self.site, self.site.lines(start, stop)
        broker.produce(site.topic, lines)
        flags = "--feed", site.feed
        with Daemon(broker.address, site.topic, self._folder, *flags, config=config) as daemon:
            daemon.wait(lambda: broker.committed(site.topic) == [site.offset(stop)], pause=0.3)
            daemon.wait_metric("events_total", len(lines))  # None is skipped or read twice.
            yield daemon
            self.stored.append(daemon.metric("verdicts_total"))
            daemon.stop()
        self.logs += map(json.loads, daemon.log.splitlines())

    def _label(self, daemon, *requests):
        values = [json.dumps(request | {"by": "ben"}).encode() for request in requests]
        self._broker.produce(f"{self.site.topic}.labels", values)
        answers = "verdicts_total", "rejects_total"
        daemon.wait(lambda: sum(map(daemon.metric, answers)) >= len(requests))


@pytest.fixture(scope="module", params=SITES, ids=repr)
def upgrade(request, broker, tmp_path_factory):
    return Upgrade(broker, request.param, tmp_path_factory.mktemp("upgrade"))


def test_nothing_is_found_damaged(upgrade):
    assert [line for line in upgrade.logs if line["log.level"] == "error"] == []


def test_faults_are_found_with_no_warm_up(upgrade):
    for name in "new", "also new", "awaited":
        assert upgrade.new.of(FIRST[name]), name


def test_what_was_usual_stays_quiet(upgrade):
    assert len(upgrade.new.false()) <= 2, upgrade.new.false()


def test_no_alert_is_repeated(upgrade):
    ids = Counter(record["event"]["id"] for record in upgrade.records)
    assert [name for name, count in ids.items() if count > 1] == []
    for name, fault in FIRST.items():
        assert fault.minute >= UPGRADE or not upgrade.new.of(fault), name


def test_each_open_episode_closes_once_when_its_fault_is_over(upgrade):
    old, site = upgrade.old, upgrade.site
    standing = [o for o in old.opened if old.episode(o)[-1]["event"]["action"] != "close"]
    assert old.of(FIRST["open"])[0] in standing
    for opened in standing:
        records = upgrade.pages.episode(opened)
        events = [record["event"] for record in records]
        assert [e["action"] for e in events] == ["open", *["update"] * len(events[2:]), "close"]
        assert len({event["sequence"] for event in events}) == len(events)
        assert events[-1]["start"] == events[0]["start"]
        assert records[-1]["hyperwatch"]["cause"] in ("quiet", "recovered")
    last = upgrade.pages.episode(old.of(FIRST["open"])[0])[-1]
    assert last["hyperwatch"]["position"] >= site.offset(UPGRADE)  # It went on meanwhile.


@pytest.mark.parametrize(
    "upgrade", [site for site in SITES if isinstance(site, Office)], ids=repr, indirect=True
)
def test_a_hosts_open_episode_pages_for_its_first_finding_which_may_be_another_attack(upgrade):
    (opened,) = upgrade.old.of(FIRST["open"])
    later = [record["hyperwatch"] for record in upgrade.new.episode(opened)]
    (page,) = [each for each in later if each["cause"] == "escalated"]
    assert page["finding"]
    assert upgrade.site.minute_at(page["position"]) < FIRST["open"].minute + LENGTH


@pytest.mark.parametrize(
    "upgrade", [site for site in SITES if site.frozen], ids=repr, indirect=True
)
def test_a_frozen_sensor_keeps_its_episode_until_it_recovers(upgrade):
    site = upgrade.site
    frozen = [
        record for record in upgrade.pages.records if record["hyperwatch"]["rule"] == "frozen"
    ]
    emitted = [(r["event"]["action"], r["hyperwatch"]["entity"]) for r in frozen]
    assert emitted == [("open", site.frozen), ("close", site.frozen)]
    assert site.minute_at(frozen[1]["hyperwatch"]["position"]) >= FROZEN[-1]


def test_what_was_judged_normal_stays_quiet(upgrade):
    for name in "normal alert", "normal range", "late normal alert":
        upgrade.assert_quiet(AGAIN[name])


def test_what_was_judged_anomalous_is_known_on_another_entity(upgrade):
    name, late = "anomalous alert", "late anomalous event"
    assert upgrade.new.nearest(AGAIN[name]).get(upgrade.episode_id(name))
    assert upgrade.new.nearest(AGAIN[late]).get(upgrade.event_id(late))


def test_a_retracted_verdict_stays_retracted(upgrade):
    assert upgrade.new.of(AGAIN["retracted"])


def test_the_waiting_request_is_answered_and_no_other_is_answered_again(upgrade):
    assert (upgrade.stored, upgrade.rejects) == ([1, 3, 0], [])
    assert upgrade.new.nearest(AGAIN["awaited"]).get(upgrade.event_id("awaited"))


def test_an_old_closed_episode_takes_a_verdict(upgrade):
    (opened,) = upgrade.old.of(FIRST["unjudged alert"])
    assert upgrade.old.episode(opened)[-1]["event"]["action"] == "close"
    upgrade.assert_quiet(LAST["unjudged alert"])


def test_an_old_event_takes_a_verdict(upgrade):
    assert upgrade.new.nearest(LAST["unjudged event"]).get(upgrade.event_id("unjudged event"))


def test_an_old_verdict_can_be_retracted(upgrade):
    assert upgrade.new.of(LAST["normal alert"])


def test_old_verdicts_outlast_a_snapshot_of_this_release(upgrade):
    upgrade.assert_quiet(LAST["normal range"])
    assert upgrade.new.nearest(LAST["anomalous alert"]).get(upgrade.episode_id("anomalous alert"))


@pytest.mark.usefixtures("broker")  # It has these topics already, so another one is started.
def test_flows_in_several_partitions_go_on_in_a_copy(tmp_path):
    site, left = Office(), deployment.read(FORMAT_1 / "office.deployment.xz")
    old = Pages(site, [json.loads(record.value) for record in left.topics["alerts"]])
    topic, lines = site.topic, site.lines(UPGRADE, RESTART)
    with Broker(tmp_path) as broker:
        deployment.restore(broker, site, left)
        deployment.expire(broker, topic, site.offset(SNAPSHOT))
        broker.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        wait_for(lambda: broker.partitions(topic) == 2)
        scatter(broker, topic, lines)
        with Daemon(broker.address, topic, tmp_path, "--feed", site.feed) as daemon:
            daemon.wait_metric("events_total", len(lines))
            daemon.wait_ready().stop()
        logs, before = daemon.log, len(broker.read(f"{topic}.verdicts"))

        def episode(name):
            return old.of(FIRST[name])[0]["hyperwatch"]["episode"]

        stored = [json.loads(record.value)["request"] for record in left.topics["verdicts"]]
        requests = [
            {"verdict": "normal", "alert": episode("unjudged alert")},
            {"verdict": "retract", "alert": episode("normal alert")},
            next(request for request in stored if "start" in request) | {"verdict": "retract"},
        ]
        with Daemon(broker.address, topic, tmp_path, "--feed", site.feed) as daemon:
            daemon.wait_ready()
            assert daemon.metric("models_warming_up") == 1  # Only that of the added partition.
            values = [json.dumps(request | {"by": "ben"}).encode() for request in requests]
            broker.produce(f"{topic}.labels", values)
            daemon.wait_metric("verdicts_learned_total", 2 * len(requests))
            assert daemon.metric("events_total") == 0
            daemon.stop()

        assert '"ERROR"' not in logs + daemon.log
        assert before == len(left.topics["verdicts"])
        assert copied(broker, topic) == wanted(lines, 2)
        records = broker.read_json(f"{topic}.alerts")
        (reject,) = broker.read_json(f"{topic}.rejects")
        assert "name the event as an alert does" in reject["message"]  # The request that waited.
        assert not [m for m in _standing(broker, f"{topic}.state") if f"/{topic}/snap" in m]
    assert len({record["event"]["id"] for record in records}) == len(records)
    assert old.episode(old.of(FIRST["open"])[0])[-1]["event"]["action"] != "close"
    for opened in old.opened:
        actions = [record["event"]["action"] for record in Pages(site, records).episode(opened)]
        assert actions.index("close") == len(actions) - 1


def _standing(broker, topic):
    latest = {message.key().decode(): message.value() for message in broker.read(topic)}
    return [key for key, value in latest.items() if value is not None]
