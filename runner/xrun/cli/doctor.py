"""`xrun doctor`: what each target lacks, and how to get it. It downloads nothing and builds no image."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from xrun.arch import ARCHS
from xrun.backends.base import backend_of, setup_for
from xrun.build.probing import probe
from xrun.errors import Exit, Unavailable
from xrun.matrix.cells import Cell, Matrix
from xrun.matrix.load import load_matrix
from xrun.reports.terminal import Terminal
from xrun.session import Session
from xrun.toolchains import debian
from xrun.toolchains.tools import PACKAGE_OF, Needs

_STYLES = {"ready": "green", "to fetch": "yellow", "lacking": "red"}


def examine(path: Path | None, backend: str) -> int:
    terminal = Terminal()
    if path is None and Path("matrix.yaml").is_file():
        path = Path("matrix.yaml")
    everything = None if path else f"targets: [{', '.join(ARCHS)}]"
    matrix = load_matrix(path or Path(tempfile.gettempdir(), "matrix.yaml"), backend, everything)
    cells = list({cell.target_name: cell for cell in reversed(matrix.cells)}.values())[::-1]
    with Session() as session:
        findings = session.map(lambda cell: _examine_target(session, cell), cells)
        session.check()
        rows = [(cell.target_name, *finding) for cell, finding in zip(cells, findings, strict=True)]
        rows += _examine_tools(matrix)
        terminal.line(f"Cache: {session.cache}")
    width = max(len(name) for name, _, _ in rows)
    for name, state, text in rows:
        terminal.line(f"{name.ljust(width)}  {terminal.paint(state, _STYLES[state])}")
        terminal.prose(text, 4)
    return Exit.ERROR if any(state == "lacking" for _, state, _ in rows) else Exit.OK


def _examine_target(session: Session, cell: Cell) -> tuple[str, str]:
    """Return a target's state, which is a key of `_STYLES`, and a description."""
    try:
        if to_fetch := backend_of(cell).check(session, cell):
            return "to fetch", to_fetch
        # Nothing is missing on this machine, so settle on the local backend. `doctor` must not build an image.
        cell = cell.with_default_backend("local")
        facts = probe(session, cell, setup_for(session, cell, Needs()))
    except Unavailable as error:
        return "lacking", str(error)
    if facts.error:
        return "lacking", facts.error
    runs = f"{facts.emulator.partition(' (')[0]}, cpu {facts.cpu}" if facts.cpu else facts.emulator or "runs natively"
    return "ready", "; ".join(filter(None, [facts.compiler, runs, facts.host or facts.image, *facts.notes]))


def _examine_tools(matrix: Matrix) -> Iterator[tuple[str, str, str]]:
    wanted = {"gdb-multiarch": "for backtraces"}
    if not all(backend_of(cell).has_own_tools for cell in matrix.cells):
        wanted |= {name: use for suite in matrix.suites.values() for name, use in suite.tools.items()}
    for name, use in wanted.items():
        package = PACKAGE_OF.get(name, name)
        if not shutil.which(name):
            optional = debian.can_unpack() or name == "gdb-multiarch"
            how = "It is unpacked into the cache when it is needed" if debian.can_unpack() else f"Install {package}"
            yield name, "to fetch" if optional else "lacking", f"not on PATH, and is needed {use}. {how}."
