"""The hour that local clocks show twice in autumn."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from hyperwatch_connectors.events import NO_TIME
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings
from tests.connectors.reading import described
from tests.connectors.test_several_files import read

CHANGE, ZONE = 1_792_890_000, "Europe/Berlin"
SPELLINGS = ["%F %T", "%d.%m.%Y %T", "%FT%T%z"]


def local(time, spelling="%F %T"):
    return f"{datetime.fromtimestamp(time, ZoneInfo(ZONE)):{spelling}}"


def table(times, spelling="%F %T", amps=lambda time: time % 9973):
    return "timestamp,amps\n" + "".join(f"{local(t, spelling)},{amps(t)}\n" for t in times)


def seconds(chunks):
    return sorted(time // 10**9 for chunk in chunks for time in chunk.events.times.tolist())


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", [1, 60, 600, 1800])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_goes_through_it(save, step, order, spelling):
    times = range(CHANGE - 5400, CHANGE + 5400, step)
    chunks = read(save(table(times[::order], spelling), "local.csv"), timezone=ZONE)
    assert seconds(chunks) == list(times)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", [1, 60, 600])
@pytest.mark.parametrize(
    "span", [(-3000, 9000), (-600, 9000), (0, 9000), (600, 9000), (-9000, 600)]
)
def test_a_file_begins_or_ends_in_it(save, span, step, order):
    times = range(CHANGE + span[0], CHANGE + span[1], step)
    assert seconds(read(save(table(times[::order]), "local.csv"), timezone=ZONE)) == list(times)


def test_an_export_that_begins_in_it_overlaps_another(save):
    times = range(CHANGE - 9000, CHANGE + 9000, 60)
    paths = save(table(times[:250]), "export.csv"), save(table(times[160:]), "export (1).csv")
    assert seconds(read(*paths, timezone=ZONE, feed="historian")) == list(times)


@pytest.mark.parametrize("length", [600, 3600])
@pytest.mark.parametrize("name", ["{machine}-%FT%H%M.csv", "%FT%H%M-{machine}.csv"])
def test_files_that_lie_wholly_in_it_follow_those_of_an_earlier_date(save, tmp_path, name, length):
    times = range(CHANGE - 7200, CHANGE + 7200, 60)
    for start in range(times.start, times.stop, length):
        for machine in "P1", "P2":
            idle = table(range(start, start + length, 60), amps=lambda _: 0)
            save(idle, f"{datetime.fromtimestamp(start, UTC):{name}}".format(machine=machine))
    assert seconds(read(tmp_path, timezone=ZONE, feed="historian")) == sorted([*times] * 2)


@pytest.mark.parametrize("length", [600, 3600])
def test_files_that_share_their_border_row_or_are_long_follow_each_other(save, tmp_path, length):
    for start in range(CHANGE - 7200, CHANGE + 7200, length):
        rows = table(t for t in range(start, start + length + 1) for _ in range(3))
        save(rows, f"{datetime.fromtimestamp(start, UTC):web-%FT%H%M.csv}")
    assert set(seconds(read(tmp_path, timezone=ZONE))) == set(range(CHANGE - 7200, CHANGE + 7201))


def test_numbered_files_of_its_two_passes_are_not_two_machines(save, tmp_path):
    for number, start in enumerate(range(CHANGE - 7200, CHANGE + 7200, 3600)):
        save(table(range(start, start + 3600, 60)), f"log-{number}.csv")
    events = described(read(tmp_path, timezone=ZONE, feed="historian"))
    assert (len(events), len({event["entity"] for event in events})) == (240, 1)


def message(time):
    return b'{"timestamp": "%s", "amps": 1}' % time.encode()


@pytest.mark.parametrize("lag", [-60, 0, 1500])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_topic_goes_through_it_by_the_times_of_its_messages(lag, spelling):
    times = np.arange(CHANGE - 5400, CHANGE + 5400, 60)
    payloads = [message(local(time, spelling)) for time in times.tolist()]
    decoder, sent = Decoder(InputSettings(timezone=ZONE)), ((times + lag) * 10**9).tolist()
    [run] = decoder.decode_runs([*payloads, b'{"amps": 1}'], range(181), [*sent, 7])
    assert run.events.stamps.tolist() == [*(times * 10**9), 7]
    assert run.events.times.tolist() == [*(times * 10**9), NO_TIME]


def test_a_time_that_names_its_zone_stays_as_it_is_among_local_ones():
    times = [CHANGE + 60, CHANGE - 2400, CHANGE - 2400]
    payloads = map(message, [local(times[0]), local(times[1], "%FT%T%z"), str(times[2])])
    decoder = Decoder(InputSettings(timezone=ZONE))
    [run] = decoder.decode_runs([*payloads], range(3), [CHANGE * 10**9] * 3)
    assert (run.events.times // 10**9).tolist() == times
