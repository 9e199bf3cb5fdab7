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
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath

from xrun.arch import Arch
from xrun.build.workspace import REAL_SUFFIX, Workspace, emulator_script, start_line
from xrun.errors import Unavailable, XrunError
from xrun.machines.base import Content, Link, Machine
from xrun.suites.base import Bench

_LIST_PROGRAMS = Path(__file__).with_name("programs.sh").read_text()
_MOVE_BACK = f'for real; do mv -f "$real" "${{real%{REAL_SUFFIX}}}"; done'
UNWRAP = f"find . -name '*{REAL_SUFFIX}' -exec sh -c '{_MOVE_BACK}' sh {{}} +"
_NOT_SHIPPED = re.compile(r"(^|/)CMakeFiles/|\.(o|obj|d)$|(^|/)\.ninja_|^calls\.log$")


def programs_in(machine: Machine, folder: PurePosixPath, arch: Arch, *tests: object) -> dict[str, bool]:
    """The ELF programs by their relative paths, and whether each is for the target."""
    lines = machine.chore(_LIST_PROGRAMS, *tests, cwd=folder).split("\n")
    wanted = (arch.bits // 32, 1 if arch.byte_order == "little" else 2, arch.elf_machine)
    found = {}
    for head, path in pairwise(lines):
        if re.fullmatch(r"7f 45 4c 46( \w\w){16} \|", head):
            data = bytes.fromhex(head[:-1])
            kind, machine_code = (
                int.from_bytes(data[at : at + 2], "little" if data[5] == 1 else "big") for at in (16, 18)
            )
            if kind in (2, 3):  # not an object file
                found[path.removeprefix("./")] = (data[4], data[5], machine_code) == wanted
    return found


@dataclass(frozen=True)
class Stage:
    bench: Bench
    workspace: Workspace
    root: PurePosixPath
    """The workspace on the machine that runs."""
    programs: dict[str, bool]

    @property
    def guarded(self) -> bool:
        return bool(self.bench.launcher.prefix)

    def there(self, text: object) -> str:
        return str(text).replace(str(self.workspace.root), str(self.root))

    def is_program(self, path: str) -> bool:
        return self.programs.get(os.path.normpath(path).removeprefix(f"{self.root}/"), False)

    def environment(self) -> dict[str, str]:
        names = {name: self.there(value) for name, value in self.workspace.names().items()}
        return {**self.bench.launcher.env, **names, **self.bench.job.cell.env(self.bench.suite)}

    def tidy(self, text: str) -> str:
        """The same text in every cell, though each works in a folder of its own."""
        if self.root != self.workspace.root:
            text = re.sub(re.escape(str(self.root)) + "/*(?=/)", lambda _: str(self.workspace.root), text)
        return self.workspace.tidy(text).replace(REAL_SUFFIX, "")

    def escape(self, started: list[str], since: PurePosixPath) -> str:
        """What may have run without the emulator during a script, if anything."""
        made = programs_in(self.bench.site.runner, self.root, self.bench.job.cell.arch, "-newer", since)
        names = {PurePosixPath(path).name for path in started}
        if fresh := [path for path, ours in made.items() if ours and PurePosixPath(path).name not in names]:
            return (
                f"the test made the program {fresh[0].removeprefix('source/')} as it ran, so xrun cannot "
                "ensure that it was emulated. Build it beforehand, or start it through $XRUN_EMULATOR."
            )
        return ""


@contextmanager
def staged(bench: Bench, workspace: Workspace) -> Iterator[Stage]:
    site, runner = bench.site, bench.site.runner
    programs = programs_in(site.builder, workspace.root, bench.job.cell.arch)
    root = workspace.root
    if runner is not site.builder:
        root = runner.work / bench.session.unique("w")
        _ship(bench, Path(workspace.root), root)
    stage = Stage(bench, workspace, root, programs)
    scripts: dict[str, Content] = {"bin/xrun-emulator": emulator_script(bench.launcher)}
    try:
        if stage.guarded:
            ours = [path for path, for_target in programs.items() if for_target]
            for start in range(0, len(ours), 200):
                runner.chore(
                    f'for path; do mv "$path" "$path{REAL_SUFFIX}" || exit; done', *ours[start : start + 200], cwd=root
                )
            for path in ours:
                line = start_line(bench.launcher, shlex.quote(f"{root / path}{REAL_SUFFIX}"), '"$0"')
                scripts[path] = os.fsencode(f"#!/bin/sh\n{line}")
        runner.put(root, scripts)
        yield stage
    finally:
        with suppress(XrunError):  # if this fails, the next build unwraps them first
            if root != workspace.root:
                runner.remove(root)
            elif stage.guarded:
                runner.chore(UNWRAP, cwd=root)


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
