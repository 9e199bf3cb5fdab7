"""`junit.xml`: a test suite for each job, and a test case for each case.

It is written as text because ElementTree is ten times slower, and lets control characters through.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from xrun.record.model import CaseResult, Results, Status, Verdict, grouped
from xrun.record.warnings import gap_lines
from xrun.reports import wording
from xrun.reports.revisions import tested
from xrun.reports.terminal import entry_text
from xrun.reports.wording import Entry, visible

MOST_DETAILED = 2000
"""How many findings are described in full. The rest get only their message, since GitLab refuses files over 30 MB."""
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def _text(text: str, most: int = 6000) -> str:
    return visible(wording.shortened(text, most)).translate(_ESCAPES)


@lru_cache(maxsize=1 << 14)
def _attribute(text: str, most: int = 4000) -> str:
    return '"' + _text(text, most).replace("\n", "&#10;").replace("\t", "&#9;") + '"'


def _outcome(case: CaseResult) -> str:
    """Return the JUnit element for a case, or "" if it passed. A known finding is skipped, like an xfail in pytest."""
    if case.known or case.status is Status.SKIPPED:
        return "skipped"
    return "error" if case.status is Status.ERROR else "failure" if case.status.is_finding else ""


def _totals(counts: Counter[str]) -> str:
    return (
        f'tests="{counts.total()}" failures="{counts["failure"]}" errors="{counts["error"]}" '
        f'skipped="{counts["skipped"]}"'
    )


def _run_problems(results: Results) -> list[tuple[str, str]]:
    """Return the outcome and text of each problem that fails the run but belongs to no case.

    Without test cases for these, a CI system would show such a run as green.
    """
    if results.ok:
        return []
    outcome = "failure" if results.verdict is Verdict.FINDINGS else "error"
    problems = [(outcome, problem) for problem in results.problems]
    problems += [("error", line) for line in gap_lines(results.open_gaps)]
    if results.strict:
        problems += [("error", warning) for warning in wording.warnings(results)]
    if not problems and not any(case.needs_attention for case in results.cases):
        problems = [(outcome, " ".join([wording.headline(results), *results.mistakes, *wording.caveats(results)]))]
    return problems


def _properties(results: Results, cell_name: str) -> Iterator[str]:
    cell = next(cell for cell in results.cells if cell.name == cell_name)
    stated = cell.traits | {
        "emulated": str(cell.emulated).lower(),
        "backend": cell.backend,
        "compiler": cell.compiler,
        "emulator": cell.emulator,
        "cpu": cell.cpu,
        "tested": tested(results),
        "commit": " ".join(each.commit for each in results.projects if each.commit),
        "seed": str(results.seed),
        "partial": " ".join(wording.caveats(results)),
    }
    yield "  <properties>"
    yield from (f"   <property name={_attribute(k)} value={_attribute(v)}/>" for k, v in stated.items() if v)
    yield "  </properties>"


def junit_report(results: Results) -> str:
    lines: list[str] = []
    total: Counter[str] = Counter()
    detailed = 0
    for (cell, suite), cases in grouped(results.cases, lambda case: (case.cell, case.suite)).items():
        outcomes = list(map(_outcome, cases))
        total += (counts := Counter(outcomes))
        seconds = sum(case.seconds for case in cases)
        lines.append(
            f' <testsuite name={_attribute(f"{cell} {suite}")} {_totals(counts)} time="{seconds:.3f}" '
            f"timestamp={_attribute(results.started[:19])}>"
        )
        lines += _properties(results, cell)
        # Jenkins shows what comes before the last dot as a package, and the rest as a class.
        group = _attribute(f"{cell}.{suite}")
        for case, outcome in zip(cases, outcomes, strict=True):
            opening = f'  <testcase classname={group} name={_attribute(case.case)} time="{case.seconds:.3f}"'
            if not outcome:
                lines.append(opening + "/>")
            elif outcome == "skipped":
                message = f"known ({case.known}): {case.message}" if case.known else case.message
                lines.append(f"{opening}><skipped message={_attribute(message, 300)}/></testcase>")
            else:
                full = (detailed := detailed + 1) <= MOST_DETAILED
                # GitLab shows the body and not the message.
                body = _text(entry_text(results, Entry([case]))) if full else _text(case.message, 60)
                message = f" message={_attribute(case.message, 1000)}" if full else ""
                lines.append(f'{opening}><{outcome} type="{case.status}"{message}>{body}</{outcome}></testcase>')
        lines.append(" </testsuite>")
    known_gaps = gap_lines(gap for gap in results.gaps if gap.known)
    problems = _run_problems(results) + [("skipped", line) for line in known_gaps]
    if problems or results.warnings:
        total.update(outcome for outcome, _ in problems)
        lines += _xrun_suite(problems, wording.warnings(results))
    return _document("xrun (partial run)" if wording.caveats(results) else "xrun", total, results.seconds, lines)


def junit_notice(reason: str) -> str:
    return _document("xrun", Counter(["error"]), 0, _xrun_suite([("error", f"No verdict: {reason}")], []))


def _xrun_suite(problems: list[tuple[str, str]], warnings: list[str]) -> list[str]:
    """Return the lines of the test suite named `xrun`, which holds the run's (outcome, text) problems and warnings."""
    lines = [f' <testsuite name="xrun" {_totals(Counter(outcome for outcome, _ in problems))} time="0">']
    lines += (
        f'  <testcase classname="xrun.verdict" name="problem {number}" time="0">'
        f"<{outcome} message={_attribute(text)}>{_text(text)}</{outcome}></testcase>"
        for number, (outcome, text) in enumerate(problems, 1)
    )
    if warnings:
        lines += ["  <system-out>", *map(_text, warnings), "  </system-out>"]
    return [*lines, " </testsuite>"]


def _document(name: str, total: Counter[str], seconds: float, lines: list[str]) -> str:
    head = f'<testsuites name="{name}" {_totals(total)} time="{seconds:.3f}">'
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', head, *lines, "</testsuites>", ""])
