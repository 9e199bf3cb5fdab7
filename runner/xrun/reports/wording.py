"""The words that all reports share, so that they say the same thing."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import Any

from xrun.cache import digest
from xrun.compare.rounding import written
from xrun.phrases import plural, some_of
from xrun.record.known import fixed_under_older_entries
from xrun.record.model import (
    FINDINGS,
    WHOLE_SUITE,
    CaseResult,
    Cause,
    Divergence,
    Explanation,
    Frame,
    OutputResult,
    Results,
    Status,
    Verdict,
    grouped,
)
from xrun.record.warnings import gap_lines
from xrun.reports.measures import measures, why_close
from xrun.tolerance import describe

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_EMPTY = digest(b"")
_FINDING_OR_ERROR = (*FINDINGS, Status.ERROR)


def visible(text: str) -> str:
    """Replace control characters, escape codes and broken Unicode by escape sequences. Tabs and line breaks stay."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def shortened(text: str, most: int) -> str:
    """Shorten text by cutting out its middle, since the end of a program's output is often the most informative."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} [...] {text[-(most // 3) :]}"


def sentence(text: str) -> str:
    """Capitalise the text, unless it begins with a name such as a cell's."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def percent(share: float, for_drawing: bool = False) -> str:
    if not for_drawing and (0 < share < 0.01 or 0.99 < share < 1):
        return "<1%" if share < 0.01 else ">99%"
    return f"{share:.0%}"


def tone(status: str) -> str:
    """Return the colour class for a status, or for `known`."""
    if status in FINDINGS:
        return "bad"
    return {"error": "warn", "known": "warn", "close": "good", "identical": "good", "passed": "good"}.get(
        status, "quiet"
    )


def passed_by_verdict(case: CaseResult) -> bool:
    """Whether a case has passed with no value compared, so that nothing can be said of its bits."""
    return case.status is Status.IDENTICAL and not any(each.against and each.digest != _EMPTY for each in case.outputs)


def status_word(case: CaseResult) -> str:
    return "passed" if passed_by_verdict(case) else case.status.value


def status_label(case: CaseResult) -> str:
    return f"known ({case.status})" if case.known else status_word(case)


def case_title(case: CaseResult) -> str:
    return case.suite if case.case == WHOLE_SUITE else f"{case.suite}: {case.case}"


def headline(results: Results) -> str:
    """The verdict in one sentence."""
    counts = results.counts()
    findings, known = len(results.findings), sum(bool(case.known) for case in results.cases)
    passed, open_gaps = counts[Status.IDENTICAL] + counts[Status.CLOSE], len(results.open_gaps)
    by_verdict = sum(map(passed_by_verdict, results.cases))
    mended = sum(entry.state == "now-passes" for entry in results.known)
    kinds = {
        "identical": counts[Status.IDENTICAL] - by_verdict,
        "close": counts[Status.CLOSE],
        "by verdict": by_verdict,
    }
    shown = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count or kind == "identical")
    split = f" ({shown})" if counts[Status.CLOSE] else ""
    numbered = [
        (findings, plural(findings, "finding")),
        (counts[Status.ERROR], plural(counts[Status.ERROR], "error")),
        (open_gaps, plural(open_gaps, "gap")),
        (mended, f"{mended:,} known {'entry' if mended == 1 else 'entries'} out of date"),
        (known, f"{known:,} known"),
        (len(results.gaps) - open_gaps, plural(len(results.gaps) - open_gaps, "known gap")),
        (True, f"{passed:,} passed{split}"),
        (counts[Status.SKIPPED], f"{counts[Status.SKIPPED]:,} skipped"),
    ]
    parts = [text for shown, text in numbered if shown]
    emulated = sum(cell.emulated for cell in results.cells)
    cells = plural(len(results.cells), "cell") + (f", {emulated} of them emulated" if emulated else "")
    strictly = " in a strict run" if results.strict else ""
    warned = f"; {plural(len(results.warnings), 'warning')}{strictly}" if results.warnings else ""
    return f"{_verdict_words(results)}: {', '.join(parts)} in {cells}{warned}"


def _verdict_words(results: Results) -> str:
    if limits := limits_of_pass(results):
        return f"Passed ({', '.join(limits)})"
    words = {Verdict.FINDINGS: "Failed", Verdict.ERROR: "No verdict", Verdict.MISTAKE: "Mistake in a suite"}
    return words.get(results.verdict, results.verdict.value.capitalize())


def limits_of_pass(results: Results) -> list[str]:
    """What sets a pass apart from a full one. Empty for a full pass, and for a run that did not pass."""
    limits = {
        "filtered": bool(results.selection),
        "with known findings": any(case.known for case in results.cases),
        "with known gaps": bool(results.gaps),
        "with warnings": bool(results.warnings),
    }
    return [words for words, holds in limits.items() if holds and results.ok]


def gaps(results: Results) -> list[str]:
    """A line for each gap, the open ones first."""
    return gap_lines(sorted(results.gaps, key=lambda gap: bool(gap.known)))


def warnings(results: Results) -> list[str]:
    """Return the run's warnings, each starting with "Warning". xrun 0.1.0 stored them without that word."""
    return [text if text.startswith("Warning") else f"Warning: {text}" for text in results.warnings]


def caveats(results: Results) -> list[str]:
    """Return the reasons why this run does not cover the whole matrix. Every report shows them beside the verdict."""
    flags = {"target": "-t", "profile": "-p", "suite": "-s", "case": "-k"}
    options = []
    for name, value in results.selection.items():
        flag = flags.get(name, f"--{name}")
        values = value if isinstance(value, list) else [value]
        options += [flag] if value is True else [f"{flag} {shlex.quote(str(each))}" for each in values]
    sentences = []
    if options:
        sentences.append(f"This run is filtered ({' '.join(options)}), so it says nothing of the rest of the matrix.")
    if not results.complete:
        how = "stopped at its first finding" if results.stopped == "fail-fast" else "was interrupted"
        sentences.append(f"This run {how}, so it is incomplete.")
    return sentences


def metrics(output: OutputResult) -> str:
    def at(name: str) -> str:
        return f" at {output.where[name]}" if output.where.get(name) and output.dtype != "text" else ""

    shown = measures(output)
    if not shown.absolute:
        return ""
    parts = [f"abs {written(shown.absolute)}{at('max_abs')}"]
    if shown.relative:
        parts.append(f"rel {written(shown.relative)}{at('max_rel')}")
    if shown.ulp and (output.dtype != "text" or shown.ulp < 10**6):
        parts.append(f"{shown.ulp:,} ULP{at('max_ulp')}")
    aside = f", not counting {shown.left_out}" if shown.left_out else ""
    text = f"largest errors{aside}: {', '.join(parts)}"
    # A bound may be the sum of two terms, or differ by element, so the errors alone do not show a narrow miss.
    if shown.used and 1 < shown.used < 1.1:
        text += f"; {written(shown.used)} times the tolerance"
    if shown.cosine is not None and output.size > 1 and shown.cosine != 1:
        text += f"; cosine {written(shown.cosine, 9)}"
    return text


def _rounded_tolerance(bounds: dict[str, Any]) -> str:
    """Format a suggested tolerance, rounded to the looser side so that it still passes when copied into a file."""
    ((name, value),) = bounds.items()
    if name == "ulp":
        return f"ulp={value}"
    context = Context(9, ROUND_FLOOR) if name == "cosine" else Context(2, ROUND_CEILING)
    return f"{name}={float(context.create_decimal(repr(value))):.9g}"


def tolerance_advice(output: OutputResult) -> str:
    stated = f"tolerance: {describe(output.tolerance)}"
    single = [bounds for bounds in output.would_pass if len(bounds) == 1]
    if passing := [bounds for bounds in single if output.dtype != "text" or bounds.get("ulp", 0) < 10**6]:
        too_large = (output.max_rel or 0) >= 0.5 and output.cosine is not None and output.cosine < 0.99
        warning = ", but an error this large is not rounding" if too_large else ""
        return f"{stated}; the smallest that would pass: {' or '.join(map(_rounded_tolerance, passing))}{warning}"
    return f"{stated}; no tolerance excuses this" if output.mismatched and output.worst else ""


def suspicions(case: CaseResult) -> list[tuple[str, str]]:
    """Return the label and the evidence of each pattern that the run itself saw.

    Once `xrun explain` has named the cause, they are only clues, and those that its evidence repeats are left out.
    """
    shown = [each for each in case.suspected if each.basis != "ending" or not case.assertion]
    if found := case.explanation:
        said = "\n".join(each.evidence for each in (found, *found.also))
        return list(dict.fromkeys(("clue", each.evidence) for each in shown if each.evidence not in said))
    labelled = (("clue" if each.cause == "unknown" else f"suspected {each.cause}", each.evidence) for each in shown)
    return list(dict.fromkeys(labelled))


def causes(case: CaseResult) -> list[tuple[str, str]]:
    """Return the label and evidence of a finding's causes. What `xrun explain` found comes before the clues."""
    if found := case.explanation:
        parting = [(_divergence_label(found.divergence), str(found.divergence))] if found.divergence else []
        further = [(f"also {each.label}", with_place(each)) for each in found.also]
        return [(found.label, with_place(found)), *parting, *further, *suspicions(case)[:3]]
    return suspicions(case)[:3]


def with_place(found: Cause) -> str:
    is_named = not found.source or found.source in found.evidence
    return found.evidence if is_named else f"{found.evidence} (in {found.source})"


def _divergence_label(divergence: Divergence) -> str:
    return "first difference that matters" if divergence.matters else "first difference"


def place_lines(found: Explanation) -> list[str]:
    """Where the fault is, and where the cells part. That is often the same place."""
    parting = found.divergence
    lines = [f"{_divergence_label(parting)}: {parting}"] if parting else []
    if found.source and not (parting and parting.source == found.source):
        lines.append(f"at {found.source}" + (f", in {found.function}" if found.function else ""))
    return lines


def cause_lines(case: CaseResult) -> list[str]:
    return [f"{label}: {evidence}" for label, evidence in causes(case)]


def trial_lines(case: CaseResult) -> list[str]:
    """Describe the experiments that `xrun explain` tried. Those that were ruled out share one line."""
    lines = []
    ruled_out = []
    for trial in case.explanation.trials if case.explanation else ():
        if trial.outcome == "ruled-out":
            ruled_out.append(trial.experiment)
        else:
            detail = f" ({trial.detail})" if trial.detail and trial.outcome != "confirmed" else ""
            lines.append(f"{trial.outcome.replace('-', ' ')}: {trial.experiment}{detail}")
    if ruled_out:
        lines.append(f"ruled out: {'; '.join(ruled_out)}")
    return lines


def frame_line(frame: Frame) -> str:
    return frame.function + (f" at {frame.file}{f':{frame.line}' if frame.line else ''}" if frame.file else "")


def repro_line(results: Results, case: CaseResult, run: str = "") -> str:
    """Return the command that reproduces a case. It names the suite only where the case alone could be ambiguous."""
    kinds = {suite.name: suite.kind for suite in results.suites}
    alone = len(kinds) <= 1 or (case.kernel and list(kinds.values()).count(kinds.get(case.suite, "")) == 1)
    name = case.case if alone and case.case != WHOLE_SUITE else f"{case.suite}/{case.case}"
    return shlex.join(["xrun", "repro", *filter(None, [run]), case.cell, name])


@dataclass(frozen=True)
class Entry:
    """Findings or errors that fail in the same way. Reports show `first` on behalf of all of them."""

    cases: list[CaseResult]

    @cached_property
    def first(self) -> CaseResult:
        return max(self.cases, key=lambda case: (case.explanation is not None, bool(case.backtrace)))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(case.cell for case in self.cases))

    @property
    def place(self) -> str:
        """The cells, and which of them `first` is from if they do not all show the same."""
        first, cells = self.first, self.cells
        same = {case.cell for case in self.cases if (case.case, case.message) == (first.case, first.message)}
        shown = f" (shown: {first.cell})" if len(same) < len(cells) else ""
        return f"in {some_of(cells, 16)}{shown}"

    @property
    def others(self) -> list[str]:
        """The names of the cases other than `first`."""
        return [name for name in dict.fromkeys(case.case for case in self.cases) if name != self.first.case]


def _is_tiny(case: CaseResult) -> bool:
    failing = [output for output in case.outputs if output.problem]
    return bool(failing) and all(output.would_pass and (output.max_rel or 1) < 1e-4 for output in failing)


def entries(results: Results) -> list[Entry]:
    """Group the failing cases into entries: open findings first, then errors, then known findings.

    Cells that give a case the same outputs share an entry. So do the cases of one kernel, or with one message, that
    fail in the same cells in the same way. All of a kernel's tiny errors share one entry whichever cells they are in,
    because the last bits differ from cell to cell.
    """
    alike: dict[tuple[object, ...], list[CaseResult]] = {}
    for case in results.cases:
        if case.status in _FINDING_OR_ERROR:
            digests = tuple(output.digest for output in case.outputs if output.problem)
            alike.setdefault((case.suite, case.case, case.status, case.known, case.message, digests), []).append(case)
    merged: dict[tuple[object, ...], list[CaseResult]] = {}
    for cases in alike.values():
        first = cases[0]
        by_message = first.status in (Status.ERROR, Status.UNBUILT) or first.assertion
        causes = (first.buffer, first.signal, first.order_dependent, first.explanation and first.explanation.cause)
        failure_mode = first.message if by_message else (first.kernel or first.case, causes)
        suite = "" if first.status is Status.ERROR else first.suite
        cells = () if _is_tiny(first) else tuple(case.cell for case in cases)
        merged.setdefault((suite, first.status, first.known, failure_mode, cells), []).extend(cases)
    return sorted(
        map(Entry, merged.values()), key=lambda entry: (bool(entry.first.known), entry.first.status is Status.ERROR)
    )


def grid(results: Results, most_rows: int = 60) -> dict[str, dict[str, list[CaseResult]]]:
    """The cases by row and cell. A row is a kernel, or a whole suite where kernels would be too many."""
    kernels = {(case.suite, case.kernel) for case in results.cases}
    several = len({suite for suite, _ in kernels}) > 1
    rows: dict[str, dict[str, list[CaseResult]]] = {}
    for case in results.cases:
        row = case.suite
        if case.kernel and len(kernels) <= most_rows:
            row = f"{case.suite}/{case.kernel}" if several else case.kernel
        rows.setdefault(row, {}).setdefault(case.cell, []).append(case)
    return rows


def code_paths(results: Results, column: Callable[[str], str] = str) -> dict[str, list[str]]:
    """Return, for each kernel, the code paths that it took in each column.

    `column` maps a cell's name to its column. By default, each cell has a column of its own.
    """
    columns = dict.fromkeys(column(cell.name) for cell in results.cells)
    paths: dict[str, dict[str, dict[str, None]]] = {}
    for case in results.cases:
        if case.path:
            paths.setdefault(case.kernel, {}).setdefault(column(case.cell), {})[case.path] = None
    return {kernel: ["+".join(taken.get(name, ())) for name in columns] for kernel, taken in paths.items()}


def arrays_left_out(results: Results) -> Iterator[str]:
    for suite, cases in grouped(results.cases, lambda case: case.suite).items():
        reasons = {(case.case, name): why for case in cases for name, why in case.left_out.items()}
        total = len({*reasons, *((case.case, each.name) for case in cases for each in case.outputs)})
        for why, left in grouped(reasons, reasons.__getitem__).items():
            names = some_of(dict.fromkeys(case for case, _ in left), 2)
            yield f"{suite}: {len(left):,} of {total:,} arrays are left out, since {why} (in {names})"


def case_notes(case: CaseResult) -> list[str]:
    return [*case.notes, why] if (why := why_close(case)) else case.notes


def notes(results: Results) -> Iterator[str]:
    """Each distinct note of the run, of the cells and of the cases that pass, once."""
    yield from results.notes
    yield from fixed_under_older_entries(results)
    cells: dict[str, list[str]] = {}
    for cell in results.cells:
        for note in cell.notes:
            cells.setdefault(note, []).append(cell.name)
    for note, names in cells.items():
        yield f"{note} ({', '.join(names) if len(names) < 4 else plural(len(names), 'cell')})"
    yield from arrays_left_out(results)
    passing = (case for case in results.cases if not case.status.is_finding)
    noted = {(note, case.case): None for case in passing for note in case_notes(case)}
    counts, first = Counter(note for note, _ in noted), dict(reversed(noted))
    for note, count in counts.most_common(5):
        yield f"{first[note]}{f' and {count - 1:,} more' if count > 1 else ''}: {note}"
    sweeps = (case for case in results.cases if case.status.is_pass and case.message)
    for (name, message), cases in grouped(sweeps, lambda case: (case.case, case.message)).items():
        yield f"{name}: {message} in {', '.join(case.cell for case in cases)}"
