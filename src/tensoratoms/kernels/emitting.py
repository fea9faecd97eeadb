"""The LLVM instructions that `simd` and the register tiles are made of."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

_INT32 = ir.IntType(32)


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


def emit_prefetch(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, cgutils.voidptr_t)
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


def emit_total(builder: Any, value: Any) -> Any:
    while (half := value.type.count // 2) >= 1:
        low, high = (ir.VectorType(_INT32, half)(list(range(at, at + half))) for at in (0, half))
        value = builder.fadd(
            builder.shuffle_vector(value, value, low), builder.shuffle_vector(value, value, high)
        )
    return builder.extract_element(value, _INT32(0))
