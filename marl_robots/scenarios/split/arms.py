"""Reacher and Pusher: arms that bring something to a goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel, axes
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.split import readings
from marl_robots.scenarios.split.body import SplitBody, effort, uniform
from marl_robots.scenarios.split.readings import Sensor

START_SPEED = 0.005


@dataclass(frozen=True, kw_only=True)
class Arm(SplitBody):
    reward_dist_weight: Finite = 1.0
    reward_control_weight: Finite

    def fields(self) -> tuple[str, ...]:
        return ("xpos",)

    def offset(self, sim: Physics, body: str, origin: str) -> Tensor:
        places, names = sim.derived["xpos"], self.anatomy.bodies
        return places[:, names.index(body)] - places[:, names.index(origin)]

    def driven_channels(self, field: str) -> list[Channel]:
        driven = self.anatomy.commands_of
        return [c for joint in driven for c in readings.joint_channels(self.anatomy, joint, field)]

    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """The arm's joints come first; the objects after them start at rest."""
        arm, noise = self.compiled.nu, self.reset_noise_scale
        qpos = self.rest_pose.repeat(count, 1)
        qpos[:, :arm] += uniform((count, arm), -noise, noise, generator)
        qvel = torch.zeros_like(qpos)
        qvel[:, :arm] = uniform((count, arm), -START_SPEED, START_SPEED, generator)
        return qpos, qvel

    def weights(self) -> dict[str, float]:
        return {"distance": -self.reward_dist_weight, "control": -self.reward_control_weight}


@dataclass(frozen=True, kw_only=True)
class Reacher(Arm):
    frame_skip: Count = 2
    max_episode_steps: Count = 50
    reset_noise_scale: NonNegative = 0.1
    reward_control_weight: Finite = 1.0

    FILE = "reacher.xml"
    SPLITS = {"2x1": (("joint0",), ("joint1",))}
    OWN_CATEGORIES = ("qpos", "qvel", "fingertip_dist")
    TARGET_RADIUS = 0.2

    @cached_property
    def miss(self) -> Sensor:
        channels = axes("fingertip_from_target", "m", "world")
        return Sensor(channels, lambda sim: self.offset(sim, "fingertip", "target"), ("xpos",))

    def sensors(self) -> list[Sensor]:
        return [*super().sensors(), *readings.sines_and_cosines(self.anatomy), self.miss]

    def bodies_near(self, joint: str) -> Sequence[int]:
        link = self.anatomy.body_of(joint)
        return (link, link + 1)

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        if category == "qpos" and joint in self.anatomy.commands_of:
            return readings.trigonometric([joint], "sin", "cos")
        if category == "fingertip_dist" and joint == "joint1":
            return list(self.miss.channels)
        return super().joint_channels(joint, category)

    def root_channels(self, category: str) -> list[Channel]:
        return super().root_channels(category) if category == "qpos" else []

    def state_channels(self) -> list[Channel]:
        return [
            *readings.trigonometric(list(self.anatomy.commands_of), "cos", "sin"),
            *self.root_channels("qpos"),
            *self.driven_channels("qvel"),
            *self.miss.channels[:2],
        ]

    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        qpos, qvel = super().start(count, generator)
        radius = self.TARGET_RADIUS * uniform((count,), 0, 1, generator).sqrt()
        bearing = uniform((count,), 0, math.tau, generator)
        qpos[:, self.qpos_column("target_x")] = radius * bearing.cos()
        qpos[:, self.qpos_column("target_y")] = radius * bearing.sin()
        return qpos, qvel

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        return Outcome({"distance": self.miss.read(sim).norm(dim=1), "control": effort(sim)})


@dataclass(frozen=True, kw_only=True)
class Pusher(Arm):
    frame_skip: Count = 5
    max_episode_steps: Count = 100
    reset_noise_scale: NonNegative = 0.0
    reward_near_weight: Finite = 0.5
    reward_control_weight: Finite = 0.1

    FILE = "pusher_v5.xml"
    SPLITS = {
        "3p": (
            ("r_shoulder_pan_joint", "r_shoulder_lift_joint", "r_upper_arm_roll_joint"),
            ("r_elbow_flex_joint",),
            ("r_forearm_roll_joint", "r_wrist_flex_joint", "r_wrist_roll_joint"),
        )
    }
    GOAL_CLEARANCE = 0.17
    # Half of all draws clear the goal, so the chance that none does is below 1e-13.
    DRAWS = 40

    def root_channels(self, category: str) -> list[Channel]:
        if category != "qpos":
            return []
        bodies = [self.anatomy.bodies.index(name) for name in ("tips_arm", "object", "goal")]
        return [c for body in bodies for c in readings.body_channels(self.anatomy, body, "xpos")]

    def state_channels(self) -> list[Channel]:
        arm = self.driven_channels("qpos") + self.driven_channels("qvel")
        return arm + self.root_channels("qpos")

    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        qpos, qvel = super().start(count, generator)
        y = uniform((count, self.DRAWS), -0.3, 0.0, generator)
        x = uniform((count, self.DRAWS), -0.2, 0.2, generator)
        first_clear = (torch.hypot(x, y) > self.GOAL_CLEARANCE).byte().argmax(dim=1, keepdim=True)
        qpos[:, self.qpos_column("obj_slidey")] = y.gather(1, first_clear)[:, 0]
        qpos[:, self.qpos_column("obj_slidex")] = x.gather(1, first_clear)[:, 0]
        return qpos, qvel

    def weights(self) -> dict[str, float]:
        return {**super().weights(), "near": -self.reward_near_weight}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        return Outcome(
            {
                "distance": self.offset(sim, "object", "goal").norm(dim=1),
                "control": effort(sim),
                "near": self.offset(sim, "object", "tips_arm").norm(dim=1),
            }
        )
