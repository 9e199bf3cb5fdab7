"""`report.html`: one file. Its first page is plain HTML, and a script draws the cases from the data inside it."""

import base64
import hashlib
import re
from itertools import groupby
from pathlib import Path, PurePath
from urllib.parse import quote, urlencode

from xrun.record.model import Results
from xrun.reports import coverage, tables, wording
from xrun.reports.payload import payload
from xrun.reports.revisions import tested
from xrun.reports.squares import squares

MOST_ENTRIES = 60
_PAGE = Path(__file__).parent / "page"
_SCRIPTS = ("elements.js", "figures.js", "command.js", "finding.js", "cases.js", "matrix.js", "data.js", "main.js")


def _link(view: str, **filters: str) -> str:
    return f"#{view}?{urlencode(filters, quote_via=quote, safe='/', errors='replace')}"


def _sanitised(value: object) -> object:
    return wording.visible(wording.shortened(value, 2000)) if type(value) is str else value


def _runs_of(values: list[str]) -> list[tuple[str, int]]:
    """Return each run of equal neighbours as its value and its length, for use as a `colspan`."""
    return [(value, len(list(equal))) for value, equal in groupby(values)]


def _pieces(name: str) -> list[str]:
    """Split a name after each separator. The page may break a line between the pieces."""
    return re.split(r"(?<=[_/.:])(?=[^_/.:])", name)


def _render(template: str, **values: object) -> str:
    from jinja2 import Environment, StrictUndefined
    from markupsafe import Markup

    environment = Environment(
        autoescape=True,
        finalize=_sanitised,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    style = Markup((_PAGE / "report.css").read_text("utf-8"))
    return environment.from_string((_PAGE / template).read_text("utf-8")).render(style=style, **values)


def html_notice(reason: str) -> str:
    return _render("notice.html.j2", reason=reason)


def html_report(results: Results) -> str:
    from markupsafe import Markup

    rows, entries = wording.grid(results), wording.entries(results)
    script = '"use strict";\n' + "\n".join((_PAGE / name).read_text("utf-8") for name in _SCRIPTS)
    return _render(
        "report.html.j2",
        results=results,
        wording=wording,
        link=_link,
        runs_of=_runs_of,
        pieces=_pieces,
        known=[tables.known_entry(results, entry) for entry in results.known[:500]],
        title=PurePath(results.matrix).name,
        headline=wording.headline(results).partition(": "),
        targets=_runs_of([cell.name.partition("/")[0] for cell in results.cells]),
        emulated={cell.name.partition("/")[0] for cell in results.cells if cell.emulated},
        failing={case.cell for case in results.cases if case.needs_attention},
        grid=squares(results, rows),
        margins={name: found for name, row in rows.items() if (found := tables.margins(row))},
        paths=wording.code_paths(results),
        probes=tables.probes(results.cells),
        tested=tested(results),
        coverage=coverage,
        notes=list(wording.notes(results)),
        entries=entries[:MOST_ENTRIES],
        entries_left=max(0, len(entries) - MOST_ENTRIES),
        data=Markup(payload(results, rows, entries)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
