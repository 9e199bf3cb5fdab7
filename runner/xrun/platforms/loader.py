"""The dynamic loader: the variables that steer it, and the log that it can write."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

LIBRARY_PATH = "LD_LIBRARY_PATH"
PRELOAD = "LD_PRELOAD"
LIBRARY_FLAGS = ("-shared", "-fPIC", "-O1", "-w", "-U_FORTIFY_SOURCE", "-ldl")
"""The compiler's flags for a library of xrun's own, which programs preload."""
WATCHER = Path(__file__).with_name("watcher.c")
STARTER = Path(__file__).with_name("starter.c")
STARTER_NAME = "xrun-starter.so"
BEFORE_A_PROGRAM = (
    # An unpacked tool may have started the program, which cannot load the library that such a tool gets.
    '[ -z "$XRUN_TOOL_ROOT" ] || LD_PRELOAD=${LD_PRELOAD##*/relocate.so}',
    # Nor can it load the library that the tools of a build get.
    f"case $LD_PRELOAD in */{STARTER_NAME}*) export XRUN_IS_EMULATING=yes ;; esac",
    f"LD_PRELOAD=${{LD_PRELOAD##*/{STARTER_NAME}}}",
    'if [ -n "$XRUN_LOADED" ]; then export LD_DEBUG_OUTPUT="$XRUN_LOADED"',
    'elif [ -n "$LD_DEBUG_OUTPUT" ]; then unset LD_DEBUG LD_DEBUG_OUTPUT; fi',
)
"""Shell code that gives a target's program a log of its own, apart from that of the host's programs."""
_PROGRAM = re.compile(r"(?m)initialize program: (.*)$")


@dataclass(frozen=True)
class Loader:
    """A dynamic loader, and the folders of the libraries that go with it."""

    path: str
    folders: tuple[str, ...]

    @property
    def command(self) -> tuple[str, ...]:
        """The words that start a program with these libraries, in place of the machine's own."""
        return (self.path, "--library-path", ":".join(filter(None, self.folders)))


def logging_to(stem: PurePosixPath) -> dict[str, str]:
    """The variables with which every process logs what it loads, in a file called STEM.PID."""
    return {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(stem)}


def libraries_in(log: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"(?m)(?:calling init: |\bfile=)(.*/[^/\n]*?)(?: \[\d+\];.*)?$", log)))


def programs_in(log: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the path of each program in a log, with the paths of the libraries that it started with."""
    *starts, _ = _PROGRAM.split(log)
    for loading, program in zip(starts[::2], starts[1::2], strict=True):
        yield program, re.findall(r"(?m)calling init: (.+)$", loading)


def exports(folders: str, preloaded: tuple[str, ...], *, under_qemu: bool) -> list[str]:
    """Shell code that adds to the loader's variables. It keeps each one's earlier value in XRUN_OUTER_NAME."""
    lines = [f'export XRUN_OUTER_{name}="${name}"' for name in (LIBRARY_PATH, PRELOAD, "QEMU_SET_ENV")]
    lines.append(f'export LD_LIBRARY_PATH={shlex.quote(folders)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"')
    # An experiment may have a library of its own to preload.
    if (names := ":".join(preloaded)) and under_qemu:
        lines.append("case $QEMU_SET_ENV in LD_PRELOAD=*) more=:${QEMU_SET_ENV#*=} ;; *) more= ;; esac")
        lines.append(f'export QEMU_SET_ENV="${{QEMU_SET_ENV:+$QEMU_SET_ENV,}}"LD_PRELOAD={names}"$more"')
    elif names:
        lines.append(f'export LD_PRELOAD={names}"${{LD_PRELOAD:+:$LD_PRELOAD}}"')
    return lines
