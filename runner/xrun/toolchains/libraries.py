"""The distribution's libraries for a target, as a tree on the build machine, and how to build and run with them."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from xrun.machines.base import Content, Link, Machine
from xrun.platforms.arch import Arch
from xrun.platforms.loader import Loader

UNPACK = Path(__file__).with_name("unpack.sh")
"""The script that makes such a tree. Bundles and images take it along."""
Purpose = Literal["running", "building", "all"]


@dataclass(frozen=True)
class Libraries:
    root: PurePosixPath
    arch: Arch

    @property
    def folders(self) -> list[str]:
        multiarch = self.arch.multiarch
        return [f"{self.root}/usr/lib/{multiarch}", f"{self.root}/lib/{multiarch}", f"{self.root}/usr/lib"]

    @property
    def compile_flags(self) -> tuple[str, ...]:
        return ("-isystem", f"{self.root}/usr/include", "-isystem", f"{self.root}/usr/include/{self.arch.multiarch}")

    @property
    def link_flags(self) -> tuple[str, ...]:
        return (*(f"-L{folder}" for folder in self.folders), f"-Wl,-rpath-link,{':'.join(self.folders)}")

    @property
    def pkg_config(self) -> dict[str, str]:
        folders = [f"{folder}/pkgconfig" for folder in (*self.folders, f"{self.root}/usr/share")]
        return {"PKG_CONFIG_LIBDIR": ":".join(folders), "PKG_CONFIG_SYSROOT_DIR": str(self.root)}

    def loader(self, local_root: Path) -> tuple[str, ...]:
        """A command prefix that runs a program with only these libraries, including their C library.

        The host's own libraries then do not matter. `local_root` is the copy of the tree on this machine.
        """
        if (program := loader_in(local_root, self.arch)) is None:
            return ()
        folders = self.folders + Libraries(self.root / "base", self.arch).folders
        return Loader(str(self.root / program.relative_to(local_root)), tuple(folders)).command

    def versions(self, machine: Machine) -> dict[str, str]:
        """The version of each package in the tree."""
        lines = (machine.read(self.root / ".versions") or b"").decode().splitlines()
        return {name: version for name, _, version in (line.partition("\t") for line in lines)}


def loader_in(root: Path, arch: Arch) -> Path | None:
    """The dynamic loader in an unpacked tree. There is none if no package depends on the C library."""
    folders = Libraries(PurePosixPath(root, "base"), arch).folders
    return next((path for folder in folders for path in sorted(Path(folder).glob("ld*.so*"))), None)


def find_file(folders: list[str], name: str) -> Path | None:
    return next((Path(folder, name).resolve() for folder in folders if os.path.isfile(f"{folder}/{name}")), None)


def files_to_ship(root: Path, purpose: Purpose) -> dict[str, Content]:
    """The files of an unpacked tree to send to another host.

    For running one's own programs, those are shared libraries and data. For building, all but the tree's programs.
    """
    files: dict[str, Content] = {}
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if purpose == "all" or name not in ("gconv", "bin", "sbin")]
        for path in (Path(parent, name) for name in (*names, *folders)):
            if path.is_symlink():
                files[str(path.relative_to(root))] = Link(os.readlink(path))
            elif path.is_file() and (
                purpose != "running" or ".so" in path.name or path.is_relative_to(root / "usr/share")
            ):
                files[str(path.relative_to(root))] = path
    return files
