"""Turn nested dataclasses of arrays and numbers into named plain arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def flatten(state: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Name each array by its path. The arrays are not copied, and parts that are None left out."""
    arrays = {}
    for field in fields(state):
        value = getattr(state, field.name)
        if is_dataclass(value):
            arrays.update(flatten(value, f"{prefix}{field.name}."))
        elif value is not None:
            arrays[prefix + field.name] = np.asarray(value)
    return arrays


def unflatten(kind: type[T], arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> T:
    """Undo `flatten`, with copies of the arrays."""
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        path = prefix + name
        if type(None) in get_args(hint):
            if not any(key.startswith(f"{path}.") for key in arrays):
                values[name] = None
                continue
            hint = get_args(hint)[0]
        if isinstance(hint, type) and is_dataclass(hint):
            values[name] = unflatten(hint, arrays, f"{path}.")
        else:
            values[name] = hint(arrays[path]) if hint in (bool, int, float) else arrays[path].copy()
    return kind(**values)
