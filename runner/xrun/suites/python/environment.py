"""The files of a virtual environment whose Python is the target's, for a build, for the tests or for a bundle.

Its `python3` is a script that starts the real program under the emulator. Packages are reached through links with fixed
names, such as `wheels` and `debian`, so that only the scripts in `bin` hold paths. inside/startup.py does the rest.
"""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from xrun.build.workspace import REAL_SUFFIX, start_line
from xrun.machines.base import Link
from xrun.platforms import loader
from xrun.platforms.arch import Arch
from xrun.platforms.launcher import Launcher
from xrun.toolchains.python import PackagedPython

Files = dict[str, bytes | Link]

_INSIDE = Path(__file__).with_name("inside")
VARIABLES = {"PYTHONHASHSEED": "0"}
"""Defaults under the matrix's own `env`."""
_RUN_SCRIPT = (
    "import sys; __file__, sys.argv = sys.argv[1], sys.argv[2:]; sys.path[:] = filter(None, sys.path); "
    "import pathlib; exec(compile(pathlib.Path(__file__).read_bytes(), __file__, 'exec'))"
)
_UNAME = """#!/bin/sh
# Answers for the target. `command -p` finds the system's own program.
command -p uname "$@" | sed "s/\\(^\\| \\)$(command -p uname -m)\\($\\| \\)/\\1{machine}\\2/g"
"""


@dataclass(frozen=True, kw_only=True)
class Environment:
    root: PurePosixPath
    python: PackagedPython
    arch: Arch
    launcher: Launcher
    debian: PurePosixPath
    folders: Mapping[str, PurePosixPath] = field(default_factory=dict)
    """The folders of installed wheels, by the names that inside/startup.py knows."""
    programs: Mapping[str, tuple[str, bool]] = field(default_factory=dict)
    """By their names on PATH, the paths of the wheels' programs from `root`, and whether each is a Python script."""
    preloaded: tuple[str, ...] = ()
    """Libraries that must be loaded before any other, such as a sanitizer's."""
    cpuinfo: str = ""
    """The text of /proc/cpuinfo, for tests that run under QEMU."""
    sysroot: str = ""
    """The folder in which QEMU otherwise looks for the target's loader."""

    @property
    def executable(self) -> PurePosixPath:
        return self.root / "bin/python3"

    def files(self) -> Files:
        site = f"lib/python{self.python.version}/site-packages"
        files: Files = {f"{site}/xrun_inside/{path.name}": path.read_bytes() for path in sorted(_INSIDE.glob("*.py"))}
        files["watch/sitecustomize.py"] = files.pop(f"{site}/xrun_inside/sitecustomize.py")
        files[f"{site}/xrun.pth"] = b"import xrun_inside.startup; xrun_inside.startup.start()\n"
        files["pyvenv.cfg"] = b"include-system-site-packages = false\n"
        files |= {name: Link(str(path)) for name, path in {"debian": self.debian, **self.folders}.items()}
        scripts = {name: (f"debian/usr/bin/{name}", True) for name in self.python.scripts}
        for name, (path, is_script) in (scripts | dict(self.programs)).items():
            files[f"bin/{name}"] = python_script(self.executable, self.root / path) if is_script else self.starter(path)
        for name in ("python", "python3", f"python{self.python.version}"):
            files[f"bin/{name}"] = self.starter()
            # By this hidden file, $XRUN_EMULATOR knows that the script starts the emulator itself.
            files[f"bin/.{name}{REAL_SUFFIX}"] = Link(f"../debian/usr/bin/python{self.python.version}")
        if not self.launcher.is_direct:
            files["bin/uname"] = _UNAME.format(machine=self.arch.uname).encode()
        return files | self._qemu_root()

    def _qemu_root(self) -> Files:
        """QEMU looks for every absolute path under one root first. This one adds /proc/cpuinfo to the launcher's."""
        if not self.cpuinfo:
            return {}
        usual = [self.sysroot] if self.sysroot else []
        links = {f"qemu/{name}": Link(f"{root}/{name}") for root in usual for name in ("lib", "lib64", "usr", "etc")}
        return {"qemu/proc/cpuinfo": self.cpuinfo.encode(), **links}

    def starter(self, program: str = f"bin/.python3{REAL_SUFFIX}", launcher: Launcher | None = None) -> bytes:
        """A script that starts a program of the target. It needs nothing from the environment of its caller."""
        launcher = launcher or self.launcher
        folders = ":".join(filter(None, [launcher.env.get(loader.LIBRARY_PATH), f"{self.root}/lib"]))
        lines = ["#!/bin/sh", *loader.exports(folders, self.preloaded, under_qemu=bool(self.cpuinfo))]
        if self.preloaded:
            lines.append(f"export XRUN_DATA_ROOT={shlex.quote(str(self.root / 'debian'))}")
        if any("asan" in name for name in self.preloaded):
            # Python does not free everything at its exit, and its own allocator would hide overruns of small blocks.
            lines.append('export ASAN_OPTIONS="detect_leaks=0:$ASAN_OPTIONS" PYTHONMALLOC=malloc')
        if self.cpuinfo:
            root = str(self.root / "qemu")
            lines.append(f"export QEMU_LD_PREFIX={shlex.quote(root)} XRUN_QEMU_ROOT={shlex.quote(root)}")
            launcher = launcher.with_options("-L", root) if launcher.qemu else launcher
        start = start_line(launcher, self.root, shlex.quote(str(self.root / program)))
        return os.fsencode("\n".join([*lines, start]))


def python_script(python: PurePosixPath, script: PurePosixPath) -> bytes:
    """Starts a script whose own first line names another Python.

    Its `sys.argv[0]` is this wrapper, since a program such as Meson starts itself again by that path.
    """
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join([str(python), "-c", _RUN_SCRIPT, str(script)])} "$0" "$@"\n')


def script_for(*words: object) -> bytes:
    """A script that runs a command, with its own arguments added."""
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
