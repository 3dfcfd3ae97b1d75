"""From what a robot measures to the readings of its graph, as the simulator computes them."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from marl_robots.runtime.hardware import MOTION, POSE, Hardware, Scan, Tracker

Values = dict[str, float]
UP = ("imu.up.x", "imu.up.y", "imu.up.z")
ORIENTATION = tuple(f"imu.orientation.{axis}" for axis in "xyzw")
# The square of a quaternion's length. Beyond these it was never filled in, or is not one.
LEAST_NORM, MOST_NORM = 0.8, 1.2


class MeasurementError(Exception):
    """Values that no working sensor gives."""


class Body(NamedTuple):
    """A vector on the floor is a complex number, x + iy."""

    place: complex
    heading: complex
    height: float
    velocity: complex


def picker(names: Sequence[str]) -> Callable[[Any], Sequence[float]]:
    """`itemgetter`, which gives a sequence however few the names."""
    return itemgetter(*names) if len(names) > 1 else lambda values: [values[n] for n in names]


def rotation(subject: str, x: float, y: float, z: float, w: float) -> tuple[float, ...]:
    """A quaternion's matrix, row by row."""
    norm = x * x + y * y + z * z + w * w
    if not LEAST_NORM < norm < MOST_NORM:
        raise MeasurementError(f"{subject}.orientation is not a unit quaternion")
    s = 2 / norm
    return (
        *(1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)),
        *(s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)),
        *(s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)),
    )


def _body(name: str, measured: Sequence[float]) -> Body:
    x, y, z, qx, qy, qz, qw, *rates = measured
    xx, xy, xz, yx, yy, yz, *_ = rotation(name, qx, qy, qz, qw)
    ahead, velocity = complex(xx, yx), 0j
    if rates:
        velocity = ahead * rates[0] + complex(xy, yy) * rates[1] + complex(xz, yz) * rates[2]
    return Body(complex(x, y), ahead / max(abs(ahead), 1e-6), z, velocity)


class Tracking:
    """One tracker's readings, in the order of their names."""

    def __init__(self, tracker: Tracker, readings: Iterable[str]) -> None:
        self._tracker = tracker
        stem = f"{tracker.name}." if tracker.slots is None else f"{tracker.name}["
        self.names = [name for name in readings if name.startswith(stem)]
        parts = {name.partition(".")[2] for name in self.names}
        self._heading, self._velocity, self._height = (
            part in parts for part in ("heading.cos", "vel.x", "z")
        )
        self._range = tracker.range or math.inf
        is_narrow = tracker.field_of_view < 360
        self._least_cos = math.cos(math.radians(tracker.field_of_view) / 2) if is_narrow else -2.0

    def _sight(self, own: Body, target: Body | None) -> tuple[float, complex, Body] | None:
        if target is None:
            return None
        offset = (target.place - own.place) * own.heading.conjugate()
        distance = abs(offset)
        is_seen = distance <= self._range and offset.real >= self._least_cos * distance
        return (distance, offset, target) if is_seen else None

    def read(self, own: Body, bodies: dict[str, Body]) -> list[float]:
        tracker, facing, numbers = self._tracker, own.heading.conjugate(), []
        seen = [each for name in tracker.targets if (each := self._sight(own, bodies.get(name)))]
        landmark = bodies.get(tracker.against or "")
        if tracker.against is not None and self._sight(own, landmark) is None:
            seen = []
        for distance, offset, target in sorted(seen, key=itemgetter(0))[: tracker.slots or 1]:
            bearing, heading = offset / max(distance, 1e-6), target.heading
            numbers += [1.0, offset.real, offset.imag, distance, bearing.real, bearing.imag]
            if landmark and tracker.reversible and (heading / landmark.heading).real < 0:
                heading = -heading
            if self._heading:
                local = heading * facing
                back = -offset * local.conjugate()
                numbers += [local.real, local.imag, back.real, back.imag]
            if self._velocity:
                velocity = target.velocity * facing
                numbers += [velocity.real, velocity.imag]
            if self._height:
                numbers.append(target.height - own.height)
            if landmark:
                axis = landmark.heading.conjugate()
                place, turned = (target.place - landmark.place) * axis, heading * axis
                numbers += [place.real, place.imag, turned.real, turned.imag]
        return numbers + [0.0] * (len(self.names) - len(numbers))


class Senses:
    def __init__(self, agent: str, readings: Sequence[str], hardware: Hardware) -> None:
        self._agent, self._clips = agent, hardware.clips
        self._bodies = {
            sensor.subject: picker([f"{sensor.subject}.{part}" for part in parts])
            for sensor in hardware.sensors
            if (parts := {"pose": POSE, "motion": MOTION}.get(sensor.kind))
        }
        self._trackings = [Tracking(tracker, readings) for tracker in hardware.trackers]
        self._has_imu = any(sensor.kind == "imu" for sensor in hardware.sensors)
        self._pick = picker(readings)

    def read(self, values: Values, unseen: Collection[str] = ()) -> Sequence[float]:
        """The readings that it works out are written into `values` too."""
        for joint, most in self._clips.items():
            values[f"{joint}.clipped_vel"] = min(max(values[f"{joint}.vel"], -most), most)
        if self._has_imu:
            upward = rotation("imu", *(values[name] for name in ORIENTATION))[6:]
            values.update(zip(UP, upward, strict=True))
        if self._trackings:
            bodies = {
                n: _body(n, pick(values)) for n, pick in self._bodies.items() if n not in unseen
            }
            for tracking in self._trackings:
                numbers = tracking.read(bodies[self._agent], bodies)
                values.update(zip(tracking.names, numbers, strict=True))
        return self._pick(values)


def resample_scan(
    scan: Scan, ranges: ArrayLike, first_angle: float, increment: float, least: float = 0.0
) -> Values:
    """For each of the robot's rays, the nearest of a scanner's beams that is not NaN.

    As REP 117 has it, +inf is no return and -inf is too close. A finite range under `least` is no
    return too. A ray that has no such beam within half the spacing of the rays is NaN.
    """
    beams, rays = np.asarray(ranges, float), np.asarray(scan.angles)
    beams = np.where(beams == -np.inf, least, np.where(beams < least, np.inf, beams))
    usable = np.flatnonzero(~np.isnan(beams))
    found = np.full(len(rays), np.nan)
    if len(usable):
        turns = first_angle + increment * usable - rays[:, None]
        apart = abs((turns + np.pi) % math.tau - np.pi)
        spacing = max(abs(increment), rays[1] - rays[0] if len(rays) > 1 else 0.0)
        nearest = np.minimum(beams[usable[apart.argmin(axis=1)]], scan.range)
        found = np.where(apart.min(axis=1) <= spacing / 2 + 1e-6, nearest, np.nan)
    return {f"scan[{number}]": value for number, value in enumerate(found.tolist())}
