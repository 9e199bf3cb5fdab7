"""Where the tests of a built project run, and how they are kept from escaping the emulator.

Each program for the target is moved aside, and a script that starts it under the emulator takes its place. So it
is emulated whoever starts it: CTest's command, a shell script, or another program.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from posixpath import relpath
from typing import Generic

from typing_extensions import TypeVar

from xrun.build.calls import CALLS
from xrun.build.folders import move
from xrun.build.freshness import RECORD
from xrun.build.workspace import REAL_SUFFIX, BuildWorkspace, emulator_script, start_line
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Content, Link
from xrun.suites.base import JobContext
from xrun.suites.origins import Origins, Outsider, is_prebuilt
from xrun.suites.project.binaries import Binary, heads_in, kinds_of
from xrun.suites.project.settings import ProjectSuite
from xrun.suites.project.watcher import watcher_for

P = TypeVar("P", bound=ProjectSuite, default=ProjectSuite, covariant=True)

_NOT_SHIPPED = re.compile(rf"^build/(.*/)?(CMakeFiles/|\.ninja_)|^({CALLS}/|{RECORD}$)")
_DYNAMIC_LOADER = re.compile(rb"/ld(64|-[\w.-]+)?\.so\.\d")
_REAL_NAME = re.compile(rf"(?<![^/\s'\"`])\.([^/\n]+?){re.escape(REAL_SUFFIX)}")


def real_path(path: str) -> str:
    """Beside the program, for what it finds by its own path. Hidden, so that `for t in test_*` does not start it."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}{REAL_SUFFIX}"


@dataclass(frozen=True)
class BuiltProject(Generic[P]):
    context: JobContext[P]
    workspace: BuildWorkspace
    root: PurePosixPath
    """The workspace on the machine that runs."""
    binaries: dict[str, Binary]
    outsiders: dict[str, list[Outsider]]
    """For the programs and libraries that hold code which the cell's compiler did not make."""
    watcher: PurePosixPath | None
    """Notes how the programs end that a script starts, where they are not wrapped."""
    scratch: PurePosixPath
    """Holds a folder for each test."""
    spare: list[PurePosixPath] = field(default_factory=list)
    """Those of them that a test has left empty."""

    @property
    def guarded(self) -> bool:
        return bool(self.context.launcher.prefix)

    @cached_property
    def libraries(self) -> set[str]:
        """The names of the project's shared libraries, up to their version."""
        paths = (PurePosixPath(path) for path, kind in self.binaries.items() if kind is Binary.LIBRARY)
        return {path.name.partition(".so")[0] for path in paths}

    def there(self, text: object) -> str:
        return str(text).replace(str(self.workspace.root), str(self.root))

    def kind_of(self, path: object) -> Binary | None:
        return self.binaries.get(os.path.normpath(str(path)).removeprefix(f"{self.root}/"))

    def is_program(self, path: object) -> bool:
        return (kind := self.kind_of(path)) is not None and kind.is_target_program

    @cached_property
    def environment(self) -> dict[str, str]:
        names = {name: self.there(value) for name, value in self.workspace.names().items()}
        return {**self.context.launcher.env, **names, **self.context.job.cell.env(self.context.suite)}

    def as_built(self, text: str) -> str:
        """With the paths that the build knew."""
        if self.root != self.workspace.root:
            text = re.sub(re.escape(str(self.root)) + r"(/+(?=/))?", lambda _: str(self.workspace.root), text)
        return _REAL_NAME.sub(r"\1", text) if REAL_SUFFIX in text else text

    def tidy(self, text: str) -> str:
        """The same text in every cell, though each works in a folder of its own."""
        if str(self.scratch) in text:
            text = re.sub(re.escape(str(self.scratch)) + r"/case-\d+/out", "$XRUN_OUT", text)
        return self.workspace.tidy(self.as_built(self.context.own_output(text)))


@contextmanager
def ready_to_test(context: JobContext[P], workspace: BuildWorkspace) -> Iterator[BuiltProject[P]]:
    setup, runner = context.setup, context.setup.runner
    heads = heads_in(setup.builder, workspace.root)
    binaries = kinds_of(heads, workspace)
    outsiders = outsiders_in(context, workspace, heads, binaries)
    root = workspace.root if runner is setup.builder else runner.work / context.session.unique("w")
    has_other_word_size = bool({"-m32", "-mx32", "-m31"}.intersection(workspace.flags.link))
    watcher = None if context.launcher.prefix or has_other_word_size else watcher_for(context.session, setup)
    project = BuiltProject(
        context, workspace, root, binaries, outsiders, watcher, runner.work / context.session.unique("cases")
    )

    def needs_wrapper(path: str) -> bool:
        """On real hardware, it is there to learn whether a test starts the program, and how that ends."""
        is_error = any(each.made_by_build for each in outsiders.get(path, ()))
        return not watcher or is_error or not _DYNAMIC_LOADER.search(heads[path])

    wrapped = [path for path, kind in binaries.items() if kind.is_target_program and needs_wrapper(path)]
    scripts: dict[str, Content] = {}
    for path in wrapped:
        line = start_line(context.launcher, root, shlex.quote(str(root / real_path(path))), '"$0"')
        scripts[path] = os.fsencode(f"#!/bin/sh\n{line}")
    if root != workspace.root or context.launcher is not setup.build_launcher:
        scripts["bin/xrun-emulator"] = emulator_script(context.launcher, root)
    try:
        if root != workspace.root:
            _ship(context, Path(workspace.root), root)
        move(runner, root, {path: real_path(path) for path in wrapped})
        runner.put(root, scripts)
        yield project
    finally:
        with suppress(XrunError, OSError):  # if this fails, the next build links them again
            runner.remove(project.scratch, *([] if root == workspace.root else [root]))
            if root == workspace.root:
                move(runner, root, {real_path(path): path for path in wrapped})


def outsiders_in(
    context: JobContext, workspace: BuildWorkspace, heads: Mapping[str, bytes], binaries: Mapping[str, Binary]
) -> dict[str, list[Outsider]]:
    if not workspace.stamps:
        return {}
    origins = Origins(context, workspace.root, workspace.calls())
    ours = (path for path, kind in binaries.items() if kind is not Binary.FOREIGN)
    outsiders = {path: found for path in ours if (found := origins.of_file(f"{workspace.root}/{path}", heads[path]))}
    context.raised += origins.idle_globs()
    return outsiders


def _ship(context: JobContext, here: Path, there: PurePosixPath) -> None:
    """Programs and scripts know the workspace's path. The host's is written over it, padded with slashes."""
    old = os.fsencode(here)
    new = os.fsencode(there).ljust(len(old), b"/")
    if len(new) > len(old):
        raise Unavailable(
            f"the work folder's path on {context.setup.runner.name} is too long. Give the target a shorter `workdir`."
        )
    patched = Path(context.session.local.work, context.session.unique("patched"))
    files: dict[str, Content] = {}
    for parent, folders, names in os.walk(here):
        for path in (Path(parent, name) for name in (*folders, *names)):
            name = str(path.relative_to(here))
            if _NOT_SHIPPED.search(name):
                continue
            if path.is_symlink():
                files[name] = Link(os.readlink(path).replace(str(here), str(there)))
            elif path.is_file() and old in (data := path.read_bytes()):
                copy = files[name] = patched / name
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data.replace(old, new))
                shutil.copystat(path, copy)
            elif path.is_file() or path.is_dir():
                files[name] = path
    try:
        context.setup.runner.put(there, files)
    finally:
        shutil.rmtree(patched, ignore_errors=True)


def without_programs(files: Mapping[str, Content], context: JobContext) -> dict[str, Content]:
    """A tree less what an earlier build for the host left in it, which make would take for up to date.

    An object that has no source of its name stays, and so does whatever `prebuilt` names.
    """
    sources = {PurePosixPath(name).stem for name in files if not name.endswith((".o", ".d", ".h", ".lo"))}

    def is_built(name: str, content: Content) -> bool:
        if not isinstance(content, Path) or is_prebuilt(
            context.suite.prebuilt, relpath(name, context.job.plan.tree.base)
        ):
            return False
        if content.suffix == ".o":
            could_be_built = not sources.isdisjoint([content.stem, *re.split(r"[.-]", content.stem)])
        else:
            could_be_built = os.access(content, os.X_OK)
        if not could_be_built:
            return False
        with content.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return {name: content for name, content in files.items() if not is_built(name, content)}
