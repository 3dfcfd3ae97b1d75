"""What a physics back end offers to environments and scenarios."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

# MuJoCo only notices a blow-up at 1e10, and at the start of the next substep.
MAX_SPEED = 1e6
MARKER_GROUP = 5
"""Of geoms that are drawn and nothing else, such as a goal."""
SOLID_GROUPS = tuple(int(group != MARKER_GROUP) for group in range(6))


class Physics(Protocol):
    """Many worlds of one model."""

    qpos: Tensor
    qvel: Tensor
    ctrl: Tensor
    derived: Mapping[str, Tensor]
    """The MjData fields that the scenario asked for. Like the three above, they are live views
    with the world as their first axis. They are as `mj_step` leaves them: one substep behind."""

    def step(self, substeps: int) -> Tensor | None:
        """Advance every world. Returns a mask of those that diverged; None means that none did."""

    def starts_needed(self, worlds: Tensor) -> int:
        """The rows that `reset` takes: one for each masked world, or else for every world."""

    def reset(self, worlds: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the masked worlds from the given states."""

    def cast(self, origins: Tensor, directions: Tensor) -> Tensor:
        """How far each ray goes, or -1, in the present pose. Rays are (world, ray, 3), and
        pass through markers."""

    def vary(self, field: str) -> Tensor:
        """Give each world its own copy of an MjModel field, and return a live view of them."""

    def recompute_constants(self, worlds: Tensor) -> None:
        """In the masked worlds at least, bring what MuJoCo derives from masses up to date."""

    def state_dict(self) -> dict[str, Tensor]:
        """Either back end can load it."""

    def load_state_dict(self, stored: Mapping[str, Tensor]) -> None: ...
