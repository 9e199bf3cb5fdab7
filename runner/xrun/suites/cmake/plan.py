"""A CMake suite: builds the project, and runs each of its tests as a case."""

import re
from dataclasses import dataclass
from pathlib import Path

from xrun.build.tree import tree_around
from xrun.errors import Unavailable
from xrun.languages import LANGUAGES
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import Status
from xrun.session import Session
from xrun.suites.base import JobContext
from xrun.suites.cmake.ctest import Test, in_order
from xrun.suites.cmake.launching import install_cmake_stand_in
from xrun.suites.cmake.listing import list_tests
from xrun.suites.cmake.project import CMAKE_PROGRAMS, built, compiled_files
from xrun.suites.cmake.reproducing import build_with_cmake, run_test_again
from xrun.suites.cmake.schedule import CTestScheduler, run_custom_commands
from xrun.suites.cmake.settings import CMakeSuite
from xrun.suites.plan import Plan, source_folder
from xrun.suites.project.built import ready_to_test
from xrun.suites.project.outputs import require_declared
from xrun.suites.project.patterns import check_patterns
from xrun.suites.project.reproducing import add_patterns
from xrun.suites.script import ReproScript
from xrun.toolchains.tools import Needs


@dataclass(frozen=True, kw_only=True, eq=False)
class CMakePlan(Plan[CMakeSuite]):
    project: str
    """The folder of the CMake project, relative to the tree's root."""
    patterns: dict[Path, bytes]

    tests_judge_themselves = True

    @classmethod
    def load(cls, session: Session, name: str, suite: CMakeSuite, matrix_folder: Path, seed: int) -> "CMakePlan":
        assert suite.cmake
        base = suite.source or source_folder(suite.cmake, matrix_folder)
        tree = tree_around(base, suite.files, [] if suite.cmake.is_relative_to(base) else [suite.cmake])
        project = tree.relative(suite.cmake)
        return cls(name=name, suite=suite, tree=tree, project=project, patterns=check_patterns(suite))

    def cases(self, cell: Cell) -> None:
        return None

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        fetching = ("git", "ca-certificates") if suite.network else ()
        return Needs(
            languages=LANGUAGES[1:],
            programs=CMAKE_PROGRAMS,
            build_packages=(*suite.build_packages, *fetching),
            packages=suite.packages,
            runs_while_building=True,
        )

    def write_script(self, script: ReproScript[CMakeSuite]) -> None:
        add_patterns(script)
        build_with_cmake(script, self.project)
        run_test_again(script)

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        return compiled_files(session, self.tree)

    def is_quick_to_debug(self, *, rebuilds: bool) -> bool:
        return not rebuilds

    def observe(self, context: JobContext[CMakeSuite]) -> None:
        with built(context, self.project) as workspace:
            settings, tests = list_tests(context, workspace)
            with ready_to_test(context, workspace) as project:
                install_cmake_stand_in(project)
                subject = "no test was run, as the CTEST_CUSTOM_PRE_TEST command"
                if not run_custom_commands(project, settings, settings.pre_test, tests, subject):
                    return
                if settings.pre_test and project.root == workspace.root and not context.job.debugger:
                    _, tests = list_tests(context, workspace)  # as in CTest, those commands may have added tests
                picked = _picked(context, tests)
                ordered = in_order(tests, set(filter(context.pending, picked)))
                pattern = self.patterns[context.suite.check] if context.suite.check else None
                scheduler = CTestScheduler(project, ordered, pattern)
                scheduler.run()
                run_custom_commands(project, settings, settings.post_test, [], "the CTEST_CUSTOM_POST_TEST command")
        require_declared(context, picked)
        ran_all = set(picked) <= {test.name for test in ordered}
        if ran_all and not scheduler.started_target:
            message = f"no test started a program built for {context.facts.arch}, so nothing of it was tested"
            for seen in context.observations.values():
                if seen.ran:
                    seen.ran, seen.result.status, seen.result.message = False, Status.ERROR, message


def _picked(context: JobContext[CMakeSuite], tests: list[Test]) -> list[str]:
    if not tests:
        raise Unavailable(
            "the project has no tests. Does it lack enable_testing(), or need an option such as "
            "-DBUILD_TESTING=ON under `options`?"
        )
    picked = [test.name for test in tests if re.search(context.suite.tests or "", test.name)]
    if not picked:
        raise Unavailable(f"`tests: {context.suite.tests}` matches none of the project's {len(tests)} tests")
    return picked
