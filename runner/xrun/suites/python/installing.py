"""Folders of installed wheels, with their byte code. Each set is installed once, and kept among the builds."""

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from xrun.build.eviction import mark_used
from xrun.build.wheels import Platform, Wheel, pip, why_not
from xrun.cache import key
from xrun.machines.base import Command, Machine
from xrun.session import Session, once_per_session
from xrun.toolchains.libraries import files_to_ship

_STATE = (
    'cd "$1" 2>/dev/null || exit 0; '
    "find . -name __pycache__ -prune -o -type f -exec stat -c '%n %s %Y' {} + | LC_ALL=C sort | cksum"
)
_FIND_PYTHON = """
    for python in "/usr/bin/python$1" "$2" "python$1"; do
        "$python" -I -c 'import compileall, os, sys
sys.exit(1) if "%d.%d" % sys.version_info[:2] != sys.argv[1] else print(os.path.realpath(sys.executable))' "$1" &&
            break
    done 2>/dev/null; :
"""


@dataclass(frozen=True)
class Installed:
    wheels: tuple[Wheel, ...]
    platform: Platform
    folder: Path
    """Where the wheels are installed on this machine."""

    @property
    def programs(self) -> dict[str, bool]:
        """The names in its `bin`, each with whether it is a Python script."""
        return {path.name: _is_python_script(path) for path in sorted(self.folder.glob("bin/*")) if path.is_file()}

    def modules(self, names: set[str] | None = None) -> set[str]:
        """The top-level modules of the distributions with these names, or of all."""
        found = (each for each in distributions(path=[str(self.folder)]) if each.files)
        chosen = [each for each in found if names is None or canonicalize_name(each.name) in names]
        files = (file for each in chosen for file in each.files or () if file.suffix in (".py", ".so"))
        return {name for file in files if (name := file.parts[0].partition(".")[0]).isidentifier()}

    def on(self, session: Session, machine: Machine) -> PurePosixPath:
        if machine.is_local:
            return PurePosixPath(self.folder)
        return session.once(_send, session, machine, self.folder)


def _is_python_script(path: Path) -> bool:
    """pip starts a script through the shell if the path of its Python is long or has a space."""
    with path.open("rb") as file:
        return bool(re.match(rb"#![^\n]*python|#!/bin/sh\n'''exec' ", file.read(4096)))


@once_per_session
def native_python(session: Session, machine: Machine, version: str) -> str:
    """A Python of the target's version that runs on the machine without an emulator, or "" if it has none."""
    return machine.run_script(_FIND_PYTHON, version, sys.executable if machine.is_local else "false").strip()


def _keep(session: Session, machine: Machine, name: str, fill: Callable[[PurePosixPath], None]) -> PurePosixPath:
    """Fill a folder in the machine's store, unless it is there and nothing, such as a test, has changed it since."""
    outer = machine.store / name
    with session.locked(not machine.is_local, outer):
        mark_used(session, machine, outer)
        state = machine.run_script(_STATE, outer / "site")
        if not state or state.encode() != machine.read(outer / "state"):
            machine.remove(outer)
            mark_used(session, machine, outer, grown=True)
            fill(outer / "site")
            machine.put(outer, {"state": machine.run_script(_STATE, outer / "site").encode()})
    return outer / "site"


def _send(session: Session, machine: Machine, folder: Path) -> PurePosixPath:
    return _keep(session, machine, folder.parent.name, lambda there: machine.put(there, files_to_ship(folder, "all")))


def install(session: Session, platform: Platform, wheels: tuple[Wheel, ...]) -> Installed | None:
    if not wheels:
        return None
    name = f"wheels-{key(platform.python, sorted((each.file, each.checksum) for each in wheels))[:16]}"
    return Installed(wheels, platform, Path(session.once_for(name, _install, session, platform, wheels, name)))


def _install(session: Session, platform: Platform, wheels: tuple[Wheel, ...], name: str) -> PurePosixPath:
    def fill(folder: PurePosixPath) -> None:
        arguments = ["--no-deps", "--no-compile", f"--target={folder}", *(each.requirement for each in wheels)]
        with session.listener.task(f"installing {name}", " ".join(each.name for each in wheels)):
            if not (done := pip(session, platform, arguments, {})).ending.ok:
                raise why_not(done, platform)
            # A file that does not compile fails again when it is imported, so the status does not matter.
            if python := native_python(session, session.local, platform.python):
                session.local.run(
                    Command([python, "-I", "-m", "compileall", "-qq", "-x", "/site/.*/tests/", str(folder)])
                )

    return _keep(session, session.local, name, fill)


def programs_in(folders: Mapping[str, Installed]) -> dict[str, tuple[str, bool]]:
    """By name, the path of each program in these folders, and whether it is a Python script. An earlier folder wins."""
    return {
        name: (f"{folder}/bin/{name}", is_script)
        for folder, each in reversed(list(folders.items()))
        for name, is_script in each.programs.items()
    }
