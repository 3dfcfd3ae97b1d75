"""Swimmer, and its many-segment relative."""

from dataclasses import dataclass

import mujoco

from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel
from marl_robots.scenarios.split.body import Partition, agents_by_segments
from marl_robots.scenarios.split.runner import Runner
from marl_robots.scenarios.split.upstream import segmented_scene


@dataclass(frozen=True, kw_only=True)
class SwimmingBody(Runner):
    frame_skip: Count = 4
    ctrl_cost_weight: Finite = 1e-4
    reset_noise_scale: NonNegative = 0.1

    HIDDEN_POSITIONS = 2


@dataclass(frozen=True, kw_only=True)
class Swimmer(SwimmingBody):
    FILE = "swimmer.xml"
    SPLITS = {"2x1": (("motor1_rot",), ("motor2_rot",))}
    # MaMuJoCo hands each motor one component of the body's velocity.
    SLIDER_OF = {"motor1_rot": "slider1", "motor2_rot": "slider2"}

    def root_joints(self) -> list[str]:
        return ["free_body_rot"]

    def edges(self) -> Partition:
        return [list(self.SLIDER_OF)]

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        own = super().joint_channels(joint, category)
        if category == "qvel" and joint in self.SLIDER_OF:
            return super().joint_channels(self.SLIDER_OF[joint], category) + own
        return own


@dataclass(frozen=True, kw_only=True)
class ManySegmentSwimmer(SwimmingBody):
    def scene(self) -> mujoco.MjSpec:
        agents, each = agents_by_segments(self.agent_conf, fewest=2)
        return segmented_scene("many_segment_swimmer", agents * each)

    def split(self, conf: str) -> Partition:
        agents, each = agents_by_segments(conf, fewest=2)
        return [[f"rot{agent * each + i}" for i in range(each)] for agent in range(agents)]

    def root_channels(self, category: str) -> list[Channel]:
        return []
