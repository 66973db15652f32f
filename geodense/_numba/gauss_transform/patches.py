"""The partition of the targets into patches, each with its own lattice, and their scheduling.

A patch is normally one thread's task. A patch with a large part of the work is *shared*: all
threads spread its sources, and then all evaluate its targets.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from geodense._numba.gauss_transform.lattice import (
    Lattice,
    add_lattices,
    compute_max_patch_diagonal,
    create_lattice,
    find_nearby_leaves,
    spread_leaves,
)
from geodense._numba.gauss_transform.local_projection import BoundingBox
from geodense._numba.gauss_transform.sources import GaussianSources
from geodense._numba.jit import jit_inline, jit_kernel
from geodense._numba.kdtree.nodes import Record, RecordArray, compute_squared_diagonal
from geodense._numba.kdtree.tree import KDTree
from geodense._numba.parallel import get_thread_count, parallel_for, parallel_map
from geodense.typing import IntArray

#: A range of targets, and the node that bounds them; `_NO_NODE` for a single target.
_PATCH_DTYPE = np.dtype([("start", np.int32), ("stop", np.int32), ("node", np.int32)])
_NO_NODE = -1

#: A patch is shared from this fraction of the work, and from this many sources plus targets.
_MIN_SHARED_FRACTION, _MIN_SHARED_POINT_COUNT = 1 / 64, 40_000
#: The number of targets of a shared patch, and the minimum number of its source leaves, per task.
_TARGETS_PER_TASK, _MIN_LEAVES_PER_TASK = 2048, 300
#: Each task that spreads takes a lattice of 1 MB, which is then added serially.
_MAX_SPREADING_TASK_COUNT = 32
_MIN_POINTS_PER_CHUNK = 4000


def parallel_for_patches(
    kernel: Callable[..., None],
    sources: GaussianSources,
    targets: KDTree,
    *args: Any,
    halo_sigmas: float,
    create_workspace: Callable[[], Any],
    can_share: bool = True,
) -> None:
    """Call `kernel(sources, targets, *args, lattice, workspace, patches)` on all threads.

    Args:
        kernel: Calls `spread_sources` for each of `patches`, and then processes its targets.
        sources: The sources to spread.
        targets: The points to partition into patches.
        args: Further arguments of `kernel`.
        halo_sigmas: The distance from a patch within which sources are spread.
        create_workspace: Called once by each thread.
        can_share: Whether the targets of a patch can be processed in separate calls.
    """
    target_count, stack = len(targets.counts), np.empty(targets.depth + 2, np.int64)
    patches = np.empty(target_count, _PATCH_DTYPE)
    max_diagonal = compute_max_patch_diagonal(sources)
    patches = patches[: _partition_into_patches(targets, max_diagonal, stack, patches)]
    # The estimate of a patch's work assumes that the sources are distributed like the targets.
    point_count = target_count + len(sources.weights)
    costs = (patches["stop"] - patches["start"]) * (point_count / target_count)
    min_shared_cost = max(_MIN_SHARED_FRACTION * point_count, _MIN_SHARED_POINT_COUNT)
    is_shared = (costs >= min_shared_cost) & (patches["node"] != _NO_NODE) & can_share

    @functools.cache
    def get_thread_buffers(_thread_id: int) -> tuple[Lattice, Any]:
        return create_lattice(sources, halo_sigmas), create_workspace()

    def process_patches(patches: RecordArray, **lattice_fields: Any) -> None:
        lattice, workspace = get_thread_buffers(threading.get_ident())
        kernel(sources, targets, *args, lattice._replace(**lattice_fields), workspace, patches)

    partial_lattices: list[Lattice] = []
    for patch in patches[is_shared]:
        box = BoundingBox(*targets.nodes[patch["node"]].item()[:6])
        partial_lattices = partial_lattices or [create_lattice(sources, halo_sigmas)]
        _spread_in_parallel(sources, box, partial_lattices)
        values = partial_lattices[0].values
        process_part = functools.partial(process_patches, values=values, is_shared=True)
        parallel_map(process_part, _split_patch(patch))

    patches, costs = patches[~is_shared], costs[~is_shared]
    cost_offsets = np.append(0, costs.cumsum()).astype(np.int64)

    def process_chunk(start: int, stop: int) -> None:
        process_patches(patches[slice(*cost_offsets.searchsorted((start, stop)))])

    parallel_for(process_chunk, int(cost_offsets[-1]), min_chunk_size=_MIN_POINTS_PER_CHUNK)


@jit_inline
def get_patch_bounds(targets: KDTree, patch: Record) -> BoundingBox:
    if patch.node == _NO_NODE:
        x, y, z = targets.x[patch.start], targets.y[patch.start], targets.z[patch.start]
        return BoundingBox(x, y, z, x, y, z)
    node = targets.nodes[patch.node]
    return BoundingBox(node.x0, node.y0, node.z0, node.x1, node.y1, node.z1)


def _spread_in_parallel(
    sources: GaussianSources, box: BoundingBox, lattices: list[Lattice]
) -> None:
    """Fill `lattices[0]` for `box`. The others, appended as needed, hold partial sums."""
    leaves = lattices[0].leaves[: find_nearby_leaves(sources, lattices[0], box)]
    max_task_count = min(get_thread_count(), _MAX_SPREADING_TASK_COUNT)
    task_count = min(len(leaves) // _MIN_LEAVES_PER_TASK + 1, max_task_count)
    halo_sigmas, parts = lattices[0].halo_sigmas, np.array_split(leaves, task_count)
    lattices += [create_lattice(sources, halo_sigmas) for _ in range(len(lattices), task_count)]
    parallel_map(lambda k: spread_leaves(sources, lattices[k], box, parts[k]), range(task_count))
    add_lattices(lattices[0], lattices[1:task_count])


def _split_patch(patch: Record) -> RecordArray:
    """Return the parts of `patch` as rows of one patch each, whatever the thread count."""
    starts = np.arange(patch["start"], patch["stop"], _TARGETS_PER_TASK)
    parts = np.full(len(starts), patch)
    parts["start"], parts["stop"][:-1] = starts, starts[1:]
    return parts[:, None]


@jit_kernel
def _partition_into_patches(
    tree: KDTree, max_diagonal: float, stack: IntArray, patches: RecordArray
) -> int:
    """Fill `patches` in tree order, and return their count.

    Patches are the largest nodes within `max_diagonal`. In a larger leaf, each point is a patch.
    """
    stack[0], stack_size, count = 0, 1, 0
    while stack_size:
        stack_size -= 1
        node_index = stack[stack_size]
        node = tree.nodes[node_index]
        is_patch = compute_squared_diagonal(node) <= max_diagonal * max_diagonal
        if node.child and not is_patch:
            stack[stack_size], stack[stack_size + 1] = node.child + 1, node.child
            stack_size += 2
            continue
        size = node.stop - node.start if is_patch else 1
        for start in range(node.start, node.stop, size):
            patch, count = patches[count], count + 1
            patch.start, patch.stop = start, start + size
            patch.node = node_index if is_patch else _NO_NODE
    return count
