"""The shared libraries that a compiler links programs with, for programs that must not use the machine's own."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from xrun.cache import key
from xrun.machines.base import Machine
from xrun.platforms.binaries import ELF
from xrun.platforms.compilers import CLANG, family_of
from xrun.platforms.loader import Loader
from xrun.platforms.platform import GLIBC, Libc
from xrun.session import Session, once_per_session
from xrun.toolchains.libraries import Libraries, find_file
from xrun.toolchains.tools import Toolchain
from xrun.toolchains.trees import made_once

_OF_COMPILER = "libgcc_s.so.1 libstdc++.so libgomp.so libatomic.so libgfortran.so libasan.so libubsan.so libtsan.so"
_FIND = 'names=$1; shift; for name in $names; do "$@" -print-file-name="$name"; done'


@once_per_session
def runtime_libraries(session: Session, toolchain: Toolchain, libc: Libc) -> dict[str, Path]:
    """The libraries and the loader of a toolchain on this machine, by the names that programs ask for."""
    if libc is not GLIBC:  # the compiler would name those of glibc
        return {}
    printed = session.local.run_script(
        _FIND, " ".join([*libc.libraries, _OF_COMPILER]), *toolchain.cc, env=toolchain.env
    )
    files: dict[str, Path] = {}
    for path in (Path(line).resolve() for line in printed.splitlines() if line.startswith("/")):
        if ELF.is_binary(path):
            beside = ELF.needed_by([path], partial(find_file, [str(path.parent)]))
            files = beside | files | {ELF.dynamic_section(path).soname: path}
    return files


@once_per_session
def compiler_file(session: Session, machine: Machine, toolchain: Toolchain, name: str) -> Path | None:
    """A file that comes with a compiler, such as one of its libraries."""
    path = Path(toolchain.ask(machine, f"-print-file-name={name}"))
    return path if path.is_absolute() else None


def is_of_glibc(name: str) -> bool:
    return name.startswith("ld") or name in GLIBC.libraries


def glibc_version(libc: Path) -> int:
    """The newest version of the symbols in a C library: 36 for glibc 2.36."""
    return max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", libc.read_bytes())), default=0)


def own_loader(session: Session, toolchain: Toolchain, root: Path) -> Loader:
    """The loader of a toolchain that is unpacked in `root`, with a folder that has only its runtime libraries.

    The tree's own folder will not do. It also has what the compiler itself needs, such as zlib and GMP, which would
    take the place of a project's own copies.
    """
    files = runtime_libraries(session, toolchain, GLIBC)
    folder = made_once(session, root.with_name(f"{root.name}-runtime-{key(*files)[:8]}"), partial(_link, files))
    return Loader(str(next(folder.glob("ld*"))), (str(folder),))


def _link(files: dict[str, Path], folder: Path) -> None:
    folder.mkdir()
    for name, path in files.items():
        (folder / name).symlink_to(path)


def linking_with_own_loader(toolchain: Toolchain, libraries: Libraries | None) -> Toolchain:
    """The toolchain, changed so that its programs name its loader and libraries themselves, and need no launcher.

    A launcher would break a program that starts itself again, or finds its files, through /proc/self/exe.
    """
    assert toolchain.loader
    folders = ":".join([*(libraries.folders if libraries else ()), *toolchain.loader.folders])
    # Only the old kind of search path also applies to the libraries that a program's libraries need.
    words = [f"--dynamic-linker={toolchain.loader.path}", "--disable-new-dtags", f"-rpath={folders}"]
    # If the build has found one of this machine's libraries after all, the program must fail to start.
    words.append("-znodefaultlib")
    options = tuple(word for each in words for word in (("-Xlinker", each) if "," in each else (f"-Wl,{each}",)))
    commands = {
        language: (*command, *(_if_linking(options) if family_of(command[0]) is CLANG else options))
        for language, command in toolchain.commands.items()
    }
    return replace(toolchain, commands=commands, identity=key(toolchain.identity, options), loader=None)


def _if_linking(options: tuple[str, ...]) -> tuple[str, ...]:
    """Clang would warn of a linker's options in a command that only compiles."""
    return ("--start-no-unused-arguments", *options, "--end-no-unused-arguments")
