"""One RK4 substep, taken stage by stage so that contact forces match Gymnasium's.

Gymnasium computes `cfrc_ext` after `mj_step`, from the contacts of RK4's fourth stage. In a
batch, that field is only computed for a sensor, and `mj_step` evaluates sensors at the first
stage alone. `forward` evaluates them every time, and four calls cost as much as one `mj_step`.
"""

import mujoco
import numpy as np
from mujoco.batch import Batch
from numpy.typing import NDArray

Array = NDArray[np.float64]

NEXT_STAGE_TIMES = (0.5, 0.5, 1.0, None)
STAGE_WEIGHTS = np.array([1.0, 2.0, 2.0, 1.0]) / 6.0
# (v @ CROSS).reshape(3, 3) @ w is the cross product of v and w.
CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)


def _correct_spin(spin: Array, turned: Array) -> None:
    """Munthe-Kaas, in place: from an angular velocity w to the rate of the rotation vector r,
    which is w + r x w / 2 + r x (r x w) / 12."""
    cross = (turned @ CROSS).reshape(-1, 3, 3)
    spin += cross @ (spin * 0.5 + cross @ spin / 12)


def _product_with_vector() -> Array:
    """T, shape (4, 12), such that (q @ T).reshape(4, 3) @ w is the quaternion q * (0, w)."""
    table = np.zeros((4, 3, 4))
    for i, quaternion in enumerate(np.eye(4)):
        for j, axis in enumerate(np.eye(3)):
            mujoco.mju_mulQuatAxis(table[i, j], quaternion, axis)
    return table.transpose(0, 2, 1).reshape(4, 12)


class StagedRungeKutta:
    """For models whose root is a free joint and whose other joints are hinges or slides."""

    @staticmethod
    def suits(model: mujoco.MjModel) -> bool:
        return bool(
            model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
            and model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
            and model.nq == model.nv + 1
            and model.na == model.nhistory == model.nplugin == 0
        )

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._qpos, self._qvel, self._qacc, self._warmstart, self._time = (
            batch.bind(name) for name in ("qpos", "qvel", "qacc", "qacc_warmstart", "time")
        )
        self._timestep = batch.model.opt.timestep
        self._product = _product_with_vector()
        # (stage, world, velocity then acceleration)
        self._rates = np.zeros((len(STAGE_WEIGHTS), batch.nsim, 2 * batch.model.nv))

    def substep(self) -> None:
        qpos, qvel, nv = self._qpos.copy(), self._qvel.copy(), self._qvel.shape[1]
        turning = (qpos[:, 3:7] @ self._product).reshape(-1, 4, 3)
        change = None
        for rate, following in zip(self._rates, NEXT_STAGE_TIMES, strict=True):
            self._batch.forward()
            rate[:, :nv] = self._qvel
            rate[:, nv:] = self._qacc
            if change is not None:
                _correct_spin(rate[:, 3:6, None], change[:, 3:6])
            if following is not None:
                change = rate * (following * self._timestep)
                self._move(qpos, qvel, turning, change)
        mean_rate = np.einsum("s,swr->wr", STAGE_WEIGHTS, self._rates)
        self._move(qpos, qvel, turning, mean_rate * self._timestep)
        self._warmstart[:] = self._qacc
        self._time += self._timestep

    def _move(self, qpos: Array, qvel: Array, turning: Array, change: Array) -> None:
        """Set the state to (qpos, qvel) plus `change`, as `mj_integratePos` would."""
        nv = qvel.shape[1]
        np.add(qpos[:, :3], change[:, :3], out=self._qpos[:, :3])
        np.add(qpos[:, 7:], change[:, 6:nv], out=self._qpos[:, 7:])
        np.add(qvel, change[:, nv:], out=self._qvel)
        turn = change[:, 3:6, None]
        angle = np.sqrt(turn.transpose(0, 2, 1) @ turn)[:, 0] + 1e-300
        half = angle * 0.5
        self._qpos[:, 3:7] = (
            np.cos(half) * qpos[:, 3:7] + np.sin(half) / angle * (turning @ turn)[..., 0]
        )
