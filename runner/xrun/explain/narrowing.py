"""Finds which source files, and which functions in them, need the flags that fix a finding."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from xrun.explain.inquiry import Inquiry, with_flags
from xrun.explain.plugins.building import plugin_flags
from xrun.record.model import Frame

T = TypeVar("T")


def smallest_subset(items: list[T], is_enough: Callable[[list[T]], bool]) -> list[T]:
    """Bisect for a subset that is enough, and from which nothing can be dropped. All the items must be enough."""

    def needed(some: list[T], kept: list[T]) -> list[T]:
        if len(some) == 1:
            return some
        first, second = some[: len(some) // 2], some[len(some) // 2 :]
        for half in (first, second):
            if is_enough(half + kept):
                return needed(half, kept)
        first = needed(first, kept + second)
        return first + needed(second, kept + first)

    return needed(items, [])


def files_needing_flags(q: Inquiry, flags: tuple[str, ...]) -> list[str]:
    """A minimal set of files such that the case passes when only they get the flags. It is empty if there is none."""

    def is_fixed(files: list[str]) -> bool:
        return q.passes(q.run(replace(with_flags(q.cell, *flags), extra_for=tuple(sorted(files)))))

    files = q.plan.studied.source_files(q.session, q.cell, q.case.case)
    return smallest_subset(files, is_fixed) if files and is_fixed(files) else []


def functions_needing_flags(q: Inquiry, flags: tuple[str, ...], files: list[str]) -> list[Frame]:
    """Likewise for the functions in those files. GCC can give a function only the flags that steer its optimiser."""

    def is_fixed_with(**settings: object) -> bool:
        cell = with_flags(q.cell, *plugin_flags(q.session, q.cell, q.setup(q.cell), "functions", **settings))
        return q.passes(q.run(replace(cell, extra_for=tuple(sorted(files)))))

    def is_fixed(numbers: list[str]) -> bool:
        return is_fixed_with(flags=",".join(flags), chosen=f",{','.join(sorted(numbers))},")

    listing, functions = Path(q.session.local.work, q.session.unique("functions")), {}
    listing.touch()
    if is_fixed_with(listing=listing):
        return []
    for row in listing.read_text(errors="replace").splitlines():
        number, file, line, name = row.split("\t", 3)
        for frame in q.sources.own_frames([Frame(function=name, file=file, line=int(line))]):
            functions[number] = frame
    found = smallest_subset(list(functions), is_fixed) if functions and is_fixed(list(functions)) else []
    return [functions[number] for number in found]
