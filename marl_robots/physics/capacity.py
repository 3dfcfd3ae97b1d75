"""How many contacts and constraints a model needs room for."""

import math
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

PROBE_STARTS = 16
PROBE_SUBSTEPS = 400
SUBSTEPS_PER_CONTROL = 25
HEADROOM = 2
ROUNDING = 16


class Capacity(NamedTuple):
    contacts: int
    """For the average world: all share one buffer, which also holds the pairs that may touch."""
    constraints: int
    """For any one world."""

    def doubled(self) -> "Capacity":
        return Capacity(2 * self.contacts, 2 * self.constraints)


def probe_capacity(model: mujoco.MjModel, starts: NDArray[np.floating]) -> Capacity:
    """From worlds that flail about from each `qpos` of `starts`. The worst case would be many
    times larger, and time and memory grow with the buffers."""
    data, random = mujoco.MjData(model), np.random.default_rng(0)
    contacts = constraints = 1
    for start, substep in product(starts, range(PROBE_SUBSTEPS)):
        if substep == 0:
            mujoco.mj_resetData(model, data)
            data.qpos[:] = start
        if substep % SUBSTEPS_PER_CONTROL == 0:
            data.ctrl[:] = random.uniform(*model.actuator_ctrlrange.T)
        mujoco.mj_step(model, data)
        contacts, constraints = max(contacts, data.ncon), max(constraints, data.nefc)
    solid = np.count_nonzero(model.geom_contype | model.geom_conaffinity)
    return Capacity(
        HEADROOM * max(contacts, int(solid)),
        ROUNDING * math.ceil(HEADROOM * constraints / ROUNDING),
    )
