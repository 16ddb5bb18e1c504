"""Records that show one direction of a connection, or one piece of it."""

import numpy as np
import pytest

from hyperwatch.tools.simulation.network import START
from tests.connectors.test_network_feeds import only_event
from tests.features.stories import Story
from tests.network.office import SEEDS, pages
from tests.snapshots import restarted

DESK, SERVER, STRANGER = "10.1.0.17", "10.0.0.20", "203.0.113.9"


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


@pytest.mark.parametrize(
    ("target", "port", "period", "finding"),
    [(SERVER, 22, 45, "password_guessing"), (STRANGER, 8443, 75, "beacon")],
)
def test_packetbeats_records_of_an_idle_session_are_one_call(target, port, period, finding):
    """It ends a flow after 30 quiet seconds, so each keep-alive has a record."""
    times = np.cumsum(np.random.default_rng(0).uniform(0.9, 1.1, 200) * period).tolist()
    before = [packetbeat(-600 * n, "10.1.0.9", SERVER, True) for n in range(6, 0, -1)]
    records = [packetbeat(time, DESK, target, True) for time in times]
    for record in records:
        record["destination"]["port"], record["network"]["transport"] = port, "tcp"
    assert not found("ecs", before + records)
    for n, record in enumerate(records):
        record["source"]["port"] += n
    assert {each for each, _ in found("ecs", before + records)} == {finding}


def test_netflow_in_ecs_says_nothing_by_leaving_them_out():
    record = packetbeat(0, DESK, SERVER, False) | {"event": {"action": "netflow_flow"}}
    del record["type"]
    assert not {"failed", "destination.bytes"} & set(only_event(record, "ecs")["fields"])


def netflow(start, seconds, size, *, ends=(DESK, 50_000, STRANGER, 443), packet=1400, **more):
    names = "src_addr", "src_port", "dst_addr", "dst_port"
    return dict(zip(names, ends, strict=True)) | {
        "time_flow_start_ns": round((START + start) * 1e9),
        "time_flow_end_ns": round((START + start + seconds) * 1e9),
        "bytes": round(size),
        "packets": max(round(size / packet), 1),
        "proto": "TCP",
        **more,
    }


def connection(seed, export, seconds, sent, received, proto="TCP", peer=(STRANGER, 443)):
    """One connection's records. Each way is its bytes and those of a packet.

    `export` is the seconds after which a router cuts a flow, or "sflow" for one packet in 1000.
    """
    random, records = np.random.default_rng(seed), []
    ways = (DESK, 50_000, *peer), (*peer, DESK, 50_000)
    for ends, (size, packet) in zip(ways, (sent, received), strict=True):
        flow = {"ends": ends, "packet": packet, "proto": proto}
        is_tcp = proto == "TCP"
        if export == "sflow":
            flow |= {"sampling_rate": 1000, "tcp_flags": 0x10 * is_tcp}
            times = random.uniform(0, seconds, random.poisson(size / packet / 1000))
            records += [netflow(time, 0, packet, **flow) for time in times]
        elif size:
            span = min(export, seconds)
            for start in range(0, seconds, span):
                flow["tcp_flags"] = (0x18 if start else 0x1A) * is_tcp
                share = span / seconds * random.uniform(0.98, 1.02)
                records.append(netflow(start, span - random.random(), size * share, **flow))
    return sorted(records, key=lambda record: record["time_flow_end_ns"])


EXPORTS = pytest.mark.parametrize("export", [60, 1800, "sflow"])


@EXPORTS
@pytest.mark.parametrize("seed", SEEDS)
def test_a_downloads_acknowledgements_and_a_call_are_no_upload_and_no_beacon(seed, export):
    assert not found("netflow", connection(seed, export, 300, (4e7, 70), (1.5e9, 1500)))
    assert not found("netflow", connection(seed, export, 3600, (2e8, 500), (2e8, 500), "UDP"))


@EXPORTS
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("proto", "back"), [("TCP", 2e6), ("TCP", 0), ("UDP", 2e6)])
def test_an_upload_still_pages(seed, export, proto, back):
    records = connection(seed, export, 600, (1e8, 1400), (back, 70), proto)
    assert found("netflow", records) == {("upload", DESK)}


@pytest.mark.parametrize("export", [60, 1800])
def test_a_download_from_a_home_server_still_pages_and_excuses_no_other_connection(export):
    records = connection(0, export, 600, (4e8, 52), (2e10, 1500), peer=(SERVER, 8443))
    assert found("netflow", records) == {("download", DESK)}
    records = connection(0, export, 600, (4e7, 52), (2e9, 1500))
    upload = netflow(600, 30, 1e8, ends=(DESK, 50_001, STRANGER, 443))
    assert found("netflow", [*records, upload]) == {("upload", DESK)}


@pytest.mark.parametrize("seed", SEEDS)
def test_an_idle_session_is_one_login_and_many_sessions_are_guessing(seed):
    records = connection(seed, 60, 7200, (30_000, 110), (40_000, 150), peer=(SERVER, 22))
    before = [netflow(-600 * n, 1, 900) for n in range(6, 0, -1)]
    assert not found("netflow", before + records)
    for n, record in enumerate(records):  # Even where the router has missed their starts.
        record["src_port" if record["src_addr"] == DESK else "dst_port"] += n
    assert found("netflow", before + records) == {("password_guessing", DESK)}


@pytest.mark.parametrize("seed", SEEDS)
def test_each_sample_of_a_ping_flood_counts(seed):
    before = [netflow(-600 * n, 1, 900) for n in range(12, 0, -1)]
    times = np.cumsum(np.random.default_rng(seed).exponential(0.01, 12_000)).tolist()
    ping = {"ends": (DESK, 0, SERVER, 2048), "proto": "ICMP", "sampling_rate": 10}
    records = [netflow(time, 0, 60, **ping) for time in times]
    assert {finding for finding, _ in found("netflow", before + records)} == {"flood"}


def test_batches_and_a_restart_change_nothing():
    records = connection(0, "sflow", 600, (3e8, 1400), (5e7, 1400), "UDP")
    story = Story("netflow").play(records[:20], batch=3)
    story.pipeline = restarted(story.pipeline)
    assert story.play(records[20:]).alerts == Story("netflow").play(records).alerts != []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_scans_refusals_are_not_the_victims_flood(seed):
    records = []
    for n, port in enumerate(np.random.default_rng(seed).integers(32_768, 65_536, 800).tolist()):
        records += [
            netflow(n / 100, 0, 44, ends=(DESK, 40_001, SERVER, port), tcp_flags=0x02),
            netflow(n / 100, 0, 40, ends=(SERVER, port, DESK, 40_001), tcp_flags=0x14),
        ]
    assert found("netflow", records) == {("scan", DESK)}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_replies_to_a_beacon_of_pings_are_no_second_beacon(seed):
    records = [netflow(-600 * n, 1, 900) for n in range(6, 0, -1)]
    for time in np.cumsum(np.random.default_rng(seed).uniform(55, 65, 90)).tolist():
        records += [
            netflow(time, 0, 1028, ends=(DESK, 0, STRANGER, 2048), proto="ICMP"),
            netflow(time, 0, 1028, ends=(STRANGER, 0, DESK, 0), proto="ICMP"),
        ]
    assert found("netflow", records) == {("beacon", DESK)}


@pytest.mark.parametrize(
    ("ports", "more", "client"),
    [
        ((871, 2049), {}, DESK),
        ((2049, 871), {}, SERVER),
        ((443, 2049), {}, SERVER),
        ((50_000, 40_000), {"tcp_flags": 0x12}, SERVER),
        ((50_000, 40_000), {"tcp_flags": 0x12, "packets": 9}, DESK),
        ((50_000, 40_000), {"tcp_flags": 0x1E}, DESK),
        ((50_000, 40_000), {"tcp_flags": 0x14, "bytes": 1400}, DESK),
        ((50_000, 443), {"tcp_flags": 0x14}, DESK),
        ((0, 0), {"proto": "ICMP", "icmp_type": 8}, DESK),
        ((8, 0), {"proto": "ICMP", "icmp_type": 0}, DESK),
        ((0, 771), {"proto": "ICMP", "icmp_type": 0}, SERVER),
        ((0, 0), {"proto": "IPv6-ICMP", "icmp_type": 128}, DESK),
        ((0, 129 * 256), {"proto": "IPv6-ICMP"}, SERVER),
        ((0, 0), {"proto": "GRE"}, DESK),
    ],
)
def test_what_one_record_tells_of_its_client(ports, more, client):
    record = netflow(0, 0, 60, ends=(DESK, ports[0], SERVER, ports[1]), **more)
    assert only_event(record, "netflow")["entity"] == client


@pytest.mark.parametrize("seed", SEEDS)
def test_a_poller_whose_replies_vary_is_less_of_a_beacon(seed):
    def calls(spread):
        random, records = np.random.default_rng(seed), []
        for time in np.cumsum(random.uniform(55, 65, 40)).tolist():
            reply = random.lognormal(8, spread)
            records += [
                netflow(time, 1, 1500),
                netflow(time, 1, reply, ends=(STRANGER, 443, DESK, 50_000)),
            ]
        return records

    assert found("netflow", calls(0.01)) == {("beacon", DESK)}
    assert not found("netflow", calls(1.0))
