"""The programs and libraries that a build has made, and what each one is."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from xrun.build.workspace import REAL_SUFFIX, STAMP, BuildWorkspace
from xrun.machines.base import Machine
from xrun.platforms.binaries import Binary

# This prints the first page of every file with one `head` process. That page holds xrun's stamp, which is a note,
# because linkers put the notes there.
_HEADS = (
    "find . -name CMakeFiles -prune -o -name meson-private -prune -o -type f "
    rf"\( -perm -100 -o -name '*.so' -o -name '*.so.*' \) ! -name '*{REAL_SUFFIX}' "
    '"$@" -exec head -v -c 4096 {} +'
)
_MOVED_HEADS = f"find . -type f -name '.*{REAL_SUFFIX}' -exec head -v -c 4096 {{}} +"


def heads_in(machine: Machine, folder: PurePosixPath, *tests: object) -> dict[str, bytes]:
    """Read the start of each file that may be a program or a library, by relative path.

    `tests` are passed to `find`.
    """
    return _split_heads(machine.run_script(_HEADS, *tests, cwd=folder))


def moved_heads_in(machine: Machine, folder: PurePosixPath) -> dict[str, bytes]:
    """Like `heads_in`, for the programs that a script has taken the place of. They have their original names."""
    heads = _split_heads(machine.run_script(_MOVED_HEADS, cwd=folder))
    return {re.sub(rf"\.([^/]*){re.escape(REAL_SUFFIX)}$", r"\1", name): head for name, head in heads.items()}


def _split_heads(printed: str) -> dict[str, bytes]:
    pieces = re.split(rb"(?m)^==> \./(.*) <==\n", printed.encode(errors="surrogateescape"))
    return {name.decode(errors="surrogateescape"): head for name, head in zip(pieces[1::2], pieces[2::2], strict=True)}


def kinds_of(heads: Mapping[str, bytes], workspace: BuildWorkspace) -> dict[str, Binary]:
    stamped = workspace.setup.toolchain.stamps and workspace.suite.builds
    return {
        path: Binary.STRAY if kind is Binary.PROGRAM and stamped and STAMP not in head else kind
        for path, head in heads.items()
        if (kind := workspace.cell.platform.binaries.kind_of(path, head, workspace.cell.arch))
    }


def binaries_in(
    machine: Machine, folder: PurePosixPath, workspace: BuildWorkspace, *tests: object
) -> dict[str, Binary]:
    return kinds_of(heads_in(machine, folder, *tests), workspace)
