"""Which jobs a run has: the matrix, narrowed by filters, the last run's failures, or a shard."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from xrun.errors import Mistake, did_you_mean
from xrun.globs import matches, matches_case
from xrun.matrix.cells import Cell, Matrix
from xrun.record.failures import Failure
from xrun.record.model import WHOLE_SUITE
from xrun.suites.base import Job
from xrun.suites.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Selection:
    targets: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    failed: dict[tuple[str, str], set[str]] | None = None
    """By cell and suite, the cases to run again."""
    shard: tuple[int, int] | None = None
    exhaustive: bool = False

    def to_json(self) -> dict[str, Any]:
        stated = {
            "target": list(self.targets),
            "profile": list(self.profiles),
            "suite": list(self.suites),
            "case": list(self.cases),
            "failed": self.failed is not None,
            "shard": self.shard and f"{self.shard[0]}/{self.shard[1]}",
        }
        return {name: value for name, value in stated.items() if value}

    def cells_by_suite(self, matrix: Matrix) -> dict[str, list[Cell]]:
        """Needs no plan, so that a misspelt filter is refused before any suite is loaded."""
        _check(
            "target",
            self.targets,
            [c.target_name for c in matrix.cells],
            lambda g: any(c.is_named((g,)) for c in matrix.cells),
        )
        for what, globs, names in (
            ("profile", self.profiles, [c.profile_name for c in matrix.cells]),
            ("suite", self.suites, list(matrix.suites)),
        ):
            _check(what, globs, names, lambda glob, names=names: any(matches(name, [glob]) for name in names))
        chosen = {
            suite: [
                cell
                for cell in matrix.cells_of(suite)
                if cell.is_named(self.targets or ("*",), self.profiles or ("*",))
                and (self.failed is None or (cell.name, suite) in self.failed)
            ]
            for suite in matrix.suites
            if matches(suite, self.suites or ("*",))
        }
        return {suite: cells for suite, cells in chosen.items() if cells}


def _check(what: str, globs: tuple[str, ...], names: list[str], test: Any) -> None:
    for glob in globs:
        if not test(glob):
            raise Mistake(f"the matrix has no {what} '{glob}'. {did_you_mean(glob, names)}")


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Mistake(f"--shard takes I/N, with I from 1 to N, such as 2/3; not '{text}'")
    return int(found[1]), int(found[2])


def by_job(failures: list[Failure]) -> dict[tuple[str, str], set[str]]:
    failed: dict[tuple[str, str], set[str]] = {}
    for failure in failures:
        failed.setdefault((failure.cell, failure.suite), set()).add(failure.case)
    return failed


@dataclass
class Schedule:
    jobs: list[Job] = field(default_factory=list)
    """In the matrix's order, with the references that were brought along."""
    brought_along: set[str] = field(default_factory=set)
    """The names of those jobs."""
    references: dict[str, list[Job]] = field(default_factory=dict)
    """By suite: the reference cell's job, and then its stand-ins'. A stand-in runs only when it is needed."""
    idle_filters: list[str] = field(default_factory=list)
    """Each `-t`, `-p` or `-s` that names a part of the matrix, and yet selects no job in any shard."""


def sweeps_of(job: Job, selection: Selection) -> list[str]:
    return list(filter(job.wants, job.plan.sweeps())) if selection.exhaustive else []


def schedule(matrix: Matrix, plans: dict[str, Plan], selection: Selection) -> Schedule:
    def job_for(cell: Cell, plan: Plan, names: set[str] | None) -> Job:
        only = None if names is None or WHOLE_SUITE in names else frozenset(names)
        return Job(
            cell=cell, plan=plan, globs=selection.cases, only=only, as_reference=cell.name == matrix.reference.name
        )

    def wanted(job: Job) -> list[str | None]:
        names = job.plan.cases(job.cell)
        return [None] if names is None else [*filter(job.wants, names), *sweeps_of(job, selection)]

    failed = selection.failed
    possible = [
        job_for(cell, plans[suite], None if failed is None else failed[cell.name, suite])
        for suite, cells in selection.cells_by_suite(matrix).items()
        for cell in cells
    ]
    chosen = [job for job in possible if wanted(job)]
    if not chosen:
        if not selection.exhaustive and any(sweeps_of(job, replace(selection, exhaustive=True)) for job in possible):
            raise Mistake("nothing is selected but sweeps, which run only with --exhaustive")
        raise nothing_selected(
            selection, [name for plan in plans.values() for name in plan.cases(matrix.reference) or ()]
        )
    result = Schedule(idle_filters=_idle_filters(selection, chosen) if failed is None else [])
    if selection.shard:
        chosen = _shard(chosen, *selection.shard)
    for suite, plan in plans.items():
        own = {job.cell.name: job for job in chosen if job.plan is plan}
        everything = (
            None
            if any(job.only is None for job in own.values())
            else {name for job in own.values() for name in job.only or ()}
        )
        references = result.references[suite] = [
            job_for(cell, plan, everything) for cell in matrix.references_of(suite)
        ]
        own |= {job.cell.name: job for job in references if job.cell.name in own}
        if (
            references
            and references[0].cell.name not in own
            and any(plan.needs_reference(n) for job in own.values() for n in wanted(job))
        ):
            own[references[0].cell.name] = references[0]
            result.brought_along.add(references[0].name)
        result.jobs += [own[cell.name] for cell in matrix.cells if cell.name in own]
    return result


def _idle_filters(selection: Selection, jobs: list[Job]) -> list[str]:
    return [
        *(f"-t '{glob}'" for glob in selection.targets if not any(job.cell.is_named((glob,)) for job in jobs)),
        *(f"-p '{glob}'" for glob in selection.profiles if not any(job.cell.is_named(("*",), (glob,)) for job in jobs)),
        *(f"-s '{glob}'" for glob in selection.suites if not any(matches(job.plan.name, [glob]) for job in jobs)),
    ]


def nothing_selected(selection: Selection, names: list[str]) -> Mistake:
    unmatched = [glob for glob in selection.cases if not any(matches_case(name, [glob]) for name in names)]
    if not unmatched and selection.failed:
        return Mistake(
            "nothing is selected: the earlier failures are no longer in the matrix, or the filters leave them out. "
            "A run without filters forgets those that are gone."
        )
    if not unmatched:
        return Mistake("nothing is selected: no suite has cases to run in these cells")
    kernels = [name.partition("[")[0] for name in names]
    hint = did_you_mean(unmatched[0], [*kernels, *names] if "[" in unmatched[0] else kernels) if names else ""
    return Mistake(f"nothing is selected: no case matches '{unmatched[0]}'. {hint}".strip())


def _shard(jobs: list[Job], index: int, count: int) -> list[Job]:
    """The reference cell's job goes with the next one of its suite, so that every shard compares something."""
    units: list[list[Job]] = []
    for plan in dict.fromkeys(job.plan for job in jobs):
        own = sorted((job for job in jobs if job.plan is plan), key=lambda job: not job.as_reference)
        together = 2 if own[0].as_reference else 1
        units += [own[:together], *([job] for job in own[together:])]
    if count > len(units):
        raise Mistake(f"this matrix splits into at most {len(units)} shards, not {count}")
    return [job for unit in units[index - 1 :: count] for job in unit]
