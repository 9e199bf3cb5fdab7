"""Turns findings and gaps into `known` entries that cover those and nothing else."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from xrun.compare.symptoms import steady
from xrun.matrix.writing import Entry
from xrun.record.known import Place, place_of
from xrun.record.model import CaseResult, Gap, KnownResult, grouped

_MOST_QUOTED = 70


@dataclass(frozen=True)
class Seen:
    """One finding or gap, as an entry remembers it. `what` is the entry's `status` or `gap` key with its value."""

    place: Place
    what: tuple[str, str]
    texts: tuple[str, ...]
    reason: str


def of_findings(findings: Iterable[CaseResult], reason: str) -> Iterator[Seen]:
    for case in findings:
        message = steady(case.message.partition("\n")[0])
        quoted = message if len(message) <= _MOST_QUOTED else f"{message[:_MOST_QUOTED].rstrip()}..."
        yield Seen(case.key, ("status", case.status.value), (f"{quoted} #{case.symptom}",), reason)


def of_gaps(gaps: Iterable[Gap], reason: str) -> Iterator[Seen]:
    for (kind, place), own in grouped(gaps, lambda gap: (gap.kind, place_of(gap))).items():
        yield Seen(place, ("gap", kind), tuple(sorted({each for gap in own for each in gap.about})), reason)


def of_entry(entry: KnownResult, places: Iterable[Place]) -> Iterator[Seen]:
    whats = [("gap", entry.gap)] if entry.gap else [("status", status.value) for status in entry.status]
    return (Seen(place, what, tuple(entry.seen[place[2]]), entry.reason) for place in places for what in whats)


def entries_for(seen: Iterable[Seen]) -> list[Entry]:
    """Cases share an entry if they have gone wrong in the same cells, and each in one way in all of those."""
    entries = []
    kinds = grouped(seen, lambda each: (each.place[1], each.what, each.reason))
    for (suite, (key, value), reason), alike in kinds.items():
        by_case = grouped(alike, lambda each: (each.place[2], each.texts))
        cells_of = {case: tuple(sorted({each.place[0] for each in own})) for case, own in by_case.items()}
        for cells, cases in grouped(by_case, cells_of.__getitem__).items():
            texts = {name: _one_or_list(each) for name, each in cases}
            entry = {"cell": _one_or_list(cells), "suite": suite, key: value, "reason": reason, "seen": texts}
            entries.append({name: each for name, each in entry.items() if each})
    return entries


def _one_or_list(names: Iterable[str]) -> Any:
    first, *rest = names
    return [first, *rest] if rest else first
