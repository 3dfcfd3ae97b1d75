"""What a physics back end offers to environments and scenarios."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor


class Physics(Protocol):
    """Many worlds of one model."""

    qpos: Tensor
    qvel: Tensor
    ctrl: Tensor
    derived: Mapping[str, Tensor]
    """The MjData fields that the scenario asked for. Like the three above, they are live views
    with the world as their first axis. They are as `mj_step` leaves them: one substep behind."""

    def step(self, substeps: int) -> Tensor | None:
        """Advance every world. Returns a mask of those that diverged, or None if none did."""

    def reset(self, worlds: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        """Restart the masked worlds from the given states, one row for each."""

    def state_dict(self) -> dict[str, Tensor]: ...

    def load_state_dict(self, stored: Mapping[str, Tensor]) -> None: ...
