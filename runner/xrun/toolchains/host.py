"""Tools on this machine: those on PATH, and on a Debian-family host, unpacked ones for the rest."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from xrun.arch import Arch, host_arch
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.matrix.model import Target
from xrun.session import Session, once_per_session
from xrun.toolchains import debian
from xrun.toolchains.tools import PACKAGE_OF, Compilers, Needs, Toolchain, compilers_for, inspect, qemu_names

QEMU_PACKAGES = ("qemu-user",)


def on_path(session: Session, target: Target) -> Toolchain | None:
    wanted = compilers_for(target, host_arch())
    if sys.platform != "linux" and wanted.packages:  # this system's gcc would not make Linux programs
        return None
    return session.once(inspect, session.local, wanted, "path", target.sysroot)


def qemu_on_path(arch: Arch) -> str | None:
    return next(filter(None, map(shutil.which, qemu_names(arch))), None)


def lacking(what: str, packages: tuple[str, ...]) -> Unavailable:
    if not packages:
        return Unavailable(f"{what} was not found")
    return Unavailable(
        f"{what} is not installed. Install it (on Debian and Ubuntu: {' '.join(packages)}), or use `--backend docker`."
    )


def toolchain(session: Session, target: Target, needs: Needs) -> Toolchain:
    wanted, found = compilers_for(target, host_arch()), on_path(session, target)
    can_unpack = bool(wanted.packages) and debian.can_unpack()
    if found and (found.commands.keys() >= set(needs.languages) or not can_unpack):
        return found
    if not can_unpack:
        raise lacking(f"the compiler {wanted.name} with its C library", wanted.packages)
    return _unpacked_toolchain(session, wanted, target.sysroot)


@once_per_session
def _unpacked_toolchain(session: Session, wanted: Compilers, sysroot: Path | None) -> Toolchain:
    root = debian.unpacked(session, wanted.packages)
    options = (f"--gcc-toolchain={root}/usr",) if "clang" in wanted.name else ()
    if made := inspect(session.local, wanted, "unpacked", sysroot or root, with_tools({}, root, first=True), options):
        return made
    raise Unavailable(f"{' '.join(wanted.packages)} in {root} does not provide a working {wanted.name}")


def with_tools(env: Mapping[str, str], root: Path, *, first: bool = False) -> dict[str, str]:
    """An environment in which an unpacked tree's programs work."""
    changed = dict(env)
    folders = {"PATH": "usr/bin", "LD_LIBRARY_PATH": "hostlibs", "PYTHONPATH": "usr/lib/python3/dist-packages"}
    for name, folder in folders.items():
        if (root / folder).is_dir():
            parts = [env.get(name) or os.environ.get(name, ""), str(root / folder)]
            changed[name] = ":".join(filter(None, reversed(parts) if first else parts))
    return changed


def qemu(session: Session, arch: Arch, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    if found := qemu_on_path(arch):
        return found, dict(env)
    if not debian.can_unpack():
        raise lacking(f"QEMU's user emulator {qemu_names(arch)[1]}", QEMU_PACKAGES)
    root = debian.unpacked(session, QEMU_PACKAGES)
    return str(root / "usr/bin" / qemu_names(arch)[1]), with_tools(env, root)


def missing_packages(session: Session, needs: Needs) -> list[tuple[str, ...]]:
    """The sets of packages to unpack for a suite's tools."""
    sets: list[tuple[str, ...]] = [(PACKAGE_OF.get(name, name),) for name in needs.programs if not shutil.which(name)]

    def installed(package: str) -> bool:
        argv = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
        return (
            bool(shutil.which(package)) or "installed" in session.local.run(Command(argv, slots=0)).stdout.text.split()
        )

    # Elsewhere Debian's names say nothing of what is installed, and the build itself will tell.
    absent = tuple(name for name in needs.build_packages if debian.can_unpack() and not installed(name))
    return [*dict.fromkeys(sets), *([absent] if absent else [])]


def with_needs(session: Session, needs: Needs, env: Mapping[str, str]) -> dict[str, str]:
    for packages in missing_packages(session, needs):
        if not debian.can_unpack():
            raise lacking(packages[0], packages)
        root = debian.unpacked(session, packages)
        env = with_tools(env, root)
        env["XRUN_TOOL_PREFIXES"] = ";".join(filter(None, [env.get("XRUN_TOOL_PREFIXES"), f"{root}/usr"]))
    return dict(env)
