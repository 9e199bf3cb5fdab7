"""One finding under study, and the questions that an experiment can ask about it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from pathlib import PurePosixPath

from xrun.backends.base import setup_for
from xrun.build.steps import compile_own, succeeded
from xrun.errors import Cancelled, XrunError
from xrun.experiments.rerunner import Rerun, Rerunner, is_ok
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import CaseResult, CellResult, Status
from xrun.session import Session
from xrun.suites.plan import Plan
from xrun.toolchains.setup import CellSetup


class Weight(StrEnum):
    """The values of `Trial.outcome`."""

    CONFIRMED = "confirmed"
    SUPPORTS = "supports"
    RULED_OUT = "ruled-out"
    INCONCLUSIVE = "inconclusive"
    NOT_TRIED = "not-tried"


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
    """`build` if it builds the programs in another way, and `run` if it runs the same ones; see `Plan.experiments`."""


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


def with_flags(cell: Cell, *flags: str) -> Cell:
    """Add compiler flags to a cell. Warnings are turned off, since a project's -Werror would make new ones fatal."""
    return replace(cell, extra_flags=tuple(dict.fromkeys((*cell.extra_flags, "-w", *flags))))


def with_env(cell: Cell, **env: str) -> Cell:
    return cell.with_target(env=cell.target.env | env)


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    """A finding, with the means to run its case in changed cells. Experiments receive it as `q`."""

    rerunner: Rerunner
    case: CaseResult
    cell: Cell
    reference_cell: Cell | None
    good_cell: Cell | None
    """A cell in which the case passes. That is the reference cell where possible."""
    batch: Callable[[], Iterable[str]]
    """Returns the cases that are still being studied together with this one. They run in the same jobs."""
    repeat: int = 0
    """Reruns are cached for each value of this, so a copy with another value runs the case again."""

    @property
    def session(self) -> Session:
        return self.rerunner.session

    @property
    def plan(self) -> Plan:
        return self.rerunner.plan

    def run(self, cell: Cell) -> Rerun:
        """Run the case in a cell. Raise `CannotTry` if it does not build or cannot run there."""
        return self.checked(self.rerunner.run_cached(cell, self.case.case, self.batch(), self.repeat))

    def checked(self, rerun: Rerun) -> Rerun:
        if not rerun.ran and rerun.result.status in (Status.ERROR, Status.UNBUILT, Status.SKIPPED):
            if self.session.stop.is_set():
                raise Cancelled("interrupted")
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

    def compile_shim(self, cell: Cell, name: str, source: bytes) -> PurePosixPath:
        """Compile a small C object for an experiment to link in. It gets the cell's -m flags, to match its ABI."""
        abi = tuple(flag for flag in cell.target.flags + cell.profile.flags if flag.startswith("-m"))
        flags = (*abi, "-O1", "-fPIC", "-fno-builtin", "-w")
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
        return self.checked(self.rerunner.run_cached(self.reference_cell, self.case.case, self.batch()))

    @cached_property
    def good(self) -> Rerun | None:
        """The case run again in `good_cell`, if there is one and the case runs to its end there."""
        rerun = self.rerunner.run_cached(self.good_cell, self.case.case, self.batch()) if self.good_cell else None
        return rerun if rerun and rerun.ran else None

    def passes(self, rerun: Rerun, reference: Rerun | None = None) -> bool:
        reference = reference or self.reference
        return rerun.ran and is_ok(self.rerunner.judged(rerun, reference))

    def mismatches(self, rerun: Rerun) -> int:
        return sum(each.mismatched for each in self.rerunner.judged(rerun, self.reference).outputs)

    def fails_alike(self, rerun: Rerun) -> bool:
        return not self.passes(rerun) and self.rerunner.alike(rerun, self.baseline)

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
    def is_numeric(self) -> bool:
        """Whether a rounding difference could cause this finding.

        It can change an output or trip an assertion, but it is not expected to cause a bad memory access.
        """
        return self.case.status is not Status.CRASHED or (self.case.signal == "SIGABRT" and not self.case.buffer)

    @property
    def uses_packages(self) -> bool:
        return bool(suite_in(self.cell, self.plan.suite).packages)

    @property
    def symptom_gone(self) -> str:
        """A phrase for messages which says that the finding has disappeared, such as "the crash goes away"."""
        names = {Status.DIFFERS: "difference", Status.CRASHED: "crash", Status.TIMEOUT: "hang"}
        return f"the {names.get(self.case.status, 'failure')} goes away"
