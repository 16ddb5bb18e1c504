"""Events as plain dicts, so that a test can say what it expects in one line."""

import json
import math
from collections import Counter

from hyperwatch_connectors.events import split_key
from hyperwatch_connectors.files import read_file
from hyperwatch_connectors.messages import Decoder
from hyperwatch_connectors.settings import InputSettings

NEW_YEAR = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z


def rows(events):
    return [
        {n: v for n, v in zip(events.names, numbers, strict=True) if not math.isnan(v)}
        | {n: column[row] for n, column in events.texts.items() if column[row] is not None}
        for row, numbers in enumerate(events.numbers.tolist())
    ]


def described(runs):
    """Each event with all that is known of it."""
    return [
        {"key": split_key(events.keys[n]), "time": int(events.times[n])}
        | ({"entity": events.entities[n]} if events.entities is not None else {})
        | ({"kind": events.kinds[n]} if events.kinds is not None else {})
        | {"ids": {name: ids[n] for name, ids in events.ids.items() if ids[n] is not None}}
        | {"fields": row}
        for events in (run.events for run in runs)
        for n, row in enumerate(rows(events))
    ]


def exact(runs):
    """The same, with floats as their bits."""
    return [
        event
        | {
            "fields": {
                n: v.hex() if isinstance(v, float) else (v,) for n, v in event["fields"].items()
            }
        }
        for event in described(runs)
    ]


def decode(*messages, **settings):
    payloads = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
    [decoded] = Decoder(InputSettings(**settings)).decode_runs(payloads, range(len(payloads)))
    return decoded


def one_by_one(payloads, **settings):
    decoder = Decoder(InputSettings(**settings))
    return [run for n, one in enumerate(payloads) for run in decoder.decode_runs([one], [n])]


class Read:
    def __init__(self, path, truth=None, **settings):
        self.chunks = list(read_file(path, truth=truth, settings=InputSettings(**settings)))
        self.rows = [row for chunk in self.chunks for row in rows(chunk.events)]
        self.times = [time for chunk in self.chunks for time in chunk.events.times.tolist()]
        self.rejects = [reject for chunk in self.chunks for reject in chunk.rejects]
        self.events = described(self.chunks)
        self.skipped = sum((chunk.skipped for chunk in self.chunks), Counter())
        self.truth = truth and [
            None if math.isnan(label) else label for chunk in self.chunks for label in chunk.truth
        ]
