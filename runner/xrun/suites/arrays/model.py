"""Array cases once they are checked: plain values that can be sent to a worker."""

import linecache
import os
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache
from typing import Any, ClassVar

from xrun.compare.types import ElementType
from xrun.errors import Mistake
from xrun.suites.base import Job, Observation
from xrun.tolerance import Tolerance


def place_of(file: str, line: int) -> str:
    """Return a template for a message about one of the user's lines. `mistake_at` puts the message in at the NUL."""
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
    """Return two bit patterns with which an output is filled before a call, to reveal elements that it does not write.

    The first is a quiet NaN where the type has one, so that `y += ...` on an uninitialised output shows too.
    """
    first = {"bfloat16": 0x7FE5, "float16": 0x7FA5, "float8_e4m3fn": 0xFF, "float8_e5m2": 0xFF}.get(kind.name)
    if first is None:
        first = int("a5" * kind.unit, 16) if kind.is_integer else {4: 0x7FE5A5A5, 8: 0x7FFDA5A5A5A5A5A5}[kind.unit]
    return first, int("5a" * kind.unit, 16)


@dataclass(frozen=True, slots=True)
class Argument:
    """One value in a case's record. The function's return value is stored as one more OUT argument, at the end."""

    name: str
    role: Role
    dtype: str = ""
    shape: tuple[int, ...] = ()
    order: str = "C"
    size: int = 0
    """Its size in bytes."""


@dataclass(frozen=True, slots=True)
class SweepRange:
    over: str
    start: int
    stop: int
    per_round: int
    """How many bit patterns it takes to fill the outputs once."""
    block: int
    """How many bit patterns one digest covers."""


@dataclass(frozen=True, slots=True)
class ArrayCase:
    name: str
    kernel: str
    offset: int
    end: int
    """The case's record runs from `offset` to `end` in the file of inputs."""
    arguments: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    expected: dict[str, str]
    tolerance: Tolerance | dict[str, Tolerance] | None
    sweep: SweepRange | None = None
    groups: tuple[int, int, int] = (0, 0, 0)
    """For a shader, the number of workgroups along each axis."""

    @property
    def size(self) -> int:
        """The total size of its arrays, in bytes."""
        return sum(argument.size for argument in self.arguments if argument.role is not Role.SCALAR)


def one_call(record: ArrayCase) -> ArrayCase:
    """Return a sweep's record as that of a single ordinary call.

    A sweep over a scalar has the outputs of many calls side by side, in lanes, so that axis is removed.
    """
    if record.sweep is None:
        return record
    swept = next(argument for argument in record.arguments if argument.name == record.sweep.over)
    lanes = record.sweep.per_round if swept.role is Role.SCALAR else 1
    arguments = tuple(
        replace(each, shape=each.shape[1:], size=each.size // lanes) if each.role is Role.OUT and lanes > 1 else each
        for each in record.arguments
    )
    outputs = tuple(each for each in arguments if each.role >= Role.OUT)
    return replace(record, arguments=arguments, outputs=outputs, sweep=None)


@dataclass(frozen=True)
class Use:
    """The first case that passes a certain value or type at a certain position."""

    argument: str
    case: str
    place: str


Shape = tuple[tuple[str, str], ...]
"""A call's arguments in order: ("pointer", ""), ("scalar", type) or ("const", expression)."""


@dataclass(kw_only=True, eq=False)
class Callee:
    """The function that the cases of one description call. An executor's subclass adds what it needs to build it."""

    takes_groups: ClassVar[bool] = False
    """Whether each case says how many workgroups to run."""

    name: str
    place: str
    returns: str | None = None
    align: int = 1
    padding: int = 0
    calls: dict[Shape, int] = field(default_factory=dict)
    """An id for each different list of argument types with which it is called."""
    uses: dict[tuple[int, str, Any], Use] = field(default_factory=dict)
    """The distinct arguments that it is given, by position, kind, and type or value.

    The executor checks them against the function's real parameters.
    """


@dataclass(frozen=True)
class Span:
    """A range of a sweep's bit patterns.

    With `fetch` the target sends their outputs, and otherwise a digest per block.
    """

    first: int
    count: int
    fetch: bool
    poison: int = 0
    """Which of the two `poisons` fills the outputs before each call.

    The reference cell uses the other one, so an element that is never written differs between the cells.
    """


@dataclass(frozen=True, kw_only=True)
class SweepJob(Job):
    """Runs one span of the sweep that `only` names."""

    span: Span

    def cases(self) -> list[str]:
        return sorted(self.only or ())


@dataclass(slots=True)
class SweepObservation(Observation):
    blocks: tuple[tuple[int, int | bytes], ...] = ()
    """Each block's first pattern, with its digest or its outputs."""
    stopped_at: int | None = None
    """The first pattern of the call that crashed."""
