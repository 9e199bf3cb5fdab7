"""Runs a built project's tests in their order, as CTest would."""

import threading
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from xrun.record.model import Status
from xrun.suites.base import Observation
from xrun.suites.binaries import Binary
from xrun.suites.cmake.ctest import Test
from xrun.suites.collecting import CUT_OFF, Attempt, Launch, attempt, observed
from xrun.suites.endings import SANITIZER_REPORT
from xrun.suites.stage import Stage


class Schedule:
    def __init__(self, stage: Stage, tests: list[Test], pattern: bytes | None) -> None:
        self._stage, self._bench, self._pattern = stage, stage.bench, pattern
        self._runner = stage.bench.site.runner
        self.tests = tests
        self.started_target = False
        self._ended = {test.name: threading.Event() for test in tests}
        self._broken_fixtures: dict[str, Observation] = {}
        self._given_up = False

    def run(self) -> None:
        bench = self._bench
        if self._runner is not bench.site.builder:
            self._runner.put(self._stage.root, {"bin/xrun-cmake": Path(__file__).with_name("cmake.sh").read_bytes()})
        # A thread takes the tests in their order, so whatever one waits for is already under way.
        width = self._runner.slots.total if bench.suite.parallel and not bench.job.debugger else 1
        bench.session.map(self._in_turn, enumerate(self.tests, 1), width)
        for test in self.tests:
            bench.seen[test.name] = bench.seen.pop(test.name)

    def _in_turn(self, numbered: tuple[int, Test]) -> None:
        bench, (number, test) = self._bench, numbered
        try:
            for name in test.after:
                self._ended[name].wait()
            if self._given_up:
                return
            with ExitStack() as locks:  # they hold across cells, which share the machine's ports and files
                for name in sorted(set(test.listed("RESOURCE_LOCK"))):
                    locks.enter_context(bench.session.locked("resource", self._runner.name, name))
                bench.doing(f"test {number} of {len(self.tests)}")
                observation = self._observe(test)
            if observation.result.status.is_finding or observation.result.status is Status.ERROR:
                self._broken_fixtures |= dict.fromkeys(test.listed("FIXTURES_SETUP"), observation)
            bench.record(observation)
        except BaseException:
            self._given_up = True
            raise
        finally:
            self._ended[test.name].set()

    def _observe(self, test: Test) -> Observation:
        stage, bench = self._stage, self._bench
        if not_run := self._not_run(test):
            return Observation(bench.result(test.name, *not_run))
        done = attempt(stage, self._launch(test))
        self.started_target |= done.started_target
        if done.both.dropped and test.has_patterns:
            return Observation(bench.result(test.name, Status.ERROR, CUT_OFF))
        verdict, reason = self._verdict(test, done)
        if verdict == "skipped" and not done.doubt:
            return Observation(bench.result(test.name, Status.SKIPPED, reason))
        compares = bench.suite.compare == "stdout"
        observation = observed(
            stage, test.name, done, passed=verdict == "passed", compares=compares, pattern=self._pattern
        )
        result = observation.result
        if reason and result.status is Status.FAILED:
            result.message = reason
        if observation.ran and not observation.objection and not compares:
            result.printed = ""
        if observation.ran and not done.started_target:
            result.notes.append("it started no program built for the target")
        return observation

    def _verdict(self, test: Test, done: Attempt) -> tuple[str, str]:
        printed = self._stage.as_built(done.both.text)
        if not done.ending.ok and SANITIZER_REPORT.search(printed):  # neither WILL_FAIL nor a pattern means this
            return "failed", ""
        # A script that expects a failure may well mean a crash. One that just exits 0 has more likely hidden it.
        expects_failure = test.properties.get("WILL_FAIL") or test.listed("PASS_REGULAR_EXPRESSION")
        return test.verdict(done.ending if expects_failure else done.inner_ending, printed)

    def _folder(self, test: Test) -> PurePosixPath:
        return PurePosixPath(self._stage.there(test.properties.get("WORKING_DIRECTORY", self._stage.root / "build")))

    def _command(self, test: Test) -> list[str]:
        stage, folder = self._stage, self._folder(test)
        argv = [stage.there(word) for word in test.command]
        name = PurePosixPath(argv[0]).name
        if name == "xrun-emulator" and len(argv) > 1 and stage.is_program(folder / argv[1]):
            return argv[1:]
        if name.startswith("qemu-"):  # the project's own emulator would not have the cell's CPU
            return next((argv[at:] for at, word in enumerate(argv) if stage.is_program(folder / word)), argv)
        if name == "cmake" and self._runner is not self._bench.site.builder:
            return [str(stage.root / "bin/xrun-cmake"), *argv[1:]]
        return argv

    def _launch(self, test: Test) -> Launch:
        stage, cell, properties = self._stage, self._bench.job.cell, test.properties
        argv, folder = self._command(test), self._folder(test)
        if direct := stage.is_program(folder / argv[0]):
            argv[0] = str(folder / argv[0])

        def limit(own: float) -> float:
            """The project chose its limits for real hardware, so a slow target may raise them."""
            return max(own, cell.target.timeout or 0)

        def after_match(printed: str) -> float | None:
            matched = test.finds("TIMEOUT_AFTER_MATCH", printed) is not None
            return limit(properties["TIMEOUT_AFTER_MATCH"]["timeout"]) if matched else None

        own = 0 if self._bench.job.debugger else properties.get("TIMEOUT")
        return Launch(
            argv=test.with_environment(argv, stage.there),
            cwd=folder,
            env=test.environment(stage.there),
            timeout=limit(own) if own else cell.timeout(self._bench.suite),
            direct=direct,
            slots=self._runner.slots.total if properties.get("RUN_SERIAL") else max(1, properties.get("PROCESSORS", 1)),
            new_timeout=after_match if "TIMEOUT_AFTER_MATCH" in properties else None,
        )

    def _not_run(self, test: Test) -> tuple[Status, str] | None:
        stage = self._stage
        if test.properties.get("DISABLED"):
            return Status.SKIPPED, "the project has disabled it"
        if not test.command:
            return Status.FAILED, "not run: CTest did not find its program"
        for fixture in test.listed("FIXTURES_REQUIRED"):
            if setup := self._broken_fixtures.get(fixture):
                status = Status.ERROR if setup.result.status is Status.ERROR else Status.FAILED
                return status, f"not run: its fixture {fixture} was not set up, as {setup.result.case} did not pass"
        if files := [stage.there(name) for name in test.listed("REQUIRED_FILES")]:
            script = 'for name; do [ -e "$name" ] || echo "$name"; done'
            if absent := self._runner.chore(script, *(self._folder(test) / name for name in files)):
                return Status.FAILED, f"not run: its required file {stage.tidy(absent.splitlines()[0])} is missing"
        if stage.kind_of(program := self._folder(test) / self._command(test)[0]) is Binary.FOREIGN:
            return Status.ERROR, (
                f"{stage.tidy(str(program))} was not built for {self._bench.facts.arch}. "
                "In a nested CMake project, pass on CMAKE_TOOLCHAIN_FILE; or leave the test out with `tests`."
            )
        return None
