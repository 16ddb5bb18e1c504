"""Verdicts on a machine that works shifts and reports its mode."""

import numpy as np
import pytest

from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from simulation.situations import DAY, HOUR, MINUTE, MONDAY, during
from tests.features.stories import Story
from tests.machines.plant import raised


class Shifts(Story):
    """It runs from 6 to 22. Its first start pages, as a new mode, and is judged normal."""

    def __init__(self, seed):
        super().__init__("historian")
        self._random, self._day = np.random.default_rng(seed), 0
        self.answer("normal", self.day())

    def day(self, start=6, hotter=0):
        """Play a day, and return its pages for changes of over five degrees."""
        times, since = np.arange(0, DAY, 5 * MINUTE), len(self.alerts)
        runs = (start * HOUR <= times) & (times < 22 * HOUR)
        heat = self._random.normal(20 + 60 * runs, 0.5) + hotter * (times // HOUR == 12)
        rows = zip(MONDAY + self._day * DAY + times, runs.tolist(), heat.tolist(), strict=True)
        self.play(
            {"timestamp": int(t), "asset": "M", "running": on, "heat": h} for t, on, h in rows
        )
        self._day += 1
        pages = [(each, each.hyperwatch.reasons[0]) for each in self.alerts[since:] if each.is_page]
        return [page for page, reason in pages if abs(reason.observed - reason.usual) > 5]

    def answer(self, verdict, pages):
        (page,) = pages
        request = VerdictRequest(alert=page.event.id, verdict=verdict, by="analyst")
        self.pipeline.apply(resolve_alert(request, self.records_of(page)[-1]))
        return page.hyperwatch.finding


@pytest.fixture(params=range(3))
def machine(request):
    return Shifts(request.param)


def test_dismissing_a_new_mode_excuses_no_step_within_it(machine):
    assert not [page for _ in range(4) for page in machine.day()]
    assert machine.answer("anomalous", machine.day(hotter=20)) == "step"


def test_a_confirmed_failure_to_start_keeps_paging_and_an_ordinary_stop_does_not(machine):
    assert not [page for _ in range(15) for page in machine.day()]
    for _ in range(4):
        assert machine.answer("anomalous", machine.day(start=10)) == "schedule"
        assert not [page for _ in range(2) for page in machine.day()]


@pytest.mark.parametrize("seed", range(3))
def test_a_confirmed_trip_never_becomes_a_known_mode(seed):
    """Power falls to its level of the night, so the trip shows only against the schedule."""
    random, story, times = np.random.default_rng(seed), Story("historian"), np.arange(0, DAY, 300)
    for day in range(22):
        since, start = len(story.alerts), (8 + day * 5 % 7) * HOUR
        trips = during(times, start, 3 * HOUR) * (day >= 10 and day % 2 == 0)
        power = random.normal(40 + 300 * (during(times, 6 * HOUR, 16 * HOUR) - trips), 3)
        states = np.where(trips, "tripped", "run").tolist()
        story.play(
            {"timestamp": int(MONDAY + day * DAY + time), "asset": "M", "state": s, "power": p}
            for time, s, p in zip(times, states, power.tolist(), strict=True)
        )
        if trips.any():
            page = next(each for each in story.alerts[since:] if each.is_page)
            request = VerdictRequest(alert=page.event.id, verdict="anomalous", by="analyst")
            story.pipeline.apply(resolve_alert(request, story.records_of(page)[-1]))
            assert raised(page) - day * DAY - start <= HOUR
