"""Finds a backtrace for a crash that has none. Only the first crash of each kind is run under the debugger."""

from collections.abc import Iterable

from xrun.record.model import CaseResult, Status, grouped


def _kind(case: CaseResult) -> tuple[str, str, str]:
    return case.suite, case.kernel, case.assertion or case.signal


class Backtraces:
    def __init__(self, cases: Iterable[CaseResult]) -> None:
        self._traced = grouped((case for case in cases if case.backtrace), _kind)

    def nearest(self, case: CaseResult) -> CaseResult | None:
        """For a crash without a backtrace, return the most similar crash of the same kind that has one."""
        if case.status is not Status.CRASHED or case.backtrace:
            return None
        return max(
            self._traced.get(_kind(case), ()),
            key=lambda other: (other.buffer == case.buffer, other.case == case.case, other.cell == case.cell),
            default=None,
        )
