"""Compiles and links with xrun's own commands. Steps that are up to date by the rule in `freshness` are skipped."""

import os
import re
import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path, PurePosixPath
from posixpath import join

from xrun.build.activity import Activity
from xrun.build.calls import NAMED_INPUTS
from xrun.build.eviction import mark_used
from xrun.build.freshness import Record, RecordedStep
from xrun.build.reporting import BuildReporter
from xrun.build.tracing import Tracer, circumstances, read_trace, tracer_on
from xrun.cache import digest, key
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.machines.base import Command, Finished
from xrun.session import Session
from xrun.toolchains.linking import TRACE
from xrun.toolchains.setup import CellSetup

_TEMPORARY_OBJECT = re.compile(r"/cc\w{6}[.\w]*\.o$")
"""Matches the lines of a linker's trace that name what GCC has compiled on the way."""
_LINK_PAIRS = 'while [ $# != 0 ]; do ln -f "$1" "$2" 2>/dev/null || cp "$1" "$2" || exit; shift 2; done'
_FIRST_ERROR = re.compile(
    r"(?im)^(?!.*\bwarning: |.*\(ignored\)$).*("
    r"(?<![-\w/])error\b[:\[ ]|undefined reference|multiple definition|cannot find|attempted static|^\w+Error: "
    r"|\*\*\* (?!Waiting)"  # how make says why it stops
    r"|(not found|No such file or directory)(?=\n.*Error 127$|\s*\Z)"  # a command is missing, and that ends the build
    r").*$"
)


@dataclass(frozen=True)
class Step:
    argv: tuple[str, ...]
    """The compiler's command line without `-o`, because `Build` chooses the name of the output."""
    links: bool = False
    writes: Mapping[str, bytes] = field(default_factory=dict)
    """Generated files that the step reads, by name. They are written into the build folder before it runs."""
    own_folder: str = ""
    """A folder for further outputs, such as Fortran's modules. It is emptied before the step runs."""
    is_c_compiler: bool = True
    """Whether the command takes the options of the toolchain's C compiler."""


@dataclass(frozen=True)
class Made:
    """The output file of a step, with a digest of its content."""

    path: PurePosixPath
    fingerprint: str


def first_error(log: str) -> str:
    found = _FIRST_ERROR.search(log)
    return (found[0] if found else log.strip().rpartition("\n")[2]).strip()[:500]


def build_failure(command: Command, done: Finished, machine: str, log: str) -> XrunError:
    """The error for a failed build: `Unbuilt` if the code is at fault, and `Unavailable` if the machine is."""
    if re.search(r"No space left on device|Disk quota exceeded", log):
        return Unavailable(f"the disk of {machine} is full (no space left) and the build could not finish")
    if done.ending.timed_out:
        return Unavailable(f"the build took more than {command.timeout:g} s. Raise the suite's `build_timeout`.")
    if done.ending.code is None:
        return Unavailable(f"the build on {machine} did not finish: {done.ending}")
    if "Killed signal terminated program" in log:
        return Unavailable(f"the build on {machine} did not finish: it was killed")
    return Unbuilt(first_error(log) or f"the build {done.ending}", f"$ {command}\n{log}")


class Build:
    """A locked build folder in which steps can be run. `building` makes one."""

    def __init__(self, session: Session, setup: CellSetup, folder: PurePosixPath, template: Command) -> None:
        """`template` has the working folder, the environment and the timeout for every step."""
        self._session, self._setup, self._machine = session, setup, setup.builder
        self.folder, self._template = folder, template
        mark_used(session, self._machine, folder)
        self.record = Record(session, self._machine, folder)
        self.used: dict[str, RecordedStep] = {}
        """The requested steps that succeeded, in this run or an earlier one. A link's `remarks` hold its trace."""
        self.changed = False
        self.reporter: BuildReporter | None = None
        self._circumstances = circumstances(session, self._machine, template.env)
        self._untraced = f"{self._circumstances} {session.id}"
        """The circumstances of a step that could not be traced. It counts as up to date only until this run ends."""

    def generated(self, stem: str, suffix: str, text: bytes) -> tuple[str, dict[str, bytes]]:
        """The path that a generated file will have, and the `writes` of a step that reads it."""
        name = f"{stem}-{digest(text)[:10]}{suffix}"
        return str(self.folder / name), {name: text}

    def make(self, steps: Sequence[Step]) -> list[Made | Unbuilt]:
        """Run the steps that are not up to date, and return the output or the error of every step."""
        outputs = [str(self.folder / (key(step.argv)[:16] + ("" if step.links else ".o"))) for step in steps]
        by_output, entries = dict(zip(outputs, steps, strict=True)), self.record.entries
        outdated = self.record.outdated([self._circumstances, self._untraced], entries.keys() & by_output.keys())
        due = {output: step for output, step in by_output.items() if output in outdated or output not in entries}
        failures = self._run(due) if due else {}
        if self.reporter and by_output and not due and not self.reporter.log:
            self.reporter.log.append("Steps that are up to date are not run again, and are not listed here.\n")
        self.used |= {output: entries[output] for output in by_output.keys() - failures.keys()}
        return [failures.get(output) or Made(PurePosixPath(output), self._fingerprint(output)) for output in outputs]

    def stable_copy(self, made: Made) -> Made:
        """Give an object a second name that is derived from its content.

        That name is safe to use without the lock, even while another run builds the object again.
        """
        path, outputs = self.folder / f"{made.fingerprint}.o", self.record.entries[str(made.path)].made
        if str(path) not in dict(outputs):
            self._machine.run_script(_LINK_PAIRS, made.path, path)
            outputs.append((str(path), dict(outputs)[str(made.path)]))
            self.changed = True
        return replace(made, path=path)

    def _fingerprint(self, output: str) -> str:
        return dict(self.record.entries[output].made)[output].partition(" ")[0]

    def _run(self, steps: dict[str, Step]) -> dict[str, Unbuilt]:
        record, tracer = self.record, tracer_on(self._session, self._machine)
        self.changed = True
        mark_used(self._session, self._machine, self.folder, grown=True)
        for output in steps:
            record.entries.pop(output, None)
        self._machine.remove(*map(PurePosixPath, steps))
        self._machine.put(self.folder, {name: text for step in steps.values() for name, text in step.writes.items()})
        began = record.survey.now()
        started = count(1)

        def run_step(output: str) -> tuple[Activity, list[str]] | Unbuilt:
            if self.reporter:
                self.reporter.step(next(started), len(steps), "linking" if steps[output].links else "compiling")
            return self._run_step(output, steps[output], tracer)

        ran = self._session.map(run_step, steps)
        results = dict(zip(steps, ran, strict=True))
        made = {output: result for output, result in results.items() if isinstance(result, tuple)}
        activities = {output: activity for output, (activity, _) in made.items()}
        record.note(activities, self._circumstances if tracer else self._untraced, began)
        for output, (_, linked) in made.items():
            if output not in dict(record.entries[output].made):
                del record.entries[output]
                raise Unavailable(f"{steps[output].argv[0]} succeeded, but wrote no output")
            record.entries[output].remarks = linked
        return {output: failure for output, failure in results.items() if isinstance(failure, Unbuilt)}

    def _run_step(self, output: str, step: Step, tracer: Tracer | None) -> tuple[Activity, list[str]] | Unbuilt:
        """Run one step. Return its file accesses and the files that it linked, or the error if the code is at fault."""
        toolchain = self._setup.toolchain
        options = ([TRACE] if toolchain.traces_links else []) if step.links else toolchain.family.wrapper_flags
        if step.own_folder or not step.is_c_compiler:
            options = []  # they are only for C and C++
        if step.own_folder:
            self._machine.run_script('rm -rf "$1" && mkdir "$1"', step.own_folder)
        command = replace(self._template, argv=[*step.argv, "-o", output, *options])
        log = self._machine.work / self._session.unique("trace")
        done = self._machine.run(replace(command, argv=tracer.around(command.argv, log)) if tracer else command)
        if self.reporter:
            self.reporter.add(shlex.join(command.argv), done.stderr.text)
        if not done.ending.ok:
            failure = build_failure(command, done, self._machine.name, done.stderr.text)
            if isinstance(failure, Unbuilt):
                return failure
            raise failure
        if tracer:
            activity = read_trace(self._machine, log).whole(str(command.cwd))
            activity.failed |= not activity.written  # the trace was lost
        else:
            named = {join(str(command.cwd), word) for word in step.argv[1:] if re.fullmatch(r"[^-].*\.\w+", word)}
            # Without a trace, the step depends on the arguments that look like file names. They are listed as `missed`,
            # because a `found` path that does not exist would count as changed during the build.
            activity = Activity(missed=named)
        activity.written.add(output)
        trace = os.fsdecode(done.stdout.data)
        if step.links and not toolchain.traces_links:
            trace = self._machine.run_script(NAMED_INPUTS, *step.argv, cwd=command.cwd, env=command.env)
        lines = dict.fromkeys(trace.splitlines() if step.links else ())
        return activity, [line for line in lines if not _TEMPORARY_OBJECT.search(line)]


@contextmanager
def building(
    session: Session,
    setup: CellSetup,
    purpose: object,
    cwd: PurePosixPath | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> Iterator[Build]:
    """Lock a build folder, and yield a `Build` for it. Cells with the same toolchain and `purpose` share the folder."""
    env = {**setup.toolchain.build_env, **(env or {})}
    folder = setup.builder.store / key(setup.toolchain.identity, purpose, cwd, sorted(env.items()))[:16]
    with session.locked(not setup.builder.is_local, folder):
        build = Build(session, setup, folder, Command([], cwd or folder, env, timeout))
        try:
            yield build
        finally:
            if build.changed:
                build.record.save()


def succeeded(result: Made | Unbuilt) -> Made:
    if isinstance(result, Unbuilt):
        raise result
    return result


def compile_own(session: Session, setup: CellSetup, name: str, text: bytes, flags: tuple[str, ...]) -> Made | Unbuilt:
    """Compile one of xrun's own C files to an object. All cells with this toolchain and these flags share it."""
    with building(session, setup, (name, flags)) as build:
        source, writes = build.generated(name, ".c", text)
        (made,) = build.make([Step((*setup.toolchain.cc, *flags, "-c", source), writes=writes)])
        return build.stable_copy(made) if isinstance(made, Made) else made


def link_own(session: Session, setup: CellSetup, name: str, text: bytes, *flags: str) -> PurePosixPath:
    """Build one of xrun's own C files into a program or a library, and return its path on the machine that runs it."""
    with building(session, setup, (name, flags)) as build:
        source, writes = build.generated(name, ".c", text)
        (made,) = build.make([Step((*setup.toolchain.cc, source, *flags), links=True, writes=writes)])
        return install(session, setup, [succeeded(made)])[0]


def install(session: Session, setup: CellSetup, programs: Sequence[Made]) -> list[PurePosixPath]:
    """Copy programs to the machine that runs them, and return their paths there.

    Call this while the build folder is still locked, because another run may build there next.
    """
    runner, names = setup.runner, [f"program-{program.fingerprint}" for program in programs]
    installed = session.once_for(("installed", runner), set[str])
    with session.once_for(("installing", runner), threading.Lock):
        new = {name: program.path for name, program in zip(names, programs, strict=True) if name not in installed}
        if new and runner is setup.builder:
            runner.run_script(_LINK_PAIRS, *(word for name, path in new.items() for word in (path, name)))
        elif new:
            runner.put(runner.work, {name: Path(path) for name, path in new.items()})
        installed.update(new)
    return [runner.work / name for name in names]
