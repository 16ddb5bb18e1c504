"""Small numbers for the names and texts that the kernels of machines hold."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hyperwatch.engine.codes import MAX_TEXT
from hyperwatch_models.sensors.state import NONE
from hyperwatch_models.stream.kernel import Ints


class Words:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._words: list[str] = []
        self._free: list[int] = []

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, number: int) -> str:
        return "" if number == NONE else self._words[number]

    def of(self, numbers: Ints) -> list[str]:
        """Return the word of each. Few differ."""
        listed = numbers.tolist()
        return list(map({number: self[number] for number in set(listed)}.__getitem__, listed))

    def number(self, word: str) -> int:
        if (number := self._numbers.get(word)) is None:
            if not self._free:
                self._free.append(len(self._words))
                self._words.append("")
            number = self._numbers[word] = self._free.pop()
            self._words[number] = word
        return number

    def numbers(self, texts: Sequence[str | None]) -> NDArray[np.int32]:
        """Of texts, each cut to its limit."""
        known = {t: NONE if t is None else self.number(t[:MAX_TEXT]) for t in dict.fromkeys(texts)}
        return np.fromiter(map(known.__getitem__, texts), np.int32, len(texts))

    def keep(self, numbers: Ints) -> None:
        """Forget all others, and use their numbers again."""
        for number in set(self._numbers.values()).difference(numbers.tolist()):
            del self._numbers[self._words[number]]
            self._words[number] = ""
            self._free.append(number)
