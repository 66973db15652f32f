"""The entry point of `geodense` and `python -m geodense`."""

import atexit
import gc
import os
import sys

from geodense.cli import main


def run_cli() -> None:
    # The objects that imports create live until exit, so minimize garbage collection passes.
    gc.set_threshold(500_000)
    # After NumPy's import, OpenBLAS's idle threads would spin on the cores that read the input.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Handlers run in reverse order, so those that the libraries register later precede this one.
    atexit.register(_exit_without_teardown)
    try:
        main(prog_name="geodense")
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            atexit.unregister(_exit_without_teardown)
        raise


def _exit_without_teardown() -> None:
    """Exit with status 0. Freeing the objects of every module would take another 30 ms."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    os._exit(0)


if __name__ == "__main__":
    run_cli()
