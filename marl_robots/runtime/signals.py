"""Turning SIGINT and SIGTERM into a stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_signals(handle: Callable[[str], None]) -> Iterator[None]:
    """`handle` is given the signal's name. Only the main thread can receive one."""
    on_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda got, _: handle(signal.Signals(got).name))
        for number in (signal.SIGINT, signal.SIGTERM)
        if on_main
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
