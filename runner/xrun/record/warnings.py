"""Turns the warnings that a run raised into the lines that its reports show."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from xrun.phrases import some_of
from xrun.record.model import CaseResult, RaisedWarning, Results

MOST_OF_A_KIND = 10
"""The most lines that are shown for one kind of warning in one suite. One further line counts the rest."""


_Places = list[tuple[str, CaseResult | None]]
"""Where a warning was raised: each time, the name of the cell (or "") and the case (or None)."""


def warning_lines(results: Results, concluded: Iterable[tuple[RaisedWarning, str]] = ()) -> list[str]:
    """One line for each warning that is not allowed, however many cells and cases raised it.

    `concluded` has the warnings that follow from the run as a whole, each with its cell if it has one.
    """
    allowed = {suite.name: suite.allow for suite in results.suites}
    grouped: dict[tuple[str, str], dict[RaisedWarning, _Places]] = {}
    for warning, cell, case in _raised(results, concluded):
        if warning.kind not in results.allow and warning.kind not in allowed.get(warning.suite, ()):
            grouped.setdefault((warning.kind, warning.suite), {}).setdefault(warning, []).append((cell, case))
    lines = []
    for (kind, suite), alike in grouped.items():
        lines += [_line(warning, places) for warning, places in list(alike.items())[:MOST_OF_A_KIND]]
        if len(alike) > MOST_OF_A_KIND:
            rest = f"there are {len(alike) - MOST_OF_A_KIND:,} more of the kind above"
            lines.append(_line(RaisedWarning(kind=kind, message=rest, suite=suite), []))
    return lines


def _raised(
    results: Results, concluded: Iterable[tuple[RaisedWarning, str]]
) -> Iterator[tuple[RaisedWarning, str, CaseResult | None]]:
    for warning in results.raised:
        yield warning, "", None
    for warning, name in concluded:
        yield warning, name, None
    for cell in results.cells:
        for warning in cell.raised:
            yield warning, cell.name, None
    for case in results.cases:
        for warning in case.raised:
            yield replace(warning, suite=case.suite), case.cell, case


def _line(warning: RaisedWarning, places: _Places) -> str:
    cases = dict.fromkeys(case.case for _, case in places if case)
    place = ": ".join(filter(None, [warning.suite, some_of(cases, 3)]))
    if cells := dict.fromkeys(cell for cell, _ in places if cell):
        place = f"{place} in {some_of(cells)}".lstrip()
    allow = f"add `allow: [{warning.kind}]` to the {'suite' if warning.suite else 'matrix'}."
    advice = f"{_with_full_stop(warning.remedy)} Or {allow}" if warning.remedy else f"If that is meant, {allow}"
    line = ": ".join(filter(None, ["Warning", place, f"{_with_full_stop(warning.message)} {advice}"]))
    return " ".join(line.splitlines())


def _with_full_stop(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
