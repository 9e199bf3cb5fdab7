"""What the cells compiled and ran, line by line. A run keeps it as `coverage.json`, for `merge` and `diff`."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from xrun.errors import Mistake
from xrun.record.folder import MEASUREMENT
from xrun.record.model import grouped
from xrun.record.own_files import write_file

Span = tuple[int, int]
"""The first and the last of some lines."""


@dataclass(slots=True, kw_only=True)
class Reach:
    """Which targets get to a piece of code."""

    targets: list[str] = field(default_factory=list)
    """Those that the run lacks, the plainest first. A target is an architecture, perhaps with a flag."""
    is_specific: bool = False
    """Whether only some targets do."""
    by_name: bool = False
    """Whether this is a guess from names. Otherwise the preprocessor has shown it."""


@dataclass(slots=True, kw_only=True)
class Branch:
    """The code of one branch of an `#if`."""

    first: int
    last: int
    condition: str
    compiled: bool = False
    reach: Reach = field(default_factory=Reach)


@dataclass(slots=True, kw_only=True)
class Function:
    name: str
    first: int
    last: int
    calls: int
    reach: Reach = field(default_factory=Reach)


@dataclass(slots=True, kw_only=True)
class SourceFile:
    fingerprints: list[int]
    """A checksum of each line. It is 0 for a line that is not code."""
    compiled: bool = False
    reach: Reach = field(default_factory=Reach)
    branches: list[Branch] = field(default_factory=list)
    """Each comes before the branches inside it."""
    functions: list[Function] = field(default_factory=list)
    executable: list[Span] = field(default_factory=list)
    """The compiled bodies and statements that should have machine code. The compiler may have made none for one."""
    counts: dict[int, int] = field(default_factory=dict)
    """How often each line ran that has machine code."""
    lines_by_arch: dict[str, list[int]] = field(default_factory=dict)
    """For each architecture on which the file's runs were counted, the lines that have machine code there."""
    lost_counts: bool = False
    """Whether a case that may use it ended without writing its counts."""

    def code_in(self, first: int, last: int) -> list[int]:
        return [line for line in range(first, min(last, len(self.fingerprints)) + 1) if self.fingerprints[line - 1]]


@dataclass(slots=True, kw_only=True)
class Measurement:
    root: str
    """The folder that the files' names start from."""
    cells: list[str]
    files: dict[str, SourceFile]
    notes: list[str] = field(default_factory=list)


def write_measurement(measurement: Measurement, folder: Path) -> None:
    write_file(folder, MEASUREMENT, TypeAdapter(Measurement).dump_json(measurement, exclude_defaults=True))


def read_measurement(folder: Path) -> Measurement:
    try:
        return TypeAdapter(Measurement).validate_json((folder / MEASUREMENT).read_bytes())
    except OSError as error:
        raise Mistake(f"the run {folder} is damaged: cannot read {MEASUREMENT}: {error.strerror}") from None
    except ValidationError as error:
        raise Mistake(f"{folder / MEASUREMENT} is damaged: {error.errors()[0]['msg']}") from None


def of_shards(parts: list[Measurement]) -> Measurement:
    files = grouped((item for part in parts for item in part.files.items()), lambda item: item[0])
    return Measurement(
        root=parts[0].root,
        cells=list(dict.fromkeys(cell for part in parts for cell in part.cells)),
        files={name: _joined(name, [file for _, file in items]) for name, items in sorted(files.items())},
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _joined(name: str, files: list[SourceFile]) -> SourceFile:
    if any(
        file.fingerprints != files[0].fingerprints or len(file.branches) != len(files[0].branches) for file in files
    ):
        raise Mistake(f"these are not shards of one run: they differ in their sources ({name})")
    counts: Counter[int] = Counter()
    lines_by_arch: dict[str, list[int]] = {}
    for file in files:
        counts.update(file.counts)
        for arch, lines in file.lines_by_arch.items():
            lines_by_arch[arch] = sorted({*lines_by_arch.get(arch, ()), *lines})
    functions = grouped((each for file in files for each in file.functions), lambda each: (each.first, each.name))
    return SourceFile(
        fingerprints=files[0].fingerprints,
        compiled=any(file.compiled for file in files),
        reach=_common_reach([file.reach for file in files]),
        branches=[
            replace(same[0], compiled=any(each.compiled for each in same), reach=_common_reach([b.reach for b in same]))
            for same in zip(*(file.branches for file in files), strict=True)
        ],
        functions=[
            replace(same[0], calls=sum(each.calls for each in same), reach=_common_reach([f.reach for f in same]))
            for _, same in sorted(functions.items())
        ],
        executable=sorted({span for file in files for span in file.executable}),
        counts=dict(sorted(counts.items())),
        lines_by_arch=lines_by_arch,
        lost_counts=any(file.lost_counts for file in files),
    )


def _common_reach(reaches: list[Reach]) -> Reach:
    """A target is worth adding only if no shard has it."""
    known = [reach for reach in reaches if reach.is_specific] or reaches
    return replace(known[0], targets=[name for name in known[0].targets if all(name in each.targets for each in known)])
