"""Runs one job. Local runs, shards, cluster workers and experiments all use `run_job`."""

import time
from contextlib import suppress
from dataclasses import replace

from xrun.backends.base import backend_of, setup_for
from xrun.build.probing import facts_from_matrix, without_qemu_warnings
from xrun.build.shared_files import SharedFileChanged
from xrun.errors import Cancelled, ConnectionLost, Unavailable, XrunError
from xrun.jobs.cures import blame_set_up
from xrun.jobs.debugger import Debugger, gdb_for
from xrun.jobs.masking import Masker
from xrun.matrix.cells import suite_in
from xrun.record.model import WHOLE_SUITE, RaisedWarning, grouped
from xrun.session import Session
from xrun.suites.base import Hooks, Job, JobContext, JobResult
from xrun.toolchains.sanitizers import require_sanitizers
from xrun.toolchains.setup import CellSetup
from xrun.warning_kinds import WarningKind

RECONNECTS = 2


def run_job(session: Session, job: Job, hooks: Hooks | None = None) -> JobResult:
    """Build and run a job, and return its observations with secrets and the values of `pass_env` masked.

    Whatever goes wrong, every case that was asked for gets an observation, and the cases that had finished keep theirs.
    """
    masker = Masker(job.cell.hidden_values)
    job, job_result = masker.job_with_real_names(job), JobResult(facts_from_matrix(job.cell))
    for reconnects in range(RECONNECTS + 1):
        try:
            with session.listener.task(job.name, "getting ready"):
                _attempt_until_trusted(session, job, job_result, hooks or Hooks())
        except ConnectionLost as error:
            if backend_of(job.cell).reconnects and reconnects < RECONNECTS and not session.stop.is_set():
                session.listener.note(f"{job.name}: {error}; trying again")
                job_result.notes.append(f"{error}; the unfinished cases were tried again")
                continue
            give_up(job, job_result, error)
        except XrunError as error:
            give_up(job, job_result, error)
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            give_up(job, job_result, Unavailable(f"on this machine: {error.strerror or error}{place}"))
        break
    if names := job.cases():
        by_test = grouped(job_result.observations.values(), lambda each: each.result.parent or each.result.case)
        job_result.observations = {each.result.case: each for name in names for each in by_test.get(name, ())}
    with suppress(Cancelled):
        blame_set_up(session, job, job_result)
    masker.job_result(job, job_result, session.spool)
    return job_result


def _attempt_until_trusted(session: Session, job: Job, job_result: JobResult, hooks: Hooks) -> None:
    """Each further attempt shares fewer files with the other cells, so this comes to an end."""
    while True:
        try:
            return _attempt(session, job, job_result, hooks)
        except SharedFileChanged as change:
            job_result.observations.clear()
            job_result.notes.append(str(change))


def _attempt(session: Session, job: Job, job_result: JobResult, hooks: Hooks) -> None:
    session.check()
    require_sanitizers(job.cell)
    needs = job.plan.needs(job.cell)
    if job.debugger:
        needs = replace(needs, programs=(*needs.programs, gdb_for(job.cell)))
    setup = setup_for(session, job.cell, needs)
    job_result.facts = replace(job_result.facts, backend=setup.backend)
    probed = replace(job.cell, extra_env=())
    job_result.facts = job.plan.placed.probe(session, probed, setup)
    if job_result.facts.error:
        raise Unavailable(job_result.facts.error)
    job_result.software.update(session.once(_package_versions, setup, suite_in(job.cell, job.plan.suite).packages))
    setup = hooks.change_setup(without_qemu_warnings(session, probed, setup))
    debugger = Debugger(session, job, setup) if job.debugger else None
    launcher, suite = debugger.launcher() if debugger else setup.launcher, suite_in(job.cell, job.plan.suite)
    # The context shares the result's lists and mappings, so finished cases are kept if `observe` raises.
    context = JobContext(
        **vars(job_result), session=session, job=job, suite=suite, setup=setup, launcher=launcher, hooks=hooks
    )
    try:
        job.plan.observe(context)
    finally:
        setup.builder.slots.end_job()
        for process, (test, began) in list(context.under_way.items()):
            context.running(process, None)
            if session.interrupted:
                job_result.notes.append(f"{test} had run for {time.monotonic() - began:.0f} s when it was interrupted")
    for cause in dict.fromkeys(setup.runner.restarts()):
        message = f"{setup.runner.name} died between two cases, and was restarted: {cause}"
        job_result.raised.append(RaisedWarning(kind=WarningKind.GUEST_RESTARTED, message=message, suite=job.plan.name))
    if debugger:
        debugger.add_backtraces(job_result.observations)


def _package_versions(setup: CellSetup, packages: tuple[str, ...]) -> dict[str, str]:
    versions = setup.libraries.versions(setup.builder) if setup.libraries and packages else {}
    return {name: versions[name] for each in packages if (name := each.partition("=")[0]) in versions}


def give_up(job: Job, job_result: JobResult, error: XrunError) -> None:
    """Record the error for every case that has not finished, or for the whole suite if its cases are not known."""
    pending = [WHOLE_SUITE]
    if (names := job.cases()) is not None:
        done = {each.result.parent or name for name, each in job_result.observations.items()}
        pending = [name for name in names if job.may_want(name) and name not in done]
    if not job_result.facts.compiler and not isinstance(error, Cancelled):
        job_result.facts = replace(job_result.facts, error=str(error))
    for name in pending:
        job_result.observations[name] = job.stopped_by(name, error)
