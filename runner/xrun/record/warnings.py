"""Sorts what a run has raised into gaps and advice, and turns both into the lines that its reports show."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from xrun.phrases import some_of
from xrun.record.model import Gap, RaisedWarning, Results, grouped

MOST_OF_A_KIND = 10
"""The most lines that are shown for one kind in one suite. One further line counts the rest."""


@dataclass(frozen=True)
class Raised:
    """A warning with its place. A name is empty if the warning is not about one cell, or one case."""

    warning: RaisedWarning
    cell: str = ""
    case: str = ""


def gaps_of(results: Results, concluded: Iterable[Raised]) -> list[Gap]:
    """The gaps that the matrix does not allow. `concluded` has what follows from the run as a whole."""
    return [_with_place(each) for each in _not_allowed(results, concluded) if each.warning.is_gap]


def advice_lines(results: Results, concluded: Iterable[Raised]) -> list[str]:
    advice = (_with_place(each) for each in _not_allowed(results, concluded) if not each.warning.is_gap)
    return [f"Warning: {text} {_how_to_silence(first)}" for first, text in _described(advice)]


def _not_allowed(results: Results, concluded: Iterable[Raised]) -> Iterator[Raised]:
    allowed = {suite.name: [*results.allow, *suite.allow] for suite in results.suites}
    everything = dict.fromkeys([*_in_record(results), *concluded])
    return (each for each in everything if each.warning.kind not in allowed.get(each.warning.suite, results.allow))


def _with_place(raised: Raised) -> Gap:
    warning = raised.warning
    return Gap(
        kind=warning.kind,
        cell=raised.cell,
        suite=warning.suite,
        case=raised.case,
        message=warning.message,
        remedy=warning.remedy,
        about=list(warning.about or [warning.message]),
    )


def _in_record(results: Results) -> Iterator[Raised]:
    yield from map(Raised, results.raised)
    yield from (Raised(warning, cell.name) for cell in results.cells for warning in cell.raised)
    for case in results.cases:
        yield from (Raised(replace(warning, suite=case.suite), case.cell, case.case) for warning in case.raised)


def gap_lines(gaps: Iterable[Gap]) -> list[str]:
    return [
        f"Known gap ({first.kind}): {text} Reason: {' '.join(first.known.splitlines())}"
        if first.known
        else f"Gap ({first.kind}): {text} {_with_full_stop(first.remedy)}".rstrip()
        for first, text in _described(gaps)
    ]


def _described(items: Iterable[Gap]) -> Iterator[tuple[Gap, str]]:
    """One text for each message, however many cases raised it. Cells share it if they have the same cases."""
    for alike in grouped(items, lambda each: (each.kind, each.suite, each.known)).values():
        lines: list[tuple[Gap, str]] = []
        for same in grouped(alike, lambda each: each.message).values():
            by_cell = grouped(same, lambda each: each.cell)
            cases_in = {cell: tuple(dict.fromkeys(each.case for each in own)) for cell, own in by_cell.items()}
            for cases, cells in grouped(by_cell, cases_in.__getitem__).items():
                lines.append((same[0], _text(same[0], cells, cases, same[0].message)))
        yield from lines[:MOST_OF_A_KIND]
        if rest := lines[MOST_OF_A_KIND:]:
            yield rest[0][0], _text(rest[0][0], (), (), f"there are {len(rest):,} more of the kind above")


def _text(first: Gap, cells: Iterable[str], cases: Iterable[str], message: str) -> str:
    place = ": ".join(filter(None, [first.suite, some_of(filter(None, cases), 3)]))
    if named := some_of(filter(None, cells)):
        place = f"{place} in {named}".lstrip()
    return " ".join(": ".join(filter(None, [place, _with_full_stop(message)])).splitlines())


def _how_to_silence(advice: Gap) -> str:
    allow = f"add `allow: [{advice.kind}]` to the {'suite' if advice.suite else 'matrix'}."
    return f"{_with_full_stop(advice.remedy)} Or {allow}" if advice.remedy else f"If that is meant, {allow}"


def _with_full_stop(text: str) -> str:
    return text if not text or text.endswith((".", "?")) else f"{text}."
