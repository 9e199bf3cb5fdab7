"""Compiles shaders for a cell: first as they are written, and then into the modules that run."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from xrun.build.steps import Build, Made, Step, install
from xrun.cache import digest, key
from xrun.errors import Mistake, Unavailable, Unbuilt, XrunError
from xrun.session import Session
from xrun.suites.shaders.compilers import Compilation
from xrun.suites.shaders.interface import Interface, has_shared_bindings, interface_of
from xrun.suites.shaders.spirv import Module
from xrun.toolchains.setup import CellSetup

WATCH_LOOPS = Path(__file__).with_name("watch_loops.awk")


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
        steps = [_step(build, lines, chosen[index].copies, writes) for index, lines in scripts.items()]
        modules = {}
        for index, made in zip(scripts, build.make(steps), strict=True):
            if isinstance(made, Unbuilt):
                results[index] = _blamed(made)
            else:
                modules[index] = made, session.once_for(made.fingerprint, _module, setup, made)
        return modules

    results: dict[int, Compiled | XrunError] = {}
    watch_script, writes = build.generated("watch_loops", ".awk", WATCH_LOOPS.read_bytes())
    chosen = dict(enumerate(compilations))
    first = make({index: each.unoptimised() for index, each in chosen.items()})
    again = {
        index: replace(chosen[index], by_register_class=True)
        for index, (_, module) in first.items()
        if chosen[index].is_hlsl_by_glslang and has_shared_bindings(module, chosen[index].recipe.entry)
    }
    chosen |= again
    first |= make({index: each.unoptimised() for index, each in again.items()})
    interfaces, scripts = {}, {}
    for index, (made, module) in first.items():
        each = chosen[index]
        try:
            interfaces[index] = interface_of(module, each.recipe.entry, has_aliases=not each.is_hlsl_by_glslang)
            finishing = each.finished(module, shlex.quote(watch_script) if watch else "")
            scripts[index] = [f"IN={shlex.quote(str(made.path))}", *finishing]
        except Mistake as mistake:
            results.setdefault(index, Mistake(f"{each.recipe.file}: {mistake}"))
    final = make({index: lines for index, lines in scripts.items() if index not in results})
    paths = install(session, setup, [made for made, _ in final.values()])
    for (index, (_, module)), path in zip(final.items(), paths, strict=True):
        results[index] = Compiled(chosen[index], first[index][1], interfaces[index], module, path)
    return [results[index] for index in chosen]


def _blamed(failure: Unbuilt) -> XrunError:
    if re.match(r"error: (line )?\d+: Invalid (opcode|[\w ]+ operand): \d", str(failure)):
        return Unavailable(f"SPIRV-Tools cannot read the shader ({failure}). Put a newer release of them on PATH.")
    if place := re.search(rf"{re.escape(str(failure))}\n +--> (\S+)", failure.log):  # Slang gives it on the next line
        return Unbuilt(f"{place[1]}: {failure}", failure.log)
    return failure


def _step(build: Build, lines: list[str], copies: Mapping[str, bytes], writes: Mapping[str, bytes]) -> Step:
    if copies:
        folder = f"copies-{key([(name, digest(text)) for name, text in copies.items()])[:16]}"
        lines = [f"cd {shlex.quote(str(build.folder / folder))}", *lines]
        writes = {**writes, **{f"{folder}/{name}": text for name, text in copies.items()}}
    # `Build` adds `-o FILE` to the command.
    return Step(("sh", "-ec", "\n".join(['OUT="$2"', *lines]), "sh"), writes=writes, is_c_compiler=False)


def _module(setup: CellSetup, made: Made) -> Module:
    if (text := setup.builder.read(PurePosixPath(f"{made.path}.txt"))) is None:
        raise Unavailable(f"{made.path}.txt has gone from the cache during the run")
    return Module(text.decode(errors="replace"))
