"""Takes the scene around a robot out of its file, and names what has no name."""

from collections.abc import Iterable
from typing import Any

import mujoco

from marl_robots.core.errors import UserError
from marl_robots.robots.notes import Notes

FREE = mujoco.mjtJoint.mjJNT_FREE


def name_everything(spec: mujoco.MjSpec, notes: Notes) -> None:
    """Unnamed actuators take their target's name, and bodies and joints a number."""
    given = []

    def name(elements: list[Any], wishes: Iterable[str]) -> None:
        taken = {element.name for element in elements}
        for element, wish in zip(elements, wishes, strict=True):
            if not element.name:
                element.name = unused_name(wish, taken)
                taken.add(element.name)
                given.append(element.name)

    name(spec.bodies, (f"body_{number}" for number in range(len(spec.bodies))))
    name(
        spec.joints, ("base" if j.type == FREE else f"joint_{n}" for n, j in enumerate(spec.joints))
    )
    name(spec.actuators, (actuator.target or "actuator" for actuator in spec.actuators))
    notes.add_for(given, "added", "Names for what had none: {}.")


def unused_name(wish: str, taken: set[str]) -> str:
    name, number = wish, 1
    while name in taken:
        number += 1
        name = f"{wish}_{number}"
    return name


def remove_furniture(spec: mujoco.MjSpec, notes: Notes) -> None:
    """Leave the trees that have joints in them. The first of those is the robot's base."""
    roots = spec.worldbody.bodies
    if not roots:
        raise UserError("The model has no bodies. Give the file that holds the robot.")
    jointed = [root for root in roots if any(j.type != FREE for j in root.find_all("joint"))]
    targets = {actuator.target for actuator in spec.actuators}
    driven = [
        root
        for root in roots
        if any(part.name in targets for part in (*root.find_all("joint"), *root.find_all("site")))
    ]
    kept = driven or jointed or [root for root in roots if root.joints][:1] or roots[:1]
    props = [root for root in roots if root.name not in {each.name for each in kept}]
    # A converter leaves the meshes of a fixed base in the world body.
    floats = any(joint.type == FREE for joint in kept[0].joints)
    scenery = [geom for geom in spec.worldbody.geoms if floats or not geom.meshname]
    dropped = [f"the body {prop.name}" for prop in props]
    dropped += [f"the geom {geom.name}" if geom.name else "unnamed geoms" for geom in scenery]
    dropped += ["lights"] if spec.lights else []
    names = {geom.name for geom in scenery}
    for pair in spec.pairs:
        if (ends := {pair.geomname1, pair.geomname2}) & names:
            # A foot that only touched the file's floor, through this pair, must touch ours.
            for foot in filter(None, map(spec.geom, ends - names)):
                foot.contype = foot.contype or _unheard_bit(spec)
            spec.delete(pair)
    remove_sensors_of(spec, mujoco.mjtObj.mjOBJ_GEOM, names, notes)
    sky = [each for each in spec.textures if each.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX]
    used = {texture for material in spec.materials for texture in material.textures}
    for element in (
        *spec.lights,
        *scenery,
        *(each for each in sky if each.name not in used - {""}),
    ):
        spec.delete(element)
    for element in (*spec.worldbody.cameras, *props):
        spec.delete(element)
    notes.add_for(dropped, "dropped", "The scene around the robot: {}.")


def _unheard_bit(spec: mujoco.MjSpec) -> int:
    """A contype that makes a geom solid without making it collide with its own robot."""
    heard = 0
    for geom in spec.geoms:
        heard |= geom.conaffinity
    return (~heard & (heard + 1)) % 2**31 or 1


def remove_sensors_of(
    spec: mujoco.MjSpec, kind: mujoco.mjtObj, names: set[str], notes: Notes
) -> None:
    orphans = [
        sensor
        for sensor in spec.sensors
        if (sensor.objtype == kind and sensor.objname in names)
        or (sensor.reftype == kind and sensor.refname in names)
    ]
    labels = [sensor.name or f"of {sensor.objname}" for sensor in orphans]
    notes.add_for(labels, "dropped", "The sensors {}, as what they measure is gone.")
    for sensor in orphans:
        spec.delete(sensor)
