"""Experiments with the compiler's flags."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.explain.inquiry import Evidence, Inquiry, Weight, with_env, with_flags, within_reach
from xrun.explain.placebo import depends_on_layout
from xrun.explain.sanitizers import undefined_behaviour
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.record.model import Status
from xrun.session import Session, once_per_session

_FAST_MATH_PARTS = ("-fno-finite-math-only", "-fno-associative-math", "-fno-reciprocal-math", "-fsigned-zeros")


def _trial(q: Inquiry, change: Callable[[Cell], Cell], said: str, *, both: bool) -> Evidence:
    """With `both`, the reference is changed too if need be, since it may be the one that the flag fixes."""
    ours = q.run(change(q.cell))
    if q.passes(ours):
        cure = tuple(flag for flag in ours.cell.extra_flags if flag != "-w")
        return Evidence(Weight.CONFIRMED, f"{said}, {q.goes}", cure=cure)
    theirs = q.attempt(change(q.reference.cell)) if both and q.reference and ours.ran else None
    if theirs and theirs.ran and q.passes(ours, theirs):
        where = f"on {theirs.cell.name}" if ours.is_same_as(q.baseline) else "on both sides"
        return Evidence(Weight.CONFIRMED, f"{said} {where}, {q.goes}")
    if ours.is_same_as(q.baseline):
        return within_reach(q, Evidence(Weight.RULED_OUT, "nothing changes"))
    if ours.ran and 0 < (left := q.mismatches(ours)) < (before := q.mismatches(q.baseline)):
        return Evidence(Weight.SUPPORTS, f"{said}, {left:,} of {before:,} mismatches are left, so there is more to it")
    return Evidence(Weight.INCONCLUSIVE, "the result changes, and is still wrong")


class WithFlags:
    """The plainest experiment: build with these flags."""

    def __init__(self, *flags: str, both: bool = True) -> None:
        self.flags, self.both = flags, both

    def __call__(self, q: Inquiry) -> Evidence:
        return _trial(q, lambda cell: with_flags(cell, *self.flags), f"with {' '.join(self.flags)}", both=self.both)


standard_precision = WithFlags("-fexcess-precision=standard", both=False)
aliasing = WithFlags("-fno-strict-aliasing")


def unless_by_chance(test: Callable[[Inquiry], Evidence]) -> Callable[[Inquiry], Evidence]:
    """For flags that move code and data about, which alone can hide a stray read."""

    def guarded(q: Inquiry) -> Evidence:
        evidence = test(q)
        if evidence.weight is Weight.CONFIRMED and depends_on_layout(q):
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
    """-ffast-math links a start-up file that turns flushing on. The compiler is made to find an empty one first."""
    return with_flags(cell, f"-B{_folder_with_empty_start_up_file(q.session, q.setup(cell).builder)}/")


@once_per_session
def _folder_with_empty_start_up_file(session: Session, builder: Machine) -> PurePosixPath:
    folder = builder.store / "no-flushing"
    with session.locked(folder):
        if builder.read(folder / "crtfastmath.o") != b"\n":
            builder.put(folder, {"crtfastmath.o": b"\n"})
    return folder


def start_up_flushing(q: Inquiry) -> Evidence:
    said = "without the start-up code by which -ffast-math flushes subnormals to zero"
    return replace(_trial(q, lambda cell: _without_flushing(q, cell), said, both=True), cure=())


def fast_math(q: Inquiry) -> Evidence:
    def strict(cell: Cell) -> Cell:
        return with_flags(_without_flushing(q, cell), "-fno-fast-math")

    evidence = _trial(q, strict, "with -fno-fast-math", both=True)
    if not evidence.cure:
        return evidence
    for part in _FAST_MATH_PARTS:
        if (seen := q.attempt(with_flags(q.cell, part))) and q.passes(seen):
            return replace(evidence, detail=f"{evidence.detail}; {part} alone is enough", cure=(part,))
    return replace(evidence, cure=("-fno-fast-math",))


def wrapping(q: Inquiry) -> Evidence:
    evidence = WithFlags("-fwrapv")(q)
    if evidence.weight is not Weight.CONFIRMED:
        return evidence
    if report := next((each for each in undefined_behaviour(q) if each.cause == "signed-overflow"), None):
        return replace(evidence, detail=f"{evidence.detail}; UBSan: {report}", source=report.place)
    if aliasing(q).weight is Weight.CONFIRMED:
        return Evidence(Weight.INCONCLUSIVE, f"{evidence.detail}, but UBSan sees no overflow")
    return evidence


def _uninitialised(q: Inquiry, fillings: tuple[Callable[[Cell], Cell], ...], what: str, how: str) -> Evidence:
    """It must depend on the filling, and the difference must go when both sides have the same one."""
    first, second = (q.run(filling(q.cell)) for filling in fillings)
    if first.is_same_as(second):
        return Evidence(Weight.RULED_OUT, f"the result is the same whatever {what} start with")
    if not replace(q, repeat=q.repeat + 100).run(first.cell).is_same_as(first):
        return Evidence(Weight.INCONCLUSIVE, "the result changes from one run to the next")
    depends = f"the result depends on what {what} hold before they are set"
    cured = _trial(q, fillings[0], f"when they start as zeros ({how})", both=True)
    if cured.weight is Weight.CONFIRMED:
        return replace(cured, detail=f"{depends}; {cured.detail}")
    return Evidence(Weight.SUPPORTS, depends)


def automatic_variables(q: Inquiry) -> Evidence:
    def filled(value: str) -> Callable[[Cell], Cell]:
        def change(cell: Cell) -> Cell:
            version = q.setup(cell).toolchain.version
            old_clang = any(f"clang version {major}." in version for major in range(8, 16))
            unlock = ["-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang"] if old_clang else []
            return with_flags(cell, f"-ftrivial-auto-var-init={value}", *unlock)

        return change

    return _uninitialised(q, (filled("zero"), filled("pattern")), "local variables", "-ftrivial-auto-var-init=zero")


def heap_blocks(q: Inquiry) -> Evidence:
    def filled(byte: int) -> Callable[[Cell], Cell]:
        # glibc fills a block with the inverse of the byte, but not one that comes from its thread cache.
        tunables = f"glibc.malloc.tcache_count=0:glibc.malloc.perturb={byte}"
        return lambda cell: with_env(cell, GLIBC_TUNABLES=tunables)

    return _uninitialised(q, (filled(0xFF), filled(0xBE)), "heap blocks", "glibc.malloc.perturb")


def without_assertions(q: Inquiry) -> Evidence:
    seen = q.run(with_flags(q.cell, "-DNDEBUG"))
    place = q.case.assertion.partition(": ")[0]
    if q.passes(seen):
        return Evidence(Weight.CONFIRMED, "with -DNDEBUG the case passes, so only the assertion stops it", source=place)
    rest = "still fires" if seen.result.assertion else "is gone, and the case fails in another way"
    return Evidence(Weight.SUPPORTS, f"with -DNDEBUG the assertion {rest}", source=place)


def ndebug(q: Inquiry) -> Evidence:
    evidence = WithFlags("-DNDEBUG" if q.facts.assertions else "-UNDEBUG", both=False)(q)
    if evidence.weight is Weight.CONFIRMED:
        return replace(
            evidence, detail=f"{evidence.detail}, so code inside assert() or under NDEBUG changes the result"
        )
    return evidence


def unoptimised(q: Inquiry) -> Evidence:
    """It names no cause, but tells the reader where to look."""
    evidence = WithFlags("-O0", both=False)(q)
    if evidence.weight is Weight.CONFIRMED:
        hint = "undefined behaviour or a compiler bug" if q.case.status is not Status.TIMEOUT else "undefined behaviour"
        return Evidence(Weight.SUPPORTS, f"{evidence.detail}, but no narrower flag does that: look for {hint}")
    return evidence
