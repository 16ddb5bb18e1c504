"""What one value means: a number, a text or nothing. Every reader shares these rules."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_TEXT = 1024

Column = tuple[NDArray[np.float64] | None, list[str | None] | None]
"""The numbers and the texts of one field; None for a kind of which it has none."""

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "#n/a", "null"), math.nan)


def read_text(text: str) -> float | str:
    """The number that a text spells (NaN if it spells "missing"), else the text itself."""
    text = text.strip()
    if "_" not in text:  # float() would read the batch id 2024_07 as 202407
        try:
            return float(text)
        except ValueError:
            pass
    return _WORDS.get(text.lower(), text[:MAX_TEXT])


def read_number(value: Any) -> float:
    """A value that is not text as a float; NaN if it is null or beyond the range of floats."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def pack_numbers(values: Sequence[Any]) -> NDArray[np.float64] | None:
    """The values as a read-only array if all are numbers or booleans, else None."""
    try:
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    except (struct.error, OverflowError):
        return None


def read_column(values: Sequence[Any], read: Callable[[str], float | str] = read_text) -> Column:
    """Sort one field's scalars into numbers and texts, reading each distinct one once."""
    if (packed := pack_numbers(values)) is not None:
        return packed, None
    numbers: dict[Any, float] = {}
    texts: dict[Any, str] = {}
    for value in set(values):
        meaning = read(value) if isinstance(value, str) else read_number(value)
        if isinstance(meaning, str):
            texts[value] = meaning
        elif meaning == meaning:
            numbers[value] = meaning
    return (
        np.array(list(map(numbers.get, values)), dtype=np.float64) if numbers else None,
        list(map(texts.get, values)) if texts else None,
    )


def tidy(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Make infinities missing and give NaN and zero one bit pattern each, in place."""
    finite = np.isfinite(numbers)
    if not finite.all():
        numbers[~finite] = np.nan
    numbers += 0.0  # -0.0 becomes 0.0
    return numbers
