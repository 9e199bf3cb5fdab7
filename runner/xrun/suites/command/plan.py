"""Builds a command suite with its script, and runs each of its commands as a case."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.steps import build_failure
from xrun.build.tree import snapshot, tree_around
from xrun.build.workspace import MAX_BUILD_SLOTS, BuildWorkspace, padded
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.languages import LANGUAGES
from xrun.machines.base import Command, Content
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import Status
from xrun.session import Session
from xrun.suites.base import JobContext, Observation
from xrun.suites.command.reproducing import write_command_script
from xrun.suites.command.settings import CommandSuite
from xrun.suites.plan import Plan
from xrun.suites.project.binaries import Binary
from xrun.suites.project.built import BuiltProject, ready_to_test, without_stale_binaries
from xrun.suites.project.collecting import Launch, observed, run_test
from xrun.suites.project.outputs import require_declared
from xrun.suites.project.patterns import check_patterns
from xrun.suites.project.review import reviewed
from xrun.suites.script import ReproScript
from xrun.toolchains.tools import Needs
from xrun.warning_kinds import WarningKind

_BUILD_TOOLS = ("make", "cmake", "ninja", "meson")
# This prints those of its arguments that are files outside the current folder. It compares real paths, since the path
# of the cache may go through a link.
_LEFT_ELSEWHERE = (
    'for path; do [ -f "$path" ] && case $(realpath "$path") in "$(pwd -P)"/*) ;; *) echo "$path" ;; esac; done; :'
)


@dataclass(frozen=True, kw_only=True, eq=False)
class CommandPlan(Plan[CommandSuite]):
    patterns: dict[Path, bytes]

    @classmethod
    def load(cls, session: Session, name: str, suite: CommandSuite, matrix_folder: Path, seed: int) -> "CommandPlan":
        tree = tree_around(suite.source or matrix_folder, suite.files)
        return cls(name=name, suite=suite, tree=tree, patterns=check_patterns(suite))

    def cases(self, cell: Cell) -> list[str]:
        return list(suite_in(cell, self.suite).run)

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        scripts = "\n".join([suite.build, *suite.run.values()])
        named = [name for name in _BUILD_TOOLS if re.search(rf"(?m)(^|[;&|(])\s*(\w+=\S*\s+)*{name}\b", scripts)]
        calls_only_cc = not suite.build or re.fullmatch(r"(\s*\$\{?CC\b[^\n;&|]*(&&|;)?)+\s*", suite.build)
        return Needs(
            languages=() if calls_only_cc else LANGUAGES[1:],
            programs=tuple(dict.fromkeys([*named, "ninja"] if "meson" in named else named)),
            build_packages=suite.build_packages,
            packages=suite.packages,
            runs_while_building=bool(re.search(r"XRUN_(EMULATOR|MESON|CMAKE)", suite.build)),
        )

    def write_script(self, script: ReproScript[CommandSuite]) -> None:
        write_command_script(script)

    def observe(self, context: JobContext[CommandSuite]) -> None:
        """Build in a fresh copy of the sources, and run the commands.

        No build is kept from run to run, because xrun cannot know what the build script reads.
        """
        setup, suite = context.setup, context.suite
        commands = {case: command for case, command in suite.run.items() if context.pending(case)}
        if not commands:
            return
        name = context.session.unique("command")
        # A build with `network` runs on a second machine, which shares only the store with the builder.
        root = setup.builder.store / f"{name}-{context.session.id}" if suite.network else setup.builder.work / name
        workspace = BuildWorkspace(padded(setup, root), setup, context.job.cell, suite)
        try:
            context.doing("building")
            files = snapshot(context.session, self.tree)
            files = without_stale_binaries(files, context) if suite.build else files
            folder: dict[str, Content] = {"source": self.tree.root}
            copies = {f"source/{name}": content for name, content in files.items()}
            setup.builder.put(workspace.root, workspace.tools() | folder | copies)
            with reviewed(context, workspace):
                _build(context, workspace)
            with ready_to_test(context, workspace) as project:
                _check_programs(project)
                for case, command in commands.items():
                    context.doing(f"running {case}")
                    context.record(self._run(project, case, command))
            require_declared(context, list(suite.run))
        finally:
            with suppress(XrunError):
                setup.builder.remove(workspace.root)

    def _run(self, project: BuiltProject[CommandSuite], case: str, script: str) -> Observation:
        context, suite = project.context, project.context.suite
        source = PurePosixPath(project.there(project.workspace.source))
        direct = _only_program(project, source, script)
        env = {"XRUN_SOURCE": str(source)}
        if context.setup.runner is context.setup.builder:
            env |= project.workspace.compiler_environment()
        words = project.workspace.with_tools_on_path(f"exec {script}" if direct else script)
        argv = [project.there(word) for word in words]
        timeout = context.job.cell.timeout(suite)
        done = run_test(project, Launch(argv=argv, cwd=source, env=env, timeout=timeout, direct=direct))
        passed = done.inner_ending.ok
        if passed and not done.started_target and not done.error and not context.job.debugger:
            arch = context.facts.arch
            message = f"the command started no program built for {arch}. Build it with $CC, inside $XRUN_SOURCE."
            return Observation(context.result(case, Status.ERROR, message))
        if passed and suite.build and not (direct or done.exits or project.libraries or context.job.debugger):
            message = "the command started none of the programs that the build made"
            remedy = "Start a program by its path, as in ./NAME; a bare name finds an installed copy."
            done.raised.append(context.warning(WarningKind.PROGRAM_NOT_RUN, message, remedy))
        pattern = self.patterns[suite.check] if suite.check else None
        return observed(project, case, done, passed=passed, compares=suite.compare != "status", pattern=pattern)


def _only_program(project: BuiltProject, source: PurePosixPath, script: str) -> str:
    """If a script does nothing but start one of the target's programs, return that program's path.

    The shell can then `exec` it, so that an exit status above 128 cannot be mistaken for a signal.
    """
    if re.search(r"[;&|\n`(]", script.strip()):
        return ""
    with suppress(ValueError, IndexError):
        word = re.sub(r"\$\{?XRUN_SOURCE\}?", ".", shlex.split(script)[0])
        if "/" in word and project.is_program(source / word):  # a bare name is looked up on PATH
            return str(source / word)
    return ""


def _check_programs(project: BuiltProject) -> None:
    """Raise `Unavailable` if the build left a program outside its folder, or made them all without $CC or $CXX."""
    workspace, kinds = project.workspace, set(project.binaries.values())
    if not workspace.suite.builds:
        return
    linked = [call.output for call in workspace.calls() if call.links == "program"]
    outside = [path for path in linked if not path.startswith((f"{workspace.root}/", "/dev/"))]
    if outside and (left := workspace.setup.builder.run_script(_LEFT_ELSEWHERE, *outside[:200], cwd=workspace.root)):
        raise Unavailable(
            f"the build left the program {left.splitlines()[0]} outside its folder, where the cells overwrite each "
            "other's and xrun cannot ensure that it is emulated. Build inside $XRUN_SOURCE."
        )
    made = any(each.made_by_build for found in project.externals.values() for each in found) or Binary.FOREIGN in kinds
    if Binary.PROGRAM not in kinds and made and not linked:
        raise Unavailable(
            "the build made its programs without $CC or $CXX, and so without this cell's compiler and flags. "
            "If a Makefile names its own, try `make CC=$CC CXX=$CXX AR=$AR`."
        )


def _build(context: JobContext[CommandSuite], workspace: BuildWorkspace) -> None:
    setup, suite = context.setup, context.suite
    if not suite.build:
        return
    machine = setup.online() if suite.network and setup.online else setup.builder
    env = workspace.compiler_environment() | {"XRUN_SOURCE": str(workspace.source)} | workspace.environment()
    with machine.slots.share(MAX_BUILD_SLOTS if "XRUN_JOBS" in suite.build else 1, context.session.stop) as width:
        argv, env["XRUN_JOBS"] = workspace.with_tools_on_path(suite.build), str(width)
        command = Command(argv, workspace.source, env, suite.build_timeout, slots=0)
        done = machine.run(command)
    if done.ending.ok:
        return
    log = workspace.tidy(done.log)
    if done.ending.code == 127 and (missing := re.search(r"(\S+): (command )?not found", log)):
        raise Unavailable(
            f"the build needs {missing[1]}, which {machine.name} lacks. Name its package in `build_packages`."
        )
    if hint := workspace.hint(log):
        raise Unavailable(hint)
    failure = build_failure(command, done, machine.name, log)
    if isinstance(failure, Unbuilt):
        failure.log = f"$ {suite.build}\n{log}"
        if re.search(r"No such file|No rule to make", str(failure)):
            failure.log += (
                "\nThe build runs in a copy of the suite's `source`, less what git ignores; see also `files`.\n"
            )
    raise failure
