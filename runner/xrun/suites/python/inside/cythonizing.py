"""Has the native Python do the work of `cythonize`, which takes twenty times as long under an emulator.

Cython itself hands that work to other processes when it is asked for threads, so its arguments can be pickled.
"""

from __future__ import annotations

import os
import pickle
import platform
import subprocess
import sys
from types import ModuleType
from typing import Any

_IN_NATIVE_PYTHON = """
import pickle, platform, sys
folders, machine, settings, call = pickle.load(sys.stdin.buffer)
sys.path += folders
uname = platform.uname()._replace(machine=machine)
platform.uname = lambda: uname
from Cython.Build import Dependencies
from Cython.Compiler import Options
vars(Options).update(pickle.loads(settings))
args, kwargs = pickle.loads(call)
Dependencies.cythonize_one(*args, **kwargs)
"""


def hand_over(dependencies: ModuleType, native_python: str) -> None:
    """`dependencies` is the module Cython.Build.Dependencies."""
    emulated = dependencies.cythonize_one

    def cythonize_one(*args: Any, **kwargs: Any) -> Any:
        options = vars(sys.modules["Cython.Compiler.Options"])
        # A setup.py may have changed the module's own variables, such as `docstrings` or the default directives.
        settings = {name: value for name, value in options.items() if isinstance(value, (int, str)) and name[0] != "_"}
        settings["_directive_defaults"] = options["_directive_defaults"]
        try:
            pickled = [pickle.dumps(settings), pickle.dumps((args, kwargs))]
        except (pickle.PicklingError, AttributeError, TypeError):
            return emulated(*args, **kwargs)
        folders = [os.path.abspath(each) for each in sys.path if not each.startswith(sys.base_prefix)]
        request = pickle.dumps([folders, platform.machine(), *pickled])
        sys.stdout.flush()
        # The build's own deadline covers this process too.
        if subprocess.run([native_python, "-c", _IN_NATIVE_PYTHON], input=request).returncode:
            raise dependencies.CompileError(None, args[0])
        return None

    dependencies.cythonize_one = cythonize_one  # type: ignore[attr-defined]
