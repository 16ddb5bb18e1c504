"""Whatever comes in, each record is an event or a reject, and batching changes nothing."""

import csv
import io
import json
import os
from contextlib import suppress

import msgspec
import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.events import split_key
from hyperwatch_connectors.files import read_file
from hyperwatch_connectors.floats import canonical
from tests.connectors.reading import decode, exact, one_by_one

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

PIECES = [
    *',,;;\t|"" \n\n\r\0{}[]:.-/_eT\ufeff\u0663\u00b2',
    *["timestamp", "label", "0", "1", "13", "1,5", "1.234", "01/02/2024", "2026-01-01", "10:14"],
    *["NaN", "inf", "true", "null", "9" * 30, "PM", "Z", "+01", "benign"],
]
soup = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
word = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
scalar = st.none() | st.booleans() | st.integers() | st.floats() | word | st.text(st.characters())
name = st.sampled_from(["a", "b", "a.b", "timestamp", "Timestamp", ""])
value = st.recursive(scalar, lambda v: st.lists(v) | st.dictionaries(name, v), max_leaves=5)
message = st.dictionaries(name, value).map(lambda record: json.dumps(record).encode())
huge = st.integers(-(10**25), 10**25)
alike = st.fixed_dictionaries(
    {"a": scalar | huge, "°C": st.fixed_dictionaries({"b": st.floats(width=32), "c": word})},
    optional={"timestamp": st.integers() | st.floats() | st.just("2026-01-01")},
).map(lambda record: json.dumps(record).encode())


@fuzz
@given(
    st.lists(message | st.binary() | st.none() | soup.map(str.encode), max_size=12)
    | st.lists(alike, min_size=1, max_size=3).map(lambda payloads: payloads * 8)
)
def test_messages_read_alike_alone_and_together(payloads):
    together = decode(*payloads)
    alone = one_by_one(payloads)
    assert exact(alone) == exact([together])
    assert [reject for one in alone for reject in one.rejects] == together.rejects
    assert len(together.events) + len(together.rejects) == len(payloads)
    assert not np.isinf(together.events.numbers).any()
    msgspec.json.encode([together.events.names, together.events.texts, together.rejects])


def check_accounted_for(path, truth=None):
    with suppress(ReadError):
        positions = []
        for chunk in read_file(path, truth=truth):
            positions += [split_key(key)[0] for key in chunk.events.keys]
            positions += [reject.position for reject in chunk.rejects]
            assert truth is None or len(chunk.truth) == len(chunk.events)
        assert sorted(positions) == list(range(len(positions)))


@fuzz
@given(
    st.sampled_from(["", "timestamp,a,label\n", "a;label\n", '{"label": 1}\n']),
    soup.map(str.encode) | st.binary(),
    st.sampled_from([None, "label", "timestamp"]),
)
def test_any_text_is_read_or_refused(save, start, rest, truth):
    check_accounted_for(save(start.encode() + rest), truth)


@fuzz
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3))
def test_damaged_parquet_is_read_or_refused(save, damage):
    frame = pd.DataFrame({"timestamp": pd.to_datetime([0, 1]), "a": [1.5, 2], "b": ["x", "y"]})
    content = bytearray(frame.to_parquet(compression=None))
    for where, byte in damage:
        content[where % len(content)] = byte
    check_accounted_for(save(bytes(content), "events.parquet"))


@fuzz
@given(st.lists(st.text('ab,;"\n\t ', max_size=8), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_reads_like_json(save, notes, separator):
    records = [{"timestamp": n, "note": note, "amps": n + 0.5} for n, note in enumerate(notes)]
    text = io.StringIO()
    writer = csv.DictWriter(text, records[0], delimiter=separator)
    writer.writeheader()
    writer.writerows(records)
    assert exact(read_file(save(text.getvalue()))) == exact([decode(*records)])


def test_both_spellings_of_a_32_bit_fraction_become_the_short_one():
    bits = np.random.default_rng(0).integers(0, 0x4B00_0000, 100_000, dtype=np.uint32)
    narrow = np.concatenate([bits.view(np.float32), 2 ** np.arange(-149, 0, dtype=np.float32)])
    short = narrow.astype(str).astype(np.float64)
    exact = narrow.astype(np.float64)
    is_typed = np.array([float(f"{x:.10g}") == x for x in exact])
    assert np.array_equal(canonical(narrow), np.where(is_typed, exact, short))
    assert canonical(np.array([65012.0625])).tolist() == [65012.0625]
    assert np.array_equal(canonical(short), short)
