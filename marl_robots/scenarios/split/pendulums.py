"""Poles on a cart. With one motor, they have one agent."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Finite, NonNegative
from marl_robots.core.specs import Channel
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.split import readings
from marl_robots.scenarios.split.body import SplitBody
from marl_robots.scenarios.split.readings import Sensor


@dataclass(frozen=True, kw_only=True)
class InvertedPendulum(SplitBody):
    frame_skip: Count = 2
    reset_noise_scale: NonNegative = 0.01

    FILE = "inverted_pendulum.xml"
    MAX_TILT = 0.2

    def weights(self) -> dict[str, float]:
        return {"healthy": 1.0}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        fallen = sim.qpos.select(1, self.qpos_column("hinge")).abs() > self.MAX_TILT
        return Outcome({"healthy": ~fallen}, fallen)


@dataclass(frozen=True, kw_only=True)
class InvertedDoublePendulum(SplitBody):
    frame_skip: Count = 5
    reset_noise_scale: NonNegative = 0.1
    healthy_reward: Finite = 10.0

    FILE = "inverted_double_pendulum.xml"
    NORMAL_VELOCITY_NOISE = True

    @cached_property
    def clipped_sensors(self) -> list[Sensor]:
        end_stop = Sensor(
            [Channel("slider.limit_force", "N", "joint")],
            lambda sim: sim.derived["qfrc_constraint"][:, :1],
            ("qfrc_constraint",),
        )
        raw = (self.field_sensors["qvel"], end_stop)
        return [
            readings.clipping(sensor, -readings.VELOCITY_CLIP, readings.VELOCITY_CLIP)
            for sensor in raw
        ]

    def sensors(self) -> list[Sensor]:
        angles = readings.sines_and_cosines(self.anatomy)
        return [*super().sensors(), *angles, *self.clipped_sensors]

    def state_channels(self) -> list[Channel]:
        return [
            *self.joint_channels("slider", "qpos"),
            *readings.trigonometric(["hinge", "hinge2"], "sin", "cos"),
            *(channel for sensor in self.clipped_sensors for channel in sensor.channels),
        ]

    def fields(self) -> tuple[str, ...]:
        return ("site_xpos",)

    def weights(self) -> dict[str, float]:
        return {"healthy": self.healthy_reward, "distance": -1.0, "velocity": -1.0}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        x, _, height = sim.derived["site_xpos"][:, 0].unbind(1)
        _, lower, upper = sim.qvel.square().unbind(1)
        fallen = height <= 1
        terms = {
            "healthy": ~fallen,
            "distance": 0.01 * x.square() + (height - 2).square(),
            "velocity": 1e-3 * lower + 5e-3 * upper,
        }
        return Outcome(terms, fallen)
