"""`xrun doctor`: what each target lacks, and how to get it. It downloads only lists of packages."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xrun.backends.base import as_needed, backend_of, setup_for
from xrun.build.probing import probe
from xrun.errors import Exit, Mistake, Unavailable
from xrun.matrix.cells import Cell, Matrix
from xrun.platforms.arch import ARCHS
from xrun.reports.terminal import Terminal
from xrun.session import Session
from xrun.suites.kinds import load_matrix, plan_class
from xrun.suites.plan import Plan
from xrun.toolchains import host
from xrun.toolchains.tools import Needs

_STYLES = {"ready": "green", "to fetch": "yellow", "optional": "yellow", "lacking": "red"}


def examine(path: Path | None, backend: str) -> int:
    terminal = Terminal()
    if path is None and Path("matrix.yaml").is_file():
        path = Path("matrix.yaml")
    everything = None if path else f"targets: [{', '.join(ARCHS)}]"
    matrix = load_matrix(path or Path(tempfile.gettempdir(), "matrix.yaml"), backend, everything)
    cells = list({cell.target_name: cell for cell in reversed(matrix.cells)}.values())[::-1]
    with Session() as session:
        plans = _plans(session, matrix) if path else []
        findings = session.map(lambda cell: _examine_target(session, cell, _needs(matrix, plans, cell)), cells)
        session.check()
        rows = [(cell.target_name, *finding) for cell, finding in zip(cells, findings, strict=True)]
        rows += _examine_debugger()
        terminal.line(f"Cache: {session.cache}")
    width = max(len(name) for name, _, _ in rows)
    for name, state, text in rows:
        terminal.line(f"{name.ljust(width)}  {terminal.paint(state, _STYLES[state])}")
        terminal.prose(text, 4)
    return Exit.ERROR if any(state == "lacking" for _, state, _ in rows) else Exit.OK


def _plans(session: Session, matrix: Matrix) -> list[Plan]:
    """The suites that can be loaded. A mistake in one is left for a run to report."""
    plans = []
    for name, suite in matrix.suites.items():
        with suppress(Mistake):
            plans.append(plan_class(suite).load(session, name, suite, matrix.path.parent, 0))
    return plans


def _needs(matrix: Matrix, plans: list[Plan], target: Cell) -> dict[Needs, Plan | None]:
    """What the suites need in the cells of one target, each with a suite that needs it."""
    own = (
        (plan, cell) for plan in plans for cell in matrix.cells_of(plan.name) if cell.target_name == target.target_name
    )
    return {plan.needs(cell): plan for plan, cell in own} or {Needs(): None}


def _examine_target(session: Session, cell: Cell, needs: dict[Needs, Plan | None]) -> tuple[str, str]:
    """Return a target's state, which is a key of `_STYLES`, and a description."""
    try:
        checks = [backend_of(cell).check(session, as_needed(session, cell, each), each) for each in needs]
        if to_fetch := dict.fromkeys(filter(None, checks)):
            return "to fetch", "; ".join(to_fetch)
        # Nothing is missing on this machine, so settle on the local backend. `doctor` must not build an image.
        cell = cell.with_default_backend("local")
        first, plan = next(iter(needs.items()))
        if cell.is_vulkan and not plan:
            return "optional", "no kernel suite runs on it, so it is not used"
        facts = (plan.placed.probe if plan else probe)(session, cell, setup_for(session, cell, first))
    except Unavailable as error:
        return "lacking", str(error)
    if facts.error:
        return "lacking", facts.error
    runs = f"{facts.emulator.partition(' (')[0]}, cpu {facts.cpu}" if facts.cpu else facts.emulator or "runs natively"
    if facts.vulkan:
        runs = f"{facts.traits['device']}, with {facts.traits['subgroup']} lanes"
    return "ready", "; ".join(filter(None, [facts.compiler, runs, facts.host or facts.image, *facts.notes]))


def _examine_debugger() -> Iterator[tuple[str, str, str]]:
    if not shutil.which("gdb-multiarch"):
        how = "`xrun explain` and `xrun repro` unpack it into the cache" if host.can_fetch() else "Install it"
        yield (
            "gdb-multiarch",
            "to fetch" if host.can_fetch() else "optional",
            f"not on PATH, and is needed for backtraces. {how}.",
        )
