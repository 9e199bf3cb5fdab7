"""Finds a `PackagedFile` on a machine. If it is not installed there, it is unpacked into the cache and sent."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.arch import Arch
from xrun.errors import Unavailable
from xrun.machines.base import Content, Machine
from xrun.session import Session, once_per_session
from xrun.toolchains import debian
from xrun.toolchains.libraries import Libraries
from xrun.toolchains.tools import PackagedFile

_FIND = 'IFS=:; for folder in {folders}; do [ ! -f "$folder/$1" ] || {{ printf %s "$folder/$1"; break; }}; done'
_PREFIXES = "$VULKAN_SDK /usr/local /usr"
_LIBRARY_FOLDERS = "$LD_LIBRARY_PATH /usr/local/lib /usr/lib/$2 /usr/lib64 /usr/lib"


@dataclass(frozen=True)
class Provided:
    path: PurePosixPath
    library_folders: tuple[str, ...] = ()
    """Where the shared libraries lie that it needs, if they came with it."""


def installed(machine: Machine, file: PackagedFile, arch: Arch) -> PurePosixPath | None:
    script = _FIND.format(folders=_PREFIXES if file.for_building else _LIBRARY_FOLDERS)
    path = machine.run_script(script, file.name, arch.multiarch)
    return PurePosixPath(path) if path else None


def missing_files(
    session: Session, files: Iterable[PackagedFile], arch: Arch, builder: Machine, runner: Machine
) -> list[PackagedFile]:
    """The files that are neither installed where they are needed, nor in the cache."""
    return [
        file
        for file in files
        if not installed(builder if file.for_building else runner, file, arch)
        and not debian.is_unpacked(debian.folder_for(session.cache, (file.package,), arch.debian, alone=file.alone))
    ]


@once_per_session
def provide(session: Session, machine: Machine, file: PackagedFile, arch: Arch) -> Provided:
    if found := installed(machine, file, arch):
        return Provided(found)
    if not debian.can_unpack():
        raise Unavailable(f"{machine.name} lacks {file.name}. Install it (on Debian and Ubuntu: {file.package}).")
    root = debian.unpacked(session, (file.package,), arch.debian, alone=file.alone)
    folders = [f"{root}/usr"] if file.for_building else Libraries(PurePosixPath(root), arch).folders
    if not (path := _first(folders, file.name)):
        raise Unavailable(f"the package {file.package} for {arch.name} does not have {file.name}")
    if machine.is_local:
        return Provided(PurePosixPath(path), () if file.alone else tuple(folders))
    there = machine.work / root.name
    if file.for_building:
        files: dict[str, Content] = {str(p.relative_to(folders[0])): p for p in root.glob("usr/**/*") if p.is_file()}
    else:
        files = {file.name: path, **_needed_by(path, folders)}
    machine.put(there, files)
    return Provided(there / file.name, () if file.alone else (str(there),))


def _first(folders: list[str], name: str) -> Path | None:
    return next((Path(folder, name).resolve() for folder in folders if os.path.isfile(f"{folder}/{name}")), None)


def _needed_by(library: Path, folders: list[str]) -> dict[str, Path]:
    """The shared libraries in these folders that are loaded together with one, by the names that it asks for."""
    from elftools.elf.elffile import ELFFile

    found: dict[str, Path] = {}
    waiting = [library]
    while waiting:
        with waiting.pop().open("rb") as file:
            names = [tag.needed for tag in ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]
        for name in names:
            if name not in found and (path := _first(folders, name)):
                found[name] = path
                waiting.append(path)
    return found
