"""The fast ways of reading give what the plain ways do."""

import math
import random
import tempfile

import pytest

from hyperwatch_connectors.errors import RecordError
from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.files import reading, rewind
from hyperwatch_connectors.framings import influx, influx_batch
from hyperwatch_connectors.iso_times import read_iso
from hyperwatch_connectors.messages import BATCH_RECORDS, Decoder
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader
from tests.connectors.reading import Read, exact, one_by_one

NAMES = ["pump", "opcua", r"a\ b", "é"]
TAGS = ["asset", "host", "id", r"k\=1"], ["P1", "P2", r"ns\=3;s\=T", r"a\,b", "x=y"]
FIELDS = ["a", "value", "Quality", r"c\ d"]
VALUES = ["1.5", "-2e3", "5.", "-07i", f"{2**64 - 1}u", "t", "FALSE", '"Bad, x=1"', r'"a\"b"', '""']
DAMAGE = [
    b"",
    b"nan",
    b"CEF:",
    b",asset=P",
    b"x" * 600,
    *(bytes([c]) for c in b'\t\n\r\\"#,= _\1\xff'),
]


def messages(rng, count):
    def line():
        tags = [f",{k}={rng.choice(TAGS[1])}" for k in rng.sample(TAGS[0], rng.randrange(4))]
        fields = [f"{k}={rng.choice(VALUES)}" for k in rng.choices(FIELDS, k=rng.randint(1, 4))]
        time = rng.choice(["", f" {1767225600 * 10**9 + rng.randrange(99)}"])
        return f"{rng.choice(NAMES)}{''.join(tags)} {','.join(fields)}{time}"

    texts = ("\n".join(line() for _ in range(rng.choice([1, 1, 3]))) for _ in range(count))
    return [(text + rng.choice(["", "\n", "\r\n"])).encode() for text in texts]


def spelled(records):
    return [{n: repr(v) for n, v in record.items() if v == v} for record in records]


def test_a_batch_of_lines_reads_as_each_line_does():
    rng, fault = random.Random(0), RecordError("malformed", "")
    for _ in range(40):
        payloads = messages(rng, 40)
        damaged = rng.sample(range(40), 20)
        for n in damaged:
            at = rng.randrange(len(payloads[n]))
            payloads[n] = payloads[n][:at] + rng.choice(DAMAGE) + payloads[n][at + n % 2 :]
        payloads.insert(0, b"pump a=1")
        [table], misfits, _ = influx_batch.read_all(
            payloads, range(-1, 40), math.inf, lambda _: fault
        )
        assert dict(misfits).keys() <= set(damaged)
        kept = [(n, p) for n, p in enumerate(payloads, -1) if n not in dict(misfits)]
        positions, records = zip(*((n, r) for n, p in kept for r in influx.read(p)), strict=True)
        rows = [{name: table.cells(name)[row] for name in table.names} for row in range(len(table))]
        assert (table.positions, spelled(rows)) == (list(positions), spelled(records))


@pytest.mark.parametrize("odd", ["1", "-0", "1e999", "1e-999", "007", "9007199254740993", "9" * 30])
def test_a_batch_of_lines_has_the_floats_that_python_reads(odd):
    rng = random.Random(2)
    texts = [odd, *(f"{rng.uniform(-9, 9):.{n % 25}e}" for n in range(99))]
    payloads = [f"pump a={text}".encode() for text in texts]
    [table], _, _ = influx_batch.read_all(payloads, range(100), math.inf, None)
    assert [cell.hex() for cell in table.cells("fields.a")] == [float(t).hex() for t in texts]


@pytest.mark.parametrize(
    "odd", [b"pump a=1_0", b"<1>x a=1", b"CEF:0 a=1", None, b"# note", b'a s="x\ny"', b"a b=1\nc"]
)
def test_an_odd_message_among_lines_reads_as_it_does_alone(odd):
    payloads = messages(random.Random(1), 30)
    payloads[9] = odd
    [together] = Decoder(InputSettings(feed="telegraf")).decode_runs(payloads, range(30))
    alone = one_by_one(payloads, feed="telegraf")
    assert exact([together]) == exact(alone)
    assert together.rejects == [reject for one in alone for reject in one.rejects]


def test_a_batch_of_lines_ends_with_the_message_that_fills_it():
    payloads = [b"pump a=1\n" * (BATCH_RECORDS // 2 - 1)] * 4
    batches = Decoder(InputSettings(feed="telegraf")).decode_batches(payloads, range(4))
    assert [batch.messages for batch in batches] == [3, 1]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize("ending", ["", "Z", ".5", ".123456789Z", ".123-0330", ".1234567+01:00"])
def test_a_column_of_times_reads_as_each_does(zone, ending):
    rng, clock, texts = random.Random(0), TimeReader(InputSettings(timezone=zone)), []
    for day in ["2024-02-29T", "2026/12/31 "] * 150:
        text = list(f"{day}23:59:08{ending}")
        for _ in range(rng.randrange(3) if texts else 0):
            text[rng.randrange(len(text))] = rng.choice("0123456789 :é")
        texts.append("".join(text))
    for column in texts[::2], [texts[0].replace("-", "/", 2), *texts[1::2], None, 5]:
        times, errors = clock.read_all(column)
        alone = [clock.read_all([text]) for text in column]
        assert times.tolist() == [time for (time,), _ in alone]
        assert list(errors) == [row for row, (_, error) in enumerate(alone) if error]
    assert (read_iso(texts[::2], is_utc=True) != NO_TIME).sum() > 40


@pytest.mark.parametrize("trouble", ["too large", "no folder"])
def test_a_file_is_read_once_unless_its_copy_cannot_be_kept(save, monkeypatch, tmp_path, trouble):
    lines = [f'p,host=h,asset=P{n % 3} f{n % 2}={n},s="on",y={n % 2}i {n}' for n in range(2100)]
    path = save("\n".join([*lines, "broken", "# note"]), "log")
    reads, chunks = [], reading._chunks
    monkeypatch.setattr(reading, "_chunks", lambda *given: reads.append(1) or chunks(*given))
    monkeypatch.setattr(rewind, "_IN_MEMORY", 1)
    once = Read(path, "fields.y", feed="telegraf")
    assert (len(reads), len(once.events), len(once.rejects)) == (1, 2100, 1)
    if trouble == "too large":
        monkeypatch.setattr(rewind, "_MOST_BYTES", 1000)
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    twice = Read(path, "fields.y", feed="telegraf")
    assert len(reads) == 3
    assert vars(once) | {"chunks": None} == vars(twice) | {"chunks": None}
