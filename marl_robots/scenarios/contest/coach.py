"""A hand-written soccer team. It sees only what a trained one would."""

import torch
from torch import Tensor

from marl_robots.core.specs import TeamSpec
from marl_robots.scenarios.team.steering import Readings, Script
from marl_robots.scenarios.team.world import seen_from, unit

TOP_SPEED, STRIKE_SPEED, BRAKING = 10.0, 6.0, 2.5
# Seconds by which it aims ahead of a rolling ball, for each metre to it and at most.
LEAD, MAX_LEAD = 0.12, 1.5
# The run-up grows with the distance from the line of the shot, up to a limit in metres.
RUN_UP, MAX_RUN_UP, BERTH = 1.0, 4.0, 1.8
# The keeper stands this share of the way from its goal to the ball, and clears one this near.
KEEPER_SHARE, CLEARING_RANGE = 0.25, 6.0
STEER_GAIN, STEER_DAMPING, ROLL_GAIN = 3.0, 0.45, 1.0


class SoccerScript(Script):
    def __init__(self, spec: TeamSpec) -> None:
        super().__init__(spec, _wish)

    def drive(self, seen: Readings, wish: Tensor) -> Tensor:
        error = wish.angle()
        speed = wish.abs().clamp(max=TOP_SPEED) * error.cos().clamp(min=0)
        roll = ROLL_GAIN * (speed - seen["self.vel.x"])
        # A positive command steers to the right.
        steer = STEER_DAMPING * seen["self.turn_rate"] - STEER_GAIN * error
        return torch.stack((roll, steer, torch.zeros_like(roll)), dim=2).clamp(-1, 1)


def _wish(seen: Readings) -> Tensor:
    """Whoever is furthest from the ball stays back, and the others attack."""
    wish = _attack(seen)
    mates = [c.name for c in seen.agent.inputs if c.name.startswith("mates[")]
    if gaps := [seen[name] for name in mates if name.endswith(".to_ball")]:
        own, theirs = seen.vector("ball").abs(), torch.stack(gaps).amax(dim=0)
        stays_back = (own > theirs) & (theirs > 0) & (own > CLEARING_RANGE)
        wish = _defend(seen).where(stays_back, wish)
    # With no ball in sight, it circles.
    return wish.where(seen["ball.valid"] > 0, 3 + 3j)


def _attack(seen: Readings) -> Tensor:
    """The velocity that takes it round behind the ball, and then through it towards the goal."""
    ball = seen.vector("ball")
    ball = ball + seen.vector("ball.vel") * (LEAD * ball.abs()).clamp(max=MAX_LEAD)
    shot = unit(seen.vector("goal") - ball)
    own = seen_from(shot, -ball)
    astray = (-own).angle().abs()
    back = (RUN_UP * astray * own.abs()).clamp(max=MAX_RUN_UP)
    aside = BERTH * own.imag.sign() * (astray - 1).clamp(0, 1)
    spot = ball + shot * torch.complex(-back, aside)
    arriving = STRIKE_SPEED * (1 - astray / 2).clamp(min=0.4)
    return unit(spot) * (arriving.square() + 2 * BRAKING * spot.abs()).sqrt()


def _defend(seen: Readings) -> Tensor:
    goal = seen.vector("own_goal")
    spot = goal + KEEPER_SHARE * (seen.vector("ball") - goal)
    return unit(spot) * (2 * BRAKING * (spot.abs() - 1).clamp(min=0.01)).sqrt()
