"""The processes that `torchrun` starts for one run, and what passes between them.

Learners call `average`, `largest` and `first`, which do nothing outside `pooling`. All processes
must make the same calls in the same order.
"""

import atexit
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from marl_robots.core.errors import UserError

T = TypeVar("T")
_group: ContextVar[Any] = ContextVar("group", default=None)
_pooled: ContextVar[int] = ContextVar("pooled", default=1)


def _from_torchrun(name: str, default: int) -> int:
    """Other launchers set these names too, for processes that have nothing to do with ours."""
    return int(os.environ.get(name, default)) if "TORCHELASTIC_RUN_ID" in os.environ else default


def launched() -> int:
    return _from_torchrun("WORLD_SIZE", 1)


def launched_here() -> int:
    """On this machine."""
    return _from_torchrun("LOCAL_WORLD_SIZE", 1)


def rank() -> int:
    return _from_torchrun("RANK", 0)


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Connected to the other processes, each on a GPU of its own if `device` is cuda."""
    backend = "gloo"
    if device == "cuda":
        if launched_here() > (found := torch.cuda.device_count()):
            raise UserError(
                f"Each of the {launched_here()} processes needs a GPU of its own, but this machine "
                f"has {found}. Lower --nproc-per-node."
            )
        torch.cuda.set_device(_from_torchrun("LOCAL_RANK", 0))
        backend = "cpu:gloo,cuda:nccl"
    if not dist.is_initialized():
        # It stays, as torchrun's store would hand a second one the addresses of the first.
        dist.init_process_group("gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    with _departure_explained():
        token = _group.set(dist.new_group(backend=backend))
    try:
        yield
    finally:
        # Closing the connections ends the wait of the others, however this one came to leave.
        dist.destroy_process_group(_group.get())
        _group.reset(token)


@contextmanager
def pooling() -> Iterator[None]:
    token = _pooled.set(launched())
    try:
        yield
    finally:
        _pooled.reset(token)


def pooled() -> int:
    """How many processes take part in an `average`."""
    return _pooled.get()


def average(tensor: Tensor) -> Tensor:
    """In place."""
    return tensor if pooled() == 1 else _reduced(tensor, dist.ReduceOp.SUM).div_(pooled())


def average_each(tensors: list[Tensor]) -> list[Tensor]:
    """Not in place, and in one message."""
    if pooled() == 1:
        return tensors
    flat = average(torch.cat([each.flatten() for each in tensors]))
    parts = flat.split([each.numel() for each in tensors])
    return [part.view_as(each) for part, each in zip(parts, tensors, strict=True)]


def largest(tensor: Tensor) -> Tensor:
    """In place."""
    return tensor if pooled() == 1 else _reduced(tensor, dist.ReduceOp.MAX)


def first(value: T) -> T:
    """The first process's."""
    if pooled() == 1:
        return value
    if rank() > 0:
        return receive(0)
    for other in range(1, pooled()):
        send(other, value)
    return value


def send(to: int, value: object) -> None:
    """Tensors and plain values. The tensors arrive on the CPU."""
    buffer = io.BytesIO()
    torch.save(value, buffer)
    content = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
    with _departure_explained():
        for part in (torch.tensor([len(content)], device="cpu"), content):
            dist.send(part, to, _group.get())


def receive(sender: int) -> Any:
    size = torch.zeros(1, dtype=torch.int64, device="cpu")
    with _departure_explained():
        dist.recv(size, sender, _group.get())
        content = torch.empty(int(size), dtype=torch.uint8, device="cpu")
        dist.recv(content, sender, _group.get())
    return torch.load(io.BytesIO(content.numpy().data), "cpu", weights_only=True)


def _reduced(tensor: Tensor, how: Any) -> Tensor:
    packed = tensor.contiguous()
    with _departure_explained():
        dist.all_reduce(packed, how, _group.get())
    return tensor.copy_(packed)


@contextmanager
def _departure_explained() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # The traceback would keep the group, and so its connections, alive.
        error.__traceback__ = None
        cause = re.sub(r"^\[.*?\] ", "", str(error)).partition("\n")[0].partition(". ")[0]
        raise UserError(
            f"Process {rank()} lost touch with another process of this run ({cause}). Put right "
            "what that one reports, or the network."
        ) from error
