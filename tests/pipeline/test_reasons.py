"""Reasons are true and readable."""

import numpy as np
import pytest

from tests.features.stories import Story
from tests.pipeline import stories


def test_a_usual_value_lies_within_what_the_field_has_been():
    random = np.random.default_rng(0)
    idle = random.uniform(0, 100, (2000, 3))
    idle[:, 1:] = idle[:, :1] + random.normal(0, 1, (2000, 2))
    latency = 103 - idle[:, 0] + random.uniform(-1, 1, 2000)
    idle[1800:1805], latency[1800:1805] = 125, 400
    rows = np.column_stack([idle, latency]).tolist()
    story = Story().play(dict(zip(["a", "b", "c", "latency"], r, strict=True)) for r in rows)
    (alert,) = story.opened(since=1800)
    (usual,) = (reason.usual for reason in alert.hyperwatch.reasons if reason.field == "latency")
    assert latency.min() <= usual <= latency[:1800].max()


@pytest.mark.parametrize(
    ("level", "fault", "words", "numbers"),
    [
        (50, 7.973e-98, "x is 0, usually ", (0, 50)),
        (7.973e-98, 5, "x is 5, usually 0 ", (5, 0)),
        (1e-9, 1000, "e-", (1000, 1e-9)),
        (50, 1e30, "x is 1e+30, usually ", (1e30, 50)),
    ],
)
def test_rounding_dust_is_zero_and_a_small_number_is_not(level, fault, words, numbers):
    values = np.random.default_rng(0).normal(1, 0.01, (1600, 2)) * [level, 1]
    values[1500:1505, 0] = fault
    (alert,) = Story().play({"x": x, "y": y} for x, y in values.tolist()).opened(since=1500)
    reason = alert.hyperwatch.reasons[0]
    assert words in alert.message
    assert (reason.observed, reason.usual) == pytest.approx(numbers, rel=0.05, abs=0)


def test_a_field_with_a_blank_name_gets_one():
    values = np.random.default_rng(0).normal(50, 1, 1600)
    values[1500:1505] = 90
    (alert,) = Story().play({"": x} for x in values.tolist()).opened(since=1500)
    assert alert.message.startswith("Anomaly: (unnamed field) is 90, usually")
    assert alert.hyperwatch.reasons[0].field == "(unnamed field)"


def test_a_machine_that_fails_as_a_whole_names_every_tag():
    story = stories.Story("...")
    story.find(1, "P-1", "", "silent")
    (alert,) = story.tell()
    assert alert.message == "Silent sensor on P-1: every tag has stopped reporting"
    assert alert.hyperwatch.reasons[0].field == "every tag"
