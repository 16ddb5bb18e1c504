"""Records that show one direction of a connection, or one piece of it."""

import numpy as np
import pytest

from hyperwatch.tools.simulation.network import START
from tests.connectors.test_network_feeds import only_event
from tests.features.stories import Story
from tests.network.office import SEEDS, pages

DESK, SERVER, STRANGER = "10.1.0.17", "10.0.0.20", "203.0.113.9"
ONSET = 7200


def found(feed, records):
    story = Story(feed).play(records).finish()
    return {(page.hyperwatch.finding, page.hyperwatch.entity) for page in pages(story)}


def packetbeat(time, source, target, is_answered):
    back = {"bytes": 5000, "packets": 7} if is_answered else {}
    return {
        "@timestamp": START + time,
        "type": "flow",
        "flow": {"final": True},
        "source": {"ip": source, "port": 50_000, "bytes": 74, "packets": 1},
        "destination": {"ip": target, "port": 8443} | back,
        "network": {"bytes": 74 + 5000 * is_answered, "packets": 1 + 7 * is_answered},
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_packetbeat_shows_a_sweep_and_an_outage_by_the_counts_that_it_leaves_out(seed):
    times = np.cumsum(np.random.default_rng(seed).exponential(0.5, 100)).tolist()
    sweep = [packetbeat(t, DESK, f"10.0.6.{n}", False) for n, t in enumerate(times)]
    assert found("ecs", sweep) == {("scan", DESK)}
    calls = [packetbeat(60 * t, f"10.1.0.{n % 20}", SERVER, n < 60) for n, t in enumerate(times)]
    assert found("ecs", calls) == {("unreachable", SERVER)}


def test_netflow_in_ecs_says_nothing_by_leaving_them_out():
    record = packetbeat(0, DESK, SERVER, False) | {"event": {"action": "netflow_flow"}}
    del record["type"]
    assert not {"failed", "destination.bytes"} & set(only_event(record, "ecs")["fields"])
