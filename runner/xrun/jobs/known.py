"""A matrix's `known` entries, and whether a finding is the one that `xrun accept` saw."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from posixpath import basename, normpath

from xrun.build.tree import files_of
from xrun.compare.symptoms import (
    SourceLine,
    differs_only_where_it_varies,
    first_place,
    joined_symptoms,
    of_printed,
    outline_of,
    steady,
    symptom,
)
from xrun.globs import EXACTLY
from xrun.languages import SOURCE_SUFFIXES
from xrun.matrix.cells import Matrix
from xrun.record.known import accepted_symptoms
from xrun.record.model import CaseResult, KnownResult, Status, grouped
from xrun.session import Session, once_per_session
from xrun.suites.base import Observation
from xrun.suites.plan import Plan

SymptomsOfAnotherRun = Callable[[frozenset[str]], dict[str, str]]
"""Runs some of a job's cases again, and returns the symptom of each."""


def known_entries(matrix: Matrix) -> tuple[KnownResult, ...]:
    return tuple(
        KnownResult(
            reason=entry.reason,
            cell=[glob if "/" in glob or glob == "*" else f"{glob}/*" for glob in entry.cell],
            suite=list(entry.suite),
            case=[EXACTLY + name for name in entry.seen] or list(entry.case),
            status=[] if entry.gap else list(map(Status, entry.status)),
            tolerance=entry.tolerance.tolerance.to_json() if entry.tolerance else {},
            gap=entry.gap or "",
            seen={name: list(texts) for name, texts in entry.seen.items()},
            line=line,
        )
        for line, entry in matrix.known
    )


@once_per_session
def source_lines(session: Session, plan: Plan) -> SourceLine:
    files = files_of(session, plan.tree)
    by_name = grouped(files.items(), lambda item: basename(item[0]))

    @cache
    def lines_of(file: str) -> list[str]:
        # A message may give any end of the path. If several files fit, none is taken.
        alike, end = by_name.get(basename(file), []), f"/{normpath(file).removeprefix('../')}"
        fitting = [content for name, content in alike if f"/{name}".endswith(end) or len(alike) == 1]
        with suppress(OSError):
            if len(fitting) == 1 and isinstance(fitting[0], Path):
                return ["".join(line.split()) for line in fitting[0].read_text(errors="replace").split("\n")]
        return []

    @cache
    def only_source() -> str:
        """The file that a line number alone must mean, if just one source file uses `__LINE__` or there is just one."""
        sources = {
            name: path for name, path in files.items() if name.endswith(SOURCE_SUFFIXES) and isinstance(path, Path)
        }
        with suppress(OSError):
            names = [name for name, path in sources.items() if b"__LINE__" in path.read_bytes()] or list(sources)
            return names[0] if len(names) == 1 else ""
        return ""

    def line(file: str, number: int) -> str:
        """A test often has the same check twice, so each earlier twin of the line adds a mark."""
        lines = lines_of(file or only_source())
        text = "".join(lines[number - 1 : number])
        return text and text[:200] + "'" * lines[: number - 1].count(text)

    return line


def _for_programs(source_line: SourceLine, programs: Iterable[str]) -> SourceLine:
    """Look for a line number alone in the source that has a program's name. Failing that, the number counts."""
    files = [*(f"{PurePosixPath(name).stem}{suffix}" for name in programs for suffix in SOURCE_SUFFIXES), ""]

    def line(file: str, number: int) -> str:
        if file:
            return source_line(file, number)
        return next(filter(None, (source_line(each, number) for each in files)), str(number))

    return line


def symptom_of(result: CaseResult, observation: Observation | None, source_line: SourceLine) -> str:
    if result.status is Status.DIFFERS:
        outputs = [(each.name, each.symptom) for each in result.outputs if each.problem]
        # A case that differs may have failed a check as well.
        also = steady(result.message.partition("; and ")[2], source_line)
        return joined_symptoms([*outputs, ("", symptom(also))])
    if result.status is Status.TIMEOUT or "memory limit" in result.message:
        return symptom(result.status.value)  # what it had printed by then is a matter of chance
    # A sub-test's exit status is that of its whole program.
    ending = (result.status.value, result.signal, result.buffer, None if result.parent else result.exit_code)
    if result.status is Status.UNBUILT:
        log = observation.log.splitlines() if observation else []
        errors = {
            line for line in log if "error" in line.lower() and ": " in line and not line.startswith(("make", "$"))
        }
        return of_printed(ending, "\n".join(errors) or result.message, source_line)
    said = (observation and observation.said) or result.printed
    failed = [each for each in observation.exits if each.has_failed] if observation else []
    programs = [observation.program if observation else "", *(each.program for each in failed)]
    text = "\n".join([said, *(f"{each.command} {each.how}" for each in failed)])
    from_text = of_printed(ending, text, _for_programs(source_line, filter(None, programs)))
    from_message = of_printed(
        (ending, first_place(result.message, source_line)), steady(result.message)[:100], source_line
    )
    parts = [("message", from_message), ("", from_text)]
    if observation and observation.unprinted:
        # All of this counts as values, since a file or an array may be another in each run.
        unprinted = of_printed("", observation.unprinted, _for_programs(source_line, filter(None, programs)))
        parts.append(("unprinted", symptom("", outline_of(unprinted), unprinted)))
    return joined_symptoms(parts)


def excuse_as_seen(
    known: Iterable[KnownResult], findings: list[CaseResult], run_again: SymptomsOfAnotherRun | None = None
) -> None:
    """Mark the findings as known that fail just as an entry has seen them fail.

    If only the wrong values are others, the case is run twice more. Values that vary by themselves do not count.
    """
    other_values: dict[str, tuple[CaseResult, KnownResult]] = {}
    changed: dict[str, tuple[CaseResult, KnownResult]] = {}
    for entry in (each for each in known if each.seen and not each.gap):
        for case in findings:
            if case.known or not (symptoms := accepted_symptoms(entry, case)):
                continue
            if case.symptom in symptoms:
                case.known, case.known_by_name = entry.reason, True
            changed[case.case] = case, entry
            if outline_of(case.symptom) in map(outline_of, symptoms):
                other_values[case.case] = case, entry
    if run_again and (names := frozenset(name for name, (case, _) in other_values.items() if not case.known)):
        first, second = run_again(names), run_again(names)
        for name in names:
            (case, entry), again = other_values[name], (first.get(name, ""), second.get(name, ""))
            if any(differs_only_where_it_varies(each, case.symptom, *again) for each in accepted_symptoms(entry, case)):
                case.known, case.known_by_name = entry.reason, True
                case.notes.append("some of its values vary from run to run, so those were not checked")
    for case, entry in changed.values() if run_again else ():
        if not case.known:
            then = entry.seen[case.case][0].rpartition("#")[0].strip()
            case.notes.append(f"it is known ({entry.reason}), but now fails in another way than was accepted: {then}")
