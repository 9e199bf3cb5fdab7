"""xrun: cross-compile numeric code, run it on other architectures, and compare the numbers.

The public names are imported on first use, so that `xrun --help` does not pay for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xrun.api import Case, Const, InOut, Out, Source, Sweep, kernel, shader
    from xrun.errors import Mistake
    from xrun.pipeline import load, run
    from xrun.record.model import Results, Status
    from xrun.tolerance import Tolerance

__version__ = "0.1.0"
__all__ = [
    "Case",
    "Const",
    "InOut",
    "Mistake",
    "Out",
    "Results",
    "Source",
    "Status",
    "Sweep",
    "Tolerance",
    "kernel",
    "load",
    "run",
    "shader",
]

_HOMES = {
    "Mistake": "errors",
    "Results": "record.model",
    "Status": "record.model",
    "Tolerance": "tolerance",
    "load": "pipeline",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'xrun' has no attribute {name!r}")
    return getattr(import_module(f"xrun.{_HOMES.get(name, 'api')}"), name)
