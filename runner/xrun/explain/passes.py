"""Narrows a difference between optimisation levels down to one of the optimiser's passes."""

import re
from dataclasses import replace

from xrun.explain.inquiry import Evidence, Inquiry, Weight, adding, with_flags
from xrun.explain.narrowing import smallest_subset
from xrun.explain.trials import cured_by

_IN_CLANG = (
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-fno-unroll-loops",
    "-fno-delete-null-pointer-checks",
    "-fno-finite-loops",
    "-fno-strict-return",
    "-fno-optimize-sibling-calls",
    "-fno-jump-tables",
    "-fno-inline",
    "-fno-builtin",
)
_CHANGES_THE_LANGUAGE = re.compile(r"exceptions|rtti|threadsafe|signed-zeros|math|short-enums|unwind|printf|strict-vol")


def _switches(q: Inquiry) -> list[str]:
    """The flags that each turn off one optimisation of the failing cell. GCC lists them itself."""
    setup = q.setup(q.cell)
    if not setup.toolchain.family.lists_passes:
        return list(_IN_CLANG)
    level = [flag for flag in q.facts.flags if flag.startswith("-O")][-1:] or ["-O2"]
    argv = (*setup.toolchain.cc, *level, "-Q", "--help=optimizers")
    listing = setup.builder.run_script('LC_ALL=C "$@"', *argv, env=setup.toolchain.env)
    names = re.findall(r"(?m)^\s+-f([\w-]+)\s+\[enabled\]", listing)
    return [*(f"-fno-{name}" for name in names if not _CHANGES_THE_LANGUAGE.search(name)), "-fno-builtin"]


def unoptimised(q: Inquiry, level: str = "-O0") -> Evidence:
    """Build at another level. If that cures the case, look for the fewest passes that have to be turned off."""
    evidence = cured_by(q, adding(level), both=False)
    if evidence.weight is not Weight.CONFIRMED:
        return replace(evidence, partial=None)

    def is_cured(flags: list[str]) -> bool:
        rerun = q.attempt(with_flags(q.cell, *sorted(flags)))
        return rerun is not None and q.passes(rerun)

    switches = _switches(q)
    if not is_cured(switches):
        detail = f"{evidence.detail}, but turning passes off does not do that: look for undefined behaviour"
        return replace(evidence, weight=Weight.SUPPORTS, detail=detail, cause="build-flag", is_vague=True)
    narrowed = cured_by(q, adding(*sorted(smallest_subset(switches, is_cured))), both=False)
    detail = (
        f"{evidence.detail}, and {' '.join(narrowed.cure)} is enough. Look for undefined behaviour, or a compiler bug"
    )
    return replace(narrowed, detail=detail, cause="build-flag", is_vague=True, partial=None)
