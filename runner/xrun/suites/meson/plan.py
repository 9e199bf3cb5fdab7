"""A Meson suite: builds the project, and runs each of its tests as a case."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from posixpath import normpath

from xrun.build.incremental import Traced
from xrun.build.workspace import BuildWorkspace
from xrun.suites.base import JobContext
from xrun.suites.listed.ninja import Listing, NinjaBuildForTests
from xrun.suites.listed.plan import BuiltTests, ListedPlan
from xrun.suites.listed.reproducing import run_test_again
from xrun.suites.meson.listing import list_tests, targets_of
from xrun.suites.meson.settings import MesonSuite
from xrun.suites.project.reproducing import add_patterns, add_tree, install_tools
from xrun.suites.project.steps import BuildStep, run_step
from xrun.suites.project.workspaces import kept_workspace
from xrun.suites.script import ReproScript


def _setup_options(workspace: BuildWorkspace, suite: MesonSuite) -> list[str]:
    """A native cell is not set up as a cross build, in which many projects leave tests out."""
    kind = "native" if workspace.setup.build_launcher.is_direct else "cross"
    options = [f"--{kind}-file={workspace.root}/meson-{kind}.ini"]
    if workspace.setup.linkage == "static":
        options += ["-Ddefault_library=static"]
    return [*options, *workspace.with_packages_folder(suite.options)]


class _MesonBuild(NinjaBuildForTests):
    context: JobContext[MesonSuite]
    size_command = ".size("
    listing_can_change = False

    def configure(self, traced: Traced) -> None:
        workspace = self.workspace
        argv = ["meson", "setup", "build", normpath(workspace.source / self.project)]
        argv += _setup_options(workspace, self.context.suite)
        run_step(self.context, workspace, BuildStep(argv=argv, doing="configuring", may_download=True), traced)

    def list_tests(self) -> Listing:
        listing = list_tests(self.context, self.workspace)
        # As under `meson test --suite`, asking for a suite overrules the default test setup.
        asks = bool(self.context.suite.labels)
        return replace(listing, tests=[replace(test, left_out="") for test in listing.tests]) if asks else listing

    def nodes_of_target(self, name: str) -> list[str]:
        files = (path for target in targets_of(self.workspace) if target["name"] == name for path in target["filename"])
        return super().nodes_of_target(name) or [path.removeprefix(f"{self.workspace.root}/build/") for path in files]


@dataclass(frozen=True, kw_only=True, eq=False)
class MesonPlan(ListedPlan[MesonSuite]):
    without_tests = "Does it need an option such as -Dtests=true under `options`?"

    def programs(self) -> tuple[str, ...]:
        return ("meson", "ninja")

    @contextmanager
    def built(self, context: JobContext[MesonSuite], *, everything: bool) -> Iterator[BuiltTests]:
        with kept_workspace(context, "meson", (self.project, context.suite.options)) as (workspace, folder):
            yield _MesonBuild(context, workspace, self.project, everything=everything).built_tests(folder)

    def write_script(self, script: ReproScript[MesonSuite]) -> None:
        add_patterns(script)
        add_tree(script)
        options = _setup_options(install_tools(script), script.context.suite)
        script.build += [
            f"meson setup {script.words(['../build', self.project, *options])}",
            f"ninja -C ../build {script.words(script.context.built or ['all', 'meson-test-prereq'])}",
        ]
        run_test_again(script)
