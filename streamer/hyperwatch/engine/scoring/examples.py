"""Events by the names of their fields, as verdicts store them, to and from a model's rows."""

import math
from collections.abc import Callable, Mapping

import msgspec

from hyperwatch.engine.codes import Vocabulary
from hyperwatch.engine.scoring.fields import Field, Fields
from hyperwatch.engine.types import Example
from hyperwatch_models.stream.evidence import EVIDENCE
from hyperwatch_models.stream.rows import Rows

EXAMPLE_BYTES = 100_000


def example_of(row: Rows, fields: Fields, vocabulary: Vocabulary) -> Example:
    """Return what the columns of one row hold."""
    texts = vocabulary.texts
    example = Example(texts.get(float(row.entity[0]), ""), {}, {}, {}, {})
    cells = zip(fields.known, row.values[0].tolist(), row.changes[0].tolist(), strict=False)
    for (name, is_text), value, change in cells:
        if math.isnan(value):
            continue
        if is_text:
            example.texts[name] = texts.get(value, "")
            continue
        example.numbers[name] = value
        if math.isfinite(change):
            example.changes[name] = change
    recorded = zip(EVIDENCE, row.evidence[0].tolist(), strict=True)
    example.evidence.update((name, x) for name, x in recorded if math.isfinite(x))
    return example


def fill(
    row: Rows, example: Example, column: Mapping[Field, int], vocabulary: Vocabulary
) -> Example | None:
    """Write an example's values into one row. Return those that have no column, if any."""
    texts = {name: text for name, text in example.texts.items() if (name, True) in column}
    codes = dict(zip(texts, vocabulary.encode(list(texts.values())).tolist(), strict=True))
    is_whole = len(texts) == len(example.texts)
    for cells, is_text, given in (
        (row.values[0], False, example.numbers),
        (row.values[0], True, codes),
        (row.changes[0], False, example.changes),
    ):
        for name, value in given.items():
            if (place := column.get((name, is_text))) is None:
                is_whole = False
            else:
                cells[place] = value
    return None if is_whole else only(example, lambda field: field not in column)


def only(example: Example, is_kept: Callable[[Field], bool]) -> Example | None:
    """Return an example's values in some fields, or None if it has none there."""
    texts = {name: text for name, text in example.texts.items() if is_kept((name, True))}
    numbers = {name: x for name, x in example.numbers.items() if is_kept((name, False))}
    if not (numbers or texts):
        return None
    changes = {name: x for name, x in example.changes.items() if name in numbers}
    return Example("", numbers, texts, changes, {})


def joined(example: Example, more: Example | None) -> Example:
    """Return an example with the values of another too."""
    if more is None:
        return example
    return msgspec.structs.replace(
        example,
        numbers=example.numbers | more.numbers,
        texts=example.texts | more.texts,
        changes=example.changes | more.changes,
    )


def trimmed(example: Example) -> Example:
    """Leave out a huge event's longest fields, so that eight examples fit in a Kafka message."""
    while len(msgspec.json.encode(example)) > EXAMPLE_BYTES:
        texts = example.texts
        names = sorted({*example.numbers, *texts}, key=lambda n: (len(n + texts.get(n, "")), n))
        if not names:
            break
        kept = set(names[: len(names) * 3 // 4])
        example = msgspec.structs.replace(
            example,
            numbers={name: value for name, value in example.numbers.items() if name in kept},
            texts={name: value for name, value in texts.items() if name in kept},
            changes={name: value for name, value in example.changes.items() if name in kept},
            deviations={name: value for name, value in example.deviations.items() if name in kept},
            signatures=example.signatures[: len(kept)],
        )
    return example
