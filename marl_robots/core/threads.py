"""Sharing the cores between torch and the physics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """After a parallel call, torch's idle threads spin for milliseconds, which takes cores from
    the physics. So all that runs between two physics steps is given one thread."""
    before = torch.get_num_threads()
    if before == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
