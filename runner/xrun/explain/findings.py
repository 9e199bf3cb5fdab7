"""Explains a stored run's findings, within a time budget."""

import threading
import time
from collections.abc import Sequence

from xrun.errors import Mistake
from xrun.experiments.rerunner import Rerunner
from xrun.experiments.stored import StoredRun
from xrun.explain.diagnostics import explanation_of_unbuilt
from xrun.explain.study import study
from xrun.record.model import CaseResult, Explanation, Status, grouped
from xrun.session import Session


def explain(session: Session, stored: StoredRun, findings: Sequence[CaseResult], budget: float) -> None:
    """Set the `explanation` of each finding. Experiments stop after `budget` seconds."""
    for case in findings:
        if case.status is Status.UNBUILT:
            case.explanation = explanation_of_unbuilt(session, stored, case)
    runnable = [case for case in findings if case.status is not Status.UNBUILT]
    jobs = [job for pool in _pools(runnable) for job in _jobs(session, stored, pool)]
    session.listener.planned(len(jobs))
    trace_by = time.monotonic() + budget / 3

    def study_job(job: tuple[Rerunner, list[CaseResult]]) -> None:
        rerunner, cases = job
        study(stored, rerunner, cases, trace_by)
        session.listener.finished(f"{cases[0].cell} {cases[0].suite}", cases)

    timer = threading.Timer(min(budget, threading.TIMEOUT_MAX), session.stop.set)
    timer.start()
    try:
        session.map(study_job, jobs)
    finally:
        timer.cancel()


def _pools(findings: list[CaseResult]) -> list[list[CaseResult]]:
    """Split the findings into pools that can share a rerunner, and with it their builds and results.

    Cells of the same suite share a pool as long as they agree on the saved inputs of each case.
    """
    pools: list[list[CaseResult]] = []
    for cases in grouped(findings, lambda case: (case.suite, case.cell)).values():
        for pool in pools:
            inputs = {case.case: case.inputs for case in pool}
            if pool[0].suite == cases[0].suite and all(inputs.get(c.case, c.inputs) == c.inputs for c in cases):
                pool += cases
                break
        else:
            pools.append(cases)
    return pools


def _jobs(session: Session, stored: StoredRun, pool: list[CaseResult]) -> list[tuple[Rerunner, list[CaseResult]]]:
    """Return the findings of each cell in a pool, with the rerunner that they all share.

    A case that cannot be loaded with its saved inputs is left out, and gets the reason as its explanation.
    """
    suite, usable = pool[0].suite, {}
    stored.rerunner(session, suite, [])  # a mistake in the suite itself is raised here, and ends the command
    for name, cases in grouped(pool, lambda case: case.case).items():
        try:
            stored.rerunner(session, suite, [cases[-1]])
            usable[name] = cases[-1]
        except Mistake as mistake:
            for case in cases:
                case.explanation = Explanation(cause="unknown", confidence="suspected", evidence=str(mistake))
    rerunner = stored.rerunner(session, suite, list(usable.values()), for_experiments=True)
    by_cell = grouped((case for case in pool if case.case in usable), lambda case: case.cell)
    return [(rerunner, cases) for cases in by_cell.values()]
