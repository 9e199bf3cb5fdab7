"""Runs one program's cases in as few processes as it can.

After a crash or a hang, the case that was running fails, and a new process resumes with the next one.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import ClassVar

import numpy as np

from xrun.compare.types import TYPES
from xrun.errors import Unavailable
from xrun.machines.base import Command, Deadline, Ending
from xrun.record.model import CaseResult, Status
from xrun.suites.arrays.messages import Message, MessageReader, PrintedReader, Tag
from xrun.suites.arrays.model import Argument, ArrayCase, Role, Span, SweepJob, SweepObservation, poisons
from xrun.suites.base import JobContext, Observation, Output
from xrun.suites.endings import record_failure

HARNESS = Path(__file__).with_name("harness.c")

_MOST_RANGES = 2000
"""The most ranges of cases that go into one command line."""
_UNSURE = "?"
"""Marks an output that may have unwritten elements, until a second run has shown which."""

_Settle = Callable[[ArrayCase, Observation], None]
"""Receives each case's observation once it is final."""


@dataclass
class Process:
    """What one harness process has reported so far."""

    ready: bool = False
    done: list[Observation] = field(default_factory=list)
    fault: Message | None = None
    blocks: list[tuple[int, int | bytes]] = field(default_factory=list)
    stopped_at: int | None = None


@dataclass(frozen=True, kw_only=True)
class Batch:
    cases_share_state: ClassVar[bool] = True
    """Whether a case can leave something behind for a later one, such as a static variable."""

    context: JobContext
    program: PurePosixPath
    inputs: PurePosixPath
    env: Mapping[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    """The code path that each kernel must take, by the kernel's name."""
    replaced: dict[str, str] = field(default_factory=dict)
    """The `reference` function that this cell calls in place of each kernel, by the kernel's name."""

    @property
    def _span(self) -> Span | None:
        return self.context.job.span if isinstance(self.context.job, SweepJob) else None

    @property
    def start_up_limit(self) -> float:
        """The seconds that a process may take to get to its first case."""
        return max(self.context.job.cell.timeout(self.context.suite), 10)

    def run(self, cases: Sequence[ArrayCase]) -> None:
        """Run the cases, and record their observations.

        Each output is filled with a poison value before the call. If an output still holds that value, the case is run
        again with another one, to tell an unwritten element from a true result that happens to equal the poison.
        """
        context, unsure = self.context, {}

        def settle(case: ArrayCase, observation: Observation) -> None:
            if observation.ran and any(output.unwritten == _UNSURE for output in observation.outputs):
                unsure[case.name] = observation
            else:
                context.record(observation)

        def confirm(case: ArrayCase, second: Observation) -> None:
            first = unsure[case.name]
            if second.ran:
                first.outputs = tuple(map(self._with_unwritten, case.outputs, first.outputs, second.outputs))
            context.record(first if second.ran else second)

        self._run_all(cases, self._span.poison if self._span else 0, settle)
        self._run_all([case for case in cases if case.name in unsure], 1, confirm)

    def _with_unwritten(self, argument: Argument, first: Output, second: Output) -> Output:
        if not first.unwritten:
            return first
        kind, spool = TYPES[argument.dtype], self.context.session.spool
        before, after = (kind.bits(spool.get(output.digest)) for output in (first, second))
        unwritten = (before != after) & (kind.is_integer or before == poisons(kind)[0])
        flags = unwritten.reshape(-1, kind.parts).any(axis=1)
        return replace(first, unwritten=spool.put(flags.tobytes()) if flags.any() else "")

    def _run_all(self, cases: Sequence[ArrayCase], poison: int, settle: _Settle) -> None:
        at = 0
        while at < len(cases):
            ranges, count = _ranges(cases[at : at + 1] if self.context.job.isolate else cases[at:])
            at += self._process(cases[at : at + count], poison, ranges, settle)

    def _process(self, cases: Sequence[ArrayCase], poison: int, ranges: list[str], settle: _Settle) -> int:
        """Start the harness once for these cases. Returns how many of them it has passed to `settle`."""
        context, token, process = self.context, secrets.token_hex(8), Process()
        timeout = context.job.cell.timeout(context.suite)
        deadline, printed = Deadline(self.start_up_limit), PrintedReader(token.encode())
        arguments = [str(poison), *ranges]
        if (span := self._span) and (sweep := cases[0].sweep):
            arguments += ["fetch" if span.fetch else "digest", str(span.first), str(span.count), str(sweep.block)]

        def handle(message: Message) -> None:
            if message.tag == Tag.DONE and len(process.done) < len(cases):
                process.done.append(self._observation(cases[len(process.done)], message, process))
            elif message.tag == Tag.BLOCK:
                process.blocks.append((message.a, message.data or message.b))
            elif message.tag == Tag.STOPPED_AT:
                process.stopped_at = message.a
            elif message.tag == Tag.READY:
                process.ready, deadline.seconds = True, timeout
            else:
                process.fault = message
            deadline.restart()
            if message.tag in (Tag.READY, Tag.DONE):
                context.running(token, cases[len(process.done)].name if len(process.done) < len(cases) else None)

        reader = MessageReader(token.encode(), handle, printed.keep)
        argv = context.launcher.argv(self.program, self.inputs, token, *arguments)
        env = {**context.launcher.env, **context.job.cell.run_env(context.suite), **self.env}
        command = Command(argv, context.setup.runner.work, env)
        try:
            ending = context.execute(command, reader, printed, deadline)
            context.running(token, None)
            if reader.garbled and not process.fault and ending.ok:
                raise Unavailable(
                    "the harness's reports were garbled on their way; the emulator must pass stdout on as it is"
                )
            if ending.over_memory and len(cases) > 1:
                # Any of the cases so far may have used that memory, or all of them together. Each is run by itself.
                suspects = cases[: len(process.done) + 1]
                process.done.clear()
                for case in suspects:
                    self._run_all([case], poison, settle)
                return len(suspects)
            self._record_ending(cases, process, ending, printed.by_case(), timeout)
        finally:
            texts = printed.by_case()
            for index, observation in enumerate(process.done):
                observation.result.printed = observation.result.printed or context.own_output(texts.get(index, ""))
                context.fail_on_sanitizer_report(observation, observation.result.printed)
                observation.shared_process = index > 0 and process.ready and self.cases_share_state
                settle(cases[index], observation)
        return len(process.done)

    def _observation(self, case: ArrayCase, message: Message, process: Process) -> Observation:
        context, result, at = self.context, self.context.result(case.name), message.b
        if case.sweep:
            return SweepObservation(result, ran=True, blocks=tuple(process.blocks))
        result.seconds, result.path = round(message.c / 1e9, 3), message.data[:at].decode(errors="replace")
        if case.kernel in self.replaced:
            result.called_reference = True
            result.notes.append(f"as the reference, this cell called {self.replaced[case.kernel]} instead")
        if message.a:
            result.notes.append("it left the rounding mode changed; xrun restored it for the next case")
        outputs = []
        for argument in case.outputs:
            kind, data = TYPES[argument.dtype], message.data[at : at + argument.size]
            at += argument.size
            if argument.order == "F":
                data = np.frombuffer(data, f"V{kind.size}").reshape(argument.shape, order="F").tobytes("C")
            unwritten = _UNSURE if self._may_hold_poison(case, argument, data) else ""
            outputs.append(Output(argument.name, kind.name, argument.shape, context.session.spool.put(data), unwritten))
        wanted = self.paths.get(case.kernel, result.path)
        failed_check = ""
        if wanted != result.path:
            failed_check = f"took the {result.path or 'unnamed'} path, where the target expects {wanted}"
        return Observation(result, ran=True, outputs=tuple(outputs), failed_check=failed_check)

    def _may_hold_poison(self, case: ArrayCase, argument: Argument, data: bytes) -> bool:
        kind, job = TYPES[argument.dtype], self.context.job
        if argument.role is not Role.OUT or argument.name == "return" or job.debugger:
            return False
        # Integers have no NaN, so `y += ...` on an uninitialised output gives the same wrong sum in every cell. To
        # catch that, the reference cell always runs such a case with both poisons.
        if kind.is_integer and job.as_reference and argument.name not in case.expected:
            return True
        return poisons(kind)[0].to_bytes(kind.unit, "little") in data

    def _record_ending(
        self, cases: Sequence[ArrayCase], process: Process, ending: Ending, texts: dict[int, str], timeout: float
    ) -> None:
        """If the process did not end well, add a failed observation for the case that is responsible.

        That is the case that was running, or the last case if the process failed while it was exiting.
        """
        finished = len(process.done) == len(cases)
        if finished and ending.ok:
            return
        printed = "".join(text for index, text in texts.items() if index >= len(process.done) - finished)
        printed = self.context.own_output(printed)
        if finished:
            process.done.pop()
        # A failure before `main` applies to every case.
        for case in cases[len(process.done) : len(process.done) + 1 if process.ready else None]:
            result = self.context.result(case.name)
            record_failure(result, self.context.job.cell.platform, ending, printed, timeout)
            result.printed = printed
            if process.fault:
                _describe_fault(result, case, process.fault)
            elif ending.over_memory:
                process.done.append(SweepObservation(result, blocks=tuple(process.blocks)))
                break
            elif result.status is Status.FAILED and not finished and "undefined behaviour" not in result.message:
                result.message = f"{ending} in the middle of the case" if process.ready else result.message
            self.describe_failure(result, case)
            if finished:
                result.message += " (after the last case, while exiting)"
            elif not process.ready:
                self.describe_failed_start(result)
            process.done.append(SweepObservation(result, blocks=tuple(process.blocks), stopped_at=process.stopped_at))

    def describe_failure(self, result: CaseResult, case: ArrayCase) -> None:
        """Improve the result of a case that has ended its process, where an executor knows more about its program."""

    def describe_failed_start(self, result: CaseResult) -> None:
        result.message += " (before main)"


def _ranges(cases: Sequence[ArrayCase]) -> tuple[list[str], int]:
    """Describe runs of consecutive records as OFFSET+COUNT. Also returns how many of the cases those ranges cover."""
    runs: list[list[int]] = []
    end = -1
    for case in cases:
        if case.offset != end:
            if len(runs) == _MOST_RANGES:
                break
            runs.append([case.offset, 0])
        runs[-1][1] += 1
        end = case.end
    return [f"{offset}+{count}" for offset, count in runs], sum(count for _, count in runs)


def _describe_fault(result: CaseResult, case: ArrayCase, fault: Message) -> None:
    argument, offset = case.arguments[fault.a], fault.b
    size = TYPES[argument.dtype].size
    where = f"{-offset} bytes before the start" if offset < 0 else f"{offset - argument.size} bytes past the end"
    where = where.replace("0 bytes past", "just past", 1) if offset == argument.size else where
    what = "wrote" if fault.tag == Tag.STRAY_WRITE else f"{result.signal}: read or wrote"
    result.buffer = argument.name
    result.message = f"{what} {where} of '{argument.name}' (element {offset // size:,} of {argument.size // size:,})"
