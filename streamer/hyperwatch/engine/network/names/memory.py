"""Memory of a fixed size."""

import math
from collections.abc import Callable
from itertools import islice
from typing import Annotated, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hyperwatch_models.shapes import require

T = TypeVar("T")
HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0

Codes = Annotated[NDArray[np.uint32], "codes"]
_CODES = 1 << 18


def keep(table: dict[str, T], key: str, value: T, most: int) -> T:
    """Store a value as the latest. A full table forgets the eighth that was unused for longest."""
    if table.pop(key, None) is None and len(table) >= most:
        for old in list(islice(table, 1 + most // 8)):
            del table[old]
    table[key] = value
    return value


def recall(table: dict[str, T], key: str, most: int, new: Callable[[], T]) -> T:
    """Return a key's value, or a new one, and keep it as the latest."""
    if (value := table.pop(key, None)) is None:
        return keep(table, key, new(), most)
    table[key] = value
    return value


def fading(since: float, now: float, span: float) -> float:
    return math.exp((since - now) / span) if now > since else 1.0


def code_of(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def no_codes() -> Codes:
    return np.zeros(0, np.uint32)


def with_room(codes: Codes) -> Codes:
    """Return the table for `is_new`, which takes no room until it is needed."""
    return codes if len(codes) else np.zeros(_CODES, np.uint32)


def check_codes(codes: Codes) -> None:
    require(codes.dtype == np.uint32 and codes.shape in ((0,), (_CODES,)), "its codes are damaged")


def is_new(codes: Codes, text: str) -> bool:
    """Whether a text has not been met lately. It takes the place of an older one."""
    code = code_of(text)
    if codes.item(code % _CODES) == code:
        return False
    codes[code % _CODES] = code
    return True
