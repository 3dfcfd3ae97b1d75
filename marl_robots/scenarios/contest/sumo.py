"""Push the other robot over, or out of the ring."""

import math
from dataclasses import dataclass

import mujoco
import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Count, Positive
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.contest.base import paint
from marl_robots.scenarios.contest.duel import Duel
from marl_robots.scenarios.team.starts import Layout, between
from marl_robots.scenarios.team.world import World, turned_by

FURTHEST_START = 0.7
"""As a share of the ring's radius."""


@dataclass(frozen=True, kw_only=True)
class Sumo(Duel):
    ring_radius: Positive = 2.5
    max_episode_steps: Count = 300

    WEIGHTS = {"centre": 0.5, "push": 1.5, "approach": 1.0, "standing": 0.1, "effort": -0.1}
    ARROWS = {"centre": "m"}
    GAUGES = {"room": "m", "rival.room": "m", "touched": ""}

    def touching(self) -> tuple[str, str]:
        return self.bases[0], self.bases[1]

    def equip(self, scene: mujoco.MjSpec) -> None:
        super().equip(scene)
        if 1.1 * self.body.robot.radius > FURTHEST_START * self.ring_radius:
            raise UserError("The ring is too small for two of these robots. Raise env.ring_radius.")
        disc = mujoco.mjtGeom.mjGEOM_CYLINDER
        paint(scene.worldbody, (0.93, 0.87, 0.72), type=disc, size=(self.ring_radius, 0.006, 0))
        paint(
            scene.worldbody, (0.6, 0.2, 0.15), type=disc, size=(1.03 * self.ring_radius, 0.003, 0)
        )

    def places(self, count: int, generator: torch.Generator, breadth: Tensor) -> Layout:
        nearest = 1.1 * self.body.robot.radius
        room = FURTHEST_START * self.ring_radius - nearest
        radii = nearest + breadth * between(0, room, (count, 2), generator)
        bearing = turned_by(between(-math.pi, math.pi, (count, 1), generator))
        return {"body": self.facing(-self.ahead * radii * bearing, generator, breadth)}

    def cues(self, now: World) -> list[Tensor]:
        room = self.ring_radius - now.robots.place.abs()
        return [-now.robots.place, room, room.flip(1), now["referee"].place.imag]

    def score(self, before: World, now: World, touched: Tensor) -> Outcome:
        was, place = before.robots.place, now.robots.place
        beaten = self.down(now) | (place.abs() > self.ring_radius)
        won, over = beaten.flip(1) & ~beaten, beaten.any(dim=1)
        lost = ~won & (over | self.time_is_up(now)).unsqueeze(1)
        inwards = was.abs() - place.abs()
        terms = {
            "outcome": (won & touched.unsqueeze(1)).float() - lost.float(),
            "centre": inwards,
            "push": -inwards.flip(1),
            "approach": (place.flip(1) - was).abs() - (place.flip(1) - place).abs(),
        }
        return Outcome(terms, over, verdict=won.float() @ self.ahead)

    def overview(self) -> float:
        return 1.25 * self.ring_radius
