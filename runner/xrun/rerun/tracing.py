"""Backtraces of cases that crash."""

from dataclasses import replace

from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.record.model import Frame, Status
from xrun.rerun.lab import Lab
from xrun.running.debugger import debuggable


def backtrace(lab: Lab, cell: Cell, case: str) -> list[Frame]:
    seen = lab.execute(replace(lab.job(debuggable(cell), [case]), debugger="backtrace")).seen
    result = (seen.get(case) or next(iter(seen.values()))).result if seen else None
    if result is None or not result.backtrace:
        stopped = result.message if result and result.status in (Status.ERROR, Status.UNBUILT) else ""
        raise Unavailable(stopped or "it did not stop under GDB")
    return result.backtrace
