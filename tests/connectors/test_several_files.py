import gzip
import json
import os
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.files import Files, merge, overlaps, read_file, read_files, reading
from hyperwatch_connectors.files.order import FILE_ROW
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import NEW_YEAR, described, exact

START = NEW_YEAR // 10**9


def table(seconds, header="timestamp,amps"):
    return header + "\n" + "".join(f"{START + second},{second}\n" for second in seconds)


def read(*paths, truth=None, **settings):
    return list(read_files(Files.of(paths), truth=truth, settings=InputSettings(**settings)))


def seconds(chunks):
    return [event["time"] // 10**9 - START for event in described(chunks)]


def zeek(path, fields, rows):
    head = f"#separator \\x09\n#path\t{path}\n#fields\t" + "\t".join(fields.split()) + "\n"
    return gzip.compress((head + "".join("\t".join(map(str, row)) + "\n" for row in rows)).encode())


def test_zeeks_archive_gives_its_flows_in_order_and_accounts_for_the_rest(save, tmp_path):
    for day, hour, offset in (
        ("2026-01-01", 23, 0),
        ("2026-01-02", 0, 3600),
        ("2026-01-02", 1, 7200),
    ):
        (tmp_path / day).mkdir(exist_ok=True)
        span = f"{hour:02}:00:00-{(hour + 1) % 24:02}:00:00.log.gz"
        flows = [(START + offset + n, "10.0.0.1", "10.0.0.2", "SF") for n in range(3)]
        save(zeek("conn", "ts id.orig_h id.resp_h conn_state", flows), f"{day}/conn.{span}")
        save(zeek("dns", "ts query", [(START + offset, "example.org")]), f"{day}/dns.{span}")
        save(gzip.compress(b"\n>== Total === 2026\n 1 | 2 | 3\n"), f"{day}/conn-summary.{span}")
    (tmp_path / "current").symlink_to(tmp_path / "2026-01-02")
    chunks = read(tmp_path, feed="zeek")
    assert seconds(chunks) == [hour * 3600 + n for hour in range(3) for n in range(3)]
    assert [event["key"] for event in described(chunks)] == [(n, 0) for n in range(9)]
    assert sum((chunk.skipped for chunk in chunks), Counter()) == {"dns": 3}
    assert [note for note in chunks[0].notes if "conn-summary" in note] == list(chunks[0].notes)
    assert (chunks[0].files, len(chunks[0].notes), chunks[-1].progress) == (3, 3, 1)


@pytest.mark.parametrize("most_open", [1, 2, 16])
def test_files_that_overlap_read_as_one_sorted_file(save, tmp_path, monkeypatch, most_open):
    monkeypatch.setattr(merge, "MAX_OPEN", most_open)
    rng, records = np.random.default_rng(0), []
    (tmp_path / "parts").mkdir()
    for number, count in enumerate([5000, 2049, 1, 3000, 300]):
        times = START + number + np.append(0, np.sort(rng.integers(0, 3000, count - 1)))
        own = [
            {"timestamp": time, f"x{number % 3}": n, "state": f"s{number}", "bad": n % 2}
            | ({"batch_id": str(n)} if number % 2 else {})
            for n, time in enumerate(times.tolist())
        ]
        save("\n".join(map(json.dumps, own)), f"parts/{9 - number}.jsonl")
        records += own
    records.sort(key=lambda record: record["timestamp"])
    whole = list(read_file(save("\n".join(map(json.dumps, records)), "whole"), truth="bad"))
    parts = read(tmp_path / "parts", truth="bad")
    events = exact(parts)
    assert len({event["ids"].pop(FILE_ROW) for event in events}) == len(records)
    assert events == exact(whole)
    assert np.concatenate([chunk.truth for chunk in parts]).tolist() == [r["bad"] for r in records]


@pytest.mark.parametrize("row", [0, 700, 2047, 2048])
@pytest.mark.parametrize("wrong", [10**9, -(10**9)])
def test_a_wrong_time_holds_no_file_back(save, row, wrong):
    even = list(range(0, 6000, 2))
    even[row] = wrong
    found = seconds(read(save(table(even), "a.csv"), save(table(range(1, 6000, 2)), "b.csv")))
    found.remove(wrong)
    assert len(found) == 5999
    assert np.abs(np.diff(found)).max() <= 6


def test_a_file_that_is_newest_first_takes_its_place_by_its_oldest_row(save):
    back, forth = table(range(9998, -1, -2)), table(range(1, 10_000, 2))
    chunks = read(save(back, "a.csv"), save(forth, "b.csv"))
    assert seconds(chunks) == list(range(10_000))
    assert described(chunks)[0]["ids"] == {FILE_ROW: "a.csv:4999"}


@pytest.mark.parametrize("step", [0, 10_000], ids=["overlapping", "one after another"])
def test_open_files_and_memory_do_not_grow_with_the_count_of_files(
    save, tmp_path, monkeypatch, step
):
    monkeypatch.setattr(merge, "MAX_OPEN", 2)
    monkeypatch.setattr(overlaps, "MEMORY", 4200)

    def peaks(count):
        for n in range(count):
            save(table(range(n * step, n * step + 4200)), f"{n}.csv")
        tracemalloc.start()
        most = max(len(os.listdir("/dev/fd")) for _ in read_files(Files.of([tmp_path])))  # noqa: PTH208
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most, size

    (few, small), (many, large) = peaks(3), peaks(9)
    assert many <= few + 1
    assert large < 1.3 * small


def test_files_of_the_same_tags_and_hours_are_machines(save, tmp_path):
    for name, start in ("P1-2026-01", 0), ("P2-2026-01", 1), ("P1-2026-02", 100):
        save(table(range(start, start + 100, 2)), f"{name}.csv")
    chunks = read(tmp_path, feed="historian")
    assert [event["entity"] for event in described(chunks)] == ["P1", "P2"] * 50 + ["P1"] * 50
    assert "'P1', 'P2'" in chunks[0].notes[0]


@pytest.mark.parametrize("other", [table(range(95, 200)), table(range(100), "timestamp,heat")])
def test_files_of_other_hours_or_other_tags_are_one_machine(save, other):
    chunks = read(save(table(range(100)), "jan.csv"), save(other, "feb.csv"), feed="historian")
    assert {event["entity"] for event in described(chunks)} == {""}


def test_a_file_whose_dates_are_in_doubt_goes_by_the_others(save, tmp_path):
    save("timestamp,a\n01/02/2026,1\n", "early.csv")
    with pytest.raises(ReadError, match=r"early\.csv.*date_order"):
        read(tmp_path)
    save("timestamp,a\n01/13/2026,1\n", "late.csv")
    assert seconds(read(tmp_path)) == [86_400, 12 * 86_400]


def test_files_without_times_follow_each_other_by_name(save, tmp_path):
    for n in 10, 9:
        save(f"amps,volts\n{n},230\n", f"part-{n}.csv")
    save("About\nwhy\n", "README")
    chunks = read(tmp_path)
    assert [event["fields"]["amps"] for event in described(chunks)] == [9, 10]
    assert "README" in chunks[0].notes[0]


@pytest.mark.parametrize("content", [b"\xd4\xc3\xb2\xa1", b"amps\n1\n"])
def test_a_stray_file_is_named_but_a_hole_in_a_series_is_refused(save, tmp_path, content):
    good, stray = save(table(range(9)), "day-1.csv"), save(content, "stray")
    assert "stray" in read(tmp_path)[0].notes[0]
    with pytest.raises(ReadError, match="stray"):
        read(good, stray)
    save(content, "day-2.csv")
    with pytest.raises(ReadError, match=r"day-2\.csv"):
        read(tmp_path)


def test_a_reject_names_its_file(save):
    chunks = read(save(table(range(3)) + "soon,1\n", "a.csv"), save(table(range(3)), "b.csv"))
    (reject,) = [reject for chunk in chunks for reject in chunk.rejects]
    assert reject.detail.startswith("a.csv, line 5: ")


def test_one_file_keeps_its_name_and_ids_and_none_is_read_twice(save, tmp_path):
    path = save(table([0]) + "soon,1\n" + table([1]), "a.csv")
    assert Files.of([path]).name == "a.csv"
    assert [event["key"] for event in described(read(path))] == [(0, 0), (2, 0)]
    (tmp_path / "latest.csv").symlink_to(path)
    assert seconds(read(path, tmp_path, path)) == [0, 1]
    assert Files.of([save("a\n1", "b.csv"), path]).name == "a.csv+1"


def test_nothing_to_read_is_refused(save, tmp_path):
    save("a\n1\n", ".hidden")
    with pytest.raises(ReadError, match="holds no file"):
        read(tmp_path)
    with pytest.raises(ReadError, match=r"gone\.csv: No such file"):
        read(tmp_path, Path("gone.csv"))


@pytest.mark.parametrize("feed", ["", "historian"])
def test_a_copy_of_a_file_is_left_out_and_named(save, tmp_path, feed):
    save(table(range(9)), "day.csv")
    save(gzip.compress(table(range(9)).encode()), "day.csv.gz")
    chunks = read(tmp_path, feed=feed)
    assert seconds(chunks) == list(range(9))
    assert chunks[0].notes == (f"Left out: {tmp_path}/day.csv.gz is a copy of {tmp_path}/day.csv.",)


def test_files_that_differ_only_at_their_ends_are_no_copies(save, monkeypatch):
    monkeypatch.setattr(reading, "WINDOW", 64)
    start = table(range(5000))
    chunks = read(save(f"{start}{START},1\n", "a.csv"), save(f"{start}{START},2\n", "b.csv"))
    assert len(seconds(chunks)) == 5002


def test_two_machines_may_give_the_same_file(save):
    chunks = read(*(save(table(range(50)), f"{name}.csv") for name in "AB"), feed="historian")
    assert Counter(event["entity"] for event in described(chunks)) == {"A": 50, "B": 50}


def test_larger_files_that_are_no_data_do_not_crowd_a_sample(save, tmp_path):
    for name in "abcdefghi":
        save(b"%PDF-1.4\n" + b"1 0 obj\n" * 100, f"manual-{name}.pdf")
    save(table(range(9)), "pump.csv")
    assert seconds(list(read_files(Files.of([tmp_path]), sample=1000))) == list(range(9))
