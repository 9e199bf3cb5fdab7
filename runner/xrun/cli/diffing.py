"""`xrun diff`: compares two runs and prints what changed."""

import json
from dataclasses import asdict
from pathlib import Path

from xrun.errors import Exit
from xrun.phrases import plural, some_of
from xrun.record import folder as run_folder
from xrun.record.model import WHOLE_SUITE, grouped
from xrun.reports.changes import KINDS, Change, Difference, compare_runs
from xrun.reports.revisions import tested
from xrun.reports.terminal import Terminal
from xrun.reports.wording import one_line, shortened

_MOST_LINES = 15


def print_diff(old: Path, new: Path, *, as_json: bool) -> int:
    before, after = run_folder.read(old), run_folder.read(new)
    found = compare_runs(before, after)
    status = Exit.FINDINGS if found.regressions else Exit.ERROR if found.undecided else Exit.OK
    if as_json:
        changes = [asdict(change) | {"regression": change.regression} for change in found.changes]
        document = {
            "old": list(map(asdict, before.projects)),
            "new": list(map(asdict, after.projects)),
            "regressions": found.regressions,
            "still_failing": found.still_failing,
            "undecided": found.undecided,
            "changes": changes,
            "tools": list(map(asdict, found.tools)),
            "notes": found.notes,
        }
        print(json.dumps(document, indent=1))
    else:
        terminal = Terminal()
        for label, run in (("OLD", before), ("NEW", after)):
            if any(each.commit for each in run.projects):
                terminal.prose(f"{label}: {tested(run)}", style="dim")
        _print(terminal, found, status)
    return status


def _print(terminal: Terminal, found: Difference, status: Exit) -> None:
    for kind, (title, regression) in KINDS.items():
        if changes := [change for change in found.changes if change.kind == kind]:
            terminal.prose(f"{title} ({len(changes):,})", style="red" if regression else "bold")
            _print_changes(terminal, changes)
            terminal.line()
    if found.tools:
        terminal.prose("Tools and machines", style="bold")
        for (what, old, new), alike in grouped(found.tools, lambda each: (each.what, each.old, each.new)).items():
            cells = [change.cell for change in alike]
            place = f" (in {some_of(cells, 8)})" if any(cells) else ""
            terminal.prose(one_line(f"{what}: {old or 'none'} -> {new or 'none'}{place}"), 2)
        terminal.line()
    for note in found.notes:
        terminal.prose(one_line(note), style="yellow")
    if found.regressions:
        verdict = plural(found.regressions, "regression")
    elif status is Exit.ERROR:
        verdict = f"No verdict: the new run {found.undecided}"
    else:
        verdict = "No regression" if found.changes or found.tools else "No change"
    still = f"; {plural(found.still_failing, 'case')} failed in both runs" if found.still_failing else ""
    terminal.prose(verdict + still, style="red" if status else "green")


def _print_changes(terminal: Terminal, changes: list[Change]) -> None:
    """Print the changes of one kind. Cells in which a case changed in the same way share a line."""
    alike = grouped(changes, lambda change: (change.suite, change.case, change.detail))
    for (suite, case, detail), group in list(alike.items())[:_MOST_LINES]:
        cells = [change.cell for change in group]
        name = "the whole cell" if not suite else suite if case == WHOLE_SUITE else f"{suite}: {case}"
        line = f"{name}{' in' if suite else ''} {some_of(cells, 8)}{detail and f' - {shortened(detail, 300)}'}"
        terminal.prose(one_line(line if any(cells) else f"{case}: {detail}"), 2)
    if len(alike) > _MOST_LINES:
        terminal.line(f"  ... and {len(alike) - _MOST_LINES:,} more; --json lists all")
