"""Lock-free concurrent union-find with path splitting. `parent[i] == i` marks a root."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from geodense._numba.jit import jit_helper, jit_inline
from geodense.typing import IntArray


def _compare_and_swap(_: Any, array: types.Array, index: Any, expected: Any, value: Any) -> Any:
    """Atomically set `array[index] = value` if it equals `expected`, and return whether it did."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        value_and_success = builder.cmpxchg(
            builder.gep(data, [args[1]]), args[2], args[3], "seq_cst"
        )
        return builder.extract_value(value_and_success, 1)

    return types.boolean(array, types.int64, array.dtype, array.dtype), generate_code


compare_and_swap: Any = intrinsic(_compare_and_swap)


@jit_inline
def find_root(parent: IntArray, item: int) -> int:
    """Return the root of the set that contains `item`."""
    node = np.uint64(item)  # unsigned, to avoid the check for negative indices
    ancestor = np.uint64(parent[node])
    while np.uint64(parent[ancestor]) != ancestor:
        # Any ancestor is a valid parent, so threads may shorten paths without a lock.
        parent[node] = parent[ancestor]
        node, ancestor = ancestor, np.uint64(parent[ancestor])
    root: Any = np.int64(ancestor)
    return root


@jit_helper
def union_sets(parent: IntArray, rank: IntArray, a: int, b: int) -> int:
    """Merge the sets of `a` and `b`, and return the root: the item of minimum, unique `rank`."""
    while True:
        a, b = find_root(parent, a), find_root(parent, b)
        if rank[np.uint64(b)] < rank[np.uint64(a)]:
            a, b = b, a
        if a == b or compare_and_swap(parent, b, b, a):
            return a
