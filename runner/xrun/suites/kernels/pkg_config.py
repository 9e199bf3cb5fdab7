"""Asks pkg-config for the compiler flags of the modules that a kernel suite names."""

import shlex

from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.suites.base import JobContext
from xrun.suites.kernels.settings import KernelSuite


def module_flags(context: JobContext[KernelSuite]) -> tuple[str, ...]:
    if not (modules := context.suite.pkg_config):
        return ()
    setup = context.setup
    env = BuildWorkspace(setup.builder.work, setup, context.job.cell, context.suite).environment()
    done = setup.builder.run(Command(["pkg-config", "--cflags", "--", *modules], env=env, timeout=60, slots=0))
    if not done.ending.ok:
        raise Unavailable(
            f"pkg-config does not know {' or '.join(modules)} for {context.job.cell.arch.name}: "
            f"{done.error_summary.rstrip('.')}. The suite's `packages` can bring a library."
        )
    return tuple(shlex.split(done.stdout.text))
