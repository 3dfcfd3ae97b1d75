"""Each command of an agent in physical terms, from the simulator's model."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from marl_robots.core.specs import AgentSpec, Command
from marl_robots.robots.limits import control_kind, joint_driven_by
from marl_robots.robots.own_actuators import UNITS
from marl_robots.runtime.hardware import Actuator, ActuatorKind
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.split.body import SplitBody
from marl_robots.scenarios.team.arena import Arena

KINDS: dict[str, ActuatorKind] = {
    "torque": "effort",
    "position": "position",
    "velocity": "velocity",
}
SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


class Mechanism:
    """An agent's own model, in which names have no prefix. Some tasks have none."""

    def __init__(self, scenario: Scenario | None, agent: AgentSpec) -> None:
        self._model: mujoco.MjModel | None = None
        self._speeds: Mapping[str, float] = {}
        self._numbers: dict[str, int] = {}
        self._said = agent.outputs[len(agent.outputs) - agent.message_size :]
        if isinstance(scenario, Arena) and agent.kind in scenario.cast:
            robot = scenario.cast[agent.kind].robot
            self._model, self._home, self._speeds = robot.compiled, robot.home, robot.limits.speed
        elif isinstance(scenario, SplitBody):
            self._model, self._home = scenario.compiled, scenario.compiled.qpos0
        if (model := self._model) is not None:
            self._numbers = {
                model.actuator(number).name or joint_driven_by(model, number) or "": number
                for number in range(model.nactuator)
            }

    def joint(self, name: str | None) -> mujoco._structs._MjModelJointViews | None:
        """If it is a hinge or a slide."""
        model = self._model
        number = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name) if model and name else -1
        is_scalar = model and number >= 0 and model.jnt_type[number] in SCALAR_JOINTS
        return model.joint(number) if model and is_scalar else None

    def actuator(self, command: Command) -> Actuator:
        name, model, number = command.name, self._model, self._numbers.get(command.name)
        if model is not None and number is not None:
            joint, kind = self.joint(joint_driven_by(model, number)), control_kind(model, number)
            gear = float(model.actuator_gear[model.actuator_outadr[number], 0])
            gain = float(model.actuator_gainprm[number, 0])
            if joint is not None and kind is not None and gear * gain:
                scale = gear * gain if kind == "torque" else 1 / gear
                low, high = sorted((command.low * scale, command.high * scale))
                unit = UNITS[kind][bool(joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE)]
                is_servo = kind == "position"
                return Actuator(
                    *(name, KINDS[kind], unit, low, high),
                    safe=None if is_servo else _nearest_zero(low, high),
                    joint=joint.name,
                    scale=scale,
                    home=float(self._home[joint.qposadr[0]]) if is_servo else 0.0,
                    max_rate=self._speeds.get(joint.name) if is_servo else None,
                )
            if kind == "position":
                # On a tendon, as in many grippers. Nothing measures it, so it keeps its command.
                data = mujoco.MjData(model)
                data.qpos[:] = self._home
                mujoco.mj_fwdPosition(model, data)
                home = float(data.actuator_length[model.actuator_outadr[number]])
                return Actuator(
                    name, "position", command.unit, command.low, command.high, None, home=home
                )
        low, high = command.low, command.high
        plain: ActuatorKind = "twist" if name.startswith("twist.") else "other"
        plain = "message" if command in self._said else plain
        return Actuator(name, plain, command.unit, low, high, _nearest_zero(low, high))

    def gains(self, actuator: Actuator) -> tuple[float, float]:
        """A servo's stiffness and damping, at its joint."""
        if self._model is None or not actuator.joint:
            return math.nan, math.nan
        number = self._numbers[actuator.name]
        gear = self._model.actuator_gear[self._model.actuator_outadr[number], 0]
        stiffness, damping = np.abs(self._model.actuator_biasprm[number, 1:3]) * gear**2
        return float(stiffness), float(damping)


def _nearest_zero(low: float, high: float) -> float:
    return min(max(0.0, low), high)
