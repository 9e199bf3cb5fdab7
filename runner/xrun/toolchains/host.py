"""Finds tools on this machine. On a Debian-family host, those that are not on PATH are unpacked into the cache."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from xrun.cache import key, write_atomically
from xrun.environment import on_this_machine
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import ARCHS, host_arch
from xrun.platforms.guests import GuestKind
from xrun.platforms.languages import FORTRAN
from xrun.platforms.platform import Libc
from xrun.session import Session, once_per_session
from xrun.toolchains import debian
from xrun.toolchains.debian import Download
from xrun.toolchains.relocation import launchers_for
from xrun.toolchains.runtime import own_loader
from xrun.toolchains.tools import (
    PACKAGE_OF,
    Compilers,
    Needs,
    Toolchain,
    compilers_for,
    inspect,
    qemu_names,
    toolchain_on,
)

_WORK_ANYWHERE = (
    *("cmake", "ninja-build", "make", "meson", "pkg-config"),
    *("gdb", "gdb-multiarch", "glslang-tools", "spirv-tools"),
)
"""Tools that are known to work from any folder. Any other tool gets a launcher; see `relocation`."""
_SECONDS_BETWEEN_FETCHES = 86400


def on_path(session: Session, cell: Cell) -> Toolchain | None:
    target = cell.target
    wanted = compilers_for(target, host_arch())
    if sys.platform != "linux" and wanted.packages:  # this system's gcc would not make Linux programs
        return None
    if target.tools_from and wanted.packages:
        return None
    return toolchain_on(session, session.local, wanted, "path", cell)


@dataclass(frozen=True)
class Qemu:
    """One of QEMU's programs, as a target asks for it."""

    names: tuple[str, ...]
    """What it may be called. The last name is the one in Debian's package."""
    download: Download

    @property
    def on_path(self) -> str | None:
        return None if self.download.release else next(filter(None, map(shutil.which, self.names)), None)


def user_mode_qemu(target: Target) -> Qemu:
    return Qemu(qemu_names(ARCHS[target.arch]), Download(("qemu-user",), release=target.qemu_from))


def system_qemu(target: Target, kind: GuestKind) -> Qemu:
    return Qemu((f"qemu-system-{kind.qemu}",), Download((kind.qemu_package,), release=target.qemu_from))


def _not_installed(what: str, packages: tuple[str, ...]) -> Unavailable:
    if not packages:
        return Unavailable(f"{what} was not found")
    return Unavailable(
        f"{what} is not installed. Install it (on Debian and Ubuntu: {' '.join(packages)}), or use `--backend docker`."
    )


def toolchain(session: Session, cell: Cell, needs: Needs) -> Toolchain:
    """The target's toolchain from PATH, or an unpacked one if PATH lacks a compiler that the suite needs."""
    target = cell.target
    wanted, found = compilers_for(target, host_arch(), needs.languages), on_path(session, cell)
    can_unpack = bool(wanted.packages) and debian.can_unpack()
    if found and (found.commands.keys() >= set(needs.languages) or not can_unpack):
        return found
    if not can_unpack and target.tools_from and wanted.packages:
        raise Unavailable("`release` can be unpacked only on a Debian-family host. Use `--backend docker`.")
    if not can_unpack:
        raise _not_installed(f"the compiler {wanted.name} with its C library", wanted.packages)
    try:
        return _unpacked_toolchain(session, wanted, target.platform.libc, target.sysroot, target.tools_from)
    except Unavailable as error:
        if FORTRAN not in needs.languages:
            raise
        # Many projects have Fortran bindings that they build only on request, so the build may well do without.
        session.once(session.listener.note, f"Going on without a Fortran compiler: {error}")
        others = tuple(language for language in needs.languages if language != FORTRAN)
        return toolchain(session, cell, replace(needs, languages=others))


@once_per_session
def _unpacked_toolchain(
    session: Session, wanted: Compilers, libc: Libc, sysroot: Path | None, release: str | None
) -> Toolchain:
    root = Download(wanted.packages, release=release).root(session)
    if "clang" in wanted.name:
        commands = {language: (*words, f"--gcc-toolchain={root}/usr") for language, words in wanted.commands.items()}
        wanted = replace(wanted, commands=commands)
    made = inspect(session.local, wanted, "unpacked", sysroot or root, with_tools({}, root, first=True))
    if not made or (release and not Path(made.cc[0]).is_relative_to(root)):
        raise Unavailable(f"{' '.join(wanted.packages)} in {root} does not provide a working {wanted.name}")
    if release and not wanted.cross and not sysroot:
        # This machine's C library may be too old for the programs, and is not the one that was asked for anyway.
        return replace(made, runtime=str(root), loader=own_loader(session, made, libc, root))
    return made


def with_tools(env: Mapping[str, str], root: Path, *, first: bool = False) -> dict[str, str]:
    """Extend `env` so that the programs unpacked in `root` work. With `first`, they are preferred to the host's own."""
    changed = dict(env)
    folders = {"PATH": "usr/bin", "LD_LIBRARY_PATH": "hostlibs", "PYTHONPATH": "usr/lib/python3/dist-packages"}
    folders["ACLOCAL_PATH"] = "usr/share/aclocal"
    for name, folder in folders.items():
        if (root / folder).is_dir():
            parts = [env.get(name) or on_this_machine().get(name, ""), str(root / folder)]
            changed[name] = ":".join(filter(None, reversed(parts) if first else parts))
    return changed


def qemu(session: Session, wanted: Qemu, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The path of a QEMU, and `env` extended by what that QEMU needs to run."""
    if found := wanted.on_path:
        return found, dict(env)
    if not debian.can_unpack() and not wanted.download.release:
        raise _not_installed(f"QEMU's emulator {wanted.names[-1]}", wanted.download.packages)
    root = wanted.download.root(session)
    return str(root / "usr/bin" / wanted.names[-1]), dict(env) if wanted.download.release else with_tools(env, root)


def _is_installed(session: Session, package: str) -> bool:
    query = Command(["dpkg-query", "--show", "--showformat=${db:Status-Status}", package], slots=0)
    return bool(shutil.which(package)) or "installed" in session.local.run(query).stdout.text.split()


def missing_packages(session: Session, needs: Needs) -> list[tuple[str, ...]]:
    """The packages of the build tools that a suite needs and this machine lacks, in groups to unpack together."""
    programs = dict.fromkeys(PACKAGE_OF.get(name, name) for name in needs.programs if not shutil.which(name))
    # On other systems, a Debian package name does not tell what is installed. The build will show if it lacks a tool.
    stated = [name for name in needs.build_packages if debian.can_unpack() and not _is_installed(session, name)]
    others = tuple(dict.fromkeys([*(name for name in programs if name not in _WORK_ANYWHERE), *stated]))
    return [*((name,) for name in programs if name in _WORK_ANYWHERE), *([others] if others else [])]


def with_needs(session: Session, cell: Cell, needs: Needs, env: Mapping[str, str]) -> dict[str, str]:
    """Unpack the build tools that a suite needs and this machine lacks, and extend `env` so that they are found."""
    changed = dict(env)
    for packages in missing_packages(session, needs):
        if not debian.can_unpack():
            raise _not_installed(packages[0], packages)
        root = Download(packages).root(session)
        prefixes = [root / "usr"]
        if not set(packages) <= set(_WORK_ANYWHERE):
            native = toolchain(session, replace(cell, target=Target(arch=_host_name())), Needs())
            prefixes.insert(0, launchers_for(session, root, native))
            changed["PATH"] = f"{changed.get('PATH') or os.environ.get('PATH', '')}:{prefixes[0] / 'bin'}"
        changed = with_tools(changed, root)
        changed["XRUN_TOOL_PREFIXES"] = ";".join(filter(None, [changed.get("XRUN_TOOL_PREFIXES"), *map(str, prefixes)]))
    return changed


def _host_name() -> str:
    if (arch := host_arch()) is None:
        raise Unavailable("xrun cannot fetch build tools for this machine's architecture. Install them.")
    return arch.name


def can_fetch() -> bool:
    return debian.can_unpack()


def optional_tool(session: Session, name: str) -> tuple[str, ...]:
    """The command for a tool that a run can do without. It is unpacked if it is not on PATH, and if that is possible.

    After a failure this does not try again for a day, which saves an offline machine from waiting in every run.
    """
    failed = session.cache / "tools" / f"not-fetched-{key(name)[:8]}"
    has_just_failed = failed.exists() and time.time() - failed.stat().st_mtime < _SECONDS_BETWEEN_FETCHES
    if shutil.which(name) or not can_fetch() or has_just_failed:
        return (name,)
    try:
        root = Download((name,)).root(session)
    except Unavailable as error:
        write_atomically(failed, str(error))
        return (name,)
    libraries = shlex.quote(str(root / "hostlibs"))
    return ("sh", "-c", f'LD_LIBRARY_PATH={libraries}:$LD_LIBRARY_PATH exec "$0" "$@"', str(root / "usr/bin" / name))
