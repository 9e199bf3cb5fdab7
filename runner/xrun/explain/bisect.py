"""Which source file needs the flag that cures a finding."""

from dataclasses import replace

from xrun.build.flags import CXX_SUFFIXES
from xrun.build.tree import files_of
from xrun.explain.inquiry import Inquiry, with_flags
from xrun.suites.kernels.plan import KernelPlan


def _candidates(q: Inquiry) -> list[str]:
    """A kernel's first header stands for the inline code that its caller compiles."""
    plan, files = q.rerunner.plan, []
    if isinstance(plan, KernelPlan):
        recipe = plan.kernels[q.case.kernel].recipe
        files = [each.path for each in recipe.sources if not each.archs or q.facts.arch in each.archs]
        files += recipe.headers[:1]
    if plan.suite.cmake:
        files += [name for name in files_of(q.rerunner.session, plan.tree) if name.endswith((".c", *CXX_SUFFIXES))]
    return list(dict.fromkeys(files))


def guilty_files(q: Inquiry, cure: tuple[str, ...]) -> list[str]:
    """The fewest files, found by halving, that make the case pass when only they get the flags."""

    def cured(files: list[str]) -> bool:
        return q.passes(q.run(replace(with_flags(q.cell, *cure), extra_for=tuple(sorted(files)))))

    def needed(files: list[str], kept: list[str]) -> list[str]:
        if len(files) == 1:
            return files
        first, second = files[: len(files) // 2], files[len(files) // 2 :]
        for half in (first, second):
            if cured(half + kept):
                return needed(half, kept)
        first = needed(first, kept + second)
        return first + needed(second, kept + first)

    files = _candidates(q)
    return needed(files, []) if files and cured(files) else []
