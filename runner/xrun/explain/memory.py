"""Experiments with what memory holds before the program sets it, and with the guards around a kernel's buffers."""

from collections.abc import Callable
from dataclasses import replace

from xrun.explain.cpus import on_this_cpu
from xrun.explain.inquiry import CannotTry, Change, Evidence, Inquiry, Pair, Weight, at_crash, with_env, with_flags
from xrun.explain.sanitizers import MEMORY_CAUSES, bad_accesses
from xrun.explain.trials import cured_by
from xrun.matrix.cells import Cell
from xrun.phrases import plural
from xrun.platforms.compilers import filling_flags
from xrun.platforms.languages import FORTRAN
from xrun.platforms.platform import is_glibc
from xrun.record.model import Status

_FORTRAN_FILLINGS = {
    "zero": ("-finit-local-zero", "-finit-derived"),
    "pattern": ("-finit-integer=-16843010", "-finit-real=nan", "-finit-logical=true", "-finit-derived"),
}


def _uninitialised(q: Inquiry, fill: Callable[[Cell, str], Cell], what: str, how: str) -> Evidence:
    """Test for a read of uninitialised memory. `fill` makes a cell start that memory as "zero" or as a "pattern".

    To confirm the cause, the result must depend on the filling, and the finding must go away when both sides have
    zeros. A read outside a live object also meets the filling, so AddressSanitizer must have nothing to report.
    """
    first, second = q.run(fill(q.cell, "zero")), q.run(fill(q.cell, "pattern"))
    if first.is_same_as(second):
        return Evidence(Weight.RULED_OUT, f"the result is the same whatever {what} start with")
    if not replace(q, repeat=q.repeat + 100).run(first.cell).is_same_as(first):
        return Evidence(Weight.INCONCLUSIVE, "the result changes from one run to the next")
    depends = f"the result depends on what {what} hold before they are set"
    for report in (each for each in bad_accesses(q) if each.cause in MEMORY_CAUSES):
        return report.as_evidence(Weight.CONFIRMED, "the result depends on what that memory is filled with")
    change = Change(f"when they start as zeros ({how})", lambda _, cell: fill(cell, "zero"))
    pair, zeroed = Pair(second.cell, first.cell, "when memory starts as zeros"), cured_by(q, change)
    if zeroed.weight is Weight.CONFIRMED:
        return replace(zeroed, detail=f"{depends}; {zeroed.detail}", pair=pair)
    return Evidence(Weight.SUPPORTS, depends, pair=pair)


def automatic_variables(q: Inquiry) -> Evidence:
    def fill(cell: Cell, filling: str) -> Cell:
        toolchain = q.setup(cell).toolchain
        has_fortran = FORTRAN in q.plan.needs(cell).languages and toolchain.family.has_fortran
        fortran = _FORTRAN_FILLINGS[filling] if has_fortran else ()
        return with_flags(cell, *filling_flags(toolchain.version, filling), *fortran)

    return _uninitialised(q, fill, "local variables", "-ftrivial-auto-var-init=zero")


def heap_blocks(q: Inquiry) -> Evidence:
    if not is_glibc(q.facts.libc):
        raise CannotTry("only glibc can fill new heap blocks")

    def fill(cell: Cell, filling: str) -> Cell:
        # glibc fills a new block with the inverse of this byte. It skips blocks from its thread cache, so that is off.
        byte = 0xFF if filling == "zero" else 0xBE
        return with_env(cell, GLIBC_TUNABLES=f"glibc.malloc.tcache_count=0:glibc.malloc.perturb={byte}")

    return _uninitialised(q, fill, "heap blocks", "glibc.malloc.perturb")


def guard_page(q: Inquiry) -> Evidence:
    """Confirm an out-of-bounds access that hit the guard around a kernel's buffer.

    QEMU faults on some masked loads that are legal. So if the case can run on the real CPU and passes there, the
    emulator is suspected instead.
    """
    crossed = q.baseline.result.message.removeprefix(f"{q.case.signal}: ")
    if (native := on_this_cpu(q)) and (rerun := q.attempt(native)) and q.passes(rerun):
        return Evidence(Weight.SUPPORTS, f"under the emulator it {crossed}, but on this CPU it passes", "emulator")
    return at_crash(q, Evidence(Weight.CONFIRMED, f"the guard around the buffer was hit: it {crossed}"))


def unwritten_outputs(q: Inquiry) -> Evidence:
    """Test whether the mismatches are elements that the kernel never wrote."""
    outputs = [each for each in q.rerunner.judged(q.baseline, q.reference).outputs if each.problem]
    unwritten = next((each for each in outputs if each.unwritten), None)
    if unwritten is None or q.case.status is not Status.DIFFERS:
        return Evidence(Weight.RULED_OUT, "every element was written")
    elements, verb = plural(unwritten.unwritten, "element"), "keeps" if unwritten.unwritten == 1 else "keep"
    detail = f"{elements} of '{unwritten.name}' {verb} whatever the buffer is filled with beforehand"
    whole = all(each.unwritten == each.mismatched for each in outputs)
    return Evidence(Weight.CONFIRMED if whole else Weight.SUPPORTS, detail)
