"""A truth column's spellings as 1 (anomalous), 0 (normal) or NaN (not labelled)."""

import difflib
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperwatch_connectors.errors import quoted
from hyperwatch_connectors.files.batches import Batch, UnreadableError
from hyperwatch_connectors.values import read_number, read_text

_NORMAL = re.compile(
    r"normal|benign|nominal|ok|good|healthy|clean|legit|legitimate|inlier|background|natural|none"
    r"|no[nt]?[-_ ]?(anomaly|anomalous|attack|malicious|fault|faulty|failure|event)s?"
)
_ANOMALOUS = re.compile(
    r"yes|y|t|positive|anomaly|anomalous|abnormal|attack|malicious|outlier|fault|faulty|failure|bad"
)
_NO = re.compile(r"no|n|f|negative")
_UNLABELLED = re.compile(r"unknown|unlabell?ed|unsure|\?|-")


class TruthReader:
    def __init__(self, name: str, batches: Callable[[], Iterator[Batch]]) -> None:
        """`batches` reads the file afresh, for what the rows at hand cannot settle."""
        self._name = name
        self._batches = batches
        self._names_are_attacks = False
        first = None
        for batch in batches():
            if batch.truth is not None:
                return
            first = first or batch
            if batch.has_every_column:
                break
        if first is not None:
            if not first.positions:
                raise UnreadableError(first.rejects[0].detail)
            names = list(dict.fromkeys([*first.fields.names, *first.fields.texts]))
            close = difflib.get_close_matches(name, names, n=3) or names[-5:]
            raise UnreadableError(
                f"it has no column {quoted(name)} to take the truth from; "
                f"its columns include {', '.join(map(quoted, close)) or 'no others'}"
            )

    def read(self, batch: Batch) -> NDArray[np.float64]:
        if batch.truth is None:
            return np.full(len(batch.positions), np.nan)
        meanings = {value: self._meaning(value, batch) for value in dict.fromkeys(batch.truth)}
        return np.array([meanings[value] for value in batch.truth], dtype=np.float64)

    def _meaning(self, value: Any, batch: Batch) -> float:
        word = _word(value)
        if isinstance(word, float):
            if math.isnan(word) or word in (0, 1):
                return word
            fix = "write 1 for anomalous, 0 for normal, and nothing where it is not known"
        elif _NORMAL.fullmatch(word) or _NO.fullmatch(word):
            return 0.0
        elif _UNLABELLED.fullmatch(word):
            return math.nan
        elif _ANOMALOUS.fullmatch(word) or self._has_a_normal_class():
            return 1.0
        else:
            fix = "write 1 and 0, or call the normal class 'normal' or 'benign'"
        place = batch.place(list(batch.truth or ()).index(value))
        raise UnreadableError(
            f"{place}: it is not clear whether {quoted(value)} in the truth column "
            f"{quoted(self._name)} means anomalous: {fix}"
        )

    def _has_a_normal_class(self) -> bool:
        """Any other name is an attack's, but only in a column that names the normal class."""
        self._names_are_attacks = self._names_are_attacks or any(
            _NORMAL.fullmatch(str(_word(value)))
            for batch in self._batches()
            for value in set(batch.truth or ())
        )
        return self._names_are_attacks


def _word(value: Any) -> float | str:
    if isinstance(value, str):
        return read_text(value.strip().lower().removesuffix(".").replace(",", "."))
    return read_number(value)
