"""Runs at the start of every process of the target's Python, from a .pth file. environment.py makes what it reads."""

from __future__ import annotations

import os
import site
import sys

from .hooks import after_import

ROOT = sys.prefix
_FOLDERS = ("built", "tools", "target-tools", "wheels", "debian/usr/lib/python3/dist-packages")
FOLDERS = [os.path.realpath(f"{ROOT}/{name}") for name in _FOLDERS if os.path.isdir(f"{ROOT}/{name}")]
"""Where packages are installed. An earlier folder wins."""


def start() -> None:
    # `site` reads the .pth files of a virtual environment twice.
    if "XRUN_OUTER_LD_PRELOAD" not in os.environ:
        return
    # The loader has read these by now. A program of the host that this process starts must not get them.
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "QEMU_SET_ENV"):
        os.environ.pop(name, None)
        if outer := os.environ.pop(f"XRUN_OUTER_{name}"):
            os.environ[name] = outer
    # The kernel cannot start the real program, so whatever starts Python again has to use the script.
    sys.executable = sys._base_executable = f"{ROOT}/bin/python3"  # type: ignore[attr-defined]
    for folder in FOLDERS:
        site.addsitedir(folder)
    after_import("ctypes.util", lambda module: setattr(module, "find_library", find_library))
    if os.path.exists(f"{ROOT}/shadowed.txt"):
        from . import shadowing

        with open(f"{ROOT}/shadowed.txt", "rb") as file:
            shadowing.install([f"{ROOT}/{name}" for name in os.fsdecode(file.read()).split("\n")], FOLDERS)


def find_library(name: str) -> str | None:
    """Takes the place of `ctypes.util.find_library`, which would ask the host's `ldconfig` and compiler."""
    import glob

    for folder in ("usr/lib/*-linux-*", "lib/*-linux-*", "usr/lib", "base/lib/*-linux-*", "base/usr/lib/*-linux-*"):
        if found := glob.glob(f"{glob.escape(ROOT)}/debian/{folder}/lib{glob.escape(name)}.so.*"):
            return os.path.basename(min(found, key=len))
    return None
