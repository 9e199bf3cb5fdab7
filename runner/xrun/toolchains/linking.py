"""Finds out what a compiler's linker does, by linking an empty program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import dirname, normpath

from xrun.machines.base import Command, Machine

TRACE = "-Wl,--trace,--trace"
"""Makes the linker list its inputs. With the second one, that includes the members of archives."""
_LINK = """
    folder=$(mktemp -d "$0/link.XXXXXX") && cd "$folder" && echo 'int main(void) { return 0; }' >empty.c || exit
    export TMPDIR="$folder"
    if "$@" empty.c -o empty %s >inputs; then echo traces && cat inputs; else "$@" empty.c -o empty; fi
    head -c 4096 empty | tr '\\0' '\\n' | sed 's/^/head /'
"""
_FIRST_WITH = 'file=$1 && shift && for root; do [ ! -e "$root$file" ] || { printf %s "$root"; break; }; done'


@dataclass(frozen=True)
class Linking:
    traces: bool
    """Whether the linker takes `TRACE`."""
    folders: tuple[str, ...]
    """Where the files lie that every program gets, such as the C library."""
    loader: str
    """The dynamic loader that a program names. It is empty if programs are static."""
    root: str
    """The folder around those files that has the loader, if there is one."""


def linking_of(machine: Machine, cc: Sequence[str], env: Mapping[str, str]) -> Linking:
    """A compiler that cannot link gives empty answers. The probe will then report why."""
    argv = ["sh", "-c", _LINK % TRACE, str(machine.work), *cc]
    printed = machine.run(Command(argv, env={**env, "LC_ALL": "C"}, slots=0)).stdout.text
    inputs = re.findall(r"(?m)^(?:trace: |\(|-l\S+ \()?(/[^()\n]*)", printed)
    lasting = (normpath(path) for path in inputs if not path.startswith(f"{machine.work}/"))
    folders = tuple(dict.fromkeys(map(dirname, lasting)))
    loader = found[1] if (found := re.search(r"(?m)^head .*?(/lib\w*/ld[\w.-]*\.so\.\d)$", printed)) else ""
    around = dict.fromkeys(root for folder in folders for root in PurePosixPath(folder).parents[:-1])
    root = machine.run_script(_FIRST_WITH, loader, *around) if loader and around else ""
    return Linking(printed.startswith("traces\n"), folders, loader, root)
