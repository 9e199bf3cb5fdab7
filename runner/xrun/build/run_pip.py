"""Runs pip as if on the target. Usage: run_pip.py MACHINE PYTHON-VERSION FOLDER PIP-ARGUMENTS...

pip's `--platform` and `--python-version` choose the wheels, but a marker such as `platform_machine == "x86_64"` would
still be read for this machine. The packages in FOLDER count as installed, and those of xrun's own Python do not.
"""

import os
import platform
import runpy
import sys

import pip  # noqa: F401

machine, version, folder = sys.argv[1:4]
del sys.argv[1:4]
platform.machine = lambda: machine
platform.python_version = lambda: f"{version}.0"
platform.python_version_tuple = lambda: (*version.split("."), "0")  # type: ignore[assignment, return-value]
standard_library = os.path.dirname(os.__file__)
sys.path[:] = [path for path in sys.path if path.startswith(standard_library) and "-packages" not in path] + [folder]
runpy.run_module("pip", run_name="__main__")
