"""The command itself: finds the matrix, adds the entries, and says what is left to do."""

import os
import shlex
from pathlib import Path

from xrun.cache import cache_root, digest, key, locked
from xrun.cli.accept.bounds import passing_bounds
from xrun.cli.accept.entries import narrowest_entries
from xrun.cli.accept.rejudging import rejudged
from xrun.errors import Exit, Mistake, XrunError
from xrun.matrix.document import normalised, parse, read_as_written, read_text
from xrun.matrix.editing import settings, with_known
from xrun.matrix.load import load_matrix
from xrun.matrix.saving import replace_text
from xrun.matrix.writing import Entry, block_lines
from xrun.phrases import joined, plural, some_of
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.model import CaseResult, Results, Status
from xrun.record.verdict import covers, why_undecided
from xrun.reports.terminal import Terminal
from xrun.reports.wording import visible

_WITHOUT_EFFECT_ON_CASES = ("strict", "allow")


def accept_run(run: Path | None, moved_to: Path | None, reason: str) -> int:
    if not (reason := reason.strip()):
        raise Mistake("--reason is empty. Say why the findings are accepted, such as with a link to the bug.")
    results = run_folder.read(run or history.latest())
    path, terminal = moved_to or _matrix_of(results, is_named=run is not None), Terminal()
    with locked(cache_root() / "locks" / f"accept-{key(os.path.realpath(path))}.lock"):
        text, encoding = read_as_written(path)
        matrix = load_matrix(path, results.backend, normalised(text))
        _check_unchanged(results, path, matrix.text)
        before = after = rejudged(results, matrix)
        findings = [case for case in before.findings if not case.flaky]
        if entries := narrowest_entries(findings, reason, results.folder):
            try:
                edited = with_known(str(path), text, entries)
                after = rejudged(results, load_matrix(path, results.backend, normalised(edited)))
                replace_text(path, text, edited, encoding)
            except XrunError:
                terminal.line(f"Nothing was written. These are the entries for {plural(len(findings), 'finding')}:")
                _print_entries(terminal, entries)
                raise
    if entries:
        count = "1 entry" if len(entries) == 1 else f"{len(entries):,} entries"
        terminal.prose(f"Added {count} to {path}, for {plural(len(findings), 'finding')}:")
        _print_entries(terminal, entries)
        _print_notes(terminal, findings, before)
    elif not before.findings:
        had_any = any(case.status.is_finding for case in before.cases)
        why = f"{path} already has entries for the run's findings" if had_any else "the run has no findings"
        terminal.prose(f"Nothing to accept: {why}.")
    return _print_outcome(terminal, after)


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


def _check_unchanged(results: Results, path: Path, text: str) -> None:
    """Refuse a matrix that could give other findings than the run's."""
    if digest(text.encode()) == results.matrix_digest:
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


def _print_notes(terminal: Terminal, accepted: list[CaseResult], before: Results) -> None:
    if unbounded := [case for case in accepted if case.status is Status.DIFFERS and not passing_bounds(case)]:
        terminal.prose(f"Note: no tolerance covers {_names(unbounded)}, so any difference there is now accepted.")
    if unbuilt := [case for case in accepted if case.status is Status.UNBUILT]:
        terminal.prose(f"Note: what does not build stays untested: {_names(unbuilt)}.")
    if before.selection:
        terminal.prose("Note: the run had only a part of the matrix, and the rest may have other findings.")
    for entry in before.known:
        own = (case for case in before.cases if case.status.is_finding and covers(entry, case))
        if entry.state == "exceeded" and not any(case.flaky or case.known for case in own):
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
    for line in (*results.warnings, *results.mistakes, *results.problems):
        terminal.prose(line, style="yellow")
    if results.ok:
        terminal.prose("With this matrix, the run passes.")
    else:
        why = why_undecided(results)
        terminal.prose(f"With this matrix, the run still does not pass{f': it {why}' if why else ''}.")
    return Exit.ERROR if results.exit_status == Exit.INTERRUPTED else results.exit_status
