"""Compares a batch's rows with those of like machines."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hyperwatch.engine.monitoring.baseline import TEXT
from hyperwatch.engine.monitoring.duties import Duty
from hyperwatch.engine.monitoring.stored import PeerGroup
from hyperwatch.engine.monitoring.table import Table
from hyperwatch_models.signals.monitor import LARGEST
from hyperwatch_models.stream.kernel import Doubles, Flags, Ints


class Compared(NamedTuple):
    """What `Peers.compare` made of a group's rows."""

    columns: dict[str, int]
    found: Doubles


ALONE = Compared({}, np.empty((0, 0, 2)))


def compare_peers(
    table: Table, seconds: Doubles, duties: list[Duty], duty_of: Ints
) -> tuple[dict[int, Compared], Ints]:
    """Return what each group found, by its `id`, and where each row stands in that."""
    members, compared, peer_rows = defaultdict(list), {}, np.zeros(len(duty_of), np.int64)
    for index, duty in enumerate(duties):
        members[id(duty.group)].append(index)
    places = np.array([duty.place for duty in duties], np.int64)[duty_of]
    is_new = np.array([duty.is_new_to_group for duty in duties], np.bool_)[duty_of]
    for key, own in members.items():
        if group := duties[own[0]].group:
            is_member = np.zeros(len(duties), np.bool_)
            is_member[own] = True
            rows = np.flatnonzero(is_member[duty_of])
            peer_rows[rows] = np.arange(len(rows))
            compared[key] = _compare(table, group, rows, places[rows], is_new[rows], seconds[rows])
    return compared, peer_rows


def _compare(
    table: Table, group: PeerGroup, rows: Ints, places: Ints, is_new: Flags, times: Doubles
) -> Compared:
    for tags in dict.fromkeys(map(table.tags.__getitem__, rows.tolist())):
        new = sorted(name for name in tags.difference(group.names) if not name.endswith(TEXT))
        group.names += new[: max(group.room - len(group.names), 0)]
    # The room doubles, as machines may join in as many batches as there are of them.
    members = max(len(group.peers.members), 1 << int(places.max()).bit_length())
    group.peers = group.peers.enlarged(members, len(group.names))
    values = table.numbers(rows, group.names).clip(-LARGEST, LARGEST)
    columns = {name: column for column, name in enumerate(group.names)}
    return Compared(columns, group.peers.compare(places, is_new, times, values))
