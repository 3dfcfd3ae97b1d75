"""A node's parameters: its topics, its message types and its safety settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.specs import AgentSpec
from marl_robots.runtime.hardware import Hardware, Sensor
from marl_robots.runtime.safety import Safety

SENSOR_TOPICS = {"joints": "joint_states", "odometry": "odom"}
TWIST, JOINTS, MESSAGE = "cmd_vel", "commands", "message"
STATUS, ORDERS, DESCRIPTION = "status", "orders", "description"
CHOICES = {
    "twist_type": ("TwistStamped", "Twist"),
    "joint_type": ("Float64MultiArray", "JointState"),
}
TOPIC = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


def ros_name(name: str) -> str:
    """A user's name for something, as one part of a topic's."""
    plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    return plain if plain[:1].isalpha() else f"robot_{plain}".rstrip("_")


def topic_key(sensor: Sensor) -> str:
    if sensor.subject:
        return f"{ros_name(sensor.subject)}_{sensor.kind}"
    return SENSOR_TOPICS.get(sensor.kind, sensor.kind)


def message_key(sender: str) -> str:
    return f"{ros_name(sender)}_{MESSAGE}"


def default_topics(agent: AgentSpec, hardware: Hardware) -> dict[str, str]:
    """A name that does not start with a slash lies under the robot's namespace."""
    topics = {}
    for sensor in hardware.sensors:
        key = topics[topic_key(sensor)] = topic_key(sensor)
        if sensor.subject:
            root = "" if sensor.kind == "wrench" else "/"
            topics[key] = f"{root}{ros_name(sensor.subject)}/{sensor.kind}"
    outputs = (TWIST if each.kind == "twist" else JOINTS for each in hardware.motors)
    topics |= {message_key(sender): f"/{ros_name(sender)}/{MESSAGE}" for sender in agent.hears}
    return topics | {name: name for name in (*outputs, *[MESSAGE] * bool(agent.message_bits))}


@dataclass(frozen=True, kw_only=True)
class Settings:
    topics: Mapping[str, str] = field(default_factory=dict)
    twist_type: str = CHOICES["twist_type"][0]
    joint_type: str = CHOICES["joint_type"][0]
    joints: Sequence[str] | None = None
    """The order of the joints' commands."""
    base_frame: str = "base_link"
    team: str = "/team"
    mates: Sequence[str] | None = None
    """By default, all the other agents of its side."""
    alone: bool = False
    """No team-mates at all. A parameter cannot be an empty list."""
    safety: Safety = field(default_factory=Safety)

    @staticmethod
    def from_parameters(
        parameters: Mapping[str, Any], agent: AgentSpec, hardware: Hardware
    ) -> "Settings":
        """Their names are flat, such as `safety.limits.twist.linear`."""
        known = [each.name for each in fields(Settings)]
        topics, safety, plain = default_topics(agent, hardware), dict[str, Any](), {}
        for name, value in parameters.items():
            section, _, rest = name.partition(".")
            setting, _, command = rest.partition(".")
            if section == "topics":
                if rest not in topics:
                    raise unknown_name("parameter under topics", rest, topics)
                topics[rest] = _topic(name, value)
            elif section == "safety":
                if setting in safety and not (command and isinstance(safety[setting], dict)):
                    raise UserError(f"safety.{setting} is given in two forms. Leave one out.")
                safety[setting] = safety.get(setting, {}) | {command: value} if command else value
            elif name in known:
                plain[name] = _checked(name, value)
            else:
                raise unknown_name("parameter", name, known)
        return Settings(topics=topics, safety=Safety.from_table(safety), **plain)

    def resolved(self, namespace: str) -> dict[str, str]:
        """The whole name of each topic."""
        shared = {name: f"{self.team}/{name}" for name in (STATUS, ORDERS)}
        return {
            key: name if name.startswith("/") else f"{namespace.rstrip('/')}/{name}"
            for key, name in {**self.topics, **shared, DESCRIPTION: DESCRIPTION}.items()
        }


def _topic(name: str, value: Any) -> str:
    if not isinstance(value, str) or not TOPIC.fullmatch(value) or "__" in value:
        raise UserError(f"Bad value {value!r} for {name}: expected a ROS name like arm/commands.")
    return value


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES and value not in CHOICES[name]:
        raise unknown_name(name, value, CHOICES[name])
    if name == "team":
        return _topic(name, value)
    kind: Any = {"joints": list, "mates": list, "alone": bool}.get(name, str)
    if not isinstance(value, kind) or (kind is list and not all(type(x) is str for x in value)):
        expected = {list: "a list of names", bool: "true or false", str: "text"}[kind]
        raise UserError(f"Bad value {value!r} for {name}: expected {expected}.")
    return value
