"""What a run really compared, suite by suite, cell by cell and case by case."""

from collections import Counter
from collections.abc import Iterable, Iterator

from xrun.record.model import CaseResult, RaisedWarning, Results, Status, grouped
from xrun.record.warnings import Raised
from xrun.warning_kinds import WarningKind


def is_comparison(case: CaseResult) -> bool:
    """Return whether the code under test was checked against something, with an outcome that counts for the verdict."""
    if case.is_open_finding:
        return True
    if case.known:
        # A glob may cover cases that nobody has looked at. A case that is named exactly is expected to fail as it does.
        return case.known_by_name and case.status is not Status.UNBUILT
    if case.called_reference or case.only_serves:
        return False
    return case.status.is_pass or (case.status is Status.REFERENCE and bool(case.check))


def compared_nothing(cases: Iterable[CaseResult]) -> bool:
    """Return whether no case is a comparison or an error. An error is already reported, and needs no extra warning."""
    return not any(is_comparison(case) or case.status is Status.ERROR for case in cases)


def why_nothing(cases: list[CaseResult]) -> str:
    """Say what happened to cases that were not compared, such as `2 skipped, 1 known`."""
    counts = Counter(
        "known" if case.known else "skipped" if case.status is Status.SKIPPED else "only run as the reference"
        for case in cases
        if not case.only_serves
    )
    return ", ".join(f"{count:,} {what}" for what, count in counts.items()) or "only fixtures ran"


def uncompared(results: Results) -> Iterator[Raised]:
    """Yield a gap for each part of the run that compared nothing, unless its cases have gaps that say why."""
    unsharded = "shard" not in results.selection
    explained = {cell.name for cell in results.cells if cell.error}
    by_suite = grouped(results.cases, lambda case: case.suite)
    for suite in results.suites:
        cases = by_suite.get(suite.name, [])
        if unsharded and cases and compared_nothing(cases) and not all(case.has_gap for case in cases):
            remedy = "Add a cell that can test it, or leave it out with `exclude`."
            yield from map(Raised, _gaps(suite.name, "this suite compared nothing in any cell", cases, remedy))
            continue
        for cell, own in grouped(cases, lambda case: case.cell).items():
            is_explained = cell in explained or all(case.has_gap for case in own)
            if cell in suite.jobs and not is_explained and compared_nothing(own) and not _is_reference(own):
                remedy = "If it is not meant to run there, leave it out with `exclude`."
                yield from (Raised(gap, cell) for gap in _gaps(suite.name, "this suite compared nothing", own, remedy))
        if unsharded:
            yield from _uncompared_cases(results, suite.name, cases)


def _is_reference(cases: list[CaseResult]) -> bool:
    return any(not case.known and not case.only_serves and case.status is not Status.SKIPPED for case in cases)


def _uncompared_cases(results: Results, suite: str, cases: list[CaseResult]) -> Iterator[Raised]:
    """The kernels that compared nothing in any cell, and the other cases that only ran as the reference.

    What the selected cells skip may well run in the cells that `-t` or `-p` left out. It is then no gap, unless `-k`
    asked for it.
    """
    other_cells = bool(results.selection.keys() & {"target", "profile"}) and "case" not in results.selection
    for kernel, group in grouped(cases, lambda case: case.kernel).items():
        is_whole_kernel = bool(kernel) and compared_nothing(group)
        parts = {kernel: group} if is_whole_kernel else grouped(group, lambda case: case.case)
        for name, own in parts.items():
            statuses = {case.status for case in own}
            is_open = is_whole_kernel or (Status.REFERENCE in statuses and not any(each.known for each in own))
            is_explained = any(each.has_gap for each in own) or (other_cells and Status.SKIPPED in statuses)
            if is_open and compared_nothing(own) and not is_explained:
                gaps = _gaps(suite, "nothing was compared in any cell", own, "Add a cell that can test it.")
                yield from (Raised(gap, case=name) for gap in gaps)


def _gaps(suite: str, what: str, cases: list[CaseResult], remedy: str) -> Iterator[RaisedWarning]:
    """Where the reason is a known finding, the user has accepted it already, and every report shows it.

    It is then only advice, or nothing at all if the entries name each case.
    """
    known = [case for case in cases if case.known]
    if not known or not all(case.known_by_name for case in known):
        yield RaisedWarning(
            kind=WarningKind.NOTHING_COMPARED,
            message=f"{what} ({why_nothing(cases)})",
            remedy=remedy,
            suite=suite,
            about=(what,),
            is_advice=bool(known),
        )
