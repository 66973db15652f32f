"""Explicit SIMD vectors, for loops that are too short or branch too much to auto-vectorize.

`load` and `splat` return a vector that supports `+`, `-`, `*`, `/`, `min` and `max` with another
vector or a scalar on the right. A comparison returns an integer mask with one bit per lane. LLVM
lowers these to the instructions of the host CPU. An array that is read with `load` must end with
`LANES` items of padding, which `make_prefix_mask` excludes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from geodense._numba.jit import jit_inline

LANES = 8

_INT64 = ir.IntType(64)
# Numba annotates an intrinsic with the signature of its definition, not that of its calls.
_intrinsic: Any = extending.intrinsic


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"vector({width} x {dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        item_type = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(item_type, vector.width))


def create_loader(width: int) -> Callable[[Any, int], Any]:
    """Return an intrinsic that loads `width` items from index `start` of a flattened array."""

    def load_vector(_: Any, array: types.Array, start: types.Integer) -> Any:
        vector = _VectorType(array.dtype, width)

        def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
            address = _emit_address(context, builder, array, vector, *args)
            return builder.load(address, align=1, typ=context.get_value_type(vector))

        return vector(array, types.int64), generate_code

    return _intrinsic(load_vector)


def create_splatter(width: int) -> Callable[[Any], Any]:
    """Return an intrinsic that broadcasts a scalar to `width` lanes."""

    def splat_scalar(_: Any, scalar: types.Number) -> Any:
        vector = _VectorType(scalar, width)
        return vector(scalar), lambda _, builder, __, args: _emit_broadcast(builder, args[0], width)

    return _intrinsic(splat_scalar)


def _store_vector(_: Any, array: types.Array, start: Any, vector: _VectorType) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _emit_address(context, builder, array, vector, *args[:2]), align=1)
        return context.get_dummy_value()

    signature = types.none(array, types.int64, vector)
    return (signature, generate_code) if array.dtype == vector.dtype else None


def _compress_store(_: Any, array: types.Array, start: Any, vector: _VectorType, mask: Any) -> Any:
    """Pack the float64 lanes in `mask` at `start`. Up to a whole vector is overwritten."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values, mask = args[2:]
        address = _emit_address(context, builder, array, vector, *args[:2])
        features = context.codegen().magic_tuple()[2]
        if "+avx2" in features and "+avx512f" not in features:  # LLVM would use scalar code
            _emit_avx2_compress_store(context, builder, values, mask, address)
        else:
            flags, garbage = _to_bool_vector(builder, mask, vector.width), values.type(ir.Undefined)
            name = "experimental.vector.compress"
            packed = _call_llvm_intrinsic(builder, name, values.type, values, flags, garbage)
            builder.store(packed, address, align=1)
        return context.get_dummy_value()

    signature = types.none(array, types.int64, vector, types.int64)
    return (signature, generate_code) if array.dtype == types.float64 else None


def _emit_avx2_compress_store(
    context: Any, builder: Any, values: Any, mask: Any, address: Any
) -> None:
    """Pack four 64-bit lanes at a time, by a permutation of their 32-bit words from a table."""
    words = ir.VectorType(ir.IntType(32), 8)
    permutations = [
        words(sorted(range(8), key=lambda word: not bits >> word // 2 & 1)) for bits in range(16)
    ]
    table = context.insert_unique_const(
        builder.module, "compress_permutations", ir.ArrayType(words, 16)(permutations)
    )
    permute = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(words, [words, words]), "llvm.x86.avx2.permd"
    )
    address = builder.bitcast(address, values.type.element.as_pointer())
    for first in range(0, values.type.count, 4):
        part = builder.bitcast(_emit_shuffle(builder, values, [*range(first, first + 4)]), words)
        part_mask = builder.and_(builder.lshr(mask, _INT64(first)), _INT64(15))
        indices = builder.load(builder.gep(table, [_INT64(0), part_mask]), align=1)
        packed = builder.call(permute, [part, indices])
        builder.store(packed, builder.bitcast(address, words.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(part_mask)])


def _select_lanes(_: Any, mask: types.Integer, if_set: Any, if_clear: Any) -> Any:
    """Blend `if_set` in the lanes of `mask` with `if_clear` in the rest. One may be a scalar."""
    vector = if_set if isinstance(if_set, _VectorType) else if_clear

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(
            _to_bool_vector(builder, args[0], vector.width),
            _to_vector(context, builder, args[1], if_set, vector),
            _to_vector(context, builder, args[2], if_clear, vector),
        )

    return vector(types.int64, if_set, if_clear), generate_code


def _load_scalar(_: Any, array: types.Array, index: types.Integer) -> Any:
    """Load one item of a flattened array, without the check for a negative `index`."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = _emit_address(context, builder, array, _VectorType(array.dtype, 1), *args)
        item_type = context.get_value_type(array.dtype)
        return builder.load(builder.bitcast(address, item_type.as_pointer()), typ=item_type)

    return array.dtype(array, types.int64), generate_code


def _multiply_add(_: Any, vector: _VectorType, factor: Any, addend: _VectorType) -> Any:
    """Return `vector * factor + addend`, fused if the CPU can. Do not use it for comparisons."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        factors = _to_vector(context, builder, args[1], factor, vector)
        product = builder.fmul(args[0], factors, flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return vector(vector, factor, vector), generate_code


def _square_root(_: Any, vector: _VectorType) -> Any:
    return vector(vector), lambda _, builder, __, args: _call_llvm_intrinsic(
        builder, "sqrt", args[0].type, *args
    )


def _extract_lane(_: Any, vector: _VectorType, index: types.Integer) -> Any:
    signature = vector.dtype(vector, types.int64)
    return signature, lambda _, builder, __, args: builder.extract_element(*args)


def _count_set_bits(_: Any, mask: types.Integer) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


def _count_trailing_zeros(_: Any, mask: types.Integer) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.false_bit
    )


def _emit_address(
    context: Any, builder: Any, array_type: Any, vector: _VectorType, array: Any, start: Any
) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(vector.width - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    pointer_type = context.get_value_type(vector).as_pointer()
    return builder.bitcast(builder.gep(view.data, [start]), pointer_type)


def _emit_shuffle(builder: Any, vector: Any, indices: list[int]) -> Any:
    shuffle_mask = ir.VectorType(ir.IntType(32), len(indices))(indices)
    return builder.shuffle_vector(vector, vector, shuffle_mask)


def _emit_broadcast(builder: Any, scalar: Any, width: int) -> Any:
    undefined = ir.VectorType(scalar.type, width)(ir.Undefined)
    return _emit_shuffle(builder, builder.insert_element(undefined, scalar, _INT64(0)), [0] * width)


def _to_vector(context: Any, builder: Any, value: Any, value_type: Any, vector: _VectorType) -> Any:
    if isinstance(value_type, _VectorType):
        return value
    return _emit_broadcast(
        builder, context.cast(builder, value, value_type, vector.dtype), vector.width
    )


def _to_bool_vector(builder: Any, mask: Any, width: int) -> Any:
    bits = builder.trunc(mask, ir.IntType(width))
    return builder.bitcast(bits, ir.VectorType(ir.IntType(1), width))


def _call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *operands: Any) -> Any:
    """Call the LLVM intrinsic `name` on floating-point vectors."""
    function_type = ir.FunctionType(return_type, [operand.type for operand in operands])
    vector_type = operands[0].type
    name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), operands
    )


def _overload_binary(
    function: Any, generate_code: Callable[[Any, Any, Any], Any], returns_mask: bool = False
) -> None:
    """Overload `function` for a vector on the left, and a vector or a scalar on the right."""

    @type_callable(function)
    def create_typer(_: Any) -> Any:
        def infer_type(left, right):  # type: ignore[no-untyped-def]
            if isinstance(left, _VectorType):
                return types.int64 if returns_mask else left

        return infer_type

    @lower_builtin(function, _VectorType, types.Any)
    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, right = signature.args
        result = generate_code(
            builder, args[0], _to_vector(context, builder, args[1], right, vector)
        )
        if returns_mask:
            return builder.zext(builder.bitcast(result, ir.IntType(vector.width)), _INT64)
        return result


def _create_reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[[Any], Any]:
    """Return an intrinsic that reduces a vector to a scalar by a butterfly of `combine`."""

    def generate_code(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector, width = args[0], args[0].type.count
        for level in reversed(range(width.bit_length() - 1)):
            partner_indices = [index ^ 1 << level for index in range(width)]
            vector = combine(builder, vector, _emit_shuffle(builder, vector, partner_indices))
        return builder.extract_element(vector, _INT64(0))

    return _intrinsic(lambda _, vector: (vector.dtype(vector), generate_code))


def _create_comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    def generate_code(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_signed if is_integer else builder.fcmp_ordered)(symbol, left, right)

    return generate_code


def _create_arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    def generate_code(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return getattr(builder, name if is_integer else f"f{name}")(left, right)

    return generate_code


def _create_min_max(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(_create_comparison(symbol)(builder, a, b), a, b)


_overload_binary(operator.add, _create_arithmetic("add"))
_overload_binary(operator.sub, _create_arithmetic("sub"))
_overload_binary(operator.mul, ir.IRBuilder.fmul)
_overload_binary(operator.truediv, ir.IRBuilder.fdiv)
_overload_binary(max, _create_min_max(">"))
_overload_binary(min, _create_min_max("<"))
_overload_binary(operator.eq, _create_comparison("=="), returns_mask=True)
_overload_binary(operator.gt, _create_comparison(">"), returns_mask=True)
_overload_binary(operator.ne, _create_comparison("!="), returns_mask=True)
_overload_binary(operator.lt, _create_comparison("<"), returns_mask=True)
_overload_binary(operator.le, _create_comparison("<="), returns_mask=True)
_overload_binary(operator.ge, _create_comparison(">="), returns_mask=True)

load = create_loader(LANES)
splat = create_splatter(LANES)
store: Callable[[Any, int, Any], None] = _intrinsic(_store_vector)
compress_store: Callable[[Any, int, Any, int], None] = _intrinsic(_compress_store)
select_lanes: Callable[[int, Any, Any], Any] = _intrinsic(_select_lanes)
load_scalar: Callable[[Any, int], Any] = _intrinsic(_load_scalar)
multiply_add: Callable[[Any, Any, Any], Any] = _intrinsic(_multiply_add)
square_root: Callable[[Any], Any] = _intrinsic(_square_root)
extract_lane: Callable[[Any, int], Any] = _intrinsic(_extract_lane)
reduce_min = _create_reduction(_create_min_max("<"))
reduce_max = _create_reduction(_create_min_max(">"))
reduce_add = _create_reduction(_create_arithmetic("add"))
count_set_bits: Callable[[int], int] = _intrinsic(_count_set_bits)
count_trailing_zeros: Callable[[int], int] = _intrinsic(_count_trailing_zeros)


@jit_inline
def make_prefix_mask(count: int) -> int:
    """Return the mask of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1
