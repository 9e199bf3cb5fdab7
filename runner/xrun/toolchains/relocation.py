"""Makes unpacked tools work, although they look for their own data and helpers under /usr.

Each tool is started through a small script that preloads relocate.c. That library sends a lookup under /usr or /etc to
the unpacked tree, if the host has nothing at that path.
"""

import os
import shlex
from pathlib import Path, PurePosixPath

from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.platforms.loader import LIBRARY_FLAGS
from xrun.session import Session, once_per_session
from xrun.toolchains.tools import Toolchain

_SOURCE = Path(__file__).with_name("relocate.c")


@once_per_session
def launchers_for(session: Session, root: Path, native: Toolchain) -> Path:
    """Return a folder whose `bin` has a launcher for each program of the tree `root`. `native` is the host's.

    Its folder `python` has only the launchers for Python.
    """
    folder = root.with_name(f"{root.name}-launchers-{key(_SOURCE.read_bytes())[:8]}")
    library, finished = folder / "relocate.so", folder / "finished"
    if " " in str(library) or ":" in str(library):
        session.listener.note(
            f"The tools in {root} may not find their own data files, because that path has a space or a colon. "
            "If the build fails, set XRUN_CACHE to another folder."
        )
        return root / "usr"
    with session.locked(folder):
        if finished.exists() and library.exists():
            return folder
        (folder / "bin").mkdir(parents=True, exist_ok=True)
        argv = [*native.cc, str(_SOURCE), *LIBRARY_FLAGS, "-o", str(library)]
        done = session.local.run(Command(argv, env=native.env, timeout=120))
        if not done.ending.ok:
            raise Unavailable(
                f"cannot build the library that lets unpacked tools find their data: {done.error_summary}"
            )
        launchers = {program.name: _launcher(program, root, library) for program in root.glob("usr/bin/*")}
        session.local.put(PurePosixPath(folder / "bin"), launchers)
        pythons = {name: script for name, script in launchers.items() if name.startswith("python3")}
        session.local.put(PurePosixPath(folder / "python"), pythons)
        finished.touch()
    return folder


def _launcher(program: Path, root: Path, library: Path) -> bytes:
    lines = [
        "#!/bin/sh",
        f"export XRUN_TOOL_ROOT={shlex.quote(str(root))}",
        f'export LD_PRELOAD={shlex.quote(str(library))}"${{LD_PRELOAD:+ $LD_PRELOAD}}"',
        f'exec {shlex.join([*_interpreter(program, root), str(program)])} "$@"',
    ]
    return os.fsencode("\n".join([*lines, ""]))


def _interpreter(program: Path, root: Path) -> list[str]:
    """The words that start a script whose interpreter is only in the unpacked tree, where the kernel would not look."""
    if not program.is_file():
        return []
    with program.open("rb") as file:
        first = os.fsdecode(file.readline(200))
    words = first.removeprefix("#!").split() if first.startswith("#!") else []
    return [f"{root}{words[0]}", *words[1:]] if words and not os.path.exists(words[0]) else []
