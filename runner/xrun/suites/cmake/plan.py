"""A CMake suite: builds the project, and runs each of its tests as a case."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.errors import Unavailable
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import Status
from xrun.suites.base import Bench, Observation, Plan
from xrun.suites.cmake.ctest import Test, in_order, parse_tests
from xrun.suites.cmake.project import CMAKE_PROGRAMS, built, list_tests
from xrun.suites.collecting import attempt, observed
from xrun.suites.endings import SANITIZER_REPORT
from xrun.suites.stage import Stage, staged
from xrun.toolchains.tools import Needs

_RAN_NO_PROGRAM = "it started no program built for the target"


@dataclass(frozen=True, kw_only=True, eq=False)
class CMakePlan(Plan):
    project: str
    """Relative to the tree's root."""
    patterns: dict[Path, bytes]

    def cases(self, cell: Cell) -> None:
        return None

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        fetching = ("git", "ca-certificates") if suite.network else ()
        return Needs(
            cxx=True,
            programs=CMAKE_PROGRAMS,
            build_packages=(*suite.build_packages, *fetching),
            packages=suite.packages,
            runs_while_building=True,
        )

    def needs_reference(self, case: str | None) -> bool:
        """Even when the tests judge themselves, the reference cell says which tests there should be."""
        return True

    def observe(self, bench: Bench) -> None:
        with built(bench, self.project) as workspace:
            tests = parse_tests(list_tests(bench, workspace))
            if not tests:
                raise Unavailable(
                    "the project has no tests. Does it lack enable_testing(), or need -DBUILD_TESTING=ON?"
                )
            picked = [test.name for test in tests if re.search(bench.suite.tests or "", test.name)]
            if not picked:
                raise Unavailable(f"`tests: {bench.suite.tests}` matches none of the project's {len(tests)} tests")
            ordered = in_order(tests, set(filter(bench.pending, picked)))
            with staged(bench, workspace) as stage:
                if bench.site.runner is not bench.site.builder:
                    bench.site.runner.put(
                        stage.root, {"bin/xrun-cmake": Path(__file__).with_name("cmake.sh").read_bytes()}
                    )
                broken_fixtures: dict[str, str] = {}
                for number, test in enumerate(ordered, 1):
                    bench.doing(f"test {number} of {len(ordered)}")
                    observation = self._run(stage, test, broken_fixtures)
                    if observation.result.status.is_finding or observation.result.status is Status.ERROR:
                        broken_fixtures |= dict.fromkeys(test.listed("FIXTURES_SETUP"), test.name)
                    bench.record(observation)
        ran = [seen for seen in bench.seen.values() if seen.ran]
        if not bench.job.globs and bench.job.only is None and all(_RAN_NO_PROGRAM in seen.result.notes for seen in ran):
            for seen in ran:
                seen.ran, seen.result.status = False, Status.ERROR
                seen.result.message = (
                    f"no test started a program built for {bench.facts.arch}, so nothing of it was tested"
                )

    def _run(self, stage: Stage, test: Test, broken_fixtures: dict[str, str]) -> Observation:
        bench, suite, runner = stage.bench, stage.bench.suite, stage.bench.site.runner
        if test.properties.get("DISABLED"):
            return Observation(bench.result(test.name, Status.SKIPPED, "the project has disabled it"))
        if reason := _cannot_run(stage, test, broken_fixtures):
            return Observation(bench.result(test.name, Status.FAILED, f"not run: {reason}"))
        argv = [stage.there(word) for word in test.command]
        if argv[0] == stage.there(stage.workspace.emulator) and len(argv) > 1:
            argv = argv[1:] if stage.is_program(argv[1]) else argv
        if runner is not bench.site.builder and PurePosixPath(argv[0]).name == "cmake":
            argv[0] = str(stage.root / "bin/xrun-cmake")
        cwd = PurePosixPath(stage.there(test.properties.get("WORKING_DIRECTORY", stage.workspace.root / "build")))
        timeout = test.properties.get("TIMEOUT") or bench.job.cell.timeout(suite)
        direct = stage.is_program(str(cwd / argv[0]))
        done = attempt(stage, test.with_environment(argv, stage.there), cwd, {}, timeout, direct=direct)
        verdict, reason = test.verdict(done.ending, done.printed)
        if not done.ending.ok and SANITIZER_REPORT.search(done.printed):  # neither WILL_FAIL nor a pattern means this
            verdict, reason = "failed", ""
        if verdict == "skipped" and not done.doubt:
            return Observation(bench.result(test.name, Status.SKIPPED, reason))
        pattern = self.patterns[suite.check] if suite.check else None
        observation = observed(
            stage, test.name, done, passed=verdict == "passed", compares=suite.compare == "stdout", pattern=pattern
        )
        if reason and observation.result.status is Status.FAILED:
            observation.result.message = reason
        if observation.ran:
            observation.result.printed = ""
            observation.result.notes += [] if done.started_target else [_RAN_NO_PROGRAM]
        return observation


def _cannot_run(stage: Stage, test: Test, broken_fixtures: dict[str, str]) -> str:
    if not test.command:
        return "CTest did not find its program"
    for fixture in test.listed("FIXTURES_REQUIRED"):
        if fixture in broken_fixtures:
            return f"its fixture {fixture} was not set up, as {broken_fixtures[fixture]} failed"
    if files := [stage.there(name) for name in test.listed("REQUIRED_FILES")]:
        cwd = PurePosixPath(stage.there(test.properties.get("WORKING_DIRECTORY", stage.root)))
        if absent := stage.bench.site.runner.chore(
            'for name; do [ -e "$name" ] || echo "$name"; done', *files, cwd=cwd
        ):
            return f"its required file {stage.tidy(absent.splitlines()[0])} is missing"
    return ""
