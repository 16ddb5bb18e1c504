"""Events to the kernels' readings, and the cells that those write to rows."""

from dataclasses import replace
from itertools import starmap

import numpy as np

from hyperwatch.engine.features.machines.classes import MODE, RATE
from hyperwatch.engine.features.machines.register import Register
from hyperwatch.engine.features.machines.words import Words
from hyperwatch.engine.features.subject import Times
from hyperwatch_connectors.events import ABSENT, ENDS_ROW, QUALITY, Events
from hyperwatch_connectors.tables import coded
from hyperwatch_models.sensors.intake import Readings, bad
from hyperwatch_models.sensors.state import CLEARED, NONE
from hyperwatch_models.signals.state import Records
from hyperwatch_models.stream.kernel import Ints


def readings_of(events: Events, times: Times, register: Register) -> Readings:
    count = len(events)
    pairs = zip(events.kinds or [""] * count, events.entities or [""] * count, strict=True)
    keys, key_of = coded(pairs)
    machines = np.fromiter(starmap(register.place, keys), np.int64, len(keys))[key_of]
    names = sorted({*events.names, *(name.removesuffix(QUALITY) for name in events.texts)})
    columns = {name: column for column, name in enumerate(names)}
    numbers = np.full((count, len(names)), np.nan)
    numbers[:, [columns[name] for name in events.names]] = events.numbers
    texts = np.full(numbers.shape, NONE, np.int32)
    for name in sorted(events.texts):  # A tag comes before its quality, which overrules it.
        own, tag = register.words.numbers(events.texts[name]), name.removesuffix(QUALITY)
        if tag != name:
            own = np.where(own == register.words.number(ABSENT), np.int32(CLEARED), bad(own))
        np.copyto(texts[:, columns[tag]], own, where=own != NONE)
    own_times, clocks = np.ascontiguousarray(times.own), np.ascontiguousarray(times.clock)
    ends = np.array(events.ids[ENDS_ROW], bool) if ENDS_ROW in events.ids else np.zeros(count, bool)
    return Readings(machines, own_times, clocks, ends, register.name_tags(names), numbers, texts)


def rows_of(events: Events, cells: Records, labels: Ints, words: Words) -> tuple[Events, Ints]:
    """Return the rows of the machines that have a class, and the event that each stands for."""
    is_chosen = ~cells["is_mode"] & (labels[:, 0] != NONE).take(cells["event"])
    cells = cells if is_chosen.all() else cells.compress(is_chosen)
    event, text, value = cells["event"], cells["text"], cells["value"]
    is_first = np.diff(event, prepend=NONE) != 0
    origins, rows = event[is_first].astype(np.int64), is_first.cumsum() - 1
    fields, is_number = 2 * cells["name"].astype(np.intp) + cells["is_rate"], text == NONE

    def name_of(field: int) -> str:
        return words[field // 2] + RATE * (field % 2)

    names: dict[str, int] = {}
    columns = np.bincount(fields[is_number])
    for field in np.flatnonzero(columns).tolist():
        columns[field] = names.setdefault(name_of(field), len(names))
    numbers = np.full((len(origins), len(names)), np.nan)
    numbers.put(rows[is_number] * len(names) + columns[fields[is_number]], value[is_number])
    texts: dict[int, list[str | None]] = {}
    spelled = (each[~is_number].tolist() for each in (rows, fields, text))
    for row, field, word in zip(*spelled, strict=True):
        (texts.get(field) or texts.setdefault(field, [None] * len(origins)))[row] = words[word]
    bare = replace(events, names=(), numbers=events.numbers[:, :0], texts={}, kinds=None)
    bare = bare if len(origins) == len(events) else bare.take(origins)
    classes, modes = map(words.of, labels[origins].T)
    described = replace(
        bare,
        names=tuple(names),
        numbers=numbers,
        texts={name_of(field): column for field, column in texts.items()},
        kinds=classes,
        ids={**bare.ids, MODE: modes},
    )
    return described, origins
