"""Loading an exported team."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from marl_robots.core.errors import UserError, check_format
from marl_robots.core.specs import TeamSpec

BUNDLE_FORMAT = 1
MANIFEST = "manifest.json"
TASK = "task.toml"
INPUTS = ("readings", "memory")
OUTPUTS = ("commands", "next_memory")

Array = NDArray[np.float32]


class Graph:
    """One agent's controller. Its arrays have the shape (batch, feature)."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        _, *memory = self._session.get_inputs()
        self.memory_size: int = memory[0].shape[1] if memory else 0

    def __call__(self, readings: Array, memory: Array) -> tuple[Array, Array]:
        """The commands, and the memory for the next step."""
        if not self.memory_size:
            return self._session.run(None, {INPUTS[0]: readings})[0], memory
        commands, memory = self._session.run(None, {INPUTS[0]: readings, INPUTS[1]: memory})
        return commands, memory


@dataclass(frozen=True)
class Bundle:
    spec: TeamSpec
    graphs: dict[str, Graph]
    interchangeable: bool
    """Whether all robots of one kind have the same controller."""
    files: tuple[str, ...]
    """The names of those whose checksums were verified."""
    perturbations: dict[str, tuple[float, float]]
    """The ranges that it was trained on."""

    @staticmethod
    def load(folder: Path) -> "Bundle":
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            check_format(manifest["format"], BUNDLE_FORMAT, folder)
            files = {name: _verified(folder, name, sha) for name, sha in manifest["sha256"].items()}
            spec = TeamSpec.from_dict(manifest["spec"])
            models = {agent.name: files[manifest["graphs"][agent.name]] for agent in spec.agents}
            ranges = manifest.get("perturbations", {})
            ranges = {name: (float(low), float(high)) for name, (low, high) in ranges.items()}
        except UserError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UserError(f"{folder / MANIFEST} is corrupt. Export the run again.") from None
        graphs = {name: Graph(model) for name, model in models.items()}
        names = tuple(Path(name).name for name in files)
        return Bundle(spec, graphs, manifest.get("interchangeable") is True, names, ranges)


def _verified(folder: Path, name: str, sha256: str) -> bytes:
    path = folder / Path(name).name
    if not path.is_file():
        raise UserError(f"{path} is missing from its bundle. Copy the whole folder.")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UserError(f"{path} has changed since it was exported. Export the run again.")
    return content
