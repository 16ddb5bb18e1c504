"""`hyperwatch compare`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from hyperwatch.cli.options import ConfigFile, FalseAlarmCost, FBeta, FeedName, MissCost, cost_flags
from hyperwatch.errors import ConfigError, InputError


def compare(
    file: Annotated[Path, typer.Argument(help="A table in CSV, JSON, xlsx, Parquet or a log.")],
    truth: Annotated[
        str, typer.Option(metavar="COLUMN", help="The column that says which rows are anomalous.")
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME,...", help="Run these methods. By default, all that suit."),
    ] = None,
    label_share: Annotated[
        float, typer.Option(metavar="SHARE", help="How many of the training labels are shown.")
    ] = 0.3,
    miss_cost: MissCost = None,
    false_alarm_cost: FalseAlarmCost = None,
    f_beta: FBeta = None,
    tune_threshold: Annotated[
        bool,
        typer.Option("--tune-threshold", help="Tune every method's threshold on training rows."),
    ] = False,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="How many splits.")] = 5,
    in_order: Annotated[
        bool, typer.Option("--in-order", help="Test on the last rows, and not on random ones.")
    ] = False,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Hide this column. May be repeated.")
    ] = None,
    csv: Annotated[
        bool, typer.Option("--csv", help="Print every repeat as CSV, and the rest on stderr.")
    ] = False,
    seed: Annotated[int | None, typer.Option(help="Of the splits and the methods.")] = None,
    feed: FeedName = None,
    config: ConfigFile = None,
) -> None:
    """Measure batch methods side by side on a labelled table."""
    from hyperwatch.cli.progress import progress_bar
    from hyperwatch.config import load_config
    from hyperwatch.tools.backtest.summary import feed_hint
    from hyperwatch.tools.comparison import summary
    from hyperwatch.tools.comparison.methods import named
    from hyperwatch.tools.comparison.table import read_table
    from hyperwatch.tools.comparison.trials import Plan, run_trials
    from hyperwatch_connectors.files import Files, read_file

    costs = cost_flags(miss_cost, false_alarm_cost, f_beta)
    settings = load_config(config, {**costs, "model.seed": seed, "input.feed": feed})
    if not 0 < label_share <= 1:
        raise ConfigError(f"--label-share is {label_share:g}, not a share such as 0.1 for 10%")
    chosen = named(method or [])
    plan = Plan(settings.costs, label_share, repeats, settings.model.seed, in_order, tune_threshold)
    flows = settings.input.load_feed().without_records()
    table = read_table(
        read_file(file, truth=truth, settings=settings.input, feed=flows), ignore or []
    )
    if hint := feed_hint(Files.of([file]), settings.input):
        print(hint, file=sys.stderr)
    with progress_bar("Comparing") as advance:
        outcome = run_trials(table, plan, chosen, advance)

    parts = [summary.opening(table, plan, outcome)]
    if outcome.figures and csv:
        print(summary.as_csv(outcome), end="")
    elif outcome.figures:
        parts += [summary.ranking(plan, outcome), summary.legend(plan)]
    parts.append("\n".join(summary.remarks(table, plan, outcome)))
    print(*filter(None, parts), sep="\n\n", file=sys.stderr if csv else sys.stdout)
    if not outcome.figures or (chosen and outcome.left_out):
        name, reason = next(iter(outcome.left_out.items()))
        raise InputError(f"{name} could not run: {reason}")
