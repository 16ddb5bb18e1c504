"""The inner loop of matrix products and of distances, on a tile that stays in vector registers.

Numba's own loops keep such sums in memory, and take twice as long or more. BLAS is as fast, but
its last bits depend on the size of the batch. Here every sum runs in one order.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from hyperwatch_models.stream.kernel import Floats, bare_kernel
from hyperwatch_models.stream.recording import Run, at_once

_WIDE = "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
ROWS, LANES = 4, 32 if _WIDE else 16
"""The shape of a tile, which takes half of the registers. It has no effect on any result."""


def _tile(squared_gaps: bool) -> Any:
    """Return `f(left, first, right, start, out, lane)`, which sets for r < ROWS and a < LANES:

        out[r, lane + a] = sum(term(left[k, first + r], right[k, start + a]) for each row k)

    The last column of `left` stands in for any beyond it.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds, (_, first, _, start, _, lane) = signature.args, arguments
        left, right, out = (
            context.make_array(kinds[k])(context, builder, arguments[k]) for k in (0, 2, 4)
        )
        vector, whole, fused = ir.VectorType(ir.FloatType(), LANES), first.type, ("contract",)
        depth, width = cgutils.unpack_tuple(builder, left.shape)
        last = builder.sub(width, whole(1))
        columns = [builder.add(first, whole(r)) for r in range(ROWS)]
        columns = [builder.select(builder.icmp_signed("<", c, last), c, last) for c in columns]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in columns]
        with cgutils.for_range(builder, depth) as loop:
            y = cgutils.get_item_pointer(context, builder, kinds[2], right, (loop.index, start))
            y = builder.load(builder.bitcast(y, vector.as_pointer()), align=4)
            for column, total in zip(columns, totals, strict=True):
                x = cgutils.get_item_pointer(context, builder, kinds[0], left, (loop.index, column))
                x = builder.insert_element(vector(None), builder.load(x), whole(0))
                x = builder.shuffle_vector(x, x, ir.VectorType(ir.IntType(32), LANES)(None))
                factors = [builder.fsub(x, y)] * 2 if squared_gaps else [x, y]
                term = builder.fmul(*factors, flags=fused)
                builder.store(builder.fadd(builder.load(total), term, flags=fused), total)
        for r, total in enumerate(totals):
            place = cgutils.get_item_pointer(context, builder, kinds[4], out, (whole(r), lane))
            builder.store(builder.load(total), builder.bitcast(place, vector.as_pointer()), align=4)
        return context.get_dummy_value()

    def tile(_: Any, left: Any, first: Any, right: Any, start: Any, out: Any, lane: Any) -> Any:
        return types.void(left, types.int64, right, types.int64, out, types.int64), generate

    return intrinsic(tile)


products, squared_gaps = _tile(False), _tile(True)


def product(left: Floats, right: Floats, run: Run = at_once) -> Floats:
    """Return `left.T @ right`, with zeros after the columns of each row, up to a whole tile."""
    rows, (depth, width) = left.shape[1], right.shape
    out = np.empty((rows + ROWS, width + -width % LANES), np.float32)
    panel = np.empty((depth, LANES), np.float32)
    run(_product, np.ascontiguousarray(left), np.ascontiguousarray(right), panel, out)
    return out[:rows]


@bare_kernel
def _product(left: Floats, right: Floats, panel: Floats, out: Floats) -> None:
    """`panel` takes `LANES` columns of `right` at a time, so that they stay in the cache."""
    for lane in range(0, out.shape[1], LANES):
        width = min(LANES, right.shape[1] - lane)
        for k in range(len(right)):
            for a in range(LANES):
                panel[k, a] = right[k, np.uint64(lane + a)] if a < width else np.float32(0)
        for first in range(0, left.shape[1], ROWS):
            products(left, first, panel, 0, out[first:], lane)
