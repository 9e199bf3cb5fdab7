"""Runs a cell's tests in as few pytest processes as pays.

After a crash or a hang, the test that was running is blamed, and a new process goes on with the next. Starting one
takes seconds under an emulator, so a further process joins in only while a slot is idle and much is left to do.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from xrun.errors import Mistake, Unavailable, XrunError
from xrun.machines.base import Ending
from xrun.record.model import WHOLE_SUITE, Status
from xrun.suites.base import Observation
from xrun.suites.project.collecting import shortened
from xrun.suites.python import outcomes
from xrun.suites.python.folder import TestFolder
from xrun.suites.python.messages import Message
from xrun.suites.python.process import Process
from xrun.suites.python.sharing import Shares

_USAGE_ERROR, _NO_TESTS = 4, 5
_MOST_RECHECKED_CRASHES = 3
_SPLIT_OFF = "it ran in another process than the tests before it in its file; if it needs those, say `parallel: files`"


@dataclass(kw_only=True)
class PytestRun:
    folder: TestFolder
    request: dict[str, Any]
    variables: dict[str, str]
    pattern: bytes | None
    is_wanted: Callable[[str, str], bool]
    """Is given a test and its file."""
    record: Callable[[Observation], None]
    listed: dict[str, str] | None = None
    """The file of each test that pytest has collected, wanted or not."""
    python_version: str = ""
    loaded: set[str] = field(default_factory=set)
    """The files of the tree that the tests have imported."""
    reviews: list[Message] = field(default_factory=list)
    """What the processes have said about gaps."""
    _shares: Shares | None = None
    _broken: list[str] = field(default_factory=list)
    """The files that ended a process while they were loaded."""
    _processes: list[Process] = field(default_factory=list)
    _seconds_to_start: float = 0.0
    _crashes: int = 0
    _helpers_work: bool = True
    """False once a further process has failed to start, or has collected other tests than the first."""
    _failed: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        context = self.folder.context
        slots = context.setup.runner.slots
        with ThreadPoolExecutor(slots.total) as pool:
            workers: list[Future[None]] = [pool.submit(self._work, None)]
            while running := [each for each in workers if not each.done()]:
                if any(each.exception() for each in workers if each.done()):
                    self._failed.set()
                if self._shares and (self._failed.is_set() or not self._shares.has_work_to_share):
                    self._dismiss_idle_helpers()
                elif self._shares and context.suite.parallel and self._is_helper_needed(len(running)):
                    stack = ExitStack()
                    if stack.enter_context(slots.spare()):
                        workers.append(pool.submit(self._help, stack))
                        continue
                wait(running, timeout=0.1)
        for each in workers:
            each.result()
        for name in self._shares.unfinished if self._shares else ():
            self._record_error(name, "it did not run, since pytest could not be started again")

    def _is_helper_needed(self, running: int) -> bool:
        assert self._shares
        starting = sum(each.listed is None for each in list(self._processes))
        has_room = running < self.folder.context.setup.runner.slots.total
        return (
            has_room
            and self._helpers_work
            and self._shares.is_worth_another_process(self._seconds_to_start * (1 + starting))
        )

    def _dismiss_idle_helpers(self) -> None:
        for process in list(self._processes):
            if process.listed is None and process.request["is_spare"]:
                process.dismiss()

    def _help(self, slot: ExitStack) -> None:
        assert self._shares
        with slot:
            self._work(self._shares.new_stretch())

    def _work(self, stretch: deque[str] | None) -> None:
        """Start one process after another, until no test is left. The first worker has no stretch yet."""
        is_helper, isolates = stretch is not None, self.folder.context.job.isolate

        def next_tests(process: Process) -> list[str]:
            nonlocal stretch
            assert self._shares and process.listed is not None
            stretch = self._shares.first if stretch is None else stretch
            is_done = self._failed.is_set() or process.is_dismissed or (isolates and (process.waiting or process.ended))
            if is_done or (process.request["is_spare"] and not self._has_the_same_tests(process)):
                return []
            while tests := self._shares.take(stretch, 1 if isolates else None):
                for name in (name for name in tests if name not in process.listed):
                    self._record_error(name, "pytest does not give it the same id in every process")
                if known := [name for name in tests if name in process.listed]:
                    return known
            return []

        while True:
            process = Process(
                folder=self.folder,
                request=self.request | {"broken": list(self._broken), "is_spare": is_helper and not stretch},
                variables=self.variables,
                on_message=self._handle,
                next_tests=next_tests,
            )
            self._processes.append(process)
            try:
                ending = process.run(slots=0 if is_helper else 1)
                is_of_no_use = process.request["is_spare"] and not self._has_the_same_tests(process)
                if is_of_no_use and not process.is_dismissed:
                    self._helpers_work = False
                if is_of_no_use or process.is_dismissed or not self._conclude(process, ending):
                    return
            finally:
                self._processes.remove(process)
                with suppress(XrunError):
                    self.folder.context.setup.runner.remove(process.scratch)
            if self._shares and stretch is not None:
                self._shares.give_back(stretch, process.waiting)
                if not stretch or self._failed.is_set():
                    return

    def _has_the_same_tests(self, process: Process) -> bool:
        return process.listed == self.listed

    def _record_error(self, name: str, message: str) -> None:
        result = outcomes.new_result(self.folder, name, (self.listed or {})[name])
        result.status, result.message = Status.ERROR, message
        self.record(Observation(result))
        assert self._shares
        self._shares.note_ended(name)

    def _handle(self, process: Process, message: Message) -> None:
        event, context = message["event"], self.folder.context
        if event == "started":
            self.python_version = message["python"]
        elif event == "collecting" and self.listed is None:
            context.doing(f"collecting {message['file']}")
        elif event == "collected" and self.listed is None:
            # Two collectors may share a file, as for its tests and its doctests. A skip must not replace a failure.
            observation = outcomes.of_collection(self.folder, message)
            if observation and (message["outcome"] == "failed" or observation.result.case not in context.observations):
                self.record(observation)
        elif event == "listed" and self.listed is None:
            self._share_out(process, message)
        elif event == "began" and self._shares:
            context.doing(self._shares.progress)
        elif event == "reviewed":
            self.reviews.append(message)
        elif event == "finished":
            self.loaded.update(message["loaded"])
        elif event == "ended" and self._shares and self.listed:
            observation = outcomes.of_test(self.folder, message, self.listed[message["name"]], self.pattern)
            if observation.result.status is Status.FAILED and message["name"] in self._shares.split_off:
                observation.result.notes.append(_SPLIT_OFF)
            self._shares.note_ended(message["name"])
            self.record(observation)
            process.last_has_passed = observation.ran
            if message["after"]:
                self.record(outcomes.of_shared_fixture(self.folder, message, self.listed[message["name"]]))

    def _share_out(self, process: Process, message: Message) -> None:
        context, suite = self.folder.context, self.folder.context.suite
        self.loaded.update(message["loaded"])
        self.listed, self._seconds_to_start = message["tests"], process.seconds_to_start
        self._shares = Shares(
            {name: file for name, file in message["tests"].items() if self.is_wanted(name, file)},
            slots=context.setup.runner.slots.total if suite.parallel else 1,
            unit="tests" if context.job.isolate else self._finest_split,
        )

    @property
    def _finest_split(self) -> str:
        suite = self.folder.context.suite
        # The tests of one file may draw from one random generator, and must get the same numbers in every cell.
        if suite.compare in ("arrays", "stdout"):
            return "files"
        return suite.parallel if isinstance(suite.parallel, str) else "parameters"

    def _conclude(self, process: Process, ending: Ending) -> bool:
        """Blame whatever a process was doing, if it did not end well. Returns whether another one could get further."""
        busy_with, timeout = process.busy_with, process.deadline.seconds
        is_expected = ending.ok or (ending.code == _NO_TESTS and not process.ended)
        if process.listed is not None and not busy_with and not process.waiting and is_expected:
            return True
        printed = process.last_output()
        if busy_with and busy_with["event"] == "began":
            self._blame_test(process, busy_with["name"], ending, printed)
        elif process.listed is not None and process.ended:
            self._blame_test(process, process.ended[-1], ending, printed, is_over=True)
        elif busy_with and busy_with["is_file"] and busy_with["file"] not in self._broken:
            self._broken.append(file := busy_with["file"])
            observation = outcomes.of_ending(self.folder, file, file, ending, printed, timeout)
            observation.result.message += " (while pytest loaded it)"
            self.record(observation)
        elif process.listed is not None and not process.waiting and self.listed:
            return True  # it had no test, so those that did will show the same fault
        else:
            self._blame_suite(process, ending, printed)
            return False
        return True

    def _blame_test(self, process: Process, name: str, ending: Ending, printed: str, *, is_over: bool = False) -> None:
        assert self.listed and self._shares
        shared_process = bool(set(process.ended) - {name})
        if ending.over_memory and shared_process and not is_over:
            process.waiting.insert(0, name)  # the earlier tests may have used that memory, so it gets a fresh process
            return
        # A test that has not passed keeps its own result, which a `known` entry may name.
        blamed = self.listed[name] if is_over and not process.last_has_passed else name
        observation = outcomes.of_ending(
            self.folder, blamed, self.listed[name], ending, printed, process.deadline.seconds, is_midway=not is_over
        )
        if is_over:
            observation.result.message += f" (after {name.rpartition('::')[2]} had ended)"
        else:
            self._shares.note_ended(name)
        # Each of these is run again in a process of its own, which is too slow to do for many.
        if shared_process and observation.result.status is Status.CRASHED:
            self._crashes += 1
            observation.shared_process = self._crashes <= _MOST_RECHECKED_CRASHES
        self.record(observation)

    def _blame_suite(self, process: Process, ending: Ending, printed: str) -> None:
        lines = [line.strip() for line in self.folder.tidy(printed).splitlines() if line.strip()]
        if not process.has_started and not ending.signal:
            raise Unavailable(f"the target's Python {ending} before pytest began: {' '.join(lines[-3:])[:600]}")
        is_in_conftest = "while loading conftest" in printed
        if ending.code == _USAGE_ERROR and not is_in_conftest:
            if process.has_failures:  # pytest cannot find a test in a file that it could not load
                return
            errors = " ".join(line for line in lines if "error:" in line.lower() and "usage:" not in line)
            is_plugin = any(words in errors for words in ("unrecognized arg", "Missing required", "requires pytest"))
            advice = ". If that takes a plugin or a newer pytest, name it under `wheels`." if is_plugin else ""
            raise Mistake(f"pytest refuses its arguments: {(errors or ' '.join(lines[-3:]))[:600]}{advice}")
        observation = outcomes.of_ending(
            self.folder, WHOLE_SUITE, WHOLE_SUITE, ending, printed, process.deadline.seconds, is_midway=False
        )
        result = observation.result
        if is_in_conftest and ending.code is not None:
            cause = " ".join(line[1:].strip() for line in lines if line.startswith("E "))[:300]
            result.message = f"collection error in a conftest.py: {cause}"
            outcomes.blame_set_up(self.folder, result)
        else:
            result.message += " (before any test)"
        result.printed = shortened("\n".join(lines))
        self.record(observation)
