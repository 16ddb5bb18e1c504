"""The `[input]` section of the config: what cannot be told from the data itself."""

from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from hyperwatch_connectors.feeds import load_feed


class InputSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    feed: str = ""
    """A preset's name, or the path of a feed file. By default, fields are recognised."""
    timezone: str = "UTC"
    """The zone of times that name none, such as "Europe/Berlin"."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read 01/02/2024."""
    time_unit: Literal["s", "ms", "us", "ns", "spreadsheet-days"] | None = None
    """The unit of times that are numbers. By default the size of each number settles it."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file. By default the file's own numbers settle it."""
    encoding: str = "utf-8"
    """The encoding of a CSV file."""
    registry: str = ""
    """The address of a Confluent schema registry, for Avro."""
    registry_properties: dict[str, str] = {}
    """Its client's, under their own names. A value may be `${env:NAME}` or `${file:PATH}`."""

    def __repr__(self) -> str:
        return f"InputSettings(feed={self.feed!r}, ...)"  # the registry's may hold secrets

    def __post_init__(self) -> None:
        load_feed(self.feed)
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"input.timezone is {self.timezone!r}, not a zone such as 'Europe/Berlin'"
            ) from None
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"input.encoding is {self.encoding!r}, not an encoding such as 'cp1252'"
            ) from None
