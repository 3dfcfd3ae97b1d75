"""A penalty: one robot must put the ball in the goal that the other keeps."""

from dataclasses import dataclass

import mujoco
import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Positive
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.contest.base import paint
from marl_robots.scenarios.contest.duel import Duel
from marl_robots.scenarios.team.starts import Layout, Placing, between
from marl_robots.scenarios.team.things import Thing
from marl_robots.scenarios.team.world import World

KEEPER_AREA = 0.5
"""The share of the way from the goal to the spot that the keeper may cover."""
TURNED_BACK = 0.3
"""In m/s, away from the goal."""
EXTRA = 0.5
"""What a winning keeper earns for having touched the ball, and again for standing."""


@dataclass(frozen=True, kw_only=True)
class KickAndDefend(Duel):
    """The ball starts near the origin. The goal has no crossbar."""

    distance: Positive = 5.0
    goal_width: Positive = 5.0

    SIDES = ("kicker", "keeper")
    SYMMETRIC = False
    WEIGHTS = {
        "progress": 2.0,
        "approach": 0.5,
        "cover": 1.5,
        "fall": -1.0,
        "standing": 0.1,
        "effort": -0.1,
    }
    ARROWS = {"course": "", "goal": "m", "ball": "m", "ball.vel": "m/s"}
    GAUGES = {"ball.z": "m", "touched": ""}

    def things(self) -> dict[str, Thing]:
        ball = Thing(
            shape="sphere", size=[0.6], mass=0.2, colour=(0.97, 0.97, 0.97), start=[[0, 0]]
        )
        return super().things() | {"ball": ball}

    def touching(self) -> tuple[str, str]:
        return self.bases[1], "ball/0"

    def equip(self, scene: mujoco.MjSpec) -> None:
        super().equip(scene)
        if 2 * self.body.robot.radius > KEEPER_AREA * self.distance:
            raise UserError("The keeper has too little room. Raise env.distance.")
        world, half, shapes = scene.worldbody, self.goal_width / 2, mujoco.mjtGeom
        for share, colour in ((1, (0.75, 0.2, 0.15)), (1 - KEEPER_AREA, (0.45, 0.47, 0.52))):
            line = {"pos": (share * self.distance, 0, 0), "size": (0.04, half, 0.004)}
            paint(world, colour, type=shapes.mjGEOM_BOX, **line)
        for end in (-half, half):
            post = {"pos": (self.distance, end, 0.6), "size": (0.06, 0.6, 0)}
            paint(world, (0.75, 0.2, 0.15), type=shapes.mjGEOM_CYLINDER, **post)

    def places(self, count: int, generator: torch.Generator, breadth: Tensor) -> Layout:
        spot, kicker, keeper = breadth * between(-1, 1, (3, count), generator)
        spot, reach = spot * self.goal_width / 4, self.body.robot.radius
        behind = torch.full_like(spot, -1.3 * reach - self.props["ball"].radius)
        x = torch.stack((behind, torch.full_like(spot, self.distance - reach)), dim=1)
        y = torch.stack((spot + kicker * reach / 2, keeper * self.goal_width / 4), dim=1)
        ball = Placing(1j * spot.unsqueeze(1), torch.zeros(count, 1))
        return {"body": self.facing(torch.complex(x, y), generator, breadth), "ball": ball}

    def cues(self, now: World) -> list[Tensor]:
        ball, own = now["ball"], now.robots.place
        arrows = [self.ahead.to(own.dtype), self.distance - own, ball.place - own, ball.velocity]
        return [*arrows, ball.height, now["referee"].place.imag]

    def score(self, before: World, now: World, touched: Tensor) -> Outcome:
        ball, place, down = now["ball"].place[:, 0], now.robots.place, self.down(now)
        crossed = ball.real > self.distance
        strayed = place[:, 1].real < (1 - KEEPER_AREA) * self.distance
        scored = (crossed & (ball.imag.abs() < self.goal_width / 2)) | strayed
        back = now["ball"].velocity[:, 0].real < -TURNED_BACK
        saved = ~scored & (crossed | back | down.all(dim=1) | self.time_is_up(now))
        verdict = scored.float() - saved.float()
        extra = EXTRA * saved * (touched.float() + ~down[:, 1])
        outcome = torch.stack((verdict, extra - verdict), dim=1)
        return Outcome(
            {"outcome": outcome, **self._shaping(before, now)}, scored | saved, verdict=verdict
        )

    def _shaping(self, before: World, now: World) -> dict[str, Tensor]:
        """Both go by where the ball will cross the line, which pays for good aim at once."""
        ball, velocity = now["ball"].place, now["ball"].velocity
        place, reach, half = now.robots.place, self.body.robot.radius, self.goal_width / 2
        arrival = ball.imag + velocity.imag * (self.distance - ball.real) / velocity.real.clamp(
            min=1
        )
        inside = ((half - arrival.abs()) / reach + 0.5).clamp(0, 1)
        clear = ((arrival - place[:, 1:].imag).abs() / (1.5 * reach)).clamp(0.3, 1)
        guard = torch.complex(
            torch.full_like(arrival, self.distance - reach), arrival.clamp(-half, half)
        )
        wanted = torch.cat((ball, guard), dim=1)
        closer = (wanted - before.robots.place).abs() - (wanted - place).abs()
        is_kicker = self.ahead > 0
        return {
            "progress": (ball - before["ball"].place).real * inside * clear * is_kicker,
            "approach": closer * is_kicker,
            "cover": closer * ~is_kicker,
        }

    def overview(self) -> float:
        return 0.8 * max(self.distance, self.goal_width)

    def focus(self, qpos: Tensor) -> complex:
        return complex(0.35 * self.distance)
