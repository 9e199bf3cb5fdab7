"""`xrun bisect`: runs one case at older commits, and prints the one that brought the finding."""

from dataclasses import replace
from pathlib import Path

from xrun.errors import Cancelled, Exit, Mistake
from xrun.experiments.rerunner import is_ok
from xrun.experiments.stored import StoredRun
from xrun.record.model import CaseResult, Status
from xrun.reports.progress import progress
from xrun.reports.terminal import Terminal
from xrun.reports.wording import one_line
from xrun.repro.commits import BAD, GOOD, SKIP, Repository, Scratch
from xrun.repro.reproduction import find_case, reproduce_stored
from xrun.session import Session

Verdict = tuple[str, str]
"""GOOD, BAD or SKIP, with the reason."""

_WORDS = {GOOD: "passes", BAD: "fails", SKIP: "skipped"}


def bisect_run(
    run: Path | None, matrix: Path | None, cell: str, name: str, good: str, bad: str, jobs: int | None
) -> int:
    stored = StoredRun.open(run, matrix)
    case, terminal = find_case(stored.results, cell, name), Terminal()
    if not case.status.is_finding:
        raise Mistake(f"{case.case} is no finding in {cell}: its status is `{case.status}`")
    with Session() as session:
        tree = stored.whole_plan(session, case.suite).tree
        project = Repository.around(session, tree.root / tree.base)
        ends = project.commit(good), project.commit(bad)
        if ends[0] == ends[1] or not project.is_ancestor(*ends):
            raise Mistake(f"--good {good} must be an earlier commit in the history of {bad}")
        scratch = Scratch.of(project, Path(session.local.work, "bisect", project.root.name))

        def test(commit: str) -> str:
            scratch.check_out(commit)
            word, why = _verdict(stored, case, scratch, jobs)
            terminal.prose(f"{project.title(commit)}: {_WORDS[word]}" + (f" ({why})" if why else ""), style="dim")
            return word

        for commit, given, wanted in zip(ends[::-1], (bad, good), (BAD, GOOD), strict=True):
            if (word := test(commit)) != wanted:
                terminal.prose(_unusable_end(given, word, wanted), style="yellow")
                return Exit.ERROR
        found = scratch.first_bad(*ends, test)
        if len(found) > 1:
            terminal.line("\nSome commits could not be tested. The first bad commit is one of these:")
            for commit in found:
                terminal.line(f"  {one_line(project.title(commit))}")
            return Exit.ERROR
        terminal.line(f"\nThe first bad commit is {found[0]}")
        for line in project.git("show", "--stat", "--format=%s%n%an, %as", found[0]).splitlines():
            terminal.line(f"  {one_line(line)}".rstrip())
    return Exit.OK


def _unusable_end(given: str, word: str, wanted: str) -> str:
    if word == SKIP:
        return f"The case cannot be tested at {given}. Give another commit with --{wanted}."
    if wanted == GOOD:
        return f"The case fails at {given} too. Give an earlier commit with --good."
    return f"The case passes at {given}. The finding may come from changes that are not committed, or it is flaky."


def _verdict(stored: StoredRun, case: CaseResult, scratch: Scratch, jobs: int | None) -> Verdict:
    """Run the case on the scratch checkout. That takes a new session, since a session reads the sources only once."""
    moved = replace(stored, checkout=(scratch.original.root, scratch.clone.root))
    with progress() as listener, Session(jobs, listener) as session:
        try:
            rerunner = moved.rerunner(session, case.suite, [case], for_experiments=case.flaky)
        except Mistake as mistake:
            return SKIP, str(mistake).replace(f"{scratch.clone.root}/", "")
        result = reproduce_stored(moved, rerunner, case, Path(session.local.work, "data")).result
        if session.interrupted:
            raise Cancelled("interrupted")
    if is_ok(result):
        return GOOD, ""
    if result.status.is_finding and (result.status is Status.UNBUILT) == (case.status is Status.UNBUILT):
        return BAD, result.message
    # When the finding is that the case does not build, a commit at which it runs is a good one.
    if result.status.is_finding and case.status is Status.UNBUILT:
        return GOOD, "it builds"
    return SKIP, f"{result.status}: {result.message}"
