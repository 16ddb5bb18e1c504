"""NAB's scoring, on cases worked by hand. With s(x) = 2 / (1 + exp(5x)) - 1, NAB's own
documentation gives s(-1) = 0.98661, s(-0.5) = 0.84828 and s(1) = -0.98661.
"""

import pytest

from benchmarks.nab import normalised, score_rows

WINDOW = (400, 499)


@pytest.mark.parametrize(
    ("detections", "raw"),
    [
        ([], -1),
        ([400], 1),
        ([450], 0.84828 / 0.98661),
        ([499], 0.024995 / 0.98661),
        ([450, 400, 499], 1),
        ([399], -1.11),
        ([399, 399, 200], -1.22),
        ([149], -1),
        ([150], -1.11),
        ([400, 499 + 99], 1 - 0.11 * 0.98661),
        ([400, 999], 0.89),
    ],
)
def test_the_score_of_one_window(detections, raw):
    assert score_rows(1000, [WINDOW], detections).raw == pytest.approx(raw, abs=1e-5)


def test_a_false_positive_is_weighed_by_the_window_before_it():
    raw = score_rows(1000, [(200, 210), WINDOW], [215, 400]).raw
    assert raw == pytest.approx(-1 - 0.11 * 0.84828 + 1, abs=1e-5)


def test_probation_is_750_rows_at_most():
    assert score_rows(20_000, [], [749, 750]).raw == -0.11


def test_scores_run_from_0_for_silence_to_100_and_add_up_over_series():
    missed, found = (score_rows(1000, [WINDOW], rows) for rows in ([], [400]))
    assert (normalised([missed]), normalised([found])) == (0, 100)
    noisy = score_rows(1000, [], [500])
    assert normalised([missed, found, noisy]) == pytest.approx(100 * (2 - 0.11) / 4)
