"""Collision masks that make robots touch each other and the arena, and themselves as before.

Two geoms collide if one's contype shares a bit with the other's conaffinity. Each party (the
arena, and each robot) writes its number in spare bits of contype, and that number's complement in
conaffinity. These never match within a party and always match between two, so seven bits serve
127 robots, and no pair of geoms becomes a candidate unless it has to.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import mujoco

from marl_robots.core.errors import UserError

MASK_BITS = 31


def make_parties_collide(parties: Sequence[mujoco.MjSpec]) -> None:
    solids = [[g for g in party.geoms if g.contype or g.conaffinity] for party in parties]
    in_use = [
        reduce(or_, (geom.contype for geom in geoms), 0)
        & reduce(or_, (geom.conaffinity for geom in geoms), 0)
        & (2**MASK_BITS - 1)
        for geoms in solids
    ]
    taken, needed = reduce(or_, in_use), len(parties).bit_length()
    spare = [1 << bit for bit in reversed(range(MASK_BITS)) if not taken >> bit & 1][:needed]
    if len(spare) < needed:
        raise UserError(
            f"The models' contype and conaffinity leave {len(spare)} bits unused, and {needed} are "
            "needed to make the robots collide. Use smaller masks in the files."
        )
    for number, (geoms, own) in enumerate(zip(solids, in_use, strict=True)):
        code = sum(bit for place, bit in enumerate(spare) if number >> place & 1)
        for geom in geoms:
            geom.contype = geom.contype & own | code
            geom.conaffinity = geom.conaffinity & own | sum(spare) ^ code
