"""What all teams share: from `[env.robots]` and `[env.objects]` to a scene, starts and readings."""

import dataclasses
import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import mujoco
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.physics import Physics
from marl_robots.core.seeds import generator_for
from marl_robots.core.settings import Count, Positive, tables_of
from marl_robots.core.shipped import shipped_robots
from marl_robots.core.specs import AgentSpec, Channel, TeamSpec
from marl_robots.robots.assembly import Assembly, Placement, assemble
from marl_robots.robots.robot import load_robot
from marl_robots.robots.settings import PathText
from marl_robots.scenarios.base import MAX_FRAME_SKIP, Outcome, Scenario, Wiring
from marl_robots.scenarios.team import senses
from marl_robots.scenarios.team.members import RobotKind, Squad, head_counts, unpack_pose
from marl_robots.scenarios.team.rules import Rules
from marl_robots.scenarios.team.starts import Given, Layout, Placing, Points, Poser, Scatter
from marl_robots.scenarios.team.things import Thing, build_arena
from marl_robots.scenarios.team.tracking import DEFAULT_SLOTS, Tracker
from marl_robots.scenarios.team.world import Atlas, World, seen_from

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,59}")
STATE_PARTS = ("x", "y", "heading.cos", "heading.sin", "vel.x", "vel.y", "turn_rate", "z")
STATE_UNITS = ("m", "m", "", "", "m/s", "m/s", "rad/s", "m")


@dataclass(frozen=True, kw_only=True)
class Team(Scenario):
    """A game overrides `things`, `layout`, `rewards`, `success` and `failure`, or some of them."""

    robots: Annotated[dict[str, RobotKind], tables_of(RobotKind, "env.robots")]
    objects: Annotated[dict[str, Thing], tables_of(Thing, "env.objects")] = field(
        default_factory=dict
    )
    num_robots: Count | None = None
    control_period: Positive = 0.1
    timestep: Positive | None = None
    max_episode_steps: Count = 200
    rules: PathText | None = None

    WEIGHTS: ClassVar[Mapping[str, float]] = {}
    """Of the terms whose weight is not 1."""
    PUPPETS: ClassVar[tuple[str, ...]] = ()
    """Kinds of robot that `steer` drives, and that are no agents."""
    ANCHOR: ClassVar[str | None] = None
    """The object in whose frame critics see everything."""

    def __post_init__(self) -> None:
        if not self.robots.keys() - self.PUPPETS:
            raise UserError("The task has no robots. Add a table such as [env.robots.rover].")
        names = [name.casefold() for name in (*self.robots, *self.objects)]
        for name in (*self.robots, *self.objects):
            if not NAME.fullmatch(name) or names.count(name.casefold()) > 1:
                raise UserError(
                    f"Rename {name!r}. Each object and kind of robot needs its own name, of up to "
                    "60 letters, digits and underscores, starting with a letter."
                )

    # The game.

    def things(self) -> dict[str, Thing]:
        """The game's own objects. One in `objects` replaces that of the same name."""
        return {}

    def rank_cells(self, cells: Points) -> NDArray[np.float64]:
        """Robots with no stated start are scattered over the free cells that rank lowest."""
        return np.abs(cells)

    def layout(self, count: int, generator: torch.Generator) -> Layout:
        drawn = {name: given.draw(count, generator) for name, given in self._given.items()}
        if self._scattered:
            sizes = list(self._scattered.values())
            parts = (each.split(sizes, dim=1) for each in self.scatter.draw(count, generator))
            drawn |= {
                name: Placing(*own) for name, *own in zip(self._scattered, *parts, strict=True)
            }
        return drawn

    def rewards(self, before: World, now: World) -> dict[str, Tensor]:
        """Named terms, of shape (world,) or (world, 1) for the team, or (world, robot) for each."""
        return {}

    def success(self, now: World) -> Tensor | None:
        """Ends the episode, and pays the term `success`."""
        return None

    def failure(self, now: World) -> Tensor | None:
        """Ends the episode, and pays the term `failure`. It overrules a success."""
        return None

    def steer(self, puppets: str, now: World) -> Tensor:
        """Their commands, shape (world, robot, command)."""
        raise NotImplementedError

    def equip(self, scene: mujoco.MjSpec) -> None:
        """Last changes to the scene, which by now has its robots."""

    # The cast.

    @cached_property
    def cast(self) -> dict[str, Squad]:
        """The agents' kinds come first."""
        team = [name for name in self.robots if name not in self.PUPPETS]
        counts, cast = head_counts(self.robots, team, self.num_robots), {}
        for name in sorted(self.robots, key=lambda name: name not in team):
            kind = self.robots[name]
            model = shipped_robots().get(kind.model, Path(kind.model).expanduser())
            try:
                robot = load_robot(dataclasses.replace(kind, model=str(model)))
            except UserError as error:
                raise UserError(f"In env.robots.{name}: {error}") from None
            if not robot.floating and (kind.start is None or any(kind.spread)):
                raise UserError(
                    f"env.robots.{name} has a fixed base. Give it a start, and no spread."
                )
            cast[name] = Squad(name, kind, robot, tuple(f"{name}_{i}" for i in range(counts[name])))
        return cast

    @cached_property
    def squads(self) -> list[Squad]:
        return [squad for name, squad in self.cast.items() if name not in self.PUPPETS]

    @cached_property
    def size(self) -> int:
        return sum(len(squad.names) for squad in self.squads)

    @cached_property
    def radii(self) -> Tensor:
        """Of the agents' footprints."""
        return torch.tensor([squad.robot.radius for squad in self.squads for _ in squad.names])

    @cached_property
    def props(self) -> dict[str, Thing]:
        props = self.things() | self.objects
        if clash := props.keys() & self.robots.keys():
            raise UserError(f"This game has an object named {min(clash)}. Rename that robot.")
        return props

    # The scene.

    @cached_property
    def assembly(self) -> Assembly:
        placements = []
        for squad in self.cast.values():
            poses = map(unpack_pose, squad.kind.start or [[0.0, 0.0]] * len(squad.names))
            for name, (x, y, z, yaw) in zip(squad.names, poses, strict=True):
                turn = 0.0 if squad.robot.floating else yaw
                placements.append(Placement(name, squad.robot, (x, y, z), turn))
        assembly = assemble(build_arena(self.props), placements, self.control_period, self.timestep)
        if assembly.frame_skip > MAX_FRAME_SKIP:
            raise UserError(f"A step can have {MAX_FRAME_SKIP:,} substeps. Raise env.timestep.")
        for squad in self.squads:
            senses.install(assembly.scene, squad)
        self.equip(assembly.scene)
        return assembly

    def scene(self) -> mujoco.MjSpec:
        return self.assembly.scene.copy()

    @property
    def substeps(self) -> int:
        return self.assembly.frame_skip

    @cached_property
    def atlas(self) -> Atlas:
        roots = {
            name: [f"{each}/{squad.robot.base_body}" for each in squad.names]
            for name, squad in self.cast.items()
        }
        roots |= {
            name: [f"{name}/{i}" for i in range(len(thing.start))]
            for name, thing in self.props.items()
        }
        return Atlas(self.compiled, roots, self.size)

    def limbs(self) -> dict[str, list[int]]:
        model = self.compiled
        return {
            name: np.flatnonzero(model.body_rootid == model.body(base).id).tolist()
            for name, base in zip(self.spec.agent_names, self.atlas.bodies, strict=False)
        }

    def overview(self) -> float:
        starts = [
            math.hypot(*pose[:2]) + math.hypot(*each.spread[:2])
            for each in self._stated.values()
            for pose in each.start or ()
        ]
        margin = max(squad.robot.radius for squad in self.squads)
        return max(*starts, self.scatter.reach if self._scattered else 0, 0.5) + margin

    def archived(self, folder: Path) -> "Team":
        robots: dict[str, Any] = {
            name: self.cast[name].robot.archive(folder / f"robot-{name}.mjz")
            for name in self.robots
        }
        return dataclasses.replace(self, robots=robots)

    # Starts.

    @cached_property
    def _stated(self) -> dict[str, Thing | RobotKind]:
        """All that can move, and has its start given."""
        moving = {name: thing for name, thing in self.props.items() if thing.motion != "fixed"}
        floating = {
            name: s.kind for name, s in self.cast.items() if s.robot.floating and s.kind.start
        }
        return {**moving, **floating}

    @cached_property
    def _given(self) -> dict[str, Given]:
        return {name: Given(each.start or [], each.spread) for name, each in self._stated.items()}

    @cached_property
    def _scattered(self) -> dict[str, int]:
        return {name: len(squad.names) for name, squad in self.cast.items() if not squad.kind.start}

    @cached_property
    def scatter(self) -> Scatter:
        obstacles = [thing for thing in self.props.values() if thing.motion != "marker"]
        obstacles += [
            Thing(
                shape="sphere", size=[2 * s.robot.radius], start=s.kind.start, spread=s.kind.spread
            )
            for s in self.cast.values()
            if s.kind.start
        ]
        radius = max(self.cast[name].robot.radius for name in self._scattered)
        return Scatter(sum(self._scattered.values()), radius, obstacles, self.rank_cells)

    @cached_property
    def _poser(self) -> Poser:
        home, model = self.assembly.home.copy(), self.compiled
        for name, thing in self.props.items():
            for number in range(len(thing.start) if thing.motion == "free" else 0):
                first = model.joint(f"{name}/{number}").qposadr[0]
                home[first + 3 : first + 7] = (1, 0, 0, 0)
        return Poser(model, self.atlas, home)

    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        qpos = self._poser.qpos(count, self.layout(count, generator))
        return qpos, qpos.new_zeros(count, self.compiled.nv)

    # Readings and commands.

    def _trackers(self, squad: Squad) -> list[Tracker]:
        trackers, spans = [], self.atlas.spans
        for name, settings in squad.kind.tracks.items():
            if name not in spans.keys() - {squad.name}:
                raise unknown_name(
                    f"object in env.robots.{squad.name}.tracks", name, spans.keys() - {squad.name}
                )
            count = spans[name].stop - spans[name].start
            slots = settings.slots or (min(count, DEFAULT_SLOTS) if count > 1 else None)
            trackers.append(Tracker(name, settings, slots, squad.name, operator.itemgetter(name)))
        if (settings := squad.kind.neighbours) is not None:  # type: ignore[assignment]
            others = ~torch.eye(self.size, dtype=torch.bool)[spans[squad.name]]
            slots, team = settings.slots or DEFAULT_SLOTS, operator.attrgetter("robots")
            trackers.append(Tracker("neighbours", settings, slots, squad.name, team, others))
        return trackers

    @cached_property
    def _senses(self) -> list[list[senses.Sense]]:
        found = []
        for squad in self.squads:
            tracked = [senses.Sense(each.channels, each.read) for each in self._trackers(squad)]
            found.append([*senses.on_board(self.compiled, squad), *tracked])
            if not found[-1]:
                raise UserError(f"env.robots.{squad.name} senses nothing. Give it a sensor.")
        return found

    @cached_property
    def _state_columns(self) -> dict[Channel, int]:
        """Of the joints, other than wheels, in `World.state`."""
        return {
            dataclasses.replace(channel, name=f"{robot}/{channel.name}"): int(column)
            for squad in self.squads
            if senses.has_limbs(squad)
            for channel, columns in senses.encoder_columns(self.compiled, squad).items()
            for robot, column in zip(squad.names, columns, strict=True)
        }

    @cached_property
    def spec(self) -> TeamSpec:
        agents = tuple(
            AgentSpec(
                name,
                tuple(c for each in own for c in each.channels),
                squad.robot.commands,
                squad.name,
            )
            for squad, own in zip(self.squads, self._senses, strict=True)
            for name in squad.names
        )
        frame = self.ANCHOR or "world"
        state = [
            Channel(f"{body}.{part}", unit, frame)
            for body in self.atlas.bodies
            for part, unit in zip(STATE_PARTS, STATE_UNITS, strict=True)
        ]
        shared = all(term.dim() == 1 for term in self._trial.terms.values())
        return TeamSpec(agents, (*state, *self._state_columns), shared)

    def look(self, sim: Physics) -> World:
        return World(self.atlas, sim.qpos, sim.qvel, sim.derived.get("xpos"))

    def _privileged(self, world: World) -> Tensor:
        place, heading, velocity, turn_rate, height, _ = world.everything
        if self.ANCHOR is not None:
            anchor = world[self.ANCHOR].part(slice(1))
            vectors = (place - anchor.place, heading, velocity)
            place, heading, velocity = (seen_from(anchor.heading, each) for each in vectors)
        planar = [part for each in (place, heading, velocity) for part in (each.real, each.imag)]
        return torch.stack((*planar, turn_rate, height), dim=2).flatten(1)

    def wiring(self, worlds: int) -> Wiring:
        joints = torch.tensor(list(self._state_columns.values()), dtype=torch.int64)
        mixings = {
            name: torch.tensor(squad.robot.mixing).float() for name, squad in self.cast.items()
        }
        limits = torch.tensor([(c.low, c.high) for c in self.spec.commands]).T
        columns = dict(zip(self.cast, self.spec.group_outputs.values(), strict=False))

        def read(sim: Physics) -> Tensor:
            world = self.look(sim)
            seen = [
                torch.cat([each.read(sim, world) for each in own], 2).flatten(1)
                for own in self._senses
            ]
            return torch.cat((*seen, self._privileged(world), world.state[:, joints]), dim=1)

        def drive(sim: Physics, actions: Tensor, before: World) -> Tensor:
            # Times 0 keeps an infinity, which the physics then reports, from being clamped away.
            actions = actions.float().clamp(*limits) + 0 * actions.float()
            controls = []
            for name, mixing in mixings.items():
                if name in self.PUPPETS:
                    commands = self.steer(name, before)
                else:
                    commands = actions[:, columns[name]].unflatten(1, (-1, len(mixing)))
                controls.append((commands @ mixing).flatten(1))
            return torch.cat(controls, dim=1)

        return Wiring(
            read, drive, {name for own in self._senses for each in own for name in each.fields}
        )

    # Judging.

    @cached_property
    def _rules(self) -> Rules:
        return Rules(self, self.rules)

    def fields(self) -> tuple[str, ...]:
        return () if self.rules is None else ("xpos",)

    def mark(self, sim: Physics) -> World:
        return self.look(sim)

    def judge(self, sim: Physics, mark: World) -> Outcome:
        return self._rules.judge(mark, self.look(sim), self.size)

    @cached_property
    def _trial(self) -> Outcome:
        """One judged step, which shows the terms and their shapes."""
        qpos, qvel = self.start(self.size + 2, generator_for(0, "trial"))
        world = World(self.atlas, qpos, qvel, torch.zeros(len(qpos), self.compiled.nbody, 3))
        outcome = self._rules.judge(world, world, self.size)
        if not outcome.terms:
            raise UserError("The task has no reward. Name a file with rewards() in env.rules.")
        return outcome

    def weights(self) -> dict[str, float]:
        defaults = {"failure": -1.0, **self.WEIGHTS}
        return {name: defaults.get(name, 1.0) for name in self._trial.terms}
