"""A matrix's `known` entries, and whether a finding is the one that `xrun accept` saw."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from posixpath import basename, normpath

from xrun.build.tree import files_of
from xrun.compare.symptoms import (
    Likeness,
    SourceLine,
    Symptom,
    first_place,
    joined_symptoms,
    of_printed,
    outline_of,
    steady,
    symptom,
)
from xrun.globs import EXACTLY
from xrun.matrix.cells import Matrix
from xrun.platforms.languages import SOURCE_SUFFIXES
from xrun.record.known import accepted_symptoms
from xrun.record.model import CaseResult, KnownResult, Status, grouped
from xrun.session import Session, once_per_session
from xrun.suites.base import Observation
from xrun.suites.plan import Plan


@dataclass(frozen=True)
class Failure:
    """How a case fails. In its stored form, a dash stands between the two symptoms."""

    printed: Symptom
    unprinted: Symptom | None = None
    """That of the files which it names, or of its arrays."""

    def text(self, further_runs: Sequence["Failure"] = ()) -> str:
        return "-".join(own.text(len(own.varying(others))) for own, others in self._parts(further_runs))

    def likeness(self, stored: str, further_runs: Sequence["Failure"]) -> Likeness:
        parts, texts = self._parts(further_runs), stored.split("-")
        if len({run.unprinted and run.unprinted.outline for run in further_runs}) > 1:
            # Files whose very words vary cannot be compared.
            parts, texts = parts[:1], texts[:1]
        if len(parts) != len(texts):
            return Likeness.OTHER
        return max(own.likeness(text, own.varying(others)) for (own, others), text in zip(parts, texts, strict=True))

    def _parts(self, runs: Sequence["Failure"]) -> list[tuple[Symptom, list[Symptom]]]:
        """Each symptom, with the same one of the other runs."""
        parts = [(self.printed, [run.printed for run in runs])]
        if self.unprinted:
            parts.append((self.unprinted, [run.unprinted for run in runs if run.unprinted]))
        return parts


RunAgain = Callable[[frozenset[str]], dict[str, Failure]]
"""Runs some of a job's cases again, and says how each of them fails."""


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


def failure_of(result: CaseResult, observation: Observation | None, source_line: SourceLine) -> Failure:
    if result.status is Status.DIFFERS:
        outputs = [(each.name, each.symptom) for each in result.outputs if each.problem]
        # A case that differs may have failed a check as well.
        also = steady(result.message.partition("; and ")[2], source_line)
        return Failure(joined_symptoms([*outputs, ("", symptom(also))]))
    if result.status is Status.TIMEOUT or "memory limit" in result.message:
        return Failure(Symptom.of(result.status.value, ()))  # what it had printed by then is a matter of chance
    # A sub-test's exit status is that of its whole program.
    ending = (result.status.value, result.signal, result.buffer, None if result.parent else result.exit_code)
    if result.status is Status.UNBUILT:
        log = observation.log.splitlines() if observation else []
        errors = {
            line for line in log if "error" in line.lower() and ": " in line and not line.startswith(("make", "$"))
        }
        return Failure(of_printed(ending, "\n".join(errors) or result.message, source_line))
    said = (observation and observation.said) or result.printed
    failed = [each for each in observation.exits if each.has_failed] if observation else []
    programs = [observation.program if observation else "", *(each.program for each in failed)]
    text = "\n".join([said, *(f"{each.command} {each.how}" for each in failed)])
    in_programs = _for_programs(source_line, filter(None, programs))
    printed = of_printed((ending, first_place(result.message, source_line)), text, in_programs, result.message)
    unprinted = observation.unprinted if observation else ""
    return Failure(printed, of_printed("", unprinted, in_programs) if unprinted else None)


def excuse_as_seen(known: Iterable[KnownResult], findings: list[CaseResult]) -> list[tuple[CaseResult, KnownResult]]:
    """Mark the findings as known that fail just as an entry has seen them fail. Return the others that one names."""
    entries = (each for each in known if each.seen and not each.gap)
    named = [(case, entry) for entry in entries for case in findings if accepted_symptoms(entry, case)]
    for case, entry in named:
        if not case.known and case.symptom in accepted_symptoms(entry, case):
            case.known, case.known_by_name = entry.reason, True
    return [(case, entry) for case, entry in named if not case.known]


def excuse_what_varies(
    changed: list[tuple[CaseResult, KnownResult]], failures: Mapping[str, Failure], run_again: RunAgain
) -> None:
    """Run the cases again in which only values have changed. Values that vary by themselves do not count."""
    further_runs: dict[str, list[Failure]] = {case.case: [] for case, _ in changed}
    doubtful = [
        (case, entry, stored)
        for case, entry in changed
        for stored in accepted_symptoms(entry, case)
        if outline_of(stored) == outline_of(case.symptom)
    ]
    # The pause before the last run lets a time in whole seconds show that it varies.
    for pause in (0, 0, 1):
        if not (names := frozenset(case.case for case, _, _ in doubtful if not case.known)):
            break
        time.sleep(pause)
        again = run_again(names)
        for name in names & again.keys():
            further_runs[name].append(again[name])
        for case, entry, stored in doubtful:
            if not case.known and failures[case.case].likeness(stored, further_runs[case.case]) is Likeness.SAME:
                case.known, case.known_by_name = entry.reason, True
                case.notes.append("some of its values vary from run to run, so those were not checked")
    for case, entry in {case.case: (case, entry) for case, entry in changed if not case.known}.values():
        failure, runs, stored = failures[case.case], further_runs[case.case], accepted_symptoms(entry, case)[0]
        then = entry.seen[case.case][0].rpartition("#")[0].strip()
        why = f"now fails in another way than was accepted: {then}"
        if failure.likeness(stored, runs) is Likeness.UNKNOWN:
            why = "so many of its values vary that the entry cannot check the others. `xrun accept` writes one that can"
        case.notes.append(f"it is known ({entry.reason}), but {why}")
        case.symptom = failure.text(runs)
