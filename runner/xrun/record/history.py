"""Which run was the latest, where a run goes by default, and when old ones are pruned."""

import json
import os
import secrets
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from xrun.cache import cache_root, key, write_whole
from xrun.errors import Mistake
from xrun.record.folder import MARKER, RESULTS

KEPT_RUNS = 20
"""Of each matrix file, in the default location."""
ORPHAN_DAYS = 7
"""How long a run stays there if it never ended, or if its matrix file is gone."""


@dataclass(frozen=True)
class _Entry:
    note: Path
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
    """Called as a run begins too, so that an older run cannot pass for the latest when this one is killed."""
    folder = folder.resolve()
    noted = {"folder": str(folder), "matrix": str(matrix), "cwd": str(Path.cwd()), "prunable": prunable}
    write_whole(cache_root() / "history" / f"{key(str(folder))}.json", json.dumps(noted | {"time": time.time()}))
    seen: Counter[Path] = Counter()
    for entry in _entries():
        if entry.prunable:
            seen[entry.matrix] += (ended := entry.ended)
            aged = time.time() - entry.time > ORPHAN_DAYS * 86400
            if (ended and seen[entry.matrix] > KEPT_RUNS) or (aged and not (ended and os.path.exists(entry.matrix))):
                _remove(entry)


def remove_prunable() -> int:
    """A run that has not ended may still be going, and stays. What `--failed` remembers goes too."""
    doomed = [entry for entry in _entries() if entry.prunable and entry.ended]
    for entry in doomed:
        _remove(entry)
    shutil.rmtree(cache_root() / "history" / "failures", ignore_errors=True)
    return len(doomed)


def _remove(entry: _Entry) -> None:
    if entry.folder.parent == (cache_root() / "runs").resolve() and (entry.folder / MARKER).is_file():
        shutil.rmtree(entry.folder, ignore_errors=True)
    entry.note.unlink(missing_ok=True)


def _entries() -> list[_Entry]:
    """The remembered runs that still exist, newest first."""
    found = []
    for note in (cache_root() / "history").glob("*.json"):
        try:
            noted = json.loads(note.read_bytes())
            folder, matrix, cwd = (Path(noted[name]) for name in ("folder", "matrix", "cwd"))
            if not folder.exists():
                note.unlink(missing_ok=True)
            elif (folder / MARKER).exists() or (folder / RESULTS).exists():
                found.append(_Entry(note, folder, matrix, cwd, noted["prunable"] is True, float(noted["time"])))
        except (OSError, ValueError, TypeError, KeyError):
            continue
    return sorted(found, key=lambda entry: -entry.time)


def runs_of(matrix: Path) -> list[Path]:
    """Those that ended, newest first."""
    return [entry.folder for entry in _entries() if entry.matrix == matrix and entry.ended]


def latest() -> Path:
    """The newest run. Those that belong to the current folder come first."""
    entries, here = _entries(), Path.cwd()
    entries = [entry for entry in entries if here in (entry.cwd, entry.matrix.parent)] or entries
    if not entries:
        raise Mistake("there is no run yet. Try: xrun matrix.yaml")
    return entries[0].folder


def failures_file(matrix: Path) -> Path:
    return cache_root() / "history" / "failures" / f"{key(str(matrix))}.json"
