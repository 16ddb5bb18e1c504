"""Fields that a feed renames or works out from others."""

import re
import socket
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.feeds.conditions import meets, selected
from hyperwatch_connectors.feeds.feed import Field
from hyperwatch_connectors.feeds.lookup import Lookup
from hyperwatch_connectors.tables import Fields
from hyperwatch_connectors.times import TimeReader
from hyperwatch_connectors.values import read_categories, read_labels

_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,16}")


def derive(
    fields: Fields, lookup: Lookup, name: str, ways: Sequence[Field], clock: TimeReader
) -> None:
    """Add a field, by the first of these ways that gives each row a value."""
    role = ways[0].role
    if role in ("category", "id"):
        texts, *others = (_texts(lookup, name, way) for way in ways)
        for other in others:
            texts = [a or b for a, b in zip(texts, other, strict=True)]
        (fields.ids if role == "id" else fields.texts)[name] = texts
    elif role != "ignored":
        with np.errstate(over="ignore", invalid="ignore"):
            numbers = _numbers(lookup, name, ways[0], clock)
            for way in ways[1:]:
                if (lacking := np.isnan(numbers)).any():
                    numbers = np.where(lacking, _numbers(lookup, name, way, clock), numbers)
        fields.numbers[name] = numbers


def _texts(lookup: Lookup, name: str, way: Field) -> list[str | None]:
    read = read_labels if way.role == "id" else read_categories
    texts = read(lookup.cells(way.source or name))
    if way.case or way.spellings or way.hexadecimal or way.addresses:
        spelled = {text: text and _respelled(text, way) for text in set(texts)}
        texts = list(map(spelled.get, texts))
    if way.is_partial:
        chosen = selected(lookup, way).tolist()
        texts = [text if is_chosen else None for text, is_chosen in zip(texts, chosen, strict=True)]
    return texts


def _respelled(text: str, way: Field) -> str | None:
    if way.hexadecimal and _HEXADECIMAL.fullmatch(text):
        text = str(int(text, 16))
    if way.addresses:
        text = " ".join(
            list(filter(_is_address, text.replace(" ", "").split(",")))[: way.addresses]
        )
    text = getattr(text, way.case)() if way.case else text
    return way.spellings.get(text, text) or None


def _is_address(text: str) -> bool:
    try:
        return bool(socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text))
    except (OSError, ValueError):
        return False


def _numbers(lookup: Lookup, name: str, way: Field, clock: TimeReader) -> NDArray[np.float64]:
    if way.when:
        numbers = meets(lookup, way.when).astype(np.float64)
    elif way.between:
        times = Lookup(lookup.table, zero_is_unset=True)
        start, end = (clock.read_all(times.cells(names))[0] for names in way.between)
        numbers = np.where((start > 0) & (end >= start), (end - start) / 1e9, np.nan)
    else:
        numbers = lookup.numbers(way.source or name)
    if way.minus:
        numbers = numbers - lookup.numbers(way.minus)
    if way.scale_by:
        numbers = numbers * np.fmax(lookup.numbers(way.scale_by), 1)
    if way.divide_by:
        numbers = numbers / way.divide_by
    if way.decimals is not None:
        numbers = np.round(numbers, way.decimals)
    return np.where(selected(lookup, way), numbers, np.nan) if way.is_partial else numbers
