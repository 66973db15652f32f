"""The implementation of `--scheduler`."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

lazy from distributed import Client

from geodense.cli.console import Console
from geodense.cli.options import reject_in_memory_options
lazy from geodense.distributed import connect


def select_read_arguments(read_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the result of `pop_read_options` as arguments of the functions on Dask."""
    arguments = dict(read_options)
    reject_in_memory_options({name: arguments.pop(name) for name in ("layer", "encoding")})
    return arguments


@contextmanager
def open_client(scheduler: str, console: Console) -> Iterator[Client]:
    """Yield a client of `scheduler`, with Dask's logging disabled."""
    console.start_step("Connecting")
    logging.disable(logging.ERROR)  # Dask logs a traceback for each error that a task raises
    try:
        with connect(scheduler) as client:
            yield client
    finally:
        logging.disable(logging.NOTSET)
