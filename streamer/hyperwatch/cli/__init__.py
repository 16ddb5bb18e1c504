"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from hyperwatch.errors import HyperwatchError

app = typer.Typer(
    help="Streaming anomaly detection that learns from analysts' verdicts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    """Run a command. An error that a user can mend becomes one line and exit status 1."""
    try:
        app()
    except (HyperwatchError, OSError) as error:
        sys.exit(f"hyperwatch: {error}")
