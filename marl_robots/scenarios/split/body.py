"""What all split bodies share: who drives which joints, and who sees what."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import mujoco
import torch
from pydantic import AfterValidator, BeforeValidator, Field
from torch import Tensor

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count, Natural, NonNegative
from marl_robots.core.specs import AgentSpec, Channel, TeamSpec
from marl_robots.scenarios.base import MAX_FRAME_SKIP, Scenario, Wiring
from marl_robots.scenarios.split import readings
from marl_robots.scenarios.split.anatomy import Anatomy, rings
from marl_robots.scenarios.split.readings import Sensor
from marl_robots.scenarios.split.upstream import gymnasium_scene

JOINT_CATEGORIES = ("qpos", "qvel", "qfrc_actuator")
BODY_CATEGORIES = ("cvel", "cinert", "cfrc_ext")
MAX_SEGMENTS = 200


def _ascending(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError("expected the lower limit and then a higher one")
    return limits


Depth = Annotated[
    Natural | Literal["full", "none"],
    BeforeValidator(lambda depth: "none" if depth is None else depth),
]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Partition = Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class SplitBody(Scenario):
    """An agent reads its own joints, those up to `agent_obsk` steps away, and the root.

    The readings and their order are MaMuJoCo's: ring by ring, joints sorted by name, and for
    each joint the categories of its ring.
    """

    frame_skip: Count
    agent_conf: str | None = None
    agents: dict[str, list[str]] | None = None
    """A split of the user's own, in place of `agent_conf`: agent name to joint names."""
    agent_obsk: Depth = 1
    local_categories: Annotated[list[list[str]], Field(min_length=1)] | None = None
    global_categories: tuple[Literal["qpos", "qvel"], ...] = ("qpos", "qvel")
    reset_noise_scale: NonNegative

    FILE: ClassVar[str]
    SPLITS: ClassVar[Mapping[str, Partition]] = {}
    ADDED_SPLITS: ClassVar[Mapping[str, Partition]] = {}
    """Splits that MaMuJoCo does not have."""
    OWN_CATEGORIES: ClassVar[tuple[str, ...]] = ("qpos", "qvel")
    HIDDEN_POSITIONS: ClassVar[int] = 0
    """How many leading `qpos` values are positions on the floor, which nobody sees."""
    NORMAL_VELOCITY_NOISE: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.frame_skip > MAX_FRAME_SKIP:
            raise UserError(f"env.frame_skip can be {MAX_FRAME_SKIP:,} at most. Lower it.")
        if self.agent_conf is not None:
            self.split(self.agent_conf)
        known = dict.fromkeys((*JOINT_CATEGORIES, *BODY_CATEGORIES, *self.OWN_CATEGORIES))
        for category in (name for ring in self.local_categories or () for name in ring):
            if category not in known:
                raise unknown_name("category in env.local_categories", category, known)

    @property
    def substeps(self) -> int:
        return self.frame_skip

    def scene(self) -> mujoco.MjSpec:
        return gymnasium_scene(self.FILE)

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy(self.compiled)

    @property
    def controls(self) -> list[str]:
        return [command.name for command in self.anatomy.commands]

    def split(self, conf: str) -> Partition:
        splits = {**self.SPLITS, **self.ADDED_SPLITS}
        if conf not in splits:
            raise unknown_name(f"agent_conf for {type(self).__name__}", conf, splits)
        return splits[conf]

    @property
    def is_single_agent(self) -> bool:
        return self.agent_obsk == "none" or (self.agent_conf is None and self.agents is None)

    @cached_property
    def partition(self) -> Mapping[str, Sequence[str]]:
        """Each agent's joints, in the order of its actions."""
        driven = list(self.anatomy.commands_of)
        if self.is_single_agent:
            return {"agent_0": driven}
        if self.agents is None:
            return {f"agent_{i}": own for i, own in enumerate(self.split(str(self.agent_conf)))}
        owners = Counter(joint for own in self.agents.values() for joint in own)
        for joint in owners:
            if joint not in driven:
                raise unknown_name("driven joint", joint, driven)
        if wrong := [f"{joint} has {owners[joint]}" for joint in driven if owners[joint] != 1]:
            raise UserError(f"In env.agents each driven joint needs one owner: {', '.join(wrong)}.")
        if idle := [name for name, own in self.agents.items() if not own]:
            raise UserError(f"In env.agents, {idle[0]} has no joints. Give it one, or remove it.")
        return self.agents

    def own_joints(self, agent: str) -> list[str]:
        moved = (joint for name in self.partition[agent] for joint in self.anatomy.joints_of[name])
        roots = self.root_joints()
        return [joint for joint in moved if joint not in roots]

    def limbs(self) -> dict[str, list[int]]:
        return {agent: self.anatomy.moved_by(self.own_joints(agent)) for agent in self.partition}

    @cached_property
    def spec(self) -> TeamSpec:
        state = tuple(self.state_channels())
        sees_all = self.is_single_agent or self.agent_obsk == "full"
        edges = self.edges()
        agents = tuple(
            AgentSpec(
                name,
                state if sees_all else self._local_channels(name, edges),
                tuple(command for joint in own for command in self.anatomy.commands_of[joint]),
            )
            for name, own in self.partition.items()
        )
        return TeamSpec(agents, state)

    def _local_channels(self, agent: str, edges: Partition) -> tuple[Channel, ...]:
        by_ring = self.local_categories or [list(self.OWN_CATEGORIES), ["qpos"]]
        found = [
            channel
            for distance, ring in enumerate(
                rings(self.own_joints(agent), edges, int(self.agent_obsk))
            )
            for joint in sorted(ring, key=self.sort_key)
            for category in by_ring[min(distance, len(by_ring) - 1)]
            for channel in self.joint_channels(joint, category)
        ]
        found += [c for category in self.global_categories for c in self.root_channels(category)]
        if not found:
            raise UserError(f'{agent} would see nothing. Add categories, or set agent_obsk="full".')
        return tuple(dict.fromkeys(found))

    def sort_key(self, joint: str) -> str:
        return joint

    def edges(self) -> Partition:
        """Sets of joints that are one step from each other."""
        roots = set(self.root_joints())
        return self.anatomy.touching(j for j in self.anatomy.joints if j not in roots)

    def root_joints(self) -> list[str]:
        """The joints that everyone sees."""
        return [joint for joint in self.anatomy.joints if joint not in self.anatomy.commands_of]

    def bodies_near(self, joint: str) -> Sequence[int]:
        """The bodies whose forces, inertias and velocities count as this joint's."""
        return ()

    def joint_channels(self, joint: str, category: str) -> list[Channel]:
        if category in JOINT_CATEGORIES:
            return readings.joint_channels(self.anatomy, joint, category)
        if category not in BODY_CATEGORIES:
            return []
        near = self.bodies_near(joint)
        return [c for body in near for c in readings.body_channels(self.anatomy, body, category)]

    def root_channels(self, category: str) -> list[Channel]:
        found = [c for joint in self.root_joints() for c in self.joint_channels(joint, category)]
        hidden = self.hidden_channels()
        return [channel for channel in found if channel not in hidden]

    def hidden_channels(self) -> Sequence[Channel]:
        return self.field_sensors["qpos"].channels[: self.HIDDEN_POSITIONS]

    def visible_positions(self) -> list[Channel]:
        hidden = self.hidden_channels()
        return [c for c in self.field_sensors["qpos"].channels if c not in hidden]

    def robot_channels(self, field: str) -> list[Channel]:
        """A per-body field, for every body but the world."""
        bodies = range(1, self.compiled.nbody)
        return [c for body in bodies for c in readings.body_channels(self.anatomy, body, field)]

    def state_channels(self) -> list[Channel]:
        """The observation of Gymnasium's single-agent task."""
        return [*self.visible_positions(), *self.field_sensors["qvel"].channels]

    @cached_property
    def field_sensors(self) -> dict[str, Sensor]:
        return readings.joint_sensors(self.anatomy) | readings.body_sensors(self.anatomy)

    def sensors(self) -> list[Sensor]:
        """All that could be read."""
        return list(self.field_sensors.values())

    def wiring(self, worlds: int) -> Wiring:
        """Only the sensors that the spec names are computed, and the names become one gather."""
        spec, wanted = self.spec, set(self.spec.channels)
        sensors = [each for each in self.sensors() if not wanted.isdisjoint(each.channels)]
        sensed = [channel for sensor in sensors for channel in sensor.channels]
        column_of = {channel: column for column, channel in enumerate(sensed)}
        columns = torch.tensor([column_of[c] for c in spec.channels]).expand(worlds, -1)
        commanded = [command.name for command in spec.commands]
        controls = torch.tensor([commanded.index(name) for name in self.controls]).expand(
            worlds, -1
        )
        return Wiring(
            lambda sim: torch.cat([each.read(sim) for each in sensors], dim=1).gather(1, columns),
            lambda sim, actions, mark: actions.gather(1, controls),
            {field for sensor in sensors for field in sensor.fields},
        )

    @cached_property
    def rest_pose(self) -> Tensor:
        return torch.tensor(self.compiled.qpos0)

    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        scale, model = self.reset_noise_scale, self.compiled
        qpos = self.rest_pose + uniform((count, model.nq), -scale, scale, generator)
        if not self.NORMAL_VELOCITY_NOISE:
            return qpos, uniform((count, model.nv), -scale, scale, generator)
        return qpos, scale * torch.randn(count, model.nv, generator=generator, dtype=torch.float64)

    def qpos_column(self, joint: str) -> int:
        return int(self.compiled.jnt_qposadr[self.anatomy.joint_ids[joint]])


def uniform(shape: Sequence[int], low: float, high: float, generator: torch.Generator) -> Tensor:
    return torch.empty(shape, dtype=torch.float64).uniform_(low, high, generator=generator)


def effort(sim: Physics) -> Tensor:
    """The sum of squared controls, as commanded: MuJoCo clamps a copy of its own."""
    return torch.linalg.vecdot(sim.ctrl, sim.ctrl)


def within(values: Tensor, limits: Range) -> Tensor:
    return (values > limits[0]) & (values < limits[1])


def agents_by_segments(conf: str | None, fewest: int) -> tuple[int, int]:
    """Read an `agent_conf` like "4x2": 4 agents with 2 segments each."""
    agents, _, each = (conf or "").partition("x")
    if (
        agents.isdecimal()
        and each.isdecimal()
        and fewest <= int(agents) * int(each) <= MAX_SEGMENTS
    ):
        return int(agents), int(each)
    raise UserError(
        f'Bad value {conf!r} for env.agent_conf: expected agents x segments each, like "4x2", '
        f"with {fewest} to {MAX_SEGMENTS} segments in all."
    )
