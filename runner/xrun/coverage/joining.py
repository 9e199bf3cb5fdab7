"""Measures all the jobs of a run, and joins what they compiled and ran."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from xrun.cache import shipped
from xrun.coverage.measuring import MeasuredJob, measured, with_more_time
from xrun.coverage.observations import Unit
from xrun.coverage.project import ASSEMBLY_SUFFIXES, ProjectFile, project_files, unmeasured_sources
from xrun.coverage.reach import Advisor, reached_places
from xrun.coverage.statements import executable_spans
from xrun.coverage.targets import most_like
from xrun.errors import Unavailable
from xrun.phrases import some_of
from xrun.platforms.languages import FORTRAN
from xrun.record.coverage import Function, Measurement, SourceFile
from xrun.record.model import RaisedWarning, Results, Status
from xrun.record.uncovered import uncompiled_lines
from xrun.session import Session
from xrun.suites.base import Job
from xrun.suites.plan import Plan
from xrun.warning_kinds import WarningKind

_ENDS_AT_ONCE = re.compile(r"\b(_exit|_Exit|quick_exit)\s*\(")


def measure(
    session: Session, plans: Sequence[Plan], jobs: Sequence[Job], run: Results
) -> tuple[Measurement, list[RaisedWarning]]:
    """Return the measurement, and a warning for each job that is missing from it in whole or in part."""
    matrix_folder = Path(run.matrix).parent
    notes = [
        f"{plan.name} is left out, since {plan.studied.why_not_rebuilt}"
        for plan in plans
        if plan.studied.why_not_rebuilt
    ]
    plans = [plan for plan in plans if not plan.studied.why_not_rebuilt]
    # Beside a user's own suites, the bundled kernels are not part of the project.
    is_bundled = [
        plan.tree.root == shipped("kernels") and not plan.tree.root.is_relative_to(matrix_folder) for plan in plans
    ]
    plans = [plan for plan, bundled in zip(plans, is_bundled, strict=True) if not bundled] or plans
    if any(job.cell.is_vulkan for job in jobs):
        notes.append("shaders are not measured")
    jobs = [job for job in jobs if job.plan in plans and not job.cell.is_vulkan]
    if not jobs:
        nothing = RaisedWarning(kind=WarningKind.COVERAGE_INCOMPLETE, message="--coverage found no build to measure")
        return Measurement(root=str(matrix_folder), cells=[], files={}, notes=notes), [nothing]
    session.listener.note("building and running again, for --coverage")
    root, files = project_files(session, plans)
    # A case that hangs would only be waited for longer.
    hanging = {(case.cell, case.suite) for case in run.cases if case.status is Status.TIMEOUT}
    jobs = [job if (job.cell.name, job.plan.name) in hanging else with_more_time(job) for job in jobs]
    results = session.map(partial(measured, session, files), jobs, session.jobs + 2)
    advisor = _advisor(session, files, results)
    macros = {name for file in files.values() for name in file.outline.named_by("define")}
    joined = {name: _joined(file, results, advisor, macros) for name, file in files.items()}
    cells = list(dict.fromkeys(each.job.cell.name for each in results if each.seen.live))
    notes += _notes(files, joined, results)
    if others := unmeasured_sources(session, plans):
        notes.append(f"templates of source files, and code in other languages, are not measured: {some_of(others, 3)}")
    raised = [
        RaisedWarning(
            kind=WarningKind.COVERAGE_INCOMPLETE,
            message=f"the coverage of {each.job.cell.name} is incomplete: {each.problem}",
            suite=each.job.plan.name,
            about=(each.job.cell.name,),
        )
        for each in results
        if each.problem
    ]
    return Measurement(root=str(root), cells=cells, files=joined, notes=list(dict.fromkeys(notes))), raised


def _advisor(session: Session, files: Mapping[str, ProjectFile], results: list[MeasuredJob]) -> Advisor:
    units: dict[Unit, set[str]] = {}
    for each in results:
        for unit, read in each.seen.units.items():
            units.setdefault(unit, set()).update(read)
    present = {most_like(each.job.cell.arch.name, each.seen.macros or {}) for each in results}
    for setup in (each.setup for each in results if each.setup and each.seen.live):
        with suppress(Unavailable):  # another cell's machine may still answer
            return Advisor(reached_places(session, setup, files, units), present)
    return Advisor({}, present)


def _joined(file: ProjectFile, results: list[MeasuredJob], advisor: Advisor, macros: set[str]) -> SourceFile:
    name, outline = file.name, file.outline
    readers = [each for each in results if name in each.seen.live]
    includes = [each for each in outline.directives if each.name == "include"]
    joined = SourceFile(fingerprints=outline.fingerprints(), compiled=bool(readers))
    # A file that a build compiles may include such a header on some targets only, so then its name alone counts.
    unconditional = [] if readers else [e.text for e in includes if not any(e.line in own for own in outline.own_lines)]
    joined.reach = advisor.reach((name, None), " ".join([name, *unconditional]))
    if outline.renumbers:
        return joined
    live = set[int]().union(*(each.seen.live[name] for each in readers)) & outline.code
    for index, (branch, own) in enumerate(zip(outline.branches, outline.own_lines, strict=True)):
        # The preprocessor's output says nothing of a branch without code of its own, so those inside it stand for it.
        if own:
            asked_for, *outer = map(_asked_for, outline.conditions_of(index))
            names = " ".join([asked_for, *(each.text for each in includes if each.line in own)])
            reach = advisor.reach((name, index), names, " ".join([asked_for, *outer]))
            is_live = not live.isdisjoint(range(branch.first, branch.last + 1))
            joined.branches.append(replace(branch, compiled=is_live, reach=reach))
    counts, calls = Counter[int](), Counter[tuple[int, int, str]]()
    for each in readers:
        counts.update(own_counts := each.seen.counts[name])
        calls.update(each.seen.calls[name])
        arch = each.job.cell.arch.name
        joined.lines_by_arch[arch] = sorted({*joined.lines_by_arch.get(arch, ()), *own_counts})
        joined.lost_counts |= bool(each.uncounted)
    joined.counts = dict(sorted(counts.items()))
    joined.functions = [
        Function(name=function, first=first, last=last, calls=count, reach=advisor.reach(None, function))
        for (first, last, function), count in sorted(calls.items())
    ]
    if readers and not name.endswith(ASSEMBLY_SUFFIXES + FORTRAN.suffixes):
        joined.executable = executable_spans(outline.plain_text(uncompiled_lines(joined)), macros)
    return joined


def _asked_for(condition: str) -> str:
    """A condition without its negated parts."""
    return "" if condition.startswith("#else") else re.sub(r"!\s*(\w+|\(.*)", "", condition)


def _notes(
    files: Mapping[str, ProjectFile], joined: Mapping[str, SourceFile], results: list[MeasuredJob]
) -> Iterator[str]:
    yield from (each.note for each in results if each.note)
    for each in results:
        if each.uncounted:
            yield (
                f"{some_of(each.uncounted, 3)} crashed or was killed in {each.job.cell.name}, and left no counts. "
                "Lines that ran only there are listed as never run"
            )
    compiled = [file for name, file in files.items() if joined[name].compiled]
    if names := [file.name for file in compiled if any(map(_ENDS_AT_ONCE.search, file.outline.lines))]:
        yield f"a process that ends through _exit leaves no counts, and {some_of(names, 3)} may call that"
    if names := [file.name for file in compiled if file.name.endswith(ASSEMBLY_SUFFIXES)]:
        yield f"it is not known whether assembly code ran: {some_of(names, 3)}"
    if names := [file.name for file in compiled if file.name.endswith(FORTRAN.suffixes)]:
        yield f"Fortran code that the compiler drops as unused is in neither list: {some_of(names, 3)}"
    if names := [file.name for file in compiled if file.outline.renumbers]:
        yield f"the lines of files with #line are not measured: {some_of(names, 3)}"
    changed = {name for each in results for name in each.seen.changed if not joined[name].compiled}
    if changed:
        yield f"the build changes {some_of(sorted(changed), 3)} first, so that counts as never compiled"
