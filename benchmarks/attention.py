"""How many alert records a true incident costs, on files that have a column `label`.

    python benchmarks/attention.py FILE...

An incident is a run of anomalous events, with those that follow within 100 events. It is `found`
if one of its events is flagged, and `told` if an `open` or an `update` is written during it.
The last line gives the CPU time that episodes add when every event is flagged.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from hyperwatch.backtest.player import Player
from hyperwatch.config import Config
from hyperwatch.pipeline import Pipeline
from hyperwatch.scoring.types import Costs
from hyperwatch_connectors.events import Events, event_keys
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


def flood(costs: Costs, count: int = 100_000) -> float:
    """Return the CPU microseconds per event while one field in 40 is far off."""
    rows = np.arange(count + 2000)
    numbers = np.random.default_rng(0).normal(size=(len(rows), 40))
    numbers[2000:, 0] += 30
    events = Events(event_keys(rows), rows * 10**6, tuple(map(str, range(40))), numbers)
    pipeline = Pipeline(Config(costs), "flood:0")
    pipeline.process(events[:2000])
    started = time.process_time()
    for start in range(2000, len(rows), 2000):
        pipeline.process(events[start : start + 2000])
    return (time.process_time() - started) / count * 1e6


def main() -> None:
    table = pd.DataFrame({Path(name).stem: replay(Path(name)) for name in sys.argv[1:]}).T
    table.loc["all"] = table.sum()
    table["records per incident"] = (table["records"] / table["incidents"]).round(1)
    print(table.to_string())
    always, never = Costs(miss=1e12, false_alarm=1e-12), Costs(miss=1e-12, false_alarm=1e12)
    loud, quiet = (min(flood(costs) for _ in range(3)) for costs in (always, never))
    print(f"flood: {loud:.1f} us an event if all are flagged, {quiet:.1f} us if none is")


if __name__ == "__main__":
    main()
