"""Independent random streams from one seed."""

import hashlib

import torch


def derive_seed(seed: int, purpose: str) -> int:
    """A 32-bit seed that is unrelated to those of other purposes and neighbouring seeds."""
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose}".encode()).digest()[:4], "little")


def generator_for(seed: int, purpose: str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(seed, purpose))
