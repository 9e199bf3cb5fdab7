"""The conditions under which an experiment is worth running: the finding and the probes must leave its cause open."""

import re

from xrun.build.tree import mentions
from xrun.explain.inquiry import Inquiry
from xrun.explain.threads import starts_threads
from xrun.explain.unspecified import starts_with_last_argument
from xrun.matrix.cells import suite_in
from xrun.platforms.compilers import family_of

_LONG_DOUBLE = (
    rb"long\s+double|double\s+long|LDBL_|\.\d*([eEpP][-+]?\d+)?[lL]\b|\d[eE][-+]?\d+[lL]\b|strtold|stold|<boost/"
)
_X86 = ("x86_64", "i686")


def always(q: Inquiry) -> bool:
    return True


def illegal_instruction(q: Inquiry) -> bool:
    return q.case.signal == "SIGILL"


def asserted(q: Inquiry) -> bool:
    return bool(q.case.assertion)


def crossed_bounds(q: Inquiry) -> bool:
    return bool(q.baseline.result.buffer)


def unwritten(q: Inquiry) -> bool:
    return any(each.unwritten for each in q.case.outputs)


def zeros_differ(q: Inquiry) -> bool:
    return q.suspects("signed-zero")


def numeric(q: Inquiry) -> bool:
    return q.is_numeric


def numeric_and_passes_elsewhere(q: Inquiry) -> bool:
    return q.is_numeric and q.good is not None


def passes_only_on_x86(q: Inquiry) -> bool:
    return q.is_numeric and q.good is not None and q.good.facts.arch in _X86 and q.facts.arch not in _X86


def optimised(q: Inquiry) -> bool:
    return bool(q.facts.optimised)


def may_optimise(q: Inquiry) -> bool:
    """Whether the compiler may have optimised the code, in the failing cell or in the reference cell.

    A kernel may have an -O flag of its own, and clang fuses operations and folds constants even without one.
    """
    sides = [q.facts, *([q.reference.facts] if q.reference else [])]
    return q.plan.cases_have_own_flags or any(
        each.optimised or family_of(each.compiler).always_optimises for each in sides
    )


def may_fuse(q: Inquiry) -> bool:
    return q.is_numeric and may_optimise(q)


def likely_fuses(q: Inquiry) -> bool:
    """Whether contraction is the likeliest cause: one side's CPU has FMA by default, and floats may be what differs."""
    sides = [q.facts, *([q.reference.facts] if q.reference else [])]
    has_fma = any(each.arch not in _X86 or any(flag.startswith("-m") for flag in each.flags) for each in sides)
    worst = [element for output in q.case.outputs for element in output.worst]
    only_integers = worst and all(re.fullmatch(r"-?\d+", word) for each in worst for word in (each.got, each.reference))
    return may_fuse(q) and has_fma and not only_integers and not q.facts.fast_math


def may_yet_fuse(q: Inquiry) -> bool:
    return may_fuse(q) and not likely_fuses(q)


def hashes(q: Inquiry) -> bool:
    """Whether it uses std::hash, and the passing cell's gives other results."""
    return q.good is not None and q.uses("std::hash") and (q.differs_in("word_size") or q.differs_in("byte_order"))


def sets_rounding(q: Inquiry) -> bool:
    return q.is_numeric and q.uses("fesetround")


def other_argument_order(q: Inquiry) -> bool:
    return q.good is not None and starts_with_last_argument(q, q.cell) != starts_with_last_argument(q, q.good.cell)


def other_alignment(q: Inquiry) -> bool:
    """Whether just one side is i686, which aligns 8-byte members to 4 bytes."""
    return q.good is not None and (q.facts.arch == "i686") != (q.good.facts.arch == "i686")


def has_passing_cell(q: Inquiry) -> bool:
    return q.good is not None


def on_x87(q: Inquiry) -> bool:
    has_x87 = q.facts.arch == "i686" or any("387" in flag for flag in q.facts.flags)
    return has_x87 and q.is_numeric and not q.suspects("nan-bits")


def scalable_vectors(q: Inquiry) -> bool:
    return "sve" in q.facts.features or "rvv" in q.facts.features


def on_another_computer(q: Inquiry) -> bool:
    return q.cell.is_remote


def other_char(q: Inquiry) -> bool:
    return q.differs_in("char_signed")


def other_byte_order(q: Inquiry) -> bool:
    return q.good is not None and q.differs_in("byte_order")


def other_long_double(q: Inquiry) -> bool:
    """These experiments take three builds, so there must be some sign of the type, or packages that may use it."""
    if not numeric_and_passes_elsewhere(q) or not q.differs_in("long_double"):
        return False
    has_packages = bool(suite_in(q.cell, q.plan.suite).packages)
    return has_packages or mentions(q.session, q.plan.tree, _LONG_DOUBLE)


def narrower_words(q: Inquiry) -> bool:
    return q.facts.word_size == 32 and q.differs_in("word_size")


def other_ndebug(q: Inquiry) -> bool:
    return not q.case.assertion and q.differs_in("assertions")


def other_cpu(q: Inquiry) -> bool:
    return bool(q.reference and q.reference.cell.target_name != q.cell.target_name)


def steady_or_single_threaded(q: Inquiry) -> bool:
    """Garbage in memory often varies from run to run. If threads may be what varies, a filling proves nothing."""
    return not q.varies or not starts_threads(q)


def has_no_outputs(q: Inquiry) -> bool:
    return not q.baseline.ran
