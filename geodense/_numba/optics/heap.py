"""An indexed binary min-heap with decrease-key, ordered by (key, rank)."""

from typing import NamedTuple

import numpy as np

from geodense._numba.jit import jit_inline
from geodense._numba.kdtree.nodes import Record, RecordArray
from geodense.typing import IntArray

ENTRY_DTYPE = np.dtype([("key", np.float64), ("rank", np.int32), ("item", np.int32)], align=True)
#: The slot of an item that is not in the heap.
ABSENT = -1


class Heap(NamedTuple):
    """The caller tracks the heap's size, which `decrease_key` and `pop_root` return."""

    entries: RecordArray
    #: Each item's index into `entries`, or `ABSENT`.
    slots: IntArray


@jit_inline
def decrease_key(heap: Heap, size: int, item: int, key: float, rank: int) -> int:
    """Insert `item`, or lower its key to `key`. Return the new size."""
    slot = np.int64(heap.slots[np.uint64(item)])
    if slot == ABSENT:
        slot, size = np.int64(size), size + 1
    _heapify_up(heap, slot, item, key, rank)
    return size


@jit_inline
def pop_root(heap: Heap, size: int) -> int:
    """Remove the minimum entry, and return the new size."""
    root_item, last = heap.entries[0].item, heap.entries[np.uint64(size - 1)]
    replace_root(heap, size - 1, last.item, last.key, last.rank)
    heap.slots[np.uint64(root_item)] = ABSENT
    return size - 1


@jit_inline
def replace_root(heap: Heap, size: int, item: int, key: float, rank: int) -> None:
    """Overwrite the minimum entry. Sifts bottom-up, which avoids unpredictable branches."""
    slot, child = 0, 1
    while child < size:
        right = heap.entries[np.uint64(min(child + 1, size - 1))]
        child += _is_less(right.key, right.rank, heap.entries[np.uint64(child)])
        entry = heap.entries[np.uint64(child)]
        _write_entry(heap, slot, entry.item, entry.key, entry.rank)
        slot, child = child, 2 * child + 1
    _heapify_up(heap, slot, item, key, rank)


@jit_inline
def _heapify_up(heap: Heap, slot: int | np.int64, item: int, key: float, rank: int) -> None:
    while slot:
        parent = heap.entries[np.uint64((slot - 1) >> 1)]
        if not _is_less(key, rank, parent):
            break
        _write_entry(heap, slot, parent.item, parent.key, parent.rank)
        slot = (slot - 1) >> 1
    _write_entry(heap, slot, item, key, rank)


@jit_inline
def _is_less(key: float, rank: int, entry: Record) -> bool:
    return (key < entry.key) | ((key == entry.key) & (rank < entry.rank))


@jit_inline
def _write_entry(heap: Heap, slot: int | np.int64, item: int, key: float, rank: int) -> None:
    entry = heap.entries[np.uint64(slot)]
    entry.key, entry.rank, entry.item = key, rank, item
    heap.slots[np.uint64(item)] = slot
