"""`xrun explain`: picks the findings, has them explained, and prints and stores what was found."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from xrun.errors import Exit, Mistake, did_you_mean
from xrun.experiments.stored import StoredRun
from xrun.explain.findings import explain
from xrun.globs import matches, matches_case
from xrun.jobs.masking import Masker
from xrun.phrases import plural
from xrun.record import folder as run_folder
from xrun.record.locking import shared_lock
from xrun.record.model import CaseResult, Results, grouped
from xrun.reports.files import write_reports
from xrun.reports.progress import progress
from xrun.reports.terminal import Terminal
from xrun.reports.wording import frame_line, one_line, place_lines, suspicions, with_place
from xrun.session import Session

_HEADINGS = {"supports": "also seen", "inconclusive": "inconclusive", "not-tried": "could not try"}


def explain_run(
    run: Path | None,
    matrix: Path | None,
    cases: tuple[str, ...],
    targets: tuple[str, ...],
    budget: float,
    jobs: int | None,
    *,
    as_json: bool,
) -> int:
    stored = StoredRun.open(run, matrix)
    findings = _chosen(stored.results, cases, targets)
    interrupted = False
    with shared_lock(stored.folder):
        if findings:
            with progress() as listener, Session(jobs, listener) as session:
                explain(session, stored, findings, budget)
                interrupted = session.interrupted
                if session.stop.is_set() and not interrupted:
                    advice = "Raise --budget, or pick findings with -k and -t."
                    listener.note(f"The budget of {budget:g} s ran out. {advice}")
        if as_json:
            print(json.dumps([_as_json(case) for case in findings], indent=1))
        else:
            _print(Terminal(), findings, stored.folder)
        if findings and not interrupted:
            try:
                Masker(stored.matrix.hidden_values).record(stored.results)
                run_folder.write(stored.results, stored.folder)
                write_reports(stored.results)
            except OSError as error:
                print(f"xrun: the causes could not be stored in {stored.folder}: {error.strerror}", file=sys.stderr)
                return Exit.ERROR
    return Exit.INTERRUPTED if interrupted else Exit.OK


def _chosen(results: Results, cases: tuple[str, ...], targets: tuple[str, ...]) -> list[CaseResult]:
    """The findings that the filters select. Known findings are included only if -k asks for them."""
    findings = [case for case in results.cases if case.status.is_finding and (cases or not case.known)]

    def picked(cases: tuple[str, ...], targets: tuple[str, ...]) -> list[CaseResult]:
        return [
            case
            for case in findings
            if (not cases or matches_case(case.case, cases, case.parent) or matches(f"{case.suite}/{case.case}", cases))
            and (not targets or matches(case.cell.partition("/")[0], targets) or matches(case.cell, targets))
        ]

    chosen = picked(cases, targets)
    if not chosen and (cases or targets):
        names = [case.case if cases else case.cell.partition("/")[0] for case in findings]
        raise Mistake(f"no finding matches '{(cases or targets)[0]}'. {did_you_mean((cases or targets)[0], names)}")
    unmatched = [f"-k '{glob}'" for glob in cases if not picked((glob,), targets)]
    unmatched += [f"-t '{glob}'" for glob in targets if not picked(cases, (glob,))]
    for option in unmatched:
        print(one_line(f"Warning: {option} matches no finding. Correct or remove it."), file=sys.stderr)
    return chosen


def _as_json(case: CaseResult) -> dict[str, object]:
    found = case.explanation
    assert found
    return {
        "cell": case.cell,
        "suite": case.suite,
        "case": case.case,
        "cause": found.cause,
        "confidence": found.confidence,
        "evidence": found.evidence,
        "source": found.source,
        "function": found.function,
        "divergence": found.divergence and asdict(found.divergence),
        "also": [asdict(each) for each in found.also],
        "backtrace": [asdict(each) for each in case.backtrace],
        "trials": [asdict(each) for each in found.trials],
    }


def _print(terminal: Terminal, findings: list[CaseResult], folder: Path) -> None:
    alike: dict[tuple[str, ...], list[CaseResult]] = {}
    for case in findings:
        found = case.explanation
        assert found
        way = (case.suite, case.kernel or case.case, found.cause, found.confidence, found.source)
        alike.setdefault(way, []).append(case)
    for cases in alike.values():
        _print_group(terminal, cases)
    if not findings:
        terminal.line(f"The run {one_line(str(folder))} has no findings to explain.")
        return
    causes = [case.explanation for case in findings if case.explanation and case.explanation.cause != "unknown"]
    confirmed = sum(each.confidence == "confirmed" for each in causes)
    counts = f"{confirmed:,} confirmed, {len(causes) - confirmed:,} suspected, {len(findings) - len(causes):,} unknown"
    terminal.line(f"\n{plural(len(findings), 'finding')}: {counts}")
    terminal.line(f"Report: {one_line(str(folder / 'report.html'))}")


def _print_group(terminal: Terminal, cases: list[CaseResult]) -> None:
    """Print one entry for findings with the same cause. It shows the first that has a backtrace, if any has one."""
    first = next((case for case in cases if case.backtrace), cases[0])
    found = first.explanation
    assert found
    more = len({case.case for case in cases}) - 1
    name = terminal.paint(one_line(f"{first.suite}: {first.case}"), "bold")
    terminal.line()
    terminal.line(f"{name} and {plural(more, 'more case')}" if more else name)
    terminal.prose(f"in {', '.join(dict.fromkeys(case.cell for case in cases))}", 2)
    terminal.prose(f"{found.label}: {found.evidence}", 2, "green" if found.confidence == "confirmed" else "yellow")
    for line in place_lines(found):
        terminal.prose(line, 2)
    for excerpt in found.excerpts[:1]:
        number = int(found.source.rpartition(":")[2]) if found.source.startswith(f"{excerpt.file}:") else 0
        for text in excerpt.lines[number - excerpt.first :][:1] if number else ():
            terminal.line(f"    {number} | {one_line(text.strip())}")
    for further in found.also:
        terminal.prose(f"also {further.label}: {with_place(further)}", 2)
    for label, evidence in suspicions(first)[:3]:
        terminal.prose(f"{label}: {evidence}", 2)
    for number, frame in enumerate(first.backtrace[:8]):
        terminal.prose(f"#{number} {frame_line(frame)}", 4)
    if ruled_out := [each.experiment for each in found.trials if each.outcome == "ruled-out"]:
        terminal.prose(f"ruled out by: {'; '.join(ruled_out)}", 2, "dim")
    others = [each for each in found.trials if each.outcome in _HEADINGS and not found.evidence.startswith(each.detail)]
    for (outcome, detail), trials in grouped(others, lambda each: (each.outcome, each.detail)).items():
        terminal.prose(f"{_HEADINGS[outcome]}: {'; '.join(each.experiment for each in trials)} ({detail})", 2, "dim")
