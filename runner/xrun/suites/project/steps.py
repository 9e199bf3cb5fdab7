"""Runs a command of a project's own build, and turns its failure into advice."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from xrun.build.incremental import Traced
from xrun.build.steps import build_failure
from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable, Unbuilt, XrunError
from xrun.machines.base import Command, Finished
from xrun.platforms.languages import FORTRAN
from xrun.suites.base import JobContext

_CONFIGURE_ERROR = re.compile(
    r"CMake Error.*\n(?:  .*\n|\n(?=  ))*|(?m:^(?:\S*meson\.build:\d+:\d+: )?ERROR: .*|^configure: error: (?!in `).*)"
)
_WHAT_WAS_SOUGHT = re.compile(
    r"(?m)(?:No package|Package) '.+?'.* found|^checking for .*\.\.\. no(?=\nconfigure: error)"
)
"""Where a configure script's own error does not name what is missing, such a line before it does."""


@dataclass(frozen=True, kw_only=True)
class BuildStep:
    argv: Sequence[str]
    doing: str = "building"
    shown: str = ""
    """The command as the user would type it, if `argv` is not that."""
    cwd: PurePosixPath | None = None
    """By default the workspace's root."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the workspace's environment."""
    slots: int = 1
    may_download: bool = False


def run_step(context: JobContext, workspace: BuildWorkspace, step: BuildStep, traced: Traced = list) -> str:
    """Run a step with its progress shown and its output logged, and return that output."""
    setup, suite = context.setup, context.suite
    machine = setup.online() if step.may_download and suite.network and setup.online else setup.builder
    env, shown = {**step.env, **workspace.environment()}, step.shown or workspace.tidy(shlex.join(step.argv))
    command = Command(traced(step.argv), step.cwd or workspace.root, env, suite.build_timeout, step.slots)
    done = context.reporter.run(machine, command, shown, step.doing)
    if not done.ending.ok:
        raise _failure(context, workspace, shown, done)
    return done.stdout.text


def ask(context: JobContext, workspace: BuildWorkspace, argv: list[str], cwd: PurePosixPath | None = None) -> str:
    """Ask a build tool about the configured project, and return what it prints to stdout."""
    command = Command(argv, cwd or workspace.root, workspace.environment(), context.suite.build_timeout, slots=0)
    done = context.setup.builder.run(command, limit=1 << 30)
    if not done.ending.ok:
        raise _failure(context, workspace, argv[0], done)
    return done.stdout.text


def _failure(context: JobContext, workspace: BuildWorkspace, shown: str, done: Finished) -> XrunError:
    log, machine = workspace.tidy(done.log), context.setup.builder.name
    missing = re.search(r"(\S+): (command )?not found", log)
    # Where $FC is empty, the shell runs a command with no name, or takes the compiler's first argument for the command.
    may_be_fc = not missing or missing[1].startswith("-") or missing[1].endswith(FORTRAN.suffixes)
    lacks_fc = FORTRAN not in workspace.languages and re.search(r"\$\{?(FC|F77)\b", shown)
    if done.ending.code == 127 and lacks_fc and may_be_fc:
        return Unavailable("the build uses $FC, and this target has no Fortran compiler. Name one under its `fc`.")
    if done.ending.code == 127 and missing and "/" in missing[1]:
        # The shell says the same of a script whose interpreter is missing.
        return Unavailable(f"the build runs {missing[1]}, and {machine} lacks that file or its `#!` interpreter")
    if hint := workspace.hint(log):
        return Unavailable(hint)
    failure = build_failure(Command([], timeout=context.suite.build_timeout), done, machine, log)
    return with_advice(str(failure), f"$ {shown}\n{log}") if isinstance(failure, Unbuilt) else failure


def with_advice(message: str, log: str) -> Unbuilt:
    """The error for a build that failed with this log. `message` is its first error."""
    if configuring := _CONFIGURE_ERROR.search(log):
        message = " ".join(configuring[0].split())[:400]
        sought = _WHAT_WAS_SOUGHT.findall(log[: configuring.end() + 500])
        if sought and sought[-1] not in message and re.search(r"^configure|(?i:pkg-?config)", message):
            message = f"{message.rstrip('.')} ({sought[-1]})"
    advice = ""
    if "attempted static link of dynamic object" in log:
        advice = "The link is static, and that library is a shared one. Give the target `linkage: dynamic`."
    elif "while cross compiling" in log or "when cross compiling" in message:
        advice = "`configure` cannot run its test programs in a cross build. Give their answers as ac_cv_NAME=VALUE."
    return Unbuilt(f"{message.rstrip('.')}. {advice}" if advice else message, log)
