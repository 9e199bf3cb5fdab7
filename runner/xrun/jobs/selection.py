"""Chooses the jobs of a run: those of the matrix, narrowed by filters, by earlier failures or to one shard."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from xrun.errors import Mistake, did_you_mean
from xrun.globs import matches, matches_case
from xrun.matrix.cells import Cell, Matrix
from xrun.record.failures import Failure
from xrun.record.model import WHOLE_SUITE, grouped
from xrun.suites.base import Job
from xrun.suites.plan import Plan


@dataclass(frozen=True, kw_only=True)
class Selection:
    targets: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    failed: dict[tuple[str, str], set[str]] | None = None
    """With `--failed`, the cases to run again for each cell and suite."""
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
        """Return the selected cells of each selected suite.

        This needs no plans, so a misspelt filter is refused before any suite is loaded.
        """
        # A target also answers to the aliases of its architecture, which only `is_named` knows about.
        unknown = [glob for glob in self.targets if not any(cell.is_named((glob,)) for cell in matrix.cells)]
        _check_globs("target", unknown, [cell.target_name for cell in matrix.cells])
        _check_globs("profile", self.profiles, [cell.profile_name for cell in matrix.cells])
        _check_globs("suite", self.suites, list(matrix.suites))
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

    def asked_for(self, cells: list[Cell]) -> list[Cell]:
        """Those of the selected cells that are to be tested. An added host only serves as reference, unless named."""
        is_named = bool(self.targets) or self.failed is not None
        return [cell for cell in cells if is_named or not cell.is_added] or cells


def _check_globs(what: str, globs: Iterable[str], names: list[str]) -> None:
    for glob in globs:
        if not any(matches(name, [glob]) for name in names):
            raise Mistake(f"the matrix has no {what} '{glob}'. {did_you_mean(glob, names)}")


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Mistake(f"--shard takes I/N, with I from 1 to N, such as 2/3; not '{text}'")
    return int(found[1]), int(found[2])


def by_job(failures: list[Failure]) -> dict[tuple[str, str], set[str]]:
    """The names of the failed cases for each cell and suite."""
    groups = grouped(failures, lambda failure: (failure.cell, failure.suite))
    return {job: {failure.case for failure in group} for job, group in groups.items()}


@dataclass
class Schedule:
    jobs: list[Job] = field(default_factory=list)
    """The jobs to run, in the matrix's order. They include those of `brought_along`."""
    brought_along: set[str] = field(default_factory=set)
    """The names of the reference jobs that were not selected, but that the selected jobs need."""
    references: dict[str, list[Job]] = field(default_factory=dict)
    """For each suite, the reference cells' jobs and then those of their stand-ins, which run only when needed."""
    spared: list[Job] = field(default_factory=list)
    """The jobs of an added host cell that are left out, because their tests need no reference."""
    listings: dict[str, Job] = field(default_factory=dict)
    """For each suite that does not run in the reference cell, a job that lists the cases which it would have there."""
    busy_targets: set[str] = field(default_factory=set)
    """The targets that have a job in any shard."""
    unused_filters: list[str] = field(default_factory=list)
    """Each `-t`, `-p` or `-s` that names a part of the matrix, and yet selects no job in any shard."""


def sweeps_of(job: Job, selection: Selection) -> list[str]:
    return list(filter(job.wants, job.plan.stated.sweeps())) if selection.exhaustive else []


def references_for(case: str | None, references: list[Job]) -> list[Job]:
    """Those of a suite's reference jobs with which one case can be compared."""
    return [job for job in references if job.plan.placed.may_be_reference(job.cell, case)]


def schedule(matrix: Matrix, plans: dict[str, Plan], selection: Selection) -> Schedule:
    def job_for(cell: Cell, plan: Plan, names: set[str] | None) -> Job:
        only = None if names is None or WHOLE_SUITE in names else frozenset(names)
        return Job(
            cell=cell, plan=plan, globs=selection.cases, only=only, as_reference=cell.name in matrix.reference_names
        )

    def wanted(job: Job) -> list[str | None]:
        """The cases that a job will run. A single None stands for cases that are not known before the build."""
        names = job.cases()
        return [None] if names is None else [*filter(job.may_want, names), *sweeps_of(job, selection)]

    failed = selection.failed
    possible = [
        job_for(cell, plans[suite], None if failed is None else failed[cell.name, suite])
        for suite, cells in selection.cells_by_suite(matrix).items()
        for cell in cells
    ]
    chosen = [job for job in possible if wanted(job)]
    # A host cell that xrun has added is there only to be compared with.
    spared: list[Job] = []
    if not selection.targets and failed is None:
        spared = [job for job in chosen if job.cell.is_added and not job.plan.needs_reference(None)]
        spared = [job for job in spared if job.plan.tests_judge_themselves]
        chosen = [job for job in chosen if job not in spared]
    if not chosen:
        if not selection.exhaustive and any(sweeps_of(job, replace(selection, exhaustive=True)) for job in possible):
            raise Mistake("nothing is selected but sweeps, which run only with --exhaustive")
        names = [name for plan in plans.values() for name in plan.cases(matrix.reference) or ()]
        raise nothing_selected(selection, names)
    result = Schedule(unused_filters=_unused_filters(selection, chosen) if failed is None else [])
    result.spared, result.busy_targets = spared, {job.cell.target_name for job in chosen}
    result.listings = {job.plan.name: replace(job, only_lists=True) for job in spared if job.as_reference}
    if selection.shard:
        chosen = _shard(chosen, *selection.shard)
    for suite, plan in plans.items():
        own = {job.cell.name: job for job in chosen if job.plan is plan}
        # A reference job runs every case that any selected job of its suite runs.
        runs_all = any(job.only is None for job in own.values())
        needed = None if runs_all else {name for job in own.values() for name in job.only or ()}
        references = result.references[suite] = [job_for(cell, plan, needed) for cell in matrix.references_of(suite)]
        own |= {job.cell.name: job for job in references if job.cell.name in own}
        # Where `-t` has left the reference cell out, its list of tests still shows what the other cells lack.
        is_left_out = selection.targets and not any(job.plan is plan and job.as_reference for job in possible)
        if (
            is_left_out
            and references
            and failed is None
            and plan.tests_judge_themselves
            and not plan.needs_reference(None)
        ):
            result.listings[suite] = replace(references[0], only_lists=True)
        for case in {case for job in own.values() for case in wanted(job)}:
            first = next(iter(references_for(case, references)), None) if plan.needs_reference(case) else None
            if first and first.cell.name not in own:
                own[first.cell.name] = first
                result.brought_along.add(first.name)
        result.jobs += [own[cell.name] for cell in matrix.cells if cell.name in own]
    return result


def _unused_filters(selection: Selection, jobs: list[Job]) -> list[str]:
    return [
        *(f"-t '{glob}'" for glob in selection.targets if not any(job.cell.is_named((glob,)) for job in jobs)),
        *(f"-p '{glob}'" for glob in selection.profiles if not any(job.cell.is_named(("*",), (glob,)) for job in jobs)),
        *(f"-s '{glob}'" for glob in selection.suites if not any(matches(job.plan.name, [glob]) for job in jobs)),
    ]


def nothing_selected(selection: Selection, names: list[str]) -> Mistake:
    """The error for a selection without any case. `names` are the cases that exist, for a suggestion."""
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
    if not names and "/" not in unmatched[0] and not unmatched[0].startswith("*"):
        hint = f"A sub-test is called TEST/SUBTEST, so for one of those try '*/{unmatched[0]}'."
    return Mistake(f"nothing is selected: no case matches '{unmatched[0]}'. {hint}".strip())


def _shard(jobs: list[Job], index: int, count: int) -> list[Job]:
    """Return the jobs of shard `index` out of `count`.

    A reference cell's job stays together with the next job that is compared with it, so that every shard compares
    something.
    """
    units: list[list[Job]] = []
    for own in grouped(jobs, lambda job: job.plan).values():
        own.sort(key=lambda job: (job.cell.is_vulkan, not job.as_reference))
        for before, job in zip([None, *own], own, strict=False):
            if before and before.as_reference:
                units[-1].append(job)
            else:
                units.append([job])
    if count > len(units):
        raise Mistake(f"this matrix splits into at most {len(units)} shards, not {count}")
    return [job for unit in units[index - 1 :: count] for job in unit]
