"""CPU time per event of `Detector`, beside River's half-space trees in the same run.

    python benchmarks/detector_speed.py

The events are generated time series, 1,000 to a call, with one verdict after each call. The time
includes every refit, and leaves out compilation and the first 25,000 events.
"""

import time

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from scipy.signal import lfilter

from hyperwatch import Detector

FIELDS, WINDOW, CALL, WARM, EVENTS = 40, 4000, 1000, 25_000, 105_000


def series(fields: int) -> pd.DataFrame:
    noise = np.random.default_rng(0).normal(size=(EVENTS, fields))
    events = pd.DataFrame(lfilter([0.3], [1, -0.95], noise, axis=0))
    events.iloc[2500::5000, 0] += 10
    return events


def ours(events: pd.DataFrame, window: int) -> float:
    detector, started = Detector(window=window), 0.0
    for start in range(0, EVENTS, CALL):
        if start == WARM:
            started = time.process_time()
        top = detector.process(events[start : start + CALL]).score.fillna(0).idxmax()
        detector.label([top], [top % 5000 == 2500])
    return (time.process_time() - started) / (EVENTS - WARM)


def river(events: pd.DataFrame) -> float:
    trees, rows = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0), events[:8000]
    started = 0.0
    for count, row in enumerate(rows.to_dict("records")):
        if count == 3000:
            started = time.process_time()
        trees.score_one(row)
        trees.learn_one(row)
    return (time.process_time() - started) / 5000


def main() -> None:
    usual, wide = series(FIELDS), series(10 * FIELDS)
    cases = {
        "hyperwatch": lambda: ours(usual, WINDOW),
        "ten times the window": lambda: ours(usual, 10 * WINDOW),
        "ten times the fields": lambda: ours(wide, WINDOW),
        "River's half-space trees": lambda: river(usual),
    }
    seconds = pd.DataFrame([{name: run() for name, run in cases.items()} for _ in range(3)])
    for name, times in seconds.items():
        ratio = (times / seconds["hyperwatch"]).median()
        print(f"{name:26}{times.median() * 1e6:7.1f} us an event {ratio:6.1f} x")


if __name__ == "__main__":
    main()
