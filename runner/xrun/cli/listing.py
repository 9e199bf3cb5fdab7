"""`xrun list`: prints a matrix's cells."""

import json
import shlex
from pathlib import Path

from xrun.matrix.cells import Cell, Matrix
from xrun.platforms.guests import guest_kind
from xrun.reports.terminal import Terminal
from xrun.suites.kinds import load_matrix


def print_cells(path: Path, *, as_json: bool) -> None:
    matrix = load_matrix(path)
    if as_json:
        listed = [
            {
                "name": cell.name,
                "target": cell.target_name,
                "profile": cell.profile_name,
                "arch": cell.arch.name,
                "backend": cell.backend,
                "emulated": cell.emulated,
                "byte_order": cell.arch.byte_order,
                "cpu": cell.cpu,
                "compiler": list(cell.target.compiler),
                "flags": [*cell.target.flags, *cell.profile.flags],
                "release": cell.target.tools_from or "",
                "vulkan": cell.target.vulkan or "",
                "subgroup": cell.target.subgroup,
                "reference": cell.name in matrix.reference_names,
                "suites": _suites_of(matrix, cell),
            }
            for cell in matrix.cells
        ]
        print(json.dumps(listed, indent=2))
        return
    rows = [["cell", "arch", "runs", "backend", "flags", "suites"]]
    for cell in matrix.cells:
        how = f"QEMU, {cell.cpu}" if cell.cpu else shlex.join(cell.target.emulator) or "natively"
        if cell.is_guest:
            kind = guest_kind(cell.target.arch, cell.target.page_size)
            how = f"QEMU guest, {cell.cpu}" + (f", {kind.page_size >> 10}K pages" if kind else "")
        elif cell.target.emulated and not cell.target.emulator:
            how = "emulated"
        if cell.is_vulkan:
            how = f"Vulkan, {cell.target.vulkan}" + (f", {cell.target.subgroup} lanes" if cell.target.subgroup else "")
        elif not matrix.has_cpu_target:
            how += ", only for a shader's `reference`"
        runs = f"{how} on {cell.host}" if cell.host else how
        runs += f", tools of {cell.target.tools_from}" if cell.target.tools_from else ""
        runs += f", QEMU of {cell.target.qemu_release}" if cell.target.qemu_release and cell.cpu else ""
        name = f"{cell.name} (reference)" if cell.name in matrix.reference_names else cell.name
        flags = shlex.join([*cell.target.flags, *cell.profile.flags])
        rows.append([name, cell.arch.name, runs, cell.backend, flags, ", ".join(_suites_of(matrix, cell))])
    Terminal().table(rows)


def _suites_of(matrix: Matrix, cell: Cell) -> list[str]:
    return [suite for suite in matrix.suites if cell in matrix.cells_of(suite)]
