"""A backtest's outcome as lines of plain text."""

import math
from collections import Counter

from hyperwatch.config.model import Costs
from hyperwatch.engine.monitoring.roster import WARM_UP_ROWS
from hyperwatch.text import printable
from hyperwatch.tools.backtest.player import Player
from hyperwatch.tools.inspection.sample import file_sampler
from hyperwatch_connectors.errors import quoted
from hyperwatch_connectors.files import Files
from hyperwatch_connectors.files.proposal import propose
from hyperwatch_connectors.fitting import Sample, by_fitting_preset, mend_for
from hyperwatch_connectors.settings import InputSettings
from hyperwatch_models.stream.model import WARM_UP


def count_rows(player: Player) -> dict[str, str]:
    """Account for every record of the file."""
    costs, threshold = player.pipeline.config.costs, player.pipeline.episodes.threshold
    unscored = player.events - player.warm_up - player.scored
    stats = player.pipeline.stats()
    no_room = {"events with no room": "unwatched_events", "values with no room": "ignored_values"}
    rows = {
        "events": f"{player.events:,}",
        "in warm-up": f"{player.warm_up:,}",
        **({"without a score": f"{unscored:,}"} if unscored else {}),
        **{row: f"{stats[name]:,}" for row, name in no_room.items() if stats[name]},
        "rejected": itemised(player.rejects),
        **({"other records": itemised(player.skipped)} if player.skipped else {}),
        "flagged": f"{player.flagged:,}",
        **({"bar at the end": f"{threshold:.3f}"} if costs.f_beta else {}),
        "episodes": f"{player.records['open']:,}",
        **({"muted": itemised(player.mute_hits)} if player.mute_hits else {}),
        **({"episodes held back": f"{player.held_back:,}"} if player.held_back else {}),
        "alert records": f"{player.records.total():,}",
    }
    has_verdicts = player.analyst or player.on_call or player.verdicts
    return rows | ({"verdicts": f"{player.verdicts:,}"} if has_verdicts else {})


def remarks(player: Player) -> list[str]:
    """Say what would otherwise mislead a reader of the counts."""
    said = warnings(player)
    if player.files > 1:
        said.append(f"Alert ids count the events of {player.files:,} files in order of time.")
    elif player.was_sorted and not player.files:
        said.append("The rows were sorted by time; alert ids count them in that order.")
    return said


def warnings(player: Player) -> list[str]:
    """The remarks that may call for a mend."""
    said = list(map(printable, player.notes))
    if player.events and not player.is_timed:
        said.append(
            "No time was found, so episodes are grouped by count and alert records are dated 1970. "
            "If a column holds the time, name it in input.time, and if need be set "
            "input.time_format."
        )
    return said


def why_unscored(player: Player, files: Files) -> str:
    """Say why a replay scored nothing, and the likely mend."""
    if player.events:
        return (
            f"no event of {files.name} was scored: it ended while the model was still warming up, "
            f"which takes {WARM_UP:,} events, or {1 + WARM_UP_ROWS} whole rows of a machine's "
            "tags. Give a longer stretch, or several files at once"
        )
    if not (player.rejects or player.skipped):
        return f"no event of {files.name} was scored: it holds no records"
    sample = Sample(player.pipeline.config.input, [], player.first_rejects, player.skipped)
    mend = printable(mend_for(sample, file_sampler(files)))
    return f"no record of {files.name} gave an event. {mend.removesuffix('.')}"


def aim(costs: Costs) -> str:
    """Say in a sentence what the flags go by."""
    miss = " to ".join(f"{end:,.12g}" for end in dict.fromkeys(costs.miss_ends))
    said = f"A miss costs {miss} and a false alarm {costs.false_alarm:,.12g}"
    return (
        f"{said}, but the flags aim at the best F{costs.f_beta:g}." if costs.f_beta else f"{said}."
    )


def feed_hint(files: Files, settings: InputSettings) -> str:
    """Name the preset that files plainly fit, or the columns whose roles would be missed."""
    quick = file_sampler(files, 1000)  # Every preset is tried on it.
    if not settings.feed and (sample := by_fitting_preset(quick, settings)):
        return f"This file fits --feed {sample.settings.feed}, but is read without it."
    if proposed := propose(files, file_sampler(files)(settings)):
        keys = ", ".join(f"{key} = {quoted(value)}" for key, value in proposed.items())
        return f"This file seems to need {keys} under [input], but is read without."
    return ""


def itemised(counts: Counter[str]) -> str:
    """A total, and its parts in brackets."""
    parts = ", ".join(f"{count:,} {printable(name)}" for name, count in counts.most_common())
    return f"{counts.total():,}" + (f" ({parts})" if parts else "")


def measure_rows(player: Player) -> dict[str, str]:
    """Name and round each measure."""
    measures, beta = player.measures(), player.pipeline.config.costs.f_beta
    low, high = measures.cost_ends
    return {
        "judged events": f"{measures.judged:,}",
        "anomalous": f"{measures.anomalous:,}",
        "misses": f"{measures.misses:,}",
        "false alarms": f"{measures.false_alarms:,}",
        "average precision": _rounded(measures.average_precision),
        "ROC AUC": _rounded(measures.roc_auc),
        "precision": _rounded(measures.precision),
        "recall": _rounded(measures.recall),
        "F1": _rounded(measures.f1),
        **({f"F{beta:g}": _rounded(measures.f_beta)} if beta else {}),
        "false-alarm rate": _rounded(measures.false_alarm_rate, 4),
        "cost": f"{measures.cost:,.12g}",
        **({"cost at the ends": f"{low:,.12g} to {high:,.12g}"} if low < high else {}),
        "relative cost": _rounded(measures.relative_cost),
    }


def _rounded(value: float, places: int = 3) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{places}f}"
