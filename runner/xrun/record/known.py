"""What a run's `known` entries cover, and which of the things that they accept are no longer there."""

from collections.abc import Iterator

from xrun.globs import matches, matches_case
from xrun.phrases import some_of
from xrun.record.model import WHOLE_SUITE, CaseResult, Gap, KnownResult, RaisedWarning, Results, Status, grouped
from xrun.record.unmatched import unused_known
from xrun.record.warnings import Raised
from xrun.warning_kinds import WarningKind

Place = tuple[str, str, str]
"""A cell, a suite and a case."""
_DID_NOT_RUN = (Status.SKIPPED, Status.ERROR, Status.UNBUILT)


def covers(entry: KnownResult, case: CaseResult) -> bool:
    """Whether an entry for findings is about this case. It may still have another status, or fail in another way."""
    if entry.seen:
        is_named = case.case in entry.seen
    else:
        # An entry for a suite that does not build also covers those of its tests that do not.
        is_named = matches_case(case.case, entry.case, case.parent) or (
            case.status is Status.UNBUILT and WHOLE_SUITE in entry.case
        )
    return is_named and not entry.gap and matches(case.cell, entry.cell) and matches(case.suite, entry.suite)


def accepted_symptoms(entry: KnownResult, case: CaseResult) -> list[str]:
    """The symptoms with which an entry accepts a finding. In the matrix, each comes after a message and a `#`."""
    is_about_it = entry.seen and case.status in entry.status and covers(entry, case)
    return [text.rpartition("#")[2].strip() for text in entry.seen[case.case]] if is_about_it else []


def place_of(gap: Gap) -> Place:
    return gap.cell, gap.suite, gap.case or WHOLE_SUITE


def _accepts(entry: KnownResult, gap: Gap) -> bool:
    cell, suite, case = place_of(gap)
    if entry.gap != gap.kind or not matches(cell, entry.cell) or not matches(suite, entry.suite):
        return False
    if entry.seen:
        return set(gap.about) <= set(entry.seen.get(case, ()))
    return matches_case(case, [*entry.case, *(f"{glob}{part}*" for glob in entry.case for part in ("/", "::"))])


def accept_gaps(results: Results) -> None:
    for entry in (each for each in results.known if each.gap):
        accepted = [gap for gap in results.gaps if not gap.known and _accepts(entry, gap)]
        entry.excused = len(accepted)
        for gap in accepted:
            gap.known = entry.reason


def places_of(entry: KnownResult, results: Results) -> list[Place]:
    """All that an entry with `seen` names. A gap that is about no one cell has an entry that names none."""
    cells = [name for name in results.matrix_cells if matches(name, entry.cell)]
    suites = [name for name in results.matrix_suites if matches(name, entry.suite)]
    cells = [""] if entry.gap and entry.cell == ["*"] else cells
    return [(cell, suite, case) for cell in cells for suite in suites for case in entry.seen]


class Mended:
    """Tells whether a run shows that something which was accepted is gone. Not having looked is not enough."""

    def __init__(self, results: Results) -> None:
        self.results = results
        cases = results.cases
        self._under = grouped(cases, lambda case: (case.cell, case.suite, case.parent or case.case))
        self._cases = {case.key: case for case in cases}
        self._jobs = grouped(cases, lambda case: case.key[:2])
        self._gaps = grouped(results.gaps, lambda gap: (gap.kind, *place_of(gap)))

    def places(self, entry: KnownResult) -> list[Place]:
        is_gone = self._is_closed if entry.gap else self._is_fixed
        return [place for place in places_of(entry, self.results) if is_gone(entry, place)]

    def _is_fixed(self, entry: KnownResult, place: Place) -> bool:
        if case := self._cases.get(place):
            return case.status.is_pass or (case.status is Status.REFERENCE and Status.DIFFERS not in entry.status)
        # A suite, or a test with sub-tests, is a case only while it fails as a whole.
        parts = self._jobs.get(place[:2]) if place[2] == WHOLE_SUITE else self._under.get(place)
        is_whole = not self.results.selection.keys() & {"case", "failed"}
        return is_whole and any(each.status not in _DID_NOT_RUN for each in parts or ())

    def _is_closed(self, entry: KnownResult, place: Place) -> bool:
        """Many gaps show only beside other cells and cases, so a filtered run cannot tell."""
        results, (cell, suite, case) = self.results, place
        not_sought = {
            WarningKind.ONLY_A_SWEEP: results.exhaustive,
            WarningKind.COVERAGE_INCOMPLETE: not results.coverage,
        }
        if results.selection.keys() - {"suite"} or not_sought.get(WarningKind(entry.gap)):
            return False
        if gaps := self._gaps.get((entry.gap, *place)):
            is_all_accepted = all(gap.known for gap in gaps)
            return is_all_accepted and not set(entry.seen[case]) <= {each for gap in gaps for each in gap.about}
        cells = [cell] if cell else [each.name for each in results.cells]
        if case == WHOLE_SUITE:
            parts = [each for name in cells for each in self._jobs.get((name, suite), ())]
            return bool(parts) and not any(each.status in (Status.ERROR, Status.UNBUILT) for each in parts)
        keys = [(name, suite, case) for name in cells]
        parts = [
            each for key in keys for each in ([self._cases[key]] if key in self._cases else self._under.get(key, ()))
        ]
        return any(each.status.is_pass or each.status is Status.REFERENCE for each in parts)


def update_entries(results: Results, *, saw_all_cases: bool) -> Iterator[RaisedWarning]:
    """Set each entry's state, and add a problem for each that accepts something which is gone. Yields advice."""
    mended = Mended(results)
    for entry in results.known:
        covered = [case for case in results.cases if covers(entry, case) and case.status is not Status.SKIPPED]
        ran = [case for case in covered if case.status is not Status.ERROR]
        if not entry.gap:
            entry.excused = sum(case.known == entry.reason and case.status in entry.status for case in ran)
        entry.state = "excused" if entry.excused else "unmatched"
        if entry.seen and saw_all_cases and (places := mended.places(entry)):
            entry.state = "now-passes"
            results.problems.append(_what_is_gone(entry, places))
        elif entry.excused:
            continue
        elif any(case.is_open_finding for case in ran):
            entry.state = "exceeded"
        elif any(case.status.is_finding for case in ran):
            if saw_all_cases and not results.selection:
                yield unused_known(entry, "excuses nothing: other entries cover its findings")
        elif entry.gap and not entry.seen and saw_all_cases and not results.selection:
            yield unused_known(entry, "matches no gap of this run")
        elif ran and saw_all_cases and not entry.seen:
            entry.state = "now-passes"
            partial = results.selection or len(ran) < len(covered)
            advice = "Remove it, if a full run agrees." if partial else "Remove it."
            cases = f"all {len(ran)} cases" if len(ran) > 1 else "the one case"
            results.problems.append(f"{entry.title} now passes in {cases} that it matches. {advice}")


def named_places(places: list[Place]) -> str:
    names = ((suite if case == WHOLE_SUITE else case) + (f" in {cell}" if cell else "") for cell, suite, case in places)
    return some_of(names, 6)


def _what_is_gone(entry: KnownResult, places: list[Place]) -> str:
    what = "accepts a gap that has now closed, for" if entry.gap else "now passes for"
    return f"{entry.title} {what} {named_places(places)}. `xrun accept` takes that out of the matrix."


def fixed_under_older_entries(results: Results) -> Iterator[str]:
    """Notes on the cases that pass, although an entry without `seen` lists them by name beside others that fail."""
    for entry in (each for each in results.known if each.excused and not each.seen and not each.gap):
        names = {glob.removeprefix("=") for glob in entry.case}
        passing = (case for case in results.cases if case.status.is_pass and case.case in names)
        if fixed := [f"{case.case} in {case.cell}" for case in passing if covers(entry, case)]:
            yield f"{entry.title} also names {some_of(fixed)}, which now passes. It would hide a new failure there."


def names_whole_program(entry: KnownResult, case: CaseResult) -> bool:
    """Whether an entry covers a sub-test by the name of its test, and so covers all the others too."""
    return (
        bool(case.parent) and not entry.seen and covers(entry, case) and matches(case.parent, set(entry.case) - {"*"})
    )


def wide_entries(results: Results) -> Iterator[Raised]:
    """A gap for each failure that such an entry excuses, since nothing shows whether it is the one that was meant."""
    for entry in results.known:
        for case in results.cases:
            if case.known == entry.reason and names_whole_program(entry, case):
                warning = RaisedWarning(
                    kind=WarningKind.WIDE_KNOWN,
                    message=f"{entry.title} names all of {case.parent}, so it would hide a new failure there too",
                    remedy="Remove that entry, run again, and let `xrun accept` write a narrow one.",
                    suite=case.suite,
                    about=(entry.reason,),
                )
                yield Raised(warning, case.cell, case.case)
