"""Finds out whether a case starts threads, and disturbs their timing. A preloaded library does both, with no build."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from xrun.build.steps import Step, building, install, succeeded
from xrun.explain.inquiry import CannotTry, Inquiry, with_env
from xrun.matrix.cells import Cell, suite_in


def with_jitter(q: Inquiry, cell: Cell) -> Cell:
    """The cell with jitter.c preloaded. It is returned as it is if its programs cannot load a library."""
    setup = q.setup(cell)
    if setup.linkage == "static" or cell.sanitizers or (setup.launcher.prefix and not setup.launcher.qemu):
        return cell
    library = q.session.once_for((setup, q.abi_flags(cell)), _library, q, cell)
    if setup.launcher.qemu:  # the host's own programs, such as a test's shell, could not load it
        return with_env(cell, QEMU_SET_ENV=f"LD_PRELOAD={library}")
    own = cell.env(suite_in(cell, q.plan.suite)).get("LD_PRELOAD", "")
    return with_env(cell, LD_PRELOAD=f"{library} {own}".strip())


def _library(q: Inquiry, cell: Cell) -> PurePosixPath:
    setup, flags = q.setup(cell), (*q.abi_flags(cell), "-O1", "-w", "-fPIC", "-shared")
    with building(q.session, setup, ("jitter", flags)) as build:
        source, writes = build.generated("jitter", ".c", Path(__file__).with_name("jitter.c").read_bytes())
        (made,) = build.make([Step((*setup.toolchain.cc, *flags, source, "-ldl"), links=True, writes=writes)])
        return install(q.session, setup, [succeeded(made)])[0]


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
