"""Each kind of fault pages in time under its name, and what is healthy stays quiet."""

import numpy as np
import pytest

from simulation.situations import FAULTY, HEALTHY, WEEK
from tests.machines.plant import SEEDS, Replay


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_pages_in_time_with_its_tag_and_its_finding(name, seed):
    situation = FAULTY[name](np.random.default_rng(seed))
    fault, replay = situation.fault, Replay(situation)
    pages = replay.pages(fault.start, fault.start + fault.within)
    tags = fault.tag, *fault.related
    pages = [page for page in pages if any(tag in page.hyperwatch.reasons[0].field for tag in tags)]
    assert [page.hyperwatch.entity for page in pages[:1]] == [fault.entity]
    if fault.finding:
        records = [record for page in pages for record in replay.episode(page)]
        assert fault.finding in {record.hyperwatch.finding for record in records}
    assert len(replay.pages(fault.start)) <= 4


FIRST_DAY = "pumps_on_their_first_day"


@pytest.mark.parametrize("name", [name for name in HEALTHY if name != FIRST_DAY])
def test_healthy_machines_page_about_once_a_month_at_most(name):
    """That is for each machine, over the seeds together, and one page is always allowed."""
    pages, weeks = [], 0
    for seed in SEEDS:
        situation = HEALTHY[name](np.random.default_rng(seed))
        pages += [page.message for page in Replay(situation).pages(situation.settled)]
        weeks += len(situation.machines) * (situation.times[-1] - situation.settled) / WEEK
    assert len(pages) <= 1 + weeks / 4, pages


def test_on_their_first_day_under_one_in_six_healthy_machines_page():
    situations = [HEALTHY[FIRST_DAY](np.random.default_rng(seed)) for seed in range(1, 9)]
    pages = [page.message for each in situations for page in Replay(each).pages()]
    assert len(pages) < sum(len(each.machines) for each in situations) / 6, pages
