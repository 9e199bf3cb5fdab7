"""`xrun init --header`: drafts a kernel description for each function of a header, for the user to finish."""

import json
import keyword
import os
import re
from pathlib import Path
from textwrap import wrap

from xrun.cli.init.declarations import Function, Parameter, functions_in
from xrun.cli.init.proposal import Proposal
from xrun.cli.init.reading import files_under, text_of
from xrun.errors import Mistake
from xrun.phrases import plural, some_of
from xrun.platforms.languages import SOURCE_SUFFIXES

_FOLDER = "kernels"
_IS_A_SIZE = re.compile(r"(?i)[mnk]|ld\w|n_?\w+|.*(len|length|size|count|num|rows|cols|width|height|dim|order)s?")
_TAKEN_NAMES = {"np", "kernel", "Case", "InOut", "Out"}


def draft_kernels(top: Path, header: Path) -> tuple[Proposal, dict[str, str]]:
    """Return the suite, and the file of descriptions by its path."""
    if not header.is_file():
        raise Mistake(f"--header: there is no file {header}")
    files, text = files_under(top), text_of(header)
    names = {Path(name).name for name in re.findall(r'#\s*include\s*["<]([^">]+)', text)}
    included = "\n".join(text_of(path) for path in files if path.name in names)
    functions = functions_in(text, included)
    drafted = [each for each in functions if not _obstacle(each)]
    if not drafted:
        why = (
            f"{functions[0].name} {_obstacle(functions[0])}" if functions else "it declares no function outside macros"
        )
        raise Mistake(f"there is nothing to draft for {header}: {why}. Write a small C wrapper, and name its header.")
    sources = {path: text_of(path) for path in files if path.suffix in SOURCE_SUFFIXES}
    homes = {each.name: [] if each.is_defined else _defining(each, sources) for each in drafted}
    folder = top / _FOLDER
    parts = [_draft(each, header, homes[each.name], folder) for each in drafted]
    body = "\n\n\n".join(parts)
    imports = ", ".join(name for name in ("Case", "InOut", "Out", "kernel") if re.search(rf"\b{name}\(", body))
    head = (
        f'"""Drafts for {header.name}. Check each line marked TODO, and add `expect` where you know the result."""\n\n'
    )
    head += ("import numpy as np\n\n" if "np." in body else "") + f"from xrun import {imports}\n\n\n"
    others = [f"{each.name} is left out, since it {_obstacle(each)}." for each in functions if _obstacle(each)]
    tail = "".join(f"\n# {line}" for note in others for line in wrap(note, 118))
    guesses = ["the sizes and values of the arguments, and which pointers are outputs. See the lines marked TODO."]
    if homeless := [each.name for each in drafted if not each.is_defined and not homes[each.name]]:
        guesses.append(f"a library has {some_of(homeless)}. Give the suite `libs`, or `cmake` and `link`.")
    summary = f"Drafted {plural(len(drafted), 'kernel')}."
    if others:
        summary += f" Left out, for the reasons at the end of the file: {plural(len(others), 'function')}."
    proposal = Proposal(summary=summary, name="kernels", keys={"kernels": _FOLDER}, guesses=guesses)
    name = re.sub(r"\W", "_", header.stem).lstrip("_")
    return proposal, {f"{_FOLDER}/{name}_kernels.py": head + body + ("\n\n" + tail if tail else "") + "\n"}


def _obstacle(function: Function) -> str:
    """Why no kernel can be drafted for a function, or "" if one can."""
    for each in function.parameters:
        if not each.dtype or each.pointers > 1:
            return f"takes `{each.written}`, which needs a wrapper"
    returns = function.returns
    if not returns.dtype or returns.pointers:
        return f"returns `{returns.written}`, which needs a wrapper"
    if returns.dtype == "void" and not any(each.pointers and not each.is_const for each in function.parameters):
        return "has no output"
    return ""


def _defining(function: Function, sources: dict[Path, str]) -> list[Path]:
    name = function.name.rpartition("::")[2]
    definition = re.compile(rf"(?i)\b{name}\s*\([^;{{)]*\)[\w\s]*\{{|bind\s*\(\s*c\s*,\s*name\s*=\s*.{name}\b")
    return [path for path, text in sources.items() if name in text and definition.search(text)][:1]


def _draft(function: Function, header: Path, sources: list[Path], folder: Path) -> str:
    def relative(path: Path) -> str:
        return os.path.relpath(path.resolve(), folder.resolve())

    name = function.name.replace("::", "_")
    name += "_" if keyword.iskeyword(name) or name in _TAKEN_NAMES else ""
    includes = [header.parent, *(each for each in header.resolve().parents if each.name == "include")][:2]
    options: dict[str, object] = {"header": relative(header), "sources": list(map(relative, sources))}
    options["include_dirs"] = list(dict.fromkeys(map(relative, includes)))
    options["function"] = function.name if name != function.name else ""
    options["returns"] = function.returns.dtype if function.returns.dtype != "void" else ""
    arguments = ", ".join(f"{key}={json.dumps(value)}" for key, value in options.items() if value)
    lines = [*(f"# {line}" for line in wrap(function.written, 118)), f"@kernel({arguments})", f"def {name}(rng):"]
    has_arrays = any(each.pointers for each in function.parameters)
    lines.append("    for n in (1, 17, 256):" if has_arrays else "    for n in range(8):")
    lines += [
        "        args = {",
        *(f"            {_argument(each, function)}" for each in function.parameters),
        "        }",
    ]
    lines.append(f'        yield Case(f"{"n=" if has_arrays else ""}{{n}}", args)')
    return "\n".join(lines)


def _argument(parameter: Parameter, function: Function) -> str:
    """A line of the `args` mapping."""
    dtype, arrays = parameter.dtype.replace("void", "uint8"), [each for each in function.parameters if each.pointers]
    sizes = [each for each in function.parameters if _is_size(each)]
    length = "n * n" if len(sizes) > 1 else "n"
    note = "" if len(sizes) == 1 and parameter.dtype != "void" else "TODO: its type and length"
    if not parameter.pointers:
        value, note = f"np.{dtype}({_random(dtype, '')})", ""
        if arrays and "int" in dtype:
            value, note = ("n", "") if parameter in sizes else ("1", "TODO: its value")
    elif parameter.is_const:
        value = f"{_random(dtype, length)}.astype(np.{dtype})"
    elif len(sizes) == 1 and any(each.is_const for each in arrays):
        value, note = f"Out(np.{dtype}, {length})", "TODO: its length; InOut(...) if it is read too"
    else:
        value, note = (
            f"InOut({_random(dtype, length)}.astype(np.{dtype}))",
            "TODO: its length; Out(...) if it is only written",
        )
    return f'"{parameter.name}": {value},' + (f"  # {note}" if note else "")


def _is_size(parameter: Parameter) -> bool:
    is_named_so = _IS_A_SIZE.fullmatch(parameter.name) or "size_t" in parameter.written
    return not parameter.pointers and "int" in parameter.dtype and bool(is_named_so)


def _random(dtype: str, length: str) -> str:
    if "int" in dtype:
        return f"rng.integers(0, 100{', ' if length else ''}{length})"
    return f"rng.standard_normal({length})"
