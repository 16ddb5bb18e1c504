"""How kernels are compiled, and the array types that they share."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from hyperwatch_models.stream.cache import cache_for
from hyperwatch_models.stream.recording import Run, at_once

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Cells = NDArray[np.uint16]

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk, with strict floating point."""
    return _compiled(function, error_model="numpy")


def reordering_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered. Only for finite data, in shapes fixed by a fit."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def bare_kernel(function: Function) -> Function:
    """A kernel that makes and returns no array, so its caller brings those for the results.

    It counts no references and needs none of numba's library of arrays, so it is much quicker both
    to compile and to call.
    """
    return _compiled(function, error_model="numpy", _nrt=False)


def helper(function: Function) -> Function:
    """Compile only inline, in the kernels that call it. To Python it stays a plain function."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


def reordering_helper(function: Function) -> Function:
    """A `helper` whose sums may be reordered, as those of a `reordering_kernel` may."""
    return cast(Function, register_jitable(fastmath={"reassoc", "contract"})(function))


def _compiled(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = cache_for(function)  # As `cache=True` does, which takes no other key.
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return cast(Function, dispatcher)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that the garbage collector would run over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def filled(points: Floats, run: Run = at_once, spare: int = 0) -> Floats:
    """Return a copy with the centre, 0, in place of each missing number, and `spare` more rows."""
    out = np.empty((len(points) + spare, points.shape[1]), np.float32)
    run(_fill, points.ravel(), out.ravel())
    return out


@bare_kernel
def _fill(values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = np.float32(0) if np.isnan(values[i]) else values[i]
