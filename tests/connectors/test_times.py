import msgspec
import pytest

from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_connectors.times import TimeReader
from tests.connectors.reading import NEW_YEAR, decode

HOUR = 3600 * 10**9


def time_of(value, **settings):
    decoded = decode({"timestamp": value}, **settings)
    return decoded.rejects[0].detail if decoded.rejects else decoded.events.times[0]


@pytest.mark.parametrize(
    "value",
    [
        *(NEW_YEAR // unit for unit in (10**9, 10**6, 10**3, 1)),
        1767225600.0,
        "1767225600",
        "1.7672256e9",
        20260101000000,
        "2026-01-01",
        "2026-01-01 00:00",
        "2026-01-01t00:00:00z",
        "2026-01-01T01:00:00.000000+0100",
        "2026-01-01 00:00:00 UTC",
        "2026-01-01 00:00:00 +0000 UTC",
        "20260101T000000Z",
        "2026/1/1 0:00:00",
        "01.01.2026 00:00:00",
        "31.12.25 19:00 -05:00",
        "01-Jan-26 12:00:00 AM",
        "December 31, 2025 11:00 pm -0100",
        "Thu, 01 Jan 2026 00:00:00 GMT",
        "01/Jan/2026:00:00:00 +0000",
    ],
)
def test_spellings_of_one_moment(value):
    assert time_of(value) == NEW_YEAR


def test_fractions_keep_their_digits():
    assert time_of(1767225600.123456) == NEW_YEAR + 123_456_000
    assert time_of(NEW_YEAR + 123_456_789) == NEW_YEAR + 123_456_789
    assert time_of(str(NEW_YEAR + 123_456_789)) == NEW_YEAR + 123_456_789
    assert time_of("2026-01-01T00:00:00.1234567Z") == NEW_YEAR + 123_456_700


@pytest.mark.parametrize("value", [None, "", "null", "0001-01-01T00:00:00Z", float("nan"), 10**30])
def test_a_missing_or_impossible_time_leaves_the_event_without_one(value):
    assert time_of(value) == NO_TIME


@pytest.mark.parametrize("value", [True, "10:14", "2026-13-01", "2026-01-01 00:00 EST", "x" * 999])
def test_what_is_not_a_time_is_refused(value):
    assert "is not a time" in time_of(value)


def test_the_order_of_day_and_month_is_never_guessed():
    assert "date_order" in time_of("01/02/2026")
    assert time_of("02/01/2026", date_order="day-first") == NEW_YEAR + 24 * HOUR
    assert time_of("1/2/26 1:00 PM", date_order="month-first") == NEW_YEAR + 37 * HOUR


def test_settings_give_the_zone_and_the_unit():
    assert time_of("2026-01-01 01:00", timezone="Europe/Berlin") == NEW_YEAR
    assert time_of("2026-01-01 00:00Z", timezone="Europe/Berlin") == NEW_YEAR
    assert time_of(1500, time_unit="ms") == 1_500_000_000
    assert time_of(46023.5, time_unit="spreadsheet-days") == NEW_YEAR + 12 * HOUR


@pytest.mark.parametrize("setting", [{"timezone": "Mars"}, {"encoding": "hex"}, {"zone": "UTC"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(msgspec.ValidationError, match=next(iter(setting))):
        msgspec.convert(setting, InputSettings)


@pytest.mark.parametrize("size", [0, 10**8, 1_767_225_600, 2**33, 10**11, 20_260_131_080_000])
@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_whole_numbers_are_read_together_as_they_are_alone(size, unit):
    reader = TimeReader(InputSettings())
    for values in [size * unit, size * unit + 1], [size * unit, 1_767_225_600]:
        assert reader.read_all(values)[0].tolist() == [reader.read(value) for value in values]


@pytest.mark.parametrize(
    "value", ["01.01.26 13", "2026/1/1 13h", "1 Jan 26 1 PM", "Jan 1, 2026 13 UTC", "2026-01-01 13"]
)
def test_an_hour_needs_no_minutes(value):
    assert time_of(value) == NEW_YEAR + 13 * HOUR


def test_a_year_is_not_taken_for_an_hour():
    assert time_of("1 Jan 26") == time_of("Thu 1 1 26") == NEW_YEAR


@pytest.mark.parametrize(
    ("value", "codes"),
    [
        ("26/01/01 01h00", "%y/%m/%d %Hh%M"),
        (2026010101, "%Y%m%d%H"),
        (2026010101.0, "%Y%m%d%H"),
        ("2026-001 01", "%Y-%j %H"),
        ("01.01.2026 um 03 +0300", "%d.%m.%Y um %H %z"),
        ("2026-01-01T00:00:00Z", "%Y%m%d%H"),
    ],
)
def test_a_format_reads_what_is_not_recognised(value, codes):
    assert time_of(value, time_format=codes, timezone="Europe/Berlin") == NEW_YEAR


@pytest.mark.parametrize("value", [2026013199, "31.01.2026"])
def test_what_does_not_fit_the_format_is_not_guessed_at(value):
    assert "does not fit the time_format" in time_of(value, time_format="%Y%m%d%H")


@pytest.mark.parametrize(
    "codes", ["yyyy-MM-dd", "%b %d %H:%M", "%Y%m%d %I", "%Y%m%d %Z", "%Y%Y", "%Q"]
)
def test_a_format_that_would_misread_is_refused(codes):
    with pytest.raises(ValueError, match=r"input\.time_format"):
        InputSettings(time_format=codes)


def test_settings_name_the_fields_of_the_time_and_the_entity():
    decoded = decode({"at": "2026-01-01", "unit": "P1", "amps": 1}, time="at", entity="unit")
    assert (decoded.events.times[0], decoded.events.entities) == (NEW_YEAR, ["P1"])


def test_a_format_also_serves_a_field_that_is_known_by_its_name():
    events = decode({"date": 20260101, "amps": 1}, time_format="%Y%m%d").events
    assert (events.times[0], events.names) == (NEW_YEAR, ("amps",))
