"""Ant, and its many-segment relative."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import mujoco
from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.split import readings
from marl_robots.scenarios.split.body import Partition, Range, agents_by_segments
from marl_robots.scenarios.split.readings import Sensor
from marl_robots.scenarios.split.runner import UprightRunner
from marl_robots.scenarios.split.upstream import segmented_scene

TORSO = 1


def legs(*numbers: int) -> list[str]:
    return [f"{joint}_{number}" for number in numbers for joint in ("hip", "ankle")]


@dataclass(frozen=True, kw_only=True)
class Ant(UprightRunner):
    frame_skip: Count = 5
    ctrl_cost_weight: Finite = 0.5
    contact_cost_weight: Finite = 5e-4
    reset_noise_scale: NonNegative = 0.1
    healthy_z_range: Range = (0.2, 1.0)

    FILE = "ant.xml"
    SPLITS = {
        "2x4": (legs(1, 2), legs(3, 4)),
        "2x4d": (legs(1, 4), legs(2, 3)),
        "4x2": (legs(1), legs(2), legs(3), legs(4)),
    }
    OWN_CATEGORIES = ("qpos", "qvel", "cfrc_ext")
    HIDDEN_POSITIONS = 2
    NORMAL_VELOCITY_NOISE = True

    @cached_property
    def contacts(self) -> Sensor:
        return readings.clipping(self.field_sensors["cfrc_ext"], -1.0, 1.0)

    def sensors(self) -> list[Sensor]:
        return [*super().sensors(), self.contacts]

    def bodies_near(self, joint: str) -> Sequence[int]:
        body = self.anatomy.body_of(joint)
        parent = self.anatomy.parent(body)
        above = [self.anatomy.parent(parent), parent]
        return [*above, body] if joint.startswith("ankle") else above

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        channels = super().joint_channels(joint, category)
        return readings.clipped(channels) if category == "cfrc_ext" else channels

    def state_channels(self) -> list[Channel]:
        return super().state_channels() + readings.clipped(self.robot_channels("cfrc_ext"))

    def fields(self) -> tuple[str, ...]:
        return ("xpos", "cfrc_ext")

    def position(self, sim: Physics) -> Tensor:
        return sim.derived["xpos"][:, TORSO, 0]

    def healthy(self, sim: Physics) -> Tensor:
        height = sim.qpos.select(1, 2)
        return height.clamp(*self.healthy_z_range) == height

    def weights(self) -> dict[str, float]:
        return {**super().weights(), "contact": -self.contact_cost_weight}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        outcome = super().judge(sim, mark)
        outcome.terms["contact"] = self.contacts.read(sim).square_().sum(dim=1)
        return outcome


@dataclass(frozen=True, kw_only=True)
class ManySegmentAnt(Ant):
    """A rigid chain of segments with two legs each."""

    @property
    def segments(self) -> int:
        agents, each = agents_by_segments(self.agent_conf, fewest=1)
        return agents * each

    def scene(self) -> mujoco.MjSpec:
        return segmented_scene("many_segment_ant", self.segments)

    def split(self, conf: str) -> Partition:
        agents, each = agents_by_segments(conf, fewest=1)
        parts = ("hip1", "ankle1", "hip2", "ankle2")
        return [
            [f"{part}_{agent * each + i}" for i in range(each) for part in parts]
            for agent in range(agents)
        ]

    def edges(self) -> Partition:
        segments = range(self.segments)
        hips = [[f"hip1_{i}", f"hip2_{i}"] for i in segments]
        knees = [[f"hip{side}_{i}", f"ankle{side}_{i}"] for i in segments for side in (1, 2)]
        return [*hips, *knees, *(front + back for front, back in pairwise(hips))]
