"""Events as plain dicts, so that a test can say what it expects in one line."""

import json
import math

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


def exact(runs):
    """Everything that reaches the model, with floats as their bits."""
    return [
        (key, time, {n: v.hex() if isinstance(v, float) else (v,) for n, v in row.items()})
        for run in runs
        for key, time, row in zip(
            run.events.keys.tolist(), run.events.times.tolist(), rows(run.events), strict=True
        )
    ]


def decode(*messages, **settings):
    payloads = [json.dumps(m).encode() if isinstance(m, dict) else m for m in messages]
    return Decoder(InputSettings(**settings)).decode(payloads, range(len(payloads)))


class Read:
    def __init__(self, path, truth=None, **settings):
        self.chunks = list(read_file(path, truth=truth, settings=InputSettings(**settings)))
        self.rows = [row for chunk in self.chunks for row in rows(chunk.events)]
        self.times = [time for chunk in self.chunks for time in chunk.events.times.tolist()]
        self.rejects = [reject for chunk in self.chunks for reject in chunk.rejects]
        self.truth = truth and [
            None if math.isnan(label) else label for chunk in self.chunks for label in chunk.truth
        ]
