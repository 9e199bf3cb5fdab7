"""Finds out whether a case starts threads, and disturbs their timing. A preloaded library does both, with no build."""

from contextlib import suppress
from pathlib import Path

from xrun.build.steps import link_own
from xrun.explain.inquiry import CannotTry, Inquiry, with_env
from xrun.matrix.cells import Cell, suite_in
from xrun.platforms.loader import LIBRARY_FLAGS


def with_jitter(q: Inquiry, cell: Cell) -> Cell:
    """The cell with jitter.c preloaded. It is returned as it is if its programs cannot load a library."""
    setup = q.setup(cell)
    if setup.linkage == "static" or cell.sanitizers or not (setup.launcher.is_direct or setup.launcher.qemu):
        return cell
    text, flags = Path(__file__).with_name("jitter.c").read_bytes(), (*q.abi_flags(cell), *LIBRARY_FLAGS)
    library = q.session.once(link_own, q.session, setup, "jitter", text, *flags)
    return with_env(cell, **setup.launcher.preloading(library, cell.env(suite_in(cell, q.plan.suite))))


def starts_threads(q: Inquiry) -> bool:
    """Where that cannot be watched, it is taken to if its programs have the means."""
    return (q.uses("threads") or q.uses_packages) and q.session.once_for((q.rerunner, q.case.key), _starts_threads, q)


def _starts_threads(q: Inquiry) -> bool:
    runner = q.setup(q.cell).runner
    notes = runner.work / q.session.unique("threads")
    with suppress(CannotTry):
        if (cell := with_jitter(q, q.cell)) != q.cell:
            q.run_alone(with_env(cell, XRUN_THREADS=str(notes)))
    seen = runner.read(notes) or b""
    return b"started" in seen if b"loaded" in seen else q.uses("threads")
