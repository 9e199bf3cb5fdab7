"""Bisects whatever the matrix sets differently for the failing and a passing cell: flags, variables and tools."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from xrun.explain.inquiry import CannotTry, Evidence, Inquiry, Pair, Weight
from xrun.explain.narrowing import smallest_subset
from xrun.explain.passes import unoptimised
from xrun.explain.steadiness import THREAD_COUNTS
from xrun.explain.trials import BY_CHANCE
from xrun.matrix.cells import Cell, suite_in
from xrun.matrix.sections import FLAG_KEYS, Flagged
from xrun.platforms.compilers import family_of, other_than, packaged
from xrun.toolchains import host

_SECTIONS = ("target", "profile", "own_suite")
_TAKES_ARGUMENT = re.compile(r"-[DUILBlx]|-include|-imacros|-isystem|-iquote|--param|-mllvm|-X\w+|-target")
_NOT_BUILD_SETTINGS = {*Flagged.model_fields, "tolerance", "timeout", "memory", "overrides", "run", "compare", "check"}
_OPTIMISES = re.compile(r"-O|-f(?!(un)?signed-char|short-|pack-struct|openmp|default-)")


@dataclass(frozen=True)
class Difference:
    cause: str
    phrase: str
    """How the passing cell has it, such as "without -DFAST"."""
    undo: Callable[[Cell], Cell]
    flag: str = ""


def _resolved(q: Inquiry, cell: Cell) -> Cell:
    return replace(cell, own_suite=suite_in(cell, q.plan.suite))


def _sections(cell: Cell) -> list[Flagged]:
    return [getattr(cell, name) for name in _SECTIONS]


def _updated(cell: Cell, key: str, change: Callable[[Any], object], sections: tuple[str, ...] = _SECTIONS) -> Cell:
    """The cell with a key changed in these sections."""
    old = {name: getattr(cell, name) for name in sections}
    return replace(
        cell, **{name: each.model_copy(update={key: change(getattr(each, key))}) for name, each in old.items()}
    )


def _options(flags: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Group each option with its argument, if that is a separate word."""
    words = iter(flags)
    return [(word, next(words, "")) if _TAKES_ARGUMENT.fullmatch(word) else (word,) for word in words]


def _flag_differences(ours: Cell, theirs: Cell) -> Iterator[Difference]:
    def dropping(key: str, is_dropped: Callable[[tuple[str, ...]], bool]) -> Callable[[Cell], Cell]:
        def kept(flags: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(word for option in _options(flags) if not is_dropped(option) for word in option)

        return lambda cell: _updated(cell, key, kept)

    def adding(key: str, option: tuple[str, ...]) -> Callable[[Cell], Cell]:
        return lambda cell: _updated(cell, key, lambda flags: (*flags, *option), ("own_suite",))

    for key in FLAG_KEYS:
        a, b = ([each for part in _sections(cell) for each in _options(getattr(part, key))] for cell in (ours, theirs))
        levels = [next((each[0] for each in reversed(side) if each[0].startswith("-O")), "-O0") for side in (a, b)]
        if levels[0] != levels[1]:
            yield Difference(
                "build-flag", f"with {levels[1]} in place of {levels[0]}", adding(key, (levels[1],)), levels[1]
            )
        for option in dict.fromkeys(each for each in a if each not in b and not each[0].startswith("-O")):
            yield Difference("build-flag", f"without {' '.join(option)}", dropping(key, option.__eq__), option[0])
        for option in dict.fromkeys(each for each in b if each not in a and not each[0].startswith("-O")):
            if ours.arch is theirs.arch or not option[0].startswith("-m"):
                yield Difference("build-flag", f"with {' '.join(option)}", adding(key, option), option[0])


def _variable_differences(ours: Cell, theirs: Cell) -> Iterator[Difference]:
    def taking_theirs(name: str) -> Callable[[Cell], Cell]:
        def undo(cell: Cell) -> Cell:
            cell = _updated(cell, "env", lambda env: {key: value for key, value in env.items() if key != name})
            cell = _updated(cell, "pass_env", lambda names: tuple(each for each in names if each != name))
            return _updated(cell, "env", lambda env: env | {name: b[name]}, ("own_suite",)) if name in b else cell

        return undo

    a, b = ours.env(ours.own_suite), theirs.env(theirs.own_suite)
    for name in sorted(name for name in a.keys() | b.keys() if a.get(name) != b.get(name)):
        shown = f"{name} as it is there" if name in theirs.passed else f"{name}={b.get(name)}"
        phrase = f"with {shown}" if name in b else f"without the variable {name}"
        yield Difference("thread-count" if name in THREAD_COUNTS else "environment", phrase, taking_theirs(name))


def _other_differences(ours: Cell, theirs: Cell) -> Iterator[Difference]:
    def taking_theirs(section: str, *keys: str) -> Iterator[Callable[[Cell], Cell]]:
        values = {key: getattr(getattr(theirs, section), key) for key in keys}
        if any(getattr(getattr(ours, section), key) != value for key, value in values.items()):
            yield lambda cell: replace(cell, **{section: getattr(cell, section).model_copy(update=values)})

    compiler, image = " ".join(theirs.target.compiler), theirs.target.image or "this machine"
    if ours.arch is theirs.arch or packaged(compiler):
        for undo in taking_theirs("target", "compiler", "cxx", "fc"):
            yield Difference("compiler", f"with {compiler} in place of {' '.join(ours.target.compiler)}", undo)
    for undo in taking_theirs("target", "libc"):
        yield Difference("compiler", f"with {theirs.target.libc} in place of {ours.target.libc}", undo)
    if not ours.is_remote and not theirs.is_remote:
        for undo in taking_theirs("target", "image", "backend"):
            yield Difference("compiler", f"with the tools and libraries of {image}", undo)
    for key in ("linkage", *(["sysroot"] if ours.arch is theirs.arch else [])):
        for undo in taking_theirs("target", key):
            yield Difference("build-flag", f"with the passing cell's `{key}`", undo)
    for key in sorted(type(_sections(ours)[-1]).model_fields.keys() - _NOT_BUILD_SETTINGS):
        for undo in taking_theirs("own_suite", key):
            yield Difference("build-flag", f"with the passing cell's `{key}`", undo)


def _differences(q: Inquiry) -> tuple[Cell, list[Difference]]:
    """The passing cell that is most like the failing one, and what sets them apart."""
    nearest = q.passing_cells[0] if q.passing_cells else q.good_cell
    if nearest is None:
        return q.cell, []
    ours, theirs = _resolved(q, q.cell), _resolved(q, nearest)
    finders = (_flag_differences, _variable_differences, _other_differences)
    return nearest, [each for find in finders for each in find(ours, theirs)]


def cells_differ(q: Inquiry) -> bool:
    return bool(_differences(q)[1])


def bisect_differences(q: Inquiry) -> Evidence:
    """Find the fewest of the passing cell's settings that make the failing cell pass."""
    nearest, differences = _differences(q)

    def hybrid(undone: list[Difference]) -> Cell:
        cell = _resolved(q, q.cell)
        for difference in (each for each in differences if each in undone):
            cell = difference.undo(cell)
        return cell

    def is_cured(undone: list[Difference]) -> bool:
        rerun = q.attempt(hybrid(undone))
        return rerun is not None and q.passes(rerun)

    if not q.passes(q.run(hybrid(differences))):
        return Evidence(Weight.RULED_OUT, f"with all the settings of {nearest.name}, it still fails")
    needed = smallest_subset(differences, is_cured)
    cured, phrase = q.run(hybrid(needed)), " and ".join(each.phrase for each in needed)
    if q.is_unchanged(cured, q.baseline):
        return BY_CHANCE
    if len(needed) == 1 and needed[0].flag.startswith("-O"):
        return unoptimised(q, needed[0].flag)
    is_vague = all(each.cause == "compiler" or _OPTIMISES.match(each.flag) for each in needed)
    pair = Pair(
        q.cell, cured.cell, phrase, needs_optimiser=bool(q.facts.optimised) and any(each.flag for each in needed)
    )
    detail = f"{phrase}, as in {nearest.name}, {q.symptom_gone}"
    only_added = all(each.phrase == f"with {each.flag}" for each in needed)
    cure = tuple(each.flag for each in needed) if only_added else ()
    return Evidence(Weight.CONFIRMED, detail, needed[0].cause, cure=cure, pair=pair, is_vague=is_vague)


def other_compiler(q: Inquiry) -> Evidence:
    """Build the passing cell with the other compiler. If it then fails too, the target is not what matters."""
    assert q.good
    other = other_than(family_of(q.good.facts.compiler))
    name = other.name
    cell = q.good.cell.with_target(compiler=(name,), cxx=(), fc=())
    if q.setup(q.good.cell).builder.is_local and not cell.target.tools_from and not host.on_path(q.session, cell):
        raise CannotTry(f"{name} is not installed")
    rerun = q.run(cell)
    if q.passes(rerun):
        return Evidence(Weight.RULED_OUT, f"{q.good.cell.name} also passes with {name}")
    if not q.fails_alike(rerun):
        return Evidence(Weight.INCONCLUSIVE, f"with {name}, {q.good.cell.name} fails in another way")
    is_ours = other_than(family_of(q.facts.compiler)) is not other
    detail = f"with {name}, {q.good.cell.name} fails in the same way"
    return Evidence(Weight.CONFIRMED if is_ours else Weight.SUPPORTS, detail, is_vague=True)
