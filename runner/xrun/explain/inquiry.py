"""One finding under study, and the questions that an experiment can ask about it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from xrun.backends.base import setup_for
from xrun.errors import Cancelled, XrunError
from xrun.experiments.rerunner import Rerun, Rerunner, is_fine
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
    weight: Weight
    detail: str
    cause: str = ""
    """In place of the experiment's own."""
    source: str = ""
    cure: tuple[str, ...] = ()
    """Flags that make the failing cell pass."""


class CannotTry(XrunError):
    """The changed cell does not build or run, which says nothing of the cause."""


@dataclass(frozen=True)
class Experiment:
    name: str
    cause: str
    applies: Callable[["Inquiry"], object]
    test: Callable[["Inquiry"], Evidence]
    decisive: bool = False
    """Whether its cause is out of the question once it has failed. Others test only one way to that cause."""
    changes: str = "build"
    """`build` if it builds the programs in another way, and `run` if it runs the same ones; see `Plan.experiments`."""


def within_reach(q: "Inquiry", evidence: Evidence) -> Evidence:
    """An experiment that works by rebuilding can rule nothing out in a library that comes as a package."""
    if evidence.weight is Weight.RULED_OUT and q.uses_packages:
        detail = "nothing shows in the suite's own code, but flags do not reach a packaged library"
        return Evidence(Weight.INCONCLUSIVE, detail)
    return evidence


def in_own_code(test: Callable[["Inquiry"], Evidence]) -> Callable[["Inquiry"], Evidence]:
    return lambda q: within_reach(q, test(q))


def with_flags(cell: Cell, *flags: str) -> Cell:
    """Warnings are off, since a project's -Werror would refuse the new ones."""
    return replace(cell, extra_flags=tuple(dict.fromkeys((*cell.extra_flags, "-w", *flags))))


def with_env(cell: Cell, **env: str) -> Cell:
    return cell.with_target(env=cell.target.env | env)


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    rerunner: Rerunner
    case: CaseResult
    cell: Cell
    reference_cell: Cell | None
    good_cell: Cell | None
    """A cell where it passes; the reference cell, if there is one."""
    along: Callable[[], Iterable[str]]
    """The cases that are being studied with it."""
    repeat: int = 0

    @property
    def session(self) -> Session:
        return self.rerunner.session

    @property
    def plan(self) -> Plan:
        return self.rerunner.plan

    def run(self, cell: Cell) -> Rerun:
        return self.checked(self.rerunner.see(cell, self.case.case, self.along(), self.repeat))

    def checked(self, seen: Rerun) -> Rerun:
        if not seen.ran and seen.result.status in (Status.ERROR, Status.UNBUILT, Status.SKIPPED):
            if self.session.stop.is_set():
                raise Cancelled("interrupted")
            prefix = "it does not build: " if seen.result.status is Status.UNBUILT else ""
            raise CannotTry(f"{seen.cell.target_name}: {prefix}{seen.result.message}")
        return seen

    def attempt(self, cell: Cell) -> Rerun | None:
        try:
            return self.run(cell)
        except CannotTry:
            return None

    def setup(self, cell: Cell) -> CellSetup:
        return setup_for(self.session, cell, self.plan.needs(cell))

    @cached_property
    def baseline(self) -> Rerun:
        return self.run(self.cell)

    @property
    def facts(self) -> CellResult:
        return self.baseline.facts

    @cached_property
    def reference(self) -> Rerun | None:
        if self.reference_cell is None:
            return None
        return self.checked(self.rerunner.see(self.reference_cell, self.case.case, self.along()))

    @cached_property
    def good(self) -> Rerun | None:
        seen = self.rerunner.see(self.good_cell, self.case.case, self.along()) if self.good_cell else None
        return seen if seen and seen.ran else None

    def passes(self, seen: Rerun, reference: Rerun | None = None) -> bool:
        reference = reference or self.reference
        return seen.ran and is_fine(self.rerunner.judged(seen, reference))

    def mismatches(self, seen: Rerun) -> int:
        return sum(each.mismatched for each in self.rerunner.judged(seen, self.reference).outputs)

    def fails_alike(self, seen: Rerun) -> bool:
        return not self.passes(seen) and self.rerunner.alike(seen, self.baseline)

    def differs_in(self, fact: str) -> bool:
        """Whether the probes leave this open as a cause."""
        return self.good is None or self.good.facts.trait(fact) != self.facts.trait(fact)

    def suspects(self, *causes: str) -> bool:
        return any(each.cause in causes and each.basis == "values" for each in self.case.suspected)

    @property
    def is_numeric(self) -> bool:
        """Whether the last bits of a number could bring this about. They do not send a load astray."""
        return self.case.status is not Status.CRASHED or (self.case.signal == "SIGABRT" and not self.case.buffer)

    @property
    def uses_packages(self) -> bool:
        return bool(suite_in(self.cell, self.plan.suite).packages)

    @property
    def goes(self) -> str:
        """What is gone when it passes."""
        names = {Status.DIFFERS: "difference", Status.CRASHED: "crash", Status.TIMEOUT: "hang"}
        return f"the {names.get(self.case.status, 'failure')} goes away"
