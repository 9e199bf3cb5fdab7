"""A square of the grid: what became of one row's cases in one cell. Every report draws its grid from these."""

from collections import Counter
from dataclasses import dataclass

from xrun.record.model import FINDINGS, CaseResult, Results, Status
from xrun.reports.wording import status_word

KNOWN, PASSED = "known", "passed"
_WORST_FIRST = (
    *FINDINGS,
    Status.ERROR,
    KNOWN,
    Status.SKIPPED,
    Status.CLOSE,
    Status.IDENTICAL,
    PASSED,
    Status.REFERENCE,
)


@dataclass(frozen=True)
class Square:
    counts: dict[str, int]
    """The number of cases with each status, `known` or `passed`, the worst first. Each case is counted once."""
    known_as: tuple[str, ...]
    """The statuses of the cases that are counted as `known`."""
    filtered: bool
    """Whether a filter may have left out some of the row's cases."""
    has_gap: bool
    """Whether a gap is about one of its cases, or about their suite in this cell."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def passed(self) -> int:
        return sum(self.counts.get(status, 0) for status in (Status.IDENTICAL, Status.CLOSE, PASSED))

    @property
    def tone(self) -> str:
        """The square's colour class: bad, warn, quiet, partial or good.

        It is `good` only if all of its cases ran and none was excused. If some passed and the others were skipped or
        may have been filtered out, it is `partial`.
        """
        worst = next(iter(self.counts))
        if worst in FINDINGS:
            return "bad"
        if worst in (Status.ERROR, KNOWN) or self.has_gap:
            return "warn"
        if not self.passed:
            return "quiet"
        return "partial" if self.filtered or worst == Status.SKIPPED else "good"

    @property
    def summary(self) -> str:
        text = ", ".join(f"{count:,} {status}" for status, count in self.counts.items())
        return text + " (filtered)" * self.filtered + " (gap)" * self.has_gap


def squares(results: Results, rows: dict[str, dict[str, list[CaseResult]]]) -> dict[str, dict[str, Square]]:
    """Return the squares by row and cell. A cell has no square in a row in which it has no cases."""
    filtered = bool(results.selection.keys() & {"case", "failed"})
    gaps = {(gap.cell, gap.suite, gap.case) for gap in results.gaps}
    return {name: {cell: _square(cases, filtered, gaps) for cell, cases in row.items()} for name, row in rows.items()}


def _square(cases: list[CaseResult], filtered: bool, gaps: set[tuple[str, str, str]]) -> Square:
    counts = Counter(KNOWN if case.known else status_word(case) for case in cases)
    known = {case.status for case in cases if case.known}
    return Square(
        counts={str(status): counts[status] for status in _WORST_FIRST if status in counts},
        known_as=tuple(status.value for status in FINDINGS if status in known),
        filtered=filtered,
        has_gap=bool(gaps) and any(case.key in gaps or (*case.key[:2], "") in gaps for case in cases),
    )
