"""A run folder: `results.json`, the matrix that was run, and the data of its findings."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import MISSING, fields
from functools import cache
from pathlib import Path
from typing import Any

from xrun.cache import digest, file_digest
from xrun.errors import Mistake
from xrun.record import own_files
from xrun.record.model import FORMAT_VERSION, CaseResult, CellResult, KnownResult, OutputResult, Results, Revision
from xrun.record.own_files import MARKER, write_file

RESULTS = "results.json"
MATRIX = "matrix.yaml"
MEASUREMENT = "coverage.json"
LCOV = "coverage.info"
REPORTS = ("report.html", "junit.xml", "summary.md")
VERDICT_FILES = (RESULTS, *REPORTS, MEASUREMENT, LCOV)
_SIGNATURE = re.compile(rb'\A## xrun: |<testsuites name="xrun|<title>[^<]*xrun')
"""What each of the reports has, and another tool's file of the same name does not."""

# Other fields are left out while they have their default, which keeps a large run small.
_ALWAYS_WRITTEN: dict[type, set[str]] = {
    CaseResult: {"message", "outputs"},
    OutputResult: {"mismatched", "max_abs", "max_rel", "max_ulp", "cosine"},
    KnownResult: {"state"},
    CellResult: {f.name for f in fields(CellResult)} - {"traits", "build_logs"},
    Results: {f.name for f in fields(Results)} - {"repeat", "coverage"},
    Revision: {"commit", "dirty"},
}


def check_writable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise Mistake(f"{folder} is a file; --out needs a folder")
    if folder.is_dir() and any(folder.iterdir()) and not _is_run(folder):
        raise Mistake(f"{folder} is not empty and is not an xrun run, so it is left alone. Give --out a new folder.")


def _is_run(folder: Path) -> bool:
    if (folder / MARKER).is_file():
        return True
    # CI systems drop hidden files such as the marker from artefacts, so readable results count too.
    try:
        return bool(read(folder).xrun)
    except Mistake:
        return False


def is_same_run(folder: Path, named: Path) -> bool:
    """A run can be named by its folder or by its `results.json`."""
    return os.path.realpath(named) in (os.path.realpath(folder), os.path.realpath(folder / RESULTS))


def files_of_case(case: CaseResult) -> list[str]:
    outputs = [saved for output in case.outputs for saved in (output.got, output.reference) if saved]
    return [name for name in (case.log, *(saved.file for saved in (*case.inputs.values(), *outputs))) if name]


def list_own_files(folder: Path) -> None:
    """Make the list of xrun's files for a folder that has none, from what the files themselves show.

    A CI system may have dropped the hidden marker, and an earlier release left it empty.
    """
    if own_files.has_list(folder):
        return
    names = [name for name in REPORTS if (folder / name).is_file() and _SIGNATURE.search((folder / name).read_bytes())]
    with suppress(Mistake):
        results = read(folder)
        names += [RESULTS, *((MEASUREMENT, LCOV) if results.coverage else ())]
        names += [name for cell in results.cells for name in cell.build_logs.values()]
        names += [name for case in results.cases for name in files_of_case(case)]
        if (folder / MATRIX).is_file() and file_digest(folder / MATRIX) == results.matrix_digest:
            names.append(MATRIX)
    own_files.adopt(folder, names)


def remove_verdict(folder: Path) -> None:
    try:
        own_files.remove_files(folder, VERDICT_FILES)
    except OSError as error:
        raise Mistake(f"cannot write the run to {folder}: {error.strerror}") from None


def prepare(folder: Path, *, with_coverage: bool) -> None:
    """Make `folder` an empty run. Older results are removed first, so they cannot be mistaken for this run's."""
    try:
        check_writable(folder)
        folder.mkdir(parents=True, exist_ok=True)
        own_files.remove_all(folder)
        logs = (f"logs/{path.name}" for path in folder.glob("logs/build@*"))
        own_files.check_free(
            folder, [RESULTS, MATRIX, *REPORTS, *logs, *((MEASUREMENT, LCOV) if with_coverage else ())]
        )
    except OSError as error:
        raise Mistake(f"cannot write the run to {folder}: {error.strerror}") from None


def keep(folder: Path, kind: str, data: bytes, suffix: str) -> str:
    """Store a file under `data` or `logs`, named by its content, and return its path within the run."""
    name = f"{kind}/{digest(data)}{suffix}"
    if not (folder / name).exists():
        write_file(folder, name, data)
    return name


def keep_build_log(folder: Path, cell: str, suite: str, text: str) -> str:
    """Store the log of one suite's build in one cell, and return its path within the run."""
    name = f"logs/build@{cell.replace('/', '@')}@{suite}.txt"
    write_file(folder, name, text)
    return name


def kept_file(folder: Path, name: str) -> Path:
    """Return the path of a file that the results refer to. Results may come from anywhere, so the name is checked."""
    with suppress(OSError, ValueError, RuntimeError):
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    raise Mistake(f"the run {folder} is damaged: it has no file {name!r}")


@cache
def _defaults(kind: type) -> tuple[tuple[str, Any], ...]:
    always = _ALWAYS_WRITTEN.get(kind, set())
    return tuple(
        (f.name, MISSING if f.name in always else f.default_factory() if callable(f.default_factory) else f.default)
        for f in fields(kind)
        if f.name != "folder"
    )


def plain(value: Any) -> dict[str, Any]:
    """One of the model's objects as a JSON object, one level deep."""
    return {name: got for name, default in _defaults(value.__class__) if (got := getattr(value, name)) != default}


def write(results: Results, folder: Path) -> None:
    """Write `results.json` with one case on each line, so that the file can be searched and compared as text."""
    encode = json.JSONEncoder(default=plain, allow_nan=False, check_circular=False).encode
    head = plain(results)
    cases = ",\n".join(map(encode, head.pop("cases")))
    top = ",\n".join(f'"{name}": {encode(value)}' for name, value in head.items())
    write_file(folder, RESULTS, f'{{\n{top},\n"cases": [\n{cases}\n]}}\n')


def read(folder: Path) -> Results:
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    if folder.name == RESULTS and folder.is_file():
        folder = folder.parent
    path = folder / RESULTS
    if not path.is_file():
        if (folder / MARKER).exists():
            failed = (folder / "summary.md").exists()
            why = "its command failed; see summary.md" if failed else "it is still going, or was killed before it ended"
            raise Mistake(f"the run {folder} has no {RESULTS}: {why}")
        why = f"it has no {RESULTS}" if folder.is_dir() else "no such folder"
        raise Mistake(f"{folder} is not an xrun run: {why}")
    try:
        data = json.loads(path.read_bytes(), parse_constant=_reject_constant)
    except (OSError, ValueError, RecursionError) as error:
        raise Mistake(f"{path} is damaged: {error}") from None
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise Mistake(f"{path} is damaged, or is not from xrun: it has no format version")
    if version > FORMAT_VERSION:
        raise Mistake(f"{path} has format version {version}, and this xrun reads up to {FORMAT_VERSION}. Upgrade xrun.")
    try:
        # Pydantic accepts no configuration for a bare dataclass, so the results are wrapped in a list.
        adapter = TypeAdapter(list[Results], config=ConfigDict(allow_inf_nan=False))
        (results,) = adapter.validate_python([data | {"folder": folder}])
    except ValidationError as error:
        first = error.errors()[0]
        raise Mistake(f"{path} is damaged at {'.'.join(map(str, first['loc'][1:]))}: {first['msg']}") from None
    if inconsistency := _inconsistency(results):
        raise Mistake(f"{path} is damaged: {inconsistency}")
    return results


def _inconsistency(results: Results) -> str:
    """Describe the first thing in the results that has valid types but that no real run would write, or return ""."""
    if unknown_cells := {case.cell for case in results.cases} - {cell.name for cell in results.cells}:
        return f"it has cases of the cell {min(unknown_cells)!r}, but not that cell"
    if not results.cases:
        return "it has no cases"
    if results.ok and (
        not results.complete or results.open_gaps or any(case.needs_attention for case in results.cases)
    ):
        return "its verdict is `passed`, but it is incomplete or has a finding, an error or a gap"
    for case in results.cases:
        for output in case.outputs:
            if not all(map(_is_tolerance, (output.tolerance, *output.would_pass))):
                return f"the case {case.case!r} has a tolerance that is not made of numbers"
            heat = output.heat_map
            if heat and (min(heat.height, heat.width, heat.tile_height, heat.tile_width) <= 0 or not heat.counts):
                return f"the case {case.case!r} has an empty heat map"
    return ""


def _is_tolerance(stated: dict[str, Any]) -> bool:
    return all(isinstance(value, int | float) and abs(value) <= sys.float_info.max for value in stated.values())


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
