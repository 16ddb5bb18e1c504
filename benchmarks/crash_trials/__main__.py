"""Runs crash trials, each on brokers of its own. Every seventh seed from 5 on has three."""

import argparse
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from benchmarks.crash_trials import trial
from benchmarks.crash_trials.brokers import SETTINGS, Trio
from tests.daemon.harness import Broker


def run(seed, brokers):
    began, is_trio = time.monotonic(), brokers == 3 if brokers else seed % 7 == 5
    folder = tempfile.mkdtemp(prefix=f"crash-trial-{seed}-")
    try:
        with Trio(folder) if is_trio else Broker(folder, SETTINGS) as broker:
            counts = trial(broker, seed, folder)
    except Exception:
        counts = Counter(failed=1)
        traceback.print_exc()
        print(f"seed {seed}: the logs and the brokers' data are kept in {folder}")
    else:
        shutil.rmtree(folder)
    counts["on three brokers"] = int(is_trio)
    print(f"seed {seed}: {dict(counts)} in {time.monotonic() - began:.0f} s", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--brokers", type=int, choices=[1, 3], help="for every seed")
    parser.add_argument("--jobs", type=int, default=2, help="trials at once; they mostly wait")
    arguments, total = parser.parse_args(), Counter()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for counts in pool.map(run, seeds, [arguments.brokers] * len(seeds)):
            total.update(counts)
    print(f"in all: {dict(total)}; {total['failed']} of {arguments.seeds} trials failed")
    sys.exit(total["failed"] > 0)


if __name__ == "__main__":
    main()
