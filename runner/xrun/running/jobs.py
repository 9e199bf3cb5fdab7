"""Runs one job. Threads, shards, cluster workers and experiments all come through here."""

from dataclasses import dataclass, field, replace

from xrun.build.probing import probe, quieted, unprobed
from xrun.errors import Cancelled, ConnectionLost, Mistake, Unavailable, Unbuilt, XrunError
from xrun.record.model import WHOLE_SUITE, CaseResult, CellResult, RaisedWarning, Status
from xrun.running.debugger import Debugger
from xrun.running.masking import Masker
from xrun.session import Session
from xrun.suites.base import Bench, Hooks, Job, Observation
from xrun.toolchains.sites import site_for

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
    outcome = JobResult(unprobed(job.cell))
    for reconnects in range(RECONNECTS + 1):
        try:
            _attempt(session, job, outcome, hooks or Hooks())
        except ConnectionLost as error:
            if job.cell.backend == "ssh" and reconnects < RECONNECTS and not session.stop.is_set():
                session.listener.note(f"{job.name}: {error}; trying again")
                outcome.notes.append(f"{error}; the unfinished cases were tried again")
                continue
            give_up(job, outcome, error)
        except XrunError as error:
            give_up(job, outcome, error)
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            give_up(job, outcome, Unavailable(f"on this machine: {error.strerror or error}{place}"))
        break
    if (names := job.plan.cases(job.cell)) and not job.span:
        outcome.seen = {name: outcome.seen[name] for name in names if name in outcome.seen}
    masker = Masker(job.cell.passed.values(), session.spool)
    masker.record(outcome)
    for observation in outcome.seen.values():
        masker.observation(observation)
    return outcome


def _attempt(session: Session, job: Job, outcome: JobResult, hooks: Hooks) -> None:
    session.check()
    session.listener.doing(job.name, "getting ready")
    needs = job.plan.needs(job.cell)
    site = site_for(session, job.cell, Debugger.with_needs(job, needs))
    outcome.facts = replace(outcome.facts, backend=site.backend)
    outcome.facts = probe(session, job.cell, site)
    if outcome.facts.error:
        raise Unavailable(outcome.facts.error)
    site = quieted(session, job.cell, site)
    debugger = Debugger(session, job, site) if job.debugger else None
    bench = Bench(
        session=session,
        job=job,
        site=site,
        facts=outcome.facts,
        launcher=debugger.launcher() if debugger else site.launcher,
        seen=outcome.seen,
        hooks=hooks,
        notes=outcome.notes,
        raised=outcome.raised,
        compiled=outcome.compiled,
    )
    job.plan.observe(bench)
    if debugger:
        debugger.add_backtraces(outcome.seen)


def give_up(job: Job, outcome: JobResult, error: XrunError) -> None:
    names = sorted(job.only or ()) if job.span else job.plan.cases(job.cell)
    pending = (
        [WHOLE_SUITE] if names is None else [name for name in names if job.wants(name) and name not in outcome.seen]
    )
    status = Status.UNBUILT if isinstance(error, Unbuilt) else Status.ERROR
    if not outcome.facts.compiler and not isinstance(error, Cancelled):
        outcome.facts = replace(outcome.facts, error=str(error))
    for name in pending:
        kernel = "" if names is None else job.plan.group(name)
        result = CaseResult(
            cell=job.cell.name, suite=job.plan.name, case=name, status=status, message=str(error), kernel=kernel
        )
        log = error.log if isinstance(error, Unbuilt) else ""
        outcome.seen[name] = Observation(result, log=log, mistake=isinstance(error, Mistake))
