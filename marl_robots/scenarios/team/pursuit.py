"""Predators that see little must corner a faster prey."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Count, Positive
from marl_robots.scenarios.team.scenario import Team
from marl_robots.scenarios.team.starts import Points, within_square
from marl_robots.scenarios.team.steering import Readings, Script, twist_towards
from marl_robots.scenarios.team.things import Thing
from marl_robots.scenarios.team.world import World, seen_from, turned_by, unit

WALL_THICKNESS = 0.2
CAUGHT_WITHIN = 0.05
HEAD_START = 1.3
# The prey tries these many headings, and judges each at these distances.
ESCAPE_ROUTES, LOOK_AHEAD = 16, (0.3, 0.9)


@dataclass(frozen=True, kw_only=True)
class Pursuit(Team):
    """The kind of robot named `prey` is scripted. It sees everything."""

    control_period: Positive = 0.2
    max_episode_steps: Count = 150
    area_per_robot: Positive = 8.0

    WEIGHTS = {"approach": 0.5, "time": -0.02, "success": 3.0}
    PUPPETS = ("prey",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if "prey" not in self.robots:
            raise UserError("This game needs a prey. Add the table [env.robots.prey].")

    @property
    def side(self) -> float:
        return math.sqrt(self.area_per_robot * max(self.size, 2))

    def things(self) -> dict[str, Thing]:
        out, size = (
            (self.side + WALL_THICKNESS) / 2,
            [WALL_THICKNESS, self.side + 2 * WALL_THICKNESS, 0.25],
        )
        poses = [[out, 0, 0], [-out, 0, 0], [0, out, 90], [0, -out, 90]]
        return {"wall": Thing(size=size, motion="fixed", friction=0.1, start=poses)}

    def rank_cells(self, cells: Points) -> NDArray[np.float64]:
        return np.where(abs(cells) > HEAD_START, within_square(cells, self.side), np.inf)

    def overview(self) -> float:
        return 0.62 * self.side

    def steer(self, puppets: str, now: World) -> Tensor:
        """Take the heading that leads furthest from predators and walls."""
        prey = now[puppets]
        routes = turned_by(torch.arange(ESCAPE_ROUTES) * (math.tau / ESCAPE_ROUTES))
        danger = torch.zeros(())
        for ahead in LOOK_AHEAD:
            spots = prey.place.unsqueeze(2) + ahead * routes
            threats = (spots.unsqueeze(3) - now.robots.place[:, None, None]).abs()
            room = (self.side / 2 - torch.view_as_real(spots).abs()).clamp(min=0.05)
            danger = (
                danger + threats.clamp(min=0.05).pow(-2).sum(dim=3) + 0.03 * room.pow(-2).sum(dim=3)
            )
        wish = seen_from(prey.heading, routes[danger.argmin(dim=2)])
        return twist_towards(wish, self.cast[puppets].robot.commands)

    def gaps(self, now: World) -> Tensor:
        """From each predator's rim to the nearest prey's."""
        distances = (now.robots.place.unsqueeze(2) - now["prey"].place.unsqueeze(1)).abs()
        return distances.amin(dim=2) - self.radii - self.cast["prey"].robot.radius

    def rewards(self, before: World, now: World) -> dict[str, Tensor]:
        return {"approach": self.gaps(before) - self.gaps(now), "time": torch.ones(len(now.state))}

    def success(self, now: World) -> Tensor:
        return (self.gaps(now) < CAUGHT_WITHIN).any(dim=1)

    def script(self) -> Script:
        def wish(seen: Readings) -> Tensor:
            """Aim ahead of the prey and keep apart from the others. With no prey in sight, patrol."""
            prey, (others, near) = seen.place("prey"), seen.slots("neighbours")
            lead = torch.complex(seen["prey.vel.x"], seen["prey.vel.y"]) * prey.abs().clamp(max=1.5)
            apart = -(unit(others) * near * (1 - others.abs() / 1.5).clamp(min=0)).sum(dim=2)
            chase = unit(unit(prey + lead) + 0.8 * apart)
            chase = torch.complex(chase.real.clamp(min=0.05), chase.imag)
            return torch.where(seen["prey.valid"] > 0, chase, complex(0.8, 0.45))

        return Script(self.spec, wish)
