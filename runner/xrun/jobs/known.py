"""A matrix's `known` entries, in the form that a run's record has them."""

from xrun.matrix.cells import Matrix
from xrun.record.model import KnownResult, Status


def known_entries(matrix: Matrix) -> tuple[KnownResult, ...]:
    return tuple(
        KnownResult(
            reason=entry.reason,
            cell=[glob if "/" in glob or glob == "*" else f"{glob}/*" for glob in entry.cell],
            suite=list(entry.suite),
            case=list(entry.case),
            status=list(map(Status, entry.status)),
            tolerance=entry.tolerance.tolerance.to_json() if entry.tolerance else {},
            line=line,
        )
        for line, entry in matrix.known
    )
