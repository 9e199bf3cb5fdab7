"""Finds tools on this machine. Those that are not on PATH are unpacked into the cache."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from xrun.cache import key
from xrun.environment import on_this_machine
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import host_arch
from xrun.platforms.compilers import CLANG, family_of
from xrun.platforms.languages import FORTRAN
from xrun.platforms.releases import CURRENT_RELEASE, HOST, RELEASES
from xrun.session import Session, once_per_session
from xrun.toolchains import debian
from xrun.toolchains.debian import Download
from xrun.toolchains.python import MODULES
from xrun.toolchains.relocation import launchers_for
from xrun.toolchains.runtime import own_loader
from xrun.toolchains.sysroots import with_libc
from xrun.toolchains.tools import (
    PACKAGE_OF,
    Compilers,
    Needs,
    Toolchain,
    compilers_for,
    inspect,
    toolchain_on,
)
from xrun.toolchains.trees import made_once

_WORK_ANYWHERE = {
    "binutils": ("*",),
    "cmake": ("cmake", "cpack", "ctest"),
    "gdb": ("gdb",),
    "gdb-multiarch": ("gdb-multiarch",),
    "glslang-tools": ("glslang*",),
    "make": ("make",),
    "meson": ("meson", "python3*"),
    "ninja-build": ("ninja",),
    "pkg-config": ("*pkg-config", "*pkgconf"),
    "spirv-tools": ("spirv-*",),
}
"""Packages, with their programs that work from any folder. Any other tool gets a launcher; see `relocation`."""
SSH = Download(("openssh-client",), release=CURRENT_RELEASE)


def on_path(session: Session, cell: Cell) -> Toolchain | None:
    target = cell.target
    wanted = compilers_for(target, host_arch())
    if sys.platform != "linux" and wanted.packages:  # this system's gcc would not make Linux programs
        return None
    if target.tools_from and wanted.packages:
        return None
    return toolchain_on(session, session.local, wanted, "path", cell)


def _will_do(found: Toolchain | None, target: Target, needs: Needs) -> bool:
    """Debian's packages need a C library that is no older than theirs, which another distribution may not have."""
    has_languages = found is not None and found.commands.keys() >= set(needs.languages)
    return has_languages and (debian.has_own_sources() or not needs.packages or target.release == HOST)


def tools_release(session: Session, cell: Cell, needs: Needs) -> str | None:
    """The Debian release of a cell's compilers and packages, or None if they are this machine's own."""
    target, wanted = cell.target, compilers_for(cell.target, host_arch())
    if target.tools_from or not wanted.packages or target.build == "remote" or not debian.can_unpack():
        return target.tools_from
    if _will_do(on_path(session, cell), target, needs):
        return None
    if wanted.version and not target.release:
        return debian.first_source(session, wanted.packages, (None, *RELEASES))
    return Download(wanted.packages).source


def compilers_to_unpack(session: Session, cell: Cell, needs: Needs) -> tuple[Compilers, Download | None]:
    """The target's compilers, and their packages unless those on PATH are used."""
    release = tools_release(session, cell, needs)
    wanted = compilers_for(cell.with_target(release=release).target, host_arch(), needs.languages)
    found = on_path(session, cell)
    if found and (_will_do(found, cell.target, needs) or not wanted.packages or not debian.can_unpack()):
        return wanted, None
    if not wanted.packages:
        raise Unavailable(f"the compiler {wanted.name} was not found")
    return wanted, Download(wanted.packages, release=release)


def toolchain(session: Session, cell: Cell, needs: Needs) -> Toolchain:
    return with_libc(session, _compilers(session, cell, needs), cell.platform)


def _compilers(session: Session, cell: Cell, needs: Needs) -> Toolchain:
    """The target's toolchain from PATH, or an unpacked one if PATH lacks a compiler that the suite needs."""
    wanted, download = compilers_to_unpack(session, cell, needs)
    if download is None:
        found = on_path(session, cell)
        assert found
        return _with_runtime(session, cell, found) if wanted.cross and not found.runtime else found
    try:
        return _unpacked_toolchain(session, wanted, download, cell.target.sysroot)
    except Unavailable as error:
        if FORTRAN not in needs.languages:
            raise
        # Many projects have Fortran bindings that they build only on request, so the build may well do without.
        session.once(session.listener.note, f"Going on without a Fortran compiler: {error}")
        others = tuple(language for language in needs.languages if language != FORTRAN)
        return _compilers(session, cell, replace(needs, languages=others))


def _with_runtime(session: Session, cell: Cell, found: Toolchain) -> Toolchain:
    """Give Debian's libraries to a cross compiler that links with a glibc which it does not have, as `zig cc` does."""
    if cell.target.emulator or "QEMU_LD_PREFIX" in cell.tool_env or not found.linking or not found.linking.loader:
        return found
    root = Path("/usr", cell.arch.triplet)
    if not os.path.exists(f"{root}{found.linking.loader}"):
        download = Download((f"libc6-{cell.arch.debian}-cross",), alone=True)
        root = download.root(session) / root.relative_to("/")
    return replace(found, runtime=str(root))


@once_per_session
def _unpacked_toolchain(session: Session, wanted: Compilers, download: Download, sysroot: Path | None) -> Toolchain:
    root, release = download.root(session), download.source
    if family_of(wanted.name) is CLANG:
        commands = {language: (*words, f"--gcc-toolchain={root}/usr") for language, words in wanted.commands.items()}
        wanted = replace(wanted, commands=commands)
    made = inspect(session.local, wanted, "unpacked", sysroot or root, with_tools({}, root, first=True))
    if not made or (release and not Path(made.cc[0]).is_relative_to(root)):
        raise Unavailable(f"{' '.join(wanted.packages)} in {root} does not provide a working {wanted.name}")
    if release and not wanted.cross and not sysroot:
        # This machine's C library may be too old for the programs, and is not the one that was asked for anyway.
        made = replace(made, runtime=str(root), loader=own_loader(session, made, root))
    if not wanted.cross and not os.path.exists("/usr/include/stdio.h"):
        plain = made_once(
            session, root.with_name(f"{root.name}-plain-{key(root)[:8]}"), partial(_plain_compilers, root)
        )
        made = replace(made, env={**made.env, "PATH": f"{plain}:{made.env['PATH']}"})
    return replace(made, release=release)


def _plain_compilers(root: Path, folder: Path) -> None:
    """Write the `cc` with which a build makes tools for itself, on a machine that has no C library to build with."""
    folder.mkdir()
    for name, program in {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}.items():
        if (path := root / "usr/bin" / program).exists():
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join([str(path), f"--sysroot={root}"])} "$@"\n')
            (folder / name).chmod(0o755)


def with_tools(env: Mapping[str, str], root: Path, *, first: bool = False) -> dict[str, str]:
    """Extend `env` so that the programs unpacked in `root` work. With `first`, they are preferred to the host's own."""
    changed = dict(env)
    folders = {"PATH": "usr/bin", "LD_LIBRARY_PATH": "hostlibs", "PYTHONPATH": MODULES}
    folders["ACLOCAL_PATH"] = "usr/share/aclocal"
    for name, folder in folders.items():
        if (root / folder).is_dir():
            parts = [env.get(name) or on_this_machine().get(name, ""), str(root / folder)]
            changed[name] = ":".join(filter(None, reversed(parts) if first else parts))
    return changed


def _is_installed(session: Session, package: str) -> bool:
    query = Command(["dpkg-query", "--show", "--showformat=${db:Status-Status}", package], slots=0)
    return bool(shutil.which(package)) or (
        debian.has_own_sources() and "installed" in session.local.run(query).stdout.text.split()
    )


def missing_packages(session: Session, needs: Needs) -> list[Download]:
    """The build tools that a suite needs and this machine lacks. A build may look for `packages` with pkg-config."""
    wanted = (*needs.programs, *(["pkg-config"] if needs.packages else []))
    programs = dict.fromkeys(PACKAGE_OF.get(name, name) for name in wanted if not shutil.which(name))
    stated = [name for name in needs.build_packages if debian.can_unpack() and not _is_installed(session, name)]
    others = tuple(dict.fromkeys([*(name for name in programs if name not in _WORK_ANYWHERE), *stated]))
    apart = [Download((name,), programs=_WORK_ANYWHERE[name]) for name in programs if name in _WORK_ANYWHERE]
    return [*apart, *([Download(others)] if others else [])]


def with_needs(session: Session, cell: Cell, needs: Needs, env: Mapping[str, str]) -> dict[str, str]:
    """Unpack the build tools that a suite needs and this machine lacks, and extend `env` so that they are found."""
    changed = dict(env)
    # Whatever the compiler is, xrun reads what it has linked.
    if not shutil.which("readelf", path=env.get("PATH")):
        needs = replace(needs, programs=(*needs.programs, "readelf"))
    for download in missing_packages(session, needs):
        root = download.root(session)
        prefixes = [root / "usr"]
        if not set(download.packages) <= set(_WORK_ANYWHERE):
            prefixes.insert(0, launchers_for(session, root, native_toolchain(session, cell)))
            changed["PATH"] = f"{changed.get('PATH') or os.environ.get('PATH', '')}:{prefixes[0] / 'bin'}"
            # A release's compiled modules work only with its own Python, so that comes before this machine's.
            if download.source and any(name.startswith("python3-") for name in download.packages):
                changed["PATH"] = f"{prefixes[0] / 'python'}:{changed['PATH']}"
        changed = with_tools(changed, root)
        changed["XRUN_TOOL_PREFIXES"] = ";".join(filter(None, [changed.get("XRUN_TOOL_PREFIXES"), *map(str, prefixes)]))
    return changed


def native_toolchain(session: Session, cell: Cell) -> Toolchain:
    """The compiler for the libraries that xrun loads into this machine's own tools."""
    if (arch := host_arch()) is None:
        raise Unavailable("xrun cannot fetch build tools for this machine's architecture. Install them.")
    return toolchain(session, replace(cell, target=Target(arch=arch.name)), Needs())


def can_fetch() -> bool:
    return debian.can_unpack()


def optional_tool(session: Session, name: str) -> tuple[str, ...]:
    """The command for a tool that a run can do without. If it is not on PATH, it is unpacked where possible."""
    if shutil.which(name) or not (root := Download((name,)).root_if_possible(session)):
        return (name,)
    libraries = shlex.quote(str(root / "hostlibs"))
    start = f'LD_LIBRARY_PATH={libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}} exec "$0" "$@"'
    return (*(("sh", "-c", start) if (root / "hostlibs").is_dir() else ()), str(root / "usr/bin" / name))


def ssh_program(session: Session) -> str:
    """The `ssh` on PATH, or else Debian's. `ssh-add` and `ssh-keygen` lie beside it."""
    return "ssh" if shutil.which("ssh") else str(SSH.root(session) / "usr/bin/ssh")
