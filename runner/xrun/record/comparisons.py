"""What a run really compared, suite by suite, cell by cell and kernel by kernel."""

from collections import Counter
from collections.abc import Iterable, Iterator

from xrun.phrases import some_of
from xrun.record.model import CaseResult, RaisedWarning, Results, Status, grouped
from xrun.warning_kinds import WarningKind


def is_comparison(case: CaseResult) -> bool:
    """Return whether the code under test was checked against something, with an outcome that counts for the verdict."""
    if case.is_open_finding:
        return True
    if case.known:
        # A glob may cover cases that nobody has looked at. A case that is named exactly is expected to fail as it does.
        return case.known_by_name and case.status is not Status.UNBUILT
    if case.called_reference:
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
    )
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def gaps(results: Results) -> Iterator[tuple[RaisedWarning, str]]:
    """Yield a warning for each part of the run that compared nothing, with the name of its cell or ""."""
    unsharded = "shard" not in results.selection
    explained = {cell.name for cell in results.cells if cell.error}
    by_suite = grouped(results.cases, lambda case: case.suite)
    for suite in results.suites:
        cases = by_suite.get(suite.name, [])
        if unsharded and cases and compared_nothing(cases):
            message = f"this suite compared nothing in any cell ({why_nothing(cases)})"
            yield _warning(suite.name, message, "Add a cell that can test it, or leave it out with `exclude`."), ""
            continue
        for cell, own in grouped(cases, lambda case: case.cell).items():
            if cell in suite.jobs and cell not in explained and compared_nothing(own) and not _is_reference(own):
                remedy = "If it is not meant to run there, leave it out with `exclude`."
                yield _warning(suite.name, f"this suite compared nothing ({why_nothing(own)})", remedy), cell
        if unsharded and (kernels := _uncompared_kernels(results, cases)):
            subject = f"the kernel {kernels[0]}" if len(kernels) == 1 else f"the kernels {some_of(kernels, 8)}"
            uncompared = [case for case in cases if case.kernel in kernels]
            message = f"{subject} compared nothing in any cell ({why_nothing(uncompared)})"
            yield _warning(suite.name, message, "Add a cell that can test it."), ""


def _is_reference(cases: list[CaseResult]) -> bool:
    return any(not case.known and case.status is not Status.SKIPPED for case in cases)


def _uncompared_kernels(results: Results, cases: list[CaseResult]) -> list[str]:
    """Return the kernels that compared nothing in any cell.

    A kernel that the selected cells skip may well run in the cells that `-t` or `-p` left out. It is then not listed,
    unless `-k` asked for it.
    """
    other_cells = bool(results.selection.keys() & {"target", "profile"}) and "case" not in results.selection
    return [
        kernel
        for kernel, own in grouped(cases, lambda case: case.kernel).items()
        if kernel and compared_nothing(own) and not (other_cells and any(c.status is Status.SKIPPED for c in own))
    ]


def _warning(suite: str, message: str, remedy: str) -> RaisedWarning:
    return RaisedWarning(kind=WarningKind.NOTHING_COMPARED, message=message, remedy=remedy, suite=suite)
