"""A backtest's outcome as lines of plain text."""

import math
from collections import Counter

from hyperwatch.backtest.measures import Measures
from hyperwatch.backtest.player import Player


def count_rows(player: Player) -> dict[str, str]:
    """Account for every record of the file."""
    unscored = player.events - player.warm_up - player.scored
    rows = {
        "events": f"{player.events:,}",
        "in warm-up": f"{player.warm_up:,}",
        **({"without a score": f"{unscored:,}"} if unscored else {}),
        "rejected": itemised(player.rejects),
        **({"other records": itemised(player.skipped)} if player.skipped else {}),
        "flagged": f"{player.flagged:,}",
        "episodes": f"{player.records['open']:,}",
        **({"muted": itemised(player.mute_hits)} if player.mute_hits else {}),
        **({"episodes held back": f"{player.held_back:,}"} if player.held_back else {}),
        "alert records": f"{player.records.total():,}",
    }
    return rows | (
        {"verdicts": f"{player.verdicts:,}"} if player.analyst or player.verdicts else {}
    )


def itemised(counts: Counter[str]) -> str:
    """A total, and its parts in brackets."""
    parts = ", ".join(f"{count:,} {printable(name)}" for name, count in counts.most_common())
    return f"{counts.total():,}" + (f" ({parts})" if parts else "")


def printable(text: str) -> str:
    """Users' text with nothing that a terminal would act on."""
    return text if text.isprintable() else repr(text)[1:-1]


def measure_rows(measures: Measures) -> dict[str, str]:
    """Name and round each measure."""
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
        "false-alarm rate": _rounded(measures.false_alarm_rate, 4),
        "cost": f"{measures.cost:,.12g}",
        "relative cost": _rounded(measures.relative_cost),
    }


def _rounded(value: float, places: int = 3) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{places}f}"
