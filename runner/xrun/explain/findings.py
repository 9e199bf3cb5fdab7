"""Explains a stored run's findings, within a time budget."""

import threading
from collections.abc import Sequence

from xrun.errors import Mistake
from xrun.experiments.rerunner import Rerunner
from xrun.experiments.stored import StoredRun
from xrun.explain.study import study
from xrun.record.model import CaseResult, Explanation, Status
from xrun.session import Session


def explain(session: Session, stored: StoredRun, findings: Sequence[CaseResult], budget: float) -> None:
    """Sets each finding's `explanation`."""
    groups: dict[tuple[str, str], list[CaseResult]] = {}
    for case in findings:
        if case.status is Status.UNBUILT:
            _unexplained(case, f"it does not build, so there is nothing to run: {case.message}")
        else:
            groups.setdefault((case.suite, case.cell), []).append(case)
    rerunners = _rerunners(session, stored, list(groups.values()))
    session.listener.planned(len(rerunners))

    def one(item: tuple[Rerunner, list[CaseResult]]) -> None:
        rerunner, cases = item
        study(stored, rerunner, cases)
        session.listener.finished(f"{cases[0].cell} {cases[0].suite}", cases)

    timer = threading.Timer(min(budget, threading.TIMEOUT_MAX), session.stop.set)
    timer.start()
    try:
        session.map(one, rerunners)
    finally:
        timer.cancel()


def _unexplained(case: CaseResult, why: str) -> None:
    case.explanation = Explanation(cause="unknown", confidence="suspected", evidence=why)


def _rerunners(
    session: Session, stored: StoredRun, groups: list[list[CaseResult]]
) -> list[tuple[Rerunner, list[CaseResult]]]:
    """Cells share a rerunner, and so its builds and results, as long as they agree on each case's inputs."""
    shared: list[dict[tuple[str, str], CaseResult]] = []
    members: list[list[list[CaseResult]]] = []
    for cases in groups:
        own = {(case.suite, case.case): case for case in cases}
        for known, joined in zip(shared, members, strict=True):
            if joined[0][0].suite == cases[0].suite and all(known.get(k, c).inputs == c.inputs for k, c in own.items()):
                known |= own
                joined.append(cases)
                break
        else:
            shared.append(own)
            members.append([cases])
    rerunners = []
    for known, joined in zip(shared, members, strict=True):
        suite, usable = joined[0][0].suite, []
        stored.plan(session, suite, [])  # a mistake in the suite itself ends the command
        for case in known.values():
            try:
                stored.plan(session, suite, [case])
                usable.append(case)
            except Mistake as mistake:
                for other in (other for cases in joined for other in cases if other.case == case.case):
                    _unexplained(other, str(mistake))
        rerunner = Rerunner(session, stored.plan(session, suite, usable), stored.matrix.reference.name)
        names = {case.case for case in usable}
        rerunners += [(rerunner, kept) for cases in joined if (kept := [case for case in cases if case.case in names])]
    return rerunners
