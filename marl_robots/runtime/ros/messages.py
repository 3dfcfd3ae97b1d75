"""Between ROS messages and named values. rclpy's and rosbags' messages have the same fields."""

import math
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from marl_robots.runtime.hardware import MOTION, POSE, Actuator, Hardware, Sensor
from marl_robots.runtime.senses import ORIENTATION, Values, resample_scan

TYPES = {
    "joints": "sensor_msgs/msg/JointState",
    "readings": "sensor_msgs/msg/JointState",
    "imu": "sensor_msgs/msg/Imu",
    "odometry": "nav_msgs/msg/Odometry",
    "motion": "nav_msgs/msg/Odometry",
    "scan": "sensor_msgs/msg/LaserScan",
    "pose": "geometry_msgs/msg/PoseStamped",
    "wrench": "geometry_msgs/msg/WrenchStamped",
    "Twist": "geometry_msgs/msg/Twist",
    "TwistStamped": "geometry_msgs/msg/TwistStamped",
    "Float64MultiArray": "std_msgs/msg/Float64MultiArray",
    "JointState": "sensor_msgs/msg/JointState",
}
"""By the kind of sensor, or the type of command."""
TEXT = "std_msgs/msg/String"
ARRAYS = {"pos": "position", "vel": "velocity"}
SCAN_LEAST = 1e-3
Decoder = Callable[[Any], Values]


def seconds(stamp: Any) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def _vectors(prefix: str, **paths: str) -> dict[str, str]:
    return {f"{prefix}.{name}.{a}": f"{path}.{a}" for name, path in paths.items() for a in "xyz"}


def _fields(sensor: Sensor) -> dict[str, str]:
    """Where each value lies, in a message of fixed layout."""
    subject = sensor.subject
    paths = {
        "imu": _vectors("imu", angvel="angular_velocity", accel="linear_acceleration")
        | {name: name.removeprefix("imu.") for name in ORIENTATION},
        "odometry": {
            "odometry.linear": "twist.twist.linear.x",
            "odometry.sideways": "twist.twist.linear.y",
            "odometry.angular": "twist.twist.angular.z",
        },
        "wrench": _vectors(subject, force="wrench.force", torque="wrench.torque"),
        "pose": {f"{subject}.{part}": f"pose.{part}" for part in POSE},
        "motion": {
            f"{subject}.{part}": f"pose.pose.{part}" if part in POSE else f"twist.twist.{part}"
            for part in MOTION
        },
    }[sensor.kind]
    return {name: paths[name] for name in sensor.needs}


def decoder(sensor: Sensor, hardware: Hardware) -> Decoder:
    if sensor.kind in ("joints", "readings"):
        return _joint_values if sensor.kind == "joints" else _plain_values
    if (scan := hardware.scan) is not None and sensor.kind == "scan":
        return lambda m: resample_scan(scan, m.ranges, m.angle_min, m.angle_increment, m.range_min)
    paths = _fields(sensor)
    pick = attrgetter(*paths.values())

    def decode(message: Any) -> Values:
        values = dict(zip(paths, pick(message), strict=True))
        # That is how an Imu says that it has no such estimate.
        if sensor.kind == "imu" and message.orientation_covariance[0] == -1:
            values |= dict.fromkeys(ORIENTATION, math.nan)
        return values

    return decode


def _joint_values(message: Any) -> Values:
    """Several drivers may share the topic, each with its own joints. An array may be empty."""
    values: Values = {}
    for suffix, array in ARRAYS.items():
        if len(numbers := getattr(message, array)) == len(message.name):
            values |= {f"{n}.{suffix}": x for n, x in zip(message.name, numbers, strict=True)}
    return values


def _plain_values(message: Any) -> Values:
    is_whole = len(message.position) == len(message.name)
    return dict(zip(message.name, message.position, strict=True)) if is_whole else {}


def encode(sensor: Sensor, hardware: Hardware, values: Mapping[str, float], message: Any) -> None:
    """The inverse of a `decoder`, for the simulator."""
    if sensor.kind == "joints":
        message.name = list(dict.fromkeys(name.rpartition(".")[0] for name in sensor.needs))
        for suffix, array in ARRAYS.items():
            setattr(message, array, [values.get(f"{n}.{suffix}", math.nan) for n in message.name])
    elif sensor.kind == "readings":
        message.name, message.position = list(sensor.needs), [values[n] for n in sensor.needs]
    elif (scan := hardware.scan) is not None and sensor.kind == "scan":
        message.angle_min, message.angle_max = scan.angles[0], scan.angles[-1]
        message.angle_increment = (scan.angles[-1] - scan.angles[0]) / max(len(scan.angles) - 1, 1)
        message.range_min, message.range_max = SCAN_LEAST, scan.range
        message.ranges = [max(values[name], 2 * SCAN_LEAST) for name in sensor.needs]
    else:
        for name, path in _fields(sensor).items():
            holder, _, last = path.rpartition(".")
            setattr(attrgetter(holder)(message), last, values[name])


def _array_of(actuator: Actuator) -> str:
    return actuator.kind if actuator.kind in ARRAYS.values() else "effort"


def write_commands(actuators: Sequence[Actuator], commands: Values, message: Any) -> None:
    """`actuators` are the two of a twist, or those of the joints in their order."""
    numbers = [commands[each.name] for each in actuators]
    if actuators[0].kind == "twist":
        twist = getattr(message, "twist", message)
        twist.linear.x, twist.angular.z = numbers
    elif hasattr(message, "data"):
        message.data = numbers
    else:
        message.name, arrays = [each.label for each in actuators], list(map(_array_of, actuators))
        for array in set(arrays):
            own = [x if a == array else math.nan for a, x in zip(arrays, numbers, strict=True)]
            setattr(message, array, own)


def read_commands(actuators: Sequence[Actuator], message: Any) -> Values:
    if actuators[0].kind == "twist":
        twist = getattr(message, "twist", message)
        numbers = [twist.linear.x, twist.angular.z]
    elif hasattr(message, "data"):
        numbers = message.data
    else:
        places = map(list(message.name).index, (each.label for each in actuators))
        numbers = [
            getattr(message, _array_of(a))[i] for a, i in zip(actuators, places, strict=True)
        ]
    return {each.name: float(x) for each, x in zip(actuators, numbers, strict=True)}
