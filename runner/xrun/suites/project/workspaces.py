"""The workspace of a project's build that is kept from run to run, and that cells with the same build share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from xrun.build.kept import KeptFolder
from xrun.build.secrecy import removed_if_it_has_secrets
from xrun.build.tree import Tree, files_of, mentions
from xrun.build.workspace import BuildWorkspace, padded
from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Content
from xrun.platforms.languages import CXX, FORTRAN, Language
from xrun.session import Session
from xrun.suites.base import JobContext
from xrun.suites.project.review import OTHER_FOLDER
from xrun.toolchains.rust import Rust, find_rust

_SPECIAL_TO_BUILD_FILES = re.compile(r'[;"\\\n|#$]')
_ASKS_FOR_FORTRAN = rb"(?i)(project|enable_language|add_languages)\s*\([^)]*\bfortran\b|AC_PROG_F(C|77)\b"
_BUILD_FILES = r"(CMakeLists\.txt|\.cmake|meson\.build|configure\.ac)$"


def languages_of(session: Session, tree: Tree) -> tuple[Language, ...]:
    """The languages beside C to get compilers for. Fortran is a large download, so it takes some sign of it."""
    has_sources = any(name.endswith(FORTRAN.suffixes) for name in files_of(session, tree))
    return (CXX, FORTRAN) if has_sources or mentions(session, tree, _ASKS_FOR_FORTRAN, _BUILD_FILES) else (CXX,)


def rust_for(context: JobContext) -> Rust | None:
    has_rust = any(name.endswith(".rs") for name in files_of(context.session, context.job.plan.tree))
    return find_rust(context.session, context.setup) if has_rust else None


@contextmanager
def kept_workspace(
    context: JobContext, kind: str, settings: object, sources: Mapping[str, Content] | None = None
) -> Iterator[tuple[BuildWorkspace, KeptFolder]]:
    """Lock the workspace for a build of this `kind` with these `settings`. `sources` is passed on to `KeptFolder`.

    The emulator is no part of the folder's name, so cells that differ only in their CPU model get the same folder. A
    step that has run the emulator depends on its script like on any other file, and so runs again for the next cell.
    """
    session, setup, cell, machine = context.session, context.setup, context.job.cell, context.setup.builder
    if kind in ("cmake", "meson") and (special := _SPECIAL_TO_BUILD_FILES.search(str(machine.store))):
        tool = "CMake" if kind == "cmake" else "Meson"
        raise Unavailable(f"{tool} cannot work in {machine.store}, as its path has {special[0]!r}. {OTHER_FOLDER}")
    tree = context.job.plan.tree
    # A trace does not show which variables a build reads. So $XRUN_CELL is withheld, unless the project names it.
    names_cell = not cell.shares_build or "XRUN_CELL" in repr(settings) or mentions(session, tree, b"XRUN_CELL")
    draft = BuildWorkspace(machine.store, setup, cell, context.suite, names_its_cell=names_cell, rust=rust_for(context))
    tools = {
        name: text for name, text in draft.tools().items() if not name.startswith(("chosen/", "bin/xrun-emulator"))
    }
    name = key(tree, settings, setup.toolchain.identity, tools, draft.environment())
    workspace = replace(draft, root=padded(setup, machine.store / f"{kind}-{name[:16]}"))
    with (
        session.locked(not machine.is_local, workspace.root),
        removed_if_it_has_secrets(machine, workspace.root, cell, context.notes),
    ):
        folder = KeptFolder(session, machine, workspace.root, tree, sources)
        folder.add(workspace.tools())
        with folder.shared.watched():
            yield workspace, folder
