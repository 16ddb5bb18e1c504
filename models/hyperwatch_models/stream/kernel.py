"""How kernels are compiled, and the array types that they share."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Cells = NDArray[np.uint16]

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk, with strict floating point.

    Numba's cache does not notice changes in other files, so after changing `tiles`, or a constant
    that another module's kernel reads, delete `__pycache__`.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def reordering_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered. Only for finite data, in shapes fixed by a fit."""
    compile_ = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
    return cast(Function, compile_(function))


@kernel
def filled(points: Floats) -> Floats:
    """Return a copy with the centre, 0, in place of each missing number."""
    out = np.empty_like(points)
    for j in range(len(points)):
        for i in range(points.shape[1]):
            out[j, i] = np.float32(0) if np.isnan(points[j, i]) else points[j, i]
    return out
