"""Whether a label reads as words or as random characters.

Words are modelled by the runs of three letters in the public suffix list, whose thousands of names
come from many languages.
"""

import math
import re
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path

from publicsuffixlist import PSLFILE

_PRIOR = -2.0
"""The log odds that a label is random, before it is read."""
_ENOUGH = 24
"""Characters."""


def randomness(label: str) -> float:
    """Return the probability that a label in lower case is random."""
    if label.startswith("xn--"):  # Another script, which this cannot judge.
        return 0.0
    text = "^^" + label[:_ENOUGH].replace("-", "^^")
    odds = _PRIOR + sum(map(_evidence, text, text[1:], text[2:]))
    return 1 / (1 + math.exp(-odds))


@lru_cache(maxsize=1 << 16)
def _evidence(first: str, second: str, letter: str) -> float:
    """The log of how much likelier a character is at random than in a word, after two others."""
    if letter == "^":
        return 0.0
    if not "a" <= letter <= "z":
        return 1.0
    runs = _runs()
    alone = runs[letter] / runs[""]
    after_one = 0.15 * alone + 0.85 * (runs[second + letter] + 5 * alone) / (runs[second] + 5)
    after_two = (runs[first + second + letter] + 10 * after_one) / (runs[first + second] + 10)
    return -math.log(26 * (0.4 * after_one + 0.6 * after_two))


@cache
def _runs() -> Counter[str]:
    """How often each run of up to three letters occurs. `^` stands before a word."""
    rules = re.sub(r"//.*|xn--\S+", "", Path(PSLFILE).read_text(encoding="utf-8"))
    words = ["^" + word for word in set(re.findall(r"\b[a-z]{3,}\b", rules))]
    return Counter(
        word[at : at + size]
        for word in words
        for size in range(4)
        for at in range(len(word) - size + 1)
        if size or at > 1
    )
