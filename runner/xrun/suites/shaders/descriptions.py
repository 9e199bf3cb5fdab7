"""Checks the options of a `@shader`."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from xrun.api import Declaration
from xrun.build.tree import Tree
from xrun.errors import Mistake, did_you_mean
from xrun.matrix.fields import split_words
from xrun.matrix.target_keys import SHADER_COMPILERS
from xrun.suites.arrays.model import mistake_at
from xrun.suites.arrays.options import Options, texts
from xrun.suites.shaders.model import LANGUAGE_OF, Recipe, Shader


def checked_shader(declaration: Declaration, tree: Tree) -> Shader:
    options = Options(declaration, tree)
    with options.checking():
        name = options["file"]
        if not isinstance(name, str | Path) or PurePosixPath(name).suffix.lower() not in LANGUAGE_OF:
            raise Mistake(f"a shader is a file that ends in one of {', '.join(LANGUAGE_OF)}, not {name!r}")
        if not isinstance(entry := options["entry"], str) or not re.fullmatch(r"[\w.:]+", entry):
            raise Mistake(f"`entry` must be the name of a function, not {entry!r}")
        if not options["reference"] and (options["sources"] or options["header"]):
            raise Mistake("`sources` and `header` are those of a C function, which `reference` must name")
        file, language = options.existing(str(name), "file"), LANGUAGE_OF[PurePosixPath(name).suffix.lower()]
        if language == "spirv" and (options["defines"] or options["flags"]):
            raise Mistake(f"{name} is compiled already, so `defines` and `flags` would change nothing")
        recipe = Recipe(
            file=file,
            entry=entry,
            defines=options.defines(),
            include_dirs=options.include_dirs(),
            flags=_flags(options["flags"]),
            constants=_constants(options["constants"] or {}),
        )
        return Shader(name=options.name, place=options.place, recipe=recipe, raw=texts(options["raw"], "raw"))


def check_cases(shader: Shader) -> None:
    """Check what can be told from the shader's cases alone, once they are written."""
    if any(kind == "const" for shape in shader.calls for kind, _ in shape):
        raise mistake_at(shader.place, "a shader cannot take a Const. Use a number, `defines` or `constants`.")
    arrays = [use.argument for (_, kind, _), use in shader.uses.items() if kind == "array"]
    for name in shader.raw:
        if name not in arrays:
            raise mistake_at(shader.place, f"`raw` names '{name}', which is not an array. {did_you_mean(name, arrays)}")


def _flags(given: Any) -> tuple[tuple[str, str], ...]:
    by_compiler = given if isinstance(given, Mapping) else dict.fromkeys(SHADER_COMPILERS, given)
    for name in by_compiler:
        if name not in SHADER_COMPILERS:
            raise Mistake(f"`flags` names the compiler '{name}'. {did_you_mean(str(name), SHADER_COMPILERS)}")
    return tuple((name, flag) for name, flags in by_compiler.items() for flag in texts(split_words(flags), "flags"))


def _constants(given: Any) -> tuple[tuple[str | int, bool | int | float], ...]:
    if isinstance(given, Mapping):
        pairs = tuple((name, value.item() if isinstance(value, np.generic) else value) for name, value in given.items())
        if all(isinstance(name, str | int) and isinstance(value, int | float) for name, value in pairs):
            return pairs
    raise Mistake(f'`constants` maps names or numbers to numbers, as in constants={{"TILE": 16}}, not {given!r}')
