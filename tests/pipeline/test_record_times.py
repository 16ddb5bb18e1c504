"""When a record says that it happened, and that it was decided."""

from datetime import datetime

import msgspec
import pytest

from hyperwatch.engine.episodes.records import decode_alert, encode_alert
from tests.pipeline.feeds import START
from tests.pipeline.stories import HOUR, MINUTE, SECOND, YEAR_2099, Story, causes


def nanoseconds(text):
    return round(datetime.fromisoformat(text).timestamp()) * SECOND


@pytest.mark.parametrize("spacing", [MINUTE, HOUR])
def test_a_record_is_raised_at_the_time_of_the_event_that_decided_it(spacing):
    story = Story("." * 30 + "xxx" + "." * 200, spacing)
    raised = [
        (nanoseconds(alert.hyperwatch.raised_at), story.times[row])
        for row in range(233)
        for alert in story.tell(row, row + 1)
    ]
    assert len(raised) == 2
    assert all(said == true for said, true in raised)
    whole = Story(story.letters, spacing).tell()
    assert [nanoseconds(a.hyperwatch.raised_at) for a in whole] == [said for said, _ in raised]


def test_a_wild_time_of_another_event_does_not_move_it():
    story = Story("." * 30 + "x" + "." * 5)
    story.times[[29, 35]] = YEAR_2099
    alerts = story.tell() + story.episodes.close_all("end")
    assert [nanoseconds(a.hyperwatch.raised_at) for a in alerts] == story.times[[30, 34]].tolist()


def test_a_late_event_does_not_date_a_close_before_its_open():
    story = Story("." * 30 + "xx" + "." * 200, MINUTE)
    story.times[31] -= 5 * HOUR
    opened, closed = story.tell(0, 31) + (story.restart() or story.tell(31))
    assert closed.timestamp == closed.event.end == closed.event.start == opened.timestamp


def test_an_idle_close_is_raised_by_the_wall_clock():
    story, now = Story("." * 30 + "x"), START + 100 * HOUR
    story.tell()
    alerts = story.episodes.tick(now - 10 * HOUR) + story.episodes.tick(now)
    assert causes(alerts) == ["idle"]
    assert nanoseconds(alerts[0].hyperwatch.raised_at) == now


def test_a_rule_is_its_own_finding_and_older_records_still_decode():
    story = Story("." * 30 + "x.")
    story.find(31, "P-1", "flow", "frozen")
    anomaly, frozen = (msgspec.json.decode(encode_alert(alert)) for alert in story.tell())
    assert (anomaly["hyperwatch"]["finding"], frozen["hyperwatch"]["finding"]) == (None, "frozen")
    assert "members" not in anomaly["hyperwatch"]
    del anomaly["hyperwatch"]["finding"], anomaly["hyperwatch"]["raised_at"]
    assert decode_alert(msgspec.json.encode(anomaly)).hyperwatch.cause == "flagged"
