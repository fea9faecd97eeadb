"""The one matrix product under every dense kernel: a register-blocked tile and the loops around it."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tensoratoms.kernels.emitting import emit_fma, emit_load, emit_mask, emit_splat, emit_store
from tensoratoms.kernels.jit import inner
from tensoratoms.kernels.simd import VECTOR_BYTES, Vector, lanes, pointer, prefetch

# A tile's sums, one row of `b` and one entry of `a` fill the 32 or 16 vector registers.
_VECTORS = 4 if VECTOR_BYTES == 64 else 2
_ROWS = 6
_ROWS_OF_ONE_VECTOR = 8
_DEPTH = 256
PACE_BITS = 16
# Only AVX-512 masks for free; elsewhere full tiles get code of their own.
_MASKED = (True,) if VECTOR_BYTES == 64 else (True, False)
_INT64 = ir.IntType(64)


def _emit_tile(builder: Any, vector: Any, rows: int, vectors: int, masks: list[Any], arguments: Any) -> None:
    depth, a, a_row, a_step, b, b_step, b_next, c, c_row, c_next, accumulate = arguments
    zero = vector([0.0] * vector.count)

    def at(base: Any, *terms: tuple[Any, Any]) -> Any:
        for count, stride in terms:
            base = builder.gep(
                base, [builder.mul(_INT64(count) if isinstance(count, int) else count, stride)]
            )
        return base

    cells = [(row, column) for row in range(rows) for column in range(vectors)]
    sums = {cell: cgutils.alloca_once(builder, vector) for cell in cells}
    for cell in cells:
        builder.store(zero, sums[cell])
    with cgutils.for_range(builder, depth) as loop:
        right = [
            emit_load(builder, vector, at(b, (loop.index, b_step), (v, b_next)), masks[v])
            for v in range(vectors)
        ]
        for row in range(rows):
            left = emit_splat(builder, builder.load(at(a, (loop.index, a_step), (row, a_row))), vector.count)
            for v in range(vectors):
                builder.store(emit_fma(builder, left, right[v], builder.load(sums[row, v])), sums[row, v])
    with builder.if_then(builder.icmp_signed("!=", accumulate, _INT64(0))):
        for row, v in cells:
            earlier = emit_load(builder, vector, at(c, (row, c_row), (v, c_next)), masks[v])
            builder.store(builder.fadd(builder.load(sums[row, v]), earlier), sums[row, v])
    for row, v in cells:
        emit_store(builder, builder.load(sums[row, v]), at(c, (row, c_row), (v, c_next)), masks[v])


def _emit_tiles(function: Any, vector: Any) -> None:
    """Fill `function` with a switch over every tile shape."""
    builder = ir.IRBuilder(function.append_basic_block())
    rows, vectors, width, last_width, *arguments = function.args
    mask, last_mask = (emit_mask(builder, count, vector.count) for count in (width, last_width))
    key = builder.add(builder.mul(rows, _INT64(16)), builder.mul(vectors, _INT64(2)))
    if False in _MASKED:
        key = builder.add(
            key, builder.zext(builder.icmp_signed("==", last_width, _INT64(vector.count)), _INT64)
        )
    done = function.append_basic_block()
    switch = builder.switch(key, done)
    for masked in _MASKED:
        for v in range(1, _VECTORS + 1):
            for r in range(1, (_ROWS_OF_ONE_VECTOR if v == 1 else _ROWS) + 1):
                builder.position_at_end(function.append_basic_block())
                switch.add_case(_INT64(16 * r + 2 * v + (not masked)), builder.block)
                masks = [mask] * (v - 1) + [last_mask] if masked else [None] * v
                _emit_tile(builder, vector, r, v, masks, arguments)
                builder.branch(done)
    builder.position_at_end(done)
    builder.ret_void()


@intrinsic
def _tile(typing: Any, arguments: Any) -> Any:
    dtype = arguments[5].dtype

    def emit(context: Any, builder: Any, signature: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(builder, packed[0])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"tensoratoms_tile_{dtype}")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            # Already in its final form: `optsize` keeps LLVM from unrolling it again in every caller.
            for attribute in ("noinline", "optsize", "nounwind"):
                function.attributes.add(attribute)
            _emit_tiles(function, context.get_value_type(Vector(dtype)))
        builder.call(function, values)

    return types.void(arguments), emit


@inner
def _panel(
    m: int, k: int, vectors: int, widths: Any, a: Any, b: Any, c: Any, accumulate: int, ahead: Any
) -> Any:
    """All rows of `vectors` vectors of the result. Each operand is a pointer and its two strides."""
    tallest = _ROWS_OF_ONE_VECTOR if vectors == 1 else _ROWS
    row, (place, asked, pace) = 0, ahead
    while row < m:
        left = m - row
        # The last two tiles share their rows evenly, since a short tile cannot hide latency.
        rows = left if left <= tallest else (left + 1) >> 1 if left < 2 * tallest else tallest
        a_tile, c_tile = pointer(a[0], row * a[1]), pointer(c[0], row * c[1])
        shape = (rows, vectors, widths[0], widths[1], k)
        _tile(shape + (a_tile, a[1], a[2], b[0], b[1], b[2], c_tile, c[1], c[2], accumulate))  # noqa: RUF005
        row, line, asked = row + rows, asked >> PACE_BITS, asked + pace * rows * vectors * k
        for later in range(line, asked >> PACE_BITS):
            prefetch(place, later * lanes(place) * (64 // VECTOR_BYTES))
    return place, asked, pace


@inner
def gemm(count: int, m: int, n: int, k: int, a: Any, b: Any, c: Any, accumulate: int) -> None:
    """`c[t] (+)= a @ b[t]` for `t < count`, with `a` of `(m, k)` and `b[t]` of `(k, n)`.

    `a` is `(pointer, row stride, column stride)`; `b` and `c` are `(pointer, row stride, stride of t)`,
    with contiguous rows. An entry's sum runs in one order, whatever its neighbours.
    """
    gemm_fetching(count, m, n, k, a, b, c, accumulate, (b[0], 0, 0))


@inner
def gemm_fetching(
    count: int, m: int, n: int, k: int, a: Any, b: Any, c: Any, accumulate: int, ahead: Any
) -> Any:
    """`gemm`, which meanwhile asks for memory that is needed next, and returns how far it got.

    `ahead` is a pointer, the cache lines asked for so far, and the lines to ask for with each vector
    multiply-add. The two numbers are in units of `2 ** -PACE_BITS`.
    """
    width = lanes(c[0])
    # Where rows fit in one vector, a tile spans several products.
    across = n <= width
    columns = count if across else (n + width - 1) // width
    b_next, c_next = (b[2], c[2]) if across else (width, width)
    for product in range(1 if across else count):
        for start in range(0, k, _DEPTH):
            depth = k - start if k - start < _DEPTH else _DEPTH
            a_part = (pointer(a[0], start * a[2]), a[1], a[2])
            column = 0
            while column < columns:
                left = columns - column
                vectors = left if left <= _VECTORS else (left + 1) >> 1 if left < 2 * _VECTORS else _VECTORS
                last = n - (columns - 1) * width if vectors == left else width
                b_part = (pointer(b[0], product * b[2] + start * b[1] + column * b_next), b[1], b_next)
                c_part = (pointer(c[0], product * c[2] + column * c_next), c[1], c_next)
                widths = (n, n) if across else (width, last)
                ahead = _panel(m, depth, vectors, widths, a_part, b_part, c_part, accumulate | start, ahead)
                column += vectors
    return ahead
