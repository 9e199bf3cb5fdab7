"""Finds out which targets would get to each of the project's files and `#if` branches.

A condition often tests a macro that the project derives from others, so its text does not tell. Instead, each file is
reduced to its directives, and the real preprocessor reads those once for each known target, with that target's macros.
That needs neither the target's compiler nor its headers.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import basename, commonprefix, dirname, join, normpath

from xrun.coverage.observations import Unit
from xrun.coverage.outline import ALTERNATIVES, OPENING
from xrun.coverage.project import COMPILED_SUFFIXES, ProjectFile
from xrun.coverage.targets import KnownTarget, known_targets, macros_of_c_library, suggested_by
from xrun.machines.base import Command
from xrun.platforms.arch import ARCHS
from xrun.platforms.languages import CXX, language_of
from xrun.record.coverage import Reach
from xrun.record.model import grouped
from xrun.session import Session
from xrun.toolchains.setup import CellSetup

Place = tuple[str, int | None]
"""A file's name with the index of one of its branches, or with None for the file as a whole."""

_KEPT = (*OPENING, *ALTERNATIVES, "endif", "define", "undef")
_MARK = re.compile(r"@ (\d+) (\d*)")
_RESERVED_NAME = re.compile(r"(?<![\w/.])_\w+")
_ASKS_FOR_TOOLS = re.compile(r"\b(__has_include|__GNUC_PREREQ|__GLIBC_PREREQ)\s*\([^()]*\)")
"""Matches the questions that any target's own compiler and headers are taken to answer with yes."""
_END_OF_BUILT = "xrun_end_of_built_units"
_MOST_UNITS_FOR_A_FILE = 4


@dataclass(frozen=True)
class Advisor:
    reached_by: Mapping[Place, set[KnownTarget]]
    present: Collection[KnownTarget]
    """The targets that stand for the run's cells."""

    def reach(self, place: Place | None, names: str, conditions: str = "") -> Reach:
        """Say which targets get to a place.

        Where the preprocessor shows no difference, the words in `names` decide. `conditions` are those around it.
        """
        reached_by = self.reached_by.get(place, set()) if place else set()
        reaching = [target for target in known_targets() if target in reached_by]
        if reaching and reached_by.isdisjoint(self.present):
            plainest = [own[0] for own in grouped(reaching, lambda target: target.arch).values()]
            plainest = [target for target in plainest if not target.flags] or plainest
            return Reach(targets=[target.name for target in plainest], is_specific=True)
        # A cell's target gets there already. Code for most targets, such as all 64-bit ones, counts as ordinary code.
        if reaching and 2 * len(reaching) <= len(known_targets()):
            return Reach(is_specific=True)
        if not suggested_by(names):
            return Reach()
        # The preprocessor has had its say on the compilers' own macros, so these suggest nothing more. And no target
        # helps with code for another compiler or system, as under _MSC_VER.
        named = suggested_by(_RESERVED_NAME.sub("", names))
        foreign = set(_RESERVED_NAME.findall(conditions)).difference(*(each.macros for each in known_targets()))
        if (
            not named
            or (foreign and not reaching)
            or any(named.macros.items() <= target.macros.items() for target in self.present)
        ):
            return Reach(is_specific=True, by_name=True)
        return Reach(targets=[named.name], is_specific=True, by_name=True)


def reached_places(
    session: Session, setup: CellSetup, files: Mapping[str, ProjectFile], units: Mapping[Unit, set[str]]
) -> dict[Place, set[KnownTarget]]:
    """`setup` is any cell's, for its preprocessor. `units` has what the builds compiled, with the files of each."""
    names, machine, toolchain = list(files), setup.builder, setup.toolchain
    includes = _Includes(files)
    sketches = {f"{number}.h": "\n".join(includes.sketch(name)) for number, name in enumerate(names)}
    built, unbuilt = _units_to_read(files, units, includes.included)
    body = [*_lines_for(built, includes), _END_OF_BUILT, *_lines_for(unbuilt, includes)]
    defined = set(re.findall(r"(?m)^#define (\w+)", "\n".join([*sketches.values(), *body])))
    # One file reads all the units in turn, and forgets the macros of each before the next.
    forget = [f"#undef {name}" for name in sorted(defined)]
    written = {**sketches, "units.c": "\n".join([*body, ""])}
    for number, target in enumerate(known_targets()):
        macros = {**macros_of_c_library(ARCHS[target.arch]), **target.macros}
        lines = [*forget, *(f"#define {name} {value}" for name, value in macros.items()), ""]
        written[f"target-{number}/start.h"] = "\n".join(lines)
    folder = machine.work / session.unique("reach")
    machine.put(folder, {name: text.encode(errors="replace") for name, text in written.items()})
    # An error in a condition, such as a macro from a system header that is missing, only makes it false.
    options = ["-E", "-P", "-undef", "-nostdinc", "-w", *toolchain.family.all_errors]

    def marks_of(number: int) -> tuple[set[tuple[str, str]], set[tuple[str, str]]]:
        command = Command([*toolchain.cc, *options, f"-Itarget-{number}", "units.c"], folder, toolchain.env, 120)
        built, _, unbuilt = machine.run(command, limit=1 << 28).stdout.text.partition(_END_OF_BUILT)
        return set(_MARK.findall(built)), set(_MARK.findall(unbuilt))

    reached: dict[Place, set[KnownTarget]] = defaultdict(set)
    marks = session.map(marks_of, range(len(known_targets())))
    # For a file that the builds' own units can lead to, it does not matter what another unit would make of it.
    in_builds = {file for from_built, _ in marks for file, _ in from_built}
    for target, (from_built, from_unbuilt) in zip(known_targets(), marks, strict=True):
        for file, branch in from_built | {mark for mark in from_unbuilt if mark[0] not in in_builds}:
            reached[names[int(file)], int(branch) if branch else None].add(target)
    machine.remove(folder)
    return reached


class _Includes:
    """Follows `#include` within the project, without knowing the builds' search paths."""

    def __init__(self, files: Mapping[str, ProjectFile]) -> None:
        self._files, self._by_name = files, grouped(files, basename)
        self.numbers = {name: number for number, name in enumerate(files)}
        self.included: set[str] = set()

    def sketch(self, name: str) -> Iterator[str]:
        """Yield a file's directives, with a mark at its start and at the start of each branch."""
        number = self.numbers[name]
        # The guard stays for `#pragma once`. In any other file it only ends a circle of includes.
        yield from (f"#ifndef XRUN_ONCE_{number}", f"#define XRUN_ONCE_{number}", f"@ {number} .")
        directives = self._files[name].outline.directives
        for directive in directives:
            if directive.name in _KEPT:
                yield f"#{directive.name} {_ASKS_FOR_TOOLS.sub('1', directive.text)}"
            elif directive.name == "include" and (found := self._find(name, directive.text)):
                self.included.add(found)
                yield f'#include "{self.numbers[found]}.h"'
            if directive.branch is not None:
                yield f"@ {number} {directive.branch}"
        if not any((each.name, each.text) == ("pragma", "once") for each in directives):
            yield f"#undef XRUN_ONCE_{number}"
        yield "#endif\n"

    def _find(self, includer: str, text: str) -> str:
        path = text[1:-1]
        if (beside := normpath(join(dirname(includer), path))) in self._files and text.startswith('"'):
            return beside
        ending = "/" + "/".join(part for part in PurePosixPath(path).parts if part != "..")
        fitting = [name for name in self._by_name.get(basename(path), ()) if f"/{name}".endswith(ending)]
        return max(fitting, key=lambda name: len(commonprefix([name, includer])), default="")


def _units_to_read(
    files: Mapping[str, ProjectFile], units: Mapping[Unit, set[str]], included: Collection[str]
) -> tuple[list[Unit], list[Unit]]:
    """Return a few of the builds' units for each file, and a made-up unit for each file that no unit can lead to."""
    times_read, built = dict.fromkeys(files, 0), []
    for unit, read in sorted(units.items(), key=lambda item: (item[0].files, item[0].options)):
        if any(times_read[name] < _MOST_UNITS_FOR_A_FILE for name in read):
            times_read |= {name: times_read[name] + 1 for name in read}
            built.append(unit)
    unread = (name for name, times in times_read.items() if not times)
    starts = (name for name in unread if name.endswith(COMPILED_SUFFIXES) or name not in included)
    return built, [Unit((name,), language_of(name) == CXX, ()) for name in starts]


def _lines_for(units: list[Unit], includes: _Includes) -> Iterator[str]:
    for unit in units:
        yield "#include <start.h>"
        yield from ("#define __cplusplus 201703L", "#define true 1") if unit.is_cxx else ()
        yield from unit.options
        yield from (f'#include "{includes.numbers[name]}.h"' for name in unit.files)
