"""Where the tests of a built project run, and how they are kept from escaping the emulator.

Each program for the target is moved aside, and a script that starts it under the emulator takes its place. So it
is emulated whoever starts it: CTest's command, a shell script, or another program.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from posixpath import basename, dirname, join, relpath
from typing import Generic

from typing_extensions import TypeVar

from xrun.build.calls import CALLS
from xrun.build.folders import move
from xrun.build.freshness import RECORD
from xrun.build.shared_files import SharedFiles
from xrun.build.workspace import REAL_SUFFIX, BuildWorkspace, emulator_script, start_line
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Content, Link
from xrun.platforms.binaries import Binary
from xrun.platforms.platform import Platform
from xrun.suites.base import JobContext
from xrun.suites.origins import ExternalCode, Origins, is_prebuilt
from xrun.suites.project.binaries import heads_in, kinds_of
from xrun.suites.project.frameworks import Framework, frameworks_of
from xrun.suites.project.runtime import launcher_with_runtime
from xrun.suites.project.settings import ProjectSuite
from xrun.suites.project.watcher import watcher_for

P = TypeVar("P", bound=ProjectSuite, default=ProjectSuite, covariant=True)

_NOT_COPIED = re.compile(
    rf"^build/(.*/)?(CMakeFiles/|\.ninja_|meson-(private|logs)/|[^/]*\.p/.*\.o$)|^({CALLS}/|{RECORD}$)"
)
_CHECKERS = ("diff", "cmp", "md5sum", "sha1sum", "sha256sum")
_REAL_NAME = re.compile(rf"(?<![^/\s'\"`])\.([^/\n]+?){re.escape(REAL_SUFFIX)}")


def real_path(path: str) -> str:
    """Return the path to which a program is moved when a wrapper script takes its place.

    It stays in the same folder, because it may find other files by its own path. Its name is hidden, so that a loop
    such as `for t in test_*` does not start it.
    """
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}{REAL_SUFFIX}"


@dataclass(frozen=True)
class BuiltProject(Generic[P]):
    context: JobContext[P]
    workspace: BuildWorkspace
    root: PurePosixPath
    """Where the workspace lies on the machine that runs the tests."""
    binaries: dict[str, Binary]
    externals: dict[str, list[ExternalCode]]
    """The code that the cell's compiler did not make, by the program or library that holds it."""
    watcher: PurePosixPath | None
    """The library of watcher.c, which records how programs end that have no wrapper script."""
    scratch: PurePosixPath
    """A folder on the runner that holds a folder for each test."""
    frameworks: dict[str, Framework]
    """The test framework of each program that has one."""
    spare_folders: list[PurePosixPath] = field(default_factory=list)
    """The folders in `scratch` that earlier tests left empty, and that can be used again."""

    @property
    def is_emulated(self) -> bool:
        """Whether the programs must be started through a launcher, which is an emulator or GDB."""
        return not self.context.launcher.is_direct

    @property
    def platform(self) -> Platform:
        return self.context.job.cell.platform

    @property
    def checkers(self) -> PurePosixPath:
        """The folder with checker.sh, under the name of each tool that it watches."""
        return self.scratch / "checkers"

    @cached_property
    def libraries(self) -> set[str]:
        """The names of the project's shared libraries, without their suffixes and versions."""
        return set(map(self.platform.binaries.library_stem, self.names_of(Binary.LIBRARY)))

    def names_of(self, *kinds: Binary) -> set[str]:
        """The file names, without their folders, of the binaries of these kinds."""
        return {basename(path) for path, kind in self.binaries.items() if kind in kinds}

    def there(self, text: object) -> str:
        """Turn the builder's paths in a text into those of the machine that runs the tests."""
        return str(text).replace(str(self.workspace.root), str(self.root))

    def kind_of(self, path: object) -> Binary | None:
        return self.binaries.get(os.path.normpath(str(path)).removeprefix(f"{self.root}/"))

    def framework_of(self, path: object) -> Framework | None:
        """The test framework of a program, or of the program that libtool's script of that name starts."""
        name = os.path.normpath(str(path)).removeprefix(f"{self.root}/")
        return self.frameworks.get(name) or self.frameworks.get(join(dirname(name), ".libs", basename(name)))

    def is_program(self, path: object) -> bool:
        return (kind := self.kind_of(path)) is not None and kind.is_target_program

    @cached_property
    def environment(self) -> dict[str, str]:
        names = {name: self.there(value) for name, value in self.workspace.names().items()}
        return {**self.context.launcher.env, **names, **self.context.job.cell.run_env(self.context.suite)}

    def as_built(self, text: str) -> str:
        """Turn the paths in a test's output back into those that the build knew.

        This undoes `there` and `real_path`.
        """
        if self.root != self.workspace.root:
            text = re.sub(re.escape(str(self.root)) + r"(/+(?=/))?", lambda _: str(self.workspace.root), text)
        return _REAL_NAME.sub(r"\1", text) if REAL_SUFFIX in text else text

    def tidy(self, text: str) -> str:
        """Remove the emulator's messages and the cell's folders from a text, to make it the same in every cell."""
        if str(self.scratch) in text:
            text = re.sub(re.escape(str(self.scratch)) + r"/case-\d+/out", "$XRUN_OUT", text)
            text = text.replace(f"{self.checkers}:", "")
        return self.workspace.tidy(self.as_built(self.context.own_output(text)))


@contextmanager
def ready_to_test(context: JobContext[P], workspace: BuildWorkspace) -> Iterator[BuiltProject[P]]:
    """Copy a built project to the runner if need be, and wrap its programs. Both are undone when the block ends."""
    setup, runner = context.setup, context.setup.runner
    heads = heads_in(setup.builder, workspace.root)
    binaries = kinds_of(heads, workspace)
    externals = external_code_in(context, workspace, heads, binaries)
    ours = {path: workspace.root / path for path, kind in binaries.items() if kind is not Binary.FOREIGN}
    context.note_programs(setup.builder, ours, workspace.root)
    root = workspace.root if runner is setup.builder else runner.work / context.session.unique("w")
    has_other_word_size = bool({"-m32", "-mx32", "-m31"}.intersection(workspace.flags.link))
    can_watch = context.launcher.is_direct and not has_other_word_size
    watcher = watcher_for(context.session, setup.original or setup) if can_watch else None
    scratch = runner.work / context.session.unique("cases")
    programs = [path for path, kind in binaries.items() if kind.is_target_program and context.job.plan.has_sub_tests]
    frameworks = frameworks_of(setup.builder, workspace.root, programs)
    project = BuiltProject(context, workspace, root, binaries, externals, watcher, scratch, frameworks)

    def needs_wrapper(path: str) -> bool:
        """Whether a script must take the program's place.

        Even on real hardware one is needed where the watcher will not do, to learn whether a test starts the program
        and how the program ends.
        """
        is_error = any(each.made_by_build for each in externals.get(path, ()))
        return not watcher or is_error or not project.platform.binaries.is_dynamic(heads[path])

    wrapped = [path for path, kind in binaries.items() if kind.is_target_program and needs_wrapper(path)]
    try:
        shared = _copy_to_runner(context, Path(workspace.root), root) if root != workspace.root else None
        launchers = dict.fromkeys(wrapped, context.launcher)
        dynamic = [path for path in wrapped if project.platform.binaries.is_dynamic(heads[path])]
        if dynamic and shared and setup.linkage == "static":
            here = Path(workspace.root)
            libraries = [here / path for path, kind in binaries.items() if kind is Binary.LIBRARY]
            launcher = launcher_with_runtime(
                context, [here / path for path in dynamic], libraries, str(root / dynamic[0])
            )
            launchers |= dict.fromkeys(dynamic, launcher)
        scripts: dict[str, Content] = {}
        for path, launcher in launchers.items():
            line = start_line(launcher, root, shlex.quote(str(root / real_path(path))), '"$0"')
            scripts[path] = os.fsencode(f"#!/bin/sh\n{line}")
        if root != workspace.root or context.launcher is not setup.build_launcher:
            scripts["bin/xrun-emulator"] = emulator_script(context.launcher, root)
        move(runner, root, {path: real_path(path) for path in wrapped})
        runner.put(root, scripts)
        runner.put(project.checkers, dict.fromkeys(_CHECKERS, Path(__file__).with_name("checker.sh").read_bytes()))
        with shared.watched() if shared else nullcontext():
            yield project
    finally:
        # If the programs cannot be moved back, the next build links them again.
        with suppress(XrunError, OSError):
            runner.remove(project.scratch, *([] if root == workspace.root else [root]))
            if root == workspace.root:
                move(runner, root, {real_path(path): path for path in wrapped})


def external_code_in(
    context: JobContext, workspace: BuildWorkspace, heads: Mapping[str, bytes], binaries: Mapping[str, Binary]
) -> dict[str, list[ExternalCode]]:
    if not workspace.setup.toolchain.stamps:
        return {}
    origins = Origins(context, workspace.root, workspace.calls())
    ours = (path for path, kind in binaries.items() if kind is not Binary.FOREIGN)
    externals = {path: found for path in ours if (found := origins.of_file(f"{workspace.root}/{path}", heads[path]))}
    context.raised += origins.unmatched_prebuilt_globs()
    return externals


def _copy_to_runner(context: JobContext, here: Path, there: PurePosixPath) -> SharedFiles:
    """Copy the workspace to the machine that runs the tests.

    Programs and scripts have the workspace's path built in. It is overwritten with the path on the runner, which is
    padded with slashes to the same length.
    """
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
            if _NOT_COPIED.search(name):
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
        sources = {name: each for name, each in files.items() if name.startswith("source/") and each == here / name}
        shared = SharedFiles(context.session, context.setup.runner, there, sources)
        shared.put(files)
        return shared
    finally:
        shutil.rmtree(patched, ignore_errors=True)


def without_stale_binaries(files: Mapping[str, Content], context: JobContext) -> dict[str, Content]:
    """Return the tree's files without the programs and objects that an earlier build for the host left there.

    Make would take those to be up to date. An object stays if no source file has its name, and so does whatever
    `prebuilt` names.
    """
    base = context.job.plan.tree.base
    sources = {PurePosixPath(name).stem for name in files if not name.endswith((".o", ".d", ".h", ".lo"))}

    def is_built(name: str, content: Content) -> bool:
        if not isinstance(content, Path) or is_prebuilt(context.suite.prebuilt, relpath(name, base)):
            return False
        if content.suffix == ".o":
            could_be_built = not sources.isdisjoint([content.stem, *re.split(r"[.-]", content.stem)])
        else:
            could_be_built = os.access(content, os.X_OK)
        return could_be_built and context.job.cell.platform.binaries.is_binary(content)

    return {name: content for name, content in files.items() if not is_built(name, content)}
