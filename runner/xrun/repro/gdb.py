"""Hands the terminal to GDB, with the case stopped at its fault."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace

from xrun.backends.base import backend_of
from xrun.errors import Mistake, Unavailable
from xrun.experiments.rerunner import Rerunner
from xrun.jobs.debugger import debuggable
from xrun.jobs.execution import run_job
from xrun.machines.base import Command
from xrun.matrix.cells import Cell
from xrun.passed import revealed
from xrun.record.model import CaseResult, Status
from xrun.suites.base import Hooks


def check_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Mistake("--gdb needs a terminal. Without one, `xrun explain` prints the backtrace.")


def debug(rerunner: Rerunner, cell: Cell, case: CaseResult, say: Callable[[str], None]) -> None:
    if not backend_of(cell).is_local:
        say(f"GDB needs this terminal, so the case is built and run here, and not on the {cell.backend} backend.")
    cell = debuggable(backend_of(cell).to_local(cell))
    job, sessions = replace(rerunner.job(cell, [case.case]), debugger="interactive"), []
    # A wrong number has no moment at which it goes wrong, so GDB then stops where the code under test starts.
    stop_at = "" if case.status in (Status.CRASHED, Status.TIMEOUT) else job.plan.entry_function(job, case.case)

    def hand_over(command: Command) -> None:
        if not stop_at and case.status is Status.TIMEOUT:
            say("It hangs: press Ctrl-C to stop it where it is.")
        env = os.environ | revealed(command.env) | {"XRUN_GDB_SESSION": "1", "XRUN_GDB_BREAK": stop_at}
        env["XRUN_GDB_FRAME"] = case.backtrace[0].function if case.backtrace else ""
        before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is now GDB's
        try:
            # The user ends this one, so it has no deadline.
            sessions.append(subprocess.run(command.argv, cwd=command.cwd, env=env, check=False))
        finally:
            signal.signal(signal.SIGINT, before)

    seen = run_job(rerunner.session, job, Hooks(before_command=hand_over)).observations
    if not sessions:
        raise Unavailable(
            f"the case did not start: {next((each.result.message for each in seen.values()), 'it is gone')}"
        )
