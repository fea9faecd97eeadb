"""Machine vectors and raw pointers for kernels.

A vector is one register of float32 or float64: 64 bytes with AVX-512, 32 with AVX2, otherwise 16.
It supports `+ - * /` with its own kind. A *place* is a contiguous array or a pointer, indexed flat
and unchecked. A pointer does not keep its array alive: take pointers only to a kernel's arguments.
"""

import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx2" in _FEATURES else 16
_INT32 = ir.IntType(32)
_MOST_SCRATCH_BYTES = 2 << 20
_scratch = threading.local()


def lanes_of(dtype: Any) -> int:
    """Entries of `dtype` in one vector, for Python callers."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_zeros(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts on a cache line, so that no vector access straddles two."""
    itemsize = np.dtype(dtype).itemsize
    raw = np.zeros(size + 64 // itemsize, dtype)
    start = -raw.__array_interface__["data"][0] % 64 // itemsize
    return raw[start : start + size]


def scratch(size: int, dtype: Any, slot: int = 0) -> np.ndarray:
    """An aligned flat array of at least `size` arbitrary entries, until this thread asks for `slot` again."""
    kept: dict[Any, np.ndarray] = _scratch.__dict__
    array = kept.get((dtype, slot))
    if array is None or len(array) < size:
        array = aligned_zeros(size, dtype)
        if array.nbytes <= _MOST_SCRATCH_BYTES:
            kept[dtype, slot] = array
    return array


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


def emit_splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT32, lanes)([0] * lanes))


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def llvm_suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def emit_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.{llvm_suffix(left.type)}", left.type, left, right, addend)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `place[index]`, from the first two arguments of an intrinsic."""
    base = arguments[0]
    if isinstance(signature.args[0], types.Array):
        base = context.make_array(signature.args[0])(context, builder, base).data
    return builder.gep(base, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@intrinsic
def pointer(typing: Any, place: Any, index: Any) -> Any:
    """A pointer to `place[index]`."""
    return types.CPointer(place.dtype)(place, index), _address


@intrinsic
def pointer_as(typing: Any, kind: Any, place: Any, index: Any) -> Any:
    """`pointer`, to entries of a NumPy type or of another place's, so that one workspace serves several."""
    result = types.CPointer(kind.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, types.void(place, index), arguments[1:])
        return builder.bitcast(address, context.get_value_type(result))

    return result(kind, place, index), emit


@intrinsic
def lanes(typing: Any, place: Any) -> Any:
    """Entries of the place's type in one vector: a constant."""
    count = Vector(place.dtype).lanes
    return types.intp(place), lambda context, *_: context.get_constant(types.intp, count)


def emit_mask(builder: Any, count: Any, lanes: int) -> Any:
    """True in the first `count` lanes."""
    positions = ir.VectorType(_INT32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", positions, emit_splat(builder, builder.trunc(count, _INT32), lanes))


def emit_load(builder: Any, vector: Any, address: Any, mask: Any = None) -> Any:
    address = builder.bitcast(address, vector.as_pointer())
    if mask is None:
        return builder.load(address, align=1, typ=vector)
    name, zero = f"llvm.masked.load.{llvm_suffix(vector)}.p0", vector([0.0] * vector.count)
    return emit_call(builder, name, vector, address, _INT32(1), mask, zero)


def emit_store(builder: Any, value: Any, address: Any, mask: Any = None) -> None:
    address = builder.bitcast(address, value.type.as_pointer())
    if mask is None:
        builder.store(value, address, align=1)
    else:
        name = f"llvm.masked.store.{llvm_suffix(value.type)}.p0"
        emit_call(builder, name, ir.VoidType(), value, address, _INT32(1), mask)


@intrinsic
def load(typing: Any, place: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return emit_load(builder, vector, _address(context, builder, signature, arguments))

    return Vector(place.dtype)(place, index), emit


@intrinsic
def store(typing: Any, place: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, arguments[2], _address(context, builder, signature, arguments))

    return types.void(place, index, Vector(place.dtype)), emit


@intrinsic
def load_some(typing: Any, place: Any, index: Any, count: Any) -> Any:
    """`load` of at most `count` entries, with zeros after them. LLVM leaves short runs to scalar code."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        mask = emit_mask(builder, arguments[2], vector.count)
        return emit_load(builder, vector, _address(context, builder, signature, arguments), mask)

    return Vector(place.dtype)(place, index, types.intp), emit


@intrinsic
def load_as(typing: Any, like: Any, place: Any, index: Any, count: Any) -> Any:
    """`load_some`, widened to the type of the place `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = context.get_value_type(signature.return_type)
        narrow = ir.VectorType(context.get_value_type(place.dtype), wide.count)
        address = _address(context, builder, types.void(place, index), arguments[1:])
        value = emit_load(builder, narrow, address, emit_mask(builder, arguments[3], wide.count))
        return value if narrow == wide else builder.fpext(value, wide)

    return Vector(like.dtype)(like, place, index, types.intp), emit


@intrinsic
def store_some(typing: Any, place: Any, index: Any, count: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        mask = emit_mask(builder, arguments[2], arguments[3].type.count)
        emit_store(builder, arguments[3], _address(context, builder, signature, arguments), mask)

    return types.void(place, index, types.intp, Vector(place.dtype)), emit


@intrinsic
def load_strided(typing: Any, place: Any, index: Any, stride: Any, count: Any) -> Any:
    """Entries that lie `stride` apart. After `count` of them, the last is repeated."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, vector = (
            _address(context, builder, signature, arguments),
            context.get_value_type(signature.return_type),
        )
        result, last = vector(ir.Undefined), builder.sub(arguments[3], arguments[3].type(1))
        for lane in map(last.type, range(vector.count)):
            steps = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            value = builder.load(builder.gep(first, [builder.mul(steps, arguments[2])]))
            result = builder.insert_element(result, value, lane)
        return result

    return Vector(place.dtype)(place, index, types.intp, types.intp), emit


def emit_prefetch(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


@intrinsic
def prefetch(typing: Any, place: Any, index: Any) -> Any:
    """Ask for the cache line of `place[index]`. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, _address(context, builder, signature, arguments))

    return types.void(place, index), emit


@intrinsic
def splat(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector of the same type as the place or vector `like`."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_splat(builder, context.cast(builder, arguments[1], value, like.dtype), vector.lanes)

    return vector(like, value), emit


def emit_total(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) >= 1:
        low, high = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
        value = builder.fadd(
            builder.shuffle_vector(value, value, low), builder.shuffle_vector(value, value, high)
        )
    return builder.extract_element(value, _INT32(0))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return vector.dtype(vector), lambda _, builder, __, arguments: emit_total(builder, arguments[0])


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`."""
    return left(left, left, left), lambda _, builder, __, arguments: emit_fma(builder, *arguments)


@intrinsic
def where_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left > right`, else `otherwise`. A NaN is never greater."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return left(left, left, left, left), emit


def _binary(emit: Callable[..., Any]) -> Any:
    @intrinsic
    def lanewise(typing: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, arguments: emit(builder, *arguments)

    return lanewise


def _unary(name: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        return emit_call(builder, f"llvm.{name}.{llvm_suffix(vector)}", vector, *arguments)

    @intrinsic
    def lanewise(typing: Any, value: Any) -> Any:
        return value(value), emit

    return lanewise


maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
sqrt = _unary("sqrt")
absolute = _unary("fabs")


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def result_type(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None

    @lower_builtin(symbol, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)
