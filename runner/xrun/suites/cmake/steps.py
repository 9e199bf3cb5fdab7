"""Runs one of CMake's own programs, and turns its failure into advice."""

import re

from xrun.build.incremental import Traced
from xrun.build.steps import build_failure
from xrun.build.workspace import BuildWorkspace
from xrun.errors import Mistake, Unavailable, Unbuilt
from xrun.machines.base import Command, Machine
from xrun.suites.base import JobContext


def run_step(
    context: JobContext, workspace: BuildWorkspace, machine: Machine, argv: list[str], slots: int, traced: Traced = list
) -> str:
    command = Command(traced(argv), workspace.root, workspace.environment(), context.suite.build_timeout, slots)
    done = machine.run(command, limit=1 << 26)
    if done.ending.ok:
        return done.stdout.text
    log = workspace.tidy(done.log[-1_000_000:])
    if missing := re.search(r"xrun-no-target:(\S+)", log):
        suite = context.job.plan.name
        raise Mistake(f"suite '{suite}': `link` names '{missing[1]}', which is not a target of the CMake project")
    if hint := workspace.hint(log):
        raise Unavailable(hint)
    shown = ["ninja", "-C", "build"] if argv[0] == "sh" and argv[2].startswith("ninja") else argv
    failure = build_failure(Command(shown, timeout=command.timeout), done, machine.name, log)
    if not isinstance(failure, Unbuilt):
        raise failure
    message, is_offline = str(failure), context.setup.online and not context.suite.network
    if cmake_error := re.search(r"CMake Error.*\n((?:  .*\n|\n(?=  ))*)", log):
        message = " ".join(cmake_error[0].split())[:400]
    if "attempted static link of dynamic object" in log:
        message += ". Give the target `linkage: dynamic`."
    elif cmake_error and re.search(r"Could NOT find|package was not found|provided by|pkg-config", cmake_error[0]):
        lacking = re.search(r"(?:No package|Package) '(.+?)'.* found", log)
        message = message.rstrip(".") + (f" ({lacking[1]})" if lacking else "")
        message += ". The suite's `packages` can bring a library, and its `build_packages` a tool."
    elif "undefined reference" in message and context.setup.build_launcher.prefix:
        message += ". Some projects leave a library out when they are cross-compiled; the suite's `libs` adds it."
    elif cmake_error and is_offline and re.search(r"(?i)download|clone|resolve host", log):
        message += " Containers have no network, unless the suite has `network: true`."
    raise Unbuilt(message, workspace.tidy(failure.log))
