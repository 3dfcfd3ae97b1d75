"""What this machine can hold."""

import os

import psutil

from marl_robots.core.errors import UserError

GIGABYTE = 1e9


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_memory(size: float, purpose: str, remedy: str) -> None:
    """Refuse to allocate `size` bytes if they are not free, before the system kills us for it."""
    free = psutil.virtual_memory().available
    if size > free:
        raise UserError(
            f"{purpose} would need about {size / GIGABYTE:,.1f} GB of memory, but this machine "
            f"has {free / GIGABYTE:,.1f} GB free. {remedy}"
        )
