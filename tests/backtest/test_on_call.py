"""The analyst who answers pages: what, when, and whatever the chunks."""

from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from hyperwatch.config import Config
from hyperwatch.engine.episodes.records import encode_alert
from hyperwatch.tools.backtest.incidents import SECOND, Incident
from hyperwatch.tools.backtest.on_call import OnCall
from hyperwatch.tools.backtest.player import Player
from hyperwatch_connectors.files import Chunk, read_file
from hyperwatch_connectors.settings import InputSettings
from tests.backtest.sites import FAULTS, LENGTH, time_of, write_pumps

CONFIG = Config(input=InputSettings(feed="historian"))
MINUTE = 60 * SECOND


@pytest.fixture(scope="module")
def chunks(tmp_path_factory):
    path = write_pumps(tmp_path_factory.mktemp("site") / "pumps.csv")
    return list(read_file(path, settings=CONFIG.input))


def play(chunks, size, **options):
    player, alerts, scores = Player(CONFIG, "pumps.csv", **options), [], []
    for events in (chunk.events for chunk in chunks):
        for first in range(0, len(events), size):
            for _, out in player.play(Chunk(events[first : first + size], [], None, 0, Counter())):
                alerts += out.alerts
                scores.append(out.score)
    return player, alerts + player.finish(), np.concatenate(scores)


@pytest.fixture(scope="module")
def unanswered(chunks):
    return play(chunks, 10_000)


def test_answers_change_the_replay_alike_for_any_chunks(chunks, unanswered):
    runs = [play(chunks, size, incidents=[], answer_after_ns=45 * MINUTE) for size in (10_000, 37)]
    (player, alerts, scores), (other, same_alerts, same_scores) = runs
    assert player.verdicts == other.verdicts > 0
    assert list(map(encode_alert, alerts)) == list(map(encode_alert, same_alerts))
    np.testing.assert_array_equal(scores, same_scores)
    assert alerts != unanswered[1]


def test_the_detector_never_sees_the_incidents(chunks, unanswered):
    log = [Incident("P2", time_of(row).value, time_of(row + LENGTH).value) for row in FAULTS]
    player, alerts, _ = play(chunks, 10_000, incidents=log)
    assert alerts == unanswered[1]
    assert player.trial.outcome().paged == 2


@pytest.fixture
def record(unanswered):
    """Make a record of an episode that began at row 10."""
    real = next(alert for alert in unanswered[1] if alert.event.action == "open")

    def make(row, action="open", cause="flagged", examples=(), **details):
        start, now = (f"{time_of(n).isoformat()}Z" for n in (10, row))
        details = {"entity": "P2", "members": [], "examples": list(examples), **details}
        return replace(
            real,
            event=replace(real.event, action=action, start=start, end=now),
            hyperwatch=replace(real.hyperwatch, cause=cause, raised_at=now, **details),
        )

    return make


def answers(records, rows=range(200), incidents=(), size=1000):
    """Script a replay. Return each verdict, and how many events were scored before it."""
    given, done = [], 0

    class Taught:
        def apply(self, stored):
            given.append((done, stored))

    analyst = OnCall(Taught(), incidents, 20 * MINUTE)
    times = np.array([time_of(row).value for row in rows])
    while done < len(times):
        step = analyst.advance(times[done : done + size - done % size])
        heard = [records[n] for n in range(done, done + step) if n in records]
        analyst.hear(times[done : done + step], heard)
        done += step
    return given


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_each_page_is_answered_on_time_from_the_latest_record(record, size):
    records = {
        10: record(10, examples=["first"]),
        25: record(25, "update", "grew", ["grown"]),
        50: record(50, "update", "escalated"),
        60: record(60, "close", "quiet", ["last"]),
        190: record(190, "update", "escalated"),
    }
    given = answers(records, size=size)
    assert [(done, one.examples) for done, one in given] == [(31, ["grown"]), (71, ["last"])]
    assert {one.request.scope for _, one in given} == {None}


@pytest.mark.parametrize("wrong", range(11, 29))
def test_one_wrong_time_brings_no_answer_early_or_much_later(record, wrong):
    rows = [10**6 if row == wrong else row for row in range(200)]
    first, second = (done for done, _ in answers({10: record(10), 40: record(40)}, rows))
    assert first == 31
    assert 61 <= second <= 81


def test_answers_go_on_after_the_time_was_set_back(record):
    rows = [*range(9000, 9100), *range(3000)]
    ((done, _),) = answers({2100: record(2000)}, rows)
    assert rows[done] == 2021


@pytest.mark.parametrize(
    ("entity", "rows", "peers", "verdict"),
    [
        ("p2", (0, 10), (), "anomalous"),
        ("P2", (25, 90), (), "anomalous"),
        ("P2", (26, 90), (), "normal"),
        ("P2", (0, 9), (), "normal"),
        ("P1", (0, 90), (), "normal"),
        ("P3", (0, 90), (), "anomalous"),
        ("P2", (0, 90), ("P3", "P4"), "anomalous"),
        ("P2", (0, 90), ("P4",), "normal"),
    ],
)
def test_an_episode_is_anomalous_if_it_overlaps_an_incident_that_it_names(
    record, entity, rows, peers, verdict
):
    records = {10: record(10), 25: record(25, "update", "grew", members=["P2", "P3"])}
    log = [Incident(entity, *(time_of(row).value for row in rows), peers)]
    ((_, stored),) = answers(records, incidents=log)
    assert stored.request.verdict == verdict
