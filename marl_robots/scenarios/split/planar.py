"""The runners that live in the x-z plane: cheetahs, Hopper and Walker2d."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import mujoco
import torch
from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel
from marl_robots.scenarios.split import readings
from marl_robots.scenarios.split.body import Range
from marl_robots.scenarios.split.readings import Sensor
from marl_robots.scenarios.split.runner import Runner, UprightRunner
from marl_robots.scenarios.split.upstream import packaged_scene

BACK_LEG = ("bthigh", "bshin", "bfoot")
FRONT_LEG = ("fthigh", "fshin", "ffoot")


@dataclass(frozen=True, kw_only=True)
class HalfCheetah(Runner):
    frame_skip: Count = 5
    ctrl_cost_weight: Finite = 0.1
    reset_noise_scale: NonNegative = 0.1

    FILE = "half_cheetah.xml"
    SPLITS = {"2x3": (BACK_LEG, FRONT_LEG), "6x1": [(joint,) for joint in BACK_LEG + FRONT_LEG]}
    HIDDEN_POSITIONS = 1
    NORMAL_VELOCITY_NOISE = True


@dataclass(frozen=True, kw_only=True)
class CoupledHalfCheetah(HalfCheetah):
    """Two cheetahs joined by a tendon, paid the mean of their rewards."""

    ctrl_cost_weight: Finite = 0.05

    SPLITS = {"1p1": [tuple(f"{joint}{i}" for joint in BACK_LEG + FRONT_LEG) for i in range(2)]}
    OWN_CATEGORIES = ("qpos", "qvel", "ten_J", "ten_length", "ten_velocity")
    SLIDERS = ("rootx0", "rootz0", "rootx1", "rootz1")

    def scene(self) -> mujoco.MjSpec:
        path = "envs/multiagent_mujoco/assets/coupled_half_cheetah.xml"
        return packaged_scene("gymnasium_robotics", path)

    @cached_property
    def tendon_sensors(self) -> dict[str, Sensor]:
        # ten_J is sparse: it holds only the columns of the joints that move the tendon.
        stored = self.compiled.ten_J_colind.tolist()
        columns = [stored.index(self.compiled.joint(name).dofadr[0]) for name in self.SLIDERS]
        jacobian = [Channel(f"tendon.jacobian.{name}") for name in self.SLIDERS]
        return {
            "ten_J": Sensor(
                jacobian,
                lambda sim: torch.stack([sim.derived["ten_J"][:, i] for i in columns], dim=1),
                ("ten_J",),
            ),
            "ten_length": readings.whole_field([Channel("tendon.length", "m")], "ten_length"),
            "ten_velocity": readings.whole_field([Channel("tendon.vel", "m/s")], "ten_velocity"),
        }

    def sensors(self) -> list[Sensor]:
        return [*super().sensors(), *self.tendon_sensors.values()]

    def root_joints(self) -> list[str]:
        return [f"root{axis}{i}" for i in range(2) for axis in "xyz"]

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        if category in self.tendon_sensors and joint.startswith("bthigh"):
            return list(self.tendon_sensors[category].channels)
        return super().joint_channels(joint, category)

    def hidden_channels(self) -> list[Channel]:
        return [c for i in range(2) for c in self.joint_channels(f"rootx{i}", "qpos")]

    def state_channels(self) -> list[Channel]:
        tendon = [c for sensor in self.tendon_sensors.values() for c in sensor.channels]
        return super().state_channels() + tendon

    def position(self, sim: Physics) -> Tensor:
        first, second = (sim.qpos[:, self.qpos_column(f"rootx{i}")] for i in range(2))
        return (first + second) / 2


@dataclass(frozen=True, kw_only=True)
class PlanarBiped(UprightRunner):
    """Healthy while its height and pitch are within range. Its state has clipped velocities."""

    frame_skip: Count = 4
    ctrl_cost_weight: Finite = 1e-3
    reset_noise_scale: NonNegative = 5e-3
    healthy_z_range: Range
    healthy_angle_range: Range

    HIDDEN_POSITIONS = 1

    @cached_property
    def clipped_velocities(self) -> Sensor:
        return readings.clipping(
            self.field_sensors["qvel"], -readings.VELOCITY_CLIP, readings.VELOCITY_CLIP
        )

    def sensors(self) -> list[Sensor]:
        return [*super().sensors(), self.clipped_velocities]

    def state_channels(self) -> list[Channel]:
        return [*self.visible_positions(), *self.clipped_velocities.channels]

    def other_state_range(self) -> Range:
        return (-math.inf, math.inf)

    @cached_property
    def healthy_limits(self) -> Sequence[Tensor]:
        """The lower and upper limit of each value of (qpos, qvel)."""
        low, high = self.other_state_range()
        values = self.compiled.nq + self.compiled.nv
        limits = torch.tensor([(low, high)] * values, dtype=torch.float64)
        pitch = (max(low, self.healthy_angle_range[0]), min(high, self.healthy_angle_range[1]))
        ranges = {"rootx": (-math.inf, math.inf), "rootz": self.healthy_z_range, "rooty": pitch}
        for joint, allowed in ranges.items():
            limits[self.qpos_column(joint)] = limits.new_tensor(allowed)
        return limits.T.contiguous().unbind()

    def healthy(self, sim: Physics) -> Tensor:
        state = torch.cat((sim.qpos, sim.qvel), dim=1)
        low, high = self.healthy_limits
        return ((state > low) & (state < high)).all(dim=1)


@dataclass(frozen=True, kw_only=True)
class Hopper(PlanarBiped):
    healthy_z_range: Range = (0.7, math.inf)
    healthy_angle_range: Range = (-0.2, 0.2)
    healthy_state_range: Range = (-100.0, 100.0)

    FILE = "hopper.xml"
    SPLITS = {"3x1": (("thigh_joint",), ("leg_joint",), ("foot_joint",))}
    ADDED_SPLITS = {"2|1": (("thigh_joint", "leg_joint"), ("foot_joint",))}

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        channels = super().joint_channels(joint, category)
        return readings.clipped(channels) if category == "qvel" else channels

    def other_state_range(self) -> Range:
        return self.healthy_state_range


@dataclass(frozen=True, kw_only=True)
class Walker2d(PlanarBiped):
    healthy_z_range: Range = (0.8, 2.0)
    healthy_angle_range: Range = (-1.0, 1.0)

    FILE = "walker2d_v5.xml"
    SPLITS = {
        "2x3": [
            [f"{part}{side}_joint" for part in ("foot", "leg", "thigh")] for side in ("", "_left")
        ]
    }
