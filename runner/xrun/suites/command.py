"""Command suites, for Make, Meson or anything else: one script builds, and each case is a command."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from xrun.build.steps import build_failure
from xrun.build.tree import files_of
from xrun.build.workspace import Workspace, padded
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.machines.base import Command
from xrun.matrix.cells import Cell, suite_in
from xrun.record.model import Status
from xrun.suites.base import Bench, Observation, Plan
from xrun.suites.collecting import attempt, observed
from xrun.suites.stage import Stage, staged, without_programs
from xrun.toolchains.tools import Needs


@dataclass(frozen=True, kw_only=True, eq=False)
class CommandPlan(Plan):
    patterns: dict[Path, bytes]

    def cases(self, cell: Cell) -> list[str]:
        return list(suite_in(cell, self.suite).run or ())

    def needs(self, cell: Cell) -> Needs:
        suite = suite_in(cell, self.suite)
        script = suite.build or ""
        named = tuple(name for name in ("make", "cmake", "ninja") if re.search(rf"(?m)(^|[;&|(])\s*{name}\b", script))
        return Needs(
            cxx=bool(script) and not re.fullmatch(r"(\s*\$\{?CC\b[^\n;&|]*(&&|;)?)+\s*", script),
            programs=named,
            build_packages=suite.build_packages,
            packages=suite.packages,
            runs_while_building=bool(re.search(r"XRUN_(EMULATOR|MESON|CMAKE)", script)),
        )

    def needs_reference(self, case: str | None) -> bool:
        return True

    def observe(self, bench: Bench) -> None:
        """xrun cannot know what a script reads, so each run builds anew in a fresh copy."""
        site, suite = bench.site, bench.suite
        commands = {case: command for case, command in (suite.run or {}).items() if bench.pending(case)}
        if not commands:
            return
        root = padded(
            site,
            site.builder.store / f"command-{bench.session.id}-{bench.session.unique('copy')}"
            if suite.network
            else site.builder.work / bench.session.unique("command"),
        )
        workspace = Workspace(root, site, bench.job.cell, suite)
        try:
            bench.doing("building")
            files = files_of(bench.session, self.tree)
            site.builder.put(
                root,
                workspace.tools()
                | {
                    f"source/{name}": content
                    for name, content in (without_programs(files) if suite.build else files).items()
                },
            )
            site.builder.put(workspace.source, {})
            _build(bench, workspace)
            with staged(bench, workspace) as stage:
                if suite.build and any(stage.programs.values()) and not site.builder.read(workspace.calls):
                    raise Unavailable(
                        "the build made its programs without $CC or $CXX, and so without this cell's compiler and flags"
                    )
                bench.notes += workspace.overridden()
                for case, command in commands.items():
                    bench.doing(f"running {case}")
                    bench.record(self._run(stage, case, command))
        finally:
            with suppress(XrunError):
                site.builder.remove(root)

    def _run(self, stage: Stage, case: str, script: str) -> Observation:
        bench, suite = stage.bench, stage.bench.suite
        source = PurePosixPath(stage.there(stage.workspace.source))
        direct = _starts_one_program(stage, source, script)
        env = {"XRUN_SOURCE": str(source)}
        if bench.site.runner is bench.site.builder:
            env |= stage.workspace.compiler_environment()
        argv = [
            stage.there(word) for word in stage.workspace.with_tools_on_path(f"exec {script}" if direct else script)
        ]
        done = attempt(stage, argv, source, env, bench.job.cell.timeout(suite), direct=direct)
        if not done.started_target and not done.doubt and done.ending.ok and not bench.job.debugger:
            message = (
                f"the command started no program built for {bench.facts.arch}. Build it with $CC, inside $XRUN_SOURCE."
            )
            return Observation(bench.result(case, Status.ERROR, message))
        pattern = self.patterns[suite.check] if suite.check else None
        return observed(stage, case, done, passed=done.ending.ok, compares=suite.compare != "status", pattern=pattern)


def _starts_one_program(stage: Stage, source: PurePosixPath, script: str) -> bool:
    """Then the shell can make way for it, and its exit status cannot be mistaken for a signal."""
    if re.search(r"[;&|\n`(]", script.strip()):
        return False
    with suppress(ValueError, IndexError):
        return stage.is_program(str(source / re.sub(r"\$\{?XRUN_SOURCE\}?", ".", shlex.split(script)[0])))
    return False


def _build(bench: Bench, workspace: Workspace) -> None:
    site, suite = bench.site, bench.suite
    if not suite.build:
        return
    machine = site.online() if suite.network and site.online else site.builder
    env = workspace.compiler_environment() | {"XRUN_SOURCE": str(workspace.source)} | workspace.environment()
    command = Command(workspace.with_tools_on_path(suite.build), workspace.source, env, suite.build_timeout)
    done = machine.run(command)
    if done.ending.ok:
        return
    log = workspace.tidy(done.log)
    if done.ending.code == 127 and (missing := re.search(r"(\S+): (command )?not found", log)):
        raise Unavailable(
            f"the build needs {missing[1]}, which {machine.name} lacks. Name its package in `build_packages`."
        )
    failure = build_failure(command, done, machine.name, log)
    if isinstance(failure, Unbuilt):
        failure.log = f"$ {suite.build}\n{log}"
        if re.search(r"No such file|No rule to make", str(failure)):
            failure.log += (
                "\nThe build runs in a copy of the suite's `source`, less what git ignores; see also `files`.\n"
            )
    raise failure
