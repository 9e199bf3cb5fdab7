"""All the metrics of one array against its reference, in one pass over pieces that fit the processor's cache."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from xrun.compare.distance import Distances, measure
from xrun.compare.mask import Mask
from xrun.compare.types import Array, ElementType
from xrun.compare.verdict import finite, set_cosine, settle
from xrun.record.model import Element, OutputResult
from xrun.tolerance import Tolerance

WORST_KEPT = 8
_PIECE = 1 << 15


@dataclass(frozen=True)
class Comparison:
    result: OutputResult
    mask: Mask | None = None


def compare_arrays(
    kind: ElementType,
    shape: tuple[int, ...],
    got: Array,
    reference: Array,
    tolerance: Tolerance,
    unwritten: Array | None = None,
) -> Comparison:
    """`got` and `reference` are flat bits in C order. Elements flagged in `unwritten` mismatch whatever they hold."""
    result = same_bits(kind, shape, tolerance)
    if unwritten is None and _equal(got, reference):
        return Comparison(result)
    if result.size > _PIECE:
        keep_freed_memory()
    with np.errstate(all="ignore"):
        tally = _Tally(kind, shape, got, reference, tolerance)
        for start in range(0, result.size, _PIECE):
            tally.add(start, None if unwritten is None else unwritten[start : start + _PIECE])
        tally.report(result)
    return Comparison(result, tally.mask)


def keep_freed_memory() -> None:
    """Until it has freed one large block, glibc hands each piece's temporaries back to the system.

    The page faults then cost five times as much as the arithmetic.
    """
    np.empty(128 * _PIECE, np.uint8)


def same_bits(kind: ElementType, shape: tuple[int, ...], tolerance: Tolerance) -> OutputResult:
    return OutputResult(
        name="",
        dtype=kind.name,
        shape=list(shape),
        size=math.prod(shape),
        max_abs=0.0,
        max_rel=0.0,
        max_ulp=0,
        cosine=1.0,
        tolerance=tolerance.to_json(),
        used=0.0 if tolerance.bounds_elements else None,
    )


def _equal(a: Array, b: Array) -> bool:
    step = 8 * _PIECE
    return all(not (a[start : start + step] != b[start : start + step]).any() for start in range(0, a.size, step))


def _scales(kind: ElementType, got: Array, reference: Array) -> list[int]:
    """For each side, a power of two that keeps the squares of float64 values from overflowing or vanishing."""
    if kind.is_integer or kind.unit < 8:
        return [0, 0]
    largest = np.zeros(2)
    for start in range(0, got.size, _PIECE):
        sizes = np.abs([kind.values(bits[start : start + _PIECE]) for bits in (got, reference)])
        if not (most := sizes.max(axis=1)).max() < np.inf:  # only finite pairs enter the sums
            most = sizes.max(axis=1, initial=0.0, where=np.isfinite(sizes).all(axis=0))
        largest = np.maximum(largest, most)
    return [int(exponent) if abs(exponent) > 300 else 0 for exponent in np.frexp(largest)[1]]


class _Tally:
    def __init__(
        self, kind: ElementType, shape: tuple[int, ...], got: Array, reference: Array, tolerance: Tolerance
    ) -> None:
        self._kind, self._shape, self._got, self._reference, self._tolerance = kind, shape, got, reference, tolerance
        self._atol = np.broadcast_to(tolerance.atol, shape).flat if isinstance(tolerance.atol, np.ndarray) else None
        self._scales = _scales(kind, got, reference)
        self._sums = [0.0, 0.0, 0.0]
        self._largest: dict[str, tuple[float | int, int]] = {}
        self._at_least: list[int] = [0]
        """How many finite pairs there are, then how many lie at least 1, 2, 4, ... ULP apart."""
        self._worst: list[tuple[float, int]] = []
        self._used = 0.0
        self._beside_zero = False
        self._mismatched = self._nonfinite = self._unwritten = 0
        self.mask: Mask | None = None

    def add(self, start: int, unwritten: Array | None) -> None:
        kind, tolerance = self._kind, self._tolerance
        piece = slice(start * kind.parts, (start + _PIECE) * kind.parts)
        got, reference = self._got[piece], self._reference[piece]
        if unwritten is not None:  # poison is no result, so it stays out of the metrics
            got = np.where(np.repeat(unwritten, kind.parts), reference, got)
        apart = measure(kind, got, reference, nan_bits=tolerance.nan_bits)
        self._add_sums(apart)
        relative = self._add_largest(start, apart)
        if tolerance.exact:
            bad = got != reference
            if apart.finite is not None:  # two NaNs have been judged already
                bad &= ~(np.isnan(kind.values(got)) & np.isnan(kind.values(reference)))
            bad, badness = bad if kind.parts == 1 else bad[::2] | bad[1::2], apart.ulp
        else:
            bad, badness = self._beyond(start, apart, relative)
        for forced in (apart.special, unwritten):
            if forced is not None and forced.any():
                bad, badness = forced if bad is None else bad | forced, np.where(forced, np.inf, badness)
        self._nonfinite += 0 if apart.special is None else int(np.count_nonzero(apart.special))
        self._unwritten += 0 if unwritten is None else int(np.count_nonzero(unwritten))
        if bad is not None and (count := int(np.count_nonzero(bad))):
            self._mismatched += count
            self.mask = self.mask or Mask(math.prod(self._shape))
            self.mask.mark(start, bad)
            self._add_worst(start, bad, badness)

    def _add_sums(self, apart: Distances) -> None:
        g, r = apart.got, apart.reference
        if any(self._scales):
            g, r = np.ldexp(g, -self._scales[0]), np.ldexp(r, -self._scales[1])
        for index, product in enumerate((g @ r, g @ g, r @ r)):
            self._sums[index] += float(product)

    def _add_largest(self, start: int, apart: Distances) -> Array:
        relative: Array = apart.absolute / apart.magnitude
        at = int(relative.argmax())
        if not relative[at] < np.inf:
            zero, overflowed = apart.magnitude == 0, apart.absolute == np.inf
            self._beside_zero |= bool(apart.absolute[zero].any())
            relative[zero] = 0
            if self._kind.parts == 1:
                relative[overflowed] = np.abs(apart.got[overflowed] / apart.reference[overflowed] - 1)
            at = int(relative.argmax())
        most, most_abs = int(apart.ulp.argmax()), int(apart.absolute.argmax())
        found = (("max_abs", apart.absolute, most_abs), ("max_rel", relative, at), ("max_ulp", apart.ulp, most))
        for name, errors, index in found:
            if (error := errors[index].item()) > self._largest.get(name, (0, 0))[0]:
                self._largest[name] = (error, start + index)
        self._at_least[0] += apart.ulp.size if apart.finite is None else int(np.count_nonzero(apart.finite))
        far = apart.ulp
        for power in range(int(far[most]).bit_length()):
            if power == len(self._at_least) - 1:
                self._at_least.append(0)
            reaching = far >= 1 << power
            self._at_least[power + 1] += (count := int(np.count_nonzero(reaching)))
            if power > 1 and count < far.size // 16:
                far = far[reaching]
        return relative

    def _beyond(self, start: int, apart: Distances, relative: Array) -> tuple[Array | None, Array]:
        """The elements beyond their bounds, and the share of its bound that each one takes."""
        tolerance = self._tolerance
        bad, share = None, apart.absolute
        if tolerance.atol is not None or tolerance.rtol is not None:
            bound = (tolerance.atol or 0.0) if self._atol is None else self._atol[start : start + _PIECE]
            if tolerance.rtol:
                bound = apart.magnitude * tolerance.rtol + bound
            bad, share = apart.absolute > bound, apart.absolute / bound
            if self._kind.is_integer and self._kind.unit == 8:  # float64 cannot hold every gap
                bad = (apart.ulp > np.minimum(bound, 2.0**64 - 2048).astype(np.uint64)) & (bound < 2.0**64)
            elif self._largest.get("max_abs", (0, 0))[0] == np.inf:
                bad = np.where(apart.absolute == np.inf, relative > (tolerance.rtol or 0.0), bad)
        if tolerance.ulp is not None:
            too_far = apart.ulp > min(tolerance.ulp, np.iinfo(apart.ulp.dtype).max)
            steps = apart.ulp / np.float64(tolerance.ulp)
            bad, share = (too_far, steps) if bad is None else (bad & too_far, np.fmin(share, steps))
        if bad is not None:
            most = share.max()
            self._used = max(self._used, float(most if most == most else np.fmax.reduce(share, initial=0.0)))
        return bad, share

    def _add_worst(self, start: int, bad: Array, badness: Array) -> None:
        if len(self._worst) == WORST_KEPT:
            bad = bad & (badness > -self._worst[-1][0])
        indices = np.flatnonzero(bad)
        ranks = -badness[indices].astype(np.float64)
        best = np.argsort(ranks, kind="stable")[:WORST_KEPT]
        self._worst = sorted(self._worst + [(float(ranks[i]), start + int(indices[i])) for i in best])[:WORST_KEPT]

    def _index(self, flat: int) -> list[int]:
        return [int(each) for each in np.unravel_index(flat, self._shape)]

    def _element(self, flat: int) -> Element:
        kind = self._kind
        got, reference = (bits[flat * kind.parts : (flat + 1) * kind.parts] for bits in (self._got, self._reference))
        apart = measure(kind, got, reference, nan_bits=False)
        (got_text, got_bits), (reference_text, reference_bits) = kind.show(got), kind.show(reference)
        return Element(
            index=self._index(flat),
            got=got_text,
            reference=reference_text,
            got_bits=got_bits,
            reference_bits=reference_bits,
            ulp=int(apart.ulp[0]) if apart.finite is None or apart.finite[0] else None,
        )

    def report(self, result: OutputResult) -> None:
        result.mismatched, result.nonfinite, result.unwritten = self._mismatched, self._nonfinite, self._unwritten
        for name, (error, flat) in self._largest.items():
            setattr(result, name, error if name == "max_ulp" else finite(error))
            result.where[name] = self._index(flat)
        cross, got, reference = self._sums
        set_cosine(result, cross, got, reference, float(np.ldexp(1.0, self._scales[0] - self._scales[1])))
        result.used = finite(self._used) if self._tolerance.bounds_elements else None
        settle(result, self._tolerance, beside_zero=self._beside_zero)
        if result.problem:
            result.histogram = [more - fewer for more, fewer in pairwise([*self._at_least, 0])]
            shown = [flat for _, flat in self._worst] or [self._largest["max_abs"][1]]
            result.worst = [self._element(flat) for flat in shown]
            result.heat_map = self.mask.heat_map(self._shape) if self.mask else None
