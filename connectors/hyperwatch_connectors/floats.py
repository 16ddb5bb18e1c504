"""One bit pattern for each quantity, however it was written."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hyperwatch_connectors.compiled import kernel

_LEAST_DECADE = -14
_TINY = 1e-14
"""Below this, the power of ten that brings nine digits before the point is not exact as a float."""
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
_DECADES = np.array([float(f"1e{exponent}") for exponent in range(_LEAST_DECADE, 8)])
_TYPED_DIGITS = 10
_BLOCK = 512
"""So many numbers stay in the fastest cache between passes."""


def canonical(numbers: NDArray[Any]) -> NDArray[np.float64]:
    """A row-major copy in which each quantity has one bit pattern.

    Infinities become NaN and -0.0 becomes 0.0. Some writers spell a 32-bit float as 0.1 and others
    as 0.10000000149011612, so a fraction that is exactly a 32-bit float takes the short spelling.
    One of up to ten digits, such as a counter's 65012.0625, was meant as written and is left.
    """
    if numbers.dtype == np.float64:
        result = numbers.copy()
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            result = np.array(numbers, np.float64, order="C")
    flat = result.ravel()
    work = np.empty(_BLOCK, np.bool_), np.empty((2, _BLOCK), np.int64), np.empty((6, _BLOCK))
    if numbers.dtype.kind == "f" and _settle(flat, *work):
        with np.errstate(over="ignore", invalid="ignore"):
            tiny = (np.abs(flat) < _TINY) & (flat != 0) & (flat.astype(np.float32) == flat)
            flat[tiny] = flat[tiny].astype(np.float32).astype(str).astype(np.float64)
    return result


@kernel
def _settle(
    flat: NDArray[np.float64],
    marks: NDArray[np.bool_],
    whole: NDArray[np.int64],
    real: NDArray[np.float64],
) -> int:
    """Mutates `flat`, and works in the others. Returns how many tiny 32-bit fractions it left."""
    places, exponents, fractions, scales, tiny = whole[0], whole[1], real[0], real[1:], 0
    for start in range(0, len(flat), _BLOCK):
        block, is_any = flat[start : start + _BLOCK], False
        for i in range(len(block)):
            value = block[i] = block[i] + 0.0 if np.isfinite(block[i]) else np.nan
            marks[i] = is_fraction = (np.float32(value) == value) & (np.rint(value) != value)
            is_any |= is_fraction
        if not is_any:
            continue
        count = 0
        for i in range(len(block)):
            places[count] = i
            count += marks[i]
        for i in range(count):
            fractions[i] = block[places[i]]
        _shorten(fractions[:count], exponents, scales)
        for i in range(count):
            if abs(block[places[i]]) < _TINY:
                tiny += 1
            else:
                block[places[i]] = fractions[i]
    return tiny


@register_jitable(error_model="numpy")  # type: ignore[untyped-decorator]
def _shorten(
    fractions: NDArray[np.float64], exponents: NDArray[np.int64], scales: NDArray[np.float64]
) -> None:
    """`float(str(np.float32(x)))` in place, without strings, in loops that vectorise."""
    for i in range(len(fractions)):
        exponent = _LEAST_DECADE - 1
        for decade in range(len(_DECADES)):
            exponent += abs(fractions[i]) >= _DECADES[decade]
        exponents[i] = exponent
    for i in range(len(fractions)):
        for row in range(5):  # For ten digits, nine, and so on.
            power = _TYPED_DIGITS - 1 - row - exponents[i]
            scales[row, i] = _POWERS_OF_TEN[min(max(power, 0), len(_POWERS_OF_TEN) - 1)]
    for i in range(len(fractions)):
        wide = short = fractions[i]
        # Six digits always survive a 32-bit float and nine always identify one.
        for row in range(1, 5):
            rounded = np.rint(wide * scales[row, i]) / scales[row, i]
            short = rounded if np.float32(rounded) == wide else short
        is_typed = np.rint(wide * scales[0, i]) / scales[0, i] == wide
        fractions[i] = wide if is_typed else short
