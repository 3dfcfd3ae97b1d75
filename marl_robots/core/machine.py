"""What this machine can hold."""

import os
from pathlib import Path

import psutil
import torch

from marl_robots.core.errors import UserError

GIGABYTE = 1e9
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse to allocate `size` bytes if they are not free, before the system kills us for it."""
    free, holder = psutil.virtual_memory().available, "this machine"
    if torch.get_default_device().type == "cuda":
        free, holder = torch.cuda.mem_get_info()[0], "the GPU"
    elif CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdecimal():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    if size > free:
        raise UserError(
            f"{purpose} would need about {size / GIGABYTE:,.1f} GB of memory, but {holder} "
            f"has {free / GIGABYTE:,.1f} GB free. {remedy}"
        )
