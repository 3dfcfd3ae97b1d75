"""Robots push a payload that is too heavy for one: in the open, or through a doorway."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from marl_robots.core.settings import Count, Positive
from marl_robots.scenarios.team.scenario import Team
from marl_robots.scenarios.team.starts import Layout, Placing, between
from marl_robots.scenarios.team.steering import Readings, Script
from marl_robots.scenarios.team.things import Thing
from marl_robots.scenarios.team.world import World, seen_from, turned_by, unit

PAYLOAD_HEIGHT = 0.25
PAYLOAD_FRICTION = 0.2


def goal_marker(tolerance: float, x: float, spread: tuple[float, float, float]) -> Thing:
    return Thing(
        shape="cylinder",
        size=[2 * tolerance, 0.004],
        motion="marker",
        start=[[x, 0]],
        spread=spread,
    )


def goal_around(
    layout: Layout, distances: tuple[float, float], generator: torch.Generator
) -> Layout:
    shape = layout["goal"].yaw.shape
    bearing = between(-math.pi, math.pi, shape, generator)
    place = between(*distances, shape, generator) * turned_by(bearing)
    return layout | {"goal": Placing(place, layout["goal"].yaw)}


@dataclass(frozen=True, kw_only=True)
class Push(Team):
    """A drum must reach a goal in any direction."""

    control_period: Positive = 0.2
    max_episode_steps: Count = 200
    payload_mass: Positive = 14.0
    payload_diameter: Positive = 0.9
    goal_distance: tuple[Positive, Positive] = (1.2, 2.4)
    goal_tolerance: Positive = 0.2

    WEIGHTS = {"progress": 2.0, "approach": 1.0, "time": -0.01, "success": 2.0}
    ANCHOR = "payload"

    def things(self) -> dict[str, Thing]:
        payload = Thing(
            shape="cylinder",
            size=[self.payload_diameter, PAYLOAD_HEIGHT],
            motion="sliding",
            mass=self.payload_mass,
            friction=PAYLOAD_FRICTION,
            start=[[0, 0]],
        )
        return {
            "payload": payload,
            "goal": goal_marker(self.goal_tolerance, max(self.goal_distance), (0, 0, 0)),
        }

    def layout(self, count: int, generator: torch.Generator) -> Layout:
        return goal_around(super().layout(count, generator), self.goal_distance, generator)

    def way_to_go(self, now: World) -> Tensor:
        return (now["goal"].place - now["payload"].place).abs()

    def detour(self, robots: World, aim: World) -> Tensor:
        """About how far each robot is from pushing on the side that faces away from the goal."""
        payload = robots["payload"].place
        offset = seen_from(
            unit(aim["payload"].place - aim["goal"].place), robots.robots.place - payload
        )
        touching = self.props["payload"].radius + self.radii
        return (offset.abs() - touching).clamp(min=0) + touching * (
            offset.angle().abs() - 0.35
        ).clamp(min=0)

    def rewards(self, before: World, now: World) -> dict[str, Tensor]:
        progress = self.way_to_go(before) - self.way_to_go(now)
        approach = self.detour(before, before) - self.detour(now, now)
        return {"progress": progress, "approach": approach, "time": torch.ones_like(progress)}

    def success(self, now: World) -> Tensor:
        return (now["goal"].place - now["payload"].place).abs() < self.goal_tolerance

    def script(self) -> Script:
        def wish(seen: Readings) -> Tensor:
            """Circle the drum until behind it, and then push along the line to the goal."""
            payload = seen.place("payload")
            forwards, inwards = unit(seen.place("goal") - payload), unit(payload)
            angle = seen_from(forwards, inwards).angle()
            gap = payload.abs() - self.props["payload"].radius - self.cast[seen.kind].robot.radius
            circling = inwards * torch.complex((3 * (gap - 0.1)).clamp(-1, 1.5), -angle.sign())
            pushing = inwards * torch.complex(torch.ones_like(angle), -0.6 * angle)
            return unit(torch.where(angle.abs() < 0.9, pushing, circling))

        return Script(self.spec, wish)
