"""What a kernel suite's Python files use to say how their C functions and shaders are called.

These are plain values. Each remembers the line that made it, so that a mistake found later can show that line.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Never, TypeVar

from xrun.errors import Mistake, did_you_mean
from xrun.tolerance import Tolerance

Words = str | Sequence[str]


def _caller() -> tuple[str, int]:
    frame = sys._getframe(2)
    return frame.f_code.co_filename, frame.f_lineno


def _running_module() -> str:
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


@dataclass(frozen=True)
class Out:
    """A buffer that the function fills. `order` is "C" or "F"."""

    dtype: Any
    shape: int | Sequence[int] = 1
    order: str = "C"


@dataclass(frozen=True, eq=False)
class InOut:
    """A buffer that the function reads and writes."""

    array: Any


@dataclass(frozen=True)
class Const:
    """A C expression, such as an enumerator, that is passed as it is written."""

    expression: str


@dataclass(frozen=True)
class Source:
    """A source file with flags of its own, or for some architectures only."""

    path: str
    flags: Words = ()
    archs: Words = ()


@dataclass(frozen=True, eq=False)
class Case:
    """One call. `args` are passed in order; `expect` gives reference values by output name.

    `tolerance` holds for every output, or is a mapping from output names. `groups` is for a shader: how many
    workgroups to run, as one number or up to three.
    """

    name: str
    args: Mapping[str, Any]
    expect: Mapping[str, Any] | None = None
    tolerance: Tolerance | Mapping[str, Tolerance] | None = None
    groups: int | Sequence[int] | None = None
    place: tuple[str, int] = field(default_factory=_caller, init=False, repr=False)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Calls with every bit pattern of the argument `over`, from `start` up to `stop`; run under `--exhaustive`.

    That argument is a NumPy scalar, or an array whose length is the number of patterns in one call.
    """

    name: str
    over: str
    args: Mapping[str, Any]
    tolerance: Tolerance | Mapping[str, Tolerance] | None = None
    start: int = 0
    stop: int | None = None
    groups: int | Sequence[int] | None = None
    place: tuple[str, int] = field(default_factory=_caller, init=False, repr=False)


Cases = Callable[..., Iterable[Case | Sweep]]
_Function = TypeVar("_Function", bound=Cases)


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What one `@kernel` or `@shader` said, before it is checked."""

    cases: Cases
    options: dict[str, Any]
    place: tuple[str, int]
    module: str
    """The name of the module whose top-level code was running when the decorator was applied."""
    is_shader: bool = False


declared: ContextVar[list[Declaration] | None] = ContextVar("declared", default=None)


def kernel(
    *misplaced: Any,
    sources: str | Source | Sequence[str | Source] = (),
    header: Words = (),
    function: str | None = None,
    language: str | None = None,
    include_dirs: Words = (),
    defines: Words | Mapping[str, Any] = (),
    flags: Words = (),
    returns: Any = None,
    align: int = 1,
    padding: int = 0,
    archs: Words = (),
    needs: Words = (),
    reference: str | None = None,
    path: str | None = None,
    **unknown: Never,
) -> Callable[[_Function], _Function]:
    """Declare a C or C++ function as a kernel. The decorated generator takes `rng` and yields its cases."""
    options = dict(locals())
    if options.pop("misplaced"):
        raise Mistake('@kernel takes keyword arguments, as in @kernel(sources=["scale.c"], header="scale.h")')
    return _decorator(options, _caller(), is_shader=False)


def shader(
    file: str,
    *misplaced: Any,
    entry: str = "main",
    defines: Words | Mapping[str, Any] = (),
    include_dirs: Words = (),
    constants: Mapping[str | int, Any] | None = None,
    flags: Words | Mapping[str, Words] = (),
    raw: Words = (),
    reference: str | None = None,
    sources: str | Source | Sequence[str | Source] = (),
    header: Words = (),
    **unknown: Never,
) -> Callable[[_Function], _Function]:
    """Declare a compute shader as a kernel. The decorated generator takes `rng` and yields its cases."""
    options = dict(locals())
    if options.pop("misplaced") or callable(file):
        raise Mistake('@shader takes a file and keyword arguments, as in @shader("scale.hlsl", entry="main")')
    return _decorator(options, _caller(), is_shader=True)


def _decorator(options: dict[str, Any], place: tuple[str, int], *, is_shader: bool) -> Callable[[_Function], _Function]:
    for name in options.pop("unknown"):
        raise Mistake(f"@{'shader' if is_shader else 'kernel'} has no option '{name}'. {did_you_mean(name, options)}")

    def declare(cases: _Function) -> _Function:
        if (found := declared.get()) is not None:
            module = _running_module()
            found.append(Declaration(cases=cases, options=options, place=place, module=module, is_shader=is_shader))
        return cases

    return declare
