"""Builds what a project's selected tests need, and runs each of them as a case."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import basename
from typing import Any, ClassVar, Self

from typing_extensions import TypeVar

from xrun.build.tree import tree_around
from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.globs import matches_case
from xrun.matrix.cells import Cell, suite_in
from xrun.phrases import some_of
from xrun.record.model import WHOLE_SUITE, Status
from xrun.session import Session
from xrun.suites.base import JobContext
from xrun.suites.listed.choosing import is_whole_suite, nothing_picked, pending, picked, unmatched_choices
from xrun.suites.listed.ctest import Settings, Test, in_order
from xrun.suites.listed.launching import TestLauncher, install_cmake_stand_in
from xrun.suites.listed.schedule import Scheduler, run_custom_commands
from xrun.suites.listed.settings import ListedSuite
from xrun.suites.plan import source_folder
from xrun.suites.project.built import BuiltProject, ready_to_test
from xrun.suites.project.outputs import require_declared
from xrun.suites.project.plan import ProjectPlan
from xrun.toolchains.tools import Needs
from xrun.warning_kinds import WarningKind

L = TypeVar("L", bound=ListedSuite, default=ListedSuite, covariant=True)
_NOT_ASKED_FOR = "the filter and `build_targets` seem to mean other programs"


@dataclass(kw_only=True)
class BuiltTests:
    workspace: BuildWorkspace
    settings: Settings
    tests: list[Test]
    unbuilt: dict[str, Unbuilt] = field(default_factory=dict)
    """The error for each test that cannot run. Under WHOLE_SUITE it is for tests that could not even be listed."""
    absent: set[str] = field(default_factory=set)
    """The programs and libraries that a plain build of the project makes, and that are not there."""
    left_out: set[str] = field(default_factory=set)
    """The part of `absent` that was not asked for, as opposed to what failed to build."""
    passed_over: list[str] = field(default_factory=list)
    """The programs whose tests are not among `tests`, although the selection may include some of them."""
    list_again: Callable[[], list[Test]] | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ListedPlan(ProjectPlan[L]):
    project: str
    """The project's folder, relative to the tree's root."""

    without_tests: ClassVar[str]
    """Advice for a project that has no tests."""

    @classmethod
    def load(cls, session: Session, name: str, suite: Any, matrix_folder: Path, seed: int) -> Self:
        base = suite.source or source_folder(suite.folder, matrix_folder)
        tree = tree_around(base, suite.files, [] if suite.folder.is_relative_to(base) else [suite.folder])
        return cls(**cls.common_fields(session, name, suite, tree), project=tree.relative(suite.folder))

    @property
    def project_folder(self) -> Path:
        return self.suite.folder

    @abstractmethod
    def programs(self) -> tuple[str, ...]:
        """The build tools that the project needs."""

    @abstractmethod
    def built(self, context: JobContext[L], *, everything: bool) -> AbstractContextManager[BuiltTests]:
        """Build what the pending tests need, or else `everything` that a plain build makes too, and hold it."""

    @property
    def tests_judge_themselves(self) -> bool:
        return True

    def cases(self, cell: Cell) -> None:
        return None

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        fetching = ("git", "ca-certificates") if suite.network else ()
        return Needs(
            languages=self.languages,
            programs=self.programs(),
            build_packages=(*suite.build_packages, *fetching),
            packages=suite.packages,
            runs_while_building=True,
        )

    def is_quick_to_debug(self, *, rebuilds: bool) -> bool:
        return not rebuilds

    def observe(self, context: JobContext[L]) -> None:
        """Where only some tests are picked, one may need a file that nothing in the project connects it with.

        If so, the rest is built too. The same happens if the programs that were chosen lack a test of the filter.
        """
        with self.built(context, everything=is_whole_suite(context) and not context.job.only_lists) as first:
            if context.job.only_lists:
                context.skip(pending(context, [test for test in first.tests if not test.stands_for]))
                return
            self._test(context, first)
        is_unanswered = first.passed_over and not _has_found_all(context)
        if context.session.stop.is_set() or not (is_unanswered or _may_lack_something(context, first)):
            if programs := some_of(first.passed_over, 10):
                context.notes.append(f"the tests of {programs} were not listed or run, since {_NOT_ASKED_FOR}")
            return
        earlier = dict(context.observations)
        context.observations.clear()
        with self.built(context, everything=True) as second:
            if first.left_out <= second.absent and not first.passed_over:
                context.observations |= earlier
                return
            self._test(context, second)
        failed = {name for name, each in earlier.items() if not each.ran}
        if fixed := [name for name, each in context.observations.items() if each.ran and name in failed]:
            context.notes.append(
                f"{some_of(fixed, 3)} passed only once the whole project was built. "
                "To build less, name what is needed under `build_targets`."
            )

    def _test(self, context: JobContext[L], build: BuiltTests) -> None:
        settings, tests, is_filtered = build.settings, build.tests, context.job.only or context.job.globs
        if failure := build.unbuilt.get(WHOLE_SUITE):
            context.record_error([WHOLE_SUITE], failure)
        with ready_to_test(context, build.workspace) as project:
            install_cmake_stand_in(project)
            subject = "no test was run, as the CTEST_CUSTOM_PRE_TEST command"
            if not run_custom_commands(project, settings, settings.pre_test, subject):
                return
            if settings.pre_test and build.list_again and not context.job.debugger:
                if project.root == build.workspace.root:
                    tests = build.list_again()  # as in CTest, those commands may have added tests
                else:
                    message = "xrun cannot see any tests that CTEST_CUSTOM_PRE_TEST adds on a host that does not build"
                    context.warn(WarningKind.UNKNOWN_TEST_PROPERTY, message, "If it adds some, say `build: remote`.")
            if not (names := picked(context.suite, tests)) and not failure and not (is_filtered and build.passed_over):
                no_tests = Unavailable(f"the project has no tests. {self.without_tests}")
                raise nothing_picked(context.suite, tests) if tests else no_tests
            waiting = pending(context, tests)
            ordered = in_order(
                tests, {test.name for test in tests if test.name in waiting and _runs(project, build, test)}
            )
            pattern = self.patterns[context.suite.check] if context.suite.check else None
            Scheduler(project, ordered, pattern, build.unbuilt).run()
            run_custom_commands(project, settings, settings.post_test, "the CTEST_CUSTOM_POST_TEST command")
        require_declared(context, names)
        context.raised += unmatched_choices(context, tests) if not failure else ()


def _has_found_all(context: JobContext[L]) -> bool:
    """Whether each name or glob of the filter has selected some case."""
    job, found = context.job, [each.result for each in context.observations.values()]
    globs = (any(matches_case(each.case, [glob], each.parent) for each in found) for glob in job.globs)
    return WHOLE_SUITE in context.observations or (all(globs) and all(map(context.observation_of, job.only or ())))


def _runs(project: BuiltProject, build: BuiltTests, test: Test) -> bool:
    """Whether a pending test is selected as a whole, or may really have a sub-test that is."""
    job = project.context.job
    return job.wants(test.name) or test.name in build.unbuilt or bool(TestLauncher(project, test).framework())


def _may_lack_something(context: JobContext[L], build: BuiltTests) -> bool:
    """Whether a test may have failed or skipped itself only because something was not built.

    That includes a test that was expected to fail. The test has to name the file.
    """
    inverted = {test.name for test in build.tests if test.properties.get("WILL_FAIL")}
    never_run = {test.name for test in build.tests if test.left_out}
    seen = (each for each in context.observations.values() if each.result.case not in never_run)
    doubtful = [each.result for each in seen if not each.ran or each.result.case in inverted]
    said = " ".join(f"{each.message} {each.printed} " for each in doubtful if each.status is not Status.UNBUILT)
    words = {basename(word.strip("'\"`:,.()")) for word in said.split() if "/" in word or ".so" in word}
    return not words.isdisjoint(map(basename, build.left_out))
