"""Runs at the start of every process of the target's Python, from a .pth file. environment.py makes what it reads."""

from __future__ import annotations

import os
import site
import sys

from .hooks import after_import

TYPE_CHECKING = False  # `typing` is slow to import under an emulator
if TYPE_CHECKING:
    from subprocess import Popen
    from typing import Any

ROOT = sys.prefix
_FOR_TESTS = ("built", "wheels", "debian/usr/lib/python3/dist-packages")
# Where the target has no wheel, the native one comes last. Many, such as MarkupSafe, work without their compiled code.
_FOR_BUILD = ("tools", "target-tools", "wheels", "borrowed", "native-tools")
_FOLDERS = _FOR_BUILD if os.path.exists(f"{ROOT}/request.json") else _FOR_TESTS
FOLDERS = [os.path.realpath(f"{ROOT}/{name}") for name in _FOLDERS if os.path.isdir(f"{ROOT}/{name}")]
"""Where packages are installed. An earlier folder wins."""


def start() -> None:
    # `site` reads the .pth files of a virtual environment twice.
    if not (changed := [name.removeprefix("XRUN_OUTER_") for name in os.environ if name.startswith("XRUN_OUTER_")]):
        return
    # The loader has read these by now. A program of the host that this process starts must not get them.
    for name in changed:
        os.environ.pop(name, None)
        if outer := os.environ.pop(f"XRUN_OUTER_{name}"):
            os.environ[name] = outer
    # The kernel cannot start the real program, so whatever starts Python again has to use the script.
    sys.executable = sys._base_executable = f"{ROOT}/bin/python3"  # type: ignore[attr-defined]
    for folder in FOLDERS:
        site.addsitedir(folder)
    after_import("ctypes.util", lambda module: setattr(module, "find_library", find_library))
    if log := os.environ.get("XRUN_OTHER_PYTHONS"):
        after_import("subprocess", lambda module: watch_for_other_pythons(module.Popen, log))
    if os.path.exists(f"{ROOT}/shadowed.txt"):
        from . import shadowing

        with open(f"{ROOT}/shadowed.txt", "rb") as file:
            shadowing.install([f"{ROOT}/{name}" for name in os.fsdecode(file.read()).split("\n")], FOLDERS)


def watch_for_other_pythons(popen: type[Popen[bytes]], log: str) -> None:
    """Notes a Python that is not the target's. sitecustomize.py cannot, if the test gives it variables of its own."""
    execute = popen._execute_child  # type: ignore[attr-defined]

    def execute_and_note(process: Popen[bytes], args: Any, executable: Any, *others: Any) -> None:
        import shutil

        execute(process, args, executable, *others)
        _preexec_fn, _close_fds, _pass_fds, _cwd, env = others[:5]
        first = executable or (args if isinstance(args, (str, bytes, os.PathLike)) else next(iter(args), ""))
        name = os.fsdecode(first).partition(" ")[0]
        if os.path.basename(name).rstrip("0123456789.") == "python":
            found = shutil.which(name, path=os.pathsep.join(os.get_exec_path(env)))
            if found and os.path.realpath(found).startswith(("/usr/bin/", "/usr/local/bin/")):
                with open(log, "ab") as file:
                    file.write(os.fsencode(f"{found}\n"))

    popen._execute_child = execute_and_note  # type: ignore[attr-defined]


def find_library(name: str) -> str | None:
    """Takes the place of `ctypes.util.find_library`, which would ask the host's `ldconfig` and compiler."""
    import glob

    for folder in ("usr/lib/*-linux-*", "lib/*-linux-*", "usr/lib", "base/lib/*-linux-*", "base/usr/lib/*-linux-*"):
        if found := glob.glob(f"{glob.escape(ROOT)}/debian/{folder}/lib{glob.escape(name)}.so.*"):
            return os.path.basename(min(found, key=len))
    return None
