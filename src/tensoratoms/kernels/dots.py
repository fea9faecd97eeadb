"""A tile of dot products between long rows. Unlike `gemm`, it fills its vectors at any rank."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tensoratoms.kernels.emitting import emit_fma, emit_load, emit_prefetch, emit_total
from tensoratoms.kernels.simd import VECTOR_BYTES, Vector

# The sums, a vector of each sample and one of an atom fill the 32 or 16 vector registers.
SAMPLES, ATOMS = (5, 5) if VECTOR_BYTES == 64 else (3, 4)
_INT64 = ir.IntType(64)


def _emit_dots(builder: Any, vector: Any, samples: int, atoms: int, arguments: Any) -> None:
    steps, left, right, stride, result, result_stride, source, ahead, pace = arguments

    def at(base: Any, count: Any, size: Any) -> Any:
        return builder.gep(base, [builder.mul(_INT64(count) if isinstance(count, int) else count, size)])

    sums = {
        (row, atom): cgutils.alloca_once_value(builder, vector([0.0] * vector.count))
        for row in range(samples)
        for atom in range(atoms)
    }
    source = builder.bitcast(source, cgutils.voidptr_t)
    coming = [builder.gep(source, [builder.load(at(ahead, row, _INT64(1)))]) for row in range(samples)]
    with cgutils.for_range(builder, steps) as loop:
        lefts, rights = (at(side, loop.index, _INT64(vector.count)) for side in (left, right))
        values = [emit_load(builder, vector, at(lefts, row, stride)) for row in range(samples)]
        for atom in range(atoms):
            weights = emit_load(builder, vector, at(rights, atom, stride))
            for row, value in enumerate(values):
                builder.store(
                    emit_fma(builder, value, weights, builder.load(sums[row, atom])), sums[row, atom]
                )
        for address in coming:
            emit_prefetch(builder, at(address, loop.index, pace))
    for (row, atom), lanes in sums.items():
        total, target = (
            emit_total(builder, builder.load(lanes)),
            at(at(result, row, result_stride), atom, _INT64(1)),
        )
        wide = total if total.type == ir.DoubleType() else builder.fpext(total, ir.DoubleType())
        builder.store(builder.fadd(builder.load(target), wide), target)


@intrinsic
def add_dots(typing: Any, samples: Any, atoms: Any, arguments: Any) -> Any:
    """`result[s, a] += left[s] @ right[a]`, for 1 or `SAMPLES` samples and up to `ATOMS` atoms.

    `arguments` are: the vectors in a row, `left`, `right`, their row stride, `result` in float64, its row
    stride, and what to fetch meanwhile: an array, a byte of it for each sample, and the bytes a vector.
    """
    dtype = arguments[1].dtype

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(values[0], _INT64(8)), values[1]), done)
        for rows in (1, SAMPLES):
            for count in range(1, ATOMS + 1):
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(_INT64(8 * rows + count), builder.block)
                vector = context.get_value_type(Vector(dtype))
                _emit_dots(builder, vector, rows, count, cgutils.unpack_tuple(builder, values[2]))
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(types.intp, types.intp, arguments), emit
