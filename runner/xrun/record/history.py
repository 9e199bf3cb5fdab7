"""Which run was the latest, where a run goes by default, and when old ones are pruned."""

import json
import os
import secrets
import shutil
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xrun.cache import cache_root, key, write_atomically
from xrun.errors import Mistake
from xrun.record.folder import RESULTS, list_own_files
from xrun.record.own_files import MARKER, remove_all

KEPT_RUNS = 20
"""How many runs of each matrix file are kept in the default location."""
ORPHAN_DAYS = 7
"""How many days a run stays in the default location if it never ended, or if its matrix file is gone."""


@dataclass(frozen=True)
class _RememberedRun:
    index_file: Path
    folder: Path
    matrix: Path
    cwd: Path
    prunable: bool
    time: float

    @property
    def ended(self) -> bool:
        return os.path.isfile(self.folder / RESULTS)


def default_folder() -> Path:
    return cache_root() / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def remember(folder: Path, matrix: Path, *, prunable: bool) -> None:
    """Record a run in the history, and prune old runs.

    This is also called when a run begins, so that an older run is not mistaken for the latest if this one is killed.
    """
    folder = folder.resolve()
    stored = {"folder": str(folder), "matrix": str(matrix), "cwd": str(Path.cwd()), "prunable": prunable}
    write_atomically(cache_root() / "history" / f"{key(str(folder))}.json", json.dumps(stored | {"time": time.time()}))
    seen: Counter[Path] = Counter()
    for run in _remembered_runs():
        if run.prunable:
            seen[run.matrix] += (ended := run.ended)
            expired = time.time() - run.time > ORPHAN_DAYS * 86400
            if (ended and seen[run.matrix] > KEPT_RUNS) or (expired and not (ended and os.path.exists(run.matrix))):
                _remove(run)


def remove_prunable() -> int:
    """Remove the finished runs in the default location and the lists of `--failed`, and return the number of runs.

    A run that has not ended may still be going, so it is kept.
    """
    removable = [run for run in _remembered_runs() if run.prunable and run.ended]
    for run in removable:
        _remove(run)
    shutil.rmtree(cache_root() / "history" / "failures", ignore_errors=True)
    return len(removable)


def _remove(run: _RememberedRun) -> None:
    if run.folder.parent == (cache_root() / "runs").resolve() and (run.folder / MARKER).is_file():
        # The folder stays if the user has put something into it.
        with suppress(OSError):
            list_own_files(run.folder)
            remove_all(run.folder)
            (run.folder / MARKER).unlink()
            run.folder.rmdir()
    run.index_file.unlink(missing_ok=True)


def _remembered_runs() -> list[_RememberedRun]:
    """The remembered runs that still exist, newest first."""
    found = []
    for index_file in (cache_root() / "history").glob("*.json"):
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(index_file.read_bytes())
            folder, matrix, cwd = (Path(stored[name]) for name in ("folder", "matrix", "cwd"))
            if not folder.exists():
                index_file.unlink(missing_ok=True)
            elif (folder / MARKER).exists() or (folder / RESULTS).exists():
                found.append(
                    _RememberedRun(index_file, folder, matrix, cwd, stored["prunable"] is True, float(stored["time"]))
                )
    return sorted(found, key=lambda run: -run.time)


def runs_of(matrix: Path) -> list[Path]:
    """Return the folders of a matrix's finished runs, newest first."""
    return [run.folder for run in _remembered_runs() if run.matrix == matrix and run.ended]


def latest() -> Path:
    """Return the newest run, preferring those that were started in the current folder or whose matrix is there."""
    runs, here = _remembered_runs(), Path.cwd()
    runs = [run for run in runs if here in (run.cwd, run.matrix.parent)] or runs
    if not runs:
        raise Mistake("there is no run yet. Try: xrun matrix.yaml")
    return runs[0].folder


def failures_file(matrix: Path) -> Path:
    return cache_root() / "history" / "failures" / f"{key(str(matrix))}.json"
