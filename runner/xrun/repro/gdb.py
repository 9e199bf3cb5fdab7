"""Hands the terminal to GDB, with the case stopped at its fault."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace

from xrun.backends.base import backend_of, is_plainly_local
from xrun.errors import Mistake, Unavailable
from xrun.experiments.rerunner import Rerunner
from xrun.jobs.debugger import debuggable
from xrun.jobs.execution import run_job
from xrun.machines.base import Command
from xrun.machines.commandlog import log_command
from xrun.matrix.cells import Cell
from xrun.passed import revealed
from xrun.record.model import CaseResult, Status
from xrun.suites.base import Hooks

_FOR_THE_TERMINAL = ("TERM", "TERMINFO", "COLUMNS", "LINES", "XDG_CONFIG_HOME")


def check_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Mistake("--gdb needs a terminal. Without one, `xrun explain` prints the backtrace.")


def debug(rerunner: Rerunner, cell: Cell, case: CaseResult, say: Callable[[str], None]) -> None:
    if not is_plainly_local(cell):
        say(f"GDB needs this terminal, so the case is built and run here, and not on the {cell.backend} backend.")
    cell = debuggable(backend_of(cell).to_local(cell))
    job, sessions = replace(rerunner.job(cell, [case.case]), debugger="interactive"), []
    # Only a crash or a hang has a natural place to stop. Otherwise GDB stops where the code under test starts.
    stop_at = "" if case.status in (Status.CRASHED, Status.TIMEOUT) else job.plan.studied.entry_function(job, case.case)

    def hand_over(command: Command) -> None:
        if not stop_at and case.status is Status.TIMEOUT:
            say("It hangs: press Ctrl-C to stop it where it is.")
        frame = case.backtrace[0].function if case.backtrace else ""
        settings = {"XRUN_GDB_SESSION": "1", "XRUN_GDB_BREAK": stop_at, "XRUN_GDB_FRAME": frame}
        log_command(command.argv, command.cwd, {**command.env, **settings})
        terminal = {name: os.environ[name] for name in _FOR_THE_TERMINAL if name in os.environ}
        env = rerunner.session.local.environment | terminal | revealed(command.env) | settings
        before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is meant for GDB, and must not stop xrun
        try:
            # There is no timeout, because the user decides when the session ends.
            sessions.append(subprocess.run(command.argv, cwd=command.cwd, env=env, check=False))
        finally:
            signal.signal(signal.SIGINT, before)

    observations = run_job(rerunner.session, job, Hooks(before_command=hand_over)).observations
    if not sessions:
        reason = next((each.result.message for each in observations.values()), "it is gone")
        raise Unavailable(f"the case did not start: {reason}")
