"""The ELF files that a build has made, and what each one is."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from pathlib import PurePosixPath

from xrun.build.workspace import REAL_SUFFIX, STAMP, BuildWorkspace
from xrun.machines.base import Machine
from xrun.platforms.arch import Arch

# This prints the first page of every file with one `head` process. That page holds xrun's stamp, which is an ELF note,
# because linkers put the notes there.
_HEADS = (
    "find . -name CMakeFiles -prune -o -name meson-private -prune -o -type f "
    rf"\( -perm -100 -o -name '*.so' -o -name '*.so.*' \) ! -name '*{REAL_SUFFIX}' "
    '"$@" -exec head -v -c 4096 {} +'
)
_MOVED_HEADS = f"find . -type f -name '.*{REAL_SUFFIX}' -exec head -v -c 4096 {{}} +"
_EXECUTABLE, _POSITION_INDEPENDENT = 2, 3


class Binary(Enum):
    PROGRAM = auto()
    """A program for the target."""
    STRAY = auto()
    """A program for the target that the cell's compiler did not link."""
    LIBRARY = auto()
    """A shared library for the target."""
    FOREIGN = auto()
    """A program for another architecture, such as a tool that the build made for itself."""

    @property
    def is_target_program(self) -> bool:
        return self in (Binary.PROGRAM, Binary.STRAY)


def library_stem(name: str) -> str:
    """A shared library's file name without its suffix and version, such as `libz` for `libz.so.1`."""
    return name.partition(".so")[0]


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
    stamped = workspace.stamps and workspace.suite.builds
    return {
        path: Binary.STRAY if kind is Binary.PROGRAM and stamped and STAMP not in head else kind
        for path, head in heads.items()
        if (kind := _kind(path, head, workspace.cell.arch))
    }


def binaries_in(
    machine: Machine, folder: PurePosixPath, workspace: BuildWorkspace, *tests: object
) -> dict[str, Binary]:
    return kinds_of(heads_in(machine, folder, *tests), workspace)


def _kind(path: str, head: bytes, arch: Arch) -> Binary | None:
    if not head.startswith(b"\x7fELF") or len(head) < 32:
        return None
    bits, little = head[4] * 32, head[5] == 1
    kind, machine = (int.from_bytes(head[at : at + 2], "little" if little else "big") for at in (16, 18))
    if kind not in (_EXECUTABLE, _POSITION_INDEPENDENT):
        return None
    has_entry = any(head[24 : 24 + bits // 8])
    is_library = kind == _POSITION_INDEPENDENT and (not has_entry or re.search(r"\.so(\.\d[^/]*)?$", path))
    if (bits, little, machine) != (arch.bits, arch.byte_order == "little", arch.elf_machine):
        return None if is_library else Binary.FOREIGN
    return Binary.LIBRARY if is_library else Binary.PROGRAM
