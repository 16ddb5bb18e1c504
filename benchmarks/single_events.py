"""CPU time of `Detector` when events of 40 numbers come one at a time.

python benchmarks/single_events.py
"""

import time

import numpy as np
import pandas as pd

from hyperwatch import Detector

SETTLED, TIMED = 10_000, 2000


def main() -> None:
    values = np.random.default_rng(0).normal(size=(SETTLED + 2 * TIMED, 40))
    frame, detector = pd.DataFrame(values).add_prefix("f"), Detector()
    detector.process(frame[:SETTLED])
    rows = [frame[row : row + 1] for row in range(SETTLED, SETTLED + TIMED)]
    records = frame[-TIMED:].to_dict("records")
    detector.score_one(records[0])  # Loads its kernels.

    start = time.process_time()
    for row in rows:
        detector.process(row)
    middle = time.process_time()
    for record in records:
        detector.score_one(record)
        detector.learn_one(record)
    end = time.process_time()
    print(f"process                  {(middle - start) / TIMED * 1e3:.2f} ms")
    print(f"score_one and learn_one  {(end - middle) / TIMED * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
