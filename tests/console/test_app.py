"""The console's requests and its memory, with no socket."""

import json
import resource

import msgspec
import pytest
from msgspec.structs import replace

from hyperwatch.config import Config, load_config
from hyperwatch.config.console import ConsoleSettings
from hyperwatch.config.daemon import KafkaSettings
from hyperwatch.engine.episodes.records import Alert, encode_alert
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from hyperwatch.errors import ConfigError, HyperwatchError
from hyperwatch.runtime.daemon.outbox import Outbox, Received
from hyperwatch.runtime.daemon.topics import Names
from hyperwatch.tools.console import cases as limits
from hyperwatch.tools.console import topic
from hyperwatch.tools.console.app import create_app
from hyperwatch.tools.console.cases import Cases
from hyperwatch.tools.console.file import FileSource
from hyperwatch.tools.console.views import reason_rows
from hyperwatch_connectors.kafka.reading import Run

TOKEN = "correct-horse-battery-staple"
VERDICT = {"alert": "t:0:1/open", "verdict": "normal", "by": "ticket-7"}
FORM = {"id": "t:0:1/episode", "verdict": "normal"}


def alert(row, action="open", cause="flagged", loss=5.0, entity="P-1", field="flow", observed=70.0):
    time = "2026-01-01T00:00:00.000Z"
    example = {"entity": entity, "numbers": {field: observed}, "texts": {}}
    record = {
        "@timestamp": time,
        "message": "",
        "rule": {},
        "event": {"id": f"t:0:{row}/{action}", "kind": "alert", "action": action, "sequence": 0}
        | {"start": time, "end": time, "risk_score_norm": 50, "reason": f"{field} is off"},
        "hyperwatch": {
            "episode": f"t:0:{row}/{'review' if action == 'review' else 'episode'}",
            **{"cause": cause, "rule": "anomaly", "entity": entity, "asset": None},
            **{"source": "t:0", "position": row, "event_id": f"t:0:{row}", "events": 1},
            **{"held_back": 0, "score": 0, "probability": 0.5, "expected_loss": loss},
            "reasons": [{"field": field, "share": 1, "observed": observed, "usual": 50}],
            "nearest": None,
            "sample_event_ids": [f"t:0:{row}"],
            "examples": [example | {"changes": {}, "evidence": {}}],
        },
    }
    return msgspec.convert(record, Alert)


def stored(row, verdict="normal"):
    request = VerdictRequest(alert=f"t:0:{row}/open", verdict=verdict, by="ana")
    return StoredVerdict(request.stored_id(""), request, [])


def ids(cases, tab):
    return [case.id for case in cases.tabs()[tab]]


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "verdicts.jsonl"


@pytest.fixture
def source(tmp_path, kept):
    """A file of alerts, already read."""
    path = tmp_path / "alerts.jsonl"
    records = [alert(1, loss=2), alert(2, loss=9, entity="P-2"), alert(3, "review", "uncertain")]
    path.write_bytes(b"\n".join(map(encode_alert, records)))
    source = FileSource(Config(), [path], None, kept)
    source.read([])
    return source


@pytest.fixture
def client(source):
    return create_app(source).test_client()


def test_a_judged_case_is_shown_beside_one_like_it(client):
    assert "Nothing like this has been judged" in client.get("/").text
    client.post("/api/verdicts", json=VERDICT)
    assert "by ticket-7 · 100% of the blame in common" in client.get("/").text


def test_the_queue_opens_on_the_greatest_loss_and_reviews_stand_apart(client):
    page = client.get("/").text
    assert "<h1>Anomaly on P-2</h1>" in page
    assert "t:0:3/review" not in page
    assert "<h1>Worth a look on P-1</h1>" in client.get("/?tab=reviews").text
    assert "P-2" not in client.get("/?q=p-1").text
    assert "holds no episode &lt;b&gt;" in client.get("/?id=<b>").text


def changed(record, **details):
    return replace(record, hyperwatch=replace(record.hyperwatch, **details))


def with_finding(record, finding):
    reasons = [replace(reason, finding=finding) for reason in record.hyperwatch.reasons]
    return changed(record, finding=finding, reasons=reasons)


def test_members_and_findings_are_shown_and_found(source, client):
    record = with_finding(alert(4, loss=1, entity="<F-8>"), "step")
    source.cases.add(changed(record, entity="F-7", members=["F-7", "<F-8>"]), 4)
    for words in "f-8", "step", "sudden":
        page = client.get(f"/?q={words}").text
        assert "<h1>Sudden change on F-7 and 1 other</h1>" in page
        assert all(text in page for text in ("2 members", ">&lt;F-8&gt;</a>"))
    assert '(member)<td class="n">&lt;F-8&gt;' in page
    assert '<path class="sample"' not in page
    client.post("/api/verdicts", json=VERDICT | {"alert": "t:0:4/open"})
    assert "as normal for F-7, &lt;F-8&gt;." in client.get("/?tab=judged").text


def test_a_variance_is_neither_shown_as_a_level_nor_taken_to_be_like_one(source, client):
    record = with_finding(alert(4, loss=99), "added_variance")
    source.cases.add(record, 4)
    client.post("/api/verdicts", json=VERDICT)
    page = client.get("/").text
    assert "moves by 70 from reading to reading, usually by 50" in page
    assert "Nothing like this has been judged" in page
    assert (reason_rows(record)[0].plot.samples, reason_rows(alert(4))[0].plot.samples) == (
        [],
        [290],
    )


@pytest.mark.parametrize(
    ("observed", "places", "start"),
    [(100.0, (175, 290), "0"), (50.5, (267, 290), "45.5"), (-1e308, (290, 60), "-1e+308")],
)
def test_a_plot_begins_at_zero_unless_that_hides_the_difference(observed, places, start):
    (row,) = reason_rows(alert(1, observed=observed))
    assert ((row.plot.usual, row.plot.observed), row.plot.start) == (places, start)


def test_a_verdict_outlasts_the_console_and_a_retraction_does_too(client, source, tmp_path, kept):
    def after_restart():
        return list(FileSource(Config(), [tmp_path / "alerts.jsonl"], None, kept).cases.verdicts)

    assert client.post("/api/verdicts", json=VERDICT).status_code == 202
    assert ids(source.cases, "judged") == after_restart() == ["t:0:1/episode"]
    assert "Judged normal by ticket-7" in client.get("/?tab=judged").text
    kept.write_text(kept.read_text().strip(), encoding="utf-8-sig")  # As an editor saves it.
    assert client.post("/verdict", data=FORM | {"verdict": "retract"}).status_code == 303
    assert ids(source.cases, "judged") == after_restart() == []


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (json.dumps(VERDICT | {"verdict": "fine"}), 400, "one of anomalous, normal, retract"),
        (json.dumps(VERDICT | {"alert": "t:0:99/open"}), 400, "must name an episode"),
        ("{", 400, "bad verdict"),
        (" " * 20_000, 413, "limit"),
    ],
    ids=["word", "episode", "json", "size"],
)
def test_a_bad_verdict_is_refused_with_its_cause(client, kept, body, status, message):
    answer = client.post("/api/verdicts", data=body, content_type="application/json")
    assert answer.status_code == status
    assert message in answer.json["error"]
    assert not kept.exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:8000"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_another_site_cannot_write(client, kept, headers):
    assert client.post("/verdict", data=FORM, headers=headers).status_code == 403
    assert client.post("/api/verdicts", json=VERDICT, headers=headers).status_code == 403
    assert not kept.exists()
    assert client.post("/verdict", data=FORM, headers={"Origin": "http://localhost"}).location


def test_json_must_be_declared_so_that_no_form_can_send_it(client):
    answer = client.post("/api/verdicts", data=json.dumps(VERDICT), content_type="text/plain")
    assert answer.status_code == 415


def test_without_a_token_only_loopback_names_can_read(client):
    for host in "localhost:9470", "127.0.0.1:9470", "[::1]:9470", "[::1]":
        assert client.get("/", headers={"Host": host}).status_code == 200
    for host in "rebound.example:9470", "localhost.rebound.example", "127.0.0.1.rebound.example":
        answer = client.get("/", headers={"Host": host})
        assert answer.status_code == 403
        assert "P-2" not in answer.text


@pytest.mark.parametrize("listen", ["0.0.0.0:9470", "[::]:9470", "192.0.2.1:80", "plant.example:1"])
def test_any_address_but_loopback_needs_a_long_token(listen):
    with pytest.raises(ConfigError, match="needs a token"):
        ConsoleSettings(listen).address()
    with pytest.raises(ConfigError, match="fewer than 16"):
        ConsoleSettings(listen, "secret").address()
    assert ConsoleSettings(listen, TOKEN).address()[1] == int(listen.rpartition(":")[2])


def test_the_token_comes_from_the_environment_and_is_never_shown(monkeypatch):
    monkeypatch.setenv("HYPERWATCH_CONSOLE_TOKEN", "1234567890123456")
    config = load_config()
    assert config.console.token == "1234567890123456"
    assert "1234567890123456" not in repr(config)


def test_with_a_token_nothing_is_shown_or_taken_without_it(source, kept):
    client = create_app(source, TOKEN).test_client()
    wrong, right = ({"Authorization": f"Bearer {token}"} for token in ("wröng", TOKEN))
    assert client.get("/healthz").status_code == 200
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert client.get("/sign-in").status_code == 200
    assert client.get("/").location == "/sign-in"
    assert client.post("/verdict", data=FORM).status_code == 401
    assert client.post("/api/verdicts", json=VERDICT, headers=wrong).status_code == 401
    assert not kept.exists()
    assert client.post("/api/verdicts", json=VERDICT, headers=right).status_code == 202

    cookie = client.post("/sign-in", data={"token": TOKEN, "by": "ana"}).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert "P-2" in client.get("/").text
    other_site = {"Origin": "http://other.example"}
    assert client.post("/verdict", data=FORM, headers=other_site).status_code == 403
    changed = create_app(source, TOKEN.upper()).test_client(use_cookies=False)
    assert changed.get("/", headers={"Cookie": cookie.split(";")[0]}).location == "/sign-in"


def test_an_episode_that_pages_again_after_a_normal_verdict_returns_to_the_queue():
    cases = Cases()
    cases.add(alert(1), 10)
    cases.judge(stored(1), 20)
    cases.add(alert(1, "update", "grew"), 30)
    assert ids(cases, "queue") == []
    cases.add(alert(1, "update", "spread"), 40)
    cases.add(alert(1, "close", "quiet"), 50)
    assert ids(cases, "queue") == ["t:0:1/episode"]
    cases.judge(stored(1), 60)
    assert ids(cases, "queue") == []


def test_episodes_are_alike_by_field_and_direction_and_an_effect_keeps_to_its_scope():
    cases = Cases()
    others = [{}, {}, {}, {"entity": "P-2"}, {"observed": 30.0}, {"field": "amps"}]
    for row, details in enumerate(others):
        cases.add(alert(row, **details), 10 * row)
    cases.judge(stored(1), 15)
    similar = [bool(cases.similar(case)) for case in cases.by_id.values()]
    assert similar == [True, False, True, True, False, False]
    effect = cases.effect(cases.by_id["t:0:1/episode"])
    assert (effect.before, [case.id for case in effect.since]) == (1, ["t:0:2/episode"])
    cases.judge(stored(1, "anomalous"), 15)
    assert len(cases.effect(cases.by_id["t:0:1/episode"]).since) == 2


def test_an_episode_that_a_replay_begins_later_is_not_called_gone():
    cases = Cases()
    for row, last in (10, 20), (50, 60):
        cases.add(alert(row), row)
        cases.add(alert(row, "close", "quiet"), last)
    cases.begin_replay()
    cases.add(alert(12), 12)
    cases.end_replay()
    assert (ids(cases, "queue"), ids(cases, "gone")) == (["t:0:12/episode"], ["t:0:50/episode"])


@pytest.mark.parametrize(("limit", "value"), [("MOST_CASES", 50), ("MOST_BYTES", 20_000)])
def test_memory_is_bounded_and_open_episodes_are_the_last_to_go(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    cases = Cases()
    cases.add(alert(0), 0)
    for row in range(1, 500):
        cases.add(alert(row, "close", "quiet"), row)
    assert 30 < len(cases.by_id) <= 60
    assert {"t:0:0/episode", "t:0:499/episode"} <= cases.by_id.keys()
    assert len(cases.by_id) + cases.dropped == 500


def test_a_verdict_that_kafka_or_the_daemon_refuses_returns_to_the_queue(monkeypatch):
    for client in "Admin", "send_request":
        monkeypatch.setattr(topic, client, lambda *_: None)
    settings = KafkaSettings(brokers="unused", topic="t")
    source = topic.TopicSource(settings)
    client = create_app(source).test_client()
    source.take(Run("t.alerts", 0, [0, 1], [b"not an alert", encode_alert(alert(1))], [0, 0]))
    page = client.post("/verdict", data=FORM, follow_redirects=True).text
    assert "waits for the daemon" in page
    assert ids(source.cases, "queue") == []

    outbox = Outbox(Names.of(settings), 0, 0, "")
    outbox.reject(Received("t.labels", 0, 0, json.dumps(VERDICT).encode()), "unknown_event", "old")
    source.take(Run("t.rejects", 0, [0], [outbox.records[0].value], [0]))
    assert "was not taken: old" in client.get("/").text

    def fail(*_):
        raise HyperwatchError("cannot reach Kafka")

    monkeypatch.setattr(topic, "send_request", fail)
    assert client.post("/api/verdicts", json=VERDICT).status_code == 503
    assert "was not taken: cannot reach Kafka" in client.get("/").text


@pytest.mark.parametrize("verdict_is_read_first", [True, False])
def test_an_old_verdict_does_not_hide_a_new_episode_with_the_same_id(verdict_is_read_first):
    cases, request = Cases(ids_repeat=True), VerdictRequest(**VERDICT)
    verdict = StoredVerdict(request.stored_id(""), request, [])
    steps = [lambda: cases.judge(verdict, 20), lambda: cases.add(alert(1), 30)]
    cases.add(alert(1), 10)
    for step in steps if verdict_is_read_first else reversed(steps):
        step()
    assert ids(cases, "judged") == []
    cases.judge(verdict, 40)
    assert ids(cases, "queue") == []


def test_a_full_disk_names_the_verdict_file_and_leaves_it_whole(client, kept):
    client.post("/api/verdicts", json=VERDICT)
    before, limits = kept.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 20, limits[1]))
    try:
        answer = client.post("/api/verdicts", json=VERDICT | {"verdict": "anomalous"})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write {kept}" in answer.text
    assert kept.read_bytes() == before
