"""Builds a plugin for a cell's GCC, and gives the flags that load it."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from xrun.backends.base import backend_of, is_plainly_local, setup_for
from xrun.build.steps import Step, building
from xrun.errors import Unavailable, Unbuilt
from xrun.matrix.cells import Cell
from xrun.matrix.target_keys import Target
from xrun.platforms.arch import host_arch
from xrun.platforms.compilers import DEFAULT, UNKNOWN, family_of
from xrun.platforms.languages import CXX
from xrun.platforms.releases import DEFAULT_RELEASE
from xrun.session import Session
from xrun.toolchains.plugins import header_folders
from xrun.toolchains.setup import CellSetup
from xrun.toolchains.tools import Needs


def with_local_gcc(cell: Cell) -> Cell:
    """The cell on this machine and with GCC, where a plugin can be loaded. Usually that is the cell as it is.

    A guest stays one, since its programs are built here.
    """
    if not is_plainly_local(cell) and not cell.is_guest:
        cell = backend_of(cell).to_local(cell)
    family = family_of(" ".join(cell.target.compiler))
    return cell if family.loads_plugins or family is UNKNOWN else cell.with_target(compiler=(DEFAULT.name,), cxx=())


def plugin_flags(session: Session, cell: Cell, setup: CellSetup, name: str, **settings: object) -> list[str]:
    if not setup.toolchain.family.loads_plugins or not setup.builder.is_local:
        raise Unavailable("it needs a plugin, which xrun can load only into a GCC on this machine")
    path = session.once_for((setup.toolchain.identity, name), _built, session, cell, setup, name)
    return [f"-fplugin={path}", *(f"-fplugin-arg-{path.stem}-{key}={value}" for key, value in settings.items())]


def _built(session: Session, cell: Cell, setup: CellSetup, name: str) -> PurePosixPath:
    arch = host_arch()
    if arch is None:
        raise Unavailable("xrun cannot build a GCC plugin for this machine's architecture")
    # The compiler that loads the plugin must not have older libraries than those that the plugin is built with.
    release = setup.toolchain.release if setup.toolchain.release == DEFAULT_RELEASE else None
    own = replace(cell, target=Target(arch=arch.name, backend="local", release=release))
    host = setup_for(session, own, Needs(languages=(CXX,)))
    folders = header_folders(session, cell, setup.toolchain, host.toolchain)
    options = ("-shared", "-fPIC", "-fno-rtti", "-O1", "-w", *(f"-I{folder}" for folder in folders))
    source = Path(__file__).with_name(f"{name}.cc")
    with building(session, host, ("plugin", name, folders)) as build:
        (made,) = build.make([Step((*host.toolchain.commands[CXX], *options, str(source)), links=True)])
        if isinstance(made, Unbuilt):
            raise Unavailable(f"xrun's plugin does not build for {setup.toolchain.version}: {made}")
        return build.stable_copy(made).path
