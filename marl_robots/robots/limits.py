"""How hard and how fast each joint can be driven: from the settings, the file, or its load."""

import mujoco
import numpy as np

from marl_robots.robots.posed import Posed
from marl_robots.robots.settings import RobotSettings

SPEED_PREFIX = "speed_limit:"
JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
GRAVITY = 9.81
MIN_LEVER, MIN_MASS = 0.02, 0.05  # m; kg
EVERY_WAY = np.vstack([np.eye(3), -np.eye(3)])


def store_speed_limit(spec: mujoco.MjSpec, joint: str, speed: float) -> None:
    """MJCF has no attribute for this, and a custom number is kept in an archive."""
    spec.add_numeric(name=SPEED_PREFIX + joint, data=[speed], size=1)


def joint_driven_by(model: mujoco.MjModel, actuator: int) -> str | None:
    if model.actuator_trntype[actuator] not in JOINT_TRANSMISSIONS:
        return None
    return model.joint(model.actuator_trnid[actuator, 0]).name


def control_kind(model: mujoco.MjModel, actuator: int) -> str | None:
    """What an actuator's one control sets, in its own coordinates, if it is of a plain kind."""
    gain, bias = model.actuator_gainprm[actuator, 0], model.actuator_biasprm[actuator, :3]
    integrates = model.actuator_dyntype[actuator] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    if integrates or model.actuator_gaintype[actuator] != int(mujoco.mjtGain.mjGAIN_FIXED):
        return None
    if model.actuator_biastype[actuator] == int(mujoco.mjtBias.mjBIAS_NONE):
        return "torque"
    if bias[0] == 0 and bias[1] == -gain:
        return "position"
    return "velocity" if bias[1] == 0 and bias[2] == -gain else None


class Limits:
    """The stated limits, by joint. A joint that has none is left out."""

    def __init__(self, home: Posed, settings: RobotSettings) -> None:
        self._home, model = home, home.model
        effort: dict[str, float] = {}
        speed: dict[str, float] = {}
        for actuator in range(model.nactuator):
            if (joint := joint_driven_by(model, actuator)) is None:
                continue
            output, kind = model.actuator_outadr[actuator], control_kind(model, actuator)
            gear = abs(model.actuator_gear[output, 0])
            control = abs(model.actuator_ctrlrange[model.actuator_ctrladr[actuator]]).max()
            forces = [abs(model.actuator_forcerange[actuator]).max()]
            if kind == "torque":
                forces.append(control * abs(model.actuator_gainprm[actuator, 0]))
            if any(forces) and gear:
                effort[joint] = effort.get(joint, 0) + gear * min(filter(None, forces))
            if kind == "velocity" and control and gear:
                speed[joint] = control / gear
        for joint, number in home.scalar_joints.items():
            if model.jnt_actfrclimited[number]:
                clamp = abs(model.jnt_actfrcrange[number]).max()
                effort[joint] = min(clamp, effort.get(joint, np.inf))
        for numeric in map(model.numeric, range(model.nnumeric)):
            if numeric.name.startswith(SPEED_PREFIX):
                speed[numeric.name.removeprefix(SPEED_PREFIX)] = numeric.data[0]
        self.effort = self._merge(effort, settings.effort_limit)
        self.speed = self._merge(speed, settings.speed_limit)

    def _merge(
        self, in_file: dict[str, float], setting: float | dict[str, float] | None
    ) -> dict[str, float]:
        if isinstance(setting, dict):
            merged = in_file | setting
        else:
            merged = (
                dict.fromkeys(self._home.scalar_joints if setting else (), setting or 0) | in_file
            )
        return {joint: float(value) for joint, value in merged.items()}

    def likely_effort(self, joint: str, floating: bool) -> float:
        """Enough to hold, at full stretch, twice what the joint carries, or the robot on a leg."""
        home = self._home
        body, number = home.body_of(joint), home.scalar_joints[joint]
        mass = 2 * home.model.body_subtreemass[body]
        if floating and home.carries[body, list(home.feet)].any():
            mass = home.model.body_subtreemass[1]
        anchor = home.data.xanchor[number]
        extent = home.reach(home.geoms_moved_by(joint), EVERY_WAY, anchor).max()
        lever = max(extent, np.linalg.norm(home.data.subtree_com[body] - anchor), MIN_LEVER)
        effort = max(mass, MIN_MASS) * GRAVITY * (1.0 if home.is_slide(joint) else lever)
        return float(f"{effort:.2g}")
