"""What a run really compared, suite by suite, cell by cell and kernel by kernel."""

from collections import Counter
from collections.abc import Iterable, Iterator

from xrun.record.model import CaseResult, RaisedWarning, Results, Status, grouped
from xrun.record.warnings import some_of
from xrun.warning_kinds import WarningKind


def is_comparison(case: CaseResult) -> bool:
    """Whether the code under test was held to something, with an outcome that counts for the verdict."""
    if case.is_open_finding:
        return True
    if case.known or case.called_reference:
        return False
    return case.status.is_pass or (case.status is Status.REFERENCE and bool(case.check))


def compared_nothing(cases: Iterable[CaseResult]) -> bool:
    """An error is reported as such, so cases that have one need no further word."""
    return not any(is_comparison(case) or case.status is Status.ERROR for case in cases)


def why_nothing(cases: list[CaseResult]) -> str:
    """What became of these cases instead, such as `2 skipped, 1 known`."""
    counts = Counter(
        "known" if case.known else "skipped" if case.status is Status.SKIPPED else "only run as the reference"
        for case in cases
    )
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())


def gaps(results: Results) -> Iterator[tuple[RaisedWarning, str]]:
    """A warning for each part of the run that compared nothing, with its cell if it is about one."""
    whole = "shard" not in results.selection
    explained = {cell.name for cell in results.cells if cell.error}
    by_suite = grouped(results.cases, lambda case: case.suite)
    for suite in results.suites:
        cases = by_suite.get(suite.name, [])
        if whole and cases and compared_nothing(cases):
            message = f"this suite compared nothing in any cell ({why_nothing(cases)})"
            yield _warning(suite.name, message, "Add a cell that can test it, or leave it out with `exclude`."), ""
            continue
        for cell, own in grouped(cases, lambda case: case.cell).items():
            if cell in suite.jobs and cell not in explained and compared_nothing(own) and not _is_reference(own):
                remedy = "If it is not meant to run there, leave it out with `exclude`."
                yield _warning(suite.name, f"this suite compared nothing ({why_nothing(own)})", remedy), cell
        if whole and (kernels := _idle_kernels(results, cases)):
            subject = f"the kernel {kernels[0]}" if len(kernels) == 1 else f"the kernels {some_of(kernels, 8)}"
            idle = [case for case in cases if case.kernel in kernels]
            message = f"{subject} compared nothing in any cell ({why_nothing(idle)})"
            yield _warning(suite.name, message, "Add a cell that can test it."), ""


def _is_reference(cases: list[CaseResult]) -> bool:
    return any(not case.known and case.status is not Status.SKIPPED for case in cases)


def _idle_kernels(results: Results, cases: list[CaseResult]) -> list[str]:
    """A kernel that the chosen cells skip may well run in those that `-t` or `-p` left out, unless `-k` asks for it."""
    other_cells = bool(results.selection.keys() & {"target", "profile"}) and "case" not in results.selection
    return [
        kernel
        for kernel, own in grouped(cases, lambda case: case.kernel).items()
        if kernel and compared_nothing(own) and not (other_cells and any(c.status is Status.SKIPPED for c in own))
    ]


def _warning(suite: str, message: str, remedy: str) -> RaisedWarning:
    return RaisedWarning(kind=WarningKind.NOTHING_COMPARED, message=message, remedy=remedy, suite=suite)
