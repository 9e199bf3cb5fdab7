"""One finding under study, and the questions that an experiment can ask about it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial
from pathlib import PurePosixPath

from xrun import __version__
from xrun.backends.base import setup_for
from xrun.build.steps import compile_own, succeeded
from xrun.build.tree import contents_of
from xrun.cache import key
from xrun.errors import XrunError
from xrun.experiments.notebook import Notebook
from xrun.experiments.rerunner import Rerun, Rerunner, is_ok
from xrun.explain.places import Sources
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import CaseResult, CellResult, Status
from xrun.session import Session
from xrun.suites.plan import Plan
from xrun.toolchains.borrowing import is_test_framework, libraries_among
from xrun.toolchains.setup import CellSetup


class Weight(StrEnum):
    """The values of `Trial.outcome`."""

    CONFIRMED = "confirmed"
    SUPPORTS = "supports"
    RULED_OUT = "ruled-out"
    INCONCLUSIVE = "inconclusive"
    NOT_TRIED = "not-tried"


@dataclass(frozen=True)
class Change:
    """Something that an experiment does to a cell."""

    phrase: str
    """For messages, such as "with -fwrapv"."""
    apply: Callable[["Inquiry", Cell], Cell]
    flags: tuple[str, ...] = ()
    """The compiler's flags, if it only adds flags that single files can have too."""


@dataclass(frozen=True)
class Pair:
    """Two cells whose traces are to be compared. The less they differ in, the less a trace has to tell apart."""

    failing: Cell
    passing: Cell
    against: str
    """Words for the passing cell, such as "on x86_64/debug"."""
    needs_optimiser: bool = False
    is_dispatch: bool = False
    """Whether the two are meant to take different paths, so that the branch which chooses one is not at fault."""
    varies: bool = False
    """Whether they are the same cell, whose result varies from run to run."""


@dataclass(frozen=True)
class Evidence:
    """What an experiment found."""

    weight: Weight
    detail: str
    cause: str = ""
    """The cause that it points to, if that is not the experiment's own."""
    source: str = ""
    cure: tuple[str, ...] = ()
    """Flags that make the failing cell pass."""
    function: str = ""
    pair: Pair | None = None
    """The cells that a trace should compare, if the experiment has better ones than the run's own."""
    partial: Change | None = None
    """A change that altered the result without curing it. The experiments that follow keep it."""
    is_vague: bool = False
    """Whether it may only be a sign of undefined behaviour, as an optimisation is. A tool's report outranks it."""


class CannotTry(XrunError):
    """The experiment cannot be done, as when the changed cell does not build. That says nothing about the cause."""


@dataclass(frozen=True)
class Experiment:
    """A row of the table of experiments. `test` looks for `cause`, and runs only for findings to which it `applies`."""

    name: str
    cause: str
    applies: Callable[["Inquiry"], object]
    test: Callable[["Inquiry"], Evidence]
    decisive: bool = False
    """Whether a negative result excludes the cause. If not, it tests only one of the ways in which the cause arises."""
    changes: str = "build"
    """`build` if it builds the programs in another way, and `run` if it runs the same ones."""
    despite_variation: bool = False
    """Whether it can be trusted for a case whose result varies from run to run."""


def allowing_for_packages(q: "Inquiry", evidence: Evidence) -> Evidence:
    """Weaken "ruled out" to "inconclusive" if the suite uses packaged libraries.

    An experiment that works by rebuilding cannot rule anything out in a library that it does not rebuild.
    """
    if evidence.weight is Weight.RULED_OUT and q.uses_packages:
        detail = "nothing shows in the suite's own code, but flags do not reach a packaged library"
        return Evidence(Weight.INCONCLUSIVE, detail)
    return evidence


def in_own_code(test: Callable[["Inquiry"], Evidence]) -> Callable[["Inquiry"], Evidence]:
    """Wrap an experiment that only affects the suite's own code, so that its result allows for packaged libraries."""
    return lambda q: allowing_for_packages(q, test(q))


def at_crash(q: "Inquiry", evidence: Evidence) -> Evidence:
    """Give evidence the place of the backtrace's first frame in the project, if there is one."""
    for frame in q.sources.own_frames(q.case.backtrace)[:1]:
        return replace(evidence, source=f"{frame.file}:{frame.line}", function=frame.function)
    return evidence


def with_flags(cell: Cell, *flags: str) -> Cell:
    """Add compiler flags to a cell. Warnings are turned off, since a project's -Werror would make new ones fatal."""
    return replace(cell, extra_flags=tuple(dict.fromkeys((*cell.extra_flags, "-w", *flags))))


def with_env(cell: Cell, **env: str) -> Cell:
    """Give the cell's cases further variables. The build does not get them, and so is not done again."""
    return replace(cell, extra_env=tuple((dict(cell.extra_env) | env).items()))


def adding(*flags: str) -> Change:
    return Change(f"with {' '.join(flags)}", lambda _, cell: with_flags(cell, *flags), flags)


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """A finding, with the means to run its case in changed cells. Experiments receive it as `q`."""

    rerunner: Rerunner
    case: CaseResult
    cell: Cell
    reference_cell: Cell | None
    good_cell: Cell | None
    """A cell in which the case passes. That is the reference cell where possible."""
    passing_cells: tuple[Cell, ...]
    """All the run's cells in which it passed, with those most like the failing cell first."""
    run_name: str
    """Tells this run from any other."""
    batch: Callable[[], Iterable[str]]
    """Returns the cases that are still being studied together with this one. They run in the same jobs."""
    repeat: int = 0
    """Reruns are cached for each value of this, so a copy with another value runs the case again."""
    settled: tuple[Change, ...] = ()
    """Changes that every cell gets. Each has removed one difference, so that a further cause can show."""
    varies: bool = False
    """Whether the case's result varies from run to run."""

    @property
    def session(self) -> Session:
        return self.rerunner.session

    @property
    def plan(self) -> Plan:
        return self.rerunner.plan

    def run(self, cell: Cell) -> Rerun:
        """Run the case in a cell. Raise `CannotTry` if it does not build or cannot run there."""
        return self.checked(self._rerun(cell, self.repeat))

    def run_alone(self, cell: Cell) -> Rerun:
        """Like `run`, but the case really runs, and no other does. This is for runs that leave files to be read."""
        return self.checked(self.rerunner.run_uncached(self.with_settled(cell), [self.case.case])[self.case.case])

    def _rerun(self, cell: Cell, repeat: int) -> Rerun:
        cell = self.with_settled(cell)
        run = partial(self.rerunner.run_cached, cell, self.case.case, self.batch(), repeat)
        is_experiment = cell not in (self.cell, self.reference_cell, self.good_cell)
        return self.notebook.kept_rerun(repeat, cell, run) if is_experiment else run()

    def with_settled(self, cell: Cell) -> Cell:
        for change in self.settled:
            cell = change.apply(self, cell)
        return cell

    @property
    def notebook(self) -> Notebook:
        return self.session.once_for((self.rerunner, self.case.key), _notebook_of, self)

    @property
    def sources(self) -> Sources:
        return Sources(self.session, self.plan.tree)

    def affordable_runs(self, most: int, *, seconds: float) -> int:
        """How many runs of the case fit into this time: at least 3, and at most `most`."""
        took = self.rerunner.run_cached(self.cell, self.case.case, self.batch(), 1).took
        return max(3, min(most, int(seconds / max(took, 0.01))))

    def checked(self, rerun: Rerun) -> Rerun:
        if not rerun.ran and rerun.result.status in (Status.ERROR, Status.UNBUILT, Status.SKIPPED):
            self.session.check()
            prefix = "it does not build: " if rerun.result.status is Status.UNBUILT else ""
            raise CannotTry(f"{rerun.cell.target_name}: {prefix}{rerun.result.message}")
        return rerun

    def attempt(self, cell: Cell) -> Rerun | None:
        """Like `run`, but return None in place of raising `CannotTry`."""
        try:
            return self.run(cell)
        except CannotTry:
            return None

    def setup(self, cell: Cell) -> CellSetup:
        return setup_for(self.session, cell, self.plan.needs(cell))

    def abi_flags(self, cell: Cell) -> tuple[str, ...]:
        return tuple(flag for flag in cell.target.flags + cell.profile.flags if flag.startswith("-m"))

    def compile_shim(self, cell: Cell, name: str, source: bytes) -> PurePosixPath:
        """Compile a small C object for an experiment to link in. It gets the cell's -m flags, to match its ABI."""
        flags = (*self.abi_flags(cell), "-O1", "-fPIC", "-fno-builtin", "-w")
        return succeeded(compile_own(self.session, self.setup(cell), name, source, flags)).path

    @cached_property
    def baseline(self) -> Rerun:
        """The case run again in the failing cell, without an experiment's changes."""
        return self.run(self.cell)

    @property
    def facts(self) -> CellResult:
        return self.baseline.facts

    @cached_property
    def reference(self) -> Rerun | None:
        if self.reference_cell is None:
            return None
        return self.checked(self._rerun(self.reference_cell, 0))

    @cached_property
    def good(self) -> Rerun | None:
        """The case run again in `good_cell`, if there is one and the case runs to its end there."""
        rerun = self._rerun(self.good_cell, 0) if self.good_cell else None
        return rerun if rerun and rerun.ran else None

    def passes(self, rerun: Rerun, reference: Rerun | None = None) -> bool:
        reference = reference or self.reference
        return rerun.ran and is_ok(self.rerunner.judged(rerun, reference))

    def mismatches(self, rerun: Rerun) -> int:
        return sum(each.mismatched for each in self.rerunner.judged(rerun, self.reference).outputs)

    def fails_alike(self, rerun: Rerun) -> bool:
        return not self.passes(rerun) and self.rerunner.alike(rerun, self.baseline)

    def is_unchanged(self, rerun: Rerun, original: Rerun) -> bool:
        """Whether a rerun had the very same programs and environment as the original, and so can prove nothing."""
        suite, before = self.plan.suite, original.programs
        environments = [each.cell.run_env(suite_in(each.cell, suite)) for each in (rerun, original)]
        same_programs = bool(rerun.programs) and all(before.get(name) == each for name, each in rerun.programs.items())
        return same_programs and environments[0] == environments[1] and rerun.cell.target == original.cell.target

    def uses(self, facility: str) -> bool:
        """Whether the failing cell's programs use a facility, such as `threads`; see `xrun.suites.programs`."""
        return any(facility in each.facilities for each in self.baseline.programs.values())

    def depends_on_layout(self) -> bool:
        """Whether the result changes with flags that only move things around on the stack.

        They cannot change what a correct program computes. This is the control for experiments that could make a case
        pass by chance.
        """
        rerun = self.attempt(with_flags(self.cell, "-fstack-protector-all", "-fno-omit-frame-pointer"))
        return rerun is not None and not self.rerunner.alike(rerun, self.baseline)

    def differs_in(self, fact: str) -> bool:
        """Whether a probed fact may be the cause: it is different in the passing cell, or there is no passing cell."""
        return self.good is None or self.good.facts.trait(fact) != self.facts.trait(fact)

    def suspects(self, *causes: str) -> bool:
        """Whether a pattern in the mismatched values points to one of these causes."""
        return any(each.cause in causes and each.basis == "values" for each in self.case.suspected)

    @property
    def can_instrument(self) -> bool:
        """Whether the code under test can be built again by a C compiler, with a trace or with warnings."""
        return not self.plan.studied.why_not_rebuilt and not self.cell.is_vulkan

    @property
    def is_numeric(self) -> bool:
        """Whether a rounding difference could cause this finding.

        It can change an output or trip an assertion, but it is not expected to cause a bad memory access.
        """
        return self.case.status is not Status.CRASHED or (self.case.signal == "SIGABRT" and not self.case.buffer)

    @property
    def uses_packages(self) -> bool:
        """Whether the suite has packages with compiled code. Headers and test frameworks do not count."""
        setup = self.setup(self.cell)
        return self.session.once_for(setup, _has_compiled_code, setup, suite_in(self.cell, self.plan.suite).packages)

    @property
    def symptom_gone(self) -> str:
        """A phrase for messages which says that the finding has disappeared, such as "the crash goes away"."""
        names = {Status.DIFFERS: "difference", Status.CRASHED: "crash", Status.TIMEOUT: "hang"}
        return f"the {names.get(self.case.status, 'failure')} goes away"


def _notebook_of(q: Inquiry) -> Notebook:
    """The programs' digests stand for whatever the build reads from outside the project."""
    first = q.rerunner.run_cached(q.cell, q.case.case, q.batch())
    programs = sorted((name, each.digest) for name, each in first.programs.items())
    sources = sorted(contents_of(q.session, q.plan.tree).items())
    tools = (__version__, first.facts.compiler, first.facts.emulator)
    return Notebook(q.session, key(q.run_name, q.case.key, sources, programs, tools, first.outputs))


def _has_compiled_code(setup: CellSetup, packages: tuple[str, ...]) -> bool:
    if not setup.libraries:
        return False
    # A package such as libblas3 has nothing to link with, and is loaded at run time.
    if any(name.startswith("lib") and not name.partition("=")[0].endswith("-dev") for name in packages):
        return True
    files = setup.builder.run_script('ls "$@" 2>/dev/null; :', *setup.libraries.folders).split()
    return not all(map(is_test_framework, libraries_among(files)))
