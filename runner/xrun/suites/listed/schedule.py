"""Runs a built project's tests in their order, as CTest would."""

import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.errors import Unbuilt
from xrun.record.model import WHOLE_SUITE, Status, grouped
from xrun.suites.base import Observation
from xrun.suites.endings import sanitizer_report
from xrun.suites.listed.ctest import InvalidTest, Settings, Test, split_command
from xrun.suites.listed.launching import CannotLaunch, TestLauncher
from xrun.suites.listed.settings import ListedSuite
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.collecting import CUT_OFF, FinishedTest, observed, run_test, shortened
from xrun.suites.project.evidence import require_evidence
from xrun.suites.project.subtests import FrameworkTest, run_sub_tests

_VERDICTS_DIFFER = (
    "it was run twice, for its stdout alone and for both streams in their order, and the verdicts differ. "
    "Move it to a suite without `compare: stdout` and `check`."
)


def run_custom_commands(project: BuiltProject, settings: Settings, lines: Iterable[str], subject: str) -> bool:
    """Run the commands of CTEST_CUSTOM_PRE_TEST or CTEST_CUSTOM_POST_TEST, and return whether all of them succeeded.

    The first failure stops the rest. It is recorded as a case for the whole suite, whose message starts with `subject`.
    """
    for line in lines:
        project.context.doing(f"running {project.tidy(line)}")
        properties = {"WORKING_DIRECTORY": "."}
        step = Test(name=WHOLE_SUITE, command=split_command(line), properties=properties, settings=settings)
        observation = _TestRun(project, step).observe()
        if not observation.ran and not project.context.job.debugger:  # GDB hides how a program ends
            status = Status.ERROR if observation.result.status is Status.ERROR else Status.FAILED
            reason = observation.result.message.removeprefix("not run: ")
            message = f"{subject} `{project.tidy(line)}` failed: {reason}"
            project.context.record(Observation(replace(observation.result, status=status, message=message)))
            return False
    return True


class Scheduler:
    def __init__(
        self, project: BuiltProject[ListedSuite], tests: list[Test], pattern: bytes | None, unbuilt: dict[str, Unbuilt]
    ) -> None:
        """`unbuilt` has the error for each test whose programs did not build."""
        self._project, self._context, self._pattern, self._unbuilt = project, project.context, pattern, unbuilt
        self._runner = project.context.setup.runner
        self._tests = tests
        self._ended = {test.name: threading.Event() for test in tests}
        self._broken_fixtures: dict[str, Observation] = {}
        self._aborted = False

    def run(self) -> None:
        context = self._context
        # The threads take the tests in order, so any test that one waits for has already been taken. That rules out a
        # deadlock.
        width = self._runner.slots.total if context.suite.parallel and not context.job.debugger else 1
        context.session.map(self._run_when_ready, enumerate(self._tests, 1), width)
        by_test = grouped(context.observations.values(), lambda each: each.result.parent or each.result.case)
        for case in (each.result.case for test in self._tests for each in by_test.get(test.name, ())):
            context.observations[case] = context.observations.pop(case)

    def _run_when_ready(self, numbered: tuple[int, Test]) -> None:
        context, (number, test) = self._context, numbered
        try:
            for name in test.after:
                self._ended[name].wait()
            if self._aborted:
                return
            # The locks hold across cells, because those share the machine's ports and files.
            with ExitStack() as locks:
                for name in sorted(set(test.listed("RESOURCE_LOCK"))):
                    locks.enter_context(context.session.locked("resource", self._runner.name, name))
                context.doing(f"test {number} of {len(self._tests)}")
                observations = self._observe(test)
            for observation in observations:
                if observation.result.needs_attention:
                    self._broken_fixtures |= dict.fromkeys(test.listed("FIXTURES_SETUP"), observation)
                context.record(observation)
        except BaseException:
            self._aborted = True
            raise
        finally:
            self._ended[test.name].set()

    def _observe(self, test: Test) -> list[Observation]:
        """Returns one observation, or one for each selected sub-test."""
        context = self._context
        if test.left_out:
            skipped = context.result(test.name, Status.SKIPPED, test.left_out)
            return [Observation(skipped, is_meant_to_skip=test.is_for_other_builds)]
        if failure := self._unbuilt.get(test.name):
            return [context.job.stopped_by(test.name, failure)]
        for fixture in test.listed("FIXTURES_REQUIRED"):
            if setup := self._broken_fixtures.get(fixture):
                status = setup.result.status if setup.result.status in (Status.ERROR, Status.UNBUILT) else Status.FAILED
                message = f"not run: its fixture {fixture} was not set up, as {setup.result.case} did not pass"
                return [Observation(context.result(test.name, status, message))]
        run = _TestRun(self._project, test)
        is_fixture = bool(test.listed("FIXTURES_SETUP") or test.listed("FIXTURES_CLEANUP"))
        whole, compares = is_fixture or context.job.wants(test.name), context.suite.compare == "stdout"
        observations = None if self._pattern else run.observe_sub_tests(compares=compares, whole=whole)
        if observations is None:
            observations = [run.observe(compares=compares, pattern=self._pattern)] if whole else []
        for each in observations:
            each.result.raised += [context.warning(kind, message) for kind, message in test.warnings()]
        return observations


class _TestRun:
    """Runs one test, and gives it CTest's verdict."""

    def __init__(self, project: BuiltProject, test: Test) -> None:
        self._project, self._test = project, test

    def observe(self, *, compares: bool = False, pattern: bytes | None = None) -> Observation:
        context, name = self._project.context, self._test.name
        try:
            return self._observe(compares, pattern)
        except InvalidTest as why:
            return Observation(context.result(name, Status.FAILED, f"not run: {why}"))
        except CannotLaunch as why:
            return Observation(context.result(name, Status.ERROR, str(why)))

    def observe_sub_tests(self, *, compares: bool, whole: bool) -> list[Observation] | None:
        """Returns None if the test has no sub-tests."""
        launcher = TestLauncher(self._project, self._test)
        if (framework := launcher.framework()) is None:
            return None
        try:
            launch = launcher.launch(one_stream=False)
        except (InvalidTest, CannotLaunch):
            return [self.observe()]
        test = FrameworkTest(
            name=self._test.name,
            framework=framework,
            launch=launch,
            passed=lambda done: self._verdict(done)[0] != "failed",
            compares=compares,
            whole=whole,
            has_own_limit=self._test.properties.get("TIMEOUT", 0) > 0,
        )
        return run_sub_tests(self._project, test)

    def _observe(self, compares: bool, pattern: bytes | None) -> Observation:
        project, context, test = self._project, self._project.context, self._test
        # CTest's patterns see both streams in the order of writing, which only a single pipe preserves.
        needs_order = test.has_patterns and not context.job.debugger
        needs_stdout = compares or pattern is not None
        done = self._attempt(one_stream=needs_order and not needs_stdout)
        if done.both.dropped and (test.has_patterns or test.is_judged_by_stdout):
            return Observation(context.result(test.name, Status.ERROR, CUT_OFF))
        verdict, reason = self._verdict(done)
        if needs_order and needs_stdout and _order_is_unknown(done):
            again = self._attempt(one_stream=True)
            in_order = self._verdict(again)
            same_run = again.ending == done.ending and Counter(again.both.data) == Counter(done.both.data)
            if in_order[0] != verdict and not same_run:
                return Observation(context.result(test.name, Status.ERROR, _VERDICTS_DIFFER))
            verdict, reason = in_order
        if verdict == "skipped" and not done.error:
            skipped = context.result(test.name, Status.SKIPPED, reason)
            skipped.printed = shortened(project.tidy(done.both.text))
            return Observation(skipped)
        observation = observed(project, test.name, done, passed=verdict == "passed", compares=compares, pattern=pattern)
        observation.result.expected_to_fail = bool(test.properties.get("WILL_FAIL"))
        if reason and observation.result.status is Status.FAILED:
            observation.result.message = reason
        if observation.ran and not (observation.failed_check or compares or test.properties.get("WILL_FAIL")):
            observation.result.printed = ""
        if _only_serves_others(test):
            observation.result.only_serves = not done.started_target
        else:
            require_evidence(context, observation, done)
        return observation

    def _attempt(self, *, one_stream: bool) -> FinishedTest:
        launcher = TestLauncher(self._project, self._test)
        launch = launcher.launch(one_stream=one_stream)
        done = run_test(self._project, launch)
        # An earlier test may have removed this one's folder or program. If so, `locate` raises the precise reason.
        if done.ending.unstarted:
            launcher.locate(launcher.command()[0])
        return done

    def _verdict(self, done: FinishedTest) -> tuple[str, str]:
        project, test = self._project, self._test
        printed = project.context.own_output(project.as_built(done.both.data.decode(errors="surrogateescape")))
        # A sanitizer's report is never the failure that WILL_FAIL or a pattern was written to expect.
        if not done.ending.ok and sanitizer_report(printed):
            return "failed", ""
        # If a test expects a failure, a crash inside its script may well be that failure. In any other test, a script
        # that exits 0 after a crash has more likely hidden it.
        expects_failure = test.properties.get("WILL_FAIL") or test.listed("PASS_REGULAR_EXPRESSION")
        ending = done.ending if expects_failure else done.inner_ending
        if test.is_judged_by_stdout:
            return test.verdict(ending, done.stdout.data)
        return test.verdict(ending, printed.encode(errors="surrogateescape"))


def _only_serves_others(test: Test) -> bool:
    """Whether a test is a step around other tests, which prepares for them or compares the files that they wrote."""
    if test.name == WHOLE_SUITE or test.listed("FIXTURES_SETUP") or test.listed("FIXTURES_CLEANUP"):
        return True
    name = PurePosixPath(test.command[0]).name if test.command else ""
    is_file_tool = name in ("cmp", "diff") or (test.command[1:2] == ["-E"] and test.command[2:3] != ["env"])
    return is_file_tool and bool(test.after)


def _order_is_unknown(done: FinishedTest) -> bool:
    """Whether a test that ran to its end wrote to both of its separate streams."""
    return done.ending.code is not None and not done.error and 0 < len(done.stdout.data) < len(done.both.data)
