"""What one attack leaves behind neither hides the next nor is laid on others."""

import numpy as np
import pytest

from hyperwatch.tools.simulation import network
from hyperwatch.tools.simulation.network import FILES, START, WEB, json_lines, merged
from simulation.attacks import DESK, HOUR, MINUTE, ONSET, at_random, call, probe
from tests.features.stories import Story
from tests.network.office import SEEDS, pages, raised


def story_of(*flows):
    return Story("zeek").play(json_lines(merged(*flows))).finish()


def visits(random, hours):
    """Strangers call the web server from the feed's start."""
    times = [START, *at_random(random, 0.5, START, START + hours * HOUR)]
    return [
        call(random, time, f"203.0.{n // 250}.{n % 250}", WEB, spread=1)
        for n, time in enumerate(times)
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_flood_on_the_first_day_does_not_excuse_the_next(seed):
    random = np.random.default_rng(seed)
    onsets = START + HOUR * random.uniform((1, 9), (3, 11))
    floods = [
        probe(onset + n / 100, f"45.{k}.{n // 250}.{n % 250}", WEB, 443)
        for k, onset in enumerate(onsets)
        for n in range(600)
    ]
    opened = story_of(visits(random, 12), floods).opened(WEB)
    assert [raised(page) for page in opened] == pytest.approx(onsets, abs=MINUTE, rel=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hosts_second_scan_names_its_own_targets_and_ports(seed):
    random = np.random.default_rng(seed)
    later = ONSET + HOUR * random.uniform(0.5, 8)
    first = [probe(ONSET + n / 20, DESK, f"10.0.5.{n}", 80) for n in range(1, 60)]
    second = [probe(later + n / 20, DESK, f"10.0.77.{n}", 502) for n in range(1, 60)]
    story = story_of(visits(random, 11), first, second)
    _, page = story.opened(DESK)
    for record in story.records_of(page):
        assert record.hyperwatch.ports == [502]
        assert "10.0.77." in record.message
        assert not any(address.startswith("10.0.5.") for address in record.related["ip"])


def test_contacts_that_page_only_together_are_named_together():
    random, servers = np.random.default_rng(0), ["10.0.3.1", "10.0.3.2"]
    logins = [call(random, ONSET + 1200 * n, DESK, each, 22) for n, each in enumerate(servers)]
    [page] = story_of(visits(random, 3), logins).opened(DESK)
    assert page.related["ip"] == [DESK, *servers]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ordinary", [5e4, 5e6])
def test_an_ordinary_flow_is_not_blamed_for_the_download_before_it(seed, ordinary):
    def fetch(time, size):
        return call(random, time, DESK, FILES, 445)._replace(received=int(size))

    random = np.random.default_rng(seed)
    times = START + np.cumsum(random.uniform(15, 30, 16) * MINUTE)
    small = [fetch(t + n, ordinary * random.lognormal(0, 0.5)) for t in times for n in range(2)]
    onsets = times[[5, 12]] + MINUTE
    story = story_of(visits(random, 8), small, [fetch(onset, 8e9) for onset in onsets])
    found = [raised(page) for page in pages(story) if page.hyperwatch.finding == "download"]
    assert found == pytest.approx(onsets, abs=MINUTE, rel=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_ordinary_flows_between_the_parts_of_a_slow_upload_do_not_end_it(seed):
    random = np.random.default_rng(seed)
    times = ONSET + np.cumsum(random.uniform(15, 20, 40) * MINUTE)
    parts = [
        call(random, time, DESK, "203.0.113.9")._replace(sent=(50_000, 10**7)[n % 2])
        for n, time in enumerate(times)
    ]
    story = story_of(visits(random, 15), parts)
    [page] = (each for each in story.opened(DESK) if each.hyperwatch.finding == "upload")
    assert story.records_of(page)[-1].hyperwatch.activity.sent > 1.5e8
