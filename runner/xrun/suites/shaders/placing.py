"""Which of a kernel suite's cases run on a Vulkan device, and what they are compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xrun.matrix.cells import Cell
from xrun.record.model import CellResult
from xrun.session import Session
from xrun.suites.abilities import Placed
from xrun.suites.arrays.model import ArrayCase
from xrun.suites.base import Job
from xrun.suites.shaders.probing import probe_device
from xrun.toolchains.setup import CellSetup


@dataclass(frozen=True)
class OnDevices(Placed):
    records: Mapping[str, ArrayCase]
    functions: Mapping[str, object]
    shaders: Mapping[str, object]
    is_bundled: bool

    def probe(self, session: Session, cell: Cell, setup: CellSetup) -> CellResult:
        return probe_device(session, cell, setup).facts if cell.is_vulkan else super().probe(session, cell, setup)

    def is_on_device(self, case: str) -> bool:
        return case in self.records and self.records[case].kernel in self.shaders

    def left_out(self, cells: Sequence[Cell]) -> tuple[list[str], str]:
        sides = {cell.is_vulkan for cell in cells}
        names = [name for name in {**self.functions, **self.shaders} if (name in self.shaders) not in sides]
        if not cells or self.is_bundled or not names:
            return names, ""
        why = "shaders run only on a `vulkan` target" if names[0] in self.shaders else "all its targets have `vulkan`"
        return names, why

    def runs(self, job: Job, case: str) -> bool:
        if job.cell.is_vulkan or not self.is_on_device(case):
            return job.cell.is_vulkan == self.is_on_device(case)
        return job.as_reference and self.records[case].kernel in self.functions

    def may_be_reference(self, cell: Cell, case: str | None) -> bool:
        """A shader is compared with its C function if it has one, and else with another device. C never is."""
        on_device = case is not None and self.is_on_device(case) and self.records[case].kernel not in self.functions
        return cell.is_vulkan == on_device
