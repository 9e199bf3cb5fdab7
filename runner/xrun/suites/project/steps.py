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
_LACKS_A_PACKAGE = re.compile(
    r"(?i)could not find|cannot find|not found|provided by|pkg-config|requirements .* were not met|undefined macro"
)
_USES_NETWORK = re.compile(
    r"(?i)failed to (clone|download)|download\b.*\b(failed|error)|resolve host|could not get http"
)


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
    if done.ending.code == 127 and missing:
        if "/" in missing[1]:  # the shell says the same of a script whose interpreter is missing
            return Unavailable(f"the build runs {missing[1]}, and {machine} lacks that file or its `#!` interpreter")
        return Unavailable(
            f"the build needs {missing[1]}, which {machine} lacks. Name its package in `build_packages`."
        )
    if hint := workspace.hint(log):
        return Unavailable(hint)
    failure = build_failure(Command([], timeout=context.suite.build_timeout), done, machine, log)
    return with_advice(context, str(failure), f"$ {shown}\n{log}") if isinstance(failure, Unbuilt) else failure


def with_advice(context: JobContext, message: str, log: str) -> Unbuilt:
    """The error for a build that failed with this log. `message` is its first error."""
    if configuring := _CONFIGURE_ERROR.search(log):
        message = " ".join(configuring[0].split())[:400]
    advice = ""
    if "attempted static link of dynamic object" in log or (
        context.setup.linkage == "static" and "cannot find -l" in message
    ):
        advice = "The link is static. If the library is only a shared one, give the target `linkage: dynamic`."
    elif configuring and _USES_NETWORK.search(log):
        is_offline = context.setup.online and not context.suite.network
        message = message[:200]
        advice = "The project could not download something. It may have an option to use a local copy."
        if is_offline:
            advice = "Containers have no network, unless the suite has `network: true`."
    elif "while cross compiling" in log or "when cross compiling" in message:
        advice = "`configure` cannot run its test programs in a cross build. Give their answers as ac_cv_NAME=VALUE."
    elif _LACKS_A_PACKAGE.search(configuring[0] if configuring else "") or "undefined macro" in log:
        if lacking := re.search(r"(?:No package|Package) '(.+?)'.* found", log):
            message = f"{message.rstrip('.')} ({lacking[1]})"
        advice = "The suite's `packages` can bring a library, and its `build_packages` a tool."
    elif "undefined reference" in message and not context.setup.build_launcher.is_direct:
        advice = "Some projects leave a library out when they are cross-compiled; the suite's `libs` adds it."
    if re.search(r"No such file|No rule to make", message):
        log += "\nThe build runs in a copy of the suite's `source`, less what git ignores; see also `files`.\n"
    return Unbuilt(f"{message.rstrip('.')}. {advice}" if advice else message, log)
