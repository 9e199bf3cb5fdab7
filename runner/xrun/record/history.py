"""Which run was the latest, where a run goes by default, and when old ones are pruned."""

import json
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from xrun.cache import cache_root, key, write_whole
from xrun.errors import Mistake
from xrun.record.folder import MARKER, RESULTS

KEPT_RUNS = 20
"""Of each matrix file, in the default location."""


def default_folder() -> Path:
    return cache_root() / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def remember(folder: Path, matrix: Path, *, prunable: bool) -> None:
    folder = folder.resolve()
    entry = {"folder": str(folder), "matrix": str(matrix), "cwd": str(Path.cwd()), "prunable": prunable}
    write_whole(cache_root() / "history" / f"{key(str(folder))}.json", json.dumps(entry | {"time": time.time()}))
    seen: Counter[str] = Counter()
    for note, old in _entries():
        if old["prunable"]:
            seen[old["matrix"]] += 1
            if seen[old["matrix"]] > KEPT_RUNS:
                _remove(note, Path(old["folder"]))


def remove_prunable() -> int:
    doomed = [(note, Path(entry["folder"])) for note, entry in _entries() if entry["prunable"]]
    for note, folder in doomed:
        _remove(note, folder)
    return len(doomed)


def _remove(note: Path, folder: Path) -> None:
    if folder.parent == cache_root() / "runs" and (folder / MARKER).is_file():
        shutil.rmtree(folder, ignore_errors=True)
    note.unlink(missing_ok=True)


def _entries() -> Iterator[tuple[Path, dict[str, str]]]:
    """The remembered runs that still exist, newest first."""
    found = []
    for note in (cache_root() / "history").glob("*.json"):
        try:
            entry = json.loads(note.read_bytes())
            if {"matrix", "cwd", "prunable"} <= entry.keys() and (Path(entry["folder"]) / RESULTS).is_file():
                found.append((-float(entry["time"]), note, entry))
            elif not Path(entry["folder"]).exists():
                note.unlink(missing_ok=True)
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            continue
    return ((note, entry) for _, note, entry in sorted(found))


def latest(matrix: Path | None = None) -> Path:
    """The newest run of `matrix`. With none given, runs that belong to the current folder come first."""
    entries = [entry for _, entry in _entries() if matrix is None or entry["matrix"] == str(matrix)]
    if not entries:
        raise Mistake(
            f"there is no earlier run of {matrix}" if matrix else "there is no run yet. Try: xrun matrix.yaml"
        )
    here = Path.cwd()
    near = [entry for entry in entries if here in (Path(entry["cwd"]), Path(entry["matrix"]).parent)]
    return Path((entries if matrix or not near else near)[0]["folder"])
