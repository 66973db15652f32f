"""Intrinsics that avoid a mispredicted branch or a cache miss, and change no result."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

#: The number of loop iterations by which a prefetch precedes the access.
PREFETCH_DISTANCE = 24

_intrinsic: Any = extending.intrinsic


def _select_scalar(_: Any, condition: types.Boolean, if_true: Any, if_false: Any) -> Any:
    """Return one of two integers by a conditional move, for a `condition` that is unpredictable."""

    def generate_code(_: Any, builder: Any, __: Any, args: Any) -> Any:
        result = builder.select(*args)
        result.set_metadata("unpredictable", builder.module.add_metadata([]))
        return result

    return types.int64(types.boolean, types.int64, types.int64), generate_code


def _prefetch_item(_: Any, array: types.Array, index: types.Integer) -> Any:
    """Start to load item `index` of a flattened array into the cache, for a later random access."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        options = [cgutils.int32_t(option) for option in (0, 3, 1)]  # read, all levels, data
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *3 * [cgutils.int32_t]])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *options])
        return context.get_dummy_value()

    return types.none(array, types.int64), generate_code


select_scalar: Callable[[Any, Any, Any], int] = _intrinsic(_select_scalar)
prefetch_item: Callable[[Any, int], None] = _intrinsic(_prefetch_item)
