"""What runs on a robot. It needs only NumPy and onnxruntime."""

from marl_robots.runtime.controller import Controller
from marl_robots.runtime.loop import run
from marl_robots.runtime.safety import Safety

__all__ = ["Controller", "Safety", "run"]
