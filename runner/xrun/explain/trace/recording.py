"""Builds a cell with the tracing plugin, and runs a finding's case in it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xrun.experiments.rerunner import Rerun
from xrun.explain.inquiry import Inquiry, with_env, with_flags
from xrun.explain.plugins.building import plugin_flags, with_local_gcc
from xrun.explain.trace import records
from xrun.explain.trace.records import NEVER, Trace, Watch
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell

_SLOWDOWN = 10
"""By how much a traced case may exceed its usual time limit."""


@dataclass(frozen=True)
class Style:
    """How the traced programs are built."""

    optimises: bool
    """Whether the cells keep their own optimisation levels. Without that, they build faster and are more alike."""
    replaces: bool = True
    """Whether values can be replaced. That hides from the optimiser where each value comes from."""


@dataclass(frozen=True)
class Recording:
    rerun: Rerun
    trace: Trace


class Recorder:
    def __init__(self, q: Inquiry, cell: Cell, style: Style) -> None:
        self._q, cell = q, with_local_gcc(cell)
        setup, session = q.setup(cell), q.session
        places = {"root": os.path.realpath(q.plan.tree.root), "store": os.path.realpath(setup.builder.store)}
        flags = plugin_flags(session, cell, setup, "trace", **places, mode="replace" if style.replaces else "watch")
        runtime = q.compile_shim(cell, "trace", Path(__file__).with_name("runtime.c").read_bytes())
        # On some architectures GCC would otherwise join the two branches of `a && b` into one.
        flags += [f"-Wl,{runtime}", "--param=logical-op-non-short-circuit=0", *([] if style.optimises else ["-O0"])]
        self._path = Path(session.local.work, session.unique("values"))
        self._runner, self._there = setup.runner, setup.runner.work / self._path.name
        cell = cell.with_target(timeout=_SLOWDOWN * cell.timeout(q.plan.suite))
        self.cell = with_env(with_flags(cell, *flags), XRUN_TRACE=str(self._there))

    def run(self, watches: Mapping[int, Watch] | None = None, *, limit: int = NEVER, until: int = NEVER) -> Recording:
        """Run the case. It is ended when the clock passes `limit`, and each site's `last` stops at `until`."""
        byte_order = self.cell.arch.byte_order
        records.prepare(self._path, byte_order, watches or {}, limit, until)
        try:
            if not self._runner.is_local:
                self._copy_trace(self._q.session.local, self._runner)
            rerun = self._q.run_alone(self.cell)
            if not self._runner.is_local:
                self._copy_trace(self._runner, self._q.session.local)
            return Recording(rerun, records.read(self._path, byte_order, watches or {}))
        finally:
            self._path.unlink()

    def _copy_trace(self, origin: Machine, destination: Machine) -> None:
        """Copy the file between the work folders of this machine and a guest. It is mostly holes, which tar skips."""
        name, archive = self._path.name, f"{self._path.name}.tar"
        origin.run_script('tar -cSf "$1" "$2"', archive, name)
        destination.put(destination.work, {archive: origin.read(origin.work / archive) or b""})
        destination.run_script('tar -xf "$1" && rm "$1"', archive)
