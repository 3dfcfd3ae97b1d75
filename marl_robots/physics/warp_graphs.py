"""Warp's work as graphs, launched in order with torch's."""

import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import warp as wp
from warp import ScopedLogger

from marl_robots.core.recording import no_collection

REPORT_SECONDS = 5.0


class CompileProgress:
    """A logger for Warp, which would otherwise print a line for each module on standard output."""

    def __init__(self) -> None:
        self._compiled = 0
        self._began = self._reported = time.monotonic()

    def debug(self, message: str) -> None: ...

    def info(self, message: str) -> None:
        if "(compiled)" not in message:
            return
        self._compiled += 1
        now = time.monotonic()
        if self._compiled == 1:
            self.error(f"Compiling physics kernels. They are kept in {wp.config.kernel_cache_dir}.")
        elif now - self._reported >= REPORT_SECONDS:
            self.error(f"Compiled {self._compiled} kernels in {now - self._began:.0f} s...")
            self._reported = now

    def warning(self, message: str, category: Any = None, stacklevel: int = 1) -> None:
        self.error(message)

    def error(self, message: str) -> None:
        print(message, file=sys.stderr)


class WarpGraphs:
    """Warp and torch capture apart: the solver's loops are graph nodes that torch cannot hold."""

    def __init__(self, device: str) -> None:
        self._progress = CompileProgress()
        with ScopedLogger(self._progress):
            self._device = wp.get_device(
                f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device
            )
        self._graphs: dict[Hashable, Any] = {}
        self._streams: dict[int, Any] = {}

    @contextmanager
    def direct(self) -> Iterator[None]:
        """For rare work, which waits for all that came before and is done when this ends."""
        with ScopedLogger(self._progress), wp.ScopedDevice(self._device):
            wp.synchronize_device()
            yield
            wp.synchronize_device()

    def launch(self, key: Hashable, work: Callable[[], object], times: int = 1) -> None:
        if key not in self._graphs:
            with self.direct(), no_collection(), wp.ScopedCapture() as capture:
                work()
            self._graphs[key] = capture.graph
        stream = self._torch_stream() if self._device.is_cuda else None
        for _ in range(times):
            wp.capture_launch(self._graphs[key], stream)

    def forget(self) -> None:
        """For when an array that the graphs use has been replaced."""
        self._graphs.clear()

    def _torch_stream(self) -> Any:
        current = torch.cuda.current_stream()
        if current.cuda_stream not in self._streams:
            self._streams[current.cuda_stream] = wp.stream_from_torch(current)
        return self._streams[current.cuda_stream]
