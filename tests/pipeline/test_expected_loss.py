"""An episode's rank grows with its size and length, and never falls."""

import math

import pytest

from tests.pipeline.stories import HOUR, MINUTE, YEAR_2099, Story, causes


def losses(alerts):
    return [alert.hyperwatch.expected_loss for alert in alerts]


def test_it_follows_the_formula():
    story = Story("." * 20 + "x" * 121 + "." * 200, MINUTE)
    factors = 1, 1 + math.log10(100 * (1 + 99 / 1440)), 1 + math.log10(121 * (1 + 2 / 24))
    assert losses(story.tell()) == pytest.approx([0.2 * 10 * factor for factor in factors])


def test_a_weaker_event_at_the_end_changes_neither_the_reasons_nor_the_rank():
    story = Story("." * 20 + "xxxx" + "." * 200, 2 * MINUTE, ["h"] * 224, "hosts")
    story.probability[20] = 0.9
    alerts = story.tell()
    assert causes(alerts) == ["flagged", "quiet"]
    assert [alert.hyperwatch.probability for alert in alerts] == pytest.approx([0.9, 0.9])
    assert losses(alerts) == sorted(losses(alerts))


def test_a_sensor_that_was_frozen_for_longer_ranks_higher():
    story = Story("." * 60, HOUR)
    story.find(20, "P-1", "flow", "frozen")
    story.find(29, "P-1", "flow", "frozen", starts=False)
    assert losses(story.tell()) == pytest.approx([10, 10 * (1 + math.log10(1 + 9 / 24))])


@pytest.mark.parametrize(("row", "time"), [(20, 0), (21, YEAR_2099)])
def test_a_wild_time_is_no_length(row, time):
    story = Story("." * 20 + "xx" + "." * 200, MINUTE)
    story.times[row] = time
    assert losses(story.tell())[-1] < 3
