"""What a robot's tracker reports of objects and of other robots. Nothing hides them from it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from marl_robots.core.physics import Physics
from marl_robots.core.specs import Channel
from marl_robots.scenarios.team.members import Tracking
from marl_robots.scenarios.team.world import Bodies, World, seen_from

FRAME = "base, level"
DEFAULT_SLOTS = 3


@dataclass(frozen=True)
class Tracker:
    """A target that is out of range or out of view is all zeros, its `valid` flag too."""

    name: str
    settings: Tracking
    slots: int | None
    """None for a single target. Otherwise the nearest come first."""
    observers: str
    targets: Callable[[World], Bodies]
    others: Tensor | None = None
    """(observer, target): false where they are the same robot."""

    @property
    def channels(self) -> list[Channel]:
        parts = {
            "valid": "",
            "x": "m",
            "y": "m",
            "range": "m",
            "bearing.cos": "",
            "bearing.sin": "",
        }
        if self.settings.heading:
            parts |= {"heading.cos": "", "heading.sin": ""}
        if self.settings.velocity:
            parts |= {"vel.x": "m/s", "vel.y": "m/s"}
        if self.settings.height:
            parts |= {"z": "m"}
        stems = (
            [self.name] if self.slots is None else [f"{self.name}[{i}]" for i in range(self.slots)]
        )
        return [Channel(f"{stem}.{part}", parts[part], FRAME) for stem in stems for part in parts]

    def read(self, sim: Physics, world: World) -> Tensor:
        """Shape (world, observer, channel)."""
        settings, own, targets = self.settings, world[self.observers], self.targets(world)
        facing = own.heading.unsqueeze(2)
        offset = seen_from(facing, targets.place.unsqueeze(1) - own.place.unsqueeze(2))
        distance = offset.abs()
        seen = distance <= (settings.range or math.inf)
        if settings.field_of_view < 360:
            seen &= offset.real >= math.cos(math.radians(settings.field_of_view) / 2) * distance
        if self.others is not None:
            seen &= self.others
        chosen = None
        if self.slots is not None:
            count = min(self.slots, seen.shape[2])
            chosen = distance.masked_fill(~seen, math.inf).topk(count, largest=False).indices
            offset, distance, seen = (each.gather(2, chosen) for each in (offset, distance, seen))

        def of_targets(values: Tensor) -> Tensor:
            if chosen is None:
                return values.unsqueeze(1)
            return values.gather(1, chosen.flatten(1)).view(chosen.shape)

        bearing = offset / distance.clamp(min=1e-6)
        parts = [
            torch.ones_like(distance),
            offset.real,
            offset.imag,
            distance,
            bearing.real,
            bearing.imag,
        ]
        for wanted, vectors in (
            (settings.heading, targets.heading),
            (settings.velocity, targets.velocity),
        ):
            if wanted:
                local = seen_from(facing, of_targets(vectors))
                parts += [local.real, local.imag]
        if settings.height:
            parts.append(of_targets(targets.height) - own.height.unsqueeze(2))
        readings = (torch.stack(parts, dim=3) * seen.unsqueeze(3)).flatten(2)
        missing = (self.slots or 1) - seen.shape[2]
        return functional.pad(readings, (0, missing * len(parts))) if missing else readings
