"""The files that a command is given, without those that hyperwatch wrote beside them."""

import re
from collections.abc import Sequence
from pathlib import Path

from hyperwatch_connectors.errors import ReadError
from hyperwatch_connectors.files import Files
from hyperwatch_connectors.files.reading import head_of

_OUTPUTS = {
    "alerts": rb'\{\s*"@timestamp".*"dataset":\s*"hyperwatch\.alerts"',
    "alerts in OCSF": rb'\{\s*"category_uid".*"vendor_name":\s*"hyperwatch"',
    "verdicts": rb'\{\s*"after":\s*-?\d+,\s*"stored"',
    "scores": rb"id(.)score\1probability\1alert\s",
    "report": rb"<!doctype html>.*<title>Replay of ",
    "model": rb"HYPERWATCH",
    "summary": rb"([^\n]*\n){0,3}events {13}\d",
    "comparison": rb"method,repeat,|rows +[\d,]+ \(\d",
    "leads": rb'\{"rank":1,"host":',
}


def find_files(paths: Sequence[Path], incidents: Path | None = None) -> Files:
    """The table of `incidents` may lie in a folder of recordings, and is none of them."""
    return Files.of(
        paths, lambda path: bool(incidents and path.samefile(incidents)) or _is_ours(path)
    )


def _is_ours(path: Path) -> bool:
    """Outputs come under any name, so they are told by how they begin. TOML is settings."""
    try:
        head = head_of(path).lstrip()
    except ReadError:
        return False
    return path.suffix == ".toml" or any(re.match(p, head, re.DOTALL) for p in _OUTPUTS.values())
