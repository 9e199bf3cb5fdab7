"""Finds which source files need the flags that fix a finding."""

from dataclasses import replace

from xrun.explain.inquiry import Inquiry, with_flags


def files_needing_flags(q: Inquiry, flags: tuple[str, ...]) -> list[str]:
    """Bisect the sources for a minimal set of files such that the case passes when only they get the flags.

    The list is empty if the case still fails when all the files get them.
    """

    def is_fixed(files: list[str]) -> bool:
        return q.passes(q.run(replace(with_flags(q.cell, *flags), extra_for=tuple(sorted(files)))))

    def needed(files: list[str], kept: list[str]) -> list[str]:
        """Those of `files` that need the flags, given that all of `kept` get them."""
        if len(files) == 1:
            return files
        first, second = files[: len(files) // 2], files[len(files) // 2 :]
        for half in (first, second):
            if is_fixed(half + kept):
                return needed(half, kept)
        first = needed(first, kept + second)
        return first + needed(second, kept + first)

    files = q.plan.source_files(q.session, q.cell, q.case.case)
    return needed(files, []) if files and is_fixed(files) else []
