"""What a task file says about one kind of robot."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator

from marl_robots.core.settings import Finite, Positive

Base = Literal["auto", "fixed", "floating"]
DriveKind = Literal["model", "torque", "position", "velocity", "twist"]
PathText = Annotated[
    str, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)
]
PerJoint = Positive | dict[str, Positive] | None


@dataclass(frozen=True, kw_only=True)
class RobotSettings:
    model: PathText
    """A .urdf, .xacro, .xml, .mjcf or .mjz file."""
    base: Base = "auto"
    packages: dict[str, PathText] = field(default_factory=dict)
    """The folders of ROS packages that cannot be found from the model's own place."""
    xacro_args: dict[str, str] = field(default_factory=dict)
    repair_inertia: bool = False
    """Replace an impossible inertia by a possible one near it, rather than refuse it."""
    self_collision: bool = False
    """Whether a URDF's links collide with each other. An MJCF file says that itself."""
    keyframe: str | None = None
    """The home pose. By default "home" if there is one, or else the reference pose."""
    home_joints: dict[str, Finite] = field(default_factory=dict)
    """Changes to the home pose, in rad or m."""
    drive: DriveKind = "model"
    joints: list[str] | None = None
    """The driven joints. By default, all that can be driven."""
    effort_limit: PerJoint = None
    """N m or N. A number serves where the file has none, and a table overrides the file."""
    speed_limit: PerJoint = None
    """rad/s or m/s, given in the same way."""
    stiffness: PerJoint = None
    """Of position servos, in N m/rad or N/m."""
    damping: PerJoint = None
    """Of position servos, and the gain of velocity servos, in N m s/rad or N s/m."""
    left_wheels: list[str] | None = None
    right_wheels: list[str] | None = None
    max_speed: Positive | None = None
    """Of a twist, in m/s."""
    max_turn_rate: Positive | None = None
    """Of a twist, in rad/s."""


def for_joint(setting: float | dict[str, float] | None, joint: str) -> float | None:
    return setting.get(joint) if isinstance(setting, dict) else setting
