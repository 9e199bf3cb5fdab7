"""Builds a plugin for a cell's GCC, and gives the flags that load it."""

import os
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from xrun.backends.base import backend_of, is_plainly_local, setup_for
from xrun.build.steps import Step, building
from xrun.errors import Unavailable, Unbuilt
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import host_arch
from xrun.platforms.languages import CXX
from xrun.session import Session
from xrun.toolchains import debian
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs, first_line


def with_local_gcc(cell: Cell) -> Cell:
    """The cell on this machine and with GCC, where a plugin can be loaded. Usually that is the cell as it is.

    A guest stays one, since its programs are built here.
    """
    if not is_plainly_local(cell) and not cell.is_guest:
        cell = backend_of(cell).to_local(cell)
    is_clang = any("clang" in word for word in cell.target.compiler)
    return cell.with_target(compiler=("gcc",), cxx=()) if is_clang else cell


def plugin_flags(session: Session, cell: Cell, setup: CellSetup, name: str, **settings: object) -> list[str]:
    if not setup.toolchain.is_gcc or not setup.builder.is_local:
        raise Unavailable("it needs a plugin, which xrun can load only into a GCC on this machine")
    path = session.once_for((setup.toolchain.identity, name), _built, session, cell, setup, name)
    return [f"-fplugin={path}", *(f"-fplugin-arg-{path.stem}-{key}={value}" for key, value in settings.items())]


def _built(session: Session, cell: Cell, setup: CellSetup, name: str) -> PurePosixPath:
    arch = host_arch()
    if arch is None:
        raise Unavailable("xrun cannot build a GCC plugin for this machine's architecture")
    own = replace(cell, target=Target(arch=arch.name, backend="local"))
    host, folders = setup_for(session, own, Needs(languages=(CXX,))), _header_folders(session, cell, setup)
    options = ("-shared", "-fPIC", "-fno-rtti", "-O1", "-w", *(f"-I{folder}" for folder in folders))
    source = Path(__file__).with_name(f"{name}.cc")
    with building(session, host, ("plugin", name, folders)) as build:
        (made,) = build.make([Step((*host.toolchain.commands[CXX], *options, str(source)), links=True)])
        if isinstance(made, Unbuilt):
            raise Unavailable(f"xrun's plugin does not build for {setup.toolchain.version}: {made}")
        return build.stable_copy(made).path


def _header_folders(session: Session, cell: Cell, setup: CellSetup) -> list[str]:
    """Find the headers for writing plugins beside the compiler, or else fetch the distribution's."""
    toolchain = setup.toolchain
    own = first_line(setup.builder, [*toolchain.cc, "-print-file-name=plugin"], toolchain.env) + "/include"
    if os.path.isabs(own) and os.path.exists(f"{own}/gcc-plugin.h"):
        return [own]
    if not re.search("Debian|Ubuntu", toolchain.version):
        raise Unavailable(
            f"{toolchain.version} has no headers for plugins. Install them (on Fedora: gcc-plugin-devel)."
        )
    major = first_line(setup.builder, [*toolchain.cc, "-dumpversion"], toolchain.env).partition(".")[0]
    suffix = "" if cell.arch is host_arch() else f"-{cell.arch.triplet.replace('_', '-')}"
    packages = (f"gcc-{major}-plugin-dev{suffix}", "libgmp-dev")
    root = debian.unpacked(session, packages, alone=True, release=cell.target.tools_from)
    headers = [*root.glob("usr/lib/**/gcc-plugin.h"), *root.glob("usr/include/**/gmp.h")]
    return [str(header.parent) for header in headers]
