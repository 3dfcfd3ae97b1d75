"""Humanoid, running and standing up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.split.body import Partition, Range, SplitBody, effort, within
from marl_robots.scenarios.split.runner import UprightRunner

SIDES = ("right", "left")
ABDOMEN = ["abdomen_x", "abdomen_y", "abdomen_z"]
HIP = {side: [f"{side}_hip_{axis}" for axis in "xyz"] for side in SIDES}
SHOULDER = {side: [f"{side}_shoulder1", f"{side}_shoulder2"] for side in SIDES}
ARM = {side: [*SHOULDER[side], f"{side}_elbow"] for side in SIDES}
LEG = {side: [*HIP[side], f"{side}_knee"] for side in SIDES}
BODIES_NEAR = {
    "abdomen_x": ("pelvis", "right_thigh", "left_thigh"),
    "abdomen": ("torso", "lwaist", "pelvis"),
    "hip": ("{side}_thigh", "{side}_shin"),
    "knee": ("{side}_shin", "{side}_foot"),
    "shoulder": ("torso", "{side}_upper_arm", "{side}_lower_arm"),
    "elbow": ("{side}_lower_arm",),
}
MAX_IMPACT_COST = 10.0


@dataclass(frozen=True, kw_only=True)
class HumanoidBody(SplitBody):
    frame_skip: Count = 5
    ctrl_cost_weight: Finite = 0.1
    reset_noise_scale: NonNegative = 1e-2

    SPLITS = {"9|8": (ABDOMEN + ARM["right"] + ARM["left"], LEG["right"] + LEG["left"])}
    OWN_CATEGORIES = ("qpos", "qvel", "cinert", "cvel", "qfrc_actuator", "cfrc_ext")
    HIDDEN_POSITIONS = 2

    def sort_key(self, joint: str) -> str:
        # MaMuJoCo's labels for these two are swapped, which decides their place in the readings.
        return {"abdomen_y": "abdomen_z", "abdomen_z": "abdomen_y"}.get(joint, joint)

    def edges(self) -> Partition:
        return [
            edge
            for side in SIDES
            for edge in (ARM[side], LEG[side], ABDOMEN + SHOULDER[side], ABDOMEN + HIP[side])
        ]

    def bodies_near(self, joint: str) -> Sequence[int]:
        names = next(names for part, names in BODIES_NEAR.items() if part in joint)
        side = joint.partition("_")[0]
        return [self.anatomy.bodies.index(name.format(side=side)) for name in names]

    def state_channels(self) -> list[Channel]:
        driven = [joint for joint in self.anatomy.joints if joint in self.anatomy.commands_of]
        return [
            *super().state_channels(),
            *self.robot_channels("cinert"),
            *self.robot_channels("cvel"),
            *(c for joint in driven for c in self.joint_channels(joint, "qfrc_actuator")),
            *self.robot_channels("cfrc_ext"),
        ]

    def fields(self) -> tuple[str, ...]:
        return ("cfrc_ext",)


def impact(sim: Physics, weight: float) -> Tensor:
    """Squared contact forces, capped where they would cost more than `MAX_IMPACT_COST`."""
    squared = sim.derived["cfrc_ext"].square().sum(dim=(1, 2))
    return squared.clamp_(max=MAX_IMPACT_COST / weight) if weight > 0 else squared


@dataclass(frozen=True, kw_only=True)
class Humanoid(HumanoidBody, UprightRunner):
    forward_reward_weight: Finite = 1.25
    contact_cost_weight: Finite = 5e-7
    healthy_reward: Finite = 5.0
    healthy_z_range: Range = (1.0, 2.0)

    FILE = "humanoid.xml"

    @cached_property
    def mass_shares(self) -> Tensor:
        return torch.tensor(self.compiled.body_mass / self.compiled.body_mass.sum())

    def fields(self) -> tuple[str, ...]:
        return (*super().fields(), "xipos")

    def position(self, sim: Physics) -> Tensor:
        places = sim.derived["xipos"][..., 0]
        return places @ self.mass_shares.to(places.dtype)

    def healthy(self, sim: Physics) -> Tensor:
        return within(sim.qpos.select(1, 2), self.healthy_z_range)

    def weights(self) -> dict[str, float]:
        return {**super().weights(), "contact": -self.contact_cost_weight}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        outcome = super().judge(sim, mark)
        outcome.terms["contact"] = impact(sim, self.contact_cost_weight)
        return outcome


@dataclass(frozen=True, kw_only=True)
class HumanoidStandup(HumanoidBody):
    impact_cost_weight: Finite = 5e-7

    FILE = "humanoidstandup.xml"

    def weights(self) -> dict[str, float]:
        return {
            "height": 1.0 / self.compiled.opt.timestep,
            "control": -self.ctrl_cost_weight,
            "contact": -self.impact_cost_weight,
            "alive": 1.0,
        }

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        height = sim.qpos.select(1, 2)
        return Outcome(
            {
                "height": height,
                "control": effort(sim),
                "contact": impact(sim, self.impact_cost_weight),
                "alive": torch.ones_like(height),
            }
        )
