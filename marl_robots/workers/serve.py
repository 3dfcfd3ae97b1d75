"""A worker's main program. It runs the calls that its parent sends, one at a time."""

import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

import cloudpickle


def _die_with_parent() -> None:
    """Only the parent holds the other end of standard input, and it never writes."""
    os.read(0, 1)
    os._exit(1)


def _answer(call: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(call)
        return cloudpickle.dumps((function(*arguments), None))
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return cloudpickle.dumps((None, error))


if __name__ == "__main__":
    # A run catches this signal, to save. At any other time there is nothing to lose.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Ray blocks signals in an actor's threads, and their children inherit that.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with Connection(int(sys.argv[1])) as parent, suppress(EOFError, ConnectionError):
        while True:
            parent.send_bytes(_answer(parent.recv_bytes()))
