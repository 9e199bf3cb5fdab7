"""A job, which is one suite in one cell, and the values that pass in and out of it."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Generic

from typing_extensions import TypeVar

from xrun.build.flags import flags_of
from xrun.build.probing import emulator_lines
from xrun.build.reporting import BuildReporter
from xrun.errors import Mistake, Unbuilt, XrunError
from xrun.globs import is_part_of, matches_case, may_match_inside
from xrun.machines.base import Command, Deadline, Ending, Machine, Sink
from xrun.matrix.cells import DEFAULT_MEMORY, Cell
from xrun.matrix.model import Suite
from xrun.platforms.launcher import Launcher
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, RaisedWarning, Status
from xrun.session import Session
from xrun.suites.endings import sanitizer_report, without_notices
from xrun.suites.exits import ProgramExit
from xrun.suites.programs import Program, described
from xrun.tolerance import Tolerance
from xrun.toolchains.setup import CellSetup
from xrun.warning_kinds import WarningKind

if TYPE_CHECKING:
    from xrun.suites.plan import Plan

S = TypeVar("S", bound=Suite, default=Suite, covariant=True)
"""The settings of one kind of suite."""

PRINTED_LIMIT = 8192
"""The most bytes that are kept of what one case prints."""


@dataclass(slots=True)
class Asserted:
    """What is known of values that a test passed to an assertion."""

    tolerance: Tolerance
    """The assertion's own."""
    calls: int
    """How often it was made. With more than one, the output's first axis counts them."""
    varies: bool = False
    """Whether a second run in the same cell gave other values."""


@dataclass(frozen=True, slots=True)
class Output:
    """What a case produced. The bytes, little-endian and in C order, are in the spool under `digest`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    digest: str
    unwritten: str = ""
    """If the case left some elements unwritten, the digest of an array that has one flag for each element."""
    damage: str = ""
    """Why the output cannot be read, as when a file is cut off. It is empty for a sound output."""
    exact: bool = False
    """True if no tolerance applies, because the elements are truth values or bytes of unknown meaning."""
    ignored: str = ""
    """What the suite's `ignore` patterns removed from the text, if that was "everything" or "every number"."""
    asserted: Asserted | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Cure:
    """A key of the suite, and the value that it needs."""

    key: str
    value: object


@dataclass(slots=True)
class Observation:
    """What was seen when a case ran. If it `ran` to its end, its status is decided later, from its outputs."""

    result: CaseResult
    ran: bool = False
    outputs: tuple[Output, ...] = ()
    log: str = ""
    said: str = ""
    """For a failure, the text that says what failed, if that is not `result.printed`."""
    unprinted: str = ""
    """For a failure, what else shows how it failed: the text of the files that it names, or digests of its arrays."""
    failed_check: str = ""
    """Why the case fails even if its numbers are right, such as a FileCheck pattern that did not match."""
    program: str = ""
    """For a failure, the target's program, if the case started one directly."""
    command: str = ""
    """For a failure, the arguments of the case's command and of the programs that it started."""
    cure: Cure | None = None
    """For a failure of the set-up, the change to the matrix that brings what is missing."""
    exits: tuple[ProgramExit, ...] = ()
    """How each program ended that the case's script started."""
    is_silent: bool = False
    """Whether it printed nothing and left no file, so that its exit status is plainly the whole test."""
    is_meant_to_skip: bool = False
    """Whether it is skipped since the project has declared it to be for other builds than this cell's."""
    mistake: bool = False
    """Whether the case could not run because of a mistake in the suite, such as in a kernel's description."""
    shared_process: bool = False
    """Whether other cases ran before it in its process."""


@dataclass(frozen=True, kw_only=True)
class Job:
    cell: Cell
    plan: "Plan"
    globs: tuple[str, ...] = ()
    only: frozenset[str] | None = None
    as_reference: bool = False
    isolate: bool = False
    """Whether each case gets a process of its own."""
    only_lists: bool = False
    """Whether to build and run nothing, and record each case as skipped, just to learn which cases there are."""
    runs_again: bool = False
    """Whether the same build is likely to be asked for again in this session, and so is worth keeping."""
    describes_programs: bool = False
    """Whether to fill in `JobResult.programs`."""
    debugger: str = ""
    """How to run the cases under GDB: `backtrace` or `interactive`. It is empty for an ordinary run."""

    @property
    def name(self) -> str:
        return f"{self.cell.name} {self.plan.name}"

    def cases(self) -> list[str] | None:
        """The names of the cases that it can be asked for, if they are known before the build."""
        return self.plan.cases(self.cell)

    def result(self, case: str, status: Status = Status.REFERENCE, message: str = "") -> CaseResult:
        result = CaseResult(cell=self.cell.name, suite=self.plan.name, case=case, status=status, message=message)
        if case != WHOLE_SUITE:
            result.kernel, result.shader = self.plan.stated.group(case), self.plan.placed.is_on_device(case)
        return result

    def stopped_by(self, case: str, error: XrunError) -> Observation:
        """The observation of a case that could not run because of an error."""
        status, log = (Status.UNBUILT, error.log) if isinstance(error, Unbuilt) else (Status.ERROR, "")
        return Observation(self.result(case, status, str(error)), log=log, mistake=isinstance(error, Mistake))

    def wants(self, case: str, parent: str = "") -> bool:
        """Whether a case is selected. For a sub-test, `parent` is its test."""
        is_listed = self.only is None or case in self.only or parent in self.only
        return (
            is_listed
            and (not self.globs or matches_case(case, self.globs, parent))
            and self.plan.placed.runs(self, case)
        )

    def may_want(self, test: str) -> bool:
        """Whether a case is selected, or may turn out to have a sub-test that is."""
        if self.wants(test) or not self.plan.has_sub_tests:
            return self.wants(test)
        is_listed = self.only is None or any(f"{name}/".startswith(f"{test}/") for name in self.only)
        return is_listed and (not self.globs or self._globs_reach_into(test))

    def _globs_reach_into(self, test: str) -> bool:
        return matches_case(test, self.globs) or any(may_match_inside(test, glob) for glob in self.globs)


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Callbacks for watching or changing a job. They work only for a job that runs in this process."""

    before_command: Callable[[Command], None] = lambda _: None
    after_case: Callable[[CaseResult], None] = lambda _: None
    change_setup: Callable[[CellSetup], CellSetup] = lambda setup: setup
    """Is called after the probe, and returns the setup that the suite is built and run with."""


@dataclass
class JobResult:
    """What a job has found out, before any of it is compared with another cell."""

    facts: CellResult
    observations: dict[str, Observation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    raised: list[RaisedWarning] = field(default_factory=list)
    compiled: dict[str, str] = field(default_factory=dict)
    """A digest of each of the user's files that the build read, by its path from the tree's root."""
    log: list[str] = field(default_factory=list)
    """Each command of the build, with its output."""
    built: list[str] = field(default_factory=list)
    """What the build tool was asked for, if that was less than the whole project. A bundle asks for the same."""
    listed: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """If the job only lists: each test with its program's name and its labels.

    A program that names its tests only once it is built counts as one test.
    """
    declared: list[str] = field(default_factory=list)
    """The requirements that a Python project's built wheel declares, with those of its extras."""
    software: dict[str, str] = field(default_factory=dict)
    """The versions of what the cases ran with, such as Python and its packages."""
    programs: dict[str, Program] = field(default_factory=dict)
    """The programs and shared libraries that the build made, by names that do not depend on its flags."""

    def observation_of(self, case: str) -> Observation | None:
        """The observation that answers for a case: its own, its worst sub-test's, or that of what it is part of."""
        if found := self.observations.get(case):
            return found
        if parts := [each for each in self.observations.values() if each.result.parent == case]:
            worst = max(parts, key=lambda each: (each.result.needs_attention, each.ran))
            return replace(worst, result=replace(worst.result, case=case, parent=""), outputs=())
        split = {each.result.parent for each in self.observations.values()}
        for name, each in self.observations.items():
            if is_part_of(case, name) and not each.ran and (name not in split or each.result.needs_attention):
                return each
        return self.observations.get(WHOLE_SUITE)


@dataclass(kw_only=True)
class JobContext(JobResult, Generic[S]):
    """A job under way: its result so far, and all that a plan needs in order to run it."""

    session: Session
    job: Job
    suite: S
    """The suite's settings, with the overrides that match this cell applied."""
    setup: CellSetup
    launcher: Launcher
    """The setup's launcher, or one that starts programs under GDB."""
    hooks: Hooks = field(default_factory=Hooks)
    under_way: dict[Hashable, tuple[str, float]] = field(default_factory=dict)
    """The test that each process is running, and when that test began."""

    @cached_property
    def _emulator_lines(self) -> tuple[str, ...]:
        return emulator_lines(self.session, replace(self.job.cell, extra_env=()), self.setup)

    def own_output(self, text: str) -> str:
        """Return what a program printed, without the lines that its emulator added."""
        return without_notices(text, self._emulator_lines)

    @cached_property
    def _has_sanitizer(self) -> bool:
        flags = flags_of(self.job.cell, self.setup, self.suite)
        return any(flag.startswith("-fsanitize=") for flag in flags.of_any_language)

    def fail_on_sanitizer_report(self, observation: Observation, printed: str) -> None:
        """Fail the case if one of the cell's sanitizers reported an error, even if the program went on and exited 0."""
        if observation.ran and self._has_sanitizer and (report := sanitizer_report(printed)):
            observation.ran, observation.outputs = False, ()
            observation.result.status, observation.result.message = Status.FAILED, report

    def note_programs(self, machine: Machine, paths: Mapping[str, PurePosixPath], folder: PurePosixPath) -> None:
        """Describe the files that a build made in `folder`, if the job asks for that."""
        if self.job.describes_programs:
            for name, path in paths.items():
                build = (machine, path, self.job.cell.extra_for)
                self.programs[name] = self.session.once_for(
                    build, described, machine, self.job.cell.platform, path, folder
                )

    @property
    def memory_limit(self) -> int:
        return int(self.suite.memory or DEFAULT_MEMORY)

    def pending(self, case: str) -> bool:
        """Whether a case still has to run. After a lost connection, the cases that had finished are not run again."""
        return self.job.wants(case) and case not in self.observations

    def pending_tests(self, names: Iterable[str]) -> list[str]:
        """Those tests that have yet to run, as a whole or for some of their sub-tests."""
        done = {each.result.parent or name for name, each in self.observations.items()}
        return [name for name in names if name not in done and self.job.may_want(name)]

    @property
    def reporter(self) -> BuildReporter:
        return BuildReporter(self.session.listener, self.job.name, self.log)

    def doing(self, text: str) -> None:
        self.session.listener.doing(self.job.name, text)

    def running(self, process: Hashable, test: str | None) -> None:
        """Say that a process has begun a test, or with None that it has ended its last. `process` is any key."""
        if ended := self.under_way.pop(process, None):
            self.session.listener.doing(f"{self.job.name}: {ended[0]}", None)
        if test is not None:
            self.under_way[process] = test, time.monotonic()
            self.session.listener.doing(f"{self.job.name}: {test}", "running")

    def warning(self, kind: WarningKind, message: str, remedy: str = "", about: Iterable[str] = ()) -> RaisedWarning:
        """Make a gap or some advice for this job's suite. One about a case belongs in that result's `raised`.

        A message that has line numbers, counts or only some of the names needs `about`; see `RaisedWarning`.
        """
        return RaisedWarning(kind=kind, message=message, remedy=remedy, suite=self.job.plan.name, about=tuple(about))

    def warn(self, kind: WarningKind, message: str, remedy: str = "", about: Iterable[str] = ()) -> None:
        """Record a gap or some advice about the suite as a whole in this cell."""
        self.raised.append(self.warning(kind, message, remedy, about))

    def result(self, case: str, status: Status = Status.REFERENCE, message: str = "") -> CaseResult:
        return self.job.result(case, status, message)

    def record(self, observation: Observation) -> None:
        self.observations[observation.result.case] = observation
        self.hooks.after_case(observation.result)

    def skip(self, cases: Iterable[str], reason: str = "") -> None:
        for case in cases:
            self.record(Observation(self.result(case, Status.SKIPPED, reason)))

    def record_error(self, cases: Iterable[str], error: XrunError) -> None:
        for case in cases:
            self.record(self.job.stopped_by(case, error))

    def execute(
        self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline | None = None, *, announces: bool = True
    ) -> Ending:
        """Run a case's command, under the memory limit. With `announces`, the hook `before_command` learns of it."""
        if announces:
            self.hooks.before_command(command)
        return self.setup.runner.stream(replace(command, memory=self.memory_limit), stdout, stderr, deadline)
