"""Configures and builds an Autotools project for one cell, inside its copy of the sources."""

import re
import shlex
from pathlib import PurePosixPath
from posixpath import join, normpath

from xrun.build.incremental import Traced
from xrun.build.kept import KeptFolder
from xrun.build.scripted import ScriptedBuild, Scripts
from xrun.build.steps import first_error
from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt
from xrun.platforms.arch import host_arch
from xrun.record.model import WHOLE_SUITE
from xrun.suites.autotools.cases import tests_in
from xrun.suites.autotools.listing import RULES, Folder, list_folders
from xrun.suites.autotools.settings import AutotoolsSuite
from xrun.suites.base import JobContext
from xrun.suites.listed.choosing import is_whole_suite, pending
from xrun.suites.listed.ctest import Settings, Test
from xrun.suites.listed.plan import BuiltTests
from xrun.suites.project.review import reviewed
from xrun.suites.project.scripts import run_script, script_environment
from xrun.suites.project.steps import with_advice
from xrun.suites.sources import note_compiled
from xrun.warning_kinds import WarningKind

_UNEXPANDED_MACRO = re.compile(r"(?m)configure: (?:line )?\d+: ([A-Z][A-Z0-9]*_[A-Z0-9_]+): (?:command )?not found")
_FAILED_TARGET = re.compile(r"(?m)^make(?:\[\d+\])?: \*\*\* \[(?:\S+: )?(.+?)\] Error.*")
SAME_TIME_STAMPS = "find . -type f -links 1 -exec touch -r configure {} +"
"""A checkout has time stamps in any order. With these, make would try to run the author's version of Automake."""


class CannotRegenerate(Exception):
    """The project could not be configured from files that were made again. Its own may still do."""


def configure_script(workspace: BuildWorkspace, project: str, suite: AutotoolsSuite, bootstrap: str) -> str:
    """Dependency tracking is off, since xrun knows from its trace what each file was made from."""
    options = ["--disable-dependency-tracking"]
    if workspace.setup.toolchain.prefix and (here := host_arch()) and here is not workspace.cell.arch:
        # Where the build can run its programs, `configure` may measure what it would have to guess in a cross build.
        triple = workspace.cell.platform.triple
        options += [f"--build={triple if workspace.setup.starter else here.triplet}", f"--host={triple}"]
    if workspace.setup.linkage == "static":
        options += ["--disable-shared", "--enable-static"]
    command = shlex.join(["./configure", *options, *workspace.with_packages_folder(suite.options)])
    return "\n".join([f"cd {shlex.quote(project)}", *([bootstrap] if bootstrap else []), command])


class AutotoolsBuild:
    def __init__(
        self,
        context: JobContext[AutotoolsSuite],
        workspace: BuildWorkspace,
        project: str,
        bootstrap: str,
        *,
        can_fall_back: bool,
    ) -> None:
        self._context, self._workspace, self._project, self._bootstrap = context, workspace, project, bootstrap
        self._can_fall_back, self._is_listed_since_build = can_fall_back, False
        self._top = PurePosixPath(normpath(workspace.source / project))
        self._settings = Settings(version=(4, 4), environment=(f"PATH=path_list_prepend:{workspace.root / 'bin'}",))
        self._folders: list[Folder] = []
        self._asked: set[str] = set()
        self._tests: list[tuple[Folder, Test]] = []

    def built_tests(self, kept: KeptFolder, *, everything: bool) -> BuiltTests:
        context, workspace = self._context, self._workspace
        scripts = Scripts(
            configure=self._configure, choose=lambda: self._build_script(everything=everything), build=self._build
        )
        failure = None
        try:
            with reviewed(context, workspace):
                ScriptedBuild(kept, scripts, script_environment(workspace)).run()
                # The build may have made files from which the Makefiles take further tests, or their variables.
                if not self._is_listed_since_build and self._list():
                    ScriptedBuild(kept, scripts, script_environment(workspace)).run()
        except Unbuilt as error:
            if not self._tests or not _FAILED_TARGET.search(error.log):
                raise
            failure = error
        if not self._is_listed_since_build:
            self._list()
        note_compiled(context, workspace.source, kept.record.entries.values())
        present = kept.paths(kept.listing())
        programs = (str(folder.path / name) for folder in self._folders for name in folder.words("check_PROGRAMS"))
        absent = {path for path in programs if normpath(path) not in present}
        return BuiltTests(
            workspace=workspace,
            settings=self._settings,
            tests=[test for _, test in self._tests],
            unbuilt=self._unbuilt(failure, present, absent & self._asked) if failure else {},
            absent=absent,
            left_out=absent - self._asked,
        )

    def _configure(self, traced: Traced) -> None:
        if not self._bootstrap:
            self._context.setup.builder.run_script(SAME_TIME_STAMPS, cwd=self._top)
        script = configure_script(self._workspace, self._project, self._context.suite, self._bootstrap)
        try:
            run_script(self._context, self._workspace, "configuring", script, traced)
        except (Unbuilt, Unavailable) as error:
            if self._can_fall_back:
                raise CannotRegenerate(str(error)) from None
            raise
        # Autoconf passes a macro that it lacks on to the shell, which says so and goes on.
        if self._can_fall_back and (macro := _UNEXPANDED_MACRO.search(self._context.reporter.log[-1])):
            raise CannotRegenerate(f"the macro {macro[1]} is missing")

    def _build(self, script: str, traced: Traced) -> None:
        self._is_listed_since_build = script == ":"
        run_script(self._context, self._workspace, "building", script, traced)

    def _list(self) -> bool:
        """Ask make for the tests, and return whether any is new."""
        known = {test.name for _, test in self._tests}
        self._folders, self._is_listed_since_build = list_folders(self._context, self._workspace, self._top), True
        self._tests = [
            (folder, test)
            for folder in self._folders
            for test in tests_in(folder, self._settings, parent=self._parent(folder))
        ]
        return any(test.name not in known for _, test in self._tests)

    def _build_script(self, *, everything: bool) -> str:
        """Like `make check`, it builds the project and then the tests' programs. It goes on after a failure."""
        context = self._context
        self._list()
        waiting = pending(context, [test for _, test in self._tests])
        if context.job.only_lists or (self._tests and not waiting):
            return ":"
        wanted = [(folder, test) for folder, test in self._tests if test.name in waiting]
        stated = list(context.suite.build_targets)
        # A script may start any of the programs. And for some programs, the test is that they compile.
        has_script = not stated and any(not _is_program(folder, test) for folder, test in wanted)
        needs_all = everything or has_script or is_whole_suite(context)
        lines = [shlex.join(["all", *stated])]
        for folder in self._folders:
            targets = ["xrun-support"] if folder.words("xrun_support") else []
            targets += ["xrun-programs"] if needs_all and folder.words("check_PROGRAMS") else []
            targets += [name for own, test in wanted if own is folder for name in test.needs]
            programs = folder.words("check_PROGRAMS") if needs_all else targets
            self._asked.update(str(folder.path / name) for name in programs)
            if targets:
                lines.append(f'-C {shlex.quote(folder.name)} -f {folder.makefile} -f "$rules" {shlex.join(targets)}')
        commands = [f"make -k -j$XRUN_JOBS {line} || status=1" for line in lines]
        script = "\n".join([f'rules="$XRUN_SOURCE/../{RULES}" status=0', f"cd {shlex.quote(self._project)}", *commands])
        context.built[:] = [f"{script}\nexit $status"]
        return context.built[0]

    def _parent(self, folder: Folder) -> Folder | None:
        outer = (each for each in self._folders if each.path in folder.path.parents)
        return max(outer, key=lambda each: len(each.path.parts), default=None)

    def _unbuilt(self, failure: Unbuilt, present: set[str], failed_programs: set[str]) -> dict[str, Unbuilt]:
        """A program's test needs only what its rule names. Any other test may need anything."""
        unbuilt, failed_targets = {}, set(_FAILED_TARGET.findall(failure.log))
        waiting = pending(self._context, [test for _, test in self._tests])
        for folder, test in (each for each in self._tests if each[1].name in waiting):
            programs = (name for name in test.needs if name in map(normpath, folder.programs))
            if not _is_program(folder, test):
                unbuilt[test.name] = failure
            elif lacking := next((name for name in programs if normpath(join(folder.path, name)) not in present), ""):
                unbuilt[test.name] = self._failure_of(PurePosixPath(lacking).name, failure)
            elif failed_targets.intersection(test.needs[1:]):
                unbuilt[test.name] = failure
        needed = {str(folder.path / name) for folder, test in self._tests for name in test.needs}
        if is_whole_suite(self._context) and (others := failed_programs - needed):
            unbuilt[WHOLE_SUITE] = self._failure_of(PurePosixPath(min(others)).name, failure)
        if not unbuilt:
            remedy = "The tests were run without it. To build less, see the project's options."
            message = f"a part of the project did not build ({failure})"
            self._context.warn(WarningKind.UNBUILT_TARGET, message, remedy, sorted(failed_targets))
        return unbuilt

    def _failure_of(self, program: str, failure: Unbuilt) -> Unbuilt:
        """The error of a program's own files, if the log has one. Otherwise the build's first error."""
        own = "\n".join(
            line for line in failure.log.splitlines() if re.search(rf"(^|/){re.escape(program)}\.\w+:", line)
        )
        return with_advice(first_error(own), failure.log) if re.search(r"(?i)error", own) else failure


def _is_program(folder: Folder, test: Test) -> bool:
    return bool(test.needs) and test.needs[0] in map(normpath, folder.programs)
