"""Deferral of Ctrl-C around code that cannot handle an exception at an arbitrary point."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def defer_interrupts() -> Iterator[list[BaseException]]:
    """Yield a list that collects the SIGINT handler's exceptions. Raise the first at the end."""
    exceptions: list[BaseException] = []
    handler = signal.getsignal(signal.SIGINT)
    with ExitStack() as stack:
        if callable(handler) and threading.current_thread() is threading.main_thread():

            def collect_exception(signal_number: int, frame: FrameType | None) -> None:
                try:
                    handler(signal_number, frame)
                except BaseException as exception:
                    exceptions.append(exception)

            stack.callback(signal.signal, signal.SIGINT, handler)
            signal.signal(signal.SIGINT, collect_exception)
        yield exceptions
    if exceptions:
        raise exceptions[0]
