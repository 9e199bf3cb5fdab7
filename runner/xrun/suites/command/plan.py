"""A command suite: builds with the suite's own script, and runs each of its commands as a case."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from xrun.build.folders import list_tree
from xrun.build.tree import tree_around
from xrun.matrix.cells import Cell, suite_in
from xrun.platforms.languages import FORTRAN
from xrun.session import Session
from xrun.suites.base import JobContext, Observation
from xrun.suites.command.building import built, check_programs
from xrun.suites.command.reproducing import write_command_script
from xrun.suites.command.settings import CommandSuite
from xrun.suites.project.built import BuiltProject, ready_to_test
from xrun.suites.project.collecting import Launch, observed, run_test
from xrun.suites.project.evidence import require_evidence
from xrun.suites.project.outputs import require_declared
from xrun.suites.project.plan import ProjectPlan
from xrun.suites.project.subtests import FrameworkTest, run_sub_tests
from xrun.suites.script import ReproScript
from xrun.toolchains.tools import Needs

_BUILD_TOOLS = ("make", "cmake", "ninja", "meson")
_ONE_PROGRAM = re.compile(r"(?:cd (?P<folder>[\w./-]+) *&& *)?(?:\w+=[\w./:,=-]* +)*(?P<command>[^;&|\n`(<>#]+)")
"""Matches a script that only starts one program, perhaps in another folder or with some variables."""


@dataclass(frozen=True, kw_only=True, eq=False)
class CommandPlan(ProjectPlan[CommandSuite]):
    @classmethod
    def load(cls, session: Session, name: str, suite: CommandSuite, matrix_folder: Path, seed: int) -> "CommandPlan":
        return cls(**cls.common_fields(session, name, suite, tree_around(suite.source or matrix_folder, suite.files)))

    @property
    def tests_judge_themselves(self) -> bool:
        return self.suite.compare == "status"

    def cases(self, cell: Cell) -> list[str]:
        return list(suite_in(cell, self.suite).run)

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        build = "\n".join([suite.configure, suite.build])
        scripts = "\n".join([build, *suite.run.values()])
        named = [name for name in _BUILD_TOOLS if re.search(rf"(?m)(^|[;&|(])\s*(\w+=\S*\s+)*{name}\b", scripts)]
        calls_only_cc = re.fullmatch(r"(\s*\$\{?CC\b[^\n;&|]*(&&|;)?)*\s*", build)
        languages = () if calls_only_cc else self.languages
        return Needs(
            languages=tuple(dict.fromkeys([*languages, *([FORTRAN] if re.search(r"\$\{?FC\b", scripts) else [])])),
            programs=tuple(dict.fromkeys([*named, "ninja"] if "meson" in named else named)),
            build_packages=suite.build_packages,
            packages=suite.packages,
            runs_while_building=not calls_only_cc,
        )

    def write_script(self, script: ReproScript[CommandSuite]) -> None:
        write_command_script(script)

    def observe(self, context: JobContext[CommandSuite]) -> None:
        if not (tests := context.pending_tests(context.suite.run)):
            return
        with built(context) as workspace, ready_to_test(context, workspace) as project:
            check_programs(project)
            files = partial(list_tree, context.setup.runner, PurePosixPath(project.there(workspace.source)))
            before = files() if context.suite.compare is None else {}
            for number, test in enumerate(tests, 1):
                context.doing(f"test {number} of {len(tests)}")
                observations = self._run_sub_tests(project, test)
                if observations is None:
                    observations = [self._run(project, test)] if context.job.wants(test) else []
                for observation in observations:
                    context.record(observation)
            silent = [each for each in context.observations.values() if each.is_silent]
            for observation in silent if silent and files().keys() - before.keys() else ():
                observation.is_silent = False  # the new files may be its results
        require_declared(context, list(context.suite.run))

    def _run_sub_tests(self, project: BuiltProject[CommandSuite], test: str) -> list[Observation] | None:
        """Returns None unless the command only starts a program that has sub-tests."""
        suite = project.context.suite
        if suite.check or not (found := _ONE_PROGRAM.fullmatch(script := suite.run[test].strip())):
            return None
        program, *arguments = _words(found["command"]) or [""]
        path = PurePosixPath(project.there(project.workspace.source), found["folder"] or "", program)
        framework = project.framework_of(path) if "/" in program else None
        if framework is None or framework.stays_whole(test, arguments):
            return None
        launch = _launch(project, test, f'{script} "$@"')
        sub_tests = FrameworkTest(
            name=test,
            framework=framework,
            launch=replace(launch, argv=[*launch.argv, "sh"]),
            passed=lambda done: done.inner_ending.ok,
            compares=suite.compare != "status",
            whole=project.context.job.wants(test),
        )
        return run_sub_tests(project, sub_tests)

    def _run(self, project: BuiltProject[CommandSuite], case: str) -> Observation:
        context, suite = project.context, project.context.suite
        launch = _launch(project, case, suite.run[case])
        done = run_test(project, launch)
        pattern = self.patterns[suite.check] if suite.check else None
        compares = suite.compare != "status"
        observation = observed(project, case, done, passed=done.inner_ending.ok, compares=compares, pattern=pattern)
        require_evidence(context, observation, done)
        observation.is_silent = (
            suite.compare is None and not observation.result.printed.strip() and ">" not in suite.run[case]
        )
        return observation


def _launch(project: BuiltProject[CommandSuite], name: str, script: str) -> Launch:
    context, source = project.context, PurePosixPath(project.there(project.workspace.source))
    direct, can_compile = _only_program(project, source, script), context.setup.runner is context.setup.builder
    env = {"XRUN_SOURCE": str(source)} | (project.workspace.compiler_environment() if can_compile else {})
    argv = [
        project.there(word) for word in project.workspace.with_tools_on_path(f"exec {script}" if direct else script)
    ]
    timeout = context.job.cell.timeout(context.suite)
    return Launch(name=name, argv=argv, cwd=source, env=env, timeout=timeout, direct=direct)


def _words(command: str) -> list[str]:
    with suppress(ValueError):
        return [re.sub(r"\$\{?XRUN_SOURCE\}?", ".", word) for word in shlex.split(command)]
    return []


def _only_program(project: BuiltProject, source: PurePosixPath, script: str) -> str:
    """If a script does nothing but start one of the target's programs, return that program's path.

    The shell can then `exec` it, so that an exit status above 128 cannot be mistaken for a signal.
    """
    word = "" if re.search(r"[;&|\n`(]", script.strip()) else next(iter(_words(script)), "")
    # A bare name is looked up on PATH.
    return str(source / word) if "/" in word and project.is_program(source / word) else ""
