"""How many alert records a true incident costs, on files that have a column `label`.

    python benchmarks/attention.py FILE...

An incident is a run of anomalous events, with those that follow within 100 events. It is `found`
if one of its events is flagged, and `told` if an `open` or an `update` is written during it.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from hyperwatch.backtest.player import Player
from hyperwatch.config import Config
from hyperwatch_connectors.files import read_file

INCIDENT_GAP = 100


def replay(path: Path) -> dict[str, int]:
    player, truth, flags, told = Player(Config(), "file"), [], [], []
    for chunk in read_file(path, truth="label"):
        truth.append(chunk.truth)
        for _, out in player.play(chunk):
            flags.append(out.flagged)
            told += [a.hyperwatch.position for a in out.alerts if a.event.action != "close"]
    player.finish()
    anomalous, flagged = np.flatnonzero(np.concatenate(truth) == 1), np.concatenate(flags)
    anomalous = anomalous[anomalous >= player.events - player.scored]
    incidents = np.split(anomalous, np.flatnonzero(np.diff(anomalous) > INCIDENT_GAP) + 1)
    return {
        "events": player.events,
        "flagged": player.flagged,
        "incidents": len(incidents),
        "found": sum(flagged[rows].any() for rows in incidents),
        "told": sum(np.isin(rows, told).any() for rows in incidents),
        "episodes": player.records["open"],
        "records": player.records.total(),
    }


def main() -> None:
    table = pd.DataFrame({Path(name).stem: replay(Path(name)) for name in sys.argv[1:]}).T
    table.loc["all"] = table.sum()
    table["records per incident"] = (table["records"] / table["incidents"]).round(1)
    print(table.to_string())


if __name__ == "__main__":
    main()
