"""Checks the options of a `@kernel`."""

import inspect
import json
from dataclasses import replace

from xrun.api import Declaration, Source, kernel
from xrun.build.tree import Tree
from xrun.compare.types import type_of
from xrun.errors import Mistake, did_you_mean
from xrun.matrix.fields import arch_name, listed, split_words
from xrun.platforms.arch import FEATURES
from xrun.platforms.languages import CXX, FORTRAN, LANGUAGES, Language, language_of
from xrun.suites.arrays.model import Callee
from xrun.suites.arrays.options import Options, texts
from xrun.suites.kernels.model import Kernel, Recipe, SourceFile


def checked(declaration: Declaration, tree: Tree) -> Kernel:
    options = Options(declaration, tree)
    with options.checking():
        return _checked(options)


def reference_of_shader(declaration: Declaration, tree: Tree, shader: Callee) -> Kernel:
    """The C function that a shader's `reference` names, as a kernel that has the shader's cases."""
    given = declaration.options
    defaults = {name: each.default for name, each in inspect.signature(kernel).parameters.items()}
    shared = {name: given[name] for name in ("reference", "sources", "header", "defines", "include_dirs")}
    options = defaults | shared | {"function": given["reference"]}
    return replace(checked(replace(declaration, options=options), tree), calls=shader.calls, uses=shader.uses)


def _checked(options: Options) -> Kernel:
    name = options.name
    sources = []
    for source in listed(options["sources"]):
        given = source if isinstance(source, Source) else Source(texts(source, "sources")[0])
        archs = tuple(map(arch_name, texts(given.archs, "archs")))
        sources.append(
            SourceFile(options.existing(str(given.path), "file"), texts(split_words(given.flags), "flags"), archs)
        )
    if not (headers := texts(options["header"], "header")):
        function = options["function"] or name
        raise Mistake(f'a prototype is required: name the header that declares {function}, as in header="{name}.h"')
    for feature in (needs := texts(options["needs"], "needs")):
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
        archs=tuple(map(arch_name, texts(options["archs"], "archs"))),
        needs=needs,
        recipe=Recipe(
            sources=tuple(sources),
            headers=headers,
            include_dirs=options.include_dirs(),
            flags=(
                *(f"-D{macro}" for macro in options.defines()),
                *texts(split_words(options["flags"]), "flags"),
            ),
            language=_language(options["language"], headers, sources),
        ),
        place=options.place,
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
