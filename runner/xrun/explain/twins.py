"""Experiments with twins: targets that differ from each other in one property of the failing cell."""

from dataclasses import replace

from xrun.backends.base import on_this_machine
from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Weight, with_flags
from xrun.matrix.cells import Cell
from xrun.matrix.model import Target

_PINNED = {"ppc64": ("-mcpu=power8",), "ppc64le": ("-mcpu=power8",), "i686": ("-msse2", "-mfpmath=sse")}
"""Flags that remove other differences between twins: their default POWER levels, and the x87's excess precision."""
_LONG_DOUBLE = {"double": "-mlong-double-64", "binary128": "-mlong-double-128"}


def twin(q: Inquiry, arch: str, *flags: str) -> Cell:
    """Return the failing cell moved to another architecture.

    Its -m flags are dropped. Contraction is off and `char` has the passing cell's sign, so that neither is what
    differs.
    """
    target, profile = q.cell.target, q.cell.profile
    signed = (q.good.facts if q.good else q.facts).char_signed

    def portable(given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(flag for flag in given if not flag.startswith("-m"))

    made = Target.model_construct(
        arch=arch,
        compiler=("clang",) if target.compiler[0] == "clang" else ("gcc",),
        backend=on_this_machine(q.cell).with_default_backend("local").backend,
        image=target.image,
        timeout=target.timeout,
        env=target.env,
        flags=portable(target.flags) + _PINNED.get(arch, ()),
    )
    cell = replace(
        q.cell,
        target_name=f"twin-{arch}",
        target=made,
        profile=profile.model_copy(update={"flags": portable(profile.flags)}),
    )
    return with_flags(cell, "-ffp-contract=off", "-fsigned-char" if signed else "-funsigned-char", *flags)


def _against_twins(q: Inquiry, like: str, unlike: tuple[str, ...], trait: str) -> Evidence:
    """Test whether the failure follows a trait, which the architecture `like` has and those in `unlike` do not."""
    if q.passes(same := q.run(twin(q, like))):
        return Evidence(Weight.RULED_OUT, f"{like}, which is {trait} too, passes")
    for arch in unlike:
        if not q.passes(other := q.run(twin(q, arch))):
            weight = Weight.RULED_OUT if q.rerunner.alike(other, same) else Weight.INCONCLUSIVE
            return Evidence(weight, f"{arch} fails too, and is not {trait}")
    passing = f"{' and '.join(unlike)} {'passes' if len(unlike) == 1 else 'pass'}"
    if q.fails_alike(same):
        return Evidence(Weight.CONFIRMED, f"{trait} {like} fails in the same way, while {passing}")
    return Evidence(Weight.SUPPORTS, f"{trait} {like} fails too, though in another way, while {passing}")


def byte_order(q: Inquiry) -> Evidence:
    if q.uses_packages:
        raise CannotTry(
            "the distribution has no packages for big-endian ppc64, and a packaged library cannot be rebuilt"
        )
    like, unlike = ("ppc64", "ppc64le") if q.facts.byte_order == "big" else ("ppc64le", "ppc64")
    evidence = _against_twins(q, like, (unlike,), f"{q.facts.byte_order}-endian")
    if evidence.weight is Weight.CONFIRMED:
        return replace(evidence, detail=f"{evidence.detail}; the two differ in byte order alone")
    return evidence


def word_size(q: Inquiry) -> Evidence:
    """Compare a 32-bit architecture with its 64-bit twin, and with ppc64le.

    The third is needed because projects often have special code for x86_64 and aarch64 that the 32-bit twins lack.
    """
    like, unlike = ("i686", "x86_64") if q.facts.arch == "armv7" else ("armv7", "aarch64")
    return _against_twins(q, like, (unlike, "ppc64le"), "32-bit")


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
