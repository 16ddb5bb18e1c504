"""What users can rely on when they judge the episodes of machines."""

from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from hyperwatch.tools.simulation.plant import START
from tests.features.stories import Story, configured
from tests.snapshots import loaded, saved

STEP, TAGS = 300, "xyz"
FIRST, APART = 600, 53
"""Rows up to the first fault, and between two, which keeps them off any schedule."""

each_seed = pytest.mark.parametrize("seed", range(3))


class Plant(Story):
    """Machines whose tags read 50 with a deviation of 1, every five minutes."""

    def __init__(self, seed, machines="AB"):
        super().__init__("historian")
        self._random, self._machines, self._row = np.random.default_rng(seed), machines, 0
        self.run(FIRST)

    def run(self, rows, change=lambda values: None):
        """Play some rows, and return the episodes that they open."""
        values = self._random.normal(50, 1, (rows, len(self._machines), len(TAGS)))
        change(values)
        since, first, self._row = len(self.alerts), self._row, self._row + rows
        self.play(
            {"timestamp": START + STEP * row, "asset": name} | dict(zip(TAGS, own, strict=True))
            for row, moment in enumerate(values.tolist(), first)
            for name, own in zip(self._machines, moment, strict=True)
        )
        return [alert for alert in self.alerts[since:] if alert.event.action == "open"]

    def fault(self, machines, size, tag="x", rows=4):
        def change(values):
            values[:rows, list(map(self._machines.index, machines)), TAGS.index(tag)] += size

        return self.run(APART, change)

    def freeze(self, machines, rows, tag="x", rest=APART):
        def change(values):
            values[:rows, list(map(self._machines.index, machines)), TAGS.index(tag)] = 50.25

        opened = [
            page for page in self.run(rows + rest, change) if page.hyperwatch.rule == "frozen"
        ]
        return opened[-1:]  # Of a crowd, the first two page alone.

    def answer(self, verdict, pages, **more):
        (page,) = pages
        request = VerdictRequest(alert=page.event.id, verdict=verdict, by="analyst", **more)
        self.pipeline.apply(resolve_alert(request, self.records_of(page)[-1]))
        return page.hyperwatch.episode


@each_seed
@pytest.mark.parametrize(
    ("later", "pages"),
    [
        (("A", 38), 0),
        (("A", 15), 0),
        (("A", 90), 1),
        (("A", -30), 1),
        (("A", 30, "y"), 1),
        (("B", 30), 1),
    ],
    ids=["a little larger", "smaller", "much larger", "other way", "other tag", "other machine"],
)
def test_normal_quiets_that_behaviour_and_nothing_new(seed, later, pages):
    plant = Plant(seed)
    plant.answer("normal", plant.fault("A", 30))
    assert len(plant.fault(*later)) == pages


@each_seed
@pytest.mark.parametrize(("size", "rows"), [(9999, 4), (1e308, 4), (30, 40)])
def test_a_dismissed_blip_hides_no_fault_that_is_far_smaller_or_far_longer(seed, size, rows):
    plant = Plant(seed)
    plant.answer("normal", plant.fault("A", size, rows=2))
    assert len(plant.fault("A", 30, rows=rows)) == 1


@each_seed
def test_a_verdict_on_a_range_of_time_finds_the_short_fault_in_it(seed):
    plant = Plant(seed)
    assert plant.fault("A", 30, rows=1)
    start, end = (datetime.fromtimestamp(START + STEP * (FIRST + n), UTC) for n in (-32, 50))
    plant.judge("normal", entity="A", start=start, end=end)
    assert plant.fault("A", 30, rows=1) == []


@each_seed
def test_normal_raises_no_score(seed):
    judged, alone = Plant(seed), Plant(seed)
    judged.answer("normal", judged.fault("A", 30))
    alone.fault("A", 30)
    for plant in judged, alone:
        for fault in ("A", 6), ("B", 8), ("A", 30, "y"), ("B", -5, "z"):
            plant.fault(*fault)
    assert not (judged.score > alone.score).any()
    assert (judged.score < alone.score).any()


@each_seed
def test_a_dismissal_says_nothing_of_another_fault_that_was_open_on_the_machine(seed):
    def faults(values):
        values[:40, 0, 1] += 30
        values[30:34, 0, 0] += 30

    plant = Plant(seed)
    _, second = plant.run(2 * APART, faults)
    plant.answer("normal", [second])
    assert (len(plant.fault("A", 30, "y")), len(plant.fault("A", 30))) == (1, 0)


@each_seed
@pytest.mark.parametrize("scope", [None, "entity"])
def test_repeated_dismissals_spread_to_like_machines_and_the_record_says_so(seed, scope):
    plant, judged, pages = Plant(seed, "ABCDE"), [], []
    for machine in "ABC":
        judged.append(plant.answer("normal", pages := plant.fault(machine, 30), scope=scope))
    details = pages[0].hyperwatch
    if scope is None:
        assert {each.verdict for each in details.verdicts} == set(judged[:2])
        assert details.probability < details.probability_before_verdicts
        assert "without verdicts on " in pages[0].message
    else:
        assert details.verdicts is msgspec.UNSET
    assert len(plant.fault("D", 30)) == (scope == "entity")
    assert len(plant.fault("E", 90)) == 1


@each_seed
def test_anomalous_makes_its_like_page_sooner_and_rank_higher_anywhere_without_a_flood(seed):
    def ramp(values):
        values[:40, 1, 0] += np.linspace(0, 12, 40)

    judged, alone = Plant(seed), Plant(seed)
    verdict = judged.answer("anomalous", judged.fault("A", 12))
    alone.fault("A", 12)
    (sooner,), (later,) = (plant.run(2 * APART, ramp) for plant in (judged, alone))
    assert sooner.hyperwatch.position <= later.hyperwatch.position
    (higher,), (lower,) = (plant.fault("B", 25) for plant in (judged, alone))
    assert higher.hyperwatch.expected_loss > lower.hyperwatch.expected_loss
    assert [(each.verdict, each.entity) for each in higher.hyperwatch.verdicts] == [(verdict, "A")]
    assert len(judged.run(2000)) <= 1


def step(values):
    values[:4, 0, 0] += 20


def drift(values):
    values[:150, 0, 0] += np.linspace(0, 12, 150)


def calm(values):
    values[:150, 0, 0] = 50 + (values[:150, 0, 0] - 50) / 30


@each_seed
@pytest.mark.parametrize(("fault", "rows"), [(step, APART), (drift, 353), (calm, 353)])
def test_a_confirmed_fault_is_not_worn_away_by_recurrence(seed, fault, rows):
    judged, alone = Plant(seed, "A"), Plant(seed, "A")
    judged.answer("anomalous", judged.run(rows, fault))
    paged = [[bool(plant.run(rows, fault)) for _ in range(16)] for plant in (judged, alone)]
    assert paged[0] == [True] * 16
    assert sum(paged[1][-8:]) < 4


@each_seed
def test_a_confirmation_makes_no_fault_of_what_was_ordinary_before(seed):
    def both(values):
        values[:4, 0, :2] += 32

    plant = Plant(seed)
    for _ in range(40):
        plant.fault("A", 24, rows=1)
    plant.answer("anomalous", plant.run(APART, both))
    assert not [page for _ in range(5) for page in plant.fault("A", 22, rows=1)]
    assert plant.fault("A", 32)


@each_seed
def test_a_wrong_confirmation_is_outvoted(seed):
    plant = Plant(seed)
    for verdict in "anomalous", "normal", "normal":
        plant.answer(verdict, plant.fault("A", 30))
    assert plant.fault("A", 30) == []


@pytest.mark.parametrize("verdict", ["normal", "anomalous"])
def test_a_retraction_undoes_all_that_a_verdict_did(verdict):
    judged, alone = Plant(0), Plant(0)
    judged.answer(verdict, pages := judged.fault("A", 20))
    alone.fault("A", 20)
    for plant in judged, alone:
        for size in 20, 8, 22:
            plant.fault("A", size)
    assert not np.array_equal(judged.score, alone.score, equal_nan=True)
    judged.answer("retract", pages)
    since = len(judged.score)
    for plant in judged, alone:
        for fault in ("A", 20), ("B", 9), ("A", 60):
            plant.fault(*fault)
    np.testing.assert_array_equal(judged.score[since:], alone.score[since:])


@each_seed
def test_a_verdict_on_a_common_cause_holds_for_all_its_members(seed):
    plant = Plant(seed, "ABCDEFGHIJKLMNOP")
    plant.answer("normal", plant.fault("ABCDEFG", 30))
    assert plant.fault("ABCDEFG", 30) == plant.fault("G", 30) == []
    assert len(plant.fault("P", 30)) == 1


@pytest.mark.parametrize("machines", ["A", "ABCD"])
def test_a_sensor_failure_judged_normal_is_quiet_until_it_lasts_far_longer(machines):
    plant = Plant(0, "ABCDE")
    plant.answer("normal", plant.freeze(machines, 60))
    assert plant.freeze(machines, 280) == []
    assert plant.freeze("A", 60, "y")
    assert plant.freeze("E", 60)
    assert plant.freeze(machines, 1200)


@pytest.mark.parametrize("machines", ["A", "ABCD"])
def test_a_dead_sensor_judged_normal_closes_and_stays_quiet_until_that_is_retracted(machines):
    plant = Plant(0, "ABCDE")
    plant.answer("normal", pages := plant.freeze(machines, 60, rest=0))
    assert plant.freeze(machines, 700, rest=0) == []
    assert plant.records_of(pages[0])[-1].hyperwatch.cause == "accepted"
    plant.answer("retract", pages)
    assert len(plant.freeze(machines, 10, rest=0)) == 1


def test_batching_and_a_snapshot_change_nothing():
    class Cut(Plant):
        def play(self, lines):
            self.pipeline = loaded(saved(self.pipeline), configured("historian"), "topic:0")
            return super().play(lines, batch=7)

    whole, cut = Plant(1), Cut(1)
    for plant in whole, cut:
        plant.answer("anomalous", plant.fault("A", 15))
        plant.answer("normal", plant.fault("B", 30, "y"))
        plant.answer("normal", plant.freeze("A", 60, "z", rest=0))
        for fault in ("A", 15), ("B", 12), ("A", 25, "y"), ("B", 30, "y"):
            plant.fault(*fault)
    np.testing.assert_array_equal(cut.score, whole.score)
    assert cut.alerts == whole.alerts
    assert sum(bool(alert.hyperwatch.verdicts) for alert in whole.opened()) >= 3


@each_seed
@pytest.mark.parametrize(("machines", "finding"), [("A", "relation"), ("ABCDE", "peers")])
def test_nor_is_one_worn_away_that_shows_only_against_other_readings(seed, machines, finding):
    class Loaded(Plant):
        """All tags of the one machine follow a load, or one tag of every machine does."""

        def run(self, rows, change=lambda values: None):
            def loaded(values):
                load = 60 * np.sin((self._row + np.arange(rows)) / 9)[:, None, None]
                values[..., : len(TAGS) if finding == "relation" else 1] += load
                change(values)

            return super().run(rows, loaded)

    def offset(values):
        values[:30, 0, 0] += 30 * np.minimum(np.arange(30) / 10, 1)

    judged, alone = Loaded(seed, machines), Loaded(seed, machines)
    for each in alone, judged:
        each.run(1000)
        first = each.run(233, offset)
    judged.answer("anomalous", first)
    assert first[0].hyperwatch.finding == finding
    paged = [[bool(each.run(233, offset)) for _ in range(16)] for each in (judged, alone)]
    assert paged[0] == [True] * 16
    assert sum(paged[1][-8:]) < 4
    assert len(judged.run(1000)) <= 1
