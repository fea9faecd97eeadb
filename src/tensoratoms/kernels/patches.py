"""Moving patches between a flat float32 volume and the rows of a matrix.

A patch is a table of *runs*, each `(offset in the volume, offset in the row)`, that move `RUN` entries
at once. A run may carry more than its share: runs come in order, so the next one overwrites the excess
of a copy, and a zero weight cancels the excess of a sum. Both buffers need `RUN` spare entries at the end.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tensoratoms.kernels.emitting import emit_fma, emit_splat
from tensoratoms.kernels.jit import inner
from tensoratoms.kernels.simd import lanes, load, pointer, splat, store

RUN = 8
_RUN_TYPE = ir.VectorType(ir.FloatType(), RUN)


def _load_run(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, _RUN_TYPE.as_pointer()), align=1, typ=_RUN_TYPE)


def _store_run(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, _RUN_TYPE.as_pointer()), align=1)


@intrinsic
def _copy_run(typing: Any, target: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store_run(builder, arguments[0], _load_run(builder, arguments[1]))

    return types.void(target, source), emit


@intrinsic
def _add_run(typing: Any, sums: Any, source: Any, window: Any, weight: Any) -> Any:
    """`sums += weight * window * source`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, source, window = (_load_run(builder, address) for address in arguments[:3])
        share = builder.fmul(window, emit_splat(builder, arguments[3], RUN))
        _store_run(builder, arguments[0], emit_fma(builder, share, source, sums))

    return types.void(sums, source, window, types.float32), emit


@inner
def take_patches(volume: Any, places: Any, count: int, runs: Any, rows: Any, stride: int) -> None:
    """Copy the patches at the first `count` places into rows that lie `stride` apart."""
    for member in range(count):
        source, target = pointer(volume, places[member]), pointer(rows, member * stride)
        for run in range(runs.shape[0]):
            _copy_run(pointer(target, runs[run, 1]), pointer(source, runs[run, 0]))


@inner
def centre_rows(rows: Any, count: int, stride: int, mean: Any) -> None:
    """Subtract from `count` rows their mean, which is kept in `mean`."""
    for column in range(0, stride, lanes(rows)):
        centre = splat(rows, 0)
        for at in range(column, count * stride, stride):
            centre += load(rows, at)
        centre *= splat(rows, 1 / count)
        store(mean, column, centre)
        for at in range(column, count * stride, stride):
            store(rows, at, load(rows, at) - centre)


@inner
def add_patch(row: Any, weight: float, runs: Any, window: Any, sums: Any) -> None:
    """Add a row, times `weight` and the window, to the patch at `sums`. A run has `RUN` window entries."""
    for run in range(runs.shape[0]):
        _add_run(pointer(sums, runs[run, 0]), pointer(row, runs[run, 1]), pointer(window, run * RUN), weight)
