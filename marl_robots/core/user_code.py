"""Running a Python file that a task names. Stored runs and bundles do so only when trusted."""

import hashlib
import sys
import types
from pathlib import Path
from typing import Any

from marl_robots.core.errors import UserError


def run_file(path: Path) -> dict[str, Any]:
    """What the file defines. Its own errors keep their traceback, which shows the line."""
    if not path.is_file():
        raise UserError(f"The Python file {path} does not exist. Check the path in the task.")
    source = path.read_bytes()
    try:
        code = compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}. Correct it.") from None
    module = types.ModuleType(f"marl_robots_task_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__ = str(path)
    # Dataclasses look their module up by name.
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    return vars(module)
