"""Independent random streams from one seed."""

import hashlib

import torch
from torch import Tensor


def derive_seed(seed: int, purpose: str) -> int:
    """A 32-bit seed that is unrelated to those of other purposes and neighbouring seeds."""
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:4], "little")


def generator_for(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator(torch.get_default_device()).manual_seed(derive_seed(seed, purpose))


def restore_generator(generator: torch.Generator, state: Tensor) -> None:
    """CPUs and GPUs use different algorithms, so the other kind's state can only be a seed."""
    if len(state) == len(generator.get_state()):
        generator.set_state(state)
    else:
        generator.manual_seed(derive_seed(0, state.numpy().tobytes().hex()))
