"""CPU time per event of `Detector`, beside streaming peers in the same run.

    python -m benchmarks.detector_speed

The events are generated time series, 1,000 to a call, with one verdict after each call. The time
includes every refit, and leaves out compilation and the first 25,000 events. The peers need the
`peers` extra.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.detection.peers import PEERS, Online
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


def peer(kind: type[Online], events: pd.DataFrame) -> float:
    step, started = kind.stepper(events.shape[1], seed=0), 0.0
    for count, row in enumerate(events[:10_000].to_numpy().tolist()):
        if count == 5000:
            started = time.process_time()
        step(row)
    return (time.process_time() - started) / 5000


def main() -> None:
    usual, wide = series(FIELDS), series(10 * FIELDS)
    cases = {
        "hyperwatch": lambda: ours(usual, WINDOW),
        "ten times the window": lambda: ours(usual, 10 * WINDOW),
        "ten times the fields": lambda: ours(wide, WINDOW),
    } | {
        name: partial(peer, kind, usual) for name, kind in PEERS.items() if issubclass(kind, Online)
    }
    seconds = pd.DataFrame([{name: run() for name, run in cases.items()} for _ in range(5)])
    for name, times in seconds.items():
        ratio = (times / seconds["hyperwatch"]).median()
        print(f"{name:26}{times.median() * 1e6:7.1f} us an event {ratio:6.1f} x")


if __name__ == "__main__":
    main()
