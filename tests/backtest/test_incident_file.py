"""The table of incidents, as people save it."""

from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from hyperwatch.errors import InputError
from hyperwatch.tools.backtest.incident_file import read_incidents
from hyperwatch.tools.backtest.incidents import Incident
from hyperwatch_connectors.settings import InputSettings

HEADER = "entity,start,end\n"


def ns(text):
    return pd.Timestamp(text, tz="UTC").value


BOTH = [
    Incident("P1", ns("2026-01-02 08:00"), ns("2026-01-02 09:30")),
    Incident("101", ns("2026-01-12 23:00"), ns("2026-01-13 00:00")),
]


@pytest.fixture
def read(tmp_path):
    def read(text, **settings):
        (path := tmp_path / "incidents.csv").write_text(text, encoding="utf-8")
        return read_incidents(path, InputSettings(**settings))

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "P1,2026-01-02T08:00Z,2026-01-02T09:30Z\n101,2026-01-12 23:00,2026-01-13\n",
        "\ufeffIncidents of line 3\r\n\r\nEntity;START;End\r\nP1;02.01.2026 08:00;02.01.2026 09:30"
        "\r\n;;\r\n 101 ;12.01.2026 23:00;13.01.2026 00:00\r\n",
        HEADER + "P1,1/2/26 8:00 AM,1/2/26 9:30 AM\n101,1/12/26 11:00 PM,1/13/26 12:00 AM\n",
        HEADER + "P1,02/01/2026 08:00,02/01/2026 09:30\n101,12/01/2026 23:00,13/01/2026 00:00\n",
        '{"entity": "P1", "start": 1767340800, "end": 1767346200}\n'
        '{"entity": 101, "start": 1768258800, "end": 1768262400}\n',
    ],
    ids=["plain", "german", "american", "british", "json"],
)
def test_every_spelling_gives_the_same_incidents(read, text):
    assert read(text, feed="zeek") == BOTH


def test_a_workbook_is_read_in_the_time_zone_of_the_input(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Incidents"])
    book.active.append(["Entity", "Start", "End"])
    book.active.append(["P1", datetime(2026, 1, 2, 9), datetime(2026, 1, 2, 10, 30)])
    book.active.append([101, datetime(2026, 1, 13), datetime(2026, 1, 13, 1)])
    book.save(path := tmp_path / "log.xlsx")
    assert read_incidents(path, InputSettings(timezone="Europe/Berlin")) == BOTH


def test_the_optional_columns(read):
    peers = [f"10.0.{n // 256}.{n % 256}" for n in range(500)]
    rows = [f"h,1,2,{' '.join(peers)},scan,", 'h,1,2,"a, b",,No', "h,1,2,,,TRUE", "h,1,2,,,false"]
    found = read("entity,start,end,peers,what,required\n" + "\n".join(rows))
    assert [(one.peers, one.what, one.required) for one in found] == [
        (tuple(peers), "scan", True),
        (("a", "b"), "", False),
        ((), "", True),
        ((), "", False),
    ]


def test_a_log_that_is_kept_by_days_includes_the_last(read):
    (one,) = read(HEADER + "P1,2 Jan 2026,2 Jan 2026\n")
    assert (one.start, one.end) == (ns("2026-01-02"), ns("2026-01-03") - 1)


@pytest.mark.parametrize("text", [HEADER, "Nothing in May\n\nEntity;Start;End;What\n;;;\n"])
def test_a_header_alone_means_no_incidents(read, text):
    assert read(text) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("entity,from,to\n", "has no 'start'; its columns include 'entity', 'from', 'to'"),
        ("P1,2 Jan 2026 08:00,2 Jan 2026 09:00\n", "has no 'entity'"),
        (HEADER + "P1,2026-01-02 09:00,2026-01-02 08:00\n", "line 2: the end .* lies before"),
        (HEADER + "P1,2026-01-02 09:00,\n", "line 2: the incident has no end"),
        (HEADER + "P1,2026-01-02 09:00,soon\n", "line 2: the timestamp 'soon' is not a time"),
        (HEADER + "P1,01/02/2026 08:00,01/02/2026 09:00\n", "line 2: .* set date_order"),
        (HEADER + "P1,46024.33,46024.39\n", "line 2: .* a spreadsheet's date"),
        (HEADER + "P1,1,2\nP1,3,4\nP2,5\n", "line 4: the header has 3 columns"),
        ("entity,start,end,required\nP1,1,2,maybe\n", "line 2: required is 'maybe'"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
