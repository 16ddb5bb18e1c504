"""Feeds: data that says how records are framed and what role each field has."""

import difflib
import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

from hyperwatch_connectors.feeds.feed import Feed

__all__ = ["PRESETS", "Feed", "FeedError", "feed_beside", "feed_text", "load_feed"]

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}


class FeedError(ValueError):
    """A feed cannot be used. The message names it and the cause."""


def feed_beside(config: Path, name: str) -> str:
    """A feed as a config file names it: a path there begins at that file's folder."""
    return name if not name or name.lower() in PRESETS else str(config.absolute().parent / name)


def feed_text(name: str) -> str:
    """The TOML of a preset or a feed file."""
    return PRESETS.get(name.lower(), Path(name)).read_text(encoding="utf-8-sig")


@cache  # A running daemon keeps the feed with which it began.
def load_feed(name: str) -> Feed:
    """The preset of this name or the feed file at this path; for "", the feed with no roles."""
    if not name:
        return Feed()
    try:
        return msgspec.convert(tomllib.loads(feed_text(name)), Feed)
    except OSError as error:
        raise FeedError(
            f"the feed {name!r} is not a preset ({', '.join(PRESETS)}) "
            f"or a feed file ({error.strerror})"
        ) from None
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`")
        if unknown := re.search("unknown field `(.*?)`", cause):
            close = difflib.get_close_matches(unknown[1], Feed.__struct_fields__, n=1)
            cause += f"; did you mean {close[0]}?" if close and close != [unknown[1]] else ""
        raise FeedError(f"the feed file {name}: {cause}") from None
    except (ValueError, RecursionError) as error:
        raise FeedError(f"the feed file {name} is not TOML in UTF-8: {error}") from None
