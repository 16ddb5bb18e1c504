"""Checks stored arrays before they reach a kernel, which checks nothing.

A stored dataclass states each array's type and axes, as in `Annotated[Doubles, "rows", "fields"]`.
An array of records gives their type before its axes. An axis is a number or a name. A name has one
size throughout the dataclass that first uses it and in the parts that it holds. A method `check`
may test more, and raises `ValueError`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np


class Layout(NamedTuple):
    dtype: np.dtype[Any]
    axes: tuple[str | int, ...]


def layout_of(hint: Any) -> Layout | None:
    """Return what an annotation says of an array, if it is one."""
    if get_origin(hint) is not Annotated:
        return None
    kind, *axes = get_args(hint)
    if axes and isinstance(axes[0], np.dtype):
        return Layout(axes[0], tuple(axes[1:]))
    scalar = next(_scalars(kind), None)
    return None if scalar is None else Layout(np.dtype(scalar), tuple(axes))


def check(stored: Any, sizes: Mapping[str | int, int] = {}) -> None:
    """Raise `ValueError` unless a dataclass and its parts are as they are annotated."""
    sizes, parts = dict(sizes), []
    for name, layout in _layouts(stored.__class__).items():
        value = getattr(stored, name)
        if layout is None:
            parts += [value] * is_dataclass(value)
            continue
        for axis, size in zip(layout.axes, value.shape, strict=False):
            sizes.setdefault(axis, axis if isinstance(axis, int) else size)
        shape = tuple(sizes.get(axis, axis) for axis in layout.axes)
        if (value.dtype, value.shape) != (layout.dtype, shape):
            where = f"{type(stored).__name__}.{name}"
            raise ValueError(f"{where} is {value.dtype}{value.shape}, not {layout.dtype}{shape}")
    for part in parts:
        check(part, sizes)
    if hasattr(stored, "check"):
        stored.check()


@cache
def _layouts(kind: type) -> dict[str, Layout | None]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: layout_of(hint) for name, hint in hints.items()}


def require(condition: object, what: str) -> None:
    """For `check` methods."""
    if not np.all(np.asarray(condition)):
        raise ValueError(what)


def _scalars(hint: Any) -> Iterator[type]:
    """Yield the `float64` of `NDArray[float64]`, however NumPy's version nests it."""
    if isinstance(hint, type) and issubclass(hint, np.generic):
        yield hint
    for inner in get_args(hint):
        yield from _scalars(inner)
