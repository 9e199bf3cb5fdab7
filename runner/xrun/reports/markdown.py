"""`summary.md`, for a pull request or a job summary.

Text from programs and users is formatted as code, so that GitHub does not turn it into markup, links or @mentions.
"""

import re
from collections.abc import Iterable, Iterator

from xrun.phrases import plural
from xrun.record.model import Coverage, Results, Status
from xrun.reports import coverage, wording
from xrun.reports.revisions import tested
from xrun.reports.squares import Square, squares
from xrun.reports.terminal import entry_text
from xrun.reports.wording import one_line, shortened

MOST_BYTES = 60_000
"""A pull request comment holds 65,536 characters, and a job summary 1 MiB."""
_MOST_ENTRIES = 25
_MOST_LINES = 20
_SIGNS = {"good": "✓", "partial": "◐", "bad": "✗", "warn": "!", "quiet": ""}


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str, most: int = 400) -> str:
    text = shortened(one_line(text), most).strip() or " "
    pad = " " if "`" in text else ""
    return f"{_ticks(text, 1)}{pad}{text}{pad}{_ticks(text, 1)}"


def _row(texts: Iterable[str]) -> str:
    return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"


def _grid(results: Results) -> str:
    """Return the grid with a row for each cell, since a page is narrow and a matrix can have many cells."""
    suites = squares(results, wording.grid(results, most_rows=0))
    lines = [_row(["cell", *(_code(name, 64) for name in suites)]), _row([":--"] * (len(suites) + 1))]
    for cell in results.cells:
        name = f"{_code(cell.name)} (emulated)" if cell.emulated else _code(cell.name)
        lines.append(_row([name, *(_mark(row[cell.name]) if cell.name in row else "-" for row in suites.values())]))
    return "\n".join(lines)


def _mark(square: Square) -> str:
    text = f"{_SIGNS[square.tone]} {square.summary}".strip()
    return f"**{text}**" if square.tone == "bad" or Status.ERROR in square.counts else text


def _blocks(results: Results) -> Iterator[str]:
    """Yield the summary's blocks, the most important first, since the last are dropped if it is too long."""
    yield f"## xrun: {wording.headline(results)}"
    if results.projects:
        yield f"Tested: {_code(tested(results), 800)}"
    for caveat in wording.caveats(results):
        opening, options, closing = re.split(r"(?s)\((.*)\)", caveat) if "(" in caveat else (caveat, "", "")
        yield f"> **Partial run.** {opening}{options and f'({_code(options)})'}{closing}"
    warnings = [text.removeprefix("Warning: ") for text in wording.warnings(results)]
    labelled = {"**Mistake:**": results.mistakes, "**Problem:**": results.problems}
    labelled["**Not tested:**"] = wording.gaps(results)
    labelled["Warning:"] = warnings
    labelled["Note:"] = list(wording.notes(results))
    for label, texts in labelled.items():
        yield from (f"{label} {_code(text, 800)}" for text in texts[:_MOST_LINES])
        if len(texts) > _MOST_LINES:
            yield f"And {len(texts) - _MOST_LINES:,} more in `report.html`."
    grid = _grid(results)
    yield grid if len(grid.encode()) < MOST_BYTES // 2 else "The grid is too large for this page; see `report.html`."
    found = wording.entries(results)
    for entry in found[:_MOST_ENTRIES]:
        text = shortened(entry_text(results, entry), 4000)
        yield f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"
    if len(found) > _MOST_ENTRIES:
        yield f"And {plural(len(found) - _MOST_ENTRIES, 'more finding')} in `report.html`."
    if results.findings:
        yield "`RUN` is the run folder. Its `report.html` has every case."
    if results.coverage:
        yield from _coverage_blocks(results.coverage)


def _coverage_blocks(found: Coverage) -> Iterator[str]:
    yield f"### {coverage.headline(found)}"
    yield from (f"Note: {_code(note)}" for note in found.notes[:_MOST_LINES])
    for part in coverage.parts(found):
        rows = [f"- {_code(row)}" for row in part.rows[:_MOST_LINES]]
        if len(part.rows) > _MOST_LINES:
            rows.append(f"- And {len(part.rows) - _MOST_LINES:,} more in `report.html`.")
        yield "\n".join([f"{part.title}:", "", *rows])


def markdown_notice(reason: str) -> str:
    return f"## xrun: No verdict\n\nThe last command that named this folder did not finish its run: {_code(reason)}\n"


def markdown_report(results: Results) -> str:
    kept, room = [], MOST_BYTES - 100
    for block in _blocks(results):
        if (room := room - len(block.encode()) - 2) < 0:
            kept.append("The rest did not fit here; see `report.html`.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"
