"""Runs a suite's Python files, and collects the cases that their descriptions yield."""

import hashlib
import linecache
import os
import sys
import threading
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from xrun.api import Case, Declaration, Sweep, declared
from xrun.errors import Cancelled, Mistake
from xrun.session import Session
from xrun.suites.arrays.discovery import description_files
from xrun.suites.arrays.inputs import write_case
from xrun.suites.arrays.model import ArrayCase, Callee, mistake_at, place_of

MAX_CASES = 1_000_000
_importing = threading.RLock()


def _is_users_file(file: str, folder: Path) -> bool:
    """Whether a file is in the suite's folder, and is not part of a virtual environment there."""
    return file.startswith(f"{folder}{os.sep}") and "site-packages" not in file.removeprefix(str(folder))


@contextmanager
def users_code(folder: Path, fallback: tuple[str, int]) -> Iterator[None]:
    """Turn any exception into a `Mistake` at the user's own line, or at `fallback` if the traceback has none."""
    try:
        yield
    except Cancelled:
        raise
    except (Exception, SystemExit) as error:
        frames = [(frame.filename, frame.lineno or 1) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno or 1))
        own = [frame for frame in frames if _is_users_file(frame[0], folder)]
        said = error.msg if isinstance(error, SyntaxError) else str(error)
        cause = said if isinstance(error, Mistake) else f"{type(error).__name__}: {said}"
        raise mistake_at(place_of(*(own[-1] if own else fallback)), cause) from None


@contextmanager
def importable(folder: Path) -> Iterator[list[Path]]:
    """Yield the description files, and let them import the helper modules beside them.

    The changes to `sys.path`, and the user's modules in `sys.modules`, are removed when the block ends.
    """
    files = description_files(folder)
    with _importing:
        path, modules, bytecode = sys.path.copy(), set(sys.modules), sys.dont_write_bytecode
        sys.path += [str(each) for each in dict.fromkeys([folder, *(file.parent for file in files)])]
        sys.dont_write_bytecode = True
        linecache.checkcache()
        try:
            yield files
        finally:
            sys.path[:], sys.dont_write_bytecode = path, bytecode
            for name in set(sys.modules) - modules:
                file = str(vars(sys.modules[name]).get("__file__") or "") if sys.modules[name] else ""
                if _is_users_file(file, folder):
                    del sys.modules[name]


def declarations(folder: Path, files: list[Path]) -> list[Declaration]:
    found: list[Declaration] = []
    reset = declared.set(found)
    try:
        for index, file in enumerate(files):
            module = sys.modules[f"xrun_description_{index}"] = types.ModuleType(f"xrun_description_{index}")
            module.__file__ = str(file)
            with users_code(folder, (str(file), 1)):
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
    finally:
        declared.reset(reset)
    by_name: dict[str, Declaration] = {}
    for each in found:
        first = by_name.setdefault(name := getattr(each.cases, "__name__", ""), each)
        # When one description file imports another, a kernel is declared a second time, from another module object.
        imported_again = (first.place, first.options) == (each.place, each.options) and first.module != each.module
        if first is not each and not imported_again:
            where = f"{Path(first.place[0]).name}:{first.place[1]}"
            raise mistake_at(place_of(*each.place), f"there is already a kernel named '{name}', at {where}")
    if not by_name:
        raise Mistake(
            f"{folder} has no kernels: no Python file there uses @kernel or @shader. `xrun init` writes an example."
        )
    return list(by_name.values())


def cases_of(declaration: Declaration, folder: Path, seed: int) -> Iterator[Case | Sweep]:
    name = declaration.cases.__name__
    rng = np.random.default_rng([seed, *hashlib.sha256(name.encode()).digest()[:8]])
    with users_code(folder, declaration.place):
        cases = declaration.cases(rng)
        if isinstance(cases, Case | Sweep):
            cases = [cases]
        if not isinstance(cases, Iterable):
            raise Mistake(f"{name} must yield its cases")
        for case in cases:
            if not isinstance(case, Case | Sweep):
                raise Mistake(f"{name} yielded a {type(case).__name__}, not a Case")
            yield case


def write_cases(
    session: Session, file: IO[bytes], callee: Callee, cases: Iterable[Case | Sweep], records: dict[str, ArrayCase]
) -> None:
    """Write the inputs of one description's cases to `file`, and add the cases to `records`."""
    for case in cases:
        session.check()
        try:
            record = write_case(file, session.spool, callee, case)
            if records.setdefault(record.name, record) is not record:
                raise Mistake(f"there is already a case named {record.name}")
            if len(records) > MAX_CASES:
                raise Mistake(f"a suite may have at most {MAX_CASES:,} cases")
        except Mistake as mistake:
            raise mistake_at(place_of(*case.place), mistake) from None
    if not callee.calls:
        raise mistake_at(callee.place, f"{callee.name} yields no cases")
