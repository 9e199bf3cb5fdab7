"""A CMake suite: builds the project, and runs each of its CTest tests as a case."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from xrun.build.incremental import Traced
from xrun.suites.base import JobContext
from xrun.suites.cmake.listing import list_tests
from xrun.suites.cmake.project import CMAKE_PROGRAMS, SIZE_COMMAND, check_compilers, configure
from xrun.suites.cmake.reproducing import build_with_cmake, configure_with_cmake
from xrun.suites.cmake.settings import CMakeSuite
from xrun.suites.listed.ninja import Listing, NinjaBuildForTests
from xrun.suites.listed.plan import BuiltTests, ListedPlan
from xrun.suites.listed.reproducing import run_test_again
from xrun.suites.project.reproducing import add_patterns
from xrun.suites.project.workspaces import kept_workspace
from xrun.suites.script import ReproScript


class _CMakeBuild(NinjaBuildForTests):
    context: JobContext[CMakeSuite]
    size_command = SIZE_COMMAND

    def configure(self, traced: Traced) -> None:
        configure(self.context, self.workspace, self.project, [], traced)

    def check_compilers(self) -> None:
        check_compilers(self.workspace)

    def list_tests(self) -> Listing:
        return list_tests(self.context, self.workspace)


@dataclass(frozen=True, kw_only=True, eq=False)
class CMakePlan(ListedPlan[CMakeSuite]):
    without_tests = "Does it lack enable_testing(), or need an option such as -DBUILD_TESTING=ON under `options`?"

    def programs(self) -> tuple[str, ...]:
        return CMAKE_PROGRAMS

    @contextmanager
    def built(self, context: JobContext[CMakeSuite], *, everything: bool) -> Iterator[BuiltTests]:
        settings = (self.project, context.suite.options, context.suite.preset)
        with kept_workspace(context, "cmake", settings) as (workspace, folder):
            yield _CMakeBuild(context, workspace, self.project, everything=everything).built_tests(folder)

    def write_script(self, script: ReproScript[CMakeSuite]) -> None:
        add_patterns(script)
        configure_with_cmake(script, self.project, with_ninja=bool(script.context.built))
        build_with_cmake(script, script.context.built)
        run_test_again(script)
