"""A flow that two routers export."""

import json
import re

import numpy as np
import pytest

from hyperwatch.tools.simulation.network import START
from tests.features.stories import Story
from tests.network.office import pages
from tests.snapshots import restarted

ROUTERS = "10.0.0.253", "10.0.0.254"


def record(router, start, seconds=1.0, size=1500, port=40_000, target="203.0.113.9"):
    return {
        "type": "IPFIX",
        "sampler_address": router,
        "time_flow_start_ns": round((START + start) * 1e9),
        "time_flow_end_ns": round((START + start + seconds) * 1e9),
        "bytes": size,
        "src_addr": "10.1.0.17",
        "dst_addr": target,
        "proto": "TCP",
        "src_port": port,
        "dst_port": 8443,
    }


def play(records, **options):
    return Story("netflow").play(list(map(json.dumps, records)), **options)


def duplicates(story):
    return story.pipeline.stats()["duplicate_flows"]


def calls(seed, routers, delay=100):
    """A beacon. The second router's clock is a little off, and it exports late."""
    chance, found = np.random.default_rng(seed), []
    for call, start in enumerate(np.cumsum(chance.uniform(55, 65, 200)).tolist()):
        found += [
            (start + delay * n, record(router, start + 1.3 * n, port=40_000 + call))
            for n, router in enumerate(routers)
        ]
    return [each for _, each in sorted(found, key=lambda pair: pair[0])]


@pytest.mark.parametrize(("seed", "delay"), [(0, 2), (1, 30), (2, 100)])
def test_a_beacon_through_two_routers_has_its_period(seed, delay):
    story = play(calls(seed, ROUTERS, delay)).finish()
    assert re.match("Beacon.* every (59|60|61) seconds with .% of jitter", pages(story)[0].message)
    assert duplicates(story) == 200


def test_an_upload_through_two_routers_has_its_size():
    one, two = (
        play([record(router, 60 * n, 60, 10**7) for n in range(90) for router in ROUTERS[:count]])
        for count in (1, 2)
    )
    assert pages(one)[0].message.startswith("Large upload")
    assert [page.timestamp for page in pages(two)] == [page.timestamp for page in pages(one)]
    assert pages(two)[-1].hyperwatch.reasons[0].observed == pytest.approx(
        pages(one)[-1].hyperwatch.reasons[0].observed, rel=0.2
    )


def test_batches_and_a_restart_change_nothing():
    records = calls(0, ROUTERS)
    story = play(records[:201], batch=7)
    story.pipeline = restarted(story.pipeline)
    story.play(list(map(json.dumps, records[201:])), batch=1)
    assert (story.alerts, duplicates(story)) == (play(records).alerts, 200)


@pytest.mark.parametrize("phase", [1, 20, 31, 55])
def test_a_long_flow_that_the_routers_cut_at_other_times_counts_about_once(phase):
    starts = [(60 * n + phase * r, ROUTERS[r]) for n in range(30) for r in (0, 1)]
    records = [record(router, start, 60, 10**9 + start) for start, router in starts]
    assert duplicates(play(records)) in (29, 30)


@pytest.mark.parametrize(
    "second",
    [
        record(ROUTERS[0], 0),
        record(None, 0),
        record(ROUTERS[1], 10),
        record(ROUTERS[1], 0, port=40_001),
        record(ROUTERS[1], 0, size=10**6),
        record(ROUTERS[1], 1, 60, size=1400),
    ],
    ids=["one router", "no router", "later", "another port", "far more bytes", "a new route"],
)
def test_what_may_be_a_true_repeat_is_kept(second):
    assert duplicates(play([record(ROUTERS[0], 0), second])) == 0


def test_nfdump_and_filebeat_name_the_router_too():
    flow = {"ts": "2026-01-01 00:00:00", "td": 1, "sa": "10.0.0.1", "da": "10.0.0.2", "ibyt": 99}
    ecs = {"source": {"ip": "10.0.0.1", "bytes": 99}, "destination": {"ip": "10.0.0.2"}}
    ecs["@timestamp"] = "2026-01-01T00:00:00Z"
    for feed, records in {
        "nfdump": [flow | {"ra": router} for router in ROUTERS],
        "ecs": [ecs | {"observer": {"ip": router}} for router in ROUTERS],
    }.items():
        assert duplicates(Story(feed).play(list(map(json.dumps, records)))) == 1
