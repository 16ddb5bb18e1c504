"""A sample in words, as the comments of a config to start from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import msgspec
import numpy as np

from hyperwatch.config.daemon import KafkaSettings
from hyperwatch.config.model import Costs
from hyperwatch.text import printable
from hyperwatch.tools.backtest.summary import itemised
from hyperwatch_connectors.events import ENDS_ROW, NO_TIME
from hyperwatch_connectors.feeds import load_feed
from hyperwatch_connectors.files.order import FILE_ROW
from hyperwatch_connectors.fitting import Sample

_MOST_FIELDS = 200
_SHOWN = 3
_LONGEST = 40


def report(sample: Sample, heading: str, kafka: KafkaSettings | None, costs: Costs) -> str:
    """TOML that `--config` takes. It holds no secret: properties are left out."""
    parts = [heading, *sample.notes], _counts(sample), _fields(sample), _advice(sample, kafka)
    blocks = ["".join(f"# {printable(line)}".rstrip() + "\n" for line in part) for part in parts]
    return "#\n".join(filter(None, blocks)) + _config(sample, kafka, costs)


def _counts(sample: Sample) -> Iterator[str]:
    runs = [events for _, events in sample.runs]
    yield f"events         {sample.events:,}"
    yield f"other records  {itemised(sample.skipped)}"
    yield f"rejected       {itemised(Counter(reject.reason.value for reject in sample.rejects))}"
    yield from (f"               {reject.detail}" for reject in sample.rejects[:_SHOWN])
    times = np.concatenate([np.empty(0, np.int64), *(events.times for events in runs)])
    if len(own := times[times != NO_TIME]):
        lacking = f"; {len(times) - len(own):,} events have none" if len(own) < len(times) else ""
        yield f"time           {_moment(own.min())} to {_moment(own.max())}{lacking}"
    else:
        yield "time           none, so episodes are grouped by count: name its field in input.time"
    for name in "entities", "kinds":
        if counts := Counter(v for events in runs for v in getattr(events, name) or () if v):
            yield f"{name:<15}{len(counts):,}: {_commonest(counts)}"


def _fields(sample: Sample) -> Iterator[str]:
    feed = load_feed(sample.settings.feed)
    numbers: dict[str, list[float]] = defaultdict(list)
    texts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for _, events in sample.runs:
        for name, column in zip(events.names, events.numbers.T, strict=True):
            numbers[name] += column[~np.isnan(column)].tolist()
        for role, columns in ("category", events.texts), ("id", events.ids):
            for name, values in columns.items():
                texts[name, role].update(filter(None, values))
    rows = [
        (name, "counter" if feed.is_counter(name) else "number", len(values), _range(values))
        for name, values in numbers.items()
        if values
    ]
    rows += [
        (name, role, counts.total(), f"{len(counts):,} distinct: {_commonest(counts)}")
        for (name, role), counts in sorted(texts.items(), key=lambda item: item[0][1])
        if counts and name not in (FILE_ROW, ENDS_ROW)
    ]
    if rows:
        width = min(max(len("field"), *(len(row[0]) for row in rows)), _LONGEST) + 2
        yield f"{'field':<{width}}{'role':<10}{'events':>7}  values"
        for name, role, count, shown in rows[:_MOST_FIELDS]:
            yield f"{name + '  ':<{width}}{role:<10}{count:>7,}  {shown}"
        if len(rows) > _MOST_FIELDS:
            yield f"and {len(rows) - _MOST_FIELDS:,} more"
        yield "Ids never reach the model. Nor do times and ignored fields, which are not listed."


def _advice(sample: Sample, kafka: KafkaSettings | None) -> Iterator[str]:
    places: dict[str, set[int]] = defaultdict(set)
    for partition, events in sample.runs:
        for entity in set(events.entities or ()):
            places[entity].add(partition)
    if kafka and (spread := sum(len(partitions) > 1 for partitions in places.values())):
        yield f"{spread:,} of {len(places):,} entities are spread over several partitions, so"
        if sample.settings.load_feed().subject == "hosts":
            yield "`hyperwatch run` will score a copy that it repartitions by address."
        else:
            yield "no model would see all of one."
            yield f"Run `hyperwatch rekey`, and watch {kafka.topic}.keyed instead."
    if not sample.settings.feed:
        yield "All events share one normal. To watch each host or machine, name the entity in a"
        yield "feed file (docs/input.md), or use --feed historian for a column for each tag."


def _config(sample: Sample, kafka: KafkaSettings | None, costs: Costs) -> str:
    settings = sample.settings
    given = {
        key.name: getattr(settings, key.name)
        for key in msgspec.structs.fields(settings)
        if key.name == "timezone" or getattr(settings, key.name) != key.default
    }
    del given["registry_properties"]
    if "@" in settings.registry:  # It holds a password.
        del given["registry"]
    stakes = {key: value for key, value in msgspec.structs.asdict(costs).items() if value}
    sections = {"input": given, "costs": stakes}
    if kafka:
        sections["kafka"] = {"brokers": kafka.brokers, "topic": kafka.topic}
    return "".join(
        f"\n[{section}]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in keys.items())
        for section, keys in sections.items()
    )


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one control character."""
    return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")


def _moment(nanoseconds: int) -> str:
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _range(values: Sequence[float]) -> str:
    return f"{min(values):g} to {max(values):g}, median {sorted(values)[len(values) // 2]:g}"


def _commonest(counts: Counter[str]) -> str:
    return _listed(text for text, _ in counts.most_common(_SHOWN + 1))


def _listed(texts: Iterable[str]) -> str:
    short = [text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..." for text in texts]
    return ", ".join(short[:_SHOWN] + ["..."] * (len(short) > _SHOWN))
