"""Experiments with the compiler's flags."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.explain.inquiry import Evidence, Inquiry, Weight, allowing_for_packages, with_env, with_flags
from xrun.explain.sanitizers import undefined_behaviour
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.record.model import Status
from xrun.session import Session, once_per_session

_FAST_MATH_PARTS = ("-fno-finite-math-only", "-fno-associative-math", "-fno-reciprocal-math", "-fsigned-zeros")


def _trial(q: Inquiry, change: Callable[[Cell], Cell], phrase: str, *, both: bool) -> Evidence:
    """Run the case in a changed cell, and weigh the result. `phrase` describes the change, as in "with -fwrapv".

    With `both`, the reference cell gets the same change if the case still fails, since it may be the reference that the
    change fixes.
    """
    ours = q.run(change(q.cell))
    if q.passes(ours):
        cure = tuple(flag for flag in ours.cell.extra_flags if flag != "-w")
        return Evidence(Weight.CONFIRMED, f"{phrase}, {q.symptom_gone}", cure=cure)
    theirs = q.attempt(change(q.reference.cell)) if both and q.reference and ours.ran else None
    if theirs and theirs.ran and q.passes(ours, theirs):
        where = f"on {theirs.cell.name}" if ours.is_same_as(q.baseline) else "on both sides"
        return Evidence(Weight.CONFIRMED, f"{phrase} {where}, {q.symptom_gone}")
    if ours.is_same_as(q.baseline):
        return allowing_for_packages(q, Evidence(Weight.RULED_OUT, "nothing changes"))
    if ours.ran and 0 < (left := q.mismatches(ours)) < (before := q.mismatches(q.baseline)):
        return Evidence(
            Weight.SUPPORTS, f"{phrase}, {left:,} of {before:,} mismatches are left, so there is more to it"
        )
    return Evidence(Weight.INCONCLUSIVE, "the result changes, and is still wrong")


class WithFlags:
    """The simplest kind of experiment: build with these flags, and see whether the case passes.

    With `both`, the reference cell is also built with them if changing the failing cell is not enough.
    """

    def __init__(self, *flags: str, both: bool = True) -> None:
        self.flags, self.both = flags, both

    def __call__(self, q: Inquiry) -> Evidence:
        return _trial(q, lambda cell: with_flags(cell, *self.flags), f"with {' '.join(self.flags)}", both=self.both)


standard_precision = WithFlags("-fexcess-precision=standard", both=False)
aliasing = WithFlags("-fno-strict-aliasing")


def layout_checked(test: Callable[[Inquiry], Evidence]) -> Callable[[Inquiry], Evidence]:
    """Wrap an experiment so that it confirms nothing if the result also depends on the layout of the stack.

    This is for flags that move code and data around, because that alone can hide an out-of-bounds read.
    """

    def guarded(q: Inquiry) -> Evidence:
        evidence = test(q)
        if evidence.weight is Weight.CONFIRMED and q.depends_on_layout():
            detail = f"{evidence.detail}; but a mere change of the stack's layout alters the result too"
            return Evidence(Weight.INCONCLUSIVE, detail)
        return evidence

    return guarded


def char_sign(q: Inquiry) -> Evidence:
    evidence = WithFlags("-funsigned-char" if q.facts.char_signed else "-fsigned-char", both=False)(q)
    if evidence.weight is Weight.CONFIRMED:
        sign = "signed" if q.facts.char_signed else "unsigned"
        return replace(evidence, detail=f"plain char is {sign} on {q.facts.arch}; {evidence.detail}")
    return evidence


def _without_flushing(q: Inquiry, cell: Cell) -> Cell:
    """Return the cell without the start-up code that flushes subnormals to zero.

    -ffast-math links that code in as crtfastmath.o. With -B, the compiler finds an empty file of that name first.
    """
    return with_flags(cell, f"-B{_empty_crtfastmath_folder(q.session, q.setup(cell).builder)}/")


@once_per_session
def _empty_crtfastmath_folder(session: Session, builder: Machine) -> PurePosixPath:
    folder = builder.store / "no-flushing"
    with session.locked(folder):
        if builder.read(folder / "crtfastmath.o") != b"\n":
            builder.put(folder, {"crtfastmath.o": b"\n"})
    return folder


def start_up_flushing(q: Inquiry) -> Evidence:
    phrase = "without the start-up code by which -ffast-math flushes subnormals to zero"
    return replace(_trial(q, lambda cell: _without_flushing(q, cell), phrase, both=True), cure=())


def fast_math(q: Inquiry) -> Evidence:
    """Turn -ffast-math off. If that fixes the case, look for a single part of it that is enough."""

    def strict(cell: Cell) -> Cell:
        return with_flags(_without_flushing(q, cell), "-fno-fast-math")

    evidence = _trial(q, strict, "with -fno-fast-math", both=True)
    if not evidence.cure:
        return evidence
    for part in _FAST_MATH_PARTS:
        if (rerun := q.attempt(with_flags(q.cell, part))) and q.passes(rerun):
            return replace(evidence, detail=f"{evidence.detail}; {part} alone is enough", cure=(part,))
    return replace(evidence, cure=("-fno-fast-math",))


def wrapping(q: Inquiry) -> Evidence:
    """Try -fwrapv. If UBSan sees no overflow and -fno-strict-aliasing fixes the case too, that confirms nothing."""
    evidence = WithFlags("-fwrapv")(q)
    if evidence.weight is not Weight.CONFIRMED:
        return evidence
    if report := next((each for each in undefined_behaviour(q) if each.cause == "signed-overflow"), None):
        return replace(evidence, detail=f"{evidence.detail}; UBSan: {report}", source=report.place)
    if aliasing(q).weight is Weight.CONFIRMED:
        return Evidence(Weight.INCONCLUSIVE, f"{evidence.detail}, but UBSan sees no overflow")
    return evidence


def _uninitialised(q: Inquiry, fill: Callable[[Cell, str], Cell], what: str, how: str) -> Evidence:
    """Test for a read of uninitialised memory. `fill` makes a cell start that memory as "zero" or as a "pattern".

    To confirm the cause, the result must depend on the filling, and the finding must go away when both sides have
    zeros.
    """
    first, second = q.run(fill(q.cell, "zero")), q.run(fill(q.cell, "pattern"))
    if first.is_same_as(second):
        return Evidence(Weight.RULED_OUT, f"the result is the same whatever {what} start with")
    if not replace(q, repeat=q.repeat + 100).run(first.cell).is_same_as(first):
        return Evidence(Weight.INCONCLUSIVE, "the result changes from one run to the next")
    depends = f"the result depends on what {what} hold before they are set"
    zeroed = _trial(q, lambda cell: fill(cell, "zero"), f"when they start as zeros ({how})", both=True)
    if zeroed.weight is Weight.CONFIRMED:
        return replace(zeroed, detail=f"{depends}; {zeroed.detail}")
    return Evidence(Weight.SUPPORTS, depends)


def automatic_variables(q: Inquiry) -> Evidence:
    def fill(cell: Cell, filling: str) -> Cell:
        version = q.setup(cell).toolchain.version
        old_clang = any(f"clang version {major}." in version for major in range(8, 16))
        unlock = ["-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang"] if old_clang else []
        return with_flags(cell, f"-ftrivial-auto-var-init={filling}", *unlock)

    return _uninitialised(q, fill, "local variables", "-ftrivial-auto-var-init=zero")


def heap_blocks(q: Inquiry) -> Evidence:
    def fill(cell: Cell, filling: str) -> Cell:
        # glibc fills a new block with the inverse of this byte. It skips blocks from its thread cache, so that is off.
        byte = 0xFF if filling == "zero" else 0xBE
        return with_env(cell, GLIBC_TUNABLES=f"glibc.malloc.tcache_count=0:glibc.malloc.perturb={byte}")

    return _uninitialised(q, fill, "heap blocks", "glibc.malloc.perturb")


def without_assertions(q: Inquiry) -> Evidence:
    rerun = q.run(with_flags(q.cell, "-DNDEBUG"))
    place = q.case.assertion.partition(": ")[0]
    if q.passes(rerun):
        return Evidence(Weight.CONFIRMED, "with -DNDEBUG the case passes, so only the assertion stops it", source=place)
    rest = "still fires" if rerun.result.assertion else "is gone, and the case fails in another way"
    return Evidence(Weight.SUPPORTS, f"with -DNDEBUG the assertion {rest}", source=place)


def ndebug(q: Inquiry) -> Evidence:
    evidence = WithFlags("-DNDEBUG" if q.facts.assertions else "-UNDEBUG", both=False)(q)
    if evidence.weight is Weight.CONFIRMED:
        detail = f"{evidence.detail}, so code inside assert() or under NDEBUG changes the result"
        return replace(evidence, detail=detail)
    return evidence


def unoptimised(q: Inquiry) -> Evidence:
    """Build with -O0. A pass does not name a cause, but it tells the user where to look."""
    evidence = WithFlags("-O0", both=False)(q)
    if evidence.weight is Weight.CONFIRMED:
        hint = "undefined behaviour or a compiler bug" if q.case.status is not Status.TIMEOUT else "undefined behaviour"
        return Evidence(Weight.SUPPORTS, f"{evidence.detail}, but no narrower flag does that: look for {hint}")
    return evidence
