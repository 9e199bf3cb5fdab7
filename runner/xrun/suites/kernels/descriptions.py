"""Checks the options of a `@kernel`."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from xrun.api import Declaration, Source
from xrun.arch import FEATURES
from xrun.compare.types import type_of
from xrun.errors import Mistake, did_you_mean
from xrun.languages import CXX, FORTRAN, LANGUAGES, Language, language_of
from xrun.matrix.fields import arch_name, listed, split_words
from xrun.suites.arrays.model import mistake_at, place_of
from xrun.suites.kernels.model import Kernel, Recipe, SourceFile


def paths_named(declaration: Declaration) -> list[Path]:
    """Return the folders that a kernel is built from, except include folders that are given by an absolute path."""
    folder, options = Path(declaration.place[0]).parent, declaration.options
    files = [each.path if isinstance(each, Source) else each for each in listed(options["sources"])]
    files += [name for name in listed(options["header"]) if isinstance(name, str) and (folder / name).is_file()]
    found = [(folder / name).resolve().parent for name in files if isinstance(name, str | Path)]
    include_dirs = [name for name in listed(options["include_dirs"]) if isinstance(name, str | Path)]
    found += [(folder / name).resolve() for name in include_dirs if not os.path.isabs(name)]
    return [path for path in (folder, *found) if path.is_dir()]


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
            suggestion = f" {hint}" if hint.startswith("Did") else ""
            raise Mistake(f"there is no {kind} {path} beside this file.{suggestion}")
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


def _language(chosen: str | None, headers: tuple[str, ...], sources: list[SourceFile]) -> Language | None:
    """Work out the language of the headers, or None if only a compiler can tell.

    A `.h` file may be in any language, so it is taken to be in that of the sources, if they all have the same.
    """
    if chosen is not None:
        by_name = {language.name: language for language in LANGUAGES if language.header_suffixes}
        if str(chosen).lower() not in by_name:
            raise Mistake(f"`language` is {' or '.join(map(json.dumps, by_name))}, not {chosen!r}")
        return by_name[chosen.lower()]
    if any(header.endswith(CXX.header_suffixes) or "." not in header for header in headers):
        return CXX
    of_sources = {language_of(source.path) for source in sources} - {FORTRAN}
    return of_sources.pop() if len(of_sources) == 1 else None
