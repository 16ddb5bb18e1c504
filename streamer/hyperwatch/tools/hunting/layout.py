"""Which fields of a log name the two ends of a flow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from hyperwatch.errors import ConfigError, InputError
from hyperwatch.text import listed
from hyperwatch_connectors.errors import ReadError, quoted
from hyperwatch_connectors.events import Events
from hyperwatch_connectors.feeds import Feed, load_feed
from hyperwatch_connectors.feeds.feed import Field
from hyperwatch_connectors.feeds.names import Index
from hyperwatch_connectors.files import read_file
from hyperwatch_connectors.fitting import flow_presets
from hyperwatch_connectors.settings import InputSettings

SOURCE, DESTINATION = "source.ip", "destination.ip"

_FOR_REPLIES = ("source.port", "destination.port", "failed")
_NO_TIME = ((),)
"""A choice of no fields. The graph has no times, so none of their spellings may stop a hunt."""
_SAMPLE = 10_000
_NAMES_SHOWN = 12

# Best first: a field named `source` may well name the sensor, and not a host.
_USUAL_NAMES = (
    ("source_ip", "destination_ip"),
    ("src_ip", "dst_ip"),
    ("src_ip", "dest_ip"),
    ("id.orig_h", "id.resp_h"),
    ("src_addr", "dst_addr"),
    ("source_address", "destination_address"),
    ("ip.src", "ip.dst"),
    ("ipv4_src_addr", "ipv4_dst_addr"),
    ("client_ip", "server_ip"),
    ("sa", "da"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("source", "target"),
    ("client", "server"),
    ("from", "to"),
)


@dataclass(frozen=True)
class Layout:
    feed: Feed
    """Gives each flow the ids `SOURCE` and `DESTINATION`."""
    description: str


def find_layout(
    path: Path, settings: InputSettings, source: str | None = None, destination: str | None = None
) -> Layout:
    """Go by the named columns, else by the feed, else by a preset that fits, else by usual names.

    With named columns, a feed still decides how records are framed and which are flows.
    """
    if (source is None) != (destination is None):
        raise ConfigError("give both --source and --destination, or neither")
    feed = load_feed(settings.feed)
    if source is not None and destination is not None:
        names = _field_names(path, settings, feed)
        ends = [Index(names).find(name) for name in (source, destination)]
        for name, found in zip((source, destination), ends, strict=True):
            if not found:
                raise InputError(f"{path} has no column {quoted(name)}; {_it_has(names)}")
        if ends[0][0] == ends[1][0]:
            raise ConfigError(f"--source and --destination both name {quoted(ends[0][0])}")
        return _by_columns(feed, ends[0][0], ends[1][0])
    if settings.feed:
        if not feed.role(DESTINATION):
            raise ConfigError(
                f"the feed {settings.feed} has no field {DESTINATION}: add one, name another "
                "feed, or give --source and --destination"
            )
        return Layout(_for_ends(feed), f"the feed {settings.feed}")
    for name in flow_presets():
        preset = _for_ends(load_feed(name))
        with suppress(ReadError):  # If no feed can read the file, the next step says why.
            if any(any(run.ids.get(DESTINATION, ())) for run in _sample(path, settings, preset)):
                return Layout(preset, f"the feed {name}")
    names = _field_names(path, settings, feed)
    index = Index(names)
    for one, other in _USUAL_NAMES:
        if index.find(one) and index.find(other):
            return _by_columns(feed, index.find(one)[0], index.find(other)[0])
    raise InputError(
        f"{path} has no columns that are known to hold the hosts of a flow: "
        f"name them with --source and --destination; {_it_has(names)}"
    )


def _for_ends(feed: Feed) -> Feed:
    """The same feed, reading no more than who began each flow and with whom."""
    needed = (SOURCE, DESTINATION, *(_FOR_REPLIES if feed.one_way else ()))
    names = Index(feed.fields)
    fields = {name: feed.fields[names.find(name)[0]] for name in needed if names.find(name)}
    for end in SOURCE, DESTINATION:
        field = fields.get(end)
        fields[end] = replace(field, role="id") if isinstance(field, Field) else Field("id")
    feed = feed.without_records()
    return replace(feed, time=_NO_TIME, time_plus="", fields=fields, others="ignored")


def _framing_of(feed: Feed) -> Feed:
    return Feed(
        framing=feed.framing,
        unwrap=feed.unwrap,
        columns=feed.columns,
        only=feed.only,
        type=feed.type,
        time=_NO_TIME,
        others="ignored",
    )


def _by_columns(feed: Feed, source: str, destination: str) -> Layout:
    fields = {SOURCE: Field("id", source), DESTINATION: Field("id", destination)}
    description = f"the columns {quoted(source)} and {quoted(destination)}"
    return Layout(replace(_framing_of(feed), fields=fields), description)


def _field_names(path: Path, settings: InputSettings, feed: Feed) -> list[str]:
    everything = replace(_framing_of(feed), only={}, fields={"*": "id"})
    runs = _sample(path, settings, everything)
    if names := list(dict.fromkeys(name for run in runs if len(run) for name in run.ids)):
        return names
    raise InputError(f"{path} holds no record that could be read; `hyperwatch inspect` shows why")


def _sample(path: Path, settings: InputSettings, feed: Feed) -> Iterator[Events]:
    records = 0
    for chunk in read_file(path, settings=settings, sort=False, feed=feed):
        yield chunk.events
        records += len(chunk.events) + len(chunk.rejects) + chunk.skipped.total()
        if records >= _SAMPLE:
            return


def _it_has(names: list[str]) -> str:
    return f"it has {listed(list(map(quoted, names)), _NAMES_SHOWN)}"
