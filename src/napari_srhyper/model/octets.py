"""Eight float32 values at once, for kernels whose loops are too short for numba to vectorise.

An octet is a tuple, which these operations keep in one vector register. Indices are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

OCTET = types.UniTuple(types.float32, 8)  # type: ignore[no-untyped-call]
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), 8), ir.IntType(32)
#: Kernels call an intrinsic without its first argument.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _as_vector(builder: Any, values: list[Any]) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INDEX(lane))
    return vector


def _from_octet(builder: Any, octet: Any) -> Any:
    return _as_vector(builder, [builder.extract_value(octet, lane) for lane in range(8)])


def _as_octet(context: Any, builder: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, _INDEX(lane)) for lane in range(8)]
    return context.make_tuple(builder, OCTET, lanes)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    if kind.dtype != types.float32 or kind.layout != "C":
        raise TypeError(f"Octets need a contiguous float32 array, not {kind}.")
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + 8]` of a contiguous float32 array."""

    def code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = builder.load(_pointer(context, builder, array, *arguments), align=4)
        return _as_octet(context, builder, vector)

    return OCTET(array, types.intp), code


@_intrinsic
def store(_: Any, array: Any, index: Any, octet: Any) -> Any:
    """The inverse of `load`."""

    def code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        target = _pointer(context, builder, array, *arguments[:2])
        builder.store(_from_octet(builder, arguments[2]), target, align=4)

    return types.void(array, types.intp, OCTET), code


@_intrinsic
def multiply_add(_: Any, number: Any, octet: Any, other: Any) -> Any:
    """`number * octet + other`."""

    def code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        a, b = (_from_octet(builder, argument) for argument in arguments[1:])
        product = builder.fmul(_as_vector(builder, [arguments[0]] * 8), a, flags=["fast"])
        return _as_octet(context, builder, builder.fadd(product, b, flags=["fast"]))

    return OCTET(types.float32, OCTET, OCTET), code
