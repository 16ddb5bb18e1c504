"""Names and texts on one side, the model's columns and codes on the other."""

import hashlib
from collections.abc import Container, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.events import Events

MAX_FIELDS = 512
MAX_TEXT = 256
"""Texts are told apart by this many characters."""

Field = tuple[str, bool]
"""A name, and whether this is its text. A name that holds both is two fields."""


def code_of(text: str) -> int:
    """Return 52 bits that stand for `text` in any model, and fit a float. The empty text is 0."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest()
    return int.from_bytes(digest) >> 4 if text else 0


class Vocabulary:
    """The texts behind the codes that the model holds."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._codes: dict[str | None, float] = {None: np.nan}
        self.texts: dict[float, str] = {}
        self.encode(["", *texts])

    def encode(self, texts: Sequence[str | None]) -> NDArray[np.float64]:
        """Return the code of each text, or NaN for None."""
        codes = self._codes
        long: dict[str | None, float] = {}
        for text in set(texts).difference(codes):
            assert text is not None
            kept = text[:MAX_TEXT].encode(errors="replace").decode()
            codes[kept] = code = float(code_of(kept))
            self.texts[code] = kept
            if kept != text:
                long[text] = code
        look_up = (codes | long if long else codes).__getitem__
        return np.fromiter(map(look_up, texts), np.float64, len(texts))

    def keep(self, codes: NDArray[np.float64]) -> None:
        """Forget all other texts."""
        self.texts = {c: self.texts[c] for c in [0.0, *codes.tolist()] if c in self.texts}
        self._codes = {None: np.nan} | {text: code for code, text in self.texts.items()}


class Fields:
    """Gives each field a column, in an order that does not depend on batching."""

    def __init__(self, known: Iterable[Field] = ()) -> None:
        self.known = list(known)
        self.column = {field: column for column, field in enumerate(self.known)}

    def add(self, field: Field) -> int | None:
        """Return the field's column, or None if it is new and there is no room."""
        if field not in self.column and len(self.known) < MAX_FIELDS:
            self.column[field] = len(self.known)
            self.known.append(field)
        return self.column.get(field)


def new_fields(events: Events, skip: Container[Field]) -> list[Field]:
    """Return the fields other than `skip`, in the order in which they first have a value."""
    found = []
    for j, name in enumerate(events.names):
        if (name, False) not in skip and (present := np.isfinite(events.numbers[:, j])).any():
            found.append((int(present.argmax()), (name, False)))
    for name, texts in events.texts.items():
        if (name, True) not in skip:
            row = next((i for i, text in enumerate(texts) if text is not None), None)
            if row is not None:
                found.append((row, (name, True)))
    return [field for _, field in sorted(found)]
