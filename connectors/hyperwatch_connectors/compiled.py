"""How the readers' few kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Numba keys its cache by a kernel's own file, so these may use no other of ours.

    They make no arrays, which spares them numba's reference counts and most of its compile time.
    """
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    try:
        compiled: Any = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, which the model's kernels report.
        return numba.njit(**options)(function)
    save = compiled._cache.save_overload

    def try_to_save(*result: object) -> None:
        with suppress(OSError):  # They report a full disk too.
            save(*result)

    compiled._cache.save_overload = try_to_save
    return compiled
