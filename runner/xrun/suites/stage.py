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

from xrun.build.workspace import REAL_SUFFIX, Workspace, emulator_script, start_line
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Content, Link, Machine
from xrun.suites.base import Bench
from xrun.suites.binaries import Binary, binaries_in

_MOVE_PAIRS = 'while [ $# != 0 ]; do mv -f -- "$1" "$2" || exit; shift 2; done'
_NOT_SHIPPED = re.compile(r"^build/(.*/)?(CMakeFiles/|\.ninja_)|^(calls\.log|seal)$")
_REAL_NAME = re.compile(rf"(?<![^/\s'\"`])\.([^/\n]+?){re.escape(REAL_SUFFIX)}")


def real_path(path: str) -> str:
    """Beside the program, for what it finds by its own path. Hidden, so that `for t in test_*` does not start it."""
    folder, slash, name = path.rpartition("/")
    return f"{folder}{slash}.{name}{REAL_SUFFIX}"


def unwrap(machine: Machine, root: PurePosixPath, reals: list[str]) -> None:
    _move(machine, root, {real: _REAL_NAME.sub(r"\1", real) for real in reals})


def _move(machine: Machine, root: PurePosixPath, names: Mapping[str, str]) -> None:
    if machine.is_local:  # a process for each would cost a tenth of what a small test does
        for old, new in names.items():
            os.replace(root / old, root / new)
        return
    words = [name for pair in names.items() for name in pair]
    for start in range(0, len(words), 400):
        machine.chore(_MOVE_PAIRS, *words[start : start + 400], cwd=root)


@dataclass(frozen=True)
class Stage:
    bench: Bench
    workspace: Workspace
    root: PurePosixPath
    """The workspace on the machine that runs."""
    binaries: dict[str, Binary]
    scratch: PurePosixPath
    """Holds a folder for each test."""
    spare: list[PurePosixPath] = field(default_factory=list)
    """Those of them that a test has left empty."""

    @property
    def guarded(self) -> bool:
        return bool(self.bench.launcher.prefix)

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
        return {**self.bench.launcher.env, **names, **self.bench.job.cell.env(self.bench.suite)}

    def as_built(self, text: str) -> str:
        """With the paths that the build knew."""
        if self.root != self.workspace.root:
            text = re.sub(re.escape(str(self.root)) + r"(/+(?=/))?", lambda _: str(self.workspace.root), text)
        return _REAL_NAME.sub(r"\1", text) if REAL_SUFFIX in text else text

    def tidy(self, text: str) -> str:
        """The same text in every cell, though each works in a folder of its own."""
        if str(self.scratch) in text:
            text = re.sub(re.escape(str(self.scratch)) + r"/case-\d+/out", "$XRUN_OUT", text)
        return self.workspace.tidy(self.as_built(self.bench.own_output(text)))


@contextmanager
def staged(bench: Bench, workspace: Workspace) -> Iterator[Stage]:
    site, runner = bench.site, bench.site.runner
    binaries = binaries_in(site.builder, workspace.root, workspace)
    root = workspace.root if runner is site.builder else runner.work / bench.session.unique("w")
    stage = Stage(bench, workspace, root, binaries, runner.work / bench.session.unique("cases"))
    # A stray program is wrapped on real hardware too, to learn whether a test starts it.
    wrapped = [
        path for path, kind in binaries.items() if kind is Binary.STRAY or (stage.guarded and kind is Binary.PROGRAM)
    ]
    scripts: dict[str, Content] = {}
    for path in wrapped:
        line = start_line(bench.launcher, shlex.quote(str(root / real_path(path))), '"$0"')
        scripts[path] = os.fsencode(f"#!/bin/sh\n{line}")
    if root != workspace.root or bench.launcher is not site.build_launcher:
        scripts["bin/xrun-emulator"] = emulator_script(bench.launcher)
    try:
        if root != workspace.root:
            _ship(bench, Path(workspace.root), root)
        _move(runner, root, {path: real_path(path) for path in wrapped})
        runner.put(root, scripts)
        yield stage
    finally:
        with suppress(XrunError, OSError):  # if this fails, the next build unwraps them first
            runner.remove(stage.scratch, *[root] * (root != workspace.root))
            if root == workspace.root:
                unwrap(runner, root, [real_path(path) for path in wrapped])


def _ship(bench: Bench, here: Path, there: PurePosixPath) -> None:
    """Programs and scripts know the workspace's path. The host's is written over it, padded with slashes."""
    old = os.fsencode(here)
    new = os.fsencode(there).ljust(len(old), b"/")
    if len(new) > len(old):
        raise Unavailable(
            f"the work folder's path on {bench.site.runner.name} is too long. Give the target a shorter `workdir`."
        )
    patched = Path(bench.session.local.work, bench.session.unique("patched"))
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
        bench.site.runner.put(there, files)
    finally:
        shutil.rmtree(patched, ignore_errors=True)


def without_programs(files: Mapping[str, Content]) -> dict[str, Content]:
    """A tree less what an earlier build for the host left in it, which make would take for up to date."""

    def is_built(content: Content) -> bool:
        if not isinstance(content, Path) or not (content.suffix == ".o" or os.access(content, os.X_OK)):
            return False
        with content.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return {name: content for name, content in files.items() if not is_built(content)}
