"""The node records of the k-d tree, and their bounding boxes."""

from typing import Any

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.simd import reduce_max, reduce_min, select_lanes
from geodense._numba.simd_wide import WIDTH, load, make_prefix_mask
from geodense.typing import FloatArray

#: An element of a structured array, whose fields Numba exposes as attributes.
type Record = Any
type RecordArray = Any

NODE_DTYPE = np.dtype(
    [
        # The minimum and maximum corners of the bounding box.
        *[(bound, np.float64) for bound in ("x0", "y0", "z0", "x1", "y1", "z1")],
        # The index range of the node's unique points.
        ("start", np.int32),
        ("stop", np.int32),
        ("child", np.int32),  # the left child, or 0 in a leaf; the right child is `child + 1`
        ("parent", np.int32),  # -1 in a root
    ],
    align=True,
)


@jit_inline
def compute_squared_diagonal(node: Record) -> float:
    """Return the squared diagonal of the bounding box of `node`."""
    dx, dy, dz = node.x1 - node.x0, node.y1 - node.y0, node.z1 - node.z0
    return dx * dx + dy * dy + dz * dz


@jit_inline
def point_to_node_min_rdist(node: Record, x: float, y: float, z: float) -> float:
    """Return the rdist from (`x`, `y`, `z`) to the bounding box of `node`."""
    dx = x - min(max(x, node.x0), node.x1)
    dy = y - min(max(y, node.y0), node.y1)
    dz = z - min(max(z, node.z0), node.z1)
    return (dx * dx + dy * dy) + dz * dz


@jit_inline
def node_to_node_min_rdist(node: Record, other: Record) -> float:
    """Return the rdist between the bounding boxes of `node` and `other`."""
    dx = max(max(node.x0 - other.x1, other.x0 - node.x1), 0.0)
    dy = max(max(node.y0 - other.y1, other.y0 - node.y1), 0.0)
    dz = max(max(node.z0 - other.z1, other.z0 - node.z1), 0.0)
    return (dx * dx + dy * dy) + dz * dz


@jit_inline
def find_min_max(values: FloatArray, start: int, stop: int) -> tuple[float, float]:
    """Return the range of `values[start:stop]`. `values` is padded for SIMD loads."""
    tail = load(values, max(start, stop - WIDTH))
    minima = maxima = select_lanes(make_prefix_mask(stop - start), tail, values[start])
    for i in range(start, stop - WIDTH, WIDTH):
        minima, maxima = min(minima, load(values, i)), max(maxima, load(values, i))
    return reduce_min(minima), reduce_max(maxima)
