"""Incidents paged and false pages at recorded sites, as `replay --incidents` measures them.

    python -m benchmarks.sites FOLDER [--only water solar] [--seeds 0 1 2] [--verdicts]

A site is a folder with `incidents.csv` and recordings, each of which is one replay. The column
`file` says to which recording an incident belongs. A `.log` is read as Zeek's and any other file as
a historian's, unless the site has a `hyperwatch.toml`. Figures are means over the seeds, and
`false_a_week` is for each machine or host.
"""

import argparse
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.metrics import average_precision_score

from hyperwatch.config import Config, load_config
from hyperwatch.engine.ids import file_source
from hyperwatch.errors import InputError
from hyperwatch.tools.backtest.incident_file import read_incidents
from hyperwatch.tools.backtest.incident_measures import Outcome
from hyperwatch.tools.backtest.incidents import SECOND, Incident
from hyperwatch.tools.backtest.inputs import find_files
from hyperwatch.tools.backtest.player import Player
from hyperwatch.tools.backtest.trial import Trial
from hyperwatch_connectors.files import read_file
from hyperwatch_models.stream.parameters import DEFAULTS, Parameters

INCIDENTS, SETTINGS = "incidents.csv", "hyperwatch.toml"
ANSWER_AFTER = 3600 * SECOND


@dataclass(frozen=True)
class Recording:
    path: Path
    incidents: list[Incident]

    def config(self, overrides: Mapping[str, object] | None = None) -> Config:
        """Return its site's settings. `overrides` are as in `{"model.seed": 1}`."""
        if (own := self.path.parent / SETTINGS).exists():
            return load_config(own, overrides or {})
        feed = "zeek" if ".log" in self.path.suffixes else "historian"
        return load_config(None, {"input.feed": feed, **(overrides or {})})


def find_sites(folder: Path, only: Sequence[str] = ("",)) -> list[Path]:
    """Return the sites in a folder, or the one that it is, whose names hold any of `only`."""
    sites = [
        path.parent for path in sorted([*folder.glob(f"*/{INCIDENTS}"), *folder.glob(INCIDENTS)])
    ]
    return [site for site in sites if any(part in site.resolve().name for part in only)]


def recordings(site: Path) -> list[Recording]:
    table = site / INCIDENTS
    members = find_files([site], table).members
    incidents = read_incidents(table, Recording(members[0].path, []).config().input)
    if lost := {one.file for one in incidents} - {"", *(member.label for member in members)}:
        raise InputError(f"{table} names the file {min(lost)!r}, which is not beside it")
    return [
        Recording(member.path, [one for one in incidents if one.file in ("", member.label)])
        for member in members
    ]


def player_of(
    recording: Recording, config: Config, verdicts: bool = False, parameters: Parameters = DEFAULTS
) -> Player:
    """With `verdicts`, each page is answered an hour later."""
    return Player(
        config,
        file_source(recording.path.name),
        incidents=recording.incidents,
        answer_after_ns=ANSWER_AFTER if verdicts else None,
        parameters=parameters,
    )


def play(recording: Recording, player: Player) -> Trial:
    for chunk in read_file(recording.path, settings=player.pipeline.config.input):
        for _ in player.play(chunk):
            pass
    player.finish()
    assert player.trial
    return player.trial


def measure_site(site: Path, seed: int = 0, verdicts: bool = False) -> Outcome:
    trials = (
        play(one, player_of(one, one.config({"model.seed": seed}), verdicts))
        for one in recordings(site)
    )
    return sum((trial.outcome() for trial in trials), Outcome())


def figures(outcome: Outcome) -> dict[str, float]:
    """Queue AP is the average precision of episodes, in order of their last expected loss."""
    is_true, loss = [true for true, _ in outcome.queue], [loss for _, loss in outcome.queue]
    return {
        "incidents": outcome.incidents,
        "paged": outcome.paged,
        "false": outcome.false_pages,
        "cost": outcome.relative_cost,
        "false_a_week": outcome.false_pages_an_entity_week,
        "alarm_%": 100 * outcome.alarm_share,
        "delay_min": outcome.median_delay / 60,
        "queue_ap": average_precision_score(is_true, loss) if any(is_true) else math.nan,
        "not_judged": len(outcome.unknown) + len(outcome.outside) + len(outcome.in_warm_up),
    }


def table(
    sites: Iterable[Path], seeds: Sequence[int] = (0,), verdicts: bool = False
) -> pd.DataFrame:
    """Return each site's `figures`, as means over the seeds."""
    rows = {
        site.resolve().name: pd.DataFrame(
            [figures(measure_site(site, seed, verdicts)) for seed in seeds]
        ).mean()
        for site in sites
    }
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the sites' names")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--verdicts", action="store_true", help="answer each page an hour later")
    args = parser.parse_args()
    if not (sites := find_sites(args.folder, args.only)):
        parser.error(f"{args.folder} has no such folder with an {INCIDENTS}")
    rows = table(sites, args.seeds, args.verdicts)
    print(rows.round(3).to_string(na_rep="-"))
    print(f"mean cost {rows['cost'].mean():.3f}, mean queue AP {rows['queue_ap'].mean():.3f}")


if __name__ == "__main__":
    main()
