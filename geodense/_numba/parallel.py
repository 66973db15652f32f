"""Run GIL-free kernels on all cores, in chunks.

Plain threads, unlike Numba's `parallel=True`, are safe across forks and concurrent calls. Between
chunks, the calling thread handles Ctrl-C and reports progress.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from numbers import Integral
from typing import Any

import loky
import numpy as np
from numpy.typing import NDArray

from geodense._numba.jit import config
from geodense.errors import InputError, Parameter

MAX_THREADS = 256
_CHUNKS_PER_THREAD = 16
_REDUCE_CHUNK_SIZE = 300_000

# Numba's own default ignores a container's CPU quota.
_DEFAULT_THREAD_COUNT = min(
    config.NUMBA_NUM_THREADS if "NUMBA_NUM_THREADS" in os.environ else loky.cpu_count(), MAX_THREADS
)
_thread_count: ContextVar[int] = ContextVar("threads", default=_DEFAULT_THREAD_COUNT)
#: Called with (completed task count, total task count) as a parallel step advances.
progress_callback: ContextVar[Callable[[int, int], None] | None] = ContextVar(
    "progress", default=None
)


def _create_pool() -> None:
    global _pool
    # A parallel step that is nested in a task runs serially, to keep within the thread count.
    _pool = ThreadPoolExecutor(MAX_THREADS, "geodense", _thread_count.set, (1,))


_pool: ThreadPoolExecutor
_create_pool()
if hasattr(os, "register_at_fork"):  # a child inherits the pool but not its threads
    os.register_at_fork(after_in_child=_create_pool)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Set the number of threads that geodense uses inside a `with` block.

    The default is one thread per core, within a container's CPU quota, or `NUMBA_NUM_THREADS` if
    that is set. The setting applies to the current thread or asyncio task only, and blocks can be
    nested.

    Args:
        count: The number of threads, from 1 to 256.

    Returns:
        A context manager that restores the previous number on exit.

    Raises:
        InputError: On entering the block, if `count` is not an integer from 1 to 256.

    Examples:
        >>> import geodense as gd
        >>> with gd.threads(1):
        ...     result = gd.dbscan([[0, 0], [1, 0], [9, 9]], eps=2, min_samples=2)
        >>> result.labels.tolist()
        [0, 0, -1]
    """
    if not isinstance(count, Integral) or not 1 <= count <= MAX_THREADS:
        raise InputError(
            t"{Parameter('threads', count)} must be an integer from 1 to {MAX_THREADS}."
        )
    token = _thread_count.set(int(count))
    try:
        yield
    finally:
        _thread_count.reset(token)


def get_thread_count() -> int:
    return _thread_count.get()


def parallel_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task]
) -> list[Result]:
    """Return `function(task)` for every task, in order, computed on all threads."""
    if len(tasks) <= 1:
        return [function(task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    pending_tasks = deque(enumerate(tasks))

    def run_tasks(report_progress: Callable[[int, int], None] | None = None) -> None:
        try:
            while True:
                try:
                    index, task = pending_tasks.popleft()
                except IndexError:
                    return
                results[index] = function(task)
                if report_progress:
                    report_progress(index + 1, len(tasks))
        finally:
            pending_tasks.clear()  # after an error or Ctrl-C, other threads start no further task

    futures = [_pool.submit(run_tasks) for _ in range(min(get_thread_count(), len(tasks)) - 1)]
    try:
        run_tasks(progress_callback.get())
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return results


def split_range(size: int, min_chunk_size: int) -> list[tuple[int, int]]:
    """Split `range(size)` evenly among the threads, in chunks of at least `min_chunk_size`."""
    if size < 2 * min_chunk_size:
        return [(0, size)]
    thread_count = get_thread_count()
    chunk_count = min(size // min_chunk_size, thread_count * _CHUNKS_PER_THREAD)
    if chunk_count > thread_count:
        chunk_count -= chunk_count % thread_count
    return list(pairwise(size * i // chunk_count for i in range(chunk_count + 1)))


def parallel_for[Result](
    function: Callable[..., Result], size: int, *args: Any, min_chunk_size: int
) -> list[Result]:
    """Call `function(*args, start, stop)` on chunks of `range(size)`, on all threads.

    Processing `min_chunk_size` items should take at least 0.1 ms, the cost of waking a thread.
    """
    return parallel_map(lambda chunk: function(*args, *chunk), split_range(size, min_chunk_size))


def parallel_take(values: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    """Return `values[indices]` for valid, non-negative `indices`, gathered on all threads."""
    values = np.ascontiguousarray(values)  # or else each chunk's `take` would copy it
    result = np.empty((len(indices), *values.shape[1:]), values.dtype)

    def take_chunk(start: int, stop: int) -> None:
        # The default mode would copy through a buffer.
        values.take(indices[start:stop], axis=0, out=result[start:stop], mode="clip")

    parallel_for(take_chunk, len(indices), min_chunk_size=100_000)
    return result


def parallel_copy(source: NDArray[Any], target: NDArray[Any]) -> NDArray[Any]:
    """Copy `source` to `target`, cast to its type, on all threads, and return `target`."""

    def copy_chunk(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    parallel_for(copy_chunk, len(source), min_chunk_size=250_000)
    return target


def parallel_reduce(ufunc: np.ufunc, values: NDArray[Any]) -> Any:
    """Reduce `values` and an initial 0 to a Python scalar, the same on any number of threads."""
    chunks = [
        values[start : start + _REDUCE_CHUNK_SIZE]
        for start in range(0, len(values), _REDUCE_CHUNK_SIZE)
    ]
    partial_results = parallel_map(ufunc.reduce, chunks)
    return ufunc.reduce(np.array(partial_results, values.dtype), initial=0).item()
