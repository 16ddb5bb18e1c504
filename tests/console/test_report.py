"""The report's figures, and its peer."""

import json
import re

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from typer.testing import CliRunner

from hyperwatch.cli import app
from hyperwatch.config import Config, load_config
from hyperwatch.config.model import Costs
from hyperwatch.engine.pipeline import Processed
from hyperwatch.errors import ConfigError, OutputError
from hyperwatch.tools.report import charts, tally
from hyperwatch.tools.report.curves import POINTS, curve
from hyperwatch.tools.report.forest import Peer
from hyperwatch_connectors.events import Events, event_keys
from hyperwatch_connectors.messages import Decoder
from simulation import plant
from tests.daemon.harness import EPOCH, make_events


def table(numbers, start=0, **texts):
    rows = np.arange(start, start + len(numbers))
    names = tuple(f"f{column}" for column in range(numbers.shape[1]))
    return Events(event_keys(rows), (EPOCH + rows) * 10**9, names, numbers, texts)


def report_of(tmp_path, records, *flags, code=0):
    file, page = tmp_path / "events.jsonl", tmp_path / "report.html"
    file.write_text("\n".join(map(json.dumps, records)))
    arguments = ["replay", str(file), "--report", str(page), *flags]
    assert CliRunner().invoke(app, arguments).exit_code == code
    text = page.read_text(encoding="utf-8")
    assert not re.search(r"\bnan\b|\binf\b", text)
    return text


def test_curves_agree_with_scikit_learn_and_with_trying_every_threshold():
    random = np.random.default_rng(0)
    actual = random.random(20_000) < 0.05
    score = (random.normal(size=20_000) + 2 * actual).round(2)
    found = curve(actual, score, Costs())
    assert found.average_precision == pytest.approx(average_precision_score(actual, score))
    flags = [score >= threshold for threshold in np.unique(score)]
    assert found.lowest_cost == min(10 * (actual & ~f).sum() + (~actual & f).sum() for f in flags)
    assert len(curve(actual, random.random(20_000), Costs()).cost) <= 2 * POINTS + 1


def test_a_million_events_take_no_more_room_and_keep_their_one_peak():
    kept = tally.Tally(Costs())
    for start in range(0, 1_000_000, 50_000):
        score = np.where(np.arange(start, start + 50_000) == 654_321, 3.0, -5.0)
        out = Processed(score, score, score > 0, [])
        kept.add(table(np.empty((50_000, 0)), start), out, None)
    assert len(kept.bins) <= tally.BINS
    assert kept.bins[:, tally.SCORED].sum() == 1_000_000
    assert np.flatnonzero(kept.bins[:, tally.TOP] > 0).tolist() == [654_321 // kept.width]
    assert sum(len(s.path) for s in charts.scores_chart(kept, []).shapes) < 40_000


def test_the_forest_sees_no_future_and_finds_odd_numbers_and_texts():
    numbers, state = np.random.default_rng(0).normal(size=(2500, 2)), ["on", "off"] * 1250
    numbers[1500], numbers[1600, 0], state[1700:1750] = 8, np.nan, ["rare"] * 50
    state[10:15] = ["rare"] * 5
    events = table(numbers, state=state)
    whole = Peer(Config()).score(events)
    in_parts = Peer(Config())
    early = np.concatenate([in_parts.score(events[:700]), in_parts.score(events[700:2200])])
    np.testing.assert_array_equal(early, whole[:2200])
    assert np.flatnonzero(np.isnan(whole)).tolist() == list(range(1000))
    assert whole[1500] > np.nanquantile(whole, 0.99)
    assert np.median(whole[1700:1750]) > np.nanquantile(whole, 0.9)


def test_the_forest_too_measures_a_machine_against_its_own_baseline():
    config = load_config(None, {"input.feed": "telegraf"})
    pumps = [plant.pump(f"P-{size}", 600, size=size) for size in (1, 2, 3)]
    for tag, values in pumps[0].tags.items():
        if tag != "energy_kwh":
            values[500:520] = pumps[1].tags[tag][500:520]  # Usual, but for another pump.
    lines = [line.encode() for line in plant.telegraf_lines(pumps)]
    (decoded,) = Decoder(config.input).decode_runs(lines, range(len(lines)))
    scores = Peer(config).score(decoded.events)
    assert np.median(scores[1500:1560:3]) > np.nanquantile(scores, 0.95)


def test_episodes_are_counted_on_their_days_whatever_a_stray_time_says(tmp_path):
    records = [json.loads(event) for event in make_events(4000, faults=[1500, 2000, 3500])]
    for row, record in enumerate(records):
        record["timestamp"] = EPOCH + 60 * row
    records[0]["timestamp"], records[2500]["timestamp"] = EPOCH + 2 * 10**9, EPOCH - 10**9
    config = tmp_path / "dear.toml"
    config.write_text("[costs]\nmiss = 3")
    page = report_of(tmp_path, records, "--config", str(config))
    days = re.findall(r"<title>(\d{4}-\d\d-\d\d): (\d+) episode", page)
    assert days == [("2026-01-02", "2"), ("2026-01-03", "1")]
    assert "Time (UTC)" in page


def test_narrow_readings_are_compared_too_and_an_analyst_is_owned_up_to(tmp_path):
    pump = plant.pump("P-1", 1300)
    pump.tags["vibration"][1150:1180] *= 3
    records = [json.loads(line) for line in plant.tag_lines([pump])]
    records = [r | {"bad": 1150 <= row // len(pump.tags) < 1180} for row, r in enumerate(records)]
    page = report_of(tmp_path, records, "--feed", "tags", "--truth", "bad", "--label-budget", "2")
    assert "Isolation forest" in page
    assert "also given 2 verdicts" in page


@pytest.mark.parametrize(
    ("count", "said"), [(50, "still warming up"), (1100, "Curves need both anomalous and normal")]
)
def test_a_file_with_little_to_show_says_so(tmp_path, count, said):
    records = [{"x": row % 7, "bad": 0} for row in range(count)]
    page = report_of(tmp_path, records, "--truth", "bad", code=int(count == 50))
    assert said in page
    assert "have no times" in page


@pytest.mark.parametrize("flag", ["--report", "--save-model"])
def test_an_output_that_would_be_lost_or_destroy_the_input_is_refused_first(pumps, flag):
    for path, said in (pumps, "overwrite the input"), (pumps.parent / "no/out", "No such file"):
        with pytest.raises((ConfigError, OutputError), match=said):
            CliRunner().invoke(app, ["replay", str(pumps), flag, str(path)], catch_exceptions=False)


def test_scores_of_a_file_that_is_newest_first_name_its_own_rows(tmp_path):
    file, scores = tmp_path / "events.jsonl", tmp_path / "scores.csv"
    file.write_bytes(b"\n".join(reversed(make_events(1600, faults=[1500]))))
    result = CliRunner().invoke(app, ["replay", str(file), "--scores", str(scores)])
    rows = [line.split(",") for line in scores.read_text().splitlines()]
    assert {int(row[0]) for row in rows if row[3] == "true"} >= set(range(80, 100))
    assert "sorted by time" in result.stderr
    assert "fits --feed" not in result.stderr


def test_a_file_that_is_read_without_the_feed_that_it_fits_says_so(pumps):
    assert "fits --feed telegraf" in CliRunner().invoke(app, ["replay", str(pumps)]).stderr


def test_an_episode_of_machines_has_its_finding_and_counts_for_each_member(tmp_path):
    pumps = [plant.pump(name, 1200) for name in ("P-1", "P-2")]
    for pump in pumps:
        pump.tags["temperature"][1000:1030] += 30
    page = report_of(tmp_path, map(json.loads, plant.telegraf_lines(pumps)), "--feed", "telegraf")
    assert re.search(r"P-\d and 1 other</strong> Sudden change: on P-\d, temperature is", page)
    assert all(f"<tr><td>{pump}<td" in page for pump in ("P-1", "P-2"))
    assert '<td>in warm-up<td class="n">92' in page
