"""Backtraces of cases that crash."""

from dataclasses import replace

from xrun.errors import Unavailable
from xrun.experiments.rerunner import Rerunner
from xrun.jobs.debugger import debuggable
from xrun.jobs.execution import run_job
from xrun.matrix.cells import Cell
from xrun.record.model import Frame, Status


def backtrace(rerunner: Rerunner, cell: Cell, case: str) -> list[Frame]:
    """Run a case under GDB and return its backtrace. Raise `Unavailable` with the reason if there is none."""
    job = replace(rerunner.job(debuggable(cell), [case]), debugger="backtrace")
    observations = run_job(rerunner.session, job).observations
    result = (observations.get(case) or next(iter(observations.values()))).result if observations else None
    if result is None or not result.backtrace:
        stopped = result.message if result and result.status in (Status.ERROR, Status.UNBUILT) else ""
        raise Unavailable(stopped or "it did not stop under GDB")
    return result.backtrace
