"""The workspace of a project's build that is kept from run to run, and that cells with the same build share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.build.kept import SETTINGS, KeptFolder
from xrun.build.secrecy import removed_if_it_has_secrets
from xrun.build.tree import Tree, files_of, mentions
from xrun.build.workspace import BuildWorkspace, padded
from xrun.cache import key
from xrun.errors import Unavailable
from xrun.machines.base import Content, Machine
from xrun.platforms.languages import CXX, FORTRAN, Language
from xrun.session import Session
from xrun.suites.base import JobContext
from xrun.suites.project.review import OTHER_FOLDER
from xrun.toolchains.rust import Rust, find_rust

_SPECIAL_TO_BUILD_FILES = re.compile(r'[;"\\\n|#$]')
_ASKS_FOR_FORTRAN = (
    rb"(?i)(project|enable_language|add_languages)\s*\([^)]*\bfortran\b"
    rb"|AC_PROG_F(C|77)\b|AC_F(C|77)_|AC?X_(BLAS|LAPACK)\b"  # the later macros call the first
)
_BUILD_FILES = r"(CMakeLists\.txt|\.cmake|meson\.build|configure\.ac)$"
_USER = "user"
"""The file in a kept folder that says which suite used it last."""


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
    uses_ninja = kind in ("cmake", "meson")
    if uses_ninja and (special := _SPECIAL_TO_BUILD_FILES.search(str(machine.store))):
        tool = "CMake" if kind == "cmake" else "Meson"
        raise Unavailable(f"{tool} cannot work in {machine.store}, as its path has {special[0]!r}. {OTHER_FOLDER}")
    tree = context.job.plan.tree
    # A trace does not show which variables a build reads. So $XRUN_CELL is withheld, unless the project names it.
    # Cells on other machines get it all the same, or else they would take turns to run their tests in one folder.
    is_apart = setup.runner is not machine and not cell.shares_build
    names_cell = is_apart or "XRUN_CELL" in repr(settings) or mentions(session, tree, b"XRUN_CELL")
    draft = BuildWorkspace(machine.store, setup, cell, context.suite, names_its_cell=names_cell, rust=rust_for(context))
    tools = {
        name: text for name, text in draft.tools().items() if not name.startswith(("chosen/", "bin/xrun-emulator"))
    }
    # Ninja's steps are known by their commands, so those that an edit to the settings leaves alone can be kept.
    lasting = tree.root if uses_ninja else (tree, settings)
    stem = f"{kind}-{key(lasting, setup.runner is machine, setup.toolchain.identity, tools, draft.environment())[:10]}"
    is_overridden = context.suite != context.job.plan.suite
    marks = {SETTINGS: key(tree, settings), _USER: key(context.job.plan.name, is_overridden and cell.name)}
    root = session.once_for((machine, stem, marks[SETTINGS]), _folder_for, machine, stem, marks)
    workspace = replace(draft, root=padded(setup, root))
    with (
        session.locked(not machine.is_local, workspace.root),
        removed_if_it_has_secrets(machine, workspace.root, cell, context.notes),
    ):
        folder = KeptFolder(session, machine, workspace.root, tree, sources)
        folder.add(workspace.tools() | {name: text.encode() for name, text in marks.items()})
        with folder.shared.watched():
            yield workspace, folder


def _folder_for(machine: Machine, stem: str, marks: Mapping[str, str]) -> PurePosixPath:
    """The folder that has these settings, or else the one that this suite had before an edit, or else a new one."""
    listed = machine.run_script(f'cd "$1" && grep -s "" "$2"*/{SETTINGS} "$2"*/{_USER}; :', machine.store, stem)
    folders = {mark: name for name, mark in re.findall(r"(?m)^(.+)/\w+:(\w+)$", listed)}
    new = stem + key(marks[SETTINGS], listed)[:6]
    return machine.store / (folders.get(marks[SETTINGS]) or folders.get(marks[_USER]) or new)
