"""Groups findings into `known` entries that cover those findings and nothing else."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from xrun.cli.accept.bounds import tightest_bound
from xrun.globs import EXACTLY
from xrun.matrix.writing import Entry
from xrun.record.model import CaseResult, Status, grouped

_Names = tuple[str, ...]


def narrowest_entries(findings: list[CaseResult], reason: str, folder: Path | None = None) -> list[Entry]:
    """Findings share an entry only if they have the same suite, status and bound. `folder` has the run's data."""
    alike = grouped(findings, lambda case: (case.suite, _statuses(case), tuple(tightest_bound(case, folder).items())))
    entries = []
    for (suite, statuses, bound), cases in alike.items():
        by_case = _products((case.cell, case.case) for case in cases)
        by_cell = [(cells, names) for names, cells in _products((case.case, case.cell) for case in cases)]
        for cells, names in min(by_case, by_cell, key=len):
            entry = {
                "cell": _one_or_list(cells),
                "suite": suite,
                "case": _one_or_list(EXACTLY + name for name in names),
                "status": _one_or_list(statuses),
                "tolerance": dict(bound),
                "reason": reason,
            }
            entries.append({key: value for key, value in entry.items() if value})
    return entries


def also_failed_a_check(case: CaseResult) -> bool:
    """Whether a case that differs has failed in a second way, such as by a pattern. Its message then says so."""
    problems = "; ".join([f"{each.name}: {each.problem}" for each in case.outputs if each.problem][:3])
    has_second_part = case.message.removeprefix("flaky: ").startswith(f"{problems}; and ")
    return case.status is Status.DIFFERS and (case.check == "unmatched" or has_second_part)


def _statuses(case: CaseResult) -> _Names:
    return (case.status.value, Status.FAILED.value) if also_failed_a_check(case) else (case.status.value,)


def _products(pairs: Iterable[tuple[str, str]]) -> list[tuple[_Names, _Names]]:
    """Split pairs into groups of left and right names, such that each combination in a group is one of the pairs."""
    lefts = {right: tuple(sorted(left for left, _ in own)) for right, own in grouped(pairs, lambda p: p[1]).items()}
    return [(left, tuple(rights)) for left, rights in grouped(lefts, lambda right: lefts[right]).items()]


def _one_or_list(names: Iterable[str]) -> Any:
    first, *rest = names
    return [first, *rest] if rest else first
