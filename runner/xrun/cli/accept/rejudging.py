"""Works out from a stored run how it would end with other `known` entries. Nothing is run again."""

import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from xrun.cli.accept.bounds import passing_bounds
from xrun.cli.accept.entries import also_failed_a_check
from xrun.jobs.judge import Judge
from xrun.jobs.known import known_entries
from xrun.matrix.cells import Matrix
from xrun.record.model import CaseResult, KnownResult, Results
from xrun.record.verdict import conclude, covers
from xrun.spool import Spool
from xrun.tolerance import Tolerance


def rejudged(results: Results, matrix: Matrix) -> Results:
    """A copy of the run, with the `known`, `strict` and `allow` of this matrix."""
    known = known_entries(matrix)
    cases = [replace(case, known="", notes=list(case.notes)) for case in results.cases]
    with tempfile.TemporaryDirectory() as folder, closing(Spool(Path(folder, "spool"))) as spool:
        judge = Judge(spool, known=known)
        for stored, case in zip(results.cases, cases, strict=True):
            if case.status.is_finding:
                judge.excuse(case, partial(_is_within, stored, results.known), also_failed_a_check(case))
    again = replace(
        results,
        cases=cases,
        cells=[replace(cell) for cell in results.cells],
        known=list(known),
        strict=results.strict or matrix.strict,
        allow=list(matrix.allow),
    )
    # A `--failed` run has problems that do not follow from its cases.
    conclude(again, [each for each in results.problems if each.startswith("an earlier failure")])
    return again


def _is_within(case: CaseResult, earlier: list[KnownResult], tolerance: Tolerance) -> bool:
    """Whether the record shows that a case is within a tolerance. `earlier` has the entries that the run had."""
    stated = tolerance.to_json()
    # The run tried its entries in order, and left a note for each whose tolerance was exceeded.
    tried = [
        each for each in earlier if each.reason == case.known and case.status in each.status and covers(each, case)
    ]
    exceeded = sum(note.startswith(f"it is known ({case.known}), but") for note in case.notes)
    if any(each.tolerance == stated for each in tried[exceeded : exceeded + 1]):
        return True
    if tolerance.cosine is not None or tolerance.nan_bits:
        return False
    return any(stated.get(kind, -1) >= needed for kind, needed in passing_bounds(case).items())
