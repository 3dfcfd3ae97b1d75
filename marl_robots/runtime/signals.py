"""Turning the signals that would end a process into a stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


@contextmanager
def on_signals(handle: Callable[[str], None]) -> Iterator[None]:
    """`handle` is given the signal's name. Only the main thread can receive one."""
    on_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda got, _: handle(signal.Signals(got).name))
        for number in signal.Signals
        # SIGHUP is a dropped ssh session, which under nohup is ignored.
        if number.name in ENDINGS
        and on_main
        and (number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
