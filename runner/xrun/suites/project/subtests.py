"""Runs a program of a test framework, and makes each of its sub-tests a case.

All the selected sub-tests run in one process. If that process dies, the sub-test that was running gets the blame, and
the rest run in a new one. A failure that no sub-test accounts for, such as a crash at exit, is a case of its own, under
the name of the test.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from xrun.record.model import Extent, Status, grouped
from xrun.record.unmatched import unmatched_glob
from xrun.suites.base import Observation, Output
from xrun.suites.endings import record_failure, sanitizer_report
from xrun.suites.project.built import BuiltProject
from xrun.suites.project.collecting import FinishedTest, Launch, observed, run_test, shortened
from xrun.suites.project.frameworks import DISABLED, NEVER_RAN, Framework, SubResult, is_cut_off
from xrun.suites.project.outputs import text_output
from xrun.warning_kinds import WarningKind

_LONGEST_SELECTION = 50_000
"""The most characters of names for one process. Linux limits a single argument to 128 KiB."""
_MOST_BLIND_RUNS = 40
"""How many processes in a row may die without starting any sub-test, before the test is given up as a whole."""
_MOST_RECHECKS = 20
"""How many of a program's failed sub-tests are run again alone."""
_WORST_FIRST = ("unfinished", "failed", "passed", "skipped")


@dataclass(frozen=True, kw_only=True)
class FrameworkTest:
    name: str
    framework: Framework
    launch: Launch
    """Starts the program with the project's own arguments. Further ones can be added at the end."""
    passed: Callable[[FinishedTest], bool]
    """The suite's own verdict on a process."""
    compares: bool
    whole: bool
    """Whether all its sub-tests are wanted."""
    has_own_limit: bool = False
    """Whether the time limit is the project's, for the test as a whole. xrun's own limit is for one case."""


def run_sub_tests(project: BuiltProject, test: FrameworkTest) -> list[Observation] | None:
    """Return the observations, or None if the program does not act as its framework does and must be run as it is."""
    context, framework = project.context, test.framework
    if context.job.debugger:
        return None if test.whole else _under_debugger(project, test)
    listing = run_test(project, replace(test.launch, report_arguments=framework.listing_arguments, is_main=False))
    names = Counter(framework.listed(listing.report, listing.stdout.text) if listing.ending.code is not None else ())
    if not names or listing.error:
        # A program that cannot even list its sub-tests has failed for any of them that was asked for.
        is_broken = not test.whole and (listing.error or not listing.inner_ending.ok)
        return (
            [observed(project, test.name, listing, passed=False, compares=False, pattern=None)] if is_broken else None
        )
    wanted = [name for name in names if test.whole or context.job.wants(f"{test.name}/{name}", test.name)]
    runs = _Runs(project, test, names)
    observations = runs.run(wanted)
    for glob in framework.unmatched_filters(" ".join(test.launch.argv), names) if test.whole else ():
        message = f"in {test.name}, the filter '{glob}' matches no sub-test"
        context.raised.append(unmatched_glob(message, suite=context.job.plan.name))
    alone = replace(test, whole=False, launch=replace(test.launch, is_main=False))
    for name, failed in list(runs.failed_after_others.items())[:_MOST_RECHECKS]:
        if all(each.ran for each in _Runs(project, alone, names).run([name]) or [failed]):
            failed.result.mark_order_dependent()
    # Once a sub-test has failed, the exit status cannot show a further failure, such as that of a leak check. A `known`
    # entry for that sub-test would then hide it. So the others must also succeed without it.
    if observations and runs.passed_beside_failure and not runs.unexplained:
        others = _Runs(project, alone, names)
        others.run(runs.passed_beside_failure)
        if others.unexplained:
            return [*(each for each in observations if each.result.parent), others.unexplained[0]]
    return observations


def _under_debugger(project: BuiltProject, test: FrameworkTest) -> list[Observation]:
    """GDB is asked for one case by its full name, and hides how the program ends."""
    case = min(project.context.job.only or [test.name])
    argv = [*test.launch.argv, *test.framework.select([case.removeprefix(f"{test.name}/")])]
    done = run_test(project, replace(test.launch, argv=argv))
    observation = observed(project, case, done, passed=test.passed(done), compares=False, pattern=None)
    observation.result.parent = test.name
    return [observation]


def _batches(names: list[str]) -> Iterator[list[str]]:
    batch, length = list[str](), 0
    for name in names:
        if length > _LONGEST_SELECTION:
            yield batch
            batch, length = [], 0
        batch.append(name)
        length += len(name) + 1
    if batch:
        yield batch


def _was_cut_short(done: FinishedTest) -> bool:
    """Whether the program began to run sub-tests and never came to their end, whatever its exit status."""
    return done.exited_early or is_cut_off(done.report)


class _Runs:
    def __init__(self, project: BuiltProject, test: FrameworkTest, listed: Counter[str]) -> None:
        """`listed` counts the sub-tests of each name. Those with the same name make one case."""
        self._project, self._context, self._test, self._listed = project, project.context, test, listed
        self._found: dict[str, Observation] = {}
        self._restarts_at = b"" if test.has_own_limit else test.framework.start_line
        self.failed_after_others: dict[str, Observation] = {}
        self.passed_beside_failure: list[str] = []
        self._waiting = deque[list[str]]()
        self.unexplained: list[Observation] = []
        self._slow: Observation | None = None
        self._blind_runs = 0
        self._has_run_all = False
        self._passed_over: list[str] = []
        self._outside = ""
        self._files: dict[str, Output] = {}

    def run(self, wanted: list[str]) -> list[Observation] | None:
        runs_all, launch = self._test.whole, replace(self._test.launch, restarts_at=self._restarts_at)
        if runs_all:
            self._waiting.append(wanted)
        else:
            self._waiting += [[name] for name in wanted] if self._context.job.isolate else _batches(wanted)
        while self._waiting:
            names = self._waiting.popleft()
            argv = [*launch.argv, *([] if runs_all else self._test.framework.select(names))]
            done = run_test(
                self._project, replace(launch, argv=argv, report_arguments=self._test.framework.report_arguments)
            )
            results = self._test.framework.results(done.report, done.stdout.text)
            is_first_of_whole = runs_all and self._test.whole and not self._has_run_all
            if is_first_of_whole and not results and self._test.passed(done) and not _was_cut_short(done):
                return None
            self._take(names, done, results, was_unfiltered=runs_all)
            self._has_run_all |= runs_all
            runs_all, launch = False, replace(launch, is_main=False)
            # A program may apply a further choice to what the filter leaves, as GoogleTest does with its shards.
            if self._passed_over and not self._waiting:
                self._waiting.append(self._passed_over)
                runs_all, self._passed_over = True, []
        in_order = (self._found[name] for name in dict.fromkeys([*wanted, *self._found]) if name in self._found)
        return [*in_order, *self._test_itself()]

    def _take(self, names: list[str], done: FinishedTest, results: list[SubResult], *, was_unfiltered: bool) -> None:
        """Record what one process has shown, and queue the sub-tests that it did not get to."""
        if done.error:
            self._give_up(done)
            return
        asked, passed = set(names), self._test.passed(done)
        died = done.inner_ending.code is None or any(each.outcome == "unfinished" for each in results)
        died = died or _was_cut_short(done)
        decided = self._decided(results, asked, done, died=died)
        if not passed and any(each.outcome == "failed" for each in decided):
            self.passed_beside_failure += [each.name for each in decided if each.outcome == "passed"]
            # A skip may be the failure's doing, as under --gtest_fail_fast. Such sub-tests get another chance.
            decided = [each for each in decided if each.outcome != "skipped" or each.message == DISABLED]
        self._record(decided, done, first=next((each.name for each in results if each.outcome != "skipped"), ""))
        rest = [name for name in names if name not in self._found]
        if rest and asked.isdisjoint(each.name for each in decided) and (died or not passed):
            self._narrow_down(names, done, results)
            return
        self._blind_runs = 0
        if self._is_unexplained(done, results, decided, passed=passed):
            self.unexplained.append(self._as_one_case(done))
        if died or not passed:
            self._waiting.extendleft(reversed(list(_batches(rest))))
            return
        if not was_unfiltered and not self._has_run_all:
            self._passed_over += rest
            return
        status = Status.SKIPPED if was_unfiltered else Status.ERROR
        for name in rest:
            self._found[name] = self._observation(name, status, "the program lists this sub-test, but did not run it")

    def _decided(self, results: list[SubResult], asked: set[str], done: FinishedTest, *, died: bool) -> list[SubResult]:
        """The results that are final, one for each name. One that was not asked for stays if it fails or is news."""
        decided: list[SubResult] = []
        ran_out = (done.ending.timed_out and not self._restarts_at) or done.ending.over_memory
        for name, same in grouped((each for each in results if each.name), lambda each: each.name).items():
            worst = min(same, key=lambda each: _WORST_FIRST.index(each.outcome))
            is_bad = worst.outcome in ("failed", "unfinished")
            if name not in asked and not is_bad and (name in self._listed or name in self._found):
                continue
            if worst.outcome == "unfinished":
                # The time or the memory may have been used up by the sub-tests before it. It gets a fresh start.
                if ran_out and decided:
                    self._slow = self._slow or (self._as_one_case(done) if done.ending.timed_out else None)
                    continue
            elif died and len(same) < self._listed[name]:
                continue
            decided.append(worst)
        return decided

    def _record(self, results: Iterable[SubResult], done: FinishedTest, first: str) -> None:
        project, framework = self._project, self._test.framework
        everything = project.tidy(done.both.text)
        printed, _ = framework.divide(everything, done.report)
        stdout, outside = framework.divide(project.tidy(done.stdout.text), done.report)
        self._outside += outside if self._test.compares else ""
        self._files |= {output.name: output for output in done.files}
        for each in results:
            message, own = project.tidy(each.message), printed.get(each.name, "")
            seen = self._found[each.name] = self._observation(each.name, Status.REFERENCE, "")
            seen.result.seconds, seen.result.raised = each.seconds, [*done.raised]
            if each.outcome == "passed":
                text = stdout.get(each.name, "") if self._test.compares else ""
                seen.ran, seen.outputs = True, (text_output(self._context, "stdout", text),) if text else ()
                seen.result.extent = Extent(unnamed=each.sections) if each.sections else None
                seen.result.expected_to_fail = bool(each.message)
                self._context.fail_on_sanitizer_report(seen, own)
            elif each.outcome == "unfinished":
                own = own if framework.keeps_stdout else f"{message}\n{everything}"
                self._blame(seen, done, own)
            else:
                seen.result.status = Status.FAILED if each.outcome == "failed" else Status.SKIPPED
                seen.result.message = " ".join(message.split())[:300] or f"the program reports it as {each.outcome}"
                seen.result.exit_code = done.inner_ending.code if each.outcome == "failed" else None
                own = own if framework.keeps_stdout and own else f"{message}\n{own}"
                its_stdout = stdout.get(each.name, "")
                seen.said = (framework.keeps_stdout and its_stdout) or f"{message}\n{its_stdout}"
                if each.message == NEVER_RAN:
                    seen.result.raised.append(self._context.warning(WarningKind.PROGRAM_NOT_RUN, NEVER_RAN))
            if seen.result.status in (Status.FAILED, Status.CRASHED) and each.name != first:
                self.failed_after_others[each.name] = seen
            if seen.outputs or seen.result.status.is_finding:
                seen.result.printed = shortened(own)

    def _blame(self, observation: Observation, done: FinishedTest, printed: str) -> None:
        record_failure(observation.result, self._project.platform, done.inner_ending, printed, done.timeout)
        if done.inner_ending.ok:
            observation.result.message = "the program exited with status 0 before this sub-test had ended"

    def _narrow_down(self, names: list[str], done: FinishedTest, results: list[SubResult]) -> None:
        """If a process has failed without saying in which sub-test, try half of them at a time."""
        if not self._blind_runs and self.unexplained and self.unexplained[-1].result.signal:
            self.unexplained.pop()  # the last process died on its way to these sub-tests too
        self._blind_runs += 1
        has_got_nowhere = not self._found and not self._test.framework.keeps_stdout
        if results or has_got_nowhere or done.ending.timed_out or self._blind_runs > _MOST_BLIND_RUNS:
            self._give_up(done)
        elif len(names) == 1:
            seen = self._found[names[0]] = self._observation(names[0], Status.FAILED, "")
            seen.result.printed = self._as_one_case(done).result.printed
            self._blame(seen, done, seen.result.printed)
        else:
            for half in (names[len(names) // 2 :], names[: len(names) // 2]):
                self._waiting.extendleft(reversed(list(_batches(half))))

    def _is_unexplained(
        self, done: FinishedTest, results: list[SubResult], decided: list[SubResult], *, passed: bool
    ) -> bool:
        """Whether a process has failed in a way that none of its sub-tests accounts for."""
        outcomes = {each.outcome for each in results}
        messages = [self._found[each.name].result.message for each in decided]
        report = sanitizer_report(self._project.tidy(done.both.text))
        if report and report not in messages and (not passed or self._as_one_case(done, passed=True).result.message):
            return True
        if any(not each.name and each.outcome == "failed" for each in results):
            return True
        if passed or "unfinished" in outcomes:  # an unfinished sub-test has the blame, or gets a fresh start
            return False
        if outcomes == {"skipped"} and done.inner_ending.code == self._test.framework.status_if_all_skipped != 0:
            return False
        return done.inner_ending.code is None or not any(each.outcome == "failed" for each in decided)

    def _give_up(self, done: FinishedTest) -> None:
        self.unexplained.insert(0, self._as_one_case(done))
        self._waiting.clear()

    def _as_one_case(self, done: FinishedTest, *, passed: bool = False) -> Observation:
        return observed(self._project, self._test.name, done, passed=passed, compares=False, pattern=None)

    def _observation(self, name: str, status: Status, message: str) -> Observation:
        result = self._context.result(f"{self._test.name}/{name}", status, message)
        result.parent = self._test.name
        return Observation(result)

    def _test_itself(self) -> list[Observation]:
        """The case for what belongs to no sub-test, if there is any such thing."""
        if self.unexplained:
            return self.unexplained[:1]
        if self._slow and self._test.has_own_limit:
            has_hung = any(each.result.status is Status.TIMEOUT for each in self._found.values())
            if not has_hung:
                return [self._slow]
        text = [text_output(self._context, "stdout", self._outside)] if self._outside.strip() else []
        if self._test.whole and (outputs := (*text, *self._files.values())):
            return [Observation(self._context.result(self._test.name), ran=True, outputs=outputs)]
        return []
