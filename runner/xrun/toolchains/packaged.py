"""Finds a `PackagedFile` on a machine. If it is not installed there, it is unpacked into the cache and sent."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from xrun.errors import Unavailable
from xrun.machines.base import Content, Machine
from xrun.matrix.cells import Cell
from xrun.platforms.arch import Arch
from xrun.platforms.binaries import ELF
from xrun.session import Session, once_per_session
from xrun.toolchains.debian import Download
from xrun.toolchains.libraries import Libraries, find_file
from xrun.toolchains.tools import PackagedFile

_FIND = 'IFS=:; for folder in {folders}; do [ ! -f "$folder/$1" ] || {{ printf %s "$folder/$1"; break; }}; done'
_PREFIXES = "$VULKAN_SDK /usr/local /usr"
_LIBRARY_FOLDERS = "$LD_LIBRARY_PATH /usr/local/lib /usr/lib/$2 /usr/lib64 /usr/lib"


@dataclass(frozen=True)
class Provided:
    path: PurePosixPath
    library_folders: tuple[str, ...] = ()
    """Where the shared libraries lie that it needs, if they came with it."""


def installed(machine: Machine, file: PackagedFile, cell: Cell) -> PurePosixPath | None:
    script = _FIND.format(folders=_PREFIXES if file.for_building else _LIBRARY_FOLDERS)
    path = machine.run_script(script, file.name, cell.arch.multiarch, env=cell.tool_env)
    return PurePosixPath(path) if path else None


def missing_files(
    session: Session, files: Iterable[PackagedFile], cell: Cell, builder: Machine, runner: Machine
) -> list[PackagedFile]:
    """The files that are neither installed where they are needed, nor in the cache."""
    return [
        file
        for file in files
        if not installed(builder if file.for_building else runner, file, cell)
        and not _download(file, cell.arch).is_cached(session)
    ]


def _download(file: PackagedFile, arch: Arch) -> Download:
    return Download((file.package,), arch.debian, alone=file.alone)


def provide(session: Session, machine: Machine, file: PackagedFile, cell: Cell) -> Provided:
    found = session.once_for((machine, file, cell.target), installed, machine, file, cell)
    return Provided(found) if found else _sent(session, machine, file, cell.arch)


@once_per_session
def _sent(session: Session, machine: Machine, file: PackagedFile, arch: Arch) -> Provided:
    root = _download(file, arch).root(session)
    folders = [f"{root}/usr"] if file.for_building else Libraries(PurePosixPath(root), arch).folders
    if not (path := find_file(folders, file.name)):
        raise Unavailable(f"the package {file.package} for {arch.name} does not have {file.name}")
    if machine.is_local:
        return Provided(PurePosixPath(path), () if file.alone else tuple(folders))
    there = machine.work / root.name
    if file.for_building:
        files: dict[str, Content] = {str(p.relative_to(folders[0])): p for p in root.glob("usr/**/*") if p.is_file()}
    else:
        files = {file.name: path, **ELF.needed_by([path], partial(find_file, folders))}
    machine.put(there, files)
    return Provided(there / file.name, () if file.alone else (str(there),))
