"""`xrun list`: a matrix's cells."""

import json
import shlex
from pathlib import Path

from xrun.matrix.load import load_matrix
from xrun.reports.terminal import Terminal


def print_cells(path: Path, *, as_json: bool) -> None:
    matrix = load_matrix(path)
    suites = {name: {cell.name for cell in matrix.cells_of(name)} for name in matrix.suites}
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
                "reference": cell.name == matrix.reference.name,
                "suites": [name for name, cells in suites.items() if cell.name in cells],
            }
            for cell in matrix.cells
        ]
        print(json.dumps(listed, indent=2))
        return
    rows = [["cell", "arch", "runs", "backend", "flags", "suites"]]
    for cell in matrix.cells:
        how = f"QEMU, {cell.cpu}" if cell.cpu else shlex.join(cell.target.emulator) or "natively"
        rows.append(
            [
                f"{cell.name} (reference)" if cell.name == matrix.reference.name else cell.name,
                cell.arch.name,
                how + (f" on {cell.host}" if cell.host else ""),
                cell.backend,
                shlex.join([*cell.target.flags, *cell.profile.flags]),
                ", ".join(name for name, cells in suites.items() if cell.name in cells),
            ]
        )
    Terminal().table(rows)
