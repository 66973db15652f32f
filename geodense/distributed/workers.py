"""Connect to a Dask cluster, and run the tasks of one step on its workers."""

import logging
import math
import re
import signal
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, LocalCluster
from distributed.client import FutureCancelledError
from distributed.system import MEMORY_LIMIT

from geodense._numba import parallel
from geodense.distributed.versions import validate_cluster_versions
from geodense.errors import GeodenseError, GeodenseWarning, InputError, Parameter, emit_warning
from geodense.units import validate_integer

CONNECT_TIMEOUT_SECONDS = 10
#: The memory that a worker's libraries use. Under a lower limit, Dask could pause it forever.
MIN_WORKER_BYTES = 450_000_000
#: A local cluster starts at most one worker for this much memory.
_BYTES_PER_LOCAL_WORKER = 10**9
#: The peak memory of any step, per point of a tile.
_BYTES_PER_POINT = 300
_DEFAULT_TILE_POINTS = 1_000_000
_MIN_TILE_POINTS = 100_000
_ADDRESS_PATTERN = re.compile(r"(\w+://)?[^/\s]+:\d{1,5}")


@contextmanager
def connect(
    scheduler: str,
    *,
    n_workers: int | None = None,
    threads_per_worker: int = 1,
    memory_limit: str | float | None = "auto",
    **cluster_options: Any,
) -> Iterator[Client]:
    """Open a Dask client for the duration of a `with` block.

    Args:
        scheduler: The address of a scheduler, such as "tcp://HOST:8786", or "local" to start a
            cluster that stops with the block. A local cluster listens on 127.0.0.1 only and has
            no dashboard. The other arguments apply only to it.
        n_workers: The number of worker processes. By default one per core, and at most one per
            gigabyte of memory.
        threads_per_worker: The number of tasks that each worker runs concurrently.
        memory_limit: The memory of each worker, such as "2GB", as in `distributed.LocalCluster`.
        **cluster_options: Any other argument of `distributed.LocalCluster`, such as
            `local_directory` or `dashboard_address`.

    Returns:
        A context manager that yields the `distributed.Client`.

    Raises:
        InputError: `scheduler` is neither "local" nor an address.
        GeodenseError: The scheduler does not respond within 10 seconds.

    Examples:
        >>> from geodense.distributed import connect
        >>> with connect("local", n_workers=1) as client:
        ...     len(client.nthreads())
        1
    """
    if scheduler == "local":
        if n_workers is None:
            max_workers = MEMORY_LIMIT // _BYTES_PER_LOCAL_WORKER
            n_workers = max(min(parallel.get_thread_count(), max_workers), 1)
        defaults: dict[str, Any] = {"host": "127.0.0.1", "silence_logs": logging.CRITICAL}
        if cluster_options.setdefault("dashboard_address", None) is None:
            # The scheduler's status page opens a port even without a dashboard.
            scheduler_options = cluster_options.pop("scheduler_kwargs", None) or {}
            defaults["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"} | scheduler_options
        cluster = LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            memory_limit=memory_limit,
            **defaults | cluster_options,
        )
        with cluster, Client(cluster) as client:
            if cluster.processes:  # threads share the client's warning filters and signals
                client.register_worker_callbacks(_silence_worker)
            yield client
        return
    if not _ADDRESS_PATTERN.fullmatch(scheduler):
        raise InputError(
            t"{Parameter('scheduler', scheduler)} is invalid; "
            t"use 'local', or an address such as tcp://HOST:8786."
        )
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS))
        except (OSError, ValueError, TypeError, OverflowError) as error:
            raise GeodenseError(
                t"Cannot connect to a Dask scheduler at {scheduler} ({error}). Check the address "
                t"and that `dask scheduler` runs there, or use {Parameter('scheduler', 'local')}."
            ) from error
        yield client


def _silence_worker() -> None:
    """Ignore `GeodenseWarning` and SIGINT in a worker process; the client handles both."""
    warnings.simplefilter("ignore", GeodenseWarning)
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class TaskRunner:
    """Runs tasks through `client`, and calls `on_step` with the name of each step as it starts."""

    def __init__(self, client: Client, on_step: Callable[[str], None] | None = None) -> None:
        if not isinstance(client, Client):
            raise InputError(t"{Parameter('client', client)} must be a dask.distributed Client.")
        if client.status != "running":
            raise InputError(t"The status of the Dask client is {client.status!r}; open a new one.")
        validate_cluster_versions(client)
        self._client, self._on_step = client, on_step
        #: The number of tasks that run concurrently.
        self.thread_count = max(sum(client.nthreads().values()), 1)
        if not client.nthreads():
            emit_warning(
                t"The scheduler has no workers; "
                t"start one with `dask worker {client.scheduler.address}`."
            )

    def resolve_tile_points(self, row_count: int, tile_points: int | None = None) -> int:
        """Validate `tile_points`, or select a value for `row_count` rows and the memory limits."""
        if tile_points is not None:
            return validate_integer(tile_points, "tile_points")
        # The shuffle has one slice per pair of tasks; 100 √n keeps each near 10,000 points.
        preferred_size = max(100 * math.sqrt(row_count), _DEFAULT_TILE_POINTS)
        capacities = [
            (worker["memory_limit"] - MIN_WORKER_BYTES) / worker["nthreads"] / _BYTES_PER_POINT
            for worker in self._client.scheduler_info()["workers"].values()
            if worker["memory_limit"]
        ]
        if min(capacities, default=0) < 0:
            raise InputError(
                t"A worker's memory limit is below {MIN_WORKER_BYTES // 10**6} MB, which its "
                t"libraries alone use. Start fewer workers, with 1 GB or more each."
            )
        rows_per_thread = row_count / self.thread_count + 1
        return int(max(min(preferred_size, rows_per_thread, *capacities), _MIN_TILE_POINTS))

    def run_tasks[Result](
        self, step: str, task: Callable[..., Result], *iterables: Iterable[Any]
    ) -> list[Result]:
        """Compute `map(task, *iterables)`. Dask retries tasks, so `task` must be idempotent."""
        return list(self.iter_results(step, task, *iterables))

    def iter_results[Result](
        self, step: str, task: Callable[..., Result], *iterables: Iterable[Any]
    ) -> Iterator[Result]:
        """Like `run_tasks`, but fetch the results one at a time, in order."""
        if self._on_step:
            self._on_step(step)
        on_progress = parallel.progress_callback.get()
        calls = [partial(task, *arguments) for arguments in zip(*iterables, strict=True)]
        # Dask groups tasks, on its dashboard too, by the part of the key before the first hyphen.
        key = step.replace(" ", "_")
        with warnings.catch_warnings():
            # The arguments grow with the number of stays, and the user cannot act on the advice.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._client.map(_call_single_threaded, calls, key=key, pure=False)
        try:
            for completed_count, future in enumerate(futures, 1):
                result = future.result()
                future.release()
                if on_progress:
                    on_progress(completed_count, len(futures))
                yield result
        except KilledWorker as error:
            raise GeodenseError(
                t"Step {step!r} raised KilledWorker, probably out of memory. Increase the "
                t"workers' memory limit or, in Python, reduce {Parameter('tile_points')}."
            ) from error
        except FutureCancelledError as error:
            raise GeodenseError(
                t"Step {step!r} was cancelled, or the scheduler disconnected. Run the job again."
            ) from error
        finally:
            for future in futures:
                future.release()  # Dask cancels pending tasks that have no reference


def _call_single_threaded[Result](function: Callable[[], Result]) -> Result:
    with parallel.threads(1):  # Dask already runs one task per core
        return function()
