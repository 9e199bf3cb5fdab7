"""Experiments with twins: targets that differ from each other in one property of the failing cell."""

import re
from dataclasses import replace
from typing import TypeVar

from xrun.backends.base import on_this_machine
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Weight, with_flags
from xrun.explain.unspecified import LEFT_TO_RIGHT
from xrun.matrix.cells import Cell, suite_in
from xrun.matrix.sections import FLAG_KEYS, Flagged
from xrun.matrix.target_keys import Target
from xrun.platforms.compilers import family_of

F = TypeVar("F", bound=Flagged)

_PINNED = {"ppc64": ("-mcpu=power8",), "ppc64le": ("-mcpu=power8",), "i686": ("-msse2", "-mfpmath=sse")}
"""Flags that remove other differences between twins: their default POWER levels, and the x87's excess precision."""
_LONG_DOUBLE = {"double": "-mlong-double-64", "binary128": "-mlong-double-128"}


def twin(q: Inquiry, arch: str, *flags: str) -> Cell:
    """Return the failing cell moved to another architecture, with all its other settings.

    Its -m flags are dropped. Contraction is off and `char` has the passing cell's sign, so that neither is what
    differs.
    """
    target, signed = _portable(q.cell.target), (q.good.facts if q.good else q.facts).char_signed
    version = re.search(r"-\d+$", target.compiler[0])
    family = family_of(q.facts.compiler).name
    options = [word for word in target.compiler[1:] if re.match(r"-[fDUOW]|-std=", word)]
    made = Target.model_construct(
        **{name: getattr(target, name) for name in (*Flagged.model_fields, "image", "release", "timeout", "linkage")},
        arch=arch,
        compiler=(family + (version[0] if version else ""), *options),
        backend=on_this_machine(q.cell).with_default_backend("local").backend,
    )
    cell = replace(
        q.cell,
        target_name=f"twin-{arch}",
        target=made.model_copy(update={"flags": made.flags + _PINNED.get(arch, ())}),
        profile=_portable(q.cell.profile),
        own_suite=_portable(suite_in(q.cell, q.plan.suite)),
    )
    return with_flags(cell, "-ffp-contract=off", "-fsigned-char" if signed else "-funsigned-char", *flags)


def _portable(section: F) -> F:
    kept = {key: tuple(flag for flag in getattr(section, key) if not flag.startswith("-m")) for key in FLAG_KEYS}
    return section.model_copy(update=kept)


def byte_order(q: Inquiry) -> Evidence:
    if q.uses_packages:
        raise CannotTry(
            "the distribution has no packages for big-endian ppc64, and a packaged library cannot be rebuilt"
        )
    like, unlike = ("ppc64", "ppc64le") if q.facts.byte_order == "big" else ("ppc64le", "ppc64")
    trait = f"{q.facts.byte_order}-endian"
    if q.passes(same := q.run(twin(q, like))):
        return Evidence(Weight.RULED_OUT, f"{like}, which is {trait} too, passes")
    if not q.passes(other := q.run(twin(q, unlike))):
        weight = Weight.RULED_OUT if q.rerunner.alike(other, same) else Weight.INCONCLUSIVE
        return Evidence(weight, f"{unlike} fails too, and is not {trait}")
    if not q.fails_alike(same):
        return Evidence(Weight.SUPPORTS, f"{trait} {like} fails too, though in another way, while {unlike} passes")
    detail = f"{trait} {like} fails in the same way, while {unlike} passes; the two differ in byte order alone"
    return Evidence(Weight.CONFIRMED, detail)


def word_size(q: Inquiry) -> Evidence:
    """Try the other 32-bit architecture, the failing cell's 64-bit twin, and ppc64le.

    The third is needed because projects often have special code for x86_64 and aarch64 that the 32-bit ones lack.
    """
    own = q.facts.arch
    like, wide = ("i686", "aarch64") if own == "armv7" else ("armv7", "x86_64")
    if q.passes(same := q.run(twin(q, like))):
        return Evidence(Weight.RULED_OUT, f"{like}, which is 32-bit too, passes")
    for arch in (wide, "ppc64le"):
        if not q.passes(other := q.run(twin(q, arch))) and (q.rerunner.alike(other, same) or q.fails_alike(other)):
            return Evidence(Weight.RULED_OUT, f"{arch} fails too, and is not 32-bit")
    if not q.passes(q.run(twin(q, wide))):
        return Evidence(Weight.INCONCLUSIVE, f"{wide} fails too, in another way, and is not 32-bit")
    if q.fails_alike(same):
        return Evidence(Weight.CONFIRMED, f"32-bit {like} fails in the same way, while {wide} passes")
    # The two 32-bit architectures also differ in the order in which GCC evaluates arguments.
    x86, arm = (twin(q, own), same) if own == "i686" else (same.cell, q.baseline)
    if (ordered := q.attempt(LEFT_TO_RIGHT.apply(q, x86))) and q.rerunner.alike(ordered, arm):
        detail = f"32-bit {like} fails in the same way if both evaluate arguments in one order, while {wide} passes"
        return Evidence(Weight.CONFIRMED, detail)
    return Evidence(Weight.SUPPORTS, f"32-bit {like} fails too, though in another way, while {wide} passes")


def long_double(q: Inquiry) -> Evidence:
    """Give the passing cell the failing cell's format of long double.

    On x86 the C library keeps its own format, so this is valid only for code that passes no long double to it.
    """
    assert q.good
    ours, name = q.facts.long_double, q.good.cell.name
    if ours not in _LONG_DOUBLE:
        raise CannotTry(f"no flag gives {name} the {ours} format")
    rerun = q.run(with_flags(q.good.cell, _LONG_DOUBLE[ours]))
    if rerun.is_same_as(q.good):
        return Evidence(Weight.RULED_OUT, f"nothing changes on {name} with {_LONG_DOUBLE[ours]}")
    if not q.fails_alike(rerun):
        return Evidence(Weight.INCONCLUSIVE, f"the result on {name} changes, but not to this one")
    detail = f"long double is {ours} here; with {_LONG_DOUBLE[ours]}, {name} fails in the same way"
    return Evidence(Weight.CONFIRMED if rerun.outputs else Weight.SUPPORTS, detail)


def long_double_twins(q: Inquiry) -> Evidence:
    """Compare two formats of long double on ppc64le, whose C library supports every format except the x87's."""
    if q.uses_packages:
        raise CannotTry("a packaged library cannot be rebuilt with another long double")
    formats = {
        "double": ("-mlong-double-64",),
        "binary128": ("-mlong-double-128", "-mabi=ieeelongdouble"),
        "double-double": ("-mlong-double-128", "-mabi=ibmlongdouble"),
    }
    ours, theirs = q.facts.long_double, q.good.facts.long_double if q.good else ""
    if ours not in formats:
        raise CannotTry(f"no twin has the {ours} format")
    unlike = theirs if theirs in formats else "binary128" if ours != "binary128" else "double"
    same, other = (q.run(twin(q, "ppc64le", *formats[name])) for name in (ours, unlike))
    if same.is_same_as(other):
        return Evidence(Weight.RULED_OUT, f"on ppc64le, {ours} and {unlike} give the same result")
    if not q.fails_alike(same):
        return Evidence(Weight.INCONCLUSIVE, "the result depends on the format, but this one does not come of it")
    detail = f"long double is {ours} here; ppc64le fails in the same way with that format"
    if q.passes(other):
        return Evidence(Weight.CONFIRMED, f"{detail}, and passes with {unlike}")
    return Evidence(Weight.SUPPORTS, f"{detail}, and gives another result with {unlike}")
