"""Kernels and their cases once they are checked: plain values that can travel to a worker."""

import linecache
import os
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any

from xrun.compare.types import ElementType
from xrun.errors import Mistake
from xrun.tolerance import Tolerance


def place_of(file: str, line: int) -> str:
    """A user's line, as the text that comes before and after a message."""
    shown = file.removeprefix(os.getcwd() + os.sep)
    return f"{shown}:{line}: \0\n  {line} | {linecache.getline(file, line).strip()[:160]}"


def mistake_at(place: str, cause: object) -> Mistake:
    return Mistake(place.replace("\0", str(cause)))


class Role(IntEnum):
    """How the harness treats an argument. The numbers are those of `enum kind` there."""

    NULL = 0
    SCALAR = 1
    IN = 2
    OUT = 3
    INOUT = 4


@cache
def poisons(kind: ElementType) -> tuple[int, int]:
    """Two fillings for an output. The first is a quiet NaN where the type has one, so that `y += ...` shows too."""
    first = {"bfloat16": 0x7FE5, "float16": 0x7FA5, "float8_e4m3fn": 0xFF, "float8_e5m2": 0xFF}.get(kind.name)
    if first is None:
        first = int("a5" * kind.unit, 16) if kind.is_integer else {4: 0x7FE5A5A5, 8: 0x7FFDA5A5A5A5A5A5}[kind.unit]
    return first, int("5a" * kind.unit, 16)


@dataclass(frozen=True, slots=True)
class Argument:
    """One value in a case's record. The function's return value is a last OUT argument."""

    name: str
    role: Role
    dtype: str = ""
    shape: tuple[int, ...] = ()
    order: str = "C"
    size: int = 0
    """In bytes."""


@dataclass(frozen=True, slots=True)
class SweepRange:
    over: str
    start: int
    stop: int
    per_round: int
    """The patterns that fill the outputs once."""
    block: int
    """The patterns that one digest covers."""


@dataclass(frozen=True, slots=True)
class KernelCase:
    name: str
    kernel: str
    offset: int
    end: int
    """Its record's place in the file of inputs."""
    arguments: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    expected: dict[str, str]
    tolerance: Tolerance | dict[str, Tolerance] | None
    sweep: SweepRange | None = None


@dataclass(frozen=True)
class SourceFile:
    path: str
    """Relative to the tree's root."""
    flags: tuple[str, ...]
    archs: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    """How a kernel is built. Kernels with the same recipe share a program."""

    sources: tuple[SourceFile, ...]
    headers: tuple[str, ...]
    include_dirs: tuple[str, ...]
    flags: tuple[str, ...]
    language: str


@dataclass(frozen=True)
class Use:
    """The first case that passes a certain value or type at a certain position."""

    argument: str
    case: str
    place: str


Shape = tuple[tuple[str, str], ...]
"""A call's arguments in order: ("pointer", ""), ("scalar", type) or ("const", expression)."""


@dataclass(kw_only=True, eq=False)
class Kernel:
    name: str
    function: str
    reference: str | None
    path: str | None
    returns: str | None
    align: int
    padding: int
    archs: tuple[str, ...]
    needs: tuple[str, ...]
    recipe: Recipe
    place: str
    calls: dict[Shape, int] = field(default_factory=dict)
    """The id of each way in which it is called."""
    uses: dict[tuple[int, str, Any], Use] = field(default_factory=dict)
    """By position, kind of argument and its type or value; to be checked against each target's prototype."""
