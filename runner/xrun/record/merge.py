"""Joins shards into the run that one machine would have made."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from xrun.errors import Mistake
from xrun.phrases import some_of
from xrun.record import folder as run_folder
from xrun.record.coverage import of_shards, read_measurement
from xrun.record.model import CaseResult, CellResult, Results, grouped
from xrun.record.own_files import write_file
from xrun.record.uncovered import keep_measurement
from xrun.record.verdict import conclude

_MUST_AGREE: dict[str, Callable[[Results], object]] = {
    "number of shards": lambda run: _shard(run)[1],
    "seed": lambda run: run.seed,
    "matrix file": lambda run: run.matrix_digest,
    "version of xrun": lambda run: run.xrun,
    "reference cell": lambda run: run.reference,
    "selection": lambda run: (_filters(run), run.exhaustive),
    "sources": lambda run: {suite.name: suite.sources for suite in run.suites},
}


def _filters(run: Results) -> dict[str, object]:
    return {name: value for name, value in run.selection.items() if name != "shard"}


def _shard(run: Results) -> tuple[int, int]:
    """Return the shard's number and the number of shards. A run that is not sharded counts as shard 1 of 1."""
    index, _, count = str(run.selection.get("shard", "1/1")).partition("/")
    if not (index.isdigit() and count.isdigit()):
        raise Mistake(f"the run {run.folder} is damaged: its shard is not I/N")
    return int(index), int(count)


def _check(runs: list[Results]) -> None:
    def mismatch(run: Results, other: Results, what: str) -> Mistake:
        return Mistake(f"{run.folder} and {other.folder} are not shards of one run: they differ in their {what}")

    for what, value in _MUST_AGREE.items():
        if odd := next((run for run in runs if value(run) != value(runs[0])), None):
            raise mismatch(runs[0], odd, what)
    for run, other in permutations(runs, 2):
        shared = [name for name in run.compiled if name in other.files]
        if names := [name for name in shared if other.files[name] != run.files.get(name)]:
            raise mismatch(run, other, f"sources ({some_of(names)})")
    # A shard that stopped early has no coverage, whatever it was asked for.
    finished = sorted((run for run in runs if not run.stopped), key=lambda run: bool(run.coverage))
    if finished and bool(finished[0].coverage) != bool(finished[-1].coverage):
        raise mismatch(finished[0], finished[-1], "use of --coverage")
    count, seen = _shard(runs[0])[1], Counter(_shard(run)[0] for run in runs)
    if repeated := [index for index, times in seen.items() if times > 1]:
        raise Mistake(f"shard {repeated[0]}/{count} is repeated")
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in seen]:
        raise Mistake(f"shard {', '.join(missing)} is missing")


def merged(runs: list[Results], out: Path, *, strict: bool = False) -> Results:
    """Merge the shards' results, and create the run folder `out` with the data files of their findings."""
    _check(runs)
    runs = sorted(runs, key=_shard)
    jobs: dict[tuple[str, str], tuple[Results, list[CaseResult]]] = {}
    cells: dict[str, CellResult] = {}
    for run in runs:
        own = {(suite.name, cell) for suite in run.suites for cell in suite.jobs}
        found = grouped(run.cases, lambda case: (case.suite, case.cell))
        jobs |= {job: (run, cases) for job, cases in found.items() if job in own or job not in jobs}
        for cell in run.cells:
            first = cells.get(cell.name, cell)
            chosen = cell if first.brought_along and not cell.brought_along else first
            cells[cell.name] = chosen.with_remarks_of(first, cell)
    sources = {
        name: run_folder.kept_file(run.folder or out, name)
        for run, cases in jobs.values()
        for case in cases
        for name in run_folder.files_of_case(case)
    }
    for run in runs:
        logs = (name for cell in run.cells for name in cell.build_logs.values())
        sources |= {name: run_folder.kept_file(run.folder or out, name) for name in logs}
    sources[run_folder.MATRIX] = run_folder.kept_file(runs[0].folder or out, run_folder.MATRIX)
    has_coverage = all(run.coverage for run in runs)
    measurement = of_shards([read_measurement(run.folder or out) for run in runs]) if has_coverage else None
    run_folder.prepare(out, with_coverage=has_coverage)
    for name, source in sources.items():
        copy = f"{source.parent.name}/{source.name}" if name != run_folder.MATRIX else name
        write_file(out, copy, source.read_bytes())
    order = list(dict.fromkeys([*runs[0].matrix_cells, *cells]))
    results = replace(
        runs[0],
        selection=_filters(runs[0]),
        complete=all(run.complete for run in runs),
        stopped=max(run.stopped for run in runs),
        cells=[cells[name] for name in order if name in cells],
        cases=[case for _, cases in jobs.values() for case in cases],
        suites=[
            replace(suite, jobs=[name for name in order if any(name in run.suites[index].jobs for run in runs)])
            for index, suite in enumerate(runs[0].suites)
        ],
        mistakes=list(dict.fromkeys(mistake for run in runs for mistake in run.mistakes)),
        raised=list(dict.fromkeys(warning for run in runs for warning in run.raised)),
        projects=[same[0] for same in grouped((each for run in runs for each in run.projects), repr).values()],
        coverage=keep_measurement(measurement, out) if measurement else None,
        files={},
        compiled=[],
        strict=strict or any(run.strict for run in runs),
        started=min(run.started for run in runs),
        seconds=max(run.seconds for run in runs),
        folder=out,
    )
    conclude(results)
    return results
