"""Reads what compiler.sh and gcov left in a job's folder, and matches their paths with the project's files."""

import gzip
import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import basename, commonprefix, join, normpath

from xrun.coverage.project import ProjectFile
from xrun.record.model import grouped


@dataclass(frozen=True)
class Unit:
    """A source file as a build compiled it."""

    files: tuple[str, ...]
    """The project's files to start from: the source itself, or else the project's headers that it includes."""
    is_cxx: bool
    options: tuple[str, ...]
    """The `#define` and `#undef` lines that its command line stands for."""


@dataclass
class Observations:
    """What one job has compiled and run. The keys are the names of the project's files."""

    live: dict[str, set[int]] = field(default_factory=dict)
    """For each file that was read, the lines that the preprocessor kept."""
    units: dict[Unit, set[str]] = field(default_factory=dict)
    """Each unit with the files that it read."""
    macros: dict[str, str] | None = None
    """The macros that the compiler defined for every unit."""
    changed: set[str] = field(default_factory=set)
    """The files that the build changed before it compiled them."""
    counts: defaultdict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    calls: defaultdict[str, Counter[tuple[int, int, str]]] = field(default_factory=lambda: defaultdict(Counter))
    """How often each function was called, by its first line, its last line and its name."""
    has_counts: bool = False
    """Whether any program wrote its counts."""


def read_units(folder: Path, files: Mapping[str, ProjectFile]) -> Observations:
    """A path counts as a file of the project if it has that file's content, so a copied header is recognised too."""
    by_content = grouped(files.values(), lambda file: file.checksum)
    by_name = grouped(files.values(), lambda file: basename(file.name))
    seen = Observations()
    for unit in sorted(path.parent for path in folder.glob("*/sums")):
        records = [line.partition("\t")[::2] for line in os.fsdecode((unit / "lines").read_bytes()).split("\n")]
        cwd, names = records[0][1], dict[str, str]()
        for line in os.fsdecode((unit / "sums").read_bytes()).splitlines():
            checksum, _, given = line.partition("  ")
            path = normpath(join(cwd, given))
            namesakes = [file for file in by_name.get(basename(path), ()) if path.endswith(f"/source/{file.in_tree}")]
            # Of files with the same content, it is the one whose name shares the longest ending with the path.
            if same := by_content.get(checksum):
                names[path] = max(same, key=lambda file: len(commonprefix([f"/{file.name}"[::-1], path[::-1]]))).name
            else:
                seen.changed.update(file.name for file in namesakes)
        _add_lines(seen, records, cwd, names, files)
        for report in unit.glob("*.gcov.json.gz"):
            _add_counts(seen, report, cwd, names)
        seen.has_counts |= any(unit.glob("*.gcda"))
    return seen


def _add_lines(
    seen: Observations,
    records: list[tuple[str, str]],
    cwd: str,
    names: Mapping[str, str],
    files: Mapping[str, ProjectFile],
) -> None:
    values = {kind: [value for _, value in own] for kind, own in grouped(records, lambda record: record[0]).items()}

    def name_of(path: str) -> str:
        return names.get(normpath(join(cwd, path)), "")

    read = dict[str, None]()
    for path, numbers in zip(values.get("file", ()), values.get("live", ()), strict=True):
        if name := name_of(path):
            seen.live.setdefault(name, set()).update(map(int, numbers.split()))
            read[name] = None
    sources = [name for path in values.get("source", ()) if (name := name_of(path))]
    for name in sources:
        if name not in read:  # it does not go through the preprocessor, so all of it was compiled
            seen.live[name] = set(files[name].outline.code)
    if not read:
        return
    macros = dict(text.partition(" ")[::2] for text in values.get("builtin", ()))
    seen.macros = macros if seen.macros is None else {k: v for k, v in seen.macros.items() if k in macros}
    starts: list[tuple[str, ...]] = [(name,) for name in sources]
    for start in starts or [tuple(read)]:
        unit = Unit(start, "__cplusplus" in macros, tuple(dict.fromkeys(values.get("option", ()))))
        seen.units.setdefault(unit, set()).update(read)


def _add_counts(seen: Observations, report: Path, cwd: str, names: Mapping[str, str]) -> None:
    for entry in json.loads(os.fsdecode(gzip.decompress(report.read_bytes())))["files"]:
        if name := names.get(normpath(join(cwd, entry["file"]))):
            for line in entry["lines"]:
                seen.counts[name][line["line_number"]] += max(line["count"], 0)
            for each in entry["functions"]:
                function = (each["start_line"], each["end_line"], each["demangled_name"])
                seen.calls[name][function] += each["execution_count"]
