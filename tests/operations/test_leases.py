"""What Alertmanager is told and when, on a scripted clock."""

import json
from datetime import datetime

import pytest

from hyperwatch.config.delivery import DeliverySettings
from hyperwatch.engine.episodes.records import decode_alert
from hyperwatch.runtime.delivery.alertmanager import Alertmanager
from hyperwatch.runtime.delivery.cursor import AlertRecord, PartitionCursor
from hyperwatch.runtime.delivery.metrics import DeliveryMetrics
from hyperwatch_connectors.kafka.reading import Position
from hyperwatch_connectors.sinks import SinkProblem
from tests.operations.services import record

START, MINUTE, HOUR, DAY = 1.8e9, 60, 3600, 86_400


class Member:
    def __init__(self):
        self.is_up, self.ends, self.posted = True, {}, []

    def post(self, body):
        if not self.is_up:
            raise SinkProblem("away")
        for alert in json.loads(body):
            start, end = (datetime.fromisoformat(alert[key]) for key in ("startsAt", "endsAt"))
            assert start <= end
            self.posted.append(alert)
            self.ends[alert["labels"]["record"].removeprefix("t:0:")] = end.timestamp()


class Story:
    def __init__(self, members=1):
        self.now, self.topic, self.cursor = START, [], None
        self.members = [Member() for _ in range(members)]
        self.restart()

    def restart(self):
        saved = self.cursor and self.cursor.position()
        self.cursor = PartitionCursor.resume(0, saved, range(len(self.topic)), self.now)
        series = DeliveryMetrics("t").of("alertmanager")
        self.sink = Alertmanager(self.members, DeliverySettings(), "t", series)

    def write(self, *names, ago=0, cause=None):
        for name in names:
            value = record(name, self.now - ago, cause)
            self.topic.append(AlertRecord(len(self.topic), self.now, value, decode_alert(value)))

    def run(self, seconds=10):
        """Read one record at a time, and return what fires at the first member in the end."""
        for _ in range(seconds // 10):
            self.now += 10
            for each in [*self.topic[self.cursor.offset :], None]:
                if each:
                    self.cursor.offset += 1
                    if self.cursor.admits(each, HOUR):
                        self.sink.take(self.cursor, each, self.now)
                try:
                    self.sink.send(self.now)
                except SinkProblem:
                    assert not any(member.is_up for member in self.members)
        return {name for name, end in self.members[0].ends.items() if end > self.now}


@pytest.fixture
def story():
    return Story()


def test_members_and_findings_are_annotations_and_change_no_label(story):
    story.write("1/open")
    story.run()
    update = json.loads(record("1/update-1", story.now))
    update["hyperwatch"] |= {"finding": "step", "members": ["P-1", "P-2"]}
    value = json.dumps(update).encode()
    story.topic.append(AlertRecord(1, story.now, value, decode_alert(value)))
    story.run()
    first, *_, last = story.members[0].posted
    assert first["labels"] == last["labels"]
    assert "members" not in first["annotations"]
    assert last["annotations"].items() >= {("finding", "step"), ("members", "P-1, P-2")}


def test_an_episode_fires_until_it_closes_however_far_the_daemon_lags(story):
    story.write("1/open", ago=50 * MINUTE)
    assert all(story.run() == {"1/open"} for _ in range(100))
    story.write("1/close")
    assert story.run() == set()
    assert story.cursor.position().offset == 2


def test_a_brief_episode_is_held_for_longer_than_a_group_interval(story):
    story.write("1/open", "1/close")
    assert story.run(6 * MINUTE) == {"1/open"}
    assert story.run() == set()


def test_an_escalation_pages_anew_but_growth_and_reviews_do_not(story):
    story.write("1/open", "2/review", "1/update-1")
    assert story.run(10 * MINUTE) == {"1/open"}
    story.write("1/update-2", cause="escalated")
    assert story.run() == {"1/update-2"}


def test_what_came_and_went_in_an_outage_fires_afterwards(story):
    story.members[0].is_up = False
    story.write("1/open", "1/close")
    assert story.run(2 * HOUR) == set()
    story.restart()
    story.members[0].is_up = True
    assert story.run() == {"1/open"}


def test_a_restart_renews_open_episodes_and_repeats_no_closed_one(story):
    story.write("1/open", "2/open", "2/close", "3/open")
    story.write("3/update-1", cause="surged")
    assert story.run(20 * MINUTE) == {"1/open", "3/update-1"}
    story.now += 2 * DAY
    story.restart()
    assert story.run() == {"1/open", "3/update-1"}
    story.write("1/close", "3/close")
    assert story.run() == set()


def test_a_backlog_of_old_events_pages_only_for_what_goes_on_into_the_present(story):
    story.write("1/open", "1/close", "2/open", ago=3 * DAY)
    assert story.run() == set()
    story.write("2/update-1")
    assert story.run() == {"2/update-1"}


def test_a_wild_time_on_the_last_record_still_closes(story):
    story.write("1/open")
    story.write("1/close", ago=START)
    assert story.run(7 * MINUTE) == set()


def test_a_feed_with_a_wrong_clock_is_not_ignored_for_ever(story):
    story.now += DAY
    story.write("1/open", ago=START)
    assert story.run() == {"1/open"}


def test_a_member_that_was_away_is_brought_up_to_date():
    story = Story(members=2)
    story.write("1/open")
    story.run(10 * MINUTE)
    story.members[0].is_up = False
    story.write("1/close", "2/open")
    assert story.run() == {"1/open"}
    assert not story.cursor.unacknowledged
    story.members[0].is_up = True
    assert story.run(MINUTE) == {"2/open"}


def test_a_place_that_the_topic_no_longer_has_is_replaced_by_its_start():
    saved = PartitionCursor(0, START, 500, 500).position()
    assert PartitionCursor.resume(0, saved, range(700, 900), START + DAY).offset == 700
    assert (
        PartitionCursor.resume(0, saved, range(20), START + DAY).position()
        == PartitionCursor(0, START, 0, 0).position()
    )


def test_an_operator_who_moves_the_group_back_gets_even_history():
    cursor, value = (
        PartitionCursor.resume(0, Position(3, ""), range(9), START),
        record("1/open", START - DAY),
    )
    assert cursor.delivered == 3
    assert cursor.admits(AlertRecord(3, START - DAY, value, decode_alert(value)), HOUR)
