"""The roster's short cut for a machine's like rows, against assigning each row in full."""

import random

import msgspec

from hyperwatch.engine.monitoring.roster import Roster
from hyperwatch.engine.monitoring.stored import RosterState
from hyperwatch.engine.monitoring.timetable import CHANGE_BYTES, MOST_CHANGES
from hyperwatch_models.signals.state import DAY, HOUR, Memory


def batches(rng):
    """Now and then a machine is replaced, or changes its class, its mode or its tags."""
    names, latest, time = list(range(rng.randint(1, 7))), {}, 0.0
    while True:
        rows, times = [], []
        for _ in range(rng.choice([0, 1, 5, 100])):
            if rng.random() < 0.005:
                names[rng.randrange(len(names))] = rng.randrange(30)
            name, chance = rng.choice(names), rng.random()
            row = latest.setdefault(name, ["pump/1", f"P{name}", "", frozenset("abc")])
            if chance < 0.003:
                row[0] = rng.choice(["pump/1", "pump/2"])
            elif chance < 0.015:
                row[2] = rng.choice(["", "new", "faulty", "normal"])
            elif chance < 0.035:
                row[3] = frozenset(rng.sample("abcdefghijklmnopqrstuvwxyz", rng.choice([2, 4, 15])))
            rows.append(tuple(row))
            times.append(time := time + rng.choice([1, 60, 9000]))
        yield rows, times


def spelled(duty):
    tasks = [(task.names, task.kept, task.resumes) for task in duty.tasks]
    peers = duty.group and (duty.place, duty.is_new_to_group)
    return duty.layout, duty.is_alone, duty.baseline, tasks, peers, duty.is_overdue


def encoded(roster):
    return msgspec.json.encode(roster.state(), enc_hook=lambda _: None), roster.used


def assign(roster, rows, times):
    return roster.assign(rows, times, times)


def assigned_alike(fast, slow, rows, times):
    duties = assign(fast, rows, times)
    found = {row: spelled(duty) for duty, own in duties.items() for row in own}
    for row, (series, time) in enumerate(zip(rows, times, strict=True)):
        slow._end_routines()
        [duty] = assign(slow, [series], [time])
        assert found[row] == spelled(duty)
    assert encoded(fast) == encoded(slow)
    return duties


def test_a_routine_gives_what_assigning_each_row_in_full_does(monkeypatch):
    # No row is judged, so no memory gets its tags.
    monkeypatch.setattr("hyperwatch.engine.monitoring.baseline.Baseline.validate", lambda _: None)
    verdicts, shared = {"faulty": True, "normal": False}, 0
    for seed in range(30):
        rng = random.Random(seed)
        room = rng.choice([3, 6, 16]), Memory.nbytes(6) * rng.choice([4, 12, 100])
        fast, slow = (Roster(RosterState(), *room, "", lambda _, m: verdicts.get(m)) for _ in "ab")
        for number, (rows, times) in zip(range(40), batches(rng), strict=False):
            for roster in (fast, slow) if number == 20 and seed % 2 else ():
                roster.restore(roster.state().for_any_source())
            shared += len(rows) - len(assigned_alike(fast, slow, rows, times))
    assert shared > 5000


def test_a_routine_misses_no_overdue_change_even_among_late_and_stray_rows():
    overdue = 0
    for rng in map(random.Random, range(8)):
        fast, slow = (Roster(RosterState(), 16, 2**20, "", lambda *_: None) for _ in "ab")
        for day in range(45):
            start = 6 * HOUR + rng.choice([0] * 12 + [5 * HOUR, DAY])
            times = [day * DAY + 1200.0 * row for row in range(72)]
            times[rng.randrange(72)] += rng.choice([0, -HOUR, -9 * HOUR] * 30 + [-9 * DAY, 9 * DAY])
            modes = ["on" if start <= time % DAY < 22 * HOUR else "off" for time in times]
            rows = [("pump/1", "P1", mode, frozenset("ab")) for mode in modes]
            overdue += any(duty.is_overdue for duty in assigned_alike(fast, slow, rows, times))
    assert overdue > 4


def test_changes_of_mode_are_kept_within_the_budget():
    budget = 2 * Memory.nbytes(2) + 100 * CHANGE_BYTES
    for room, kept in (budget, 100), (2**20, MOST_CHANGES):
        roster = Roster(RosterState(), 16, room, "", lambda *_: None)
        rows = [("pump/1", "P1", str(row // 20 % 2), frozenset("ab")) for row in range(12_000)]
        assign(roster, rows, list(range(len(rows))))
        [machine] = roster.watched.values()
        assert len(machine.timetable.changes) == kept
        assert roster.used == machine.size <= room


def test_a_saved_machine_that_stays_unheard_is_let_go_in_the_midst_of_a_routine():
    roster = Roster(RosterState(), 16, 2**20, "", lambda *_: None)
    here, elsewhere = (("pump/1", name, "", frozenset()) for name in ("P1", "P2"))
    assign(roster, [here, elsewhere] * 50, list(range(100)))
    roster.restore(roster.state().for_any_source())
    assign(roster, [here] * 7, [day * DAY for day in range(7)])
    assert [machine.entity for machine in roster.state().unclaimed] == ["P2"]
    assign(roster, [here] * 2, [8 * DAY, 9 * DAY])
    assert not roster.state().unclaimed
