"""A model's joints, bodies and actuators by name, and which joints are next to which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import mujoco

from marl_robots.core.errors import UserError
from marl_robots.core.specs import Command

JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))


class Anatomy:
    """Unnamed things get names: an actuator its joint's, a joint or body its number."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.joints = [model.joint(i).name or f"joint#{i}" for i in range(model.njnt)]
        self.bodies = [model.body(i).name or f"body#{i}" for i in range(model.nbody)]
        self.joint_ids = {name: i for i, name in enumerate(self.joints)}
        self.commands: list[Command] = []
        """One for each column of `ctrl`."""
        self.commands_of: dict[str, list[Command]] = {}
        """By the joint that they drive or, for a tendon's or a site's, by the actuator."""
        self.joints_of: dict[str, list[str]] = {}
        """The joints that move, by the same names."""
        for actuator in range(model.nactuator):
            self._add_actuator(actuator)

    @cached_property
    def at_rest(self) -> mujoco.MjData:
        data = mujoco.MjData(self.model)
        mujoco.mj_fwdPosition(self.model, data)
        return data

    def _joints_pushed_by(self, actuator: int) -> list[str]:
        data, row = self.at_rest, self.model.actuator_outadr[actuator]
        entries = slice(data.moment_rowadr[row], data.moment_rowadr[row] + data.moment_rownnz[row])
        dofs = data.moment_colind[entries][abs(data.actuator_moment[entries]) > 1e-9]
        return [self.joints[joint] for joint in dict.fromkeys(self.model.dof_jntid[dofs])]

    def _add_actuator(self, actuator: int) -> None:
        model, name = self.model, self.model.actuator(actuator).name
        if model.actuator_trntype[actuator] in JOINT_TRANSMISSIONS:
            target = self.joints[model.actuator_trnid[actuator, 0]]
            self.joints_of[target] = [target]
        else:
            target = name or f"actuator#{actuator}"
            self.joints_of[target] = self._joints_pushed_by(actuator)
        first, count = model.actuator_ctrladr[actuator], model.actuator_ctrlnum[actuator]
        for column in range(first, first + count):
            label = name or target
            if count > 1 or any(label == command.name for command in self.commands):
                label = f"{label}#{column}"
            low, high = model.actuator_ctrlrange[column].tolist()
            if not low < high:
                raise UserError(f"The actuator {label} has no range. Give it a ctrlrange.")
            self.commands.append(Command(label, low, high, "ctrl"))
            self.commands_of.setdefault(target, []).append(self.commands[-1])

    def body_of(self, joint: str) -> int:
        return int(self.model.jnt_bodyid[self.joint_ids[joint]])

    def parent(self, body: int) -> int:
        return int(self.model.body_parentid[body])

    def moved_by(self, joints: Iterable[str]) -> list[int]:
        """The bodies that hold these joints, and all that is welded to them."""
        own = {self.body_of(joint) for joint in joints}
        return [body for body in range(self.model.nbody) if self.model.body_weldid[body] in own]

    def touching(self, joints: Iterable[str]) -> list[list[str]]:
        """For each rigid link, those of `joints` that are attached to it."""
        links: dict[int, list[str]] = defaultdict(list)
        for joint in joints:
            body = self.body_of(joint)
            links[body].append(joint)
            links[int(self.model.body_weldid[self.parent(body)])].append(joint)
        return list(links.values())


def rings(own: Iterable[str], edges: Iterable[Sequence[str]], depth: int) -> list[set[str]]:
    """The joints at each distance from `own`, up to `depth`. An edge joins all of its joints."""
    cliques = [set(edge) for edge in edges]
    found = [set(own)]
    seen = set(own)
    while len(found) <= depth and found[-1]:
        found.append({joint for edge in cliques if edge & found[-1] for joint in edge} - seen)
        seen |= found[-1]
    return found
