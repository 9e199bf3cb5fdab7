"""The report that a run prints: the grid, the findings and the verdict."""

import io
import os
import shutil
import sys
import textwrap
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TextIO

from xrun.phrases import plural
from xrun.record.model import CaseResult, CellResult, Coverage, OutputResult, Results, Status, grouped
from xrun.reports import coverage, wording
from xrun.reports.revisions import tested
from xrun.reports.squares import Square, squares
from xrun.reports.wording import Entry, one_line, visible

MOST_ENTRIES = 20
_MOST_OTHER_STRETCHES = 5
_STATUS_WORDS = {
    "identical": "same",
    "passed": "pass",
    "close": "close",
    "reference": "ref",
    "skipped": "skip",
    "known": "known",
    "differs": "DIFF",
    "crashed": "CRASH",
    "failed": "FAIL",
    "timeout": "HANG",
    "unbuilt": "UNBUILT",
    "error": "ERROR",
}
_LEGEND = {
    "same": "same: same bits",
    "pass": "pass: by its own verdict",
    "close": "close: within tolerance",
    "ref": "ref: the reference",
    " ": "number: how many cases",
    "!": "!: has a gap",
    "~": "~: only the cases that the filter picks",
}
"""The legend's entries. Each is shown if its key occurs in some mark of the grid."""
_STYLES = {"good": "green", "partial": "yellow", "warn": "yellow", "bad": "red", "quiet": "dim"}
_ANSI_CODES = {"green": "32", "red": "1;31", "yellow": "33", "dim": "2", "bold": "1"}


class Terminal:
    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        is_tty = self._stream.isatty()
        self._coloured = is_tty and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.width = max(60, shutil.get_terminal_size().columns) if is_tty else 120
        self._wraps = is_tty

    def paint(self, text: str, style: str) -> str:
        return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if self._coloured and text else text

    def line(self, text: str = "") -> None:
        print(text.rstrip(), file=self._stream)

    def prose(self, text: str, indent: int = 0, style: str = "") -> None:
        """Print text from a program or a user. It is wrapped only on a terminal, so that grep sees whole lines."""
        width = self.width - indent
        wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
        for line in visible(text).split("\n"):
            for part in wrapper.wrap(line) if self._wraps else [line]:
                self.line(" " * indent + (self.paint(part, style) if style else part))

    def table(self, rows: list[list[str]], indent: int = 0) -> None:
        rows = [[one_line(text) for text in row] for row in rows]
        widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
        for number, row in enumerate(rows):
            text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            self.line(" " * indent + (text if number else self.paint(text, "dim")))


def print_report(terminal: Terminal, results: Results, run: str = "") -> None:
    """Print the whole report. `run` is how the suggested commands name the run, and is empty for the latest run."""
    _print_grid(terminal, results)
    _print_paths(terminal, results)
    found = wording.entries(results)
    for entry in found[:MOST_ENTRIES]:
        terminal.line()
        print_entry(terminal, results, entry, run)
    if len(found) > MOST_ENTRIES:
        terminal.line(f"\n... and {len(found) - MOST_ENTRIES} more, which are in report.html")
    if results.coverage:
        _print_coverage(terminal, results.coverage)
    terminal.line()
    for note in wording.notes(results):
        terminal.prose(f"Note: {note}")
    for warning in (*wording.gaps(results), *wording.warnings(results), *wording.caveats(results)):
        terminal.prose(wording.sentence(warning), style="yellow")
    for problem in (*results.mistakes[:5], *results.problems):
        terminal.prose(wording.sentence(problem), style="red")
    if results.projects:
        terminal.prose(f"Tested: {tested(results)}")
    style = "red" if not results.ok else "yellow" if wording.limits_of_pass(results) else "green"
    terminal.prose(f"{wording.headline(results)}, {results.seconds:.1f} s", style=style)
    if any(case.status is not Status.UNBUILT and not case.explanation for case in results.findings):
        terminal.line(f"To find the causes: xrun explain {one_line(run)}")
    if any(gap.suite for gap in results.open_gaps):
        command = " ".join(filter(None, ["xrun accept", one_line(run), "--reason TEXT"]))
        terminal.line(f"A gap is something that was not really tested. To live with these: {command}")
    if results.folder:
        terminal.line(f"Report: {one_line(str(results.folder / 'report.html'))}")


def _mark(square: Square | None, row_size: int) -> tuple[str, str]:
    """Return the text and style of a square. A status word without a count applies to all of the row's cases."""
    if square is None:
        return "-", "dim"
    counts = dict(square.counts)
    # Identical cases are within tolerance too, and counting them as close keeps the grid narrow.
    if Status.CLOSE in counts:
        counts[Status.CLOSE] += counts.pop(Status.IDENTICAL, 0)
    text = "+".join(f"{_STATUS_WORDS[status]} {count}" for status, count in counts.items())
    if list(counts.values()) == [row_size] and (row_size == 1 or square.tone not in ("bad", "warn")):
        text = text.partition(" ")[0]
    return text + "!" * square.has_gap + "~" * square.filtered, _STYLES[square.tone]


def _row_title(name: str) -> str:
    name = one_line(name)
    return name if len(name) <= 40 else f"{name[:18]}...{name[-19:]}"


def _print_grid(terminal: Terminal, results: Results) -> None:
    rows = squares(results, wording.grid(results))
    sizes = {name: max(square.total for square in row.values()) for name, row in rows.items()}
    marks = {
        name: {cell.name: _mark(row.get(cell.name), sizes[name]) for cell in results.cells}
        for name, row in rows.items()
    }
    left = max((len(_row_title(name)) for name in rows), default=0) + 7
    # A grid that is wider than the terminal is printed in several blocks. A block is a list of targets, and a target is
    # its title and its cells, each with the width of its column.
    blocks: list[list[tuple[str, list[tuple[CellResult, int]]]]] = [[]]
    used = left
    for target, members in groupby(results.cells, key=lambda cell: cell.name.partition("/")[0]):
        cells = [
            (cell, max([len(_profile(cell)), *(_column_width(row[cell.name][0]) for row in marks.values())]) + 1)
            for cell in members
        ]
        title = one_line(f"{target}*" if cells[0][0].emulated else target)
        cells[-1] = (cells[-1][0], cells[-1][1] + max(0, len(title) + 1 - sum(width for _, width in cells)) + 1)
        if (used := used + (size := sum(width for _, width in cells))) > terminal.width + 2 and blocks[-1]:
            blocks.append([])
            used = left + size
        blocks[-1].append((title, cells))
    for block in blocks:
        columns = [column for _, cells in block for column in cells]
        targets = "".join(title.ljust(sum(width for _, width in cells)) for title, cells in block)
        profiles = "cases  ".rjust(left) + "".join(_profile(cell).ljust(width) for cell, width in columns)
        terminal.line()
        terminal.line(" " * left + terminal.paint(targets.rstrip(), "bold"))
        terminal.line(terminal.paint(profiles.rstrip(), "dim"))
        for name, row in marks.items():
            painted = (terminal.paint(*row[c.name]) + " " * (width - len(row[c.name][0])) for c, width in columns)
            title = _row_title(name)
            terminal.line(f"{title}{sizes[name]:>{left - len(title) - 2}}  {''.join(painted)}")
    shown = "|".join(text for row in marks.values() for text, _ in row.values())
    legend = [words for sign, words in _LEGEND.items() if sign in shown]
    if any(cell.emulated for cell in results.cells):
        legend.append("*: emulated")
    terminal.prose("; ".join(legend), style="dim")


def _column_width(mark: str) -> int:
    """A count needs a wider gap after it, or it would seem to belong to the next column."""
    return len(mark) + 1 if " " in mark else len(mark)


def _profile(cell: CellResult) -> str:
    return one_line(cell.name.partition("/")[2])


def _print_paths(terminal: Terminal, results: Results) -> None:
    def target(cell: str) -> str:
        return cell.partition("/")[0]

    if paths := wording.code_paths(results, target):
        head = ["code paths", *dict.fromkeys(target(cell.name) for cell in results.cells)]
        terminal.line()
        terminal.table([head, *([kernel, *(text or "-" for text in taken)] for kernel, taken in paths.items())])


def _print_coverage(terminal: Terminal, found: Coverage) -> None:
    terminal.line()
    terminal.prose(coverage.headline(found), style="bold")
    for part in coverage.parts(found):
        most = MOST_ENTRIES if part.is_specific else _MOST_OTHER_STRETCHES
        terminal.prose(f"{part.title}:", 2, "yellow" if part.is_specific else "")
        for row in part.rows[:most]:
            terminal.prose(row, 4)
        if len(part.rows) > most:
            terminal.line(f"    ... and {len(part.rows) - most:,} more, which are in report.html")
    for note in found.notes:
        terminal.prose(f"Note: {note}", 2)


def print_entry(terminal: Terminal, results: Results, entry: Entry, run: str = "") -> None:
    case, others = entry.first, entry.others
    label = f"known ({case.status})" if case.known else wording.status_word(case).upper()
    name = wording.case_title(case)
    more = f" and {plural(len(others), 'more case')}" if others else ""
    style = "red" if case.is_open_finding else "yellow"
    terminal.line(f"{terminal.paint(label, style)} {terminal.paint(one_line(name), 'bold')}{more}")
    terminal.prose(entry.place, 2)
    terminal.prose(wording.shortened(case.message, 2000), 2)
    if case.known:
        for line in (f"reason: {case.known}", *case.notes):
            terminal.prose(line, 2)
        return
    # An assertion's two arguments are often the same array.
    wrong = grouped((each for each in case.outputs if each.problem), lambda each: (each.digest, repr(each.worst)))
    for output, *_ in list(wrong.values())[:2]:
        _print_output(terminal, output)
    for number, frame in enumerate(case.backtrace[:6]):
        terminal.prose(one_line(f"#{number} {wording.shortened(wording.frame_line(frame), 300)}"), 4)
    for line in _excerpt(case):
        terminal.line(terminal.paint(f"    | {one_line(line[:200])}", "dim"))
    for line in (*case.notes, *wording.cause_lines(case)):
        terminal.prose(line, 2)
    for line in wording.trial_lines(case):
        terminal.prose(line, 4, "dim")
    if case.log and results.folder:
        terminal.line(f"  log: {one_line(str(results.folder / case.log))}")
    if case.status.is_finding:
        terminal.line(terminal.paint(f"  {one_line(wording.repro_line(results, case, run))}", "dim"))


def _excerpt(case: CaseResult) -> list[str]:
    """Return a few lines of what the case printed, starting at the line that its message quotes if there is one.

    The last lines are only the fallback, because a test framework prints nothing but totals there.
    """
    if case.assertion or case.check or case.status not in (Status.CRASHED, Status.FAILED, Status.TIMEOUT):
        return []
    lines = [line for line in case.printed.split("\n") if line.strip()]
    quoted = [at for at, line in enumerate(lines) if len(line.strip()) > 8 and line.strip()[-25:] in case.message]
    # pytest marks the lines of an exception, and has the statement that raised it just above them.
    quoted = [max(0, at - 1) for at, line in enumerate(lines) if line.startswith("E   ")] or quoted
    shown = lines[min(quoted[0], max(0, len(lines) - 6)) :][:6] if quoted else lines[-6:]
    return shown if any(line.strip() not in case.message for line in shown) else []


def entry_text(results: Results, entry: Entry) -> str:
    """Return an entry as text for a report file. That may be read elsewhere, so the run folder is written as RUN."""
    text = io.StringIO()
    print_entry(Terminal(text), replace(results, folder=Path("RUN")), entry, "RUN")
    return text.getvalue().rstrip()


def _print_output(terminal: Terminal, output: OutputResult) -> None:
    against = "expected" if output.against == "expect" else output.against or "-"
    if output.dtype == "text" and output.mismatched > 1:
        rows = [[":".join(map(str, each.index)), each.got[:40], each.reference[:40]] for each in output.worst[:4]]
        terminal.table([["line", "got", against], *rows], 4)
    elif output.dtype != "text" and output.worst:
        rows = []
        for each in output.worst[:3]:
            place, ulp = f"{output.name}{each.index or ''}", "-" if each.ulp is None else f"{each.ulp:,}"
            rows.append([place, each.got, each.got_bits, each.reference, each.reference_bits, ulp])
        terminal.table([[output.dtype, "got", "bits", against, "bits", "ULP"], *rows], 4)
    for line in filter(None, (wording.metrics(output), wording.tolerance_advice(output))):
        terminal.prose(line, 2)
