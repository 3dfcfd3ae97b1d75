"""Recording a piece of work once as CUDA graphs, and then replaying it with no Python.

Recorded work must keep its state in tensors that it changes in place, read no tensor's value on
the host, and pass whatever has to run on the host each time to `on_host` or `in_any_order`.
"""

import gc
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")
Call = Callable[[], object]


class CudaCapture:
    """Graphs that share their memory, and so must be replayed in the order of their capture."""

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        self._generators = generators
        self._pool = torch.cuda.graph_pool_handle()
        # The pool cannot reuse the blocks that the rehearsal left in the cache.
        torch.cuda.synchronize()
        torch.cuda.empty_cache()

    @staticmethod
    def side_stream() -> Callable[[], AbstractContextManager[None]]:
        """The default stream cannot be captured, and autograd remembers where it first ran.

        Each recorder has its own, since destroying a graph frees its stream's cuBLAS workspace.
        """
        side = torch.cuda.Stream()

        @contextmanager
        def entered() -> Iterator[None]:
            main = torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):
                yield
            main.wait_stream(side)

        return entered

    def begin(self) -> None:
        self._graph = torch.cuda.CUDAGraph()
        for generator in self._generators:
            self._graph.register_generator_state(generator)
        self._graph.capture_begin(self._pool, capture_error_mode="thread_local")

    def end(self) -> Call:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*Graph is empty.*")
            self._graph.capture_end()
        return self._graph.replay


CAPTURES: dict[str, Any] = {"cuda": CudaCapture}
"""By device. On any other, work simply runs."""


class _Tape:
    """With no capture, the work is being rehearsed: it really runs, along the recorded path."""

    def __init__(self, capture: CudaCapture | None) -> None:
        self.capture = capture
        self.calls: list[Call] = []
        self.result: Any = None


_tape: ContextVar[_Tape | None] = ContextVar("tape", default=None)


class Recorder:
    def __init__(self, device: str | None = None) -> None:
        self._capture = CAPTURES.get(str(device))
        self._stream = nullcontext if self._capture is None else self._capture.side_stream()
        self._tapes: dict[Hashable, _Tape] = {}
        self.generators: list[torch.Generator] = []
        """All that recorded work draws from."""

    @property
    def replays(self) -> bool:
        """Whether `run` would now hand back the same tensors each time."""
        return self._capture is not None and _tape.get() is None

    def run(self, key: Hashable, work: Callable[[], T]) -> T:
        """Do `work`, which must be the same whenever `key` is.

        It is rehearsed at first, which fills all caches, and recorded on the second call.
        """
        if not self.replays:
            return work()
        assert self._capture is not None
        if key not in self._tapes:
            self._tapes[key] = _Tape(None)
            with self._stream(), _using(self._tapes[key]):
                return work()
        if self._tapes[key].capture is None:
            with self._stream(), no_collection():
                self._tapes[key] = _record(self._capture(self.generators), work)
        tape = self._tapes[key]
        for call in tape.calls:
            call()
        result: T = tape.result
        return result

    def forget(self) -> None:
        """Free the graphs' memory now: they refer back to their owners."""
        self._tapes.clear()


def _record(capture: CudaCapture, work: Call) -> _Tape:
    tape = _Tape(capture)
    with _using(tape):
        capture.begin()
        try:
            tape.result = work()
        finally:
            tape.calls.append(capture.end())
    return tape


@contextmanager
def no_collection() -> Iterator[None]:
    """Freeing an old graph or array in the middle of a capture would spoil it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def _using(tape: _Tape) -> Iterator[None]:
    token = _tape.set(tape)
    try:
        yield
    finally:
        _tape.reset(token)


def can_read(tensor: Tensor) -> bool:
    """Whether the host may look at its values: that would stall a GPU, and cannot be recorded."""
    return tensor.is_cpu and _tape.get() is None


def on_host(call: Call, in_order: bool = True) -> None:
    """Make `call` part of the work. Without `in_order`, it must touch no tensor."""
    tape = _tape.get()
    if tape is None or tape.capture is None:
        call()
    elif in_order:
        tape.calls += [tape.capture.end(), call]
        tape.capture.begin()
    else:
        tape.calls.append(call)


def in_any_order(parts: Sequence[Call], choose: Callable[[], Sequence[int]]) -> None:
    """Do all `parts`, in the order that the host chooses. No tensor may outlive its part."""
    tape = _tape.get()
    if tape is not None and tape.capture is not None:
        capture, recorded = tape.capture, []
        tape.calls.append(capture.end())
        for part in parts:
            capture.begin()
            part()
            recorded.append(capture.end())
        tape.calls.append(lambda: [recorded[number]() for number in choose()])
        capture.begin()
        return
    for number in choose():
        parts[number]()
