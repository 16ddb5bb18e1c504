"""What one attack leaves behind neither hides the next nor is laid on others."""

import numpy as np
import pytest

from hyperwatch.tools.simulation import network
from hyperwatch.tools.simulation.network import FILES, START, WEB, json_lines, merged
from simulation.attacks import DESK, HOUR, MINUTE, ONSET, at_random, call, probe
from tests.features.stories import Story, configured
from tests.network.office import SEEDS, pages, raised
from tests.snapshots import loaded, saved


def story_of(*flows):
    return Story("zeek").play(json_lines(merged(*flows))).finish()


def visits(random, hours, a_minute=0.5):
    """Strangers call the web server from the feed's start."""
    times = [START, *at_random(random, a_minute, START, START + hours * HOUR)]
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
    assert set(page.related["ip"]) == {DESK, *servers}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("ordinary", [5e4, 5e6])
def test_an_ordinary_flow_is_not_blamed_for_the_download_before_it(seed, ordinary):
    def fetch(time, size):
        return call(random, time, DESK, FILES, 445)._replace(received=int(size))

    random = np.random.default_rng(seed)
    times = START + np.cumsum(random.uniform(20, 30, 9) * MINUTE)
    small = [fetch(t + n, ordinary * random.lognormal(0, 0.5)) for t in times for n in range(2)]
    onsets = times[[3, 7]] + MINUTE
    story = story_of(visits(random, 4.5, 4), small, [fetch(onset, 8e9) for onset in onsets])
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
    last = [each.hyperwatch for each in story.alerts if each.hyperwatch.finding == "upload"][-1]
    assert last.reasons[0].observed > 7e7


def scanned(seed, ports):
    """Return the flows of an office, and which are the others' after a scan."""
    onset = START + 0.7 * HOUR
    scan = [probe(onset + port / 500, DESK, FILES, 1 + port) for port in range(ports)]
    flows = list(merged(network.office(HOUR, seed, clients=12), scan))
    return flows, [flow.start > onset + MINUTE and flow.source != DESK for flow in flows]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_large_scan_does_not_make_the_flows_of_others_look_odd(seed):
    usual, after = (
        np.nanmean(story_of(flows).score[are_later])
        for flows, are_later in (scanned(seed, 0), scanned(seed, 8000))
    )
    assert after < usual + 0.1


def test_batching_and_a_snapshot_amid_a_large_scan_change_nothing():
    flows, _ = scanned(0, 3000)
    log = list(json_lines(flows))
    cut = next(row for row, flow in enumerate(flows) if flow.port == 1777)
    story = Story("zeek").play(log[:cut], batch=333)
    story.pipeline = loaded(saved(story.pipeline), configured("zeek"), "topic:0")
    story.play(log[cut:], batch=177)
    np.testing.assert_array_equal(story.score, story_of(flows).score)
