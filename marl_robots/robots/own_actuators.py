"""The commands of the actuators that a robot's file already has."""

import mujoco
import numpy as np

from marl_robots.core.errors import UserError
from marl_robots.core.specs import Command
from marl_robots.robots.limits import Limits, control_kind, joint_driven_by
from marl_robots.robots.notes import Notes
from marl_robots.robots.posed import Posed

UNITS = {"torque": ("N m", "N"), "position": ("rad", "m"), "velocity": ("rad/s", "m/s")}
"""For a hinge and for a slide."""


def joints_pushed_by(home: Posed, actuator: int) -> list[str]:
    """The hinges and slides that an actuator moves, directly or through a tendon."""
    model, data = home.model, home.data
    row = model.actuator_outadr[actuator]
    dofs = data.moment_colind[data.moment_rowadr[row] :][: data.moment_rownnz[row]]
    names = dict.fromkeys(model.joint(joint).name for joint in model.dof_jntid[dofs])
    return [name for name in names if name in home.scalar_joints]


def own_commands(spec: mujoco.MjSpec, home: Posed, limits: Limits, notes: Notes) -> list[Command]:
    """One for each control of the actuators left in `spec`, which gain a range if they lack one."""
    model, commands, ranged, unranged = home.model, [], [], []
    for actuator in spec.actuators:
        number = model.actuator(actuator.name).id
        joint, kind = joint_driven_by(model, number), control_kind(model, number)
        unscaled = actuator.gear[0] == 1 and (kind != "torque" or actuator.gainprm[0] == 1)
        direct = unscaled and kind is not None and joint in home.scalar_joints
        unit = UNITS[kind][home.is_slide(joint)] if direct and kind and joint else "ctrl"
        first, count = model.actuator_ctrladr[number], model.actuator_ctrlnum[number]
        for column in range(count):
            name = actuator.name if count == 1 else f"{actuator.name}#{column}"
            low, high = model.actuator_ctrlrange[first + column].tolist()
            if not low < high and direct and joint:
                stated = (limits.effort if kind == "torque" else limits.speed).get(joint, 0.0)
                low, high = model.joint(joint).range if kind == "position" else (-stated, stated)
                actuator.ctrlrange, actuator.ctrllimited = (low, high), True
                ranged.append(name)
            if not low < high or not np.isfinite([low, high]).all():
                unranged.append(name)
            commands.append(Command(name, float(low), float(high), unit))
    if unranged:
        raise UserError(
            f"No range is given for the actuators {', '.join(unranged)}. Give each a ctrlrange, "
            'or have new ones made with drive = "torque", "position" or "velocity".'
        )
    notes.add_for(ranged, "repaired", "The actuators {} had no range, and take their joints'.")
    return commands
