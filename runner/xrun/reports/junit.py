"""`junit.xml`: a test suite for each job, and a test case for each case.

It is written as text because ElementTree is ten times slower, and lets control characters through.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from xrun.record.model import CaseResult, Results, Status, Verdict, grouped
from xrun.reports import wording
from xrun.reports.terminal import entry_text
from xrun.reports.wording import Entry, visible

MOST_DETAILED = 2000
"""Further findings have their message only, since GitLab refuses files over 30 MB."""
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def _text(text: str, most: int = 6000) -> str:
    return visible(wording.shortened(text, most)).translate(_ESCAPES)


@lru_cache(maxsize=1 << 14)
def _attribute(text: str, most: int = 4000) -> str:
    return '"' + _text(text, most).replace("\n", "&#10;").replace("\t", "&#9;") + '"'


def _outcome(case: CaseResult) -> str:
    """A known finding is skipped, as pytest reports an expected failure."""
    if case.known or case.status is Status.SKIPPED:
        return "skipped"
    return "error" if case.status is Status.ERROR else "failure" if case.status.is_finding else ""


def _totals(counts: Counter[str]) -> str:
    return (
        f'tests="{counts.total()}" failures="{counts["failure"]}" errors="{counts["error"]}" '
        f'skipped="{counts["skipped"]}"'
    )


def _beside_cases(results: Results) -> list[tuple[str, str]]:
    """What fails the run though no case shows it. Without these, a CI system would draw such a run green."""
    if results.ok:
        return []
    outcome = "failure" if results.verdict is Verdict.FINDINGS else "error"
    said = [(outcome, problem) for problem in results.problems]
    if results.strict:
        said += [("error", warning) for warning in wording.warnings(results)]
    if not said and not any(case.needs_attention for case in results.cases):
        said = [(outcome, " ".join([wording.headline(results), *results.mistakes, *wording.caveats(results)]))]
    return said


def _properties(results: Results, cell_name: str) -> Iterator[str]:
    cell = next(cell for cell in results.cells if cell.name == cell_name)
    stated = cell.traits | {
        "emulated": str(cell.emulated).lower(),
        "backend": cell.backend,
        "compiler": cell.compiler,
        "emulator": cell.emulator,
        "cpu": cell.cpu,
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
    if (beside := _beside_cases(results)) or results.warnings:
        total.update(outcome for outcome, _ in beside)
        lines += _own_suite(beside, wording.warnings(results))
    return _document("xrun (partial run)" if wording.caveats(results) else "xrun", total, results.seconds, lines)


def junit_notice(reason: str) -> str:
    return _document("xrun", Counter(["error"]), 0, _own_suite([("error", f"No verdict: {reason}")], []))


def _own_suite(problems: list[tuple[str, str]], warnings: list[str]) -> list[str]:
    """Each problem has its outcome and its text."""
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
