"""`hyperwatch hunt`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from hyperwatch.cli.options import ConfigFile, FeedName
from hyperwatch.errors import ConfigError, InputError
from hyperwatch.text import listed, printable
from hyperwatch.tools.hunting.methods import DEFAULT, Method
from hyperwatch_connectors.errors import quoted

if TYPE_CHECKING:
    from hyperwatch.tools.hunting.graph import HostGraph
    from hyperwatch_connectors.settings import InputSettings

_MISSING_SHOWN = 10


class HuntCommand(TyperCommand):
    """Lets `--known` take every word up to the next option, but for the names of files."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        is_listing = False
        for word in args:
            if word.startswith("-"):
                is_listing = word.partition("=")[0] == "--known"
            elif is_listing and spread[-1] != "--known" and not _is_file(word):
                spread.append("--known")
            spread.append(word)
        return super().parse_args(ctx, spread)


def _is_file(word: str) -> bool:
    return os.path.isfile(word)  # noqa: PTH113 (Path.is_file raises on a very long word)


def hunt(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Flow logs or tables."),
    ],
    known: Annotated[
        list[str], typer.Option(metavar="HOST...", help="Hosts that are known to be bad.")
    ],
    method: Annotated[Method, typer.Option(help="How to rank.", case_sensitive=False)] = DEFAULT,
    top: Annotated[int, typer.Option(min=0, help="Hosts to print; 0 prints all.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
    source: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the host that began a flow.")
    ] = None,
    destination: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the other host.")
    ] = None,
    feed: FeedName = None,
    config: ConfigFile = None,
    seed: Annotated[int | None, typer.Option(help="Of the random walks (model.seed).")] = None,
) -> None:
    """Rank a flow log's hosts by their likeness to known bad ones."""
    import msgspec
    import numpy as np

    from hyperwatch.cli.progress import progress_bar
    from hyperwatch.config import load_config
    from hyperwatch.tools.hunting.hosts import host_name
    from hyperwatch.tools.hunting.leads import leads, table
    from hyperwatch.tools.hunting.ranking import resemblance

    settings = load_config(config, {"model.seed": seed, "input.feed": feed})
    words = [word for given in known for word in given.replace(",", " ").split()]
    names = list(dict.fromkeys(filter(None, map(host_name, words))))
    if not names:
        raise ConfigError("--known names no host")
    graph = _read(files, settings.input, source, destination)
    numbers = np.array(_find(graph, names))
    _tell(
        f"Ranking {len(graph.hosts):,} hosts with {graph.peers.nnz // 2:,} links "
        f"by {method}, from {len(numbers):,} known."
    )
    with progress_bar("Ranking") as advance:
        scores = resemblance(graph, numbers, method, settings.model.seed, advance)
    found = leads(graph, numbers, scores, top or None)
    lines = map(msgspec.json.encode, found) if as_json else map(str.encode, table([*found]))
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)  # UTF-8 in any locale.
    sys.stdout.flush()


def _read(
    files: list[Path], settings: "InputSettings", source: str | None, destination: str | None
) -> "HostGraph":
    from hyperwatch.cli.progress import progress_bar
    from hyperwatch.tools.backtest.summary import itemised
    from hyperwatch.tools.hunting.graph import GraphBuilder
    from hyperwatch.tools.hunting.layout import find_layout

    builder, flows = GraphBuilder(), 0
    for path in files:
        layout = find_layout(path, settings, source, destination)
        with progress_bar("Reading") as advance:
            account = builder.read(path, settings, layout, advance)
        flows += account.flows
        left_out = f" Left out: {itemised(account.left_out)}." if account.left_out else ""
        _tell(f"{path}: {account.flows:,} flows, read by {layout.description}.{left_out}")
        for reject in account.first_rejects:
            _tell(f"Rejected row {reject.position}: {reject.detail}")
    if not flows:
        raise InputError("no flow between two hosts could be read")
    return builder.graph()


def _find(graph: "HostGraph", names: list[str]) -> list[int]:
    """Go on without the known hosts that are absent, since a list of indicators is rarely exact."""
    found = sorted(graph.numbers[name] for name in names if name in graph.numbers)
    missing = [name for name in names if name not in graph.numbers]
    absent = listed(list(map(quoted, missing)), _MISSING_SHOWN)
    if not found:
        examples = " and ".join(
            quoted(graph.hosts[host]) for host in (-graph.degrees).argsort()[:2]
        )
        raise InputError(
            f"no known host is in the log: {absent}. Its hosts are named like {examples}"
        )
    if len(found) == len(graph.hosts):
        raise InputError("every host of the log is among --known, so none is left to rank")
    if missing:
        _tell(f"Not in the log, and so not used: {absent}.")
    return found


def _tell(line: str) -> None:
    print(printable(line), file=sys.stderr)
