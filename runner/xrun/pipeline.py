"""The Python entry points: run a matrix, or load a stored run."""

import os
import time
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from xrun import __version__
from xrun.cache import digest
from xrun.clues.cells import add_suspicions
from xrun.errors import Cancelled, Mistake, Unavailable, did_you_mean
from xrun.events import Listener
from xrun.globs import matches
from xrun.jobs.cluster import connected
from xrun.jobs.coordinator import Coordinator
from xrun.jobs.judge import Judge
from xrun.jobs.known import known_entries
from xrun.jobs.left_out import note_on_variables
from xrun.jobs.masking import Masker
from xrun.jobs.preflight import early_warnings, what_cannot_run
from xrun.jobs.revisions import revisions_of
from xrun.jobs.selection import Selection, by_job, nothing_selected, parse_shard, schedule
from xrun.jobs.shard_sources import digest_of_sources, files_of_shard
from xrun.matrix.cells import Matrix
from xrun.record import failures, history
from xrun.record import folder as run_folder
from xrun.record.model import FORMAT_VERSION, Results, Status, SuiteResult, Verdict
from xrun.record.own_files import write_file
from xrun.record.uncovered import keep_measurement
from xrun.record.verdict import conclude
from xrun.reports.files import replacing_run, write_reports
from xrun.session import Session
from xrun.suites.base import Job
from xrun.suites.kinds import load_matrix, plan_class
from xrun.suites.plan import MakesInputs, Plan


def load(run: str | os.PathLike[str] | None = None) -> Results:
    """Load a stored run, by default the latest."""
    return run_folder.read(Path(run) if run else history.latest())


def run(
    matrix: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    target: str | Iterable[str] = (),
    profile: str | Iterable[str] = (),
    suite: str | Iterable[str] = (),
    k: str | Iterable[str] = (),
    jobs: int | None = None,
    seed: int | None = None,
    backend: str = "auto",
    failed: bool = False,
    fail_fast: bool = False,
    shard: str | None = None,
    scheduler: str | None = None,
    exhaustive: bool = False,
    strict: bool = False,
    repeat: int = 1,
    coverage: bool = False,
    listener: Listener | None = None,
) -> Results:
    """Run a matrix, write its run folder, and return the results. The options are those of `xrun run`.

    Findings and errors are in the results. A mistake in the matrix, a suite or the options raises `Mistake`.
    """
    began, started = time.monotonic(), datetime.now(UTC).isoformat(timespec="seconds")
    path = Path(matrix).parent.resolve() / Path(matrix).name
    folder = Path(out) if out else history.default_folder()
    earlier = failures.remembered(path)  # read before `out` is emptied, since `out` may hold the last run
    with replacing_run(folder) if out else nullcontext():
        if jobs is not None and jobs < 1:
            raise Mistake("-j must be at least 1")
        if repeat < 1:
            raise Mistake("--repeat must be at least 1")
        if seed is not None and seed < 0:
            raise Mistake("--seed must not be negative")
        loaded = load_matrix(Path(matrix), backend)
        loaded = replace(loaded, strict=loaded.strict or strict)
        again = _to_run_again(path, earlier) if failed else []
        selection = Selection(
            targets=_names(target),
            profiles=_names(profile),
            suites=_names(suite),
            cases=(k,) if isinstance(k, str) else tuple(k),
            failed=by_job(again) if again else None,
            shard=parse_shard(shard) if shard else None,
            exhaustive=exhaustive or any(each.exhaustive for each in again),
        )
        # A plain --failed run passes only if every earlier failure is resolved. With a filter or a seed as well, the
        # user has asked for only some of them.
        must_resolve = again if seed is None and selection.to_json().keys() == {"failed"} else []
        repeat = max([repeat, *(each.runs for each in again)])
        seed = seed if seed is not None else failures.seed_for(again) if again else 0
        try:
            with Session(jobs, listener) as session:
                results = _run(
                    session, loaded, selection, seed, folder, fail_fast, scheduler, repeat, coverage, prunable=not out
                )
                Masker(loaded.hidden_values).record(results)
                conclude(results, failures.left_open(must_resolve, results) if must_resolve else ())
                add_suspicions(results)
                results.started, results.backend = started, backend
                results.seconds = round(time.monotonic() - began, 2)
                run_folder.write(results, folder)
                write_reports(results)
                # All the shards of a --failed run must split the same list, so only `xrun merge` updates it.
                if not (failed and shard):
                    failures.update(results, earlier)
            history.remember(folder, loaded.path, prunable=not out)
        except OSError as error:
            raise Unavailable(
                f"cannot write {error.filename or 'to the cache or the run folder'}: {error.strerror}"
            ) from None
    return results


def _to_run_again(matrix: Path, earlier: list[failures.Failure] | None) -> list[failures.Failure]:
    if earlier is None:
        raise Mistake(f"there is no earlier run of {matrix}")
    if not earlier:
        raise Mistake(f"nothing to run again: no finding or error of {matrix.name} is still open")
    return earlier


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(name for each in ([given] if isinstance(given, str) else given) for name in each.split(",") if name)


def _run(
    session: Session,
    matrix: Matrix,
    selection: Selection,
    seed: int,
    folder: Path,
    fail_fast: bool,
    scheduler: str | None,
    repeat: int,
    coverage: bool,
    *,
    prunable: bool,
) -> Results:
    selected_cells = selection.cells_by_suite(matrix)
    plans = {
        name: plan_class(matrix.suites[name]).load(session, name, matrix.suites[name], matrix.path.parent, seed)
        for name in selected_cells
    }
    if len(plans) == len(matrix.suites):
        _check_paths(matrix, plans.values())
    raised = list(what_cannot_run(matrix, plans, selection))
    for name, plan in plans.items():
        if isinstance(plan, MakesInputs):
            plans[name] = plan.without(set(plan.placed.left_out(selection.asked_for(selected_cells[name]))[0]))
    try:
        planned = schedule(matrix, plans, selection)
    except Mistake as nothing_to_run:
        raise Mistake(
            "\n  ".join([str(nothing_to_run), *(f"{each.suite}: {each.message}" for each in raised)])
        ) from None
    projects = revisions_of(session, plans.values(), matrix.path)
    raised += early_warnings(session, matrix, plans, selection, planned)
    suites = [
        SuiteResult(
            name=name,
            kind=plan.suite.kind,
            sources=digest_of_sources(session, plan) if selection.shard else "",
            optional=list(plan.suite.optional),
            allow=list(plan.suite.allow),
            not_needed_in=[job.cell.name for job in planned.spared if job.plan is plan],
            sweeps_left_out=[] if selection.exhaustive else plan.stated.sweeps(),
            jobs=[job.cell.name for job in planned.jobs if job.plan is plan and job.name not in planned.brought_along],
        )
        for name, plan in plans.items()
    ]
    known, notes = known_entries(matrix), list(note_on_variables(session, matrix, planned.jobs))
    with connected(session, scheduler) if scheduler else nullcontext() as cluster:
        if session.interrupted:
            raise Cancelled("interrupted before anything ran")
        run_folder.prepare(folder, with_coverage=coverage)
        # Record the run now. If it is killed, an older run must not be mistaken for the latest.
        history.remember(folder, matrix.path, prunable=prunable)
        write_file(folder, run_folder.MATRIX, matrix.text_to_store)
        judge = Judge(session.spool, folder, known, session.check_interrupted)
        coordinator = Coordinator(session, planned, judge, fail_fast=fail_fast, repeat=repeat, cluster=cluster)
        cases = coordinator.run(selection)
    if not cases:
        raise nothing_selected(selection, [])
    cut_short = [case for case in cases if case.status is Status.ERROR] if session.stop.is_set() else []
    for case in cut_short:
        if case.message == "interrupted" and not session.interrupted:
            case.message = "not run: --fail-fast stopped at the first finding"
    selected = {name for suite in suites for name in suite.jobs}
    cells = [
        replace(facts, brought_along=cell.name not in selected, expected_paths=list(cell.target.expect.paths))
        for cell in matrix.cells
        if (facts := coordinator.facts.get(cell.name))
    ]
    files, compiled = (
        files_of_shard(session, plans, coordinator.compiled, matrix.path.parent) if selection.shard else ({}, [])
    )
    results = Results(
        version=FORMAT_VERSION,
        verdict=Verdict.ERROR,
        complete=not session.interrupted and not cut_short,
        stopped="interrupted" if session.interrupted else "fail-fast" if cut_short else "",
        seed=seed,
        selection=selection.to_json(),
        exhaustive=selection.exhaustive,
        repeat=repeat,
        cells=cells,
        cases=cases,
        reference=matrix.reference.name,
        shader_reference=matrix.shader_reference.name if matrix.shader_reference else "",
        notes=notes,
        suites=suites,
        known=list(known),
        raised=raised,
        strict=matrix.strict,
        allow=list(matrix.allow),
        mistakes=list(dict.fromkeys(coordinator.mistakes)),
        matrix=str(matrix.path),
        matrix_digest=digest(matrix.text_to_store.encode()),
        matrix_cells=[cell.name for cell in matrix.cells],
        matrix_suites=list(matrix.suites),
        files=files,
        compiled=compiled,
        projects=projects,
        xrun=__version__,
        folder=folder,
    )
    if coverage and session.stop.is_set():
        results.notes.append("coverage was not measured, since the run stopped early")
    elif coverage:
        _add_coverage(session, results, list(plans.values()), planned.jobs, folder)
    return results


def _add_coverage(session: Session, results: Results, plans: list[Plan], jobs: list[Job], folder: Path) -> None:
    """If this is interrupted, the run keeps the results of its cases."""
    from xrun.coverage.joining import measure

    try:
        measurement, raised = measure(session, plans, jobs, results)
    except Cancelled:
        results.complete, results.stopped = False, "interrupted"
        return
    results.raised += raised
    results.coverage = keep_measurement(measurement, folder)


def _check_paths(matrix: Matrix, plans: Iterable[Plan]) -> None:
    """Refuse a glob under `expect.paths` that matches no kernel with `path=`, since it would never be checked."""
    reporting = [name for plan in plans for name in plan.stated.groups_with_paths()]
    for cell in matrix.cells:
        for glob in cell.target.expect.paths:
            if not any(matches(name, [glob]) for name in reporting):
                raise Mistake(
                    f"{matrix.path.name}: the target {cell.target_name} expects a path for '{glob}', "
                    f"but no kernel of that name has `path=`. {did_you_mean(glob, reporting)}"
                )
