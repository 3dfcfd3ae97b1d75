"""The CPU back end: `mujoco.batch`, on a pool of threads."""

import warnings
from collections.abc import Collection, Mapping

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray
from torch import Tensor

from marl_robots.core.machine import require_memory, usable_cores
from marl_robots.core.physics import MAX_SPEED, SOLID_GROUPS
from marl_robots.physics.models import compile_scene
from marl_robots.physics.runge_kutta import StagedRungeKutta

# The batch's own arrays, and the readings, observations and starts made from them.
COPIES_PER_WORLD = 4


class CpuPhysics:
    """Implements `Physics` with float64 views of the batch's arrays."""

    derived: Mapping[str, Tensor]
    running: NDArray[np.bool_] | None = None
    """A mask of the worlds that still matter. The others need not be stepped."""

    def __init__(
        self, scene: mujoco.MjSpec, worlds: int, fields: Collection[str], threads: int | None
    ) -> None:
        wants_forces = "cfrc_ext" in fields
        model = compile_scene(_with_force_trigger(scene) if wants_forces else scene)
        if model.ntree == 1:
            # A single tree is a single island: skipping the search changes no bit of the result.
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
        require_memory(
            COPIES_PER_WORLD * worlds * _bytes_per_world(model, fields),
            f"{worlds:,} worlds",
            "Lower num_envs.",
        )
        self._batch = batch = Batch(model, worlds, min(threads or usable_cores(), worlds))
        self._qpos, self._qvel = batch.bind("qpos"), batch.bind("qvel")
        self._warning_counts = batch.warning[..., 1]
        self.qpos, self.qvel = torch.from_numpy(self._qpos), torch.from_numpy(self._qvel)
        self.ctrl = torch.from_numpy(batch.bind("ctrl"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*not writable.*")
            self.derived = {name: torch.from_numpy(batch.bind(name)) for name in fields}
        staged = wants_forces and StagedRungeKutta.suits(model)
        self._staged = StagedRungeKutta(batch) if staged else None

    def step(self, substeps: int) -> Tensor | None:
        try:
            self._advance(substeps)
        except SimulationError as error:
            self._qvel[error.ids] = np.nan
        speeds = np.abs(self._qvel)
        if speeds.max() < MAX_SPEED and not np.count_nonzero(self._warning_counts):
            return None
        # A world that MuJoCo caught has reset itself: only its warning count gives it away.
        return torch.from_numpy(
            self._warning_counts.any(axis=1) | ~(speeds < MAX_SPEED).all(axis=1)
        )

    def _advance(self, substeps: int) -> None:
        if self._staged is None:
            self._batch.step(self.running, nstep=substeps)
            return
        if substeps > 1:
            self._batch.step(nstep=substeps - 1)
        with np.errstate(all="ignore"):
            self._staged.substep()

    def starts_needed(self, worlds: Tensor) -> int:
        return int(worlds.sum())

    def reset(self, worlds: Tensor, qpos: Tensor, qvel: Tensor) -> None:
        ids = np.flatnonzero(worlds.numpy())
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._qpos[ids] = qpos.numpy()
        self._qvel[ids] = qvel.numpy()
        if self.derived:
            self._batch.forward(ids)
        if "cfrc_ext" in self.derived:
            # As in Gymnasium, where no force has been computed before the first step.
            self.derived["cfrc_ext"].numpy()[ids] = 0.0

    def cast(self, origins: Tensor, directions: Tensor) -> Tensor:
        rays = (origins.numpy(), directions.numpy())
        return torch.from_numpy(self._batch.ray(*rays, SOLID_GROUPS)[0])

    def vary(self, field: str) -> Tensor:
        return torch.from_numpy(self._batch.expand(field))

    def recompute_constants(self, worlds: Tensor) -> None:
        self._batch.set_const(np.flatnonzero(worlds.numpy()))

    def state_dict(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self._live_state().items()}

    def load_state_dict(self, stored: Mapping[str, Tensor]) -> None:
        for name, value in self._live_state().items():
            value.copy_(stored[name])

    def _live_state(self) -> dict[str, Tensor]:
        # Derived fields lag the state, so they cannot be computed again from it.
        return {"state": torch.from_numpy(self._batch.state), **self.derived}


def _with_force_trigger(scene: mujoco.MjSpec) -> mujoco.MjSpec:
    """MuJoCo computes `cfrc_ext` only for a model with an acceleration-stage sensor."""
    scene = scene.copy()
    scene.add_sensor(
        type=mujoco.mjtSensor.mjSENS_USER, needstage=mujoco.mjtStage.mjSTAGE_ACC, dim=1
    )
    return scene


def _bytes_per_world(model: mujoco.MjModel, fields: Collection[str]) -> int:
    data = mujoco.MjData(model)
    state = mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_INTEGRATION)
    return int(state * data.qpos.itemsize + sum(getattr(data, name).nbytes for name in fields))
