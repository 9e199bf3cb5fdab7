"""Shows how far a build has got, streams its output under `-v`, and keeps that output for the run folder."""

import re
from dataclasses import dataclass

from xrun.events import Listener
from xrun.machines import commandlog
from xrun.machines.base import Capture, Command, Finished, Machine

_LOG_LIMIT = 16 << 20
_NINJA_STEP = re.compile(r"\[(\d+)/(\d+)\] ?")


@dataclass(frozen=True)
class BuildReporter:
    """The reporter of one job."""

    listener: Listener
    task: str
    log: list[str]

    def step(self, number: int, total: int, line: str) -> None:
        self.listener.doing(self.task, f"step {number:,} of {total:,}: {line}")

    def add(self, shown: str, output: str) -> None:
        """Log a command that has ended. `shown` is the command as the user would type it."""
        self.log.append(f"$ {shown}\n{output}")
        if output.strip():
            self._stream(output.splitlines())

    def _stream(self, lines: list[str]) -> None:
        commandlog.log_comment("\n".join(f"{self.task}: {line}" for line in lines))

    def run(self, machine: Machine, command: Command, shown: str, doing: str) -> Finished:
        """Run a build command that may take long. Both its streams are in the result's `stdout`, as they came."""
        output, unfinished, step = Capture(_LOG_LIMIT), b"", (0, 0)

        def receive(chunk: bytes) -> None:
            nonlocal unfinished, step
            output(chunk)
            whole, _, unfinished = (unfinished[-10_000:] + chunk).rpartition(b"\n")
            if not (lines := [line for line in whole.decode(errors="replace").splitlines() if line.strip()]):
                return
            self._stream(lines)
            for found in filter(None, map(_NINJA_STEP.match, lines)):
                step = int(found[1]), int(found[2])
            if step[1]:
                self.step(*step, _NINJA_STEP.sub("", lines[-1].strip(), count=1))
            else:
                self.listener.doing(self.task, f"{doing}: {lines[-1].strip()}")

        self.listener.doing(self.task, doing)
        try:
            return Finished(machine.stream(command, receive, receive), output, Capture(2))
        finally:
            self.log.append(f"$ {shown}\n{output.text}")
