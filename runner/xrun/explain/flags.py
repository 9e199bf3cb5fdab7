"""Experiments with the compiler's flags."""

from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from xrun.cache import key
from xrun.errors import XrunError
from xrun.explain.inquiry import Change, Evidence, Inquiry, Weight, adding, allowing_for_packages, at_crash, with_flags
from xrun.explain.narrowing import smallest_subset
from xrun.explain.sanitizers import undefined_behaviour
from xrun.explain.trace.divergence import traced
from xrun.explain.trials import Test, cured_by, layout_checked
from xrun.machines.base import Machine
from xrun.matrix.cells import Cell
from xrun.session import Session, once_per_session

_FAST_MATH_PARTS = ("-fno-finite-math-only", "-fno-associative-math", "-fno-reciprocal-math", "-fsigned-zeros")
_SCREENED = {
    "-fno-fast-math": "fast-math",
    "-ffp-contract=off": "fma-contraction",
    "-fwrapv": "signed-overflow",
    "-fno-strict-aliasing": "strict-aliasing",
}
"""Flags that are first tried together, with the cause that each stands for."""


def with_these(*flags: str, both: bool = True) -> Test:
    """The simplest kind of experiment: build with these flags, and see whether the case passes."""
    return lambda q: cured_by(q, adding(*flags), both=both)


def screened(test: Test) -> Test:
    """Wrap an experiment whose flags are among `_SCREENED`. If all of those change nothing, one build rules it out."""

    def after_screening(q: Inquiry) -> Evidence:
        for side in [q.baseline, *([q.reference] if q.reference and q.baseline.ran else [])]:
            rerun = q.attempt(_without_flushing(q, side.cell, *_SCREENED))
            if rerun is None or not rerun.is_same_as(side):
                return test(q)
        return allowing_for_packages(q, Evidence(Weight.RULED_OUT, "nothing changes"))

    return after_screening


def together(q: Inquiry) -> Evidence:
    """Find flags that only cure the case together. In a test that just passes or fails, each alone shows nothing."""
    causes = _SCREENED | ({_other_char(q): "char-signedness"} if q.differs_in("char_signed") else {})

    def is_cured(flags: list[str]) -> bool:
        return q.passes(q.run(with_flags(q.cell, *sorted(flags, key=list(causes).index))))

    if not is_cured(list(causes)):
        return Evidence(Weight.RULED_OUT, "it still fails")
    first, *rest = smallest_subset(list(causes), is_cured)
    if not rest:
        return Evidence(Weight.INCONCLUSIVE, f"{first} is enough")
    detail = f"it takes {' and '.join([first, *rest])} together"
    return Evidence(Weight.SUPPORTS, detail, causes[first], partial=adding(first))


def contraction(q: Inquiry) -> Evidence:
    """The traced programs have another layout too. If they show the same, no further build is needed as a control."""
    evidence = cured_by(q, adding("-ffp-contract=off"))
    if evidence.weight is not Weight.CONFIRMED or not evidence.pair:
        return evidence
    with suppress(XrunError):
        if traced(q, evidence.pair).divergence:
            return evidence
    q.session.check()
    return layout_checked(lambda _: evidence)(q)


def _other_char(q: Inquiry) -> str:
    return "-funsigned-char" if q.facts.char_signed else "-fsigned-char"


def char_sign(q: Inquiry) -> Evidence:
    sign = "signed" if q.facts.char_signed else "unsigned"
    evidence = cured_by(q, adding(_other_char(q)), both=False, needs_optimiser=False)
    if evidence.weight is Weight.CONFIRMED:
        return replace(evidence, detail=f"plain char is {sign} on {q.facts.arch}; {evidence.detail}")
    return evidence


def _without_flushing(q: Inquiry, cell: Cell, *flags: str) -> Cell:
    """Return the cell without the start-up code that flushes subnormals to zero, and with any further flags.

    -ffast-math links that code in as crtfastmath.o. With -B, the compiler finds an empty file of that name first.
    """
    return with_flags(cell, f"-B{_empty_crtfastmath_folder(q.session, q.setup(cell).builder)}/", *flags)


@once_per_session
def _empty_crtfastmath_folder(session: Session, builder: Machine) -> PurePosixPath:
    folder = builder.store / f"no-flushing-{key('crtfastmath.o')[:8]}"
    with session.locked(folder):
        if builder.read(folder / "crtfastmath.o") != b"\n":
            builder.put(folder, {"crtfastmath.o": b"\n"})
    return folder


def start_up_flushing(q: Inquiry) -> Evidence:
    phrase = "without the start-up code by which -ffast-math flushes subnormals to zero"
    evidence = cured_by(q, Change(phrase, _without_flushing), needs_optimiser=False)
    if evidence.pair and evidence.pair.against == phrase:
        return replace(evidence, pair=replace(evidence.pair, against="without flushing"))
    return evidence


def fast_math(q: Inquiry) -> Evidence:
    """Turn -ffast-math off. If that fixes the case, look for a single part of it that is enough."""
    flag = "-fno-fast-math"
    evidence = cured_by(q, Change(f"with {flag}", lambda q, cell: _without_flushing(q, cell, flag), (flag,)))
    if not evidence.cure:
        return evidence
    for part in _FAST_MATH_PARTS:
        if (rerun := q.attempt(with_flags(q.cell, part))) and q.passes(rerun):
            return replace(evidence, detail=f"{evidence.detail}; {part} alone is enough", cure=(part,))
    return evidence


def wrapping(q: Inquiry) -> Evidence:
    """Try -fwrapv. If UBSan sees no overflow and -fno-strict-aliasing fixes the case too, that confirms nothing."""
    evidence = cured_by(q, adding("-fwrapv"))
    if evidence.weight is not Weight.CONFIRMED:
        return evidence
    if reports := [each for each in undefined_behaviour(q) if each.cause == "signed-overflow"]:
        if len({each.source for each in reports}) > 1:  # some of them may be harmless, so a trace has to choose
            return replace(evidence, detail=f"{evidence.detail}; UBSan sees overflows in {len(reports)} places")
        report = reports[0]
        return replace(evidence, detail=f"{evidence.detail}; {report}", source=report.source, function=report.function)
    if cured_by(q, adding("-fno-strict-aliasing")).weight is Weight.CONFIRMED:
        return Evidence(Weight.INCONCLUSIVE, f"{evidence.detail}, but UBSan sees no overflow")
    return evidence


def _adding_on_x86(*flags: str) -> Change:
    plain = adding(*flags)
    return replace(plain, apply=lambda q, cell: plain.apply(q, cell) if cell.arch.name in ("i686", "x86_64") else cell)


def without_x87(q: Inquiry) -> Evidence:
    return cured_by(q, _adding_on_x86("-msse2", "-mfpmath=sse"), both=False)


def aligned_members(q: Inquiry) -> Evidence:
    """Give i686 the other architectures' alignment of 8-byte members."""
    evidence = cured_by(q, _adding_on_x86("-malign-double"), needs_optimiser=False)
    if evidence.weight is Weight.CONFIRMED:
        detail = f"i686 aligns a struct's 8-byte members to 4 bytes, and other targets to 8; {evidence.detail}"
        return replace(evidence, detail=detail)
    return replace(evidence, partial=None)  # the C library's own structs no longer match


def without_assertions(q: Inquiry) -> Evidence:
    rerun = q.run(with_flags(q.cell, "-DNDEBUG"))
    rest = "still fires" if rerun.result.assertion else "is gone, and the case fails in another way"
    evidence = at_crash(q, Evidence(Weight.SUPPORTS, f"with -DNDEBUG the assertion {rest}"))
    path, _, line = q.case.assertion.partition(": ")[0].rpartition(":")
    if file := q.sources.file_named(path):
        evidence = replace(evidence, source=f"{file}:{line}")
    if q.passes(rerun):
        detail = "with -DNDEBUG the case passes, so only the assertion stops it"
        return replace(evidence, weight=Weight.CONFIRMED, detail=detail)
    return evidence


def ndebug(q: Inquiry) -> Evidence:
    evidence = cured_by(q, adding("-DNDEBUG" if q.facts.assertions else "-UNDEBUG"), both=False, needs_optimiser=False)
    if evidence.weight is Weight.CONFIRMED:
        detail = f"{evidence.detail}, so code inside assert() or under NDEBUG changes the result"
        return replace(evidence, detail=detail)
    return replace(evidence, partial=None)
