"""`hyperwatch replay`."""

import itertools
import os
import re
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hyperwatch.cli.options import (
    ConfigFile,
    FalseAlarmCost,
    FBeta,
    FeedName,
    MissCost,
    OutputFormat,
    cost_flags,
)
from hyperwatch.errors import ConfigError, OutputError

if TYPE_CHECKING:
    from hyperwatch.config.output import Format
    from hyperwatch.engine.episodes.records import Alert
    from hyperwatch.tools.backtest.player import Player

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


class Choice(StrEnum):
    TOP = "top"
    RANDOM = "random"


def replay(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="CSV, JSON, xlsx, Parquet or logs, or folders of them."
        ),
    ],
    feed: FeedName = None,
    config: ConfigFile = None,
    truth: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Hide this column, and measure against it."),
    ] = None,
    incidents: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Measure against this table of entity, start and end."),
    ] = None,
    answer_after: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Answer each page from --incidents this much later, such as 1h."
        ),
    ] = None,
    scores: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Write id,score,probability,alert for each event."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with charts.")
    ] = None,
    save_model: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Save the model, for `run --model`.")
    ] = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Teach the verdicts that `console` kept.")
    ] = None,
    output_format: OutputFormat = None,
    miss_cost: MissCost = None,
    false_alarm_cost: FalseAlarmCost = None,
    f_beta: FBeta = None,
    seed: Annotated[int | None, typer.Option(help="Of the model and the analyst.")] = None,
    label_budget: Annotated[
        int, typer.Option(min=0, help="Simulate an analyst who gives at most this many verdicts.")
    ] = 0,
    label_every: Annotated[
        int, typer.Option(min=1, help="The analyst reviews one event in this many.")
    ] = 100,
    label_delay: Annotated[
        int, typer.Option(min=0, help="A verdict arrives this many events late.")
    ] = 200,
    label_choice: Annotated[
        Choice, typer.Option(help="Review the event with the top score, or a random one.")
    ] = Choice.TOP,
) -> None:
    """Backtest on files. Alerts go to stdout as JSON Lines, and a summary to stderr."""
    from hyperwatch.cli.progress import progress_bar
    from hyperwatch.config import load_config
    from hyperwatch.engine import saved_model
    from hyperwatch.engine.ids import file_source
    from hyperwatch.tools.backtest.analyst import Habits
    from hyperwatch.tools.backtest.incident_file import read_incidents
    from hyperwatch.tools.backtest.inputs import find_files
    from hyperwatch.tools.backtest.player import Player
    from hyperwatch.tools.backtest.scores import HEADER, write_scores
    from hyperwatch.tools.backtest.summary import feed_hint, why_unscored
    from hyperwatch.tools.backtest.verdict_file import verdicts_for
    from hyperwatch.tools.output import create, writing
    from hyperwatch.tools.report.page import Report
    from hyperwatch_connectors.files import read_files

    costs = cost_flags(miss_cost, false_alarm_cost, f_beta)
    flags = {"model.seed": seed, "input.feed": feed}
    written = {"output.format": output_format and output_format.value}
    settings = load_config(config, {**costs, **flags, **written})
    if label_budget and truth is None:
        raise ConfigError("--label-budget needs --truth COLUMN, which holds the answers")
    if not label_budget and (label_every, label_delay, label_choice) != (100, 200, Choice.TOP):
        raise ConfigError("the analyst gives no verdicts without --label-budget N")
    if answer_after is not None and incidents is None:
        raise ConfigError("--answer-after needs --incidents FILE, which holds the answers")
    delay_ns = None if answer_after is None else _delay_ns(answer_after)
    known = read_incidents(incidents, settings.input) if incidents else None
    outputs = {"--scores": scores, "--report": report, "--save-model": save_model}
    files = find_files(paths, incidents)
    inputs = [*(member.path for member in files.members), config, verdicts, incidents]
    _check_outputs(outputs, inputs)
    given = verdicts_for(verdicts, files) if verdicts else ()

    chunks = read_files(files, truth=truth, settings=settings.input)
    first = list(itertools.islice(chunks, 1))  # A file that is refused leaves old scores alone.
    if hint := feed_hint(files, settings.input):
        print(hint, file=sys.stderr)
    habits = Habits(label_budget, label_every, label_delay, label_choice.value)
    with ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Replaying"))
        source = file_source(files.source)
        player = Player(settings, source, habits if label_budget else None, given, known, delay_ns)
        page = Report(player, truth) if report else None
        scores_file = stack.enter_context(create(scores)) if scores else None
        if scores_file:
            scores_file.write(HEADER)
        for chunk in itertools.chain(first, chunks):
            steps = list(player.play(chunk))
            for events, out in steps:
                _print_alerts(out.alerts, settings.output.format)
                if scores_file:
                    write_scores(scores_file, events, out)
            if page:
                page.add(chunk, steps)
            advance(chunk.progress)
        _print_alerts(closing := player.finish(), settings.output.format)
    _print_summary(player, measured=truth is not None)
    if player.events and report and page:
        page.tally.add_alerts(closing)
        if player.trial:
            with progress_bar("Running the baseline") as advance:
                page.assess(read_files(files, truth=truth, settings=settings.input), advance)
        html = page.html().encode()
        with create(report) as file:
            file.write(html)
    if player.events and save_model:
        with writing(save_model):
            saved_model.save_model(save_model, player.pipeline)
    if not player.scored:
        typer.echo(f"hyperwatch: {why_unscored(player, files)}", err=True)
        raise typer.Exit(1)


def _delay_ns(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise ConfigError(f"--answer-after is {text!r}, not a time such as 90s, 20m, 1h or 2d")
    return round(float(match[1]) * _SECONDS[match[2]] * 1e9)


def _check_outputs(outputs: dict[str, Path | None], inputs: list[Path | None]) -> None:
    """Refuse now what would lose a file, or fail after a long replay."""
    named: dict[Path, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.exists() and any(other and path.samefile(other) for other in inputs):
            raise ConfigError(f"{flag} would overwrite the input {path}: name another file")
        if (first := named.setdefault(path.resolve(), flag)) != flag:
            raise ConfigError(f"{first} and {flag} both name {path}")
        if path.is_dir():
            raise ConfigError(f"{path}: Is a directory; {flag} takes a file's name")
        if not path.parent.is_dir():
            raise OutputError(f"cannot write {path}: No such file or directory")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OutputError(f"cannot write {path}: Permission denied")


def _print_alerts(alerts: "list[Alert]", format: "Format") -> None:
    from hyperwatch.engine.episodes.ocsf import ENCODERS

    for alert in alerts:
        print(ENCODERS[format](alert).decode(), flush=True)


def _print_summary(player: "Player", measured: bool) -> None:
    from hyperwatch.tools.backtest.incident_summary import incident_remarks, incident_rows
    from hyperwatch.tools.backtest.summary import count_rows, measure_rows, remarks

    rows = count_rows(player) | (measure_rows(player) if measured else {})
    said = remarks(player)
    if trial := player.trial:
        outcome = trial.outcome()
        rows |= incident_rows(outcome, trial.timelines)
        said += incident_remarks(outcome, trial.timelines)
    lines = [f"{name:<18} {value}" for name, value in rows.items()]
    lines += [f"Rejected row {reject.position}: {reject.detail}" for reject in player.first_rejects]
    print(*lines, *said, sep="\n", file=sys.stderr)
