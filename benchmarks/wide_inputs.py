"""Memory and CPU time of `hyperwatch replay` on wide inputs: `python -m benchmarks.wide_inputs`.

The inputs are generated noise. Each replay is a process, and the best of `--repeats` counts.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

START = 1_767_225_600
REPLAY = [sys.executable, "-c", "from hyperwatch.cli import main; main()", "replay"]


def telegraf(series, seconds, stray=False):
    """Yield a line a second for each of `series`, which maps a line's start to its fields."""
    random = np.random.default_rng(0)
    for second in range(seconds):
        for number, (start, names) in enumerate(series.items()):
            fields = dict(zip(names, random.normal(50, 1, len(names)).round(2), strict=True))
            if stray and (second, number) == (1500, 0):
                fields |= {f"extra{n}": n for n in range(600)}
            cells = ",".join(f"{name}={value}" for name, value in fields.items())
            yield f"{start} {cells} {START + second}000000000\n"


def table(rows, stray=False):
    for row, values in enumerate(np.random.default_rng(0).normal(50, 1, (rows, 8)).round(2)):
        record = {"timestamp": START + row} | {f"f{n}": x for n, x in enumerate(values.tolist())}
        extra = {f"extra{n}": n for n in range(600)} if stray and row == 1500 else {}
        yield json.dumps(record | extra) + "\n"


UNLIKE = {f"plc,asset=M{m}": [f"M{m}_{n}" for n in range(20)] for m in range(400)}
WIDE = {f"kind{m},asset=M": [f"k{m}_{n}" for n in range(500)] for m in range(16)}
FLEET = {f"pump,asset=P{m}": [f"f{n}" for n in range(20)] for m in range(1000)}
CROWD = {f"pump,asset=P{m}": [f"f{n}" for n in range(20)] for m in range(4000)}
PUMPS = {f"pump,asset=P{m}": [f"f{n}" for n in range(8)] for m in range(4)}
INPUTS = {
    "400 unlike machines, 10 rows each": ("telegraf", lambda: telegraf(UNLIKE, 10)),
    "1,000 like machines, 100 rows each": ("telegraf", lambda: telegraf(FLEET, 100)),
    "4,000 like machines, 10 rows each": ("telegraf", lambda: telegraf(CROWD, 10)),
    "16 measurements of 500 fields, 20 rows each": ("telegraf", lambda: telegraf(WIDE, 20)),
    "16 measurements of 500 fields, 1,000 rows each": ("telegraf", lambda: telegraf(WIDE, 1000)),
    "A table of 400,000 rows": ("", lambda: table(400_000)),
    "The table with a stray record": ("", lambda: table(400_000, stray=True)),
    "4 pumps, 25,000 rows each": ("telegraf", lambda: telegraf(PUMPS, 25_000)),
    "The pumps with a stray record": ("telegraf", lambda: telegraf(PUMPS, 25_000, stray=True)),
}


def replay(path, feed):
    """Return the peak of resident megabytes, the CPU seconds, and the events with no room."""
    command = [*REPLAY, path, *(["--feed", feed] if feed else [])]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, _, usage = os.wait4(process.pid, 0)
        log.seek(0)
        text = log.read()
    assert "alert records" in text, text
    refused = re.search(r"events with no room *([\d,]+)", text)
    unwatched = int(refused[1].replace(",", "")) if refused else 0
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, unwatched


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the inputs' names")
    arguments = parser.parse_args()
    print("| Input | Its MB | Peak MB | CPU seconds | With no room |\n|---|---|---|---|---|")
    for name, (feed, lines) in INPUTS.items():
        if arguments.only not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / ("input.lp" if feed else "input.jsonl")
            with path.open("w") as file:
                file.writelines(lines())
            runs = [replay(path, feed) for _ in range(arguments.repeats)]
            peak, seconds, lost = np.min(runs, axis=0)
            size = path.stat().st_size / 2**20
        print(f"| {name} | {size:,.1f} | {peak:,.0f} | {seconds:.1f} | {lost:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
