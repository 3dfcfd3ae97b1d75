"""Checks links' inertias, which CAD exporters and hand edits often get wrong."""

import mujoco
import numpy as np

from marl_robots.core.errors import UserError
from marl_robots.robots.notes import Notes
from marl_robots.robots.posed import Array

ROUNDING_SHARE, ROUNDING_MOMENT = 0.01, 1e-6  # of the largest moment; kg m^2


def set_tensor(body: mujoco.MjsBody, tensor: Array) -> None:
    """Give `body` the principal moments and axes of a 3 x 3 tensor in its own frame."""
    moments, axes = np.linalg.eigh(tensor)
    axes[:, 0] *= np.linalg.det(axes)
    body.fullinertia[0], body.inertia = np.nan, moments
    mujoco.mju_mat2Quat(body.iquat, axes.ravel())


def symmetric(xx: float, yy: float, zz: float, xy: float, xz: float, yz: float) -> Array:
    return np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])


def check_inertias(spec: mujoco.MjSpec, repair: bool, notes: Notes) -> None:
    """No real body has a negative moment, or one that is larger than the other two together."""
    impossible, rounded = [], []
    for body in spec.bodies[1:]:
        if body.mass < 0:
            raise UserError(f"The link {body.name} has a mass of {body.mass:g} kg. Correct it.")
        if not np.isnan(body.fullinertia[0]):
            set_tensor(body, symmetric(*body.fullinertia))
        moments = body.inertia.copy()
        low, middle, high = np.sort(moments)
        excess = max(high - low - middle, -low)
        if excess <= 0:
            continue
        if excess <= max(ROUNDING_SHARE * high, ROUNDING_MOMENT):
            rounded.append(body.name)
        else:
            impossible.append(f"{body.name} ({low:.3g}, {middle:.3g}, {high:.3g} kg m^2)")
        moments = abs(moments)
        smaller = np.argsort(moments)[:2]
        # The margin keeps the inequality through rounding.
        moments[smaller] += max(0, 2.0001 * moments.max() - moments.sum()) / 2
        body.inertia = moments
    if impossible and not (repair or spec.compiler.balanceinertia):
        raise UserError(
            f"The inertia of {', '.join(impossible)} is impossible: no principal moment can be "
            "negative, or larger than the other two together. Correct it in the file, or set "
            "repair_inertia = true (--repair-inertia) to raise the smaller moments."
        )
    notes.add_for(rounded, "repaired", "The inertia of {} was impossible by a rounding error.")
    notes.add_for(
        impossible,
        "repaired",
        "Raised the smaller moments of the impossible inertia of {}. Correct it in the file.",
    )
