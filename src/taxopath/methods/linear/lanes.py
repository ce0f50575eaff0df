"""Eight floats in one register, and prefetching: what numba's own vectoriser does not give to short, scattered rows.

LLVM lowers these to AVX, SSE or NEON. numba's cache does not notice an edit here, so delete `__pycache__` after one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`array[index:index + LANES]` of a flat float32 or int8 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        address = builder.bitcast(_address(context, builder, array, *arguments), stored.as_pointer())
        values = builder.load(address, align=1)
        return values if array.dtype == types.float32 else builder.sitofp(values, _FLOATS)

    return Lanes()(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, values: Any) -> Any:
    """`array[index:index + LANES] = values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments[:2]), _FLOATS.as_pointer())
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.int64, values), generate


@intrinsic
def add_scaled(typing: Any, total: Any, factor: Any, values: Any) -> Any:
    """`total + factor * values`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, None), arguments[1], _INT(0))
        factors = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, LANES), None))
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2], flags=["contract"]), flags=["contract"])

    return Lanes()(total, types.float32, values), generate


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache. An index out of bounds does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # for reading, into every level, as data

    return types.void(array, types.int64), generate
