import gzip
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hyperwatch_connectors.errors import ReadError, Reason
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files import read_file
from hyperwatch_connectors.frames import events_from_frame
from tests.connectors.reading import NEW_YEAR, Read, decode, exact, rows


def test_every_format_gives_the_same_bits(tmp_path):
    rng = np.random.default_rng(0)
    count = 3000
    frame = pd.DataFrame(
        {
            "timestamp": pd.to_datetime(NEW_YEAR + rng.integers(0, 10**15, count)),
            "started": pd.to_datetime(NEW_YEAR + rng.integers(0, 10**15, count)),
            "double": rng.normal(size=count) * 10.0 ** rng.integers(-300, 300, count),
            "single": (rng.normal(size=count) * 10.0 ** rng.integers(-30, 0, count)).astype("f4"),
            "gaps": rng.choice([np.nan, np.inf, -0.0, 1.5], count),
            "counter": rng.integers(0, 2**63, count),
            "running": rng.random(count) < 0.5,
            "state": pd.Categorical(rng.choice(["run", 'say "stop", twice', None], count)),
        }
    )
    messages = [json.dumps(record, default=str).encode() for record in frame.to_dict("records")]
    frame.set_axis(np.arange(count) ** 2).to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv.gz", sep=";", decimal=",", index=False)
    (tmp_path / "a.log").write_bytes(b"\n".join(messages))

    expected = decode(*messages)
    assert len(expected.events) == count
    for name in ("a.parquet", "a.csv", "b.csv.gz", "a.log"):
        assert exact(read_file(tmp_path / name)) == exact([expected]), name
    assert rows(events_from_frame(frame, np.arange(count))) == rows(expected.events)


def test_nested_parquet_is_flattened_like_json(tmp_path):
    records = [
        {"timestamp": 1767225600, "flow": {"bytes": 9, "state": "new"}, "axes": [0.5, 2.0]},
        {"timestamp": 1767225601, "flow": None, "axes": []},
    ]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    assert exact(read_file(tmp_path / "a.parquet")) == exact([decode(*records)])


@pytest.mark.parametrize(
    "nested", [{}, {"tags": pa.array([[], []], pa.map_(pa.utf8(), pa.int8()))}]
)
def test_parquet_types(tmp_path, nested):
    columns = {
        "timestamp": pa.array([NEW_YEAR // 10**6 + 3_600_000, None], pa.timestamp("ms")),
        "price": [Decimal("0.1"), None],
        "raw": [b"tcp", None],
        "took": pa.array([1500, None], pa.duration("ms")),
        "nothing": [None, None],
    }
    pq.write_table(pa.table(columns | nested), tmp_path / "a.parquet")
    read = Read(tmp_path / "a.parquet", timezone="Europe/Berlin")
    assert read.rows == [{"price": 0.1, "raw": "tcp", "took": 1.5}, {}]
    assert read.times == [NEW_YEAR, NO_TIME]


def test_bad_json_lines_are_set_aside_and_blank_ones_are_not_rows(save):
    text = '1, "cut": 2}\n\n{"a": 1}\r\n{"a": "' + "x" * 2**21 + '"}\n{"a": 2}'
    read = Read(save(text, "events.log"))
    assert read.rows == [{"a": 1}, {"a": 2}]
    assert [event["key"] for event in read.events] == [(1, 0), (3, 0)]
    assert [(r.position, r.detail[:6]) for r in read.rejects] == [(0, "line 1"), (2, "line 4")]
    assert read.rejects[1].reason == Reason.TOO_LARGE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("1.5,tcp\n2.5,udp\n", "add a header row"),
        (",".join(f"c{n}" for n in range(3000)), "more than 2048 fields"),
        (b"PK\x03\x04....", "spreadsheet"),
        (b"PAR1 cut short", "Parquet"),
        (b"\0\1\2\3" * 10, "not CSV"),
        (gzip.compress(b"a,b\n" + b"1,2\n" * 9999, mtime=0)[:-20], "ended before"),
        ('[{"a": 1},\n{"a": 2', "line 2: the JSON is cut off"),
        ('{\n"a": [' + "1," * 2**20, "does not end within 1 MiB"),
        ("pump,asset=P1 amps=1 1767225600000000000\n", "--feed telegraf"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(save, content, cause):
    with pytest.raises(ReadError, match=rf"events\.csv: .*{cause}"):
        Read(save(content))


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(ReadError, match=r"gone\.csv: No such file"):
        Read(tmp_path / "gone.csv")
    with pytest.raises(ReadError, match="folder"):
        Read(tmp_path)


@pytest.mark.parametrize("line", ["{n},x{n}\n", '{{"a": {n}, "b": "x{n}"}}\n'])
def test_memory_does_not_grow_with_the_file_and_progress_reaches_one(save, line):
    def peak(count):
        path = save("a,b\n" + "".join(line.format(n=n) for n in range(count)))
        tracemalloc.start()
        progress = [chunk.progress for chunk in read_file(path)]
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert progress == sorted(progress)
        assert progress[0] < progress[-1] == 1
        return most

    assert peak(32_000) < 1.3 * peak(8_000)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["0", "1.0", ""], [0, 1, None]),
        (["FALSE", "True", "unknown"], [0, 1, None]),
        (["no", " Yes", "?"], [0, 1, None]),
        (["DDoS", "BENIGN", "PortScan"], [1, 0, 1]),
        (["normal.", "smurf.", "No Attack"], [0, 1, 0]),
        (["normal", "\uff2f\uff2b", "normal\u200b", "DDoS"], [0, 0, 0, 1]),  # A full-width OK.
        (["DDoS"] * 3000 + ["benign"], [1] * 3000 + [0]),
    ],
)
def test_truth_as_people_spell_it(save, labels, expected):
    read = Read(save("a, Label\n" + "".join(f"1,{label}\n" for label in labels)), truth="label")
    assert read.truth == expected
    assert read.rows == [{"a": 1}] * len(labels)


@pytest.mark.parametrize("labels", [("1", "-1"), ("0", "2"), ("", "cat"), ("0", "maybe")])
def test_unclear_truth_is_refused(save, labels):
    with pytest.raises(ReadError, match=f"line 3: .*'{labels[1]}'"):
        Read(save("a,label\n1,{}\n1,{}\n".format(*labels)), truth="label")


@pytest.mark.parametrize("text", ["a,label\n1,0\n", '{"a": 1, "label": 0}\n'])
def test_a_missing_truth_column_is_refused_before_any_event(save, text):
    with pytest.raises(ReadError, match=r"no column 'lable'.*'label'"):
        next(read_file(save(text), truth="lable"))


def test_truth_may_be_nested_and_begin_far_down_a_json_file(save):
    read = Read(save('{"a": 1}\n' * 3000 + '{"a": 1, "review": {"bad": true}}\n'), "review.bad")
    assert read.truth == [None] * 3000 + [1]
    assert read.rows[-1] == {"a": 1}


def test_json_lines_that_end_in_a_carriage_return_alone_are_refused_by_that_cause(save):
    with pytest.raises(ReadError, match="carriage return"):
        Read(save('{"a": 1}\r{"a": 2}\r'))


@pytest.mark.parametrize("name", [None, "t_stamp", "Time (UTC)", "Zeitstempel"])
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet"])
def test_an_index_of_dates_is_the_time(tmp_path, writer, name):
    index = pd.date_range("2026-01-01", periods=2, freq="s", name=name)
    getattr(pd.DataFrame({"amps": [1.5, 2.5]}, index), writer)(tmp_path / "export")
    read = Read(tmp_path / "export")
    assert read.times == [NEW_YEAR, NEW_YEAR + 10**9]
    assert read.rows == [{"amps": 1.5}, {"amps": 2.5}]


@pytest.mark.parametrize("feed", ["", "historian"])
@pytest.mark.parametrize("levels", [["dtStamp", "Turbine"], ["Turbine", "dtStamp"]])
def test_a_parquet_index_gives_the_time_and_the_machines(tmp_path, feed, levels):
    times = pd.to_datetime([NEW_YEAR, NEW_YEAR], utc=True)
    frame = pd.DataFrame({"dtStamp": times, "Turbine": ["T1", "T2"], "power": [8.0, 6.0]})
    frame.set_index(levels).to_parquet(tmp_path / "a.parquet")
    read = Read(tmp_path / "a.parquet", feed=feed)
    assert [(event["time"], event["entity"], event["fields"]) for event in read.events] == [
        (NEW_YEAR, "T1", {"power": 8}),
        (NEW_YEAR, "T2", {"power": 6}),
    ]


def test_an_event_with_no_time_is_stamped_as_its_neighbour_and_never_as_now(save):
    def stamps(text):
        return [stamp for chunk in read_file(save(text)) for stamp in chunk.events.stamps.tolist()]

    assert stamps("a\n1\n2\n") == [0, 0]
    text = "timestamp,a\n,1\n1767225600,1\n" + ",1\n" * 3000 + "1767225601,1\n"
    assert stamps(text) == [NEW_YEAR] * 3002 + [NEW_YEAR + 10**9]


@pytest.mark.parametrize("repeat", [b"x", b"\n", b"1767225600,1.5,run\n", b'{"a": 1}\n', b" "])
def test_a_gzip_that_expands_without_end_is_refused_before_its_first_event(save, repeat):
    endless = gzip.compress(repeat * (2**24 // len(repeat))) * 100
    with pytest.raises(ReadError, match="expands more than 200 times"):
        next(read_file(save(gzip.compress(b"timestamp,a,b\n") + endless)))


def test_a_sound_start_earns_a_gzip_no_right_to_expand_later(save):
    start = b"a\n" + b"".join(b"%d\n" % n**3 for n in range(50_000))
    path = save(gzip.compress(start + b"x" * 2**24))
    assert 200 * path.stat().st_size > 2**25
    with pytest.raises(ReadError, match="expands more than 200 times"):
        Read(path)


@pytest.mark.parametrize("cell", ["0.000000", "I/O Timeout"])
def test_a_gzip_of_a_plant_at_rest_is_read(save, cell):
    header = "timestamp" + "".join(f",tag{n}" for n in range(400))
    text = "\n".join([header, *(f"{1767225600 + n}" + f",{cell}" * 400 for n in range(2400))])
    packed = gzip.compress(text.encode())
    assert len(text) > max(2**23, 250 * len(packed))
    assert sum(len(chunk.events) for chunk in read_file(save(packed))) == 2400


def test_a_gzip_of_a_flood_on_one_line_is_read(save):
    flow = {"from": "10.0.0.5", "to": "10.0.0.9", "bytes": 468, "note": "ntp " * 120}
    text = json.dumps([{"timestamp": 1767225600 + n // 100} | flow for n in range(20_000)])
    packed = gzip.compress(text.encode())
    assert len(text) > max(2**22, 240 * len(packed))
    assert sum(len(chunk.events) for chunk in read_file(save(packed))) == 20_000
