"""CPU time of `Detector` when events of 40 numbers come one at a time, beside River's.

python benchmarks/single_events.py
"""

import statistics
import time

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from river.base import AnomalyDetector

from hyperwatch import Detector

SETTLED, TIMED, ROUNDS = 10_000, 2000, 9


def by_record(model: AnomalyDetector, events: pd.DataFrame) -> float:
    records, start = events.to_dict("records"), time.process_time()
    for record in records:
        model.score_one(record)
        model.learn_one(record)
    return (time.process_time() - start) / len(records)


def by_row(detector: Detector, events: pd.DataFrame) -> float:
    rows, start = [events[row : row + 1] for row in range(len(events))], time.process_time()
    for row in rows:
        detector.process(row)
    return (time.process_time() - start) / len(rows)


def main() -> None:
    values = np.random.default_rng(0).normal(size=(SETTLED + ROUNDS * TIMED, 40))
    frame = pd.DataFrame(values).add_prefix("f")
    of_rows, of_records, taught = Detector(), Detector(), Detector()
    trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    for detector in of_rows, taught:
        detector.process(frame[:SETTLED])
    taught.label([SETTLED - 2, SETTLED - 1], [True, False])
    for model in of_records, trees:
        by_record(model, frame[:SETTLED])

    parts = (frame[start : start + TIMED] for start in range(SETTLED, len(frame), TIMED))
    models = of_records, taught, trees
    rounds = [(by_row(of_rows, part), *(by_record(m, part) for m in models)) for part in parts]
    names = "process", "score_one and learn_one", "the same, after verdicts"
    for n, name in enumerate([*names, "River's half-space trees"]):
        cost = statistics.median(each[n] for each in rounds)
        ratio = statistics.median(each[n] / each[-1] for each in rounds)
        print(f"{name:26}{cost * 1e6:5.0f} µs, {ratio:.1f} times River's")


if __name__ == "__main__":
    main()
