"""The console's requests, with no socket."""

import json
import re
import resource
from contextlib import contextmanager
from unittest import mock

import pytest
from msgspec.structs import replace

from hyperwatch.config import Config, load_config
from hyperwatch.config.console import ConsoleSettings
from hyperwatch.engine.episodes.records import encode_alert
from hyperwatch.engine.types import Example
from hyperwatch.engine.verdicts import VerdictRequest, resolve_alert
from hyperwatch.errors import ConfigError, InputError
from hyperwatch.tools.backtest.verdict_file import (
    Given,
    append_verdict,
    fingerprint,
    holding,
    read_verdicts,
    verdicts_for,
)
from hyperwatch.tools.console import guard
from hyperwatch.tools.console.app import create_app
from hyperwatch.tools.console.file import FileSource
from hyperwatch_connectors.files import Files
from tests.console.records import alert, changed, ids, stored

TOKEN = "correct-horse-battery-staple"
VERDICT = {"alert": "t:0:1/open", "verdict": "normal", "by": "ticket-7"}
FORM = {"id": "t:0:1/episode", "verdict": "normal"}


def guarded(**settings):
    return Config(console=ConsoleSettings(**settings))


def heading(page):
    return re.sub("<.*?>", "", re.search("<h1>(.*)</h1>", page, re.DOTALL)[1]).strip()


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
    assert "that were judged" not in client.get("/").text
    client.post("/api/verdicts", json=VERDICT)
    assert "by ticket-7 · 100% of the blame in common" in client.get("/").text


def test_the_queue_opens_on_the_greatest_loss_and_reviews_stand_apart(client):
    page = client.get("/").text
    assert heading(page) == "Anomaly on P-2"
    assert "t:0:3/review" not in page
    assert heading(client.get("/?tab=reviews").text) == "Worth a look on P-1"
    assert re.findall('data-row="(.*?)"', client.get("/?q=p-1").text) == ["t:0:1/episode"]
    assert "holds no episode &lt;b&gt;" in client.get("/?id=<b>").text


def with_finding(record, finding):
    reasons = [replace(reason, finding=finding) for reason in record.hyperwatch.reasons]
    return changed(record, finding=finding, reasons=reasons)


def test_members_and_findings_are_shown_and_found(source, client):
    record = with_finding(alert(4, loss=1, entity="<F-8>"), "step")
    source.desk.add_record(changed(record, entity="F-7", members=["F-7", "<F-8>"]), 4)
    for words in "f-8", "step", "sudden":
        page = client.get(f"/?q={words}").text
        assert heading(page) == "Sudden change on F-7 and 1 other"
        assert all(text in page for text in ("2 members", ">&lt;F-8&gt;</a>"))
    assert '(member)<td class="n">&lt;F-8&gt;' in page
    client.post("/api/verdicts", json=VERDICT | {"alert": "t:0:4/open"})
    assert "as normal for F-7, &lt;F-8&gt;." in client.get("/?tab=judged").text


def test_a_variance_is_neither_shown_as_a_level_nor_taken_to_be_like_one(source, client):
    record = with_finding(alert(4, loss=99), "added_variance")
    source.desk.add_record(record, 4)
    client.post("/api/verdicts", json=VERDICT)
    page = client.get("/").text
    assert "moves by 70 from reading to reading, usually by 50" in page
    assert "that were judged" not in page


def test_a_verdict_outlasts_the_console_and_a_retraction_does_too(client, source, tmp_path, kept):
    def after_restart():
        again = FileSource(Config(), [tmp_path / "alerts.jsonl"], None, kept)
        again.read([])
        return ids(again.desk, "judged")

    assert client.post("/api/verdicts", json=VERDICT).status_code == 202
    assert ids(source.desk, "judged") == after_restart() == ["t:0:1/episode"]
    assert "Judged normal by ticket-7" in client.get("/?tab=judged").text
    kept.write_text(kept.read_text().strip(), encoding="utf-8-sig")  # As an editor saves it.
    assert client.post("/verdict", data=FORM | {"verdict": "retract"}).status_code == 303
    assert ids(source.desk, "judged") == after_restart() == []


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
    client = create_app(source, guarded(token=TOKEN)).test_client()
    wrong, right = ({"Authorization": f"Bearer {token}"} for token in ("wröng", TOKEN))
    assert client.get("/healthz").status_code == 200
    assert client.post("/sign-in", data={"token": "wrong"}).status_code == 401
    assert client.get("/sign-in").status_code == 200
    assert client.get("/").location == "/sign-in"
    assert client.post("/verdict", data=FORM).status_code == 401
    assert client.post("/api/verdicts", json=VERDICT, headers=wrong).status_code == 401
    assert not kept.exists()
    assert client.post("/api/verdicts", json=VERDICT, headers=right).status_code == 202

    cookies = client.post("/sign-in", data={"token": TOKEN, "by": "ana"}).headers
    cookie = cookies.getlist("Set-Cookie")[-1]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    assert "P-2" in client.get("/").text
    other_site = {"Origin": "http://other.example"}
    assert client.post("/verdict", data=FORM, headers=other_site).status_code == 403
    changed = create_app(source, guarded(token=TOKEN.upper())).test_client(use_cookies=False)
    assert changed.get("/", headers={"Cookie": cookie.split(";")[0]}).location == "/sign-in"


def test_a_copied_cookie_ends_with_its_sign_in_and_no_restart_revives_it(source, monkeypatch):
    def sign_in():
        cookies = client.post("/sign-in", data={"token": TOKEN}).headers.getlist("Set-Cookie")
        return {"Cookie": cookies[-1].split(";")[0]}

    def admitted(*cookies):
        return [client.get("/version", headers=each).status_code == 200 for each in cookies]

    client = create_app(source, guarded(token=TOKEN)).test_client(use_cookies=False)
    ana, ben = sign_in(), sign_in()
    client.post("/sign-out", headers=ana)
    assert admitted(ana, ben) == [False, True]
    monkeypatch.setattr(guard, "MOST_SESSIONS", 2)
    assert admitted(ben, sign_in(), sign_in()) == [False, True, True]
    client = create_app(source, guarded(token=TOKEN)).test_client(use_cookies=False)
    assert admitted(ana) == [False]


def test_signing_out_of_an_ended_session_leads_to_the_sign_in_page(source):
    client = create_app(source, guarded(token=TOKEN)).test_client()
    assert client.post("/sign-out").location == "/sign-in"
    assert client.post("/sign-out", headers={"Origin": "http://other.example"}).status_code == 403


def test_one_browser_stays_signed_in_to_two_consoles_of_one_topic(source):
    configs = (guarded(token=TOKEN, listen=f"127.0.0.1:{port}") for port in (9470, 9471))
    clients, jar = [create_app(source, c).test_client(use_cookies=False) for c in configs], {}
    for client in clients:
        cookie = client.post("/sign-in", data={"token": TOKEN}).headers.getlist("Set-Cookie")[-1]
        jar[cookie.split("=")[0]] = cookie.split(";")[0]
    headers = {"Cookie": "; ".join(jar.values())}
    assert [client.get("/version", headers=headers).status_code for client in clients] == [200] * 2


def test_a_verdict_on_a_file_of_alerts_teaches_what_one_over_kafka_does(tmp_path, kept):
    record = changed(alert(1), members=["P-1", "P-2"])
    (path := tmp_path / "alerts.jsonl").write_bytes(encode_alert(record))
    (source := FileSource(Config(), [path], None, kept)).read([])
    create_app(source).test_client().post("/verdict", data=FORM)
    (given,) = read_verdicts(kept)
    assert given.stored.examples
    assert given.stored == resolve_alert(given.stored.request, record)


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


def test_a_proxy_names_the_user_and_nobody_else_can(source, kept):
    settings = guarded(listen="0.0.0.0:1", user_header="X-User", trusted_proxies=("192.0.2.0/30",))
    settings.console.address()
    client = create_app(source, settings).test_client()
    for peer, user in ("192.0.2.9", "bo"), ("127.0.0.1", "bo"), ("192.0.2.1", ""):
        sender = {"environ_base": {"REMOTE_ADDR": peer}}
        sender["headers"] = {"X-User": user, "Authorization": "Bearer "}
        assert client.post("/sign-in", data={"token": ""}, **sender).location == "/"
        assert client.get("/", **sender).status_code == 403
        assert client.post("/api/verdicts", json=VERDICT, **sender).status_code == 403
    name = "Zoë".encode().decode("latin-1")
    proxy = {"environ_base": {"REMOTE_ADDR": "192.0.2.1"}, "headers": {"X-User": name}}
    client.post("/verdict", data=FORM | {"by": "another"}, **proxy)
    client.post("/api/verdicts", json=VERDICT, **proxy)
    assert [given.stored.request.by for given in read_verdicts(kept)] == ["Zoë"] * 2
    with pytest.raises(ConfigError, match="need each other"):
        load_config(None, {"console.user_header": "X-User"})


def test_an_undo_leaves_alone_what_another_has_judged_since(client, source):
    client.post("/verdict", data=FORM)
    client.post("/api/verdicts", json=VERDICT | {"verdict": "anomalous"})
    assert "has been changed since" in client.post("/undo").text
    assert "Judged anomalous by ticket-7" in client.get("/?tab=judged").text


@contextmanager
def unwritable(path):
    path.rename(aside := path.with_suffix(".aside"))
    path.mkdir()
    yield
    path.rmdir()
    aside.rename(path)


@pytest.mark.parametrize("then", [None, {"again": ""}, {"discard": ""}])
def test_an_undo_after_a_verdict_that_failed_leaves_the_one_before_it(client, source, kept, then):
    client.post("/verdict", data=FORM)
    with unwritable(kept):
        client.post("/verdict", data=FORM | {"id": "t:0:2/episode"})
    if then:
        client.post("/failures", data=then)
    assert client.post("/undo").status_code == 303
    assert (ids(source.desk, "judged"), source.desk.verdicts.failed()) == ([FORM["id"]], [])
    client.post("/undo")
    assert ids(source.desk, "judged") == []


def test_an_undo_retracts_a_verdict_that_may_have_arrived(client, source, kept):
    kept.touch()
    with unwritable(kept):
        client.post("/verdict", data=FORM)
    source.desk.verdicts.failed()[0].stage = "unconfirmed"
    client.post("/undo")
    assert [given.stored.request.verdict for given in read_verdicts(kept)] == ["retract"]


def test_an_undo_that_is_refused_does_not_bar_the_earlier_ones(client, source):
    for name in "t:0:1/episode", "t:0:2/episode":
        client.post("/verdict", data=FORM | {"id": name})
    with mock.patch.object(source, "submit", side_effect=InputError("of an earlier topic")):
        assert client.post("/undo").status_code == 400
    client.post("/undo")
    assert ids(source.desk, "judged") == ["t:0:2/episode"]


def test_a_retraction_that_is_sent_again_stays_off_an_episode_of_the_same_id(source, kept):
    append_verdict(kept, Given(1, stored(1, topic_id="3-another")))
    source = FileSource(Config(), [kept.with_name("alerts.jsonl")], None, kept)
    source.read([])
    client, (loose,) = create_app(source).test_client(), source.desk.loose_verdicts()
    client.post("/verdict", data=FORM)
    with unwritable(kept):
        client.post("/verdict", data={"id": loose.id, "verdict": "retract"})
    assert not source.desk.standing(source.desk.find(FORM["id"])).failure
    client.post("/failures", data={"again": ""})
    assert ids(source.desk, "judged") == [FORM["id"]]


def test_a_file_that_is_replaced_under_the_console_is_not_replayed_but_a_longer_one_is(tmp_path):
    rows = [json.dumps({"flow": row % 7}) + "\n" for row in range(30)]
    (path := tmp_path / "flows.jsonl").write_text("".join(rows[:20]))
    source = FileSource(Config(), [path], None, None)
    for lines, is_replaced in (rows, False), (rows[1:], True):
        path.write_text("".join(lines))
        source.read([])
        assert ("has been replaced" in str(source.health)) == is_replaced


def test_a_verdict_cut_off_at_any_byte_is_passed_over_and_a_wrong_one_is_not(client, kept):
    client.post("/api/verdicts", json=VERDICT | {"note": 'é "}} \\'})
    line, whole = kept.read_bytes(), read_verdicts(kept)
    for cut in range(len(line) - 1):
        for rest in b"", b"\0\0", b"\n" + line:
            kept.write_bytes(line + line[:cut] + rest)
            assert read_verdicts(kept) == whole * (1 + (len(rest) > 2))
    for wrong in line.replace(b"normal", b"fine"), line.replace(b",", b";"), b"time,flow":
        kept.write_bytes(line + wrong)
        with pytest.raises(InputError, match="line 2, is no verdict"):
            read_verdicts(kept)


def test_a_line_with_no_fingerprint_is_on_an_episode_only_if_they_share_an_event(tmp_path, kept):
    path, lines = tmp_path / "alerts.jsonl", []
    for row, observed in (1, 70.0), (2, 71.0):
        request = VerdictRequest(alert=f"t:0:{row}/open", verdict="normal", by="ana")
        lines.append(Given(row, resolve_alert(request, alert(row, observed=observed))))
    append_verdict(kept, *lines)
    path.write_bytes(b"\n".join(encode_alert(alert(row)) for row in (1, 2)))
    source = FileSource(Config(), [path], None, kept)
    source.read([])
    assert ids(source.desk, "queue") == ["t:0:2/episode"]
    assert ids(source.desk, "judged")[0] == "t:0:1/episode"
    assert [held.target for held in source.desk.loose_verdicts()] == ["t:0:2/episode"]


@pytest.mark.parametrize("rule", ["anomaly", "frozen"])
def test_verdicts_on_two_files_of_alerts_with_the_same_id_are_both_kept(tmp_path, kept, rule):
    def opened(entity):
        record = changed(alert(1, entity=entity), rule=rule)
        if rule != "anomaly":
            record = changed(record, examples=[Example(entity, {}, {}, {}, {})])
        (path := tmp_path / f"{entity}.jsonl").write_bytes(encode_alert(record))
        source = FileSource(Config(), [path], None, kept)
        source.read([])
        return source

    given = {"P-1": "anomalous", "P-2": "normal"}
    for entity, verdict in given.items():
        create_app(opened(entity)).test_client().post("/verdict", data=FORM | {"verdict": verdict})
    assert [each.stored.request.verdict for each in holding(read_verdicts(kept))] == [
        *given.values()
    ]
    for entity, verdict in given.items():
        desk = opened(entity).desk
        assert desk.standing(desk.find(FORM["id"])).verdict == verdict
        assert len(desk.loose_verdicts()) == 1


def test_a_replay_takes_a_verdict_on_another_file_of_its_name_as_on_any_other(tmp_path, kept):
    (path := tmp_path / "t").write_text("one")
    verdict = replace(stored(1), topic_id=fingerprint(Files.of([path])))
    append_verdict(kept, Given(7, verdict))
    for text, after, is_named in ("one", 7, True), ("one more", 7, True), ("two", -1, False):
        path.write_text(text)
        (given,) = verdicts_for(kept, Files.of([path]))
        assert (given.after, given.stored.id == verdict.id) == (after, is_named)
