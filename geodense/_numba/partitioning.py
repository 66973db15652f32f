"""Point location in a k-d partition of space into tiles."""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_kernel
from geodense.typing import FloatArray, IntArray


class SplitTree(NamedTuple):
    """Node k sends a point right if (its coordinate `axes[k]`, its row) ≥ (`values[k]`, `rows[k]`).

    The row breaks ties, so that duplicate points can be split among tiles.
    """

    axes: IntArray
    values: FloatArray
    rows: IntArray
    #: (n, 2): the left and the right child, each a node index or, for a leaf, `~tile`.
    children: IntArray


@jit_kernel
def find_tiles(tree: SplitTree, coordinates: FloatArray, rows: IntArray, tiles: IntArray) -> None:
    """Fill `tiles` with the tile index of each point in `coordinates` (dimensions, n)."""
    for i in range(len(rows)):
        node = 0 if len(tree.axes) else ~0
        while node >= 0:
            k = np.uint64(node)
            value, split_value = coordinates[np.uint64(tree.axes[k]), i], tree.values[k]
            is_right = (value > split_value) | ((value == split_value) & (rows[i] >= tree.rows[k]))
            node = tree.children[k, np.uint64(is_right)]
        tiles[i] = ~node
