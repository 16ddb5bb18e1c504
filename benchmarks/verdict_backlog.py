"""CPU time for a warm pipeline to learn 10,000 stored verdicts and score its next event."""

import time

import numpy as np

from hyperwatch.config import Config
from hyperwatch.engine.pipeline import Pipeline
from hyperwatch.engine.types import Example
from hyperwatch.engine.verdicts import StoredVerdict, VerdictRequest
from hyperwatch_connectors.events import Events, event_keys

VERDICTS, WARM = 10_000, 5000
NAMES = tuple(f"f{field}" for field in range(40))


def backlog(name, examples, chance):
    """Return verdicts on odd events, of which one in three is confirmed."""
    verdicts = []
    for number in range(VERDICTS):
        rows = chance.normal(0, 3, (examples, len(NAMES))).tolist()
        some = [Example("", dict(zip(NAMES, row, strict=True)), {}, {}, {}) for row in rows]
        word = "normal" if number % 3 else "anomalous"
        request = VerdictRequest(verdict=word, by="analyst", event=f"t:0:{number}")
        verdicts.append(StoredVerdict(f"{name} {number}", request, some))
    return verdicts


def seconds(examples):
    """Return the time for a model that has no verdicts, and then for a full one."""
    chance, rows = np.random.default_rng(0), np.arange(WARM + 2)
    times = rows * 10**9
    numbers = chance.normal(size=(len(rows), len(NAMES)))
    events = Events(event_keys(rows), times, NAMES, numbers, stamps=times)
    pipeline, found = Pipeline(Config(), "t:0"), []
    pipeline.process(events[:WARM])
    for row in WARM, WARM + 1:
        verdicts, began = backlog(row, examples, chance), time.process_time()
        for verdict in verdicts:
            pipeline.apply(verdict)
        pipeline.process(events[row : row + 1])
        found.append(time.process_time() - began)
    return found


def main():
    for examples in 1, 3:
        empty, full = np.median([seconds(examples) for _ in range(3)], axis=0)
        print(f"{examples} examples each: {empty:.1f} s with no verdicts, {full:.1f} s when full")


if __name__ == "__main__":
    main()
