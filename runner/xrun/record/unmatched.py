"""Globs for cases, and `known` entries, that match nothing. Only a finished run knows the names of all its cases."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from xrun.errors import near_miss
from xrun.globs import EXACTLY, matches, matches_case
from xrun.record.model import WHOLE_SUITE, CaseResult, KnownResult, RaisedWarning, Results, Status
from xrun.warning_kinds import WarningKind


def unmatched(results: Results) -> Iterator[RaisedWarning]:
    """Yield the warnings. Do not call this for a shard or an incomplete run, which lacks some of the case names."""
    names = _names(results.cases)
    for glob in _matching_no_case(results.selection.get("case", ()), names):
        yield unmatched_glob(f"-k '{glob}' matches no case of this run", glob, _suggestions(glob, names))
    for suite in results.suites if not results.selection.keys() - {"suite"} else ():
        if suite.optional:
            names = _names(case for case in results.cases if case.suite == suite.name) | set(suite.sweeps_left_out)
            for glob in _matching_no_case(suite.optional, names):
                message = f"'{glob}' under `optional` matches no case"
                yield as_advice(unmatched_glob(message, glob, _suggestions(glob, names), suite.name))
    for entry in results.known:
        yield from map(as_advice, _known_entry_warnings(results, entry))
    if not results.selection:
        yield from _unchecked_paths(results)


def unmatched_glob(message: str, glob: str = "", names: Iterable[str] = (), suite: str = "") -> RaisedWarning:
    """Make the gap for a glob that matches nothing. Given `glob` and `names`, it suggests the closest name."""
    return RaisedWarning(
        kind=WarningKind.UNMATCHED_GLOB,
        message=f"{message}. {near_miss(glob, names)}".strip(),
        remedy="Correct or remove it.",
        suite=suite,
        about=(message,),
    )


def as_advice(warning: RaisedWarning) -> RaisedWarning:
    """A glob that only excuses something leaves nothing untested if it matches nothing."""
    return replace(warning, is_advice=True)


def _names(cases: Iterable[CaseResult]) -> set[str]:
    """The names of the cases, and of the tests that their sub-tests belong to."""
    return {name for case in cases for name in (case.case, case.parent) if name}


def _matching_no_case(globs: Iterable[str], names: set[str]) -> list[str]:
    """Return the globs that match no name. If a suite could not be listed, it may have any case, so return none."""
    if WHOLE_SUITE in names:
        return []
    exact = {EXACTLY + name for name in names}
    return [
        glob
        for glob in globs
        if glob not in exact and (glob.startswith(EXACTLY) or not any(matches_case(name, [glob]) for name in names))
    ]


def _suggestions(glob: str, names: set[str]) -> list[str]:
    return sorted(names if "[" in glob else {name.partition("[")[0] for name in names})


def _unchecked_paths(results: Results) -> Iterator[RaisedWarning]:
    """Warn of `expect.paths` globs that were never checked, as when their kernel is skipped or excluded there."""
    targets = {cell.name: cell.target for cell in results.cells}
    ran = [case for case in results.cases if case.kernel and case.status is not Status.SKIPPED]
    for target, globs in {cell.target: cell.expected_paths for cell in results.cells}.items():
        kernels = {case.kernel for case in ran if targets[case.cell] == target and not case.called_reference}
        for glob in globs:
            if not any(matches(kernel, [glob]) for kernel in kernels):
                yield unmatched_glob(f"the target {target} expects a path for '{glob}', but no such kernel ran there")


def _known_entry_warnings(results: Results, entry: KnownResult) -> list[RaisedWarning]:
    suites = _suite_names(results)
    misspelt = [
        unmatched_glob(f"in {entry.title}, '{glob}' matches no {what}", glob, names)
        for what, globs, names in (("cell", entry.cell, results.matrix_cells), ("suite", entry.suite, suites))
        for glob in globs
        if names and not any(matches(name, [glob]) for name in names)
    ]
    is_about_suite = WHOLE_SUITE in entry.seen or (entry.excused and WHOLE_SUITE in entry.case)
    if misspelt or is_about_suite or not ran_all_of(results, entry):
        return misspelt
    cases = [case for case in results.cases if matches(case.cell, entry.cell) and matches(case.suite, entry.suite)]
    names = _names(case for case in cases if case.status is not Status.SKIPPED or entry.gap)
    names.update(case.kernel for case in cases if entry.gap)
    names.update(name for suite in results.suites if matches(suite.name, entry.suite) for name in suite.sweeps_left_out)
    globs = _matching_no_case(entry.case, names)
    if len(globs) == len(entry.case):
        return [unused_known(entry, "matches no case of this run")]
    return [
        unmatched_glob(f"in {entry.title}, '{glob}' matches no case", glob, _suggestions(glob, names)) for glob in globs
    ]


def unused_known(entry: KnownResult, why: str) -> RaisedWarning:
    return RaisedWarning(kind=WarningKind.UNUSED_KNOWN, message=f"{entry.title} {why}", remedy="Correct or remove it.")


def _suite_names(results: Results) -> list[str]:
    return results.matrix_suites or [suite.name for suite in results.suites]


def ran_all_of(results: Results, entry: KnownResult) -> bool:
    """Whether no filter can have left out a case that the entry is about."""
    selection = results.selection
    if selection.keys() & {"case", "failed", "shard"}:
        return False
    suites = [name for name in _suite_names(results) if matches(name, entry.suite)]
    if not all(matches(name, selection.get("suite", ["*"])) for name in suites):
        return False
    if not selection.keys() & {"target", "profile"}:
        return True
    ran = {cell for suite in results.suites for cell in suite.jobs}
    return all(cell in ran for cell in results.matrix_cells if matches(cell, entry.cell))
