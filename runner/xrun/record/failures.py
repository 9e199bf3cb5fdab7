"""What `--failed` runs again: the findings and errors of a matrix that have not been seen to pass since."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xrun.cache import cache_root, key, locked, write_atomically
from xrun.errors import Mistake
from xrun.globs import is_part_of, matches_case
from xrun.phrases import some_of
from xrun.record import folder as run_folder
from xrun.record import history
from xrun.record.model import WHOLE_SUITE, CaseResult, Results, Status


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    cell: str
    suite: str
    case: str
    status: Status
    seed: int
    needs_seed: bool
    """Whether it depends on a kernel's random inputs, so that a pass with another seed says nothing about it."""
    exhaustive: bool
    runs: int = 1
    """For a flaky finding, the number of runs in a row that it must pass."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.cell, self.suite, self.case

    def reproducible_with(self, seed: int) -> bool:
        return not self.needs_seed or self.seed == seed


def remembered(matrix: Path) -> list[Failure] | None:
    """Return the stored failures of a matrix, oldest first, or None if the matrix has never been run."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(history.failures_file(matrix).read_bytes())
        if stored["matrix"] == str(matrix):
            return [Failure(**each | {"status": Status(each["status"])}) for each in stored["failures"]]
    # The file is missing or damaged. Rebuild the list from the stored runs.
    failures: list[Failure] | None = None
    for folder in reversed(history.runs_of(matrix)):
        with suppress(Mistake):
            failures = after_run(failures or [], run_folder.read(folder))
    return failures


def update(results: Results, before: list[Failure] | None) -> None:
    """Update the stored failures with the results of a run.

    `before` is what `remembered` returned when the run began. It is used only if there is still no file of failures.
    """
    matrix = Path(results.matrix)
    path = history.failures_file(matrix)
    with locked(cache_root() / "locks" / f"{key('failures', results.matrix)}.lock"):
        failures = after_run((remembered(matrix) if path.exists() else before) or [], results)
        write_atomically(path, json.dumps({"matrix": results.matrix, "failures": failures}, default=run_folder.plain))


def after_run(failures: Iterable[Failure], results: Results) -> list[Failure]:
    kept = _unresolved(failures, results)
    cases = [case for case in results.cases if case.needs_attention]
    found = {case.key for case in cases if case.status.is_finding}
    # A new finding replaces the earlier failure of its case. An error does not, since it says nothing about the code.
    kept = [each for each in kept if each.key not in found or not each.reproducible_with(results.seed)]
    kept_keys = {each.key for each in kept}
    return kept + [_failure(case, results) for case in cases if case.key in found or case.key not in kept_keys]


def _failure(case: CaseResult, results: Results) -> Failure:
    return Failure(
        cell=case.cell,
        suite=case.suite,
        case=case.case,
        status=case.status,
        seed=results.seed,
        needs_seed=bool(case.kernel) and case.status not in (Status.UNBUILT, Status.ERROR),
        exhaustive=results.exhaustive,
        runs=results.repeat if case.flaky else 1,
    )


def _unresolved(failures: Iterable[Failure], results: Results) -> list[Failure]:
    """Return the failures that this run has not shown to pass, to be excused, or to have left the matrix."""
    cases = {case.key: case for case in results.cases}
    suites = {suite.name: suite for suite in results.suites}
    whole_matrix = results.complete and not results.selection
    split = {(case.cell, case.suite, case.parent) for case in results.cases if case.parent and not case.missing}
    broken = [case for case in results.cases if case.needs_attention and not case.parent]

    def is_resolved(failure: Failure) -> bool:
        suite, case = suites.get(failure.suite), cases.get(failure.key)
        if suite is None or (case is None and failure.cell not in suite.jobs):
            return whole_matrix and not (suite and failure.case in suite.sweeps_left_out)
        if case is None:
            if failure.case == WHOLE_SUITE:
                return "case" not in results.selection
            if failure.key in split:  # its sub-tests have run, and any of them that fails is a failure of its own
                return matches_case(failure.case, results.selection.get("case", ["*"]))
            if any(each.key[:2] == failure.key[:2] and is_part_of(failure.case, each.case) for each in broken):
                return False
            unlisted = (failure.cell, failure.suite, WHOLE_SUITE) in cases or failure.case in suite.sweeps_left_out
            return whole_matrix and not unlisted and failure.reproducible_with(results.seed)
        if case.status is Status.SKIPPED:
            return failure.status is Status.ERROR or matches_case(case.case, suite.optional, case.parent)
        if case.needs_attention or not failure.reproducible_with(results.seed) or results.repeat < failure.runs:
            return False
        # A cell that substitutes for the reference is not compared with anything, so it cannot show that a difference
        # is gone.
        is_substitute = case.status is Status.REFERENCE and case.cell not in results.references
        return not (is_substitute and failure.status is Status.DIFFERS)

    return [failure for failure in failures if not is_resolved(failure)]


def seed_for(failures: list[Failure]) -> int:
    """Return the seed of the latest failure that depends on its seed, or of the latest failure if none does."""
    return ([each for each in failures if each.needs_seed] or failures)[-1].seed


def left_open(failures: list[Failure], results: Results) -> list[str]:
    """Describe the failures that a `--failed` run neither reproduced nor saw pass, which keep it from passing."""
    failing = {case.key[:2] if case.case == WHOLE_SUITE else case.key for case in results.cases if case.needs_attention}
    ran = {case.key for case in results.cases}
    reasons: dict[str, list[str]] = {}
    for each in _unresolved(failures, results):
        if each.key in failing or each.key[:2] in failing:
            continue
        if not each.reproducible_with(results.seed):
            reason = f"It had the seed {each.seed}; use --failed again."
        elif each.key in ran:
            reason = "It is now skipped, or compared with nothing. If a skip is meant, list the case under `optional`."
        else:
            seed = f" with --seed {each.seed}" if each.needs_seed and each.seed else ""
            reason = f"The matrix no longer has it; a run without filters{seed} forgets it."
        reasons.setdefault(reason, []).append(f"{each.suite}/{each.case} in {each.cell}")
    return [f"an earlier failure has not been seen to pass: {some_of(names)}. {why}" for why, names in reasons.items()]
