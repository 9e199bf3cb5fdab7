"""Runs a job's programs under GDB, natively or through QEMU's stub, in place of the usual launcher."""

import os
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from xrun.backends.base import is_plainly_local, on_this_machine
from xrun.errors import Unavailable
from xrun.matrix.cells import Cell
from xrun.platforms.launcher import Launcher
from xrun.record.model import Frame
from xrun.session import Session
from xrun.suites.base import Job, Observation
from xrun.toolchains.setup import CellSetup

_FRAME = re.compile(r"(?m)^#(\d+)\s+(?:0x\w+ in )?(.+?) \(.*?\)(?: at (.+):(\d+)| from .*)?$")
_HARNESS_FRAME = re.compile(r"xrun_call_|run_case$|sweep_round$|__libc_start")
_ABORT_FRAME = re.compile(
    r"(__GI_|__)*(pthread_kill\w*|raise|abort|assert_fail\w*|cxa_throw)$|\?\?$|(std|__gnu_cxx|__cxxabiv1)::\w*terminate"
)


def gdb_for(cell: Cell) -> str:
    return "gdb" if cell.native and is_plainly_local(cell) and shutil.which("gdb") else "gdb-multiarch"


def debuggable(cell: Cell) -> Cell:
    """Return the cell in a form that GDB can debug.

    It gets debug information, which does not change the generated code. A remote cell is moved to this machine,
    and an emulator other than QEMU is replaced by QEMU.
    """
    cell = on_this_machine(cell)
    if cell.target.emulator and not cell.target.emulates_with_qemu:
        cell = cell.with_target(emulator=())
    has_symbols = any(re.fullmatch(r"-g(gdb)?[123]?", flag) for flag in cell.target.flags + cell.profile.flags)
    return cell if has_symbols else replace(cell, extra_flags=(*cell.extra_flags, "-g"))


class Debugger:
    def __init__(self, session: Session, job: Job, setup: CellSetup) -> None:
        self._job, self._setup = job, setup
        self._folder = setup.runner.work / session.unique("debug")

    def launcher(self) -> Launcher:
        """Write `debug.sh` with this job's settings to the runner, and return a launcher that goes through it."""
        setup, usual = self._setup, self._setup.launcher
        if not usual.is_direct and not usual.qemu:
            raise Unavailable("GDB can follow a program natively or under QEMU, but not under this emulator")
        settings = {
            "gdb": gdb_for(self._job.cell),
            "emulated": "yes" if usual.qemu else "",
            "sysroot": setup.toolchain.runtime or "/",
            # GDB looks for a library's path in the sysroot, and then under each of these folders. So the root finds
            # the project's own libraries. It is written "/.", because GDB finds nothing under a plain "/".
            # https://sourceware.org/gdb/current/onlinedocs/gdb.html/Files.html (solib-search-path)
            "libraries": ":".join(["/.", *(setup.libraries.folders if setup.libraries else ())]),
            "trace": str(self._folder / "trace") if self._job.debugger == "backtrace" else "",
        }
        lines = [f"xrun_{name}={shlex.quote(value)}" for name, value in settings.items()]
        lines.append(f'xrun_qemu() {{ exec {" ".join(usual.shell_words())} "$@"; }}')
        script = "\n".join(["#!/bin/sh", *lines, Path(__file__).with_name("debug.sh").read_text()])
        setup.runner.put(self._folder, {"debug": os.fsencode(script)})
        return Launcher((str(self._folder / "debug"),), usual.env)

    def add_backtraces(self, observations: dict[str, Observation]) -> None:
        """Attach the recorded backtrace to the job's case. A job that runs under the debugger has only one."""
        frames = parse_backtrace((self._setup.runner.read(self._folder / "trace") or b"").decode(errors="replace"))
        for observation in observations.values():
            observation.result.backtrace = frames


def parse_backtrace(trace: str) -> list[Frame]:
    """Return the frames of the first backtrace in GDB's output, without those of `abort` and of xrun's harness."""
    frames: list[Frame] = []
    for number, function, file, line in _FRAME.findall(trace):
        if (number == "0" and frames) or _HARNESS_FRAME.match(function):
            break
        frames.append(
            Frame(function=function, file=re.sub(r"^.*?/source/", "", file), line=int(line) if line else None)
        )
    own = next((index for index, frame in enumerate(frames) if not _ABORT_FRAME.match(frame.function)), 0)
    return frames[own:] if any(frame.function.endswith("abort") for frame in frames[:own]) else frames
