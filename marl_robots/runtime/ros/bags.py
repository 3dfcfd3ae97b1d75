"""Recording to a rosbag2 folder with MCAP storage."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from marl_robots.core.errors import UserError

SPARE_BYTES = (0, 4, 8, 12, 16)


def deserialised(types: Any, data: bytes, kind: str) -> Any:
    """Fast DDS ends a message that has empty arrays with spare bytes, which rosbags refuses."""
    from rosbags.serde import SerdeError

    for spare in SPARE_BYTES[:-1]:
        with suppress(SerdeError):
            return types.deserialize_cdr(data[: len(data) - spare], kind)
    return types.deserialize_cdr(data[: -SPARE_BYTES[-1]], kind)


class Bag:
    def __init__(self, folder: Path) -> None:
        try:
            from rosbags.rosbag2 import StoragePlugin, Writer
            from rosbags.typesys import Stores, get_typestore
        except ImportError:
            raise UserError("Recording needs rosbags. Run: pip install rosbags") from None
        if folder.exists():
            raise UserError(f"{folder} already exists, and is never overwritten. Choose another.")
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._connections: dict[str, Any] = {}

    def write(self, topic: str, kind: str, nanoseconds: int, serialised: bytes) -> None:
        if topic not in self._connections:
            added = self._writer.add_connection(topic, kind, typestore=self._types)
            self._connections[topic] = added
        # rclpy leaves whatever was in memory in the padding, which must not reach the file.
        clean = self._types.serialize_cdr(deserialised(self._types, serialised, kind), kind)
        self._writer.write(self._connections[topic], nanoseconds, clean)

    def close(self) -> None:
        self._writer.close()
