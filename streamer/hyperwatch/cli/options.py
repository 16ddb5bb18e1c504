"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from hyperwatch_connectors.feeds import PRESETS

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings, in TOML.")
]
MissCost = Annotated[
    float | None, typer.Option(help="The cost of missing an anomalous event (costs.miss).")
]
FalseAlarmCost = Annotated[
    float | None, typer.Option(help="The cost of flagging a normal event (costs.false_alarm).")
]
FeedName = Annotated[
    str | None,
    typer.Option(
        "--feed", metavar="NAME", help=f"{', '.join(PRESETS)}, or a feed file (input.feed)."
    ),
]
