"""Files that share records."""

from collections import Counter

import numpy as np
import pytest

from hyperwatch_connectors.files import merge, overlaps
from tests.connectors.reading import described
from tests.connectors.test_several_files import START, read, seconds, table, zeek


def contents(chunks):
    return sorted((e["time"], e["entity"], sorted(e["fields"].items())) for e in described(chunks))


def duplicates(chunks):
    return sum((chunk.skipped for chunk in chunks), Counter())["duplicate"]


@pytest.mark.parametrize("feed", [None, "historian"])
@pytest.mark.parametrize("most_open", [1, 16])
def test_exports_that_overlap_read_as_the_whole(save, monkeypatch, feed, most_open):
    monkeypatch.setattr(merge, "MAX_OPEN", most_open)
    monkeypatch.setattr(overlaps, "MEMORY", 500)
    spans = range(5000), range(1000, 6000), range(5500, 5600), range(5990, 7000)
    paths = [save(table(span), f"export ({n}).csv") for n, span in enumerate(spans)]
    chunks = read(*paths, **{"feed": feed} if feed else {})
    assert seconds(chunks) == list(range(7000))
    assert [event["key"] for event in described(chunks)] == [(n, 0) for n in range(7000)]
    assert duplicates(chunks) == 4110


@pytest.mark.parametrize("seed", range(3))
def test_logs_out_of_order_lose_what_they_share_and_keep_their_own_repeats(save, seed):
    chance, fields = np.random.default_rng(seed), "ts id.orig_h id.resp_h conn_state"
    times = np.arange(3000) // 4 + chance.integers(0, 60, 3000)
    flows = [(START + time, "10.0.0.1", f"10.0.1.{time % 3}", "SF") for time in times.tolist()]
    flows = [(*flow[:3], "SF" if row < 1500 else "S0") for row, flow in enumerate(flows)]
    parts = [save(zeek("conn", fields, p), f"{len(p)}.log.gz") for p in (flows[:1500], flows)]
    assert len(set(flows)) < len(flows)
    assert contents(read(*parts, feed="zeek")) == contents(read(parts[1], feed="zeek"))


def test_a_machines_row_on_the_border_of_two_exports_counts_once_and_keeps_its_label(save):
    def export(hours):
        rows = (f"{START + 3600 * hour},P1,{hour},{hour % 2}\n" for hour in hours)
        return save("timestamp,asset,amps,bad\n" + "".join(rows), f"{hours[0]}.csv")

    chunks = read(export(range(25)), export(range(24, 49)), feed="historian", truth="bad")
    assert np.concatenate([chunk.truth for chunk in chunks]).tolist() == [0, 1] * 24 + [0]


def test_plain_events_that_are_alike_by_chance_are_all_kept(save):
    def log(seed):
        codes = np.random.default_rng(seed).choice([200, 404], 300, p=[0.7, 0.3])
        codes[4] = seed
        rows = (f"{START + second},{code}\n" for second, code in enumerate(codes))
        return save("timestamp,status\n" + "".join(rows), f"web{seed}.csv")

    assert len(seconds(read(log(0), log(1)))) == 600


def test_idle_machines_with_the_same_readings_stay_apart(save):
    def idle(name, span):
        return save("timestamp,amps\n" + "".join(f"{START + s},0\n" for s in span), f"{name}.csv")

    chunks = read(idle("P1", range(100)), idle("P2", range(10, 110)), feed="historian")
    assert Counter(event["entity"] for event in described(chunks)) == {"P1": 100, "P2": 100}


@pytest.mark.parametrize("feed", [None, "historian"])
@pytest.mark.parametrize("step", [0, 100])
def test_daily_exports_of_the_last_week_or_of_everything_read_as_the_whole(save, feed, step):
    paths = [save(table(range(n * step, 700 + n * 100)), f"export ({n}).csv") for n in range(10)]
    assert seconds(read(*paths, **{"feed": feed} if feed else {})) == list(range(1600))


@pytest.mark.parametrize("start", [0, 9_000, 19_980])
def test_a_short_cut_from_a_long_export_is_the_same_machine(save, start):
    month, cut = table(range(20_000)), table(range(start, start + 20))
    chunks = read(save(month, "month.csv"), save(cut, "incident.csv"), feed="historian")
    assert seconds(chunks) == list(range(20_000))


def test_a_single_reading_that_differs_in_the_overlap_makes_two_machines(save):
    other = table(range(1000, 21_000)).replace(",12345\n", ",0\n")
    chunks = read(save(table(range(20_000)), "P1.csv"), save(other, "P2.csv"), feed="historian")
    assert {event["entity"] for event in described(chunks)} == {"P1", "P2"}


def test_exports_with_a_row_for_each_of_many_tags_read_as_the_whole(save):
    def export(span, name):
        rows = (f"{START + s},T{tag},{s * tag}\n" for s in span for tag in range(300))
        return save("timestamp,tag,value\n" + "".join(rows), name)

    parts = export(range(50), "export.csv"), export(range(20, 70), "export (1).csv")
    assert seconds(read(*parts, feed="tags")) == [s for s in range(70) for _ in range(300)]
