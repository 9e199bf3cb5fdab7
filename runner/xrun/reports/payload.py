"""Encodes the cases for the HTML report's script, as compressed tables without duplicates and of limited size."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice, zip_longest
from typing import Any

from xrun.errors import Mistake
from xrun.record.folder import kept_file, plain
from xrun.record.model import CaseResult, OutputResult, Results
from xrun.reports import wording
from xrun.reports.crashes import Backtraces
from xrun.reports.measures import measures
from xrun.reports.wording import Entry, shortened
from xrun.tolerance import describe

MOST_BYTES = 8_000_000
_DETAIL_CHARACTERS = 6_000_000
_LOG_CHARACTERS = 60_000
_MOST_LINES = 12


class _Table(dict[Hashable, int]):
    """Numbers each distinct value as it is first looked up."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = number = len(self)
        return number


def _read(results: Results, name: str, most: int) -> str | None:
    """Read a file of the run, leaving out its middle if it is long.

    Return None if the file is missing, since the report is still useful without it.
    """
    try:
        with kept_file(results.folder, name).open("rb") as file:  # type: ignore[arg-type]
            data = file.read(most)
            if (size := file.seek(0, 2)) > most:
                file.seek(size - most // 4)
                data = data[: most - most // 4] + b"\n[...]\n" + file.read()
    except (Mistake, OSError):
        return None
    return data.decode(errors="backslashreplace")


def _lines(results: Results, output: OutputResult) -> list[tuple[int, str | None, str | None]]:
    """The lines of printed text on which the listed mismatches lie."""
    if output.dtype != "text" or not output.got or not output.reference:
        return []
    texts = [_read(results, saved.file, 1 << 20) for saved in (output.got, output.reference)]
    if texts[0] is None or texts[1] is None:
        return []
    wanted = {element.index[0] for element in output.worst if element.index}
    pairs = enumerate(zip_longest(*(text.partition("\n[...]\n")[0].split("\n") for text in texts if text)), 1)
    found = ((number, pair) for number, pair in pairs if number in wanted and len(pair) == 2)
    return [(number, a and a[:400], b and b[:400]) for number, (a, b) in islice(found, _MOST_LINES)]


class _Details:
    """The full records of findings. Cells often share an output or a log, which is then stored once."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._logs: dict[str, int] = {}
        self._backtraces = Backtraces(results.cases)
        self.shared = _Table()
        self.size = 0

    def _share(self, value: object) -> int:
        text = json.dumps(value, default=plain, separators=(",", ":"))
        self.size += 0 if text in self.shared else len(text)
        return self.shared[text]

    def _output(self, output: OutputResult) -> int:
        measured = measures(output)
        shown = measured._asdict() | {
            "ulp": None if measured.ulp is None else f"{measured.ulp:,}",
            "worst": [plain(each) | {"ulp": None if each.ulp is None else f"{each.ulp:,}"} for each in output.worst],
            "advice": wording.tolerance_advice(output),
            "lines": _lines(self._results, output),
        }
        return self._share(plain(output) | shown)

    def of(self, case: CaseResult) -> int:
        if case.log and case.log not in self._logs:
            self._logs[case.log] = self._share(_read(self._results, case.log, _LOG_CHARACTERS))
        traced = self._backtraces.nearest(case)
        shown = {
            "traced": traced and {"cell": traced.cell, "suite": traced.suite, "name": traced.case},
            "message": shortened(case.message, 4000),
            "printed": shortened(case.printed, 20_000),
            "outputs": [self._output(output) for output in case.outputs if output.problem],
            "log_text": self._logs.get(case.log),
            "suspected": wording.suspicions(case),
            "repro": wording.repro_line(self._results, case).removeprefix("xrun repro "),
        }
        return self._share(plain(case) | shown)


def _round_robin(entries: list[Entry]) -> Iterator[CaseResult]:
    """Yield one case of every entry before a second of any, so that one large entry cannot crowd out the others."""
    yield from (entry.first for entry in entries)
    numbered = (pair for entry in entries for pair in enumerate(entry.cases))
    yield from (case for _, case in sorted(numbered, key=lambda pair: pair[0]))


def _searchable(case: CaseResult) -> str:
    """The lines that the search looks through, besides the name, message, notes and code path."""
    if not case.status.is_finding:
        return ""
    lines = [case.known and f"reason: {case.known}", *wording.cause_lines(case)]
    if case.explanation:
        lines += wording.place_lines(case.explanation)
    lines += [f"backtrace: {wording.frame_line(frame)}" for frame in case.backtrace]
    return "\n".join(dict.fromkeys(filter(None, [*lines, case.assertion, case.signal])))


def _encoded(results: Results, rows: dict[str, dict[str, list[CaseResult]]], entries: list[Entry], lean: bool) -> str:
    details = _Details(results)
    detailed: dict[int, int] = {}
    for case in _round_robin(entries):
        if details.size > _DETAIL_CHARACTERS // (6 if lean else 1):
            break
        if id(case) not in detailed:
            detailed[id(case)] = details.of(case)
    cells = {cell.name: number for number, cell in enumerate(results.cells)}
    entry_of = {id(case): number for number, entry in enumerate(entries, 1) for case in entry.cases}
    names, texts, outputs, tolerances = _Table(), _Table(), _Table(), _Table()
    cases: list[tuple[object, ...]] = []
    for row, by_cell in rows.items():
        versions: dict[str, _Table] = defaultdict(_Table)
        for cell, own in by_cell.items():
            for case in own:
                summaries = [
                    outputs[o.name, o.dtype, o.size, o.against, tolerances[tuple(o.tolerance.items())], *measures(o)]
                    for o in (() if lean else case.outputs)
                ]
                cases.append(
                    (
                        names[row, case.suite, case.case],
                        cells[cell],
                        texts[wording.status_word(case)],
                        int(bool(case.known)),
                        texts[case.message[: 60 if lean else 300]],
                        summaries,
                        versions[case.case][tuple([o.digest for o in case.outputs])] if case.outputs else -1,
                        texts[case.path],
                        texts["\n".join(wording.case_notes(case))[:1000]],
                        texts[_searchable(case)[: 300 if lean else 10_000]],
                        entry_of.get(id(case), 0),
                        detailed.get(id(case), -1),
                    )
                )
    data: dict[str, Any] = {
        "cells": [(cell.name, cell.emulated) for cell in results.cells],
        "names": list(names),
        "texts": list(texts),
        "tolerances": [describe(dict(stated)) for stated in tolerances],  # type: ignore[call-overload]
        "outputs": list(outputs),
        "cases": cases,
        "details": list(details.shared),
    }
    text = json.dumps(data, separators=(",", ":"), check_circular=False)
    return base64.b64encode(zlib.compress(text.encode(), 3)).decode()


def payload(results: Results, rows: dict[str, dict[str, list[CaseResult]]], entries: list[Entry]) -> str:
    """Encode the cases. If that is too large, leave out the metrics of passing cases, and detail fewer findings."""
    full = _encoded(results, rows, entries, lean=False)
    return full if len(full) <= MOST_BYTES else _encoded(results, rows, entries, lean=True)
