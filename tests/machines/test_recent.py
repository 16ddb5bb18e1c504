"""The recent rows, which lie in blocks, and the rounds, against row-by-row references."""

from collections import deque
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from hyperwatch.engine.monitoring import recent
from hyperwatch.engine.monitoring.kept import CELL_BYTES, ROW_BYTES, TEXT_BYTES, Kept, Layout
from hyperwatch.engine.monitoring.rounds import LONGEST_WAIT, Round

LAYOUTS = [Layout("pump", f"P{n % 3}", tuple("abcdefg"[: 1 + n])) for n in range(6)]


def rows(random, count):
    layout_of = random.integers(len(LAYOUTS), size=count)
    cells = int((1 + layout_of).sum())
    keys, bands = 10 * np.arange(count), np.zeros((cells, 2), np.float32)
    texts = {row: {"state": "on"} for row in range(0, count, 7)}
    return Kept(keys, keys, layout_of, random.random(cells), bands[:, 0], bands, LAYOUTS, texts, {})


def cuts(random, count):
    ends = random.choice([0, 1, 2, 5, 90], count).cumsum()
    return pairwise([0, *ends[ends < count].tolist(), count])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("horizon", "budget"), [(150, 10**9), (10**6, 40_000), (60, 24_000)])
def test_the_rows_held_are_those_of_a_queue(monkeypatch, seed, horizon, budget):
    monkeypatch.setattr(recent, "_BLOCK_BYTES", 9000)
    random = np.random.default_rng(seed)
    given, held, queue = rows(random, 600), recent.Recent(horizon, budget, "x"), deque()
    sizes = ROW_BYTES + CELL_BYTES * (1 + given.layout_of)
    sizes[::7] += TEXT_BYTES + len("on")
    for start, stop in cuts(random, len(given)):
        held.extend(given.part(start, stop))
        for row in range(start, stop):
            queue.append(row)
            while len(queue) > horizon or sizes[list(queue)].sum() > budget:
                queue.popleft()
            after = 10 * int(random.integers(-1, row + 1))
            found = [block.keys[at] for block, at in held.rows_of("P1", after, 10 * row)]
            own = [10 * each for each in queue if given.layout(each).entity == "P1"]
            assert found == [key for key in own if key > after]
        if queue:
            assert held.used == sizes[list(queue)].sum()
            assert held.example(10 * queue[0]) == given.example(queue[0])
            assert queue[0] > start or held.example(10 * queue[0] - 10) is None
    state, expected = held.state(), given.part(queue[0], len(given))
    for name in Kept.__dataclass_fields__:
        np.testing.assert_equal(getattr(state, name), getattr(expected, name))


@pytest.mark.parametrize("seed", range(3))
def test_a_round_is_settled_when_as_many_have_reported_as_in_the_last(seed):
    random = np.random.default_rng(seed)
    times = 1000.0 + random.choice([0, 0, 0, 1, 10, -10], 400).cumsum()
    intervals, is_alone = random.choice([0.0, 10.0, 300.0], 400), random.random(400) < 0.1
    expected, time, gap, count, before = [], 0.0, 0.0, 0, 0
    for now, interval, alone in zip(times, intervals, is_alone, strict=True):
        if now != time:
            time, gap, before, count = now, now - time, count, 0
        count += 1
        is_complete = alone or (count >= before and gap >= 0.9 * interval)
        expected.append(now if is_complete else now - min(interval or LONGEST_WAIT, LONGEST_WAIT))
    state = Round()
    parts = [slice(*ends) for ends in cuts(random, 400)]
    found = [state.settle(times[part], intervals[part], is_alone[part]) for part in parts]
    assert np.concatenate(found).tolist() == expected
    assert msgspec.structs.astuple(state) == (time, gap, count, before)
