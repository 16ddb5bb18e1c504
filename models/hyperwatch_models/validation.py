"""What the batch estimators ask of their input, and the errors they give when it falls short."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Classes = NDArray[Any]
Seed = int | np.random.RandomState | None

UNLABELLED = -1


def labelled_rows(y: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the rows whose label is not -1. Among text labels, "-1" counts as -1."""
    if y.dtype.kind in "OUS":
        return ~np.isin(y.astype(str), ["-1", "-1.0"])
    return np.asarray(y != UNLABELLED)


def _encode(y: NDArray[Any]) -> tuple[Classes, Codes]:
    labelled = labelled_rows(y)
    if not labelled.any():
        raise ValueError("No row is labelled: every y is -1. Label some rows of each class.")
    check_classification_targets(y[labelled])
    codes = np.full(len(y), UNLABELLED, dtype=np.intp)
    classes, codes[labelled] = np.unique(y[labelled], return_inverse=True)
    return classes, codes


def encode_labels(
    y: NDArray[Any], *, binary: bool = False, min_per_class: int = 1
) -> tuple[Classes, Codes]:
    """Return the sorted classes, and each row's position among them, or -1 if it has no label.

    Raises
    ------
    ValueError
        If there is one class only, if a class has fewer than `min_per_class` labelled rows, or if
        `binary` is set and there are more than two classes.
    """
    classes, codes = _encode(y)
    names = classes.tolist()
    if len(names) == 1:
        hint = " -1 marks an unlabelled row: if it is a class here, recode it as 0."
        raise ValueError(
            f"The labelled rows hold one class only ({names[0]!r}); at least two are needed."
            + (hint if UNLABELLED in codes else "")
        )
    if binary and len(names) > 2:
        raise ValueError(f"Only binary classification is supported. y has {len(names)} classes.")
    counts = np.bincount(codes[codes != UNLABELLED])
    if counts.min() < min_per_class:
        raise ValueError(
            f"Too few labels: class {names[counts.argmin()]!r} has {counts.min()}, "
            f"and this method needs {min_per_class} of each class."
        )
    return classes, codes


def encode_anomalies(y: NDArray[Any]) -> tuple[Classes, Codes]:
    """Encode labels for a method that can learn from known anomalies and unlabelled rows alone.

    The codes are 1 for an anomaly, 0 for a normal row and -1 for an unlabelled one. Of two numeric
    labels the larger is the anomaly. Text is refused, since it does not say which class that is.
    """
    classes, codes = _encode(y)
    how = "Mark known anomalies 1, unlabelled rows -1, and normal rows, if any are known, 0."
    if classes.dtype.kind in "OUS":
        raise ValueError(f"Text labels do not say which class is the anomaly. {how}")
    if len(classes) > 1:
        return encode_labels(y, binary=True)
    if classes[0] != 1:
        raise ValueError(f"The labelled rows hold one class only, and no known anomaly. {how}")
    if UNLABELLED not in codes:
        raise ValueError(f"y holds one class only: every row is a known anomaly. {how}")
    return np.array([0, 1], dtype=classes.dtype), np.where(codes == 0, 1, UNLABELLED)


def positive_code(classes: Classes, codes: Codes, pos_label: object = None) -> int:
    """Return the position, among two classes, of the one that is costly to miss.

    That is `pos_label` if given; else the larger of two numbers, or the rarer of two texts.
    """
    names = classes.tolist()
    if pos_label is not None:
        if pos_label not in names:
            raise ValueError(f"pos_label is {pos_label!r}, but the classes are {names}.")
        return int(names.index(pos_label))
    if classes.dtype.kind in "OUS":
        return int(np.sum(codes == 1) <= np.sum(codes == 0))
    return 1


def validate_pair(
    estimator: object, X: ArrayLike, y: ArrayLike, **options: object
) -> tuple[Any, NDArray[Any]]:
    """Check that `X` is finite and that each of its rows has a label, if only -1."""
    given = np.asarray(y)
    if given.ndim and given.dtype.kind in "fO":
        gaps = given[np.isin(given.astype(str), ["nan", "None", "<NA>"])]
        if not all(isinstance(gap, str) for gap in gaps):
            raise ValueError("Input y contains NaN or None. Mark a row that has no label with -1.")
    rows, labels = validate_data(estimator, X, y, dtype=np.float64, **options)
    return rows, labels


def validate_fit(
    estimator: object, X: ArrayLike, y: ArrayLike, *, binary: bool = False, min_per_class: int = 1
) -> tuple[Floats, Classes, Codes]:
    """Check the input of a classifier's `fit`; return finite rows and `encode_labels` of `y`."""
    rows, labels = validate_pair(estimator, X, y)
    return rows, *encode_labels(labels, binary=binary, min_per_class=min_per_class)


def validate_rows(estimator: object, X: ArrayLike) -> Floats:
    """Check that an estimator is fitted, and that `X` is finite and has the columns it knows."""
    check_is_fitted(estimator)
    rows: Floats = validate_data(estimator, X, dtype=np.float64, reset=False)
    return rows


def check_dense_size(estimator: object, count: int, limit: int, what: str = "rows") -> None:
    """Refuse a table on which a method whose cost is quadratic or worse would not finish."""
    if count > limit:
        raise ValueError(
            f"The table is too large for {type(estimator).__name__}, a dense method: it has "
            f"{count:,} {what} and the limit is {limit:,}. Use fewer {what}, or another method."
        )


def check_positive(estimator: object, *names: str, zero: bool = False) -> None:
    """Check that the named parameters are finite numbers above zero, or from zero if `zero`."""
    for name in names:
        value = getattr(estimator, name)
        check_scalar(value, name, Real, min_val=0, include_boundaries="left" if zero else "neither")
        if not np.isfinite(value):
            raise ValueError(f"{name} is {value}, but must be finite.")


def check_range(
    estimator: object, name: str, low: float, high: float, *, ends: bool = True
) -> None:
    """Check that a parameter is a number from `low` to `high`, or without `ends` between them."""
    value = getattr(estimator, name)
    if not (
        isinstance(value, Real) and (low < float(value) < high or (ends and value in (low, high)))
    ):
        span = f"from {low} to {high}" if ends else f"above {low} and below {high}"
        raise ValueError(f"{name} is {value!r}, but must be {span}.")


def check_choice(estimator: object, name: str, *choices: str) -> None:
    """Check that a parameter is one of these words."""
    if (value := getattr(estimator, name)) not in choices:
        raise ValueError(f"{name} is {value!r}, but must be {' or '.join(map(repr, choices))}.")


def check_counts(estimator: object, **least: int) -> None:
    """Check that the named parameters are integers, each at least the given one."""
    for name, minimum in least.items():
        check_scalar(getattr(estimator, name), name, Integral, min_val=minimum)
