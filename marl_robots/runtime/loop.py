"""The control loop for a driver of your own."""

import threading
import time
from collections.abc import Callable, Mapping

from marl_robots.runtime.controller import Controller
from marl_robots.runtime.senses import Values
from marl_robots.runtime.signals import on_signals


class _Signalled(BaseException):
    """It breaks out of a driver's call that blocks."""


def run(
    controller: Controller,
    read: Callable[[], Mapping[str, float]],
    write: Callable[[Values], object],
) -> str:
    """Read, step and write once in each period until the controller stops, and return why it did.

    The safe command is written on any fault, exception, or signal to end. If `read` hangs, a
    watchdog writes it, from a thread of its own. An exception is then raised again.
    """
    lock, over, is_ending = threading.RLock(), threading.Event(), False

    def interrupt(name: str) -> None:
        nonlocal is_ending
        controller.stop(f"{name} was received")
        if not is_ending:
            is_ending = True
            raise _Signalled

    def guard() -> None:
        while not over.wait(controller.period / 2):
            with lock:
                controller.watch()
                if controller.state == "stopped" and controller.halt:
                    write(dict(controller.halt))
                    return

    watchdog = threading.Thread(target=guard, name="watchdog", daemon=True)
    with on_signals(interrupt):
        try:
            watchdog.start()
            due = time.monotonic()
            while controller.state != "stopped":
                values = read()
                with lock:
                    if commands := controller.step(values):
                        write(commands)
                due = max(due + controller.period, time.monotonic())
                time.sleep(max(0.0, due - time.monotonic()))
        except _Signalled:
            pass
        except BaseException as error:
            controller.fail(error)
            raise
        finally:
            is_ending = True
            over.set()
            with lock:
                if controller.halt:
                    write(dict(controller.halt))
    return controller.reason
