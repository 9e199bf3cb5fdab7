"""Runs a suite's Python files and checks what their `@kernel`s declare."""

import inspect
import linecache
import os
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xrun.api import Declaration, Source, declared
from xrun.arch import FEATURES
from xrun.build.flags import CXX_SUFFIXES
from xrun.compare.types import type_of
from xrun.errors import Cancelled, Mistake, did_you_mean
from xrun.matrix.fields import arch_name, listed, split_words
from xrun.suites.kernels.discovery import description_files
from xrun.suites.kernels.model import Kernel, Recipe, SourceFile, mistake_at, place_of

_CXX_HEADERS = (".hh", ".hpp", ".hxx", ".h++")
_importing = threading.RLock()


@contextmanager
def users_code(folder: Path, fallback: tuple[str, int]) -> Iterator[None]:
    """Turn whatever goes wrong into a mistake at the user's own line."""
    try:
        yield
    except Cancelled:
        raise
    except (Exception, SystemExit) as error:
        frames = [(frame.filename, frame.lineno or 1) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno or 1))
        own = [
            frame
            for frame in frames
            if Path(frame[0]).is_relative_to(folder) and "site-packages" not in frame[0].removeprefix(str(folder))
        ]
        said = error.msg if isinstance(error, SyntaxError) else str(error)
        cause = said if isinstance(error, Mistake) else f"{type(error).__name__}: {said}"
        raise mistake_at(place_of(*(own[-1] if own else fallback)), cause) from None


@contextmanager
def importable(folder: Path) -> Iterator[list[Path]]:
    """The description files, able to import the helpers beside them. Nothing of that outlasts the block."""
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
                if file.startswith(f"{folder}{os.sep}") and "site-packages" not in file.removeprefix(str(folder)):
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
        # The same one comes a second time, from another module object, when one description imports another.
        imported_again = (first.place, first.options) == (each.place, each.options) and first.module != each.module
        if first is not each and not imported_again:
            where = f"{Path(first.place[0]).name}:{first.place[1]}"
            raise mistake_at(place_of(*each.place), f"there is already a kernel named '{name}', at {where}")
    if not by_name:
        raise Mistake(f"{folder} has no kernels: no Python file there uses @kernel. `xrun init` writes an example.")
    return list(by_name.values())


def paths_named(declaration: Declaration) -> list[Path]:
    """The folders that a kernel is built from, apart from those given by an absolute path."""
    folder, options = Path(declaration.place[0]).parent, declaration.options
    files = [each.path if isinstance(each, Source) else each for each in listed(options["sources"])]
    files += [name for name in listed(options["header"]) if isinstance(name, str) and (folder / name).is_file()]
    found = [(folder / name).resolve().parent for name in files if isinstance(name, str | Path)]
    named = [
        name for name in listed(options["include_dirs"]) if isinstance(name, str | Path) and not os.path.isabs(name)
    ]
    return [path for path in (folder, *found, *((folder / name).resolve() for name in named)) if path.is_dir()]


def checked(declaration: Declaration, relative: Callable[[Path], str]) -> Kernel:
    place = place_of(*declaration.place)
    try:
        return _checked(declaration, relative, place)
    except (Mistake, ValueError, TypeError) as error:
        raise mistake_at(place, error) from None


def _texts(value: Any, what: str) -> tuple[str, ...]:
    if not all(isinstance(item, str | Path) for item in listed(value)):
        raise Mistake(f"`{what}` must be a string or a list of strings, not {value!r}")
    return tuple(map(str, listed(value)))


def _checked(declaration: Declaration, relative: Callable[[Path], str], place: str) -> Kernel:
    options, folder, name = declaration.options, Path(declaration.place[0]).parent, declaration.cases.__name__
    try:
        inspect.signature(declaration.cases).bind(None)
    except TypeError:
        raise Mistake(f"a kernel takes one argument, the random generator: def {name}(rng)") from None

    def existing(path: str, kind: str) -> str:
        full = (folder / path).resolve()
        if not (full.is_dir() if kind == "folder" else full.is_file()):
            hint = did_you_mean(full.name, os.listdir(full.parent)) if full.parent.is_dir() else ""
            raise Mistake(
                f"there is no {kind} {path} beside this file. {hint if hint.startswith('Did') else ''}".strip()
            )
        return relative(full)

    sources = []
    for source in listed(options["sources"]):
        given = source if isinstance(source, Source) else Source(_texts(source, "sources")[0])
        archs = tuple(map(arch_name, _texts(given.archs, "archs")))
        sources.append(SourceFile(existing(str(given.path), "file"), _texts(split_words(given.flags), "flags"), archs))
    if not (headers := _texts(options["header"], "header")):
        raise Mistake(f'a prototype is required: name the header that declares {name}, as in header="{name}.h"')
    defines = options["defines"]
    if isinstance(defines, Mapping):
        defines = [
            macro if value is None else f"{macro}={int(value) if isinstance(value, bool) else value}"
            for macro, value in defines.items()
        ]
    includes = [
        path if os.path.isabs(path) else existing(path, "folder")
        for path in _texts(options["include_dirs"], "include_dirs")
    ]
    for feature in (needs := _texts(options["needs"], "needs")):
        if feature not in FEATURES:
            raise Mistake(f"unknown CPU feature '{feature}'. {did_you_mean(feature, FEATURES)}")
    for option in ("function", "reference", "path"):
        if not isinstance(options[option], str | None):
            raise Mistake(f"`{option}` must be the name of a C function, as a string")
    align, padding = options["align"], options["padding"]
    if not isinstance(align, int) or not 0 < align <= 65536 or align & (align - 1):
        raise Mistake(f"`align` must be a power of two up to 65536, not {align!r}")
    if not isinstance(padding, int) or not 0 <= padding <= 1 << 20:
        raise Mistake(f"`padding` must be a number of bytes up to 1 MiB, not {padding!r}")
    return Kernel(
        name=name,
        function=options["function"] or name,
        reference=options["reference"],
        path=options["path"],
        returns=None if options["returns"] is None else type_of(options["returns"]).name,
        align=align,
        padding=padding,
        archs=tuple(map(arch_name, _texts(options["archs"], "archs"))),
        needs=needs,
        recipe=Recipe(
            sources=tuple(sources),
            headers=headers,
            include_dirs=tuple(dict.fromkeys([relative(folder), *includes])),
            flags=(
                *(f"-D{macro}" for macro in _texts(defines, "defines")),
                *_texts(split_words(options["flags"]), "flags"),
            ),
            language=_language(options["language"], headers, sources),
        ),
        place=place,
    )


def _language(chosen: str | None, headers: tuple[str, ...], sources: list[SourceFile]) -> str:
    """The language of the header; empty if it may be either."""
    if chosen is not None:
        if str(chosen).lower() not in ("c", "c++"):
            raise Mistake(f'`language` is "c" or "c++", not {chosen!r}')
        return chosen.lower()
    kinds = {source.path.endswith(CXX_SUFFIXES) for source in sources}
    if any(header.endswith(_CXX_HEADERS) or "." not in header for header in headers) or kinds == {True}:
        return "c++"
    return "c" if kinds == {False} else ""
