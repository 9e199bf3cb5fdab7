"""Runs one job. Threads, shards, cluster workers and experiments all come through here."""

from dataclasses import dataclass, field, replace

from xrun.build.probing import probe, quieted, unprobed
from xrun.errors import Cancelled, ConnectionLost, Mistake, Unavailable, Unbuilt, XrunError
from xrun.jobs.debugger import Debugger
from xrun.jobs.masking import Masker
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, RaisedWarning, Status
from xrun.session import Session
from xrun.suites.base import Hooks, Job, JobContext, Observation
from xrun.toolchains.sites import setup_for

RECONNECTS = 2


@dataclass
class JobResult:
    facts: CellResult
    seen: dict[str, Observation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    raised: list[RaisedWarning] = field(default_factory=list)
    compiled: dict[str, str] = field(default_factory=dict)


def run_job(session: Session, job: Job, hooks: Hooks | None = None) -> JobResult:
    """Whatever goes wrong, every case that was asked for has an observation, and the finished ones are kept."""
    job_result = JobResult(unprobed(job.cell))
    for reconnects in range(RECONNECTS + 1):
        try:
            _attempt(session, job, job_result, hooks or Hooks())
        except ConnectionLost as error:
            if job.cell.backend == "ssh" and reconnects < RECONNECTS and not session.stop.is_set():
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
    if (names := job.plan.cases(job.cell)) and not job.span:
        job_result.seen = {name: job_result.seen[name] for name in names if name in job_result.seen}
    masker = Masker(job.cell.passed.values(), session.spool)
    masker.record(job_result)
    for observation in job_result.seen.values():
        masker.observation(observation)
    return job_result


def _attempt(session: Session, job: Job, job_result: JobResult, hooks: Hooks) -> None:
    session.check()
    session.listener.doing(job.name, "getting ready")
    needs = job.plan.needs(job.cell)
    setup = setup_for(session, job.cell, Debugger.with_needs(job, needs))
    job_result.facts = replace(job_result.facts, backend=setup.backend)
    job_result.facts = probe(session, job.cell, setup)
    if job_result.facts.error:
        raise Unavailable(job_result.facts.error)
    setup = quieted(session, job.cell, setup)
    debugger = Debugger(session, job, setup) if job.debugger else None
    context = JobContext(
        session=session,
        job=job,
        setup=setup,
        facts=job_result.facts,
        launcher=debugger.launcher() if debugger else setup.launcher,
        seen=job_result.seen,
        hooks=hooks,
        notes=job_result.notes,
        raised=job_result.raised,
        compiled=job_result.compiled,
    )
    job.plan.observe(context)
    if debugger:
        debugger.add_backtraces(job_result.seen)


def give_up(job: Job, job_result: JobResult, error: XrunError) -> None:
    names = sorted(job.only or ()) if job.span else job.plan.cases(job.cell)
    pending = (
        [WHOLE_SUITE] if names is None else [name for name in names if job.wants(name) and name not in job_result.seen]
    )
    status = Status.UNBUILT if isinstance(error, Unbuilt) else Status.ERROR
    if not job_result.facts.compiler and not isinstance(error, Cancelled):
        job_result.facts = replace(job_result.facts, error=str(error))
    for name in pending:
        kernel = "" if names is None else job.plan.group(name)
        result = CaseResult(
            cell=job.cell.name, suite=job.plan.name, case=name, status=status, message=str(error), kernel=kernel
        )
        log = error.log if isinstance(error, Unbuilt) else ""
        job_result.seen[name] = Observation(result, log=log, mistake=isinstance(error, Mistake))
