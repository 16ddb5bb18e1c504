"""The metrics of one payload as readings, by what a birth has declared."""

from collections.abc import Container, Iterable, Sequence
from typing import Any

from hyperwatch_connectors.events import ABSENT, QUALITY
from hyperwatch_connectors.framings.sparkplug.births import Birth
from hyperwatch_connectors.records import MAX_NAME

Reading = tuple[int, str, Any]
"""A time in milliseconds or 0, a name, and a value."""

_SIGN_BITS = {1: 1 << 7, 2: 1 << 15, 3: 1 << 31, 4: 1 << 63}
"""Of the datatypes Int8 to Int64, which travel in unsigned fields."""
_NO_READINGS = frozenset((13, *range(16, 35)))
"""DateTime, and from DataSet on: bytes, files, templates as a whole and arrays."""
_PLAIN = frozenset(("float_value", "double_value", "boolean_value"))
_STALE = 500


def declare(birth: Birth, metrics: Iterable[Any], prefix: str = "") -> None:
    """Note the names, aliases and datatypes of a birth's metrics, and of its templates' members."""
    for metric in metrics:
        if not metric.name:
            continue
        if len(name := prefix + _text(metric.name)) > MAX_NAME:
            if metric.HasField("alias"):
                birth.names[metric.alias] = ""
            continue
        is_template = metric.HasField("template_value")
        if is_template and metric.template_value.is_definition:
            continue
        birth.datatypes[name] = metric.datatype
        if metric.HasField("alias"):
            birth.names[metric.alias] = name
        if is_template:
            declare(birth, metric.template_value.metrics, f"{name}/")


def withdrawn(birth: Birth, kept: Container[str]) -> list[Reading]:
    """Return readings which say that a birth's other metrics no longer have a value."""
    names = (name for name, datatype in birth.datatypes.items() if datatype not in _NO_READINGS)
    return [(0, name + QUALITY, ABSENT) for name in names if name not in kept]


class Readings:
    """Each name is a tag's, or `TAG.quality` with a text that says what is wrong."""

    def __init__(self, birth: Birth, metrics: Sequence[Any]) -> None:
        self.live: list[Reading] = []
        self.historical: list[Reading] = []
        self.undeclared = 0
        """How many metrics cannot be read without a birth that was not seen."""
        self.overlong = 0
        self._birth = birth
        self._read(metrics[:], "", 0, self.live)  # A slice is quicker to go through.

    def _read(self, metrics: Iterable[Any], prefix: str, time: int, usual: list[Reading]) -> None:
        names, datatypes = self._birth.names, self._birth.datatypes
        for metric in metrics:
            if name := metric.name:
                name = prefix + (name if type(name) is str else _text(name))
                if len(name) > MAX_NAME:
                    self.overlong += 1
                    continue
            elif not (name := names.get(alias := metric.alias)) or not (
                alias or metric.HasField("alias")
            ):
                if name == "" and metric.HasField("alias"):
                    self.overlong += 1
                else:
                    self.undeclared += 1
                continue
            into = self.historical if metric.is_historical else usual
            field, own = metric.WhichOneof("value"), metric.timestamp or time
            if metric.HasField("properties") and (doubt := _doubt(metric.properties)):
                if (metric.datatype or datatypes.get(name)) not in _NO_READINGS:
                    into.append((own, name + QUALITY, doubt))
            elif metric.is_null:
                if (metric.datatype or datatypes.get(name)) not in _NO_READINGS:
                    into.append((own, name + QUALITY, ABSENT))
            elif field in _PLAIN:
                into.append((own, name, getattr(metric, field)))
            elif field == "int_value" or field == "long_value":
                datatype, value = metric.datatype or datatypes.get(name), getattr(metric, field)
                if datatype is None:  # Its sign cannot be told.
                    self.undeclared += 1
                elif sign := _SIGN_BITS.get(datatype):
                    into.append((own, name, (value & sign - 1) - (value & sign)))
                elif datatype not in _NO_READINGS:
                    into.append((own, name, value))
            elif field == "string_value":
                into.append((own, name, _text(metric.string_value)))
            elif field == "template_value" and not metric.template_value.is_definition:
                self._read(metric.template_value.metrics, f"{name}/", own, into)


def _doubt(properties: Any) -> str | None:
    """Sparkplug has 0 for bad, 192 for good and 500 for stale. OPC's codes are met with too."""
    for key, held in zip(properties.keys, properties.values, strict=False):
        if key in ("Quality", "quality") and held.WhichOneof("value") in (
            "int_value",
            "long_value",
        ):
            code = held.int_value or held.long_value
            if 192 <= code < 256:
                return None
            is_uncertain = 64 <= code < 128 or 2**30 <= code < 2**31
            return "stale" if code == _STALE else "uncertain" if is_uncertain else "bad"
    return None


def _text(value: str | bytes) -> str:
    """The runtime gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
