"""The commands, as a user runs them."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, fbeta_score

from hyperwatch.cli import main
from hyperwatch.config import Config
from hyperwatch.engine.verdicts import VerdictRequest
from hyperwatch.tools.console.app import create_app
from hyperwatch.tools.console.file import FileSource
from hyperwatch.tools.console.source import Order
from tests.pipeline.feeds import FIELDS, readings

MAIN = "from hyperwatch.cli import main; main()"


@pytest.fixture
def hyperwatch(monkeypatch, capsys, tmp_path):
    """Run a command in a scratch folder. Return its exit code or message, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hyperwatch", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(readings(3000).round(3), columns=FIELDS)
    frame["timestamp"] = 1_767_225_600 + frame.index
    frame["fault"] = ((frame.index >= 2000) & (frame.index < 2100)).astype(int)
    frame["flow"] += 20 * frame["fault"]
    frame.to_csv(tmp_path / "pump.csv", index=False)
    return frame


def summary(text):
    return {line[:19].strip(): line[19:] for line in text.splitlines()}


def test_replay_prints_alerts_and_measures_that_the_scores_bear_out(hyperwatch, table):
    code, out, err = hyperwatch("replay pump.csv --truth fault --scores scores.csv")
    assert code == 0
    alerts = [json.loads(line) for line in out.splitlines()]
    assert "pump.csv:2000/open" in [alert["event"]["id"] for alert in alerts]
    actions = [alert["event"]["action"] for alert in alerts]
    assert actions.count("open") == actions.count("close")

    scores = pd.read_csv("scores.csv")
    assert list(scores) == ["id", "score", "probability", "alert"]
    assert scores["id"].tolist() == list(range(3000))
    scores = scores.dropna()
    truth, shown = table["fault"][scores.index] == 1, summary(err)
    assert shown["average precision"] == f"{average_precision_score(truth, scores['score']):.3f}"
    assert shown["false alarms"] == str((scores["alert"] & ~truth).sum())


def test_the_truth_never_reaches_the_detector_and_formats_agree(hyperwatch, table):
    blind = table.drop(columns="fault")
    blind.to_parquet("pump.parquet")
    blind.to_json("pump.jsonl", orient="records", lines=True)
    hyperwatch("replay pump.csv --truth fault --scores a.csv")
    hyperwatch("replay pump.parquet --scores b.csv")
    hyperwatch("replay pump.jsonl --scores c.csv")
    for other in ("b.csv", "c.csv"):
        pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv(other))


@pytest.mark.parametrize("choice", ["top", "random"])
def test_a_simulated_verdict_acts_no_sooner_than_its_delay(hyperwatch, table, choice):
    hyperwatch("replay pump.csv --truth fault --scores alone.csv")
    _, _, err = hyperwatch(
        "replay pump.csv --truth fault --scores taught.csv "
        f"--label-budget 1 --label-every 2100 --label-delay 300 --label-choice {choice}"
    )
    alone, taught = (pd.read_csv(name)["score"] for name in ("alone.csv", "taught.csv"))
    np.testing.assert_array_equal(alone[:2400], taught[:2400])
    # The random event is an ordinary one, and to call it normal teaches nothing.
    assert (alone[2400:] != taught[2400:]).any() == (choice == "top")
    assert summary(err)["verdicts"] == "1"


def test_the_analyst_keeps_to_the_budget(hyperwatch, table):
    assert (
        summary(hyperwatch("replay pump.csv --truth fault --label-budget 3")[2])["verdicts"] == "3"
    )


def test_rejects_are_counted_and_shown(hyperwatch, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n{"x": \n{"x": 2}\n')
    code, _, err = hyperwatch("replay a.jsonl")
    assert (summary(err)["events"], summary(err)["rejected"]) == ("2", "1 (1 malformed)")
    assert "Rejected row 1: " in err
    assert (code, "still warming up" in err) == (1, True)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("replay absent.csv --scores pump.csv", "absent.csv"),
        ("replay pump.csv --truth absent", "absent"),
        ("replay pump.csv --config absent.toml", "absent.toml: No such file"),
        ("replay pump.csv --miss-cost 0", "costs.miss"),
        ("replay pump.csv --scores ./pump.csv", "would overwrite the input"),
        ("replay pump.csv --scores absent/scores.csv", "absent/scores.csv: No such file"),
        ("replay pump.csv --label-budget 5", "needs --truth"),
        ("replay pump.csv --truth fault --label-delay 5", "without --label-budget"),
    ],
)
def test_a_mistake_gives_one_line_and_harms_no_file(hyperwatch, table, tmp_path, line, complaint):
    before = (tmp_path / "pump.csv").read_bytes()
    message, out, _ = hyperwatch(line)
    assert complaint in message
    assert "\n" not in message
    assert out == ""
    assert (tmp_path / "pump.csv").read_bytes() == before


def test_a_closed_pipe_is_quiet(table, tmp_path):
    command = [sys.executable, "-c", MAIN, "replay", tmp_path / "pump.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        err = process.stderr.read().decode()
    assert [line for line in err.splitlines() if not line.startswith("Compiling")] == []


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-c", MAIN, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "pandas", "pyarrow", "sklearn", "confluent_kafka"}
    assert "replay" in done.stdout


def test_the_demo_pages_what_was_planted_and_a_verdict_quiets_only_its_like(
    hyperwatch, monkeypatch, tmp_path
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code, out, _ = hyperwatch("demo")
    assert code == 0
    opening, office, pumps, judged, ending = out.split("\n\n")
    assert "generated" in opening
    for finding in "Beacon", "Scan", "Large upload":
        assert re.search(f"PAGE +{finding} on 10.1.0.17", office)
    assert len(re.findall("PAGE .* P-102: flow", pumps)) == 3
    assert len(re.findall("no page .* P-102: flow", judged)) == judged.count("no page") == 2
    for fault in "P-102: pressure", "P-103: vibration":
        assert all(re.search(f"PAGE .* {fault}", part) for part in (pumps, judged))
    assert max(map(len, out.removesuffix(ending).splitlines())) <= 100
    commands = re.findall(r"hyperwatch console (\S+) --feed (\w+)", ending)
    assert [(Path(file).is_file(), feed) for file, feed in commands] == [
        (True, "zeek"),
        (True, "telegraf"),
    ]


def test_replay_takes_a_range_of_costs_and_the_f_measure(hyperwatch, table, tmp_path):
    line = "replay pump.csv --truth fault --miss-cost 5..50 --f-beta 0.5 --report report.html"
    code, _, err = hyperwatch(f"{line} --scores scores.csv")
    assert code == 0
    scores, shown = pd.read_csv("scores.csv").dropna(), summary(err)
    truth = table["fault"][scores.index]
    assert shown["F0.5"] == f"{fbeta_score(truth, scores['alert'], beta=0.5):.3f}"
    assert 0.2 < float(shown["bar at the end"]) < 0.8
    assert "A miss costs 5 to 50 and a false alarm 1, but the flags aim at the best F0.5." in (
        (tmp_path / "report.html").read_text()
    )


def test_feed_prints_the_configured_feed_unless_a_preset_is_named(hyperwatch, tmp_path):
    (tmp_path / "mine.toml").write_text('entity = "pump"\n')
    (tmp_path / "site.toml").write_text('[input]\nfeed = "mine.toml"')
    assert hyperwatch("feed --config site.toml")[:2] == (0, 'entity = "pump"\n')
    assert 'subject = "hosts"' in hyperwatch("feed zeek --config site.toml")[1]
    assert "name a preset" in hyperwatch("feed")[0]


@pytest.mark.parametrize(
    ("text", "feed", "why"),
    [
        ('{"event_type": "dns"}', "suricata", "of the type 'dns'; the feed reads only"),
        (
            '{"ts": 1767225600, "id.orig_h": "10.0.0.1", "conn_state": "S0"}',
            "suricata",
            "--feed zeek",
        ),
        ("timestamp,a\n31st of May,1\n", "historian", "set time_format"),
        ("timestamp,a\n", "historian", "holds no records"),
        ("timestamp,a\n1767225600,1\n", "historian", "several files at once"),
    ],
)
def test_a_replay_that_scores_nothing_fails_with_the_mend(hyperwatch, tmp_path, text, feed, why):
    (tmp_path / "log").write_text(text)
    code, _, err = hyperwatch(f"replay log --feed {feed}")
    assert (code, why in err.splitlines()[-1]) == (1, True)


def test_a_file_with_no_time_says_so_and_its_alerts_are_not_of_today(hyperwatch, table, tmp_path):
    times = pd.to_datetime(table.pop("timestamp"), unit="s")
    table.assign(logged=times).to_csv("pump.csv", index=False)
    code, out, err = hyperwatch("replay pump.csv --truth fault --report report.html")
    assert code == 0
    assert {json.loads(line)["@timestamp"][:10] for line in out.splitlines()} == {"1970-01-01"}
    assert "time = 'logged'" in err
    assert "No time was found" in err
    assert "No time was found" in (tmp_path / "report.html").read_text()

    source = FileSource(Config(), [tmp_path / "pump.csv"], "fault", None)
    source.read([])
    page = create_app(source).test_client().get("/").text
    assert "No time was found" in page
    assert "<time>row 2,000</time>" in page
    assert "1970-01-01" not in page


def test_the_summary_keeps_a_long_name_apart_from_its_count(hyperwatch, tmp_path):
    wide = ",".join(f"t{n}={n}" for n in range(520))
    lines = (f"pump,asset=P1 {wide} {1_767_225_600 + t}000000000\n" for t in range(3))
    (tmp_path / "wide.lp").write_text("".join(lines))
    assert re.search(r"\nvalues with no room \d", hyperwatch("replay wide.lp --feed telegraf")[2])


def test_a_folder_replays_as_its_one_file_and_again_with_every_output_in_it(
    hyperwatch, table, tmp_path
):
    (folder := tmp_path / "week").mkdir()
    for name, start in ("c.csv.gz", 0), ("b,2.csv", 1000), ("=a.csv", 2000):
        table[start : start + 1000].to_csv(folder / name, index=False)
    hyperwatch("replay pump.csv --truth fault --scores whole.csv")
    line = "replay week --truth fault --scores week/s.csv --report week/r.html --save-model week/m"
    code, out, err = hyperwatch(line)
    assert code == 0
    (alert,) = re.findall(r'"(week@\w{8}:2000/open)"', out)
    whole, parts = pd.read_csv("whole.csv"), pd.read_csv("week/s.csv")
    assert parts.pop("id")[::1000].tolist() == ["c.csv.gz:0", "b,2.csv:0", "./=a.csv:0"]
    pd.testing.assert_frame_equal(parts, whole.drop(columns="id"))

    source = FileSource(Config(), [folder], "fault", None)
    source.read([])
    source.submit([Order(VerdictRequest(alert=alert, verdict="normal", by="me"))])
    (tmp_path / "week.verdicts.jsonl").rename(folder / "v.jsonl")
    (folder / "alerts.jsonl").write_text(out)
    (folder / "findings.jsonl").write_text(hyperwatch("replay week --format ocsf")[1])
    (folder / "summary.txt").write_text(err)
    (folder / "site.toml").write_text(hyperwatch("inspect week")[1])
    (folder / "new.jsonl").touch()
    assert hyperwatch(line) == (code, out, err)
    everything = " ".join(f"week/{path.name}" for path in folder.iterdir())
    assert summary(hyperwatch(f"replay {everything} --truth fault")[2])["events"] == "3,000"
    assert "would overwrite the input" in hyperwatch("replay week --scores week/c.csv.gz")[0]
    (folder / "=a.csv").unlink()  # Events are counted anew, so no verdict may meet its id again.
    assert FileSource(Config(), [folder], "fault", None)._files.source not in alert


@pytest.mark.parametrize("flag", ["--scores", "--report", "--save-model"])
def test_a_full_disk_is_named_with_its_file(hyperwatch, table, tmp_path, flag):
    (tmp_path / "out").symlink_to("/dev/full")
    message = hyperwatch(f"replay pump.csv {flag} out")[0]
    assert message == "hyperwatch: cannot write out: No space left on device"


@pytest.mark.parametrize("line", ["replay pump.csv", "inspect pump.csv", "feed zeek"])
def test_a_full_disk_behind_stdout_is_named(table, tmp_path, line):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-c", MAIN, *line.split()]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.endswith("cannot write the standard output: No space left on device\n")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "line",
    [
        "replay wild.csv --truth fault --scores s.csv --report r.html",
        "inspect wild.csv",
        "compare wild.csv --truth fault --repeats 1 --method isolation-forest",
    ],
)
def test_extreme_numbers_raise_no_warning(hyperwatch, table, line):
    extremes = [1.7e308, -1.7e308, 5e-324, np.inf, -np.inf, 2.0**63]
    table["wild"] = np.linspace(0.9, 1, len(table)) * 1.7e308
    table.loc[1500:1511, "flow"] = extremes * 2
    table["timestamp"] = table["timestamp"].astype(float)
    table.loc[1600:1607, "timestamp"] = [*extremes, -9e9, 9e9]
    table.to_csv("wild.csv", index=False)
    assert hyperwatch(line)[0] == 0


def test_alerts_are_utf8_in_any_locale(table, tmp_path):
    table.rename(columns={"flow": "Durchfluß Δ"}).to_csv(tmp_path / "pump.csv", index=False)
    command = [sys.executable, "-c", MAIN, "replay", tmp_path / "pump.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=environment, check=True)
    assert "Durchfluß Δ".encode() in done.stdout
