"""Runs a build command under strace, so that xrun learns everything that the result depends on."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from xrun.build.activity import TraceReader
from xrun.cache import key
from xrun.environment import FOR_DOWNLOADS
from xrun.machines.base import Command, Machine
from xrun.machines.local import LocalMachine
from xrun.machines.processes import MARK_VARIABLE
from xrun.session import Session, once_per_session
from xrun.toolchains import host

_OPTIONS = (
    # Run strace as a detached process. Otherwise it would wait for any server that the build leaves running.
    "-D",
    *("-f", "-q", "-y", "--seccomp-bpf", "-s", "1000000"),
    *("-e", "verbose=execve,connect,?openat2"),
    *("-e", "signal=none"),
    # A trace does not show the files that are opened through io_uring. Where that is refused, as it is in containers,
    # programs use the ordinary calls.
    *("-e", "inject=?io_uring_setup:error=ENOSYS"),
)
_CALLS = "trace=%file,clone,?clone3,?fork,?vfork,fchdir,?getdents,getdents64,connect,?io_uring_setup"
_NOT_INPUTS = (*FOR_DOWNLOADS, MARK_VARIABLE, "GIT_CEILING_DIRECTORIES", "HOSTNAME", "PWD", "OLDPWD", "SHLVL", "_")
"""Variables whose change builds nothing again. A step that uses the network is run again in any case."""
# LeakSanitizer cannot work in a traced process, and would fail a build that lists its tests by running them.
_PREPARATION = 'export LSAN_OPTIONS="detect_leaks=0:$LSAN_OPTIONS"'
"""Shell code that runs before a traced command."""
_DESCRIBE_MACHINE = "grep -E '^(flags|Features|model name|CPU part|isa)' /proc/cpuinfo | sort -u; umask"


@dataclass(frozen=True)
class Tracer:
    strace: tuple[str, ...]

    def around(self, argv: Sequence[str], log: PurePosixPath, *, with_pipes: bool = False) -> list[str]:
        """The command line that runs `argv` under strace, and writes the trace to `log`.

        `with_pipes` also records whose stdout goes into a pipe, which `TraceReader.by_recipe` needs to know.
        """
        options = [*_OPTIONS, "-e", f"{_CALLS},?dup2,dup3" if with_pipes else _CALLS, "-o", str(log)]
        return [*self.strace, *options, "sh", "-c", f'{_PREPARATION}\nexec "$@"', "sh", *argv]


def read_trace(machine: Machine, log: PurePosixPath) -> TraceReader:
    """Parse a trace log on the machine, and remove the file."""
    reader = TraceReader()
    if machine.is_local:
        with suppress(FileNotFoundError), open(log, "rb") as file:
            os.unlink(log)
            while chunk := file.read(1 << 20):
                reader(chunk)
    else:
        machine.stream(Command(["sh", "-c", 'cat "$0"; rm -f "$0"', str(log)], slots=0), reader, lambda _: None)
    return reader


def _own_environment(session: Session, machine: Machine) -> Mapping[str, str]:
    if isinstance(machine, LocalMachine):
        return machine.environment
    return dict(re.findall(r"(?m)^(\w+)=(.*)", session.once(machine.run_script, "env")))


def circumstances(session: Session, machine: Machine, env: Mapping[str, str]) -> str:
    """A digest of what a build learns without opening a file: its environment, and the CPU for `-march=native`."""
    described = session.once(machine.run_script, _DESCRIBE_MACHINE)
    variables = {**_own_environment(session, machine), **env}
    return key(sorted(item for item in variables.items() if item[0] not in _NOT_INPUTS), described)


@once_per_session
def tracer_on(session: Session, machine: Machine) -> Tracer | None:
    """A working tracer for the machine, or None if strace does not work there or its builds are not kept anyway."""
    if machine.store.is_relative_to(machine.work):
        return None
    strace = host.optional_tool(session, "strace") if machine.is_local else ("strace",)
    tracer, log, sought = Tracer(strace), machine.work / session.unique("trace"), "/xrun-looks-for-this"
    done = machine.run(Command(tracer.around(["sh", "-c", f"(test ! -e {sought}); :"], log), timeout=30, slots=0))
    if done.ending.ok and sought in read_trace(machine, log).whole("/").missed:
        return tracer
    session.listener.note(
        f"Builds on {machine.name} are not kept for the next run, because strace does not work there: "
        + done.error_summary
    )
    return None
