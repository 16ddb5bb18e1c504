"""Prints the schema of all that is stored: `python -m tests.formats.schema`."""

import dataclasses
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from hyperwatch.engine.detector import DetectorState
from hyperwatch.engine.episodes.records import Alert
from hyperwatch.engine.episodes.state import AnyEpisode
from hyperwatch.engine.episodes.state.source import Followed, Notes, Progress
from hyperwatch.engine.episodes.trends import TrendPiece
from hyperwatch.engine.pipeline import PipelineState
from hyperwatch.engine.state import FORMAT
from hyperwatch.engine.state.archive import Manifest
from hyperwatch.engine.verdicts import StoredVerdict
from hyperwatch.runtime.daemon.births import Births
from hyperwatch.runtime.daemon.journal import Copied, Head, Note
from hyperwatch.runtime.daemon.outbox import Received
from hyperwatch.runtime.delivery.cursor import DeliveryNote
from hyperwatch.tools.backtest.verdict_file import Given
from hyperwatch_models.network import duplicates
from hyperwatch_models.network import state as network
from hyperwatch_models.shapes import layout_of
from hyperwatch_models.signals import peers, state

ROOTS = {
    "The manifest of a snapshot": Manifest,
    "The facts of Detector.save": DetectorState,
    "The facts of a daemon's snapshot, and of --save-model": PipelineState,
    "The journal: head": Head,
    "The journal: copied/PARTITION": Copied,
    "The journal: snapshot/SLOT/births": Births,
    "The journal: part/progress": Progress,
    "The journal: part/notes": Notes,
    "The journal: part/episode/N": AnyEpisode,
    "The journal: part/trend/N": Followed,
    "The journal: request/NAME, in MessagePack": Received,
    "Beside the daemon's offsets": Note,
    "Beside delivery's offsets": DeliveryNote,
    "The verdict topic": StoredVerdict,
    "A line of a verdict file": Given,
    "The alert topic, which is read again for verdicts": Alert,
    "The trend topic": TrendPiece,
}
RECORDS = {
    name: value
    for module in (state, peers, network, duplicates)
    for name, value in vars(module).items()
    if isinstance(value, np.dtype)
}


def describe(roots=ROOTS):
    """Return the roots, and then each type that they hold, with the names that are stored."""
    found = []
    lines = [f"Format {FORMAT}. A field marked ? may be left out.", ""]
    lines += [f"{what}: {_spell(hint, found)}" for what, hint in roots.items()]
    for kind in found:  # It grows meanwhile.
        lines += ["", *_definition(kind, found)]
    return "\n".join(lines) + "\n"


def _definition(kind, found):
    if isinstance(kind, str):
        yield f"{kind}, a record"
        for name in RECORDS[kind].names:
            field = RECORDS[kind][name]
            yield f"    {name}: {field.base}{list(field.shape) or ''}"
        return
    hints, title = get_type_hints(kind, include_extras=True), _name(kind)
    if issubclass(kind, msgspec.Struct):
        config = kind.__struct_config__
        title += f", with type = {config.tag!r}" * bool(config.tag)
        title += ", as an array" * config.array_like
        fields = [(f.name, f.encode_name, f.required) for f in msgspec.structs.fields(kind)]
    elif dataclasses.is_dataclass(kind):
        fields = [
            (f.name, f.name, f.default is f.default_factory) for f in dataclasses.fields(kind)
        ]
    else:
        title, fields = f"{title}, as an array", [(name, name, True) for name in kind._fields]
    yield title
    for name, stored, is_required in fields:
        yield f"    {stored}{'' if is_required else '?'}: {_spell(hints[name], found)}"


def _spell(hint, found):
    origin, parts = get_origin(hint), get_args(hint)
    if layout := layout_of(hint):
        return f"{_element(layout.dtype, found)}[{', '.join(map(str, layout.axes))}]"
    if origin is Annotated:
        return _spell(parts[0], found)
    if origin is Literal:
        return " | ".join(map(repr, parts))
    if origin in (Union, UnionType):
        return " | ".join(_spell(part, found) for part in parts)
    if origin is not None:
        assert origin in (list, dict, tuple, set), f"{hint} does not state its axes"
        return f"{origin.__name__}[{', '.join(_spell(part, found) for part in parts)}]"
    if hint in (..., None, NoneType):
        return "..." if hint is ... else "None"
    if dataclasses.is_dataclass(hint) or issubclass(hint, msgspec.Struct | tuple):
        found += [hint] * (hint not in found)
        assert [_name(kind) for kind in found].count(_name(hint)) == 1, f"two are named as {hint}"
    return _name(hint)


def _element(dtype, found):
    if dtype.names is None:
        return dtype
    (name,) = (name for name, record in RECORDS.items() if record is dtype)
    found += [name] * (name not in found)
    return name


def _name(kind):
    return kind if isinstance(kind, str) else kind.__name__.lstrip("_")


if __name__ == "__main__":
    print(describe(), end="")
