import gzip
import json

import numpy as np
import pytest

from hyperwatch.config import Config
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.tools.simulation import network
from hyperwatch_connectors.errors import Reason
from hyperwatch_connectors.files import read_file
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import NEW_YEAR, Read, decode, described, exact

CONN = {
    "ts": 1767225600.25,
    "uid": "Cx1",
    "id.orig_h": "192.0.2.5",
    "id.orig_p": 50123,
    "id.resp_h": "198.51.100.7",
    "id.resp_p": 443,
    "proto": "tcp",
    "service": "ssl",
    "duration": 1.5000000953674316,
    "orig_bytes": 2**40,
    "resp_bytes": 4000,
    "conn_state": "SF",
    "local_orig": None,
    "local_resp": None,
    "missed_bytes": 0,
    "history": "ShADadFf",
    "orig_pkts": 9,
    "orig_ip_bytes": 900,
    "resp_pkts": 7,
    "resp_ip_bytes": 5000,
    "tunnel_parents": None,
}
EVE = {
    "timestamp": "2026-01-01T01:01:05.000100+0100",
    "flow_id": 2**53 + 1,
    "event_type": "flow",
    "src_ip": "192.0.2.5",
    "src_port": 50123,
    "dest_ip": "198.51.100.7",
    "dest_port": 443,
    "proto": "TCP",
    "app_proto": "failed",
    "flow": {
        "pkts_toserver": 9,
        "pkts_toclient": 7,
        "bytes_toserver": 900,
        "bytes_toclient": 5000,
        "start": "2026-01-01T01:00:00.250000+0100",
        "end": "2026-01-01T01:00:01.750000+0100",
        "state": "closed",
        "alerted": True,
    },
}
IPFIX = {
    "time_flow_start_ns": NEW_YEAR + 250_000_001,
    "time_flow_end_ns": NEW_YEAR + 1_750_000_001,
    "sampling_rate": 100,
    "bytes": 9,
    "packets": 1,
    "src_addr": "192.0.2.5",
    "dst_addr": "198.51.100.7",
    "proto": "TCP",
    "src_port": 50123,
    "dst_port": 443,
    "tcp_flags": 24,
}
SIZES = {"source.bytes": 900, "destination.bytes": 5000}
SIZES |= {"source.packets": 9, "destination.packets": 7}
SHARED = {"destination.port": "443", "network.transport": "tcp", "duration": 1.5, "failed": 0}
HOSTS = {"source.ip": "192.0.2.5", "destination.ip": "198.51.100.7"}
HEADER = "#separator \\x09\n#unset_field\t-\n#path\tconn\n#fields\t" + "\t".join(CONN) + "\n"


def tsv(record, names=CONN):
    cells = (record.get(name) for name in names)
    return "\t".join(
        "-" if c is None else f"{c:.6f}" if type(c) is float else str(c) for c in cells
    )


def only_event(message, feed):
    [event] = described([decode(message, feed=feed)])
    return event


@pytest.mark.parametrize(
    "message",
    [
        CONN,
        {"conn": CONN},
        {"sensor": "north", "conn-2": CONN},
        {name.replace(".", "_"): value for name, value in CONN.items()},
        {n: v for n, v in CONN.items() if n[:3] != "id."}
        | {"id": {n[3:]: v for n, v in CONN.items() if n[:3] == "id."}},
        CONN | {"ts": "2026-01-01T00:00:00.250000Z"},
        CONN | {"ts": 1767225600250, "tunnel_parents": ["C2"]},
        {"schema": {"type": "struct"}, "payload": CONN},
        tsv(CONN).encode(),
        tsv(CONN, [name for name in CONN if name != "local_resp"]).encode(),
        tsv(CONN).encode() + b"\t6\t1:community=\r\n",
    ],
    ids=range(11),
)
def test_a_zeek_flow_is_one_event_however_it_is_shipped(message):
    assert only_event(message, "zeek") == {
        "key": (0, 0),
        "time": NEW_YEAR + 1_750_000_000,
        "entity": "192.0.2.5",
        "ids": HOSTS | {"flow.id": "Cx1"},
        "fields": SIZES | SHARED | {"network.protocol": "ssl", "state": "SF"},
    }


def test_a_scan_has_few_fields_and_is_kept():
    kept = "ts", "uid", "id.orig_h", "id.resp_h", "id.resp_p"
    event = only_event({name: CONN[name] for name in kept} | {"conn_state": "S0"}, "zeek")
    assert event["time"] == NEW_YEAR + 250_000_000
    assert event["fields"] == {"destination.port": "443", "state": "S0", "failed": 1}


def test_other_zeek_logs_and_headers_on_the_topic_are_counted():
    dns = {"ts": 1.0, "uid": "Cx1", "id.orig_h": "192.0.2.5", "answers": ["a"]}
    rows = b"1.5\tCx1\t192.0.2.5", b"\t".join([b"1"] * 24)
    lines = [line.encode() for line in HEADER.splitlines()]
    decoded = decode(dns, {"dns": dns}, dns | {"_path": "dns"}, *rows, *lines, CONN, feed="zeek")
    assert (len(decoded.events), decoded.rejects) == (1, [])
    assert decoded.skipped == {"other": 4, "dns": 1, "no data": 4}


def test_a_header_on_the_topic_that_the_feed_does_not_expect_is_rejected():
    header = "#fields\t" + "\t".join(["node", *CONN])
    [reject] = decode(header.encode(), feed="zeek").rejects
    assert "`columns`" in reject.detail


def test_a_zeek_file_is_read_by_its_own_headers(save):
    names = ["node", *reversed(CONN)]
    second = "#separator \\x09\n#fields\t" + "\t".join(names) + "\n"
    text = f"{HEADER}{tsv(CONN)}\n1.5\tcut\n#close\tnow\n{second}"
    text += tsv(CONN | {"uid": "C\\x09\\xc3\\xa9"}, names)
    read = Read(save(gzip.compress(text.encode()), "conn.log.gz"), feed="zeek")
    assert read.rows == [only_event(CONN, "zeek")["fields"]] * 2
    assert read.events[1]["ids"]["flow.id"] == "C\té"
    assert [reject.detail[:19] for reject in read.rejects] == ["line 6: #fields has"]


def test_zeek_traffic_gives_the_same_scores_as_json_and_as_tsv(save):
    lines = list(network.json_lines(network.office(3600)[:5000]))
    rows = "".join(tsv(json.loads(line)) + "\n" for line in lines)
    config = Config(input=InputSettings(feed="zeek"))

    def scores(text):
        pipeline = Pipeline(config, "conn.log")
        chunks = read_file(save(text, "conn.log"), settings=config.input)
        return np.concatenate([pipeline.process(chunk.events).score for chunk in chunks])

    expected = scores("\n".join(lines))
    assert len(expected) == 5000
    is_ours = np.array([json.loads(line)["id.orig_h"].startswith("10.") for line in lines])
    assert np.isfinite(expected[is_ours][1000:]).all()  # Inbound flows have their own warm-up.
    for text in HEADER + rows, rows:
        np.testing.assert_array_equal(scores(text), expected)


def test_a_suricata_flow_has_the_same_names_and_no_verdict_of_its_own():
    assert only_event(EVE, "suricata") == {
        "key": (0, 0),
        "time": NEW_YEAR + 1_750_000_000,
        "entity": "192.0.2.5",
        "ids": HOSTS | {"flow.id": str(2**53 + 1)},
        "fields": SIZES | SHARED | {"state": "closed"},
    }


@pytest.mark.parametrize(
    "change", [{"flow": EVE["flow"] | {"pkts_toclient": 0}}, {"tcp": {"tcp_flags_tc": "14"}}]
)
def test_a_suricata_flow_fails_if_unanswered_or_reset(change):
    assert only_event(EVE | change, "suricata")["fields"]["failed"] == 1


def test_other_suricata_records_are_counted_even_past_the_limits():
    stats = {"event_type": "stats", "stats": {f"counter{n}": n for n in range(3000)}}
    decoded = decode(EVE | {"event_type": "alert"}, stats, EVE, feed="suricata")
    assert (len(decoded.events), decoded.rejects) == (1, [])
    assert decoded.skipped == {"alert": 1, "stats": 1}


def test_netflow_is_scaled_by_its_sampling_rate_and_keeps_nanoseconds():
    event = only_event(IPFIX, "netflow")
    assert (event["time"], event["entity"]) == (NEW_YEAR + 1_750_000_001, "192.0.2.5")
    assert event["fields"] == SHARED | {"source.bytes": 900, "source.packets": 100}
    assert only_event(IPFIX | {"sampling_rate": 0}, "netflow")["fields"]["source.bytes"] == 9


def test_goflow_version_1():
    message = {"TimeFlowStart": 1767225598, "TimeFlowEnd": 1767225600, "Bytes": 9, "Proto": 6}
    event = only_event(message | {"SrcAddr": "192.0.2.5", "DstPort": 22, "TCPFlags": 2}, "netflow")
    assert event["time"] == NEW_YEAR
    changes = {"destination.port": "22", "duration": 2, "failed": 1, "source.bytes": 9}
    assert event["fields"] == SHARED | changes


def test_a_reply_belongs_to_the_client_but_a_scan_from_a_low_port_does_not():
    turned = {"src_addr": "198.51.100.7", "dst_addr": "192.0.2.5"}
    reply = IPFIX | turned | {"src_port": 443, "dst_port": 50123}
    event = only_event(reply, "netflow")
    ids = HOSTS | {"source.port": "50123", "flow.continues": "maybe"}
    assert (event["entity"], event["ids"]) == ("192.0.2.5", ids)
    assert event["fields"] == SHARED | {"destination.bytes": 900, "destination.packets": 100}
    assert only_event(reply | {"tcp_flags": 2}, "netflow")["entity"] == "198.51.100.7"


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        *[({"tcp_flags": flags}, 1) for flags in (0x02, 0x06, 0xC2, 0x1C2)],
        *[({"tcp_flags": flags}, 0) for flags in (0, 0x12, 0x14, 0xDB)],
        ({"tcp_flags": 2, "sampling_rate": 512}, None),
        ({"tcp_flags": 2, "type": "SFLOW_5"}, None),
        ({"tcp_flags": None}, None),
    ],
)
def test_a_syn_with_no_ack_has_failed_unless_it_is_a_sample(change, failed):
    event = only_event(IPFIX | {"sampling_rate": 1} | change, "netflow")
    assert event["fields"].get("failed") == failed


def test_sampled_frames_that_are_not_ip_are_counted():
    frames = [IPFIX | {"src_addr": "", "etype": etype} for etype in ("ARP", "")]
    decoded = decode(*frames, feed="netflow")
    assert (decoded.skipped, decoded.rejects) == ({"ARP": 1, "other": 1}, [])


def test_goflow_version_1_has_milliseconds_where_it_has_set_them():
    message = {"TimeFlowStart": 1767225598, "TimeFlowEnd": 1767225600, "SrcAddr": "192.0.2.5"}
    exactly = {"TimeFlowStartMs": 1767225598900, "TimeFlowEndMs": 1767225600150}
    decoded = decode(message | exactly, message | dict.fromkeys(exactly, 0), feed="netflow")
    found = [(event["time"], event["fields"]["duration"]) for event in described([decoded])]
    assert found == [(NEW_YEAR + 150_000_000, 1.25), (NEW_YEAR, 2)]


def test_a_flow_with_no_host_is_rejected():
    [reject] = decode({"bytes": 9}, feed="netflow").rejects
    assert reject.reason == Reason.MISSING_FIELD


@pytest.mark.parametrize(
    ("feed", "record"), [("zeek", CONN), ("suricata", EVE), ("netflow", IPFIX)]
)
@pytest.mark.parametrize(
    "write",
    [
        lambda records: "\n".join(map(json.dumps, records)),
        json.dumps,
        lambda records: "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
        lambda records: "\n".join(json.dumps(record, indent=1) for record in records),
    ],
)
def test_json_files_in_any_layout_give_what_the_topic_gives(save, feed, record, write):
    records = [record | {"note": f'{n} }} " {{ \\' + " " * 999} for n in range(2500)]
    chunks = read_file(save(write(records), "flows"), settings=InputSettings(feed=feed))
    assert exact(chunks) == exact([decode(*records, feed=feed)])
