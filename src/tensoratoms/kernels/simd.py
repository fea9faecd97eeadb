"""Machine vectors and raw pointers for kernels.

A vector is one register of float32 or float64: 64 bytes with AVX-512, 32 with AVX2, otherwise 16.
It supports `+ - * /` with its own kind. A *place* is a contiguous array or a pointer, indexed flat
and unchecked. A pointer does not keep its array alive: take pointers only to a kernel's arguments.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tensoratoms.kernels.emitting import (
    emit_call,
    emit_fma,
    emit_load,
    emit_mask,
    emit_prefetch,
    emit_splat,
    emit_store,
    emit_total,
    llvm_suffix,
)

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx2" in _FEATURES else 16


def lanes_of(dtype: Any) -> int:
    """Entries of `dtype` in one vector, for Python callers."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), vector.lanes))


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
