"""Finds the tolerance that just covers a case's differences."""

import math
from decimal import ROUND_CEILING, Context, Decimal
from pathlib import Path

import numpy as np

from xrun.compare.printed import blocks
from xrun.compare.types import TYPES, Array, bits_of
from xrun.errors import Mistake
from xrun.record.folder import kept_file
from xrun.record.model import CaseResult, OutputResult, Status

_THREE_DIGITS = Context(prec=3, rounding=ROUND_CEILING)
_MOST_SAMPLED = 1 << 16
_HANDICAPS = {"ulp": 1, "rtol": 4, "atol": 8}
"""Where the bounds are about as tight, `ulp` is preferred and then `rtol`, since those follow each element's size."""


def passing_bounds(case: CaseResult) -> dict[str, float]:
    """The smallest `ulp`, `rtol` and `atol` that each cover all outputs alone. Empty if no tolerance can."""
    if case.status is not Status.DIFFERS or not any(output.problem for output in case.outputs):
        return {}
    # An entry's tolerance replaces the suite's, so it must also cover the outputs that passed.
    needed = [_needed_by(case, output) for output in case.outputs if output.problem or output.against]
    return {kind: max(each[kind] for each in needed) for kind in _HANDICAPS if all(kind in each for each in needed)}


def _needed_by(case: CaseResult, output: OutputResult) -> dict[str, float]:
    if output.problem:
        return {} if _may_ignore_tolerance(case, output) else {k: v for b in output.would_pass for k, v in b.items()}
    needed: dict[str, float] = {} if output.max_ulp is None else {"ulp": output.max_ulp}
    if output.max_abs is not None:
        needed["atol"] = output.max_abs if output.max_abs < 2**53 else math.nextafter(output.max_abs, math.inf)
    # `max_rel` leaves out the elements whose reference is 0. Only these two conditions show that they are equal.
    if output.max_rel is not None and (not output.max_abs or output.tolerance.keys() == {"rtol"}):
        needed["rtol"] = output.max_rel * (1 + 2**-50)
    return needed


def _may_ignore_tolerance(case: CaseResult, output: OutputResult) -> bool:
    """Whether an output may be truth values or a file of unknown type. A run records both as bytes."""
    if output.dtype != "uint8" or output.tolerance or case.kernel:
        return False
    is_typed = output.name.endswith(".npy") or ".py::" in case.case
    values = {each for element in output.worst for each in (element.got, element.reference)}
    return not is_typed or values <= {"0", "1"}


def tightest_bound(case: CaseResult, folder: Path | None) -> dict[str, float]:
    """Of the passing bounds, the one that leaves a typical element the least room, rounded up. Empty if none passes.

    No one kind is always best. A sum that nearly cancels is millions of ULP off, which would let the other elements be
    far wrong. And an `atol` that suits the largest values of an exponential would hide errors in all the others.
    """
    rounded = {kind: _rounded_up(kind, value) for kind, value in passing_bounds(case).items()}
    if not (bounds := {kind: value for kind, value in rounded.items() if value < math.inf}):
        return {}
    compared = [(output, _typical_size(output, folder)) for output in case.outputs if output.against]

    def room(kind: str) -> float:
        return _HANDICAPS[kind] * max((_room(kind, bounds[kind], *each) for each in compared), default=0)

    best = min(bounds, key=room)
    return {best: bounds[best]}


def _rounded_up(kind: str, value: float) -> float:
    return value if kind == "ulp" else float(_THREE_DIGITS.create_decimal(Decimal(repr(value))))


def _room(kind: str, bound: float, output: OutputResult, size: float) -> float:
    """The relative error that a bound allows in an element of this size."""
    element = TYPES.get(output.dtype, TYPES["float64"])
    if kind == "rtol":
        return bound
    if kind == "atol" or element.is_integer:
        return bound / size
    if output.dtype == "text" and bound > 1000:  # printed numbers with fewer digits than a float64 has
        return math.inf
    return math.expm1(min(bound / 2**element.mantissa, 700))


def _typical_size(output: OutputResult, folder: Path | None) -> float:
    """The median size of the reference's numbers. It is taken as 1 if the run has not saved them."""
    try:
        with np.errstate(all="ignore"):
            sizes = np.abs(_saved_numbers(output, folder).astype(np.float64))
    except (Mistake, OSError, ValueError, EOFError, KeyError):
        return 1.0
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    return float(sizes[(sizes.size - 1) // 2]) if sizes.size else 1.0


def _saved_numbers(output: OutputResult, folder: Path | None) -> Array:
    """A sample of the reference's numbers."""
    if not folder or not output.reference:
        return np.empty(0)
    path = kept_file(folder, output.reference.file)
    if output.dtype == "text":
        with path.open("rb") as file:
            numbers = next(blocks(file.read(_MOST_SAMPLED))).numbers
        return numbers.values if numbers.whole.all() else np.asarray(numbers.values[~numbers.whole])
    array = np.load(path, mmap_mode="r").reshape(-1)
    return TYPES[output.dtype].values(bits_of(array[:: array.size // _MOST_SAMPLED + 1]))
