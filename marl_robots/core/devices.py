"""Where tensors live, and which physics runs there."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Literal

import torch

from marl_robots.core.errors import UserError, unknown_name

DEVICES = ("cpu", "cuda")
BACKENDS = ("batch", "warp")

Backend = Literal["batch", "warp"]


def backend_for(device: str, backend: str | None) -> Backend:
    """Checks only the names, since a stored run may come from another machine."""
    if device not in DEVICES:
        raise unknown_name("device", device, DEVICES)
    if backend not in (None, *BACKENDS):
        raise unknown_name("backend", backend, BACKENDS)
    if device == "cuda" and backend == "batch":
        raise UserError("The backend batch runs only on the CPU. Leave out one of the two.")
    return "warp" if device == "cuda" or backend == "warp" else "batch"


def obstacle(device: str, backend: str | None) -> str | None:
    """Why this machine cannot run on them, and the remedy."""
    needs_warp = backend_for(device, backend) == "warp"
    if device == "cuda" and not torch.cuda.is_available():
        if torch.version.cuda is None:
            return (
                f"torch {torch.__version__} was built without CUDA. Install a CUDA build of it, "
                "or use the device cpu."
            )
        return "CUDA finds no GPU. Check the NVIDIA driver with nvidia-smi, or use the device cpu."
    if needs_warp and find_spec("mujoco_warp") is None:
        return "MuJoCo Warp is not installed. In a clone of marl-robots, run: pip install '.[gpu]'"
    if device == "cuda" and not _warp_finds_cuda():
        return (
            "The NVIDIA driver is too old for this build of Warp. Install R580 or later, or "
            "Warp's build for CUDA 12, or use the device cpu."
        )
    return None


def _warp_finds_cuda() -> bool:
    import warp as wp

    with wp.ScopedLogLevel(wp.LOG_WARNING):
        return bool(wp.is_cuda_available())


def on_device(device: str) -> AbstractContextManager[None]:
    """New tensors and generators go there, so scenarios and learners never name a device."""
    return nullcontext() if device == "cpu" else _on_gpu(device)


@contextmanager
def _on_gpu(device: str) -> Iterator[None]:
    try:
        with torch.device(device):
            yield
    except RuntimeError as error:
        # Warp has no type of its own for this.
        signs = ("out of memory", "Failed to allocate")
        if not any(sign in str(error) for sign in signs):
            raise
        raise UserError(
            "The GPU ran out of memory. Lower num_envs, or the learner's minibatch_size or "
            "replay_size, or stop other programs that use the GPU."
        ) from None
