"""What one value means: a number, a text or nothing. Every reader shares these rules."""

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_TEXT = 1024
MISSING_WORDS = frozenset(("", "na", "n/a", "#n/a", "null"))

Column = tuple[NDArray[np.float64] | None, list[str | None] | None]
"""The numbers and the texts of one field; None for a kind of which it has none."""

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING_WORDS, math.nan)
_DATE = re.compile(r"\d{4}-\d\d-\d\d$|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ]\d\d?:\d\d")
_SPREADSHEET_ERROR = re.compile(
    r"#[¡¿]?[^\W\d_][\w/. ]{0,30}[!?]"  # #VALUE!, #¿NOMBRE? and most others, in any language
    r"|#(\w/\w|NV|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|NEDOSTUPN\w|GETTING_DATA|DATEN_ABRUFEN)"
    r"|#{3,}|Err:[57]\d\d"  # A column too narrow for its number; LibreOffice's own errors
)


def read_text(text: str) -> float | str:
    """The number that a text spells, NaN for a date or a sign for "missing", else the text."""
    text = text.strip()
    if "_" not in text:  # float() would read the batch id 2024_07 as 202407
        try:
            return float(text)
        except ValueError:
            pass
    text = _composed(text[:MAX_TEXT])
    if _DATE.match(text) or (text.startswith(("#", "Err:")) and _is_spreadsheet_error(text)):
        return math.nan
    return _WORDS.get(text.lower(), text)


def _is_spreadsheet_error(text: str) -> bool:
    """Their names are in capitals, unlike a note such as "#leak?"."""
    return bool(_SPREADSHEET_ERROR.fullmatch(text)) and (text[0] != "#" or text == text.upper())


def _composed(text: str) -> str:
    """An accented letter or a space in one spelling, whichever system wrote it."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def read_number(value: Any) -> float:
    """A value that is not text as a float; NaN if it is null, a date or too large for one."""
    try:
        return value.total_seconds() if isinstance(value, timedelta) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def pack_numbers(values: Sequence[Any]) -> NDArray[np.float64] | None:
    """The values as a read-only array if all are numbers or booleans, else None."""
    try:
        return np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
    except (struct.error, OverflowError):
        return None


def parse_numerals(texts: Sequence[str]) -> NDArray[np.float64] | None:
    """What `read_text` gives, many times faster, if all are numerals or empty; else None."""
    with suppress(ValueError):
        numbers = np.array([text or "nan" for text in texts] if "" in texts else texts, np.float64)
        if "_" not in "".join(texts):
            return numbers
    return None


def read_column(values: Sequence[Any], read: Callable[[str], float | str] = read_text) -> Column:
    """Sort one field's scalars into numbers and texts, with `read` for those that are strings."""
    if (packed := pack_numbers(values)) is not None:
        return packed, None
    if set(map(type, values)) <= {float, int, bool, type(None)}:
        with suppress(OverflowError):
            return np.array(values, dtype=np.float64), None
    numbers: dict[Any, float] = {}
    texts: dict[Any, str] = {}
    for value in set(values):
        meaning = read(value) if isinstance(value, str) else read_number(value)
        if isinstance(meaning, str):
            texts[value] = meaning
        elif not math.isnan(meaning):
            numbers[value] = meaning
    return (
        np.array(list(map(numbers.get, values)), dtype=np.float64) if numbers else None,
        list(map(texts.get, values)) if texts else None,
    )


def is_missing(cell: Any) -> bool:
    return bool(cell is None or cell != cell or (type(cell) is str and not cell.strip()))


def read_labels(cells: Sequence[Any]) -> list[str | None]:
    """Names and ids: a text as it stands, and a number in digits."""
    with suppress(TypeError):  # Where all are texts, and perhaps all differ, this is faster.
        texts: list[Any] = list(map(str.strip, cells))
        if all(texts) and max(map(len, texts), default=0) <= MAX_TEXT and "".join(texts).isascii():
            return texts
    return _spell_each(cells, _label)


def read_categories(cells: Sequence[Any]) -> list[str | None]:
    """Like `read_labels`, but 443, "443" and "443.0" are one, and N/A is missing."""
    return _spell_each(cells, lambda cell: _label(read_text(cell) if type(cell) is str else cell))


def _spell_each(cells: Sequence[Any], spell: Callable[[Any], str | None]) -> list[str | None]:
    distinct = set(cells)
    if set(map(type, distinct)) == {int} and max(map(abs, distinct)) < 2**1000:
        spell = str
    return list(map(dict(zip(distinct, map(spell, distinct), strict=True)).get, cells))


def _label(cell: Any) -> str | None:
    if type(cell) is str:
        return _composed(cell.strip()[:MAX_TEXT]) or None
    if isinstance(cell, date | time):
        return cell.isoformat()
    # True, 1 and 1.0 are one key of a dict, so they must have one spelling.
    number = read_number(cell)
    if not math.isfinite(number):
        return None
    if not number.is_integer():
        return repr(number)
    return str(int(cell if isinstance(cell, int) else number))
