import json
from collections import Counter

import pytest

from hyperwatch_connectors.feeds import FeedError, load_feed
from hyperwatch_connectors.files import Files, read_file, read_files
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import NEW_YEAR, decode, described, exact, one_by_one
from tests.connectors.test_network_feeds import CONN, EVE, HOSTS, only_event

ENDS = {name: CONN[name] for name in list(CONN)[:6]}
DNS = ENDS | {"proto": "udp", "trans_id": 7, "rtt": 0.01, "query": "www.example.org"}
DNS |= {"qclass": 1, "qclass_name": "C_INTERNET", "qtype": 1, "qtype_name": "A", "rcode": 0}
DNS |= {"rcode_name": "NOERROR", "AA": False, "TC": False, "RD": True, "RA": True, "Z": 0}
DNS |= {"answers": ["cdn.example.net", "203.0.113.9", "2001:db8::9"], "TTLs": [9.0, 9.0, 9.0]}
DNS |= {"rejected": False}
SSL = ENDS | {"version": "TLSv13", "cipher": "TLS_AES_128_GCM_SHA256", "curve": "x25519"}
SSL |= {"server_name": "www.example.org", "resumed": False, "last_alert": None}
SSL |= {"next_protocol": None, "established": True, "ssl_history": "CsiI"}
HTTP = ENDS | {"trans_depth": 1, "method": "GET", "host": "www.example.org", "uri": "/"}
HTTP |= {"referrer": None, "version": "1.1", "user_agent": "curl/8.5.0"}
HTTP |= {f"column{n}": 0 for n in range(17)}

LOOKUP = {"record": "dns", "dns.question.name": "www.example.org", "dns.question.type": "A"}
ANSWER = LOOKUP | {"dns.response_code": "NOERROR", "dns.resolved_ip": "203.0.113.9 2001:db8::9"}
HELLO = {"record": "tls", "destination.domain": "www.example.org"}
REQUEST = HELLO | {"record": "http", "user_agent.original": "curl/8.5.0"}
ALERT = {"record": "alert", "rule.id": "9", "rule.name": "Check-in", "event.severity": "1"}
ALERT |= {"rule.category": "Trojan"}
LOGS = {"dns": (DNS, ANSWER), "ssl": (SSL, HELLO), "http": (HTTP, REQUEST)}


def row(record):
    def cell(value):
        if type(value) is list:
            return ",".join(map(str, value))
        return "-" if value is None else "FT"[value] if type(value) is bool else str(value)

    return "\t".join(map(cell, record.values()))


def log(path, *records):
    head = f"#separator \\x09\n#path\t{path}\n#fields\t" + "\t".join(records[0])
    return "\n".join([head, *map(row, records)]) + "\n"


@pytest.mark.parametrize("path", LOGS)
@pytest.mark.parametrize(
    "ship",
    [
        lambda path, record: record,
        lambda path, record: record | {"_path": path},
        lambda path, record: {"sensor": "north", path: record},
        lambda path, record: {"message": json.dumps(record), "agent": {"type": "filebeat"}},
        lambda path, record: row(record).encode(),
        lambda path, record: log(path, dict(reversed(record.items()))).encode(),
    ],
)
def test_a_zeek_record_is_one_event_however_it_is_shipped(path, ship):
    record, ids = LOGS[path]
    assert only_event(ship(path, record), "zeek") == {
        "key": (0, 0),
        "time": NEW_YEAR + 250_000_000,
        "entity": "192.0.2.5",
        "ids": HOSTS | {"flow.id": "Cx1"} | ids,
        "fields": {"destination.port": "443"},
    }


def test_at_most_eight_addresses_are_kept_of_an_answer():
    answers = ["TXT 7 1.2.3.4", "1.2.3", *(f"203.0.113.{n}" for n in range(20))]
    ids = only_event(DNS | {"answers": answers}, "zeek")["ids"]
    assert ids["dns.resolved_ip"] == " ".join(answers[2:10])


def test_ja4_comes_before_ja3():
    assert only_event(SSL | {"ja3": "3"}, "zeek")["ids"]["tls.client.ja3"] == "3"
    assert only_event(SSL | {"ja3": "3", "ja4": "t13"}, "zeek")["ids"]["tls.client.ja3"] == "t13"


def test_logs_that_look_alike_are_only_counted():
    sip = ENDS | {"trans_depth": 0, "method": "INVITE", "uri": "sip:a", "date": None}
    sip |= {"request_from": "<sip:b>", "request_to": "<sip:a>", "response_from": "<sip:b>"}
    sip |= {"call_id": "1", "user_agent": "phone"}
    smtp = ENDS | {"trans_depth": 1, "helo": "mail", "user_agent": "mutt", "host": "sensor"}
    decoded = decode(sip, smtp, row(sip).encode(), feed="zeek")
    assert (len(decoded.events), decoded.skipped) == (0, {"other": 3})


def test_a_flow_with_an_object_named_as_a_log_stays_a_flow():
    assert only_event(CONN | {"http": {"method": "GET"}}, "zeek") == only_event(CONN, "zeek")


def test_a_mixed_topic_gives_one_run_in_order_whatever_the_batches():
    records = [CONN, DNS, SSL, {"_path": "ntp"}, DNS | {"ts": "soon"}, HTTP, [DNS, CONN, SSL]] * 3
    payloads = [json.dumps(record).encode() for record in records]
    decoded = decode(*payloads, feed="zeek")
    assert decoded.events.ids["record"] == [None, "dns", "tls", "http", "dns", None, "tls"] * 3
    assert (decoded.skipped, len(decoded.rejects)) == ({"ntp": 3}, 3)
    assert exact([decoded]) == exact(one_by_one(payloads, feed="zeek"))
    assert described([decoded])[0] == only_event(CONN, "zeek")


def test_a_folder_of_logs_is_merged_by_time(tmp_path):
    for at, (path, record) in enumerate({"ssl": SSL, "dns": DNS, "conn": CONN}.items()):
        records = [record | {"ts": CONN["ts"] + 10 * n + at} for n in range(20)]
        (tmp_path / f"{path}.log").write_text(log(path, *records))
    events = described(read_files(Files.of([tmp_path]), settings=InputSettings(feed="zeek")))
    assert [event["ids"].get("record") for event in events] == ["tls", "dns", None] * 20


def eve(event_type, is_reply=False, **more):
    record = {name: value for name, value in EVE.items() if name != "flow"}
    if is_reply:
        record |= {"src_ip": EVE["dest_ip"], "dest_ip": EVE["src_ip"]}
        record |= {"src_port": EVE["dest_port"], "dest_port": EVE["src_port"]}
    return record | {"event_type": event_type} | more


QUESTION = {"rrname": "www.example.org", "rrtype": "A"}
DETAILED = {"rcode": "NOERROR", "answers": [{"rdata": rdata, "ttl": 9} for rdata in DNS["answers"]]}
GROUPED = {"rcode": "NOERROR", "grouped": {"CNAME": ["a"], "A": DNS["answers"][1:]}}
RULE = {"signature_id": 9, "signature": "Check-in", "category": "Trojan", "severity": 1}
FLOW_ENDS = {name: EVE[name] for name in ("src_ip", "src_port", "dest_ip", "dest_port")}


@pytest.mark.parametrize(
    ("record", "ids"),
    [
        (eve("dns", dns={"type": "query"} | QUESTION), LOOKUP),
        (eve("dns", dns={"type": "answer"} | QUESTION | DETAILED), ANSWER),
        (eve("dns", True, dns={"type": "answer"} | QUESTION | GROUPED), ANSWER),
        (eve("dns", dns={"type": "request", "rcode": "NOERROR", "queries": [QUESTION]}), LOOKUP),
        (eve("dns", True, dns={"type": "response", "queries": [QUESTION]} | DETAILED), ANSWER),
        (eve("tls", tls={"sni": "www.example.org"}), HELLO),
        (eve("tls", tls={"ja3": {"hash": "e7"}}), {"record": "tls", "tls.client.ja3": "e7"}),
        (eve("http", http={"hostname": HTTP["host"], "http_user_agent": "curl/8.5.0"}), REQUEST),
        (eve("alert", alert=RULE), ALERT),
        (eve("alert", True, alert=RULE, flow={"pkts_toclient": 2}), ALERT),
        (eve("alert", True, alert=RULE, flow={"pkts_toclient": 2} | FLOW_ENDS), ALERT),
    ],
)
def test_a_suricata_record_belongs_to_its_client(record, ids):
    event = only_event(record, "suricata")
    event["ids"].pop("source.port", None)
    assert event["ids"] == HOSTS | {"flow.id": str(EVE["flow_id"])} | ids
    assert (event["entity"], event["fields"]) == ("192.0.2.5", {"destination.port": "443"})


@pytest.mark.parametrize("flow", [{"pkts_toclient": 0}, {"pkts_toclient": 1, "src_ip": "b"}])
def test_an_alert_on_a_probe_from_a_low_port_is_not_turned(flow):
    probe = eve("alert", True, alert=RULE, flow=flow) | {"src_ip": "b"}
    assert only_event(probe, "suricata")["entity"] == "b"


ECS_ENDS = {"source": {"ip": "192.0.2.5"}, "destination": {"ip": "198.51.100.7", "port": 443}}
ECS_DNS = {"question": {"name": "www.example.org", "type": "A"}, "response_code": "NOERROR"}
ECS_HTTP = {"http": {"request": {"method": "GET"}}, "url": {"domain": "www.example.org"}}


@pytest.mark.parametrize(
    ("feed", "record", "ids"),
    [
        ("ecs", {"dns": ECS_DNS | {"resolved_ip": DNS["answers"][1:]}, "status": "OK"}, ANSWER),
        ("zeek", {"dns": {"id": 7}, "zeek": {"dns": DNS}}, ANSWER),
        ("zeek", {"zeek": {"ssl": {"server": {"name": "www.example.org"}}}}, HELLO),
        ("zeek", ECS_HTTP | {"user_agent": {"original": "curl/8.5.0"}}, REQUEST),
        ("suricata", {"event": {"kind": "alert"}, "suricata": {"eve": {"alert": RULE}}}, ALERT),
    ],
)
def test_the_same_records_in_ecs(feed, record, ids):
    assert only_event(ECS_ENDS | record, feed)["ids"] == HOSTS | ids


def test_a_feed_without_its_records_gives_flows_alone(save):
    records = [CONN, DNS, {"ssl": SSL}, ECS_ENDS | {"dns": ECS_DNS}]
    path = save("\n".join(map(json.dumps, records)), "all.log")
    chunks = list(read_file(path, feed=load_feed("zeek").without_records()))
    assert described(chunks) == [only_event(CONN, "zeek")]
    assert sum((chunk.skipped for chunk in chunks), Counter()) == {"other": 3}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[records.dns]", "by which these records are told"),
        ("[records.dns]\nneeds = ['a']\ncolumns = ['ts a=(']", "a=\\(, no regular expression"),
    ],
)
def test_a_faulty_record_type_is_refused(save, text, said):
    with pytest.raises(FeedError, match=said):
        load_feed(str(save(text, "mine.toml")))
