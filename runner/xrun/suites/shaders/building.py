"""Compiles shaders for a cell: first as they are written, and then into the modules that run."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from xrun.build.steps import Build, Made, Step, install
from xrun.cache import digest, key
from xrun.errors import Mistake, Unavailable, Unbuilt, XrunError
from xrun.session import Session
from xrun.suites.shaders.compilers import Compilation
from xrun.suites.shaders.constants import constant_values
from xrun.suites.shaders.interface import Interface, has_shared_bindings, interface_of
from xrun.suites.shaders.spirv import Module
from xrun.toolchains.setup import CellSetup


@dataclass(frozen=True)
class Compiled:
    compilation: Compilation
    written: Module
    """The unoptimised module, which has all that the source declares."""
    interface: Interface
    module: Module
    """The module that runs."""
    path: PurePosixPath
    """Where that lies on the runner."""


def compile_shaders(
    session: Session, setup: CellSetup, build: Build, compilations: Sequence[Compilation], *, watch: bool
) -> list[Compiled | XrunError]:
    """With `watch`, the modules tell if the driver cuts their loops short."""

    def make(scripts: dict[int, list[str]]) -> dict[int, tuple[Made, Module]]:
        """Run scripts, and return the modules of those that succeed."""
        steps = [_step(build, chosen[index], lines, watch=watch) for index, lines in scripts.items()]
        modules = {}
        for index, made in zip(scripts, build.make(steps), strict=True):
            if isinstance(made, Unbuilt):
                results[index] = _error_to_report(made)
            else:
                modules[index] = made, session.once_for(made.fingerprint, _module, setup, made)
        return modules

    results: dict[int, Compiled | XrunError] = {}
    chosen = dict(enumerate(compilations))
    first = make({index: each.unoptimised() for index, each in chosen.items()})
    again = {
        index: replace(chosen[index], by_register_class=True)
        for index, (_, module) in first.items()
        if _needs_shifts(chosen[index], module)
    }
    chosen |= again
    first |= make({index: each.unoptimised() for index, each in again.items()})
    interfaces, scripts = {}, {}
    for index, (made, module) in first.items():
        each = chosen[index]
        try:
            module = module.specialised(constant_values(each.recipe, module))
            types, has_aliases = each.sources.buffer_types, not each.is_hlsl_by_glslang
            interfaces[index] = interface_of(module, each.recipe.entry, types, has_aliases=has_aliases)
            scripts[index] = [f"IN={shlex.quote(str(made.path))}", *each.finished(module, watch=watch)]
        except Mistake as mistake:
            results.setdefault(index, Mistake(f"{each.recipe.file}: {mistake}"))
    final = make({index: lines for index, lines in scripts.items() if index not in results})
    paths = install(session, setup, [made for made, _ in final.values()])
    for (index, (_, module)), path in zip(final.items(), paths, strict=True):
        results[index] = Compiled(chosen[index], first[index][1], interfaces[index], module, path)
    return [results[index] for index in chosen]


def _needs_shifts(compilation: Compilation, module: Module) -> bool:
    """Whether HLSL's registers collide although the text did not show it, as when macros name them."""
    recipe = compilation.recipe
    is_hlsl = recipe.language in ("hlsl", "slang") and recipe.entry in module.entry_points()
    return is_hlsl and not compilation.by_register_class and has_shared_bindings(module, recipe.entry)


def _error_to_report(failure: Unbuilt) -> XrunError:
    if re.match(r"error: (line )?\d+: Invalid (opcode|[\w ]+ operand): \d", str(failure)):
        return Unavailable(f"SPIRV-Tools cannot read the shader ({failure}). Put a newer release of them on PATH.")
    if place := re.search(rf"{re.escape(str(failure))}\n +--> (\S+)", failure.log):  # Slang gives it on the next line
        return Unbuilt(f"{place[1]}: {failure}", failure.log)
    return failure


def _step(build: Build, compilation: Compilation, lines: list[str], *, watch: bool) -> Step:
    writes: dict[str, bytes] = {}

    def folder_with(files: Mapping[str, bytes]) -> str:
        folder = f"files-{key([(name, digest(text)) for name, text in files.items()])[:16]}"
        writes.update({f"{folder}/{name}": text for name, text in files.items()})
        return shlex.quote(str(build.folder / folder))

    scripts = folder_with({path.name: path.read_bytes() for path in compilation.awk_scripts(watch=watch)})
    start = [f'OUT="$2" TREE="$PWD" AWK={scripts}']  # `Build` adds `-o FILE` to the command
    if compilation.copies:
        start.append(f"cd {folder_with(compilation.copies)}")
    return Step(("sh", "-ec", "\n".join([*start, *lines]), "sh"), writes=writes, is_c_compiler=False)


def _module(setup: CellSetup, made: Made) -> Module:
    if (text := setup.builder.read(PurePosixPath(f"{made.path}.txt"))) is None:
        raise Unavailable(f"{made.path}.txt has gone from the cache during the run")
    return Module(text.decode(errors="replace"))
