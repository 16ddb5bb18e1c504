"""The CPU time that episodes add to that of the scorer: `python benchmarks/attention.py`."""

import time

import numpy as np

from hyperwatch.config import Config
from hyperwatch.config.model import Costs
from hyperwatch.engine.episodes.episodes import Episodes
from hyperwatch.engine.scoring.scorer import Scorer
from hyperwatch_connectors.events import Events, event_keys


def added(costs: Costs, hosts: int, count: int = 100_000) -> tuple[float, float]:
    """Return the CPU microseconds per event in the scorer and in episodes, at 40 fields.

    One field is far off. Episodes export their state after each 1,000 events, as in the daemon.
    """
    rows, random = np.arange(count + 2000), np.random.default_rng(0)
    numbers = random.normal(size=(len(rows), 40))
    numbers[2000:, 0] += 30
    entities = [f"host-{n}" for n in random.integers(hosts, size=len(rows))]
    events = Events(
        event_keys(rows), rows * 10**6, tuple(map(str, range(40))), numbers, {}, entities
    )
    config = Config(costs)
    scorer, episodes = Scorer(config.model), Episodes(config, "flood:0", {}, has_flows=True)
    for scored in scorer.score(events[:2000]):
        episodes.observe(scorer, scored)
    started, own = time.process_time(), 0.0
    for scored in scorer.score(events[2000:]):
        own -= time.process_time()
        episodes.observe(scorer, scored)
        episodes.export()
        own += time.process_time()
    return (time.process_time() - started - own) / count * 1e6, own / count * 1e6


def main() -> None:
    always, never = Costs(miss=1e12, false_alarm=1e-12), Costs(miss=1e-12, false_alarm=1e12)
    for case, costs, hosts in (
        ("no event of 5,000 hosts flagged", never, 5000),
        ("every event of one host flagged", always, 1),
        ("every event of 5,000 hosts flagged", always, 5000),
    ):
        scoring, own = min(added(costs, hosts) for _ in range(2))
        print(f"{case}: {own:.1f} us an event, {own / scoring:.2f} of the scorer's {scoring:.1f}")


if __name__ == "__main__":
    main()
