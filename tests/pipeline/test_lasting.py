"""Only a verdict or a recovery closes an episode."""

from io import BytesIO

import numpy as np
import pytest

from hyperwatch.engine.pipeline import Pipeline
from tests.features.stories import Story
from tests.pipeline import stories
from tests.pipeline.stories import HOUR, actions, causes

START = 1_767_225_600


def readings(count=7000, seed=0, **steps):
    """One a second. Each step is a list of its start, end and size."""
    values = np.random.default_rng(seed).normal(50, 1, (count, 3))
    for name, spans in steps.items():
        for start, end, size in spans:
            values[start:end, "xyz".index(name)] += size
    return [
        {"timestamp": START + n, "x": x, "y": y, "z": z}
        for n, (x, y, z) in enumerate(values.tolist())
    ]


def fresh(feed=""):
    return Story(feed, accept_after_seconds=1000)


def restart(story):
    stream = BytesIO(b"".join(map(bytes, story.pipeline.dump())))
    story.pipeline = Pipeline.load(story.pipeline.config, "topic:0", stream, "a snapshot")


def rebuild(story, lines):
    """As the daemon does when no snapshot can be used: warm a new model on the latest events."""
    parts, story.offset = story.pipeline.export_parts(), story.offset - len(lines)
    story.pipeline = Pipeline(story.pipeline.config, "topic:0")
    story.pipeline.restore_parts(parts)
    for events in story.decode(lines):
        story.pipeline.catch_up(events)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("mishap", ["none", "restart", "rebuild", "idle", "anomalous"])
def test_a_rebaselined_fault_is_open_until_it_is_over_and_its_return_does_not_page(mishap, seed):
    lines = readings(7000, seed, x=[(2000, 5000, 20)])
    story = fresh().play(lines[:4000])
    (alert,) = story.opened(since=2000)
    assert story.pipeline.stats()["accepted_changes"] == 1
    assert story.flagged[3200:].mean() < 0.01
    if mishap == "restart":
        restart(story)
    elif mishap == "rebuild":
        rebuild(story, lines[2500:4000])
    elif mishap == "idle":
        story.alerts += story.pipeline.tick(0) + story.pipeline.tick(100 * HOUR)
    elif mishap == "anomalous":
        story.judge("anomalous", alert=alert.event.id)
    story.play(lines[4000:])
    close = story.records_of(alert)[-1].hyperwatch
    assert close.cause == "recovered"
    assert 4990 <= close.position <= 5010
    assert story.opened(since=2000) == [alert]


@pytest.mark.parametrize(("field", "size"), [("y", 20), ("x", 100), ("x", -45)])
def test_a_further_fault_pages_meanwhile(field, size):
    steps = {"x": [(2000, 7000, 20)]}
    steps.setdefault(field, []).append((4000, 4200, size))
    story = fresh().play(readings(**steps))
    first, second = story.opened(since=2000)
    assert (second.hyperwatch.position, second.hyperwatch.reasons[0].field) == (4000, field)
    assert "close" not in actions(story.records_of(first))
    assert story.records_of(second)[-1].hyperwatch.cause == "quiet"


def test_half_way_back_is_no_recovery_and_no_new_page():
    story = fresh().play(readings(9000, x=[(2000, 7000, 10), (2000, 4000, 30)]))
    (alert,) = story.opened(since=2000)
    assert 6990 <= story.records_of(alert)[-1].hyperwatch.position <= 7010


def test_a_gap_in_the_field_is_no_recovery():
    lines = readings(6000, x=[(2000, 6000, 20)])
    for line in lines[4000:5000]:
        del line["x"]
    story = fresh().play(lines)
    assert "close" not in actions(story.records_of(story.opened(since=2000)[0]))


def test_a_broken_relation_stays_flagged_until_it_is_over():
    lines = readings()
    for n, line in enumerate(lines):
        line["y"] = (100 - line["x"] if 2000 <= n < 5000 else line["x"]) + line["z"] / 100
    story = fresh().play(lines)
    last = [story.records_of(alert)[-1] for alert in story.opened(since=2000)]
    assert {record.event.action for record in last} == {"close"}
    assert 4990 <= max(record.hyperwatch.position for record in last) <= 5100
    assert story.flagged[4000:5000].mean() > 0.5


def test_records_are_the_same_for_any_batching_and_across_restarts():
    lines = readings(x=[(2000, 5000, 20)], y=[(4000, 6000, 9)])
    told = []
    for batch in 10_000, 61:
        story = fresh().play(lines[:4100], batch)
        story.judge("normal", alert=story.opened(since=4000)[0].event.id)
        for start in range(4100, 7000, 500):
            if batch == 61:
                restart(story)
            story.play(lines[start : start + 500], batch)
        told.append(story.finish().alerts)
    assert told[0] == told[1]
    assert {"accepted", "recovered"} <= set(causes(told[0]))


@pytest.mark.parametrize("played", [2100, 4000], ids=["flagged", "rebaselined"])
def test_a_normal_verdict_closes_an_episode_once_though_nothing_more_comes(played):
    lines = readings(x=[(2000, 7000, 20)])
    story = fresh().play(lines[:played])
    (alert,) = story.opened(since=2000)
    stored = story.judge("normal", alert=alert.event.id)
    restart(story)
    (close,) = story.pipeline.tick(0)
    assert (close.hyperwatch.episode, close.hyperwatch.cause) == (stored.id, "accepted")
    assert "as it was judged normal" in close.message
    restart(story)
    story.pipeline.apply(stored)  # As in a muted replay.
    story.play(lines[played:]).finish()
    assert "close" not in actions(story.records_of(alert))
    assert not story.opened(since=played)


def dismissed(letters):
    """The scripted model learns nothing from the verdict, and goes on flagging."""
    story = stories.Story("x" * 10 + letters)
    story.usual = 0.0
    (alert,) = story.tell(0, 10)
    story.episodes.judge(alert.hyperwatch.episode, is_normal=True)
    return story, alert.hyperwatch.episode


def test_a_dismissed_episode_does_not_reopen_while_its_flags_go_on():
    story, _ = dismissed("x" * 900 + "." * 700 + "x")
    assert causes(story.tell(10, 1610)) == ["accepted"]
    assert (len(story.episodes), story.episodes.take_counts().decisions["excused"]) == (0, 900)
    assert causes(story.tell(1610)) == ["flagged"]


def test_another_field_pages_after_a_dismissal():
    story, _ = dismissed("xxxy")
    assert causes(story.tell(10)) == ["accepted", "flagged"]


def test_a_far_greater_value_pages_after_a_dismissal():
    story = fresh().play((lines := readings(2400, x=[(2000, 2400, 10), (2200, 2400, 60)]))[:2100])
    story.judge("normal", alert=story.opened(since=2000)[0].event.id)
    assert [a.hyperwatch.position for a in story.play(lines[2100:]).opened(since=2100)] == [2200]


def test_a_verdict_that_is_taken_back_excuses_no_more():
    story, name = dismissed("x" * 20)
    assert causes(story.tell(10, 20)) == ["accepted"]
    story.episodes.judge(name, is_normal=False)
    assert causes(story.tell(20)) == ["flagged"]


def test_a_verdict_closes_a_sensors_episode():
    story = stories.Story("....")
    story.find(1, "P-1", "flow", "frozen")
    (alert,) = story.tell()
    story.episodes.judge(alert.hyperwatch.episode, is_normal=True)
    assert stories.causes(story.episodes.tick(0)) == ["accepted"]
