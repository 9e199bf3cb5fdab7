"""Incremental compiling and linking, by content.

A ledger holds a checksum of each output and of all that it was made from. So a changed header is noticed whatever
its time stamp, a damaged output is made again, and a host needs nothing but its compiler.
"""

import json
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from posixpath import dirname, join

from xrun.cache import digest, key
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.machines.base import Command, Finished
from xrun.session import Session
from xrun.toolchains.sites import Site

_SEARCH_PATHS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_ABSENT = "absent"
_LINK_PAIRS = 'while [ $# != 0 ]; do ln -f "$1" "$2" 2>/dev/null || cp "$1" "$2" || exit; shift 2; done'
_FIRST_ERROR = re.compile(
    r"(?im)^.*(\berror\b[: ]|undefined reference|multiple definition|cannot find|attempted static).*$"
)


@dataclass(frozen=True)
class Step:
    argv: tuple[str, ...]
    """Without `-o`."""
    links: bool = False
    writes: Mapping[str, bytes] = field(default_factory=dict)
    """Generated files that it reads, by their names in the build folder."""


@dataclass(frozen=True)
class Made:
    path: PurePosixPath
    fingerprint: str


def first_error(log: str) -> str:
    found = _FIRST_ERROR.search(log)
    return (found[0] if found else log.strip().rpartition("\n")[2]).strip()[:500]


def build_failure(command: Command, done: Finished, machine: str, log: str) -> XrunError:
    """Whether the code is at fault, or the machine."""
    if re.search(r"No space left on device|Disk quota exceeded", log):
        return Unavailable(f"the disk of {machine} is full (no space left) and the build could not finish")
    if done.ending.timed_out:
        return Unavailable(f"the build took more than {command.timeout:g} s. Raise the suite's `build_timeout`.")
    if done.ending.code is None or "Killed signal terminated program" in log:
        return Unavailable(
            f"the build on {machine} did not finish: {done.ending if done.ending.code is None else 'it was killed'}"
        )
    return Unbuilt(first_error(log) or f"the build {done.ending}", f"$ {command}\n{log}")


class Build:
    def __init__(
        self,
        session: Session,
        site: Site,
        folder: PurePosixPath,
        cwd: PurePosixPath,
        env: dict[str, str],
        timeout: float,
    ) -> None:
        self._session, self._site, self._machine = session, site, site.builder
        self.folder, self._cwd, self._env, self._timeout = folder, cwd, env, timeout
        self._ledger: dict[str, dict[str, str]] = {}
        self.changed = False
        self._now: dict[str, str] | None = None
        with suppress(ValueError, AttributeError):
            stored = json.loads(self._machine.read(folder / "ledger.json") or b"{}")
            self._ledger = {name: entry for name, entry in stored.items() if isinstance(entry, dict)}

    def generated(self, stem: str, suffix: str, text: bytes) -> tuple[str, dict[str, bytes]]:
        """The path that a generated file will have, and the `writes` of a step that reads it."""
        name = f"{stem}-{digest(text)[:10]}{suffix}"
        return str(self.folder / name), {name: text}

    def make(self, steps: Sequence[Step]) -> list[Made | Unbuilt]:
        outputs = [str(self.folder / (key(step.argv)[:16] + ("" if step.links else ".o"))) for step in steps]
        by_output = dict(zip(outputs, steps, strict=True))
        if self._now is None:  # for all steps at once, since each question to another machine is a round trip
            self._now = self._machine.fingerprints({path for entry in self._ledger.values() for path in entry})
        before = self._now
        stale = [output for output in by_output if not self._is_fresh(output, before)]
        failures = self._run({output: by_output[output] for output in stale}, before) if stale else {}
        return [failures.get(output) or Made(PurePosixPath(output), self._ledger[output][output]) for output in outputs]

    def _is_fresh(self, output: str, now: dict[str, str]) -> bool:
        entry = self._ledger.get(output, {})
        return output in entry and all(now.get(path, _ABSENT) == known for path, known in entry.items())

    def _run(self, steps: dict[str, Step], before: dict[str, str]) -> dict[str, Unbuilt]:
        self.changed, self._now = True, None
        for output in steps:
            self._ledger.pop(output, None)
        self._machine.put(self.folder, {name: text for step in steps.values() for name, text in step.writes.items()})
        began = time.time()
        results = dict(
            zip(steps, self._session.map(lambda output: self._one(output, steps[output]), steps), strict=True)
        )
        made = {output: inputs for output, inputs in results.items() if isinstance(inputs, list)}
        rivals = {output: self._rivals(steps[output], inputs) for output, inputs in made.items()}
        watched = {path for paths in (*made.values(), *rivals.values()) for path in paths}
        inputs_now = self._machine.fingerprints(watched, since=began)
        outputs_now = self._machine.fingerprints(made)
        for output, inputs in made.items():
            if output not in outputs_now:
                raise Unavailable(f"{steps[output].argv[0]} succeeded, but wrote no output")
            # A file that was edited during the build gets no checksum, so that the next run builds again.
            entry = {path: now if (now := inputs_now.get(path, "")) == before.get(path, now) else "" for path in inputs}
            absent = dict.fromkeys(rivals[output] - inputs_now.keys(), _ABSENT)
            self._ledger[output] = absent | entry | {output: outputs_now[output]}
        return {output: failure for output, failure in results.items() if isinstance(failure, Unbuilt)}

    def _rivals(self, step: Step, inputs: list[str]) -> set[str]:
        """Where a new header could hide one that was found through `-I`."""
        folders = [join(self._cwd, word[2:], "") for word in step.argv if word.startswith("-I")]
        folders = [folder.replace("/./", "/") for folder in folders]
        paths = [path.replace("/./", "/") for path in inputs]
        names = {path.removeprefix(folder) for path in paths[1:] for folder in folders if path.startswith(folder)}
        return {join(folder, name) for folder in (*folders, *map(dirname, paths[:1])) for name in names}

    def _one(self, output: str, step: Step) -> list[str] | Unbuilt:
        """The files that it read."""
        listing = ["-Wl,--trace"] if step.links else ["-MD", "-MF", "-", "-MT", "xrun"]
        command = Command([*step.argv, "-o", output, *listing], self._cwd, self._env, self._timeout)
        done = self._machine.run(command)
        if not done.ending.ok:
            failure = build_failure(command, done, self._machine.name, done.stderr.text)
            if isinstance(failure, Unbuilt):
                return failure
            raise failure
        printed = os.fsdecode(done.stdout.data)
        paths = _traced(printed) if step.links else _depended(printed)
        paths = paths or [word for word in step.argv[1:] if word.endswith((".s", ".o"))]
        return [join(self._cwd, path) for path in dict.fromkeys(paths)]

    def save(self) -> None:
        with suppress(XrunError):  # without its ledger, the folder is only built again
            self._machine.put(self.folder, {"ledger.json": json.dumps(self._ledger).encode()})


def _depended(rule: str) -> list[str]:
    words = re.findall(r"(?:\\[ #]|\S)+", rule.partition("xrun:")[2].replace("\\\n", " "))
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words if not word.endswith(":")]


def _traced(trace: str) -> list[str]:
    """Linkers write `file`, `archive(member)`, `(archive)member` or `-lname (file)`."""
    forms = r"(?m)^(?:-l\S+ \((.+)\)|\((.+)\)\S+|(.+?\.a)\([^()]+\)|(.+))$"
    paths = ("".join(groups) for groups in re.findall(forms, trace))
    return [path for path in paths if ": mode " not in path and not path.endswith(".ltrans.o")]


@contextmanager
def building(
    session: Session,
    site: Site,
    purpose: object,
    cwd: PurePosixPath | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> Iterator[Build]:
    """Hold a build folder. Cells that have the same toolchain and `purpose` share it."""
    inherited = [os.environ.get(name) for name in _SEARCH_PATHS] if site.builder.is_local else []
    folder = (
        site.builder.store / key(site.toolchain.identity, purpose, cwd, sorted((env or {}).items()), inherited)[:16]
    )
    with session.locked(site.backend == "docker", folder):
        build = Build(session, site, folder, cwd or folder, {**site.toolchain.env, **(env or {})}, timeout)
        try:
            yield build
        finally:
            if build.changed:
                build.save()


def succeeded(result: Made | Unbuilt) -> Made:
    if isinstance(result, Unbuilt):
        raise result
    return result


def compile_own(session: Session, site: Site, name: str, text: bytes, flags: tuple[str, ...]) -> Made | Unbuilt:
    """One C file of xrun's own, for programs to link. All cells with this toolchain and these flags share it."""
    with building(session, site, (name, flags)) as build:
        source, writes = build.generated(name, ".c", text)
        return build.make([Step((*site.toolchain.cc, *flags, "-c", source), writes=writes)])[0]


def install(session: Session, site: Site, programs: Sequence[Made]) -> list[PurePosixPath]:
    """Give the runner its own copies, while the build folder is still held: another run may build there next."""
    runner, names = site.runner, [f"program-{program.fingerprint}" for program in programs]
    lock, installed = session.once(("installed", runner), lambda: (threading.Lock(), set[str]()))
    with lock:
        new = {name: program.path for name, program in zip(names, programs, strict=True) if name not in installed}
        if new and runner is site.builder:
            runner.chore(_LINK_PAIRS, *(word for name, path in new.items() for word in (path, name)))
        elif new:
            runner.put(runner.work, {name: Path(path) for name, path in new.items()})
        installed.update(new)
    return [runner.work / name for name in names]
