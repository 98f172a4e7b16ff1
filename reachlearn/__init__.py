"""Learn forward and backward reachable sets of black-box systems.

result = reachlearn.run("pin.yaml", output="pin.h5")
result.inner.contains([[0.3, 0.05]])
"""

import importlib
from typing import TYPE_CHECKING, Any

from reachlearn.errors import InputError, ReachlearnError, RunError
from reachlearn.version import __version__

if TYPE_CHECKING:
    from reachlearn.api import Result, ask, check, compare, export, load, resume, run, simulate, tell

__all__ = [
    "InputError",
    "ReachlearnError",
    "Result",
    "RunError",
    "__version__",
    "ask",
    "check",
    "compare",
    "export",
    "load",
    "resume",
    "run",
    "simulate",
    "tell",
]


def __getattr__(name: str) -> Any:
    """NumPy and the rest are imported on first use, which keeps `reachlearn --help` instant."""
    if name in __all__:
        return getattr(importlib.import_module("reachlearn.api"), name)
    raise AttributeError(f"module 'reachlearn' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
