"""Whether a case gives the same result in every run, and with any number of threads. Other experiments rely on that."""

from dataclasses import dataclass, replace

from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import Change, Evidence, Inquiry, Pair, Weight, with_env
from xrun.explain.threads import starts_threads, with_jitter
from xrun.explain.trials import cured_by
from xrun.matrix.cells import Cell

THREAD_COUNTS = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


@dataclass(frozen=True)
class Steadiness:
    evidence: Evidence
    """Confirms `nondeterministic` if the result varies so much that most experiments cannot be trusted."""
    failing_repeat: int | None
    """A value of `Inquiry.repeat` with which the case fails, if it ever does."""


def _agree(q: Inquiry, a: Rerun, b: Rerun) -> bool:
    """A failure's message does not count, since it may have an address or a time in it."""
    if a.ran and b.ran:
        return q.rerunner.alike(a, b)
    return (a.ran, a.result.status, a.result.signal) == (b.ran, b.result.status, b.result.signal)


def _until_it_varies(q: Inquiry, cell: Cell, most: int) -> list[Rerun]:
    runs = [replace(q, repeat=0).run(cell)]
    while len(runs) < most and _agree(q, runs[0], runs[-1]):
        runs.append(replace(q, repeat=len(runs)).run(cell))
    return runs


def steadiness(q: Inquiry) -> Steadiness:
    """Run both cells several times. Threads tend to keep to one order by themselves, so they are made to pause."""
    is_elusive = q.passes(q.baseline) or q.case.flaky
    ours = _until_it_varies(
        q, q.cell, q.affordable_runs(30, seconds=15) if is_elusive else q.affordable_runs(6, seconds=1)
    )
    failing = next((repeat for repeat, rerun in enumerate(ours) if not q.passes(rerun)), None)
    tried = {q.cell.name: ours}
    if q.reference_cell and _agree(q, ours[0], ours[-1]):
        tried[q.reference_cell.name] = _until_it_varies(q, q.reference_cell, max(2, len(ours) - 1))
    varying = [(name, runs) for name, runs in tried.items() if not _agree(q, runs[0], runs[-1])]
    traced = varying[0][1][0].cell if varying else q.cell
    if starts_threads(q):
        traced = with_jitter(q, traced)
        runs = [] if varying else _until_it_varies(q, traced, q.affordable_runs(16, seconds=5))
        if runs and not _agree(q, runs[0], runs[-1]):
            varying = [(f"{q.cell.name} when its threads pause at random", runs)]
    if not varying:
        return Steadiness(Evidence(Weight.RULED_OUT, f"it gives the same result in {len(ours)} runs"), failing)
    name, runs = varying[0]
    detail = f"the same program gives different results from run to run, in {name}"
    # Garbage that always fails may still come of a cause that an experiment can cure, every time.
    is_always_wrong = runs is ours and not starts_threads(q) and not any(map(q.passes, ours)) and not q.case.flaky
    weight = Weight.SUPPORTS if is_always_wrong and _is_reference_steady(q) else Weight.CONFIRMED
    pair = Pair(traced, traced, "in another run", varies=True)
    return Steadiness(Evidence(weight, detail, "nondeterministic", pair=pair), failing)


def _is_reference_steady(q: Inquiry) -> bool:
    runs = _until_it_varies(q, q.reference_cell, q.affordable_runs(6, seconds=1)) if q.reference_cell else []
    return not runs or _agree(q, runs[0], runs[-1])


def thread_count(q: Inquiry) -> Evidence:
    one = Change("with one thread", lambda _, cell: with_env(cell, **dict.fromkeys(THREAD_COUNTS, "1")))
    evidence = cured_by(q, one, needs_optimiser=False)
    if evidence.weight is Weight.CONFIRMED:
        return replace(evidence, detail=f"the result depends on the number of threads; {evidence.detail}")
    return replace(evidence, partial=None)
