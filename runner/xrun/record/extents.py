"""The gaps of a test that is one case, and in which less ran, or more went wrong, than in the reference cell."""

import re
from collections.abc import Iterator, Sequence

from xrun.globs import matches_case
from xrun.phrases import plural, some_of
from xrun.record.model import CaseResult, Extent, RaisedWarning, Results, Status
from xrun.record.warnings import Raised
from xrun.warning_kinds import WarningKind

_NO_RESULT = (Status.SKIPPED, Status.UNBUILT, Status.ERROR)
_MAY_END_EARLY = (Status.FAILED, Status.CRASHED, Status.TIMEOUT)
_MAY_VARY = re.compile(r"/tmp/\S+|[-+]?(?<!\w)\d[\w.+-]*")
_IF_MEANT = "If that is meant, list the test under the suite's `optional`."

_Gap = tuple[WarningKind, str, str, Sequence[str]]
"""The kind, the message, the remedy, and what it is about."""


def less_than_in_reference(results: Results) -> Iterator[Raised]:
    native = [cell.name for cell in results.cells if not cell.emulated]
    sound = {case.key: case for case in results.cases if case.status not in (*_NO_RESULT, *_MAY_END_EARLY)}
    optional = {suite.name: suite.optional for suite in results.suites}
    for case in (each for each in results.cases if each.status not in _NO_RESULT):
        references = (sound.get((cell, case.suite, case.case)) for cell in (results.reference, *native))
        theirs = next(filter(None, references), case)
        globs = optional.get(case.suite, [])
        can_compare = theirs is not case and (theirs.extent or case.extent or case.expected_to_fail)
        if not can_compare or matches_case(case.case, globs, case.parent):
            continue
        if case.status in _MAY_END_EARLY:
            gaps = list(_after_failure(case, theirs))
        else:
            gaps = list(_in_pass(case, theirs, globs))
            # Another gap often stands for the same skip. It never stands for a failure.
            if not gaps and not case.has_gap:
                gaps += _printed_skips(case, theirs)
            gaps += _printed_failures(case, theirs)
        for kind, message, remedy, about in gaps:
            gap = RaisedWarning(kind=kind, message=message, remedy=remedy, suite=case.suite, about=tuple(about))
            yield Raised(gap, case.cell, case.case)


def _in_pass(case: CaseResult, theirs: CaseResult, optional: Sequence[str]) -> Iterator[_Gap]:
    if case.expected_to_fail and not theirs.expected_to_fail:
        yield WarningKind.SKIPPED, f"it is expected to fail, unlike in {theirs.cell}", _IF_MEANT, ["expected to fail"]
        return
    here, there = case.extent or Extent(), theirs.extent or Extent()
    # Only the number counts, so it is fine to start as many programs under other names.
    if 0 < len(here.programs) < len(there.programs):
        names = sorted({*there.programs} - {*here.programs})
        message = f"the script did not start {some_of(names, 3)}, as it does in {theirs.cell}"
        yield WarningKind.PROGRAM_NOT_RUN, message, "See whether the build has passed over a failure.", names
    elif 0 < here.calls < there.calls:
        message = f"the script started its programs {plural(here.calls, 'time')}, and {there.calls:,} in {theirs.cell}"
        yield WarningKind.PROGRAM_NOT_RUN, message, _IF_MEANT, [f"{there.calls - here.calls} calls fewer"]
    lacking = sorted({*there.sub_tests} - {*here.sub_tests})
    if names := [name for name in lacking if not matches_case(f"{case.case}/{name}", optional, case.case)]:
        message = f"it skips or lacks {some_of(names, 3)}, unlike in {theirs.cell}"
        yield WarningKind.MISSING_SUB_TEST, message, _IF_MEANT, names
    if (fewer := there.unnamed - here.unnamed) > 0:
        message = f"it runs {plural(fewer, 'section' if case.parent else 'sub-test')} fewer than in {theirs.cell}"
        yield WarningKind.MISSING_SUB_TEST, message, _IF_MEANT, [f"{fewer} fewer", *here.left_out]


def _printed_failures(case: CaseResult, theirs: CaseResult) -> Iterator[_Gap]:
    """A test without a framework may only print that a part of it has failed."""
    if case.status.is_finding or any(raised.kind == WarningKind.HIDDEN_FAILURE for raised in case.raised):
        return
    here, there = case.extent or Extent(), theirs.extent or Extent()
    if lines := _only_in(here.failures, there.failures):
        message = f"it passes, but unlike in {theirs.cell} it gives: {next(iter(lines.values()))}"
        yield WarningKind.HIDDEN_FAILURE, message, "Let the test fail when that happens.", sorted(lines)


def _printed_skips(case: CaseResult, theirs: CaseResult) -> Iterator[_Gap]:
    here, there = case.extent or Extent(), theirs.extent or Extent()
    # Where a framework says which sub-tests ran, `optional` may name those that it skips.
    if not case.status.is_finding and not there.sub_tests and (lines := _only_in(here.skips, there.skips)):
        message = f"it passes, but unlike in {theirs.cell} it prints: {next(iter(lines.values()))}"
        yield WarningKind.SKIPPED, message, _IF_MEANT, sorted(lines)


def _only_in(ours: list[str], theirs: list[str]) -> dict[str, str]:
    """The lines that the other cell lacks, each under its words alone."""
    here, there = ({" ".join(_MAY_VARY.sub("N", line).split()): line for line in side} for side in (ours, theirs))
    return {words: line for words, line in here.items() if words not in there}


def _after_failure(case: CaseResult, theirs: CaseResult) -> Iterator[_Gap]:
    """Once such a failure is known, nothing else would say that it keeps the test's later parts from running."""
    here, there = case.extent or Extent(), theirs.extent or Extent()
    ours, all_of_them = (len(each.sub_tests) + each.unnamed for each in (here, there))
    if not case.parent and (here.calls < there.calls > 1 or ours < all_of_them > 1):
        names = some_of(sorted({*there.programs} - {*here.programs}), 3)
        later = f"{names}, which it starts" if names else "all that it runs"
        message = f"it fails before it has come to {later} in {theirs.cell}"
        remedy = "Make its parts cases of their own, or let it go on."
        yield WarningKind.PROGRAM_NOT_RUN, message, remedy, ["ends early"]
