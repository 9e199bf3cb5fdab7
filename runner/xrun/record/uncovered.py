"""Works out from a measurement which code no cell compiled, and which no cell ran."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from xrun.record.coverage import Branch, Measurement, Reach, SourceFile, write_measurement
from xrun.record.model import Coverage, Stretch


def keep_measurement(measurement: Measurement, folder: Path) -> Coverage:
    """Store a measurement in a run folder, and return its summary for the results."""
    write_measurement(measurement, folder)
    files = sorted(measurement.files.items())
    never_compiled = [stretch for name, file in files for stretch in uncompiled(name, file)]
    never_run = [stretch for name, file in files for stretch in (*unrun(name, file), *uncalled(name, file))]
    # The sort is stable, so each part stays in the order of the files.
    return Coverage(
        never_compiled=sorted(never_compiled, key=lambda stretch: not stretch.is_specific),
        never_run=sorted(never_run, key=lambda stretch: not stretch.is_specific),
        root=measurement.root,
        cells=measurement.cells,
        lines_run=sum(len(lines_that_ran(file)) for _, file in files),
        notes=measurement.notes,
    )


def _stretch(name: str, lines: list[int], reach: Reach, condition: str = "") -> Stretch:
    return Stretch(
        file=name,
        first=lines[0],
        last=lines[-1],
        lines=len(lines),
        condition=condition,
        is_specific=reach.is_specific,
        targets=reach.targets,
        by_name=reach.by_name,
    )


def _unrun_stretch(name: str, lines: list[int], reach: Reach, lines_by_arch: dict[str, set[int]]) -> Stretch:
    """It gets no targets. A cell has the code already, so it is a test or a CPU model that is missing."""
    compiled_for = [arch for arch, own in lines_by_arch.items() if not own.isdisjoint(lines)]
    return replace(_stretch(name, lines, reach), targets=[], compiled_for=compiled_for)


def uncompiled(name: str, file: SourceFile) -> Iterator[Stretch]:
    """Yield the file as a whole, or else its outermost branches that no cell compiled."""
    if not file.compiled:
        if lines := file.code_in(1, len(file.fingerprints)):
            # A file for one architecture often has nearly all of its code under one condition.
            large = (each for each in file.branches if 2 * len(file.code_in(each.first, each.last)) > len(lines))
            main = next((each for each in large if each.reach.is_specific), None)
            stretch = _stretch(name, lines, main.reach, main.condition) if main else _stretch(name, lines, file.reach)
            stretch.whole_file = True
            if main and main.condition.startswith("!") and (main.first, main.last) == (stretch.first, stretch.last):
                stretch.condition = ""  # it is the file's include guard
            yield stretch
        return
    end = 0
    for branch in file.branches:
        if not branch.compiled and branch.first > end:
            end = branch.last
            yield _stretch(name, file.code_in(branch.first, branch.last), branch.reach, branch.condition)


def uncompiled_lines(file: SourceFile) -> set[int]:
    return {line for stretch in uncompiled("", file) for line in file.code_in(stretch.first, stretch.last)}


def lines_that_ran(file: SourceFile) -> set[int]:
    """Counts come from a build that is not optimised, so they may include a branch that the real build leaves out."""
    return {line for line, count in file.counts.items() if count > 0} - uncompiled_lines(file)


def unrun(name: str, file: SourceFile) -> Iterator[Stretch]:
    """Yield the stretches of compiled code that did not run. Each lies within one function and one branch."""
    left_out, counted = uncompiled_lines(file), sorted(file.counts)
    without_code: set[int] = set()
    for first, last in file.executable:
        if bisect_left(counted, first) == bisect_left(counted, last + 1):
            without_code.update(file.code_in(first, last))
    branch_at: dict[int, Branch] = {}
    specific_at: dict[int, Branch] = {}
    for branch in file.branches:
        branch_at |= dict.fromkeys(range(branch.first, branch.last + 1), branch)
        if branch.reach.is_specific:
            specific_at |= dict.fromkeys(range(branch.first, branch.last + 1), branch)
    # An inner function wins over the one around it, and of several with the same lines, one that ran.
    in_order = sorted(file.functions, key=lambda each: (each.first - each.last, each.calls > 0))
    function_at = {line: each for each in in_order for line in range(each.first, each.last + 1)}
    by_arch = {arch: set(lines) for arch, lines in file.lines_by_arch.items()}

    def place(line: int) -> tuple[object, ...] | None:
        if line in left_out or file.counts.get(line, 0) > 0:
            return None
        return id(branch_at.get(line)), id(function_at.get(line)), line in without_code

    for key, members in groupby(sorted({*counted, *without_code, *left_out}), place):
        if key is None:
            continue
        lines = list(members)
        function, specific = function_at.get(lines[0]), specific_at.get(lines[0])
        # Of a function that ran, the name says nothing about why one of its lines did not.
        reaches = [specific and specific.reach, function and not function.calls and function.reach, file.reach]
        reach = next((each for each in reaches if each and each.is_specific), Reach())
        stretch = _unrun_stretch(name, lines, reach, by_arch)
        stretch.function, stretch.condition = function.name if function else "", specific.condition if specific else ""
        stretch.without_machine_code = lines[0] in without_code
        stretch.may_have_run = file.lost_counts and not stretch.without_machine_code
        yield stretch


def uncalled(name: str, file: SourceFile) -> Iterator[Stretch]:
    """Yield the functions that were never called, although their lines ran as part of another function.

    That happens to a template, and to a file that is included once for each instruction set.
    """
    ran, by_arch = lines_that_ran(file), {arch: set(lines) for arch, lines in file.lines_by_arch.items()}
    for function in (each for each in file.functions if not each.calls):
        lines = file.code_in(function.first, function.last)
        if lines and lines[0] in ran:
            stretch = _unrun_stretch(name, lines, function.reach if function.reach.is_specific else file.reach, by_arch)
            stretch.function, stretch.shares_lines, stretch.may_have_run = function.name, True, file.lost_counts
            yield stretch
