"""Detection on labelled streams, without verdicts and with a simulated analyst.

    python benchmarks/detection.py FILE... [--truth label] [--seeds 3]

Every event is scored before anything is known of it. In each 100 events the analyst looks up one,
a random one or the top-scoring one, and the verdict arrives 200 events later.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from hyperwatch.backtest.analyst import Habits
from hyperwatch.backtest.player import Player
from hyperwatch.config import Config
from hyperwatch.scoring.types import ModelSettings
from hyperwatch_connectors.files import read_file

ANALYSTS = {"none": None} | {
    choice: Habits(budget=sys.maxsize, every=100, delay=200, choice=choice)
    for choice in ("random", "top")
}


def measure(path: Path, truth: str, seeds: int) -> pd.Series:
    chunks, rows = list(read_file(path, truth=truth)), []
    for verdicts, habits in ANALYSTS.items():
        for seed in range(seeds):
            player = Player(Config(model=ModelSettings(seed=seed)), path.name, habits)
            for chunk in chunks:
                for _ in player.play(chunk):
                    pass
            measures = player.measures()
            rows.append((verdicts, measures.average_precision, measures.relative_cost))
    table = pd.DataFrame(rows, columns=["verdicts", "AP", "cost"])
    return table.groupby("verdicts", sort=False).mean().unstack()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--truth", default="label")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    table = pd.DataFrame({path.stem: measure(path, args.truth, args.seeds) for path in args.files})
    print(table.assign(mean=table.mean(axis=1)).T.round(2).to_string())


if __name__ == "__main__":
    main()
