"""One outage of a Sparkplug plant is one page, and a birth keeps its place in the copy."""

from types import SimpleNamespace

import pytest

from hyperwatch.config import load_config
from hyperwatch.engine.episodes.silence import Hearing
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from hyperwatch.runtime import merge
from hyperwatch.runtime.daemon.intake import Census
from hyperwatch.runtime.merge import Cursor, Merge
from hyperwatch.runtime.sparkplug import by_node, in_sent_order
from hyperwatch_connectors.kafka.reading import Run
from tests.connectors.sparkplug import START_MS, aliased, bd_seq, message, metadata, plant, read
from tests.daemon.test_recovery import Story

DEATH, BACK = 100, 400


def outage(dead, seed, lost=b"none", back=BACK):
    """The topics that end in `dead` stop at a death. Those that end in `lost` never come back."""
    steps, found = [], plant(700, rebirth=back, fault=9999, seed=seed)
    for key, value in found:
        steps += [[]] * (key.endswith((b"NBIRTH/east", b"DDATA/east/P1")))
        steps[-1] = [*steps[-1], (key, value)]
    for step in range(DEATH, 700):
        gone = dead if step < back else lost
        steps[step] = [each for each in steps[step] if gone not in each[0]]
    node, _, device = dead.decode().partition("/")
    kind = "DDEATH" if device else "NDEATH"
    steps[DEATH].append(message(kind, bd_seq(0), at=10 * DEATH, node=node, device=device))
    return [each for step in steps for each in step]


def pages(messages, batch=10_000, restarts=False, **settings):
    pipeline, found = Pipeline(load_config(None, {"input.feed": "sparkplug"} | settings), "t:0"), []
    for run in read(messages, batch):
        found += pipeline.process(run.events).alerts
        if restarts:
            pipeline.restore_parts(pipeline.export_parts())
    return [alert.message.partition(":")[0] for alert in found if alert.is_page]


@pytest.mark.parametrize(("dead", "seed"), [("west", 0), ("west", 1), ("west/P2", 2)])
def test_a_long_death_is_one_page(dead, seed):
    messages = outage(dead.encode(), seed)
    assert pages(messages) == pages(messages, 37, True) == [f"Bad quality on plant/{dead}"]


def test_a_device_that_does_not_come_back_with_its_node_is_found_silent():
    assert pages(outage(b"west", 0, lost=b"west/P2")) == [
        "Bad quality on plant/west",
        "Silent sensor on plant/west/P2",
    ]


def test_a_death_like_one_that_was_judged_normal_brings_no_page():
    messages, config = outage(b"west", 0), load_config(None, {"input.feed": "sparkplug"})
    first, second = Pipeline(config, "t:0"), Pipeline(config, "t:1")
    alerts = [each for run in read(messages) for each in first.process(run.events).alerts]
    [page] = (each for each in alerts if each.is_page)
    second.apply(resolve_alert(VerdictRequest(alert=page.event.id, verdict="normal", by="a"), page))
    for run in read(messages, 37):
        assert not [each for each in second.process(run.events).alerts if each.is_page]
        second.restore_parts(second.export_parts())


def test_a_death_that_is_muted_hides_no_silence():
    mutes = [{"name": "m", "rule": "bad_quality", "until": "2030-01-01T00:00:00Z"}]
    assert pages(outage(b"west/P2", 0), **{"attention.mutes": mutes}) == [
        "Silent sensor on plant/west/P2"
    ]


@pytest.mark.parametrize(
    ("deaths", "is_silent"),
    [(["east"], True), (["east", "west"], False), (["east", "west/P1", "west/P2"], False)],
)
def test_a_topic_is_not_called_silent_while_all_its_nodes_are_dead(deaths, is_silent):
    messages = plant(50, rebirth=99, fault=99)
    for node, _, device in (each.partition("/") for each in deaths):
        messages.append(message("DDEATH" if device else "NDEATH", at=500, node=node, device=device))
    story, count = Story(input_feed="sparkplug"), len(messages)
    story.events = [value for _, value in messages]
    story.run = lambda _: Run(
        "t", 0, [*range(count)], story.events, [0] * count, metadata(messages)
    )
    scanner = SimpleNamespace(committed=lambda *_: {0: story.position})
    story.read(count).commit()
    for now_ns in 10**18, 10**18 + 86_400 * 10**9:
        story.owner.count(Census(None, scanner, "t", None).take(1, False), now_ns, 0)
        story.owner.tick(now_ns, Hearing(count, now_ns, 0))
    story.commit(snapshot=True)
    assert any(alert["hyperwatch"]["rule"] == "feed_silent" for alert in story.alerts) == is_silent


def old(seconds):
    return aliased(0, 1, is_historical=True, timestamp=START_MS + 1000 * seconds)


# In the order in which the node sent them, each with its time in Kafka.
SENT = {
    "data is stamped before its birth": [
        (message("DDATA", at=99, seq=7), 99.0),
        (message("NBIRTH", at=100, seq=0), 100.02),
        (message("DBIRTH", at=100, seq=1), 100.03),
        (message("DDATA", at=100.005, seq=2), 100.01),
        (message("DDATA", at=101, seq=3), 101.0),
    ],
    "data is stamped after the next birth": [
        (message("DDATA", at=99.99, seq=7), 100.05),
        (message("NBIRTH", at=100, seq=0), 100.02),
        (message("DBIRTH", at=100, seq=1), 100.03),
        (message("DDATA", at=101, seq=2), 101.0),
    ],
    "backfill is stamped with its own time": [
        (message("DDATA", at=10, seq=7), 10.0),
        (message("NDEATH", at=0), 30.0),
        (message("NBIRTH", at=100, seq=0), 100.0),
        (message("DBIRTH", at=100, seq=1), 100.0),
        (message("DDATA", old(20), at=20, seq=2), 20.0),
        (message("DDATA", old(50), at=50, seq=3), 50.0),
    ],
    "stored data follows its birth": [
        (message("DDATA", old(20), at=90, seq=7), 90.0),
        (message("DBIRTH", at=100, seq=8), 100.0),
        (message("DDATA", at=98, seq=9), 100.1),
        (message("DDATA", old(97), at=97, seq=10), 100.2),
    ],
    "the node's clock is set back": [
        (message("DDATA", at=3699, seq=7), 99.0),
        (message("NBIRTH", at=100, seq=0), 100.0),
    ],
}


@pytest.mark.parametrize("sent", SENT.values(), ids=SENT)
def test_the_copy_has_births_and_data_as_the_node_sent_them(sent, monkeypatch):
    def arrive(partition):
        own = [each for each in sent if (b"DATA" in each[0][0]) == partition]
        times = [START_MS + round(1000 * seconds) for _, seconds in own]
        beside = [(time, key, None) for time, ((key, _), _) in zip(times, own, strict=True)]
        run = Run("t", partition, [*range(len(own))], [each[0][1] for each in own], times, beside)
        for each in by_node(run, cursors[partition], "copy", 1, 2 * START_MS):
            cursors[partition].add(each)

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(merge, "time", clock)
    cursors, worker, copied = {0: Cursor(0, 0, 2), 1: Cursor(0, 0, 2)}, Merge(None, "t"), []
    for partition in 1, 0:  # The births come while the data lingers.
        arrive(partition)
        assert not worker.take(cursors, 2)
    for clock.now in range(1, 4):
        copied += in_sent_order(worker.take(cursors, 2))
    assert [each.records[0].value for each in copied] == [value for (_, value), _ in sent]


def test_stored_data_of_one_millisecond_stays_behind_its_birth_in_any_order():
    sent = [
        (message("NBIRTH", at=100, seq=0), 100_000),
        (message("DBIRTH", at=100, seq=1), 100_010),
        (message("DDATA", at=98, seq=3), 100_100),
        (message("DDATA", at=99, seq=2), 100_100),
    ]
    times, values = [START_MS + ms for _, ms in sent], [value for (_, value), _ in sent]
    beside = [(START_MS + ms, key, None) for (key, _), ms in sent]
    run = Run("t", 0, [*range(len(sent))], values, times, beside)
    due = list(by_node(run, Cursor(0, 0, 1), "copy", 1, 2 * START_MS))
    assert [each.sending.kind for each in in_sent_order(due)[:2]] == ["NBIRTH", "DBIRTH"]
