"""The command itself: finds the matrix, adds the entries, and says what is left to do."""

import os
import shlex
from pathlib import Path

from xrun.cache import cache_root, digest, key, locked
from xrun.cli.accept.entries import Seen, entries_for, of_entry, of_findings, of_gaps
from xrun.cli.accept.rejudging import rejudged
from xrun.errors import Exit, Mistake, XrunError
from xrun.matrix.cells import Matrix
from xrun.matrix.document import normalised, parse, read_as_written, read_text
from xrun.matrix.editing import settings, with_known, without_known
from xrun.matrix.saving import replace_text
from xrun.matrix.writing import Entry, block_lines
from xrun.phrases import joined, plural, some_of
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.known import Mended, Place, covers, named_places, place_of, places_of
from xrun.record.model import CaseResult, Results, Status, grouped
from xrun.record.verdict import why_undecided
from xrun.record.warnings import gap_lines
from xrun.reports.terminal import Terminal
from xrun.reports.wording import visible
from xrun.suites.kinds import load_matrix

_WITHOUT_EFFECT_ON_CASES = ("strict", "allow")


def accept_run(run: Path | None, moved_to: Path | None, reason: str) -> int:
    if not (reason := reason.strip()):
        raise Mistake("--reason is empty. Say why the findings are accepted, such as with a link to the bug.")
    results = run_folder.read(run or history.latest())
    path, terminal = moved_to or _matrix_of(results, is_named=run is not None), Terminal()
    with locked(cache_root() / "locks" / f"accept-{key(os.path.realpath(path))}.lock"):
        text, encoding = read_as_written(path)
        matrix = load_matrix(path, results.backend, normalised(text))
        _check_unchanged(results, path, matrix)
        before = rejudged(results, matrix)
        if any(not case.symptom for case in before.findings):
            raise Mistake("an earlier xrun made this run, and did not record how its cases fail. Run the matrix again.")
        change = _Change(before, path, text)
        try:
            change.make(reason)
            if change.text != text:
                replace_text(path, text, change.text, encoding)
        except XrunError:
            terminal.line("Nothing was written. These are the entries:")
            _print_entries(terminal, change.added)
            raise
    _print_change(terminal, change)
    return _print_outcome(terminal, change.after)


class _Change:
    """The edit that makes a matrix's entries agree with a run."""

    def __init__(self, before: Results, path: Path, text: str) -> None:
        self.before = self.after = before
        self.path, self.text = path, text
        self.findings = [case for case in before.findings if not case.flaky]
        self.gaps = [gap for gap in before.open_gaps if gap.suite]
        self.added: list[Entry] = []
        self.gone: list[Place] = []

    def make(self, reason: str) -> None:
        outdated, kept = self._outdated()
        # A new entry replaces the old one for its case, so it must have the gaps that were known there too.
        places = {(gap.kind, place_of(gap)) for gap in self.gaps}
        gaps = (gap for gap in self.before.gaps if (gap.kind, place_of(gap)) in places)
        self.added = entries_for([*of_findings(self.findings, reason), *of_gaps(gaps, reason)])
        self._edit([*entries_for(kept), *self.added], outdated)

    def _outdated(self) -> tuple[list[int], list[Seen]]:
        """The indexes of the entries that name something which is gone or has changed, and what else they name."""
        before, mended, outdated, kept = self.before, Mended(self.before), [], list[Seen]()
        changed = {("", case.key) for case in self.findings} | {(gap.kind, place_of(gap)) for gap in before.open_gaps}
        gaps = grouped(before.gaps, lambda gap: (gap.kind, place_of(gap)))
        for index, entry in enumerate(before.known):
            gone = set(mended.places(entry)) if entry.state == "now-passes" else set()
            places = places_of(entry, before)
            rest = [place for place in places if place not in gone and (entry.gap, place) not in changed]
            if len(rest) < len(places):
                outdated.append(index)
                self.gone += sorted(gone)
                # A gap may have closed for only some of the things that it was about.
                partly = (gap for place in sorted(gone) for gap in gaps.get((entry.gap, place), ()))
                kept += [*of_entry(entry, rest), *of_gaps(partly, entry.reason)]
        return outdated, kept

    def _edit(self, added: list[Entry], removed: list[int]) -> None:
        if added:
            self.text = with_known(str(self.path), self.text, added)
        if removed:
            self.text = without_known(str(self.path), self.text, removed)
        if added or removed:
            self.after = rejudged(self.before, load_matrix(self.path, self.before.backend, normalised(self.text)))


def _matrix_of(results: Results, *, is_named: bool) -> Path:
    path, here = Path(results.matrix), Path.cwd()
    if not path.is_file():
        raise Mistake(f"the run's matrix is not at {path}. Say where it is now, with --matrix FILE.")
    if path.is_relative_to(here):
        return path.relative_to(here)
    # Without a run of its own, a folder gets the latest run of any project.
    if not is_named and not here.is_relative_to(path.parent):
        command = f"xrun accept {shlex.quote(str(results.folder))} --reason TEXT"
        raise Mistake(f"the latest run is of {path}, which is outside this folder. To change that file: {command}")
    return path


def _check_unchanged(results: Results, path: Path, matrix: Matrix) -> None:
    """Refuse a matrix that could give other findings than the run's."""
    if digest((text := matrix.text_to_store).encode()) == results.matrix_digest:
        return
    assert results.folder
    stored = run_folder.kept_file(results.folder, run_folder.MATRIX)
    old, new = parse(str(stored), read_text(stored)), parse(str(path), text)
    if not isinstance(old.data, dict):
        raise Mistake(f"the run {results.folder} is damaged: its {run_folder.MATRIX} is not a matrix")
    names = [name for name in settings(old) | settings(new) if name not in _WITHOUT_EFFECT_ON_CASES]
    if changed := [f"`{name}`" for name in names if old.data.get(name) != new.data.get(name)]:
        raise Mistake(f"{path} has changed since the run, in {joined(changed)}. Run it again, and accept that run.")


def _print_entries(terminal: Terminal, entries: list[Entry]) -> None:
    terminal.line()
    for entry in entries:
        for line in block_lines(entry):
            terminal.line(f"  {visible(line)}")
    terminal.line()


def _names(cases: list[CaseResult]) -> str:
    return some_of((f"{case.case} in {case.cell}" for case in cases), 3)


def _print_change(terminal: Terminal, change: _Change) -> None:
    before, path = change.before, change.path
    if change.gone:
        terminal.prose(f"Took out of {path} what is fixed: {named_places(change.gone)}.")
    if not change.added:
        if not change.gone and not before.findings and not before.open_gaps:
            had_any = before.gaps or any(case.status.is_finding for case in before.cases)
            why = f"{path} already has entries for all that the run found" if had_any else "the run found nothing"
            terminal.prose(f"Nothing to accept: {why}.")
        return
    counts = (plural(len(each), noun) for each, noun in ((change.findings, "finding"), (change.gaps, "gap")) if each)
    entries = "1 entry" if len(change.added) == 1 else f"{len(change.added):,} entries"
    terminal.prose(f"Added {entries} to {path}, for {' and '.join(counts)}:")
    _print_entries(terminal, change.added)
    if before.selection:
        terminal.prose("Note: the run had only a part of the matrix, and the rest may have other findings.")
    for entry in (each for each in before.known if each.state == "exceeded" and not each.seen):
        if not any(case.flaky or case.known for case in before.cases if covers(entry, case)):
            terminal.prose(f"Note: the new entries take the place of {entry.title}. Remove it.")


def _print_outcome(terminal: Terminal, results: Results) -> int:
    """Say what still keeps the run from passing, and return the exit status."""
    if flaky := [case for case in results.findings if case.flaky]:
        why = "an entry would fail each run in which the case passes"
        terminal.prose(f"Not accepted: {plural(len(flaky), 'flaky finding')} ({_names(flaky)}), since {why}.")
    if errors := [case for case in results.cases if case.status is Status.ERROR]:
        first = errors[0].message.partition("\n")[0]
        terminal.prose(f"Not accepted: {plural(len(errors), 'error')} ({_names(errors)}). An error is no result.")
        terminal.prose(first, indent=2)
    for line in (*gap_lines(results.open_gaps), *results.warnings, *results.mistakes, *results.problems):
        terminal.prose(line, style="yellow")
    if results.ok:
        terminal.prose("With this matrix, the run passes.")
    else:
        why = why_undecided(results)
        terminal.prose(f"With this matrix, the run still does not pass{f': it {why}' if why else ''}.")
    return Exit.ERROR if results.exit_status == Exit.INTERRUPTED else results.exit_status
