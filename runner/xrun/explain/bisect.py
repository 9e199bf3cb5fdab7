"""Which source file needs the flag that cures a finding."""

from dataclasses import replace

from xrun.explain.inquiry import Inquiry, with_flags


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

    files = q.plan.source_files(q.session, q.cell, q.case.case)
    return needed(files, []) if files and cured(files) else []
