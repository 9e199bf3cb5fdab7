"""One pytest process in a cell: starts it, hands it batches of tests, and notes how far it has got."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from xrun.errors import Unavailable
from xrun.machines.base import Capture, Command, Deadline, Ending
from xrun.passed import revealed
from xrun.suites.base import PRINTED_LIMIT
from xrun.suites.project.collecting import STDOUT_LIMIT
from xrun.suites.python.folder import TestFolder
from xrun.suites.python.messages import Message, MessageReader

LEAST_SECONDS_TO_LOAD = 60
"""The least time limit for starting, for loading one file and for exiting. Those are slow, however quick the tests."""
_LAST_OUTPUT = 'for name; do [ ! -f "$name" ] || tail -c 65536 "$name"; done'


@dataclass(kw_only=True, eq=False)
class Process:
    folder: TestFolder
    request: dict[str, Any]
    variables: dict[str, str]
    on_message: Callable[["Process", Message], None]
    next_tests: Callable[["Process"], list[str]]
    busy_with: Message | None = None
    """The message with which the present test, or the loading of the present file, began."""
    listed: dict[str, str] | None = None
    waiting: list[str] = field(default_factory=list)
    """The tests that it has been given, and has not begun."""
    ended: list[str] = field(default_factory=list)
    has_failures: bool = False
    last_has_passed: bool = False
    has_started: bool = False
    is_dismissed: bool = False
    seconds_to_start: float = 0.0

    def __post_init__(self) -> None:
        context = self.folder.context
        self._timeout = context.job.cell.timeout(context.suite)
        self.deadline = Deadline(max(self._timeout, LEAST_SECONDS_TO_LOAD))
        self.scratch = context.setup.runner.work / context.session.unique("pytest")
        self._early_output = Capture(PRINTED_LIMIT)

    def run(self, slots: int) -> Ending:
        context, environment = self.folder.context, self.folder.environment
        keeps_stdout = context.suite.compare == "stdout" or bool(context.suite.check)
        request = self.request | {
            "arguments": [f"--basetemp={self.scratch}/tmp", *self.request["arguments"]],
            "keeps_stdout": keeps_stdout,
            "limits": [STDOUT_LIMIT if keeps_stdout else PRINTED_LIMIT, 1 << 20],
        }
        runner, variables = context.setup.runner, dict(self.variables)
        variables["PYTHONPATH"] = ":".join(
            filter(None, [revealed(variables).get("PYTHONPATH"), f"{environment.root}/watch"])
        )
        runner.put(self.scratch, {"request.json": json.dumps(request).encode()})
        argv = [str(environment.executable), "-m", "xrun_inside.worker", str(self.scratch)]
        with runner.slots.take(slots, context.session.stop):
            self._began, command = time.monotonic(), Command(argv, self.folder.cwd, variables, slots=0)
            ending = context.execute(command, MessageReader(self._handle), self._early_output, self.deadline)
        context.running(self.scratch, None)
        return ending

    def dismiss(self) -> None:
        """End a process that is no longer needed, and has not been given a test."""
        self.is_dismissed, self.deadline.seconds = True, 0

    def last_output(self) -> str:
        """What was printed since the present test began. If none has, pytest's own report says what went wrong."""
        names = ["stdout", "stderr", *([] if self.busy_with and self.busy_with["event"] == "began" else ["terminal"])]
        runner = self.folder.context.setup.runner
        printed = runner.run(Command(["sh", "-c", _LAST_OUTPUT, "sh", *names], self.scratch, slots=0)).stdout.text
        return self._early_output.text + printed

    def _handle(self, message: Message) -> None:
        event = message["event"]
        if event == "started":
            self._check_machine(message)
        elif event == "listed":
            self.listed, self.seconds_to_start = message["tests"], time.monotonic() - self._began
        elif event == "ready":
            self.waiting += (tests := self.next_tests(self))
            self.folder.context.setup.runner.put(self.scratch, {message["file"]: json.dumps(tests).encode()})
        elif event == "began":
            self.waiting.remove(message["name"])
        elif event == "ended":
            self.ended.append(message["name"])
        self.has_failures |= message.fields.get("outcome") == "failed"
        self.busy_with = message if event in ("collecting", "began") else None
        self.folder.context.running(self.scratch, message["name"] if event == "began" else None)
        self.on_message(self, message)
        if not self.is_dismissed:
            self.deadline.seconds = self._timeout if event == "began" else max(self._timeout, LEAST_SECONDS_TO_LOAD)
            self.deadline.restart()

    def _check_machine(self, message: Message) -> None:
        arch, self.has_started = self.folder.context.job.cell.arch, True
        # A 32-bit program on a 64-bit kernel may be told the kernel's architecture.
        is_named_so = message["machine"] == arch.uname or arch.bits == 32
        if not is_named_so or (message["byte_order"], message["word_size"]) != (arch.byte_order, arch.bits):
            seen = f"{message['word_size']}-bit, {message['byte_order']}-endian {message['machine']}"
            raise Unavailable(f"pytest runs on {seen}, and not on {arch.name}")
