"""Compares an array with its reference. All metrics come from one pass, in pieces that fit the CPU's cache."""

import math
from dataclasses import dataclass
from itertools import pairwise
from zlib import crc32

import numpy as np

from xrun.compare.distance import Distances, measure
from xrun.compare.mask import Mask
from xrun.compare.symptoms import symptom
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
    """Compare two arrays, each given as its flat bits in C order.

    `unwritten` flags the elements that the kernel never wrote. They count as mismatches whatever they hold.
    """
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
    """Make glibc's allocator keep freed memory, by allocating and freeing one large block.

    Until it has freed a large block, glibc returns each piece's temporary arrays to the system. The page faults that
    follow cost five times as much as the arithmetic.
    """
    np.empty(128 * _PIECE, np.uint8)


def same_bits(kind: ElementType, shape: tuple[int, ...], tolerance: Tolerance) -> OutputResult:
    """Return the result for an output that is bit for bit the same as its reference."""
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
    """Return an exponent for each array. Scaling by that power of two keeps float64 squares within range."""
    if kind.is_integer or kind.unit < 8:
        return [0, 0]
    largest = np.zeros(2)
    for start in range(0, got.size, _PIECE):
        sizes = np.abs([kind.values(bits[start : start + _PIECE]) for bits in (got, reference)])
        # Only finite pairs enter the sums, so the others must not affect the scale.
        if not (most := sizes.max(axis=1)).max() < np.inf:
            most = sizes.max(axis=1, initial=0.0, where=np.isfinite(sizes).all(axis=0))
        largest = np.maximum(largest, most)
    return [int(exponent) if abs(exponent) > 300 else 0 for exponent in np.frexp(largest)[1]]


class _Tally:
    """Accumulates the metrics of one comparison: call `add` for each piece, and then `report`."""

    def __init__(
        self, kind: ElementType, shape: tuple[int, ...], got: Array, reference: Array, tolerance: Tolerance
    ) -> None:
        self._kind, self._shape, self._got, self._reference, self._tolerance = kind, shape, got, reference, tolerance
        self._atol = np.broadcast_to(tolerance.atol, shape).flat if isinstance(tolerance.atol, np.ndarray) else None
        self._scales = _scales(kind, got, reference)
        self._sums = [0.0, 0.0, 0.0]
        self._largest: dict[str, tuple[float | int, int]] = {}
        self._ulp_counts: list[int] = [0]
        """The number of finite pairs, followed by how many of them are at least 1, 2, 4, ... ULP apart."""
        self._worst: list[tuple[float, int]] = []
        self._used = 0.0
        self._nonzero_against_zero = False
        self._mismatched = self._nonfinite = self._unwritten = 0
        self._where = self._values = 0
        """Checksums of the positions of the mismatches, and of the values there."""
        self.mask: Mask | None = None

    def add(self, start: int, unwritten: Array | None) -> None:
        kind, tolerance = self._kind, self._tolerance
        piece = slice(start * kind.parts, (start + _PIECE) * kind.parts)
        got, reference = self._got[piece], self._reference[piece]
        # An unwritten element still holds the buffer's fill pattern. That is not a result, so it is replaced by the
        # reference's value to keep it out of the metrics.
        if unwritten is not None:
            got = np.where(np.repeat(unwritten, kind.parts), reference, got)
        distances = measure(kind, got, reference, nan_bits=tolerance.nan_bits)
        self._add_sums(distances)
        relative = self._add_largest(start, distances)
        if tolerance.exact:
            bad = got != reference
            # `measure` has already decided whether each pair of NaNs matches.
            if distances.finite is not None:
                bad &= ~(np.isnan(kind.values(got)) & np.isnan(kind.values(reference)))
            bad, severity = bad if kind.parts == 1 else bad[::2] | bad[1::2], distances.ulp
        else:
            bad, severity = self._beyond_tolerance(start, distances, relative)
        for forced in (distances.special, unwritten):
            if forced is not None and forced.any():
                bad, severity = forced if bad is None else bad | forced, np.where(forced, np.inf, severity)
        self._nonfinite += 0 if distances.special is None else int(np.count_nonzero(distances.special))
        self._unwritten += 0 if unwritten is None else int(np.count_nonzero(unwritten))
        if bad is not None and (count := int(np.count_nonzero(bad))):
            self._mismatched += count
            self.mask = self.mask or Mask(math.prod(self._shape))
            self.mask.mark(start, bad)
            self._where = crc32(np.packbits(bad).tobytes().rstrip(b"\0") + b"%d" % start, self._where)
            self._values = crc32(got.reshape(-1, kind.parts)[bad].tobytes(), self._values)
            self._add_worst(start, bad, severity)

    def _add_sums(self, distances: Distances) -> None:
        g, r = distances.got, distances.reference
        if any(self._scales):
            g, r = np.ldexp(g, -self._scales[0]), np.ldexp(r, -self._scales[1])
        for index, product in enumerate((g @ r, g @ g, r @ r)):
            self._sums[index] += float(product)

    def _add_largest(self, start: int, distances: Distances) -> Array:
        """Update the largest errors and the ULP counts, and return the relative errors of this piece."""
        relative: Array = distances.absolute / distances.magnitude
        at = int(relative.argmax())
        if not relative[at] < np.inf:
            zero, overflowed = distances.magnitude == 0, distances.absolute == np.inf
            self._nonzero_against_zero |= bool(distances.absolute[zero].any())
            relative[zero] = 0
            if self._kind.parts == 1:
                relative[overflowed] = np.abs(distances.got[overflowed] / distances.reference[overflowed] - 1)
            at = int(relative.argmax())
        most, most_abs = int(distances.ulp.argmax()), int(distances.absolute.argmax())
        found = (("max_abs", distances.absolute, most_abs), ("max_rel", relative, at), ("max_ulp", distances.ulp, most))
        for name, errors, index in found:
            if (error := errors[index].item()) > self._largest.get(name, (0, 0))[0]:
                self._largest[name] = (error, start + index)
        self._ulp_counts[0] += (
            distances.ulp.size if distances.finite is None else int(np.count_nonzero(distances.finite))
        )
        far = distances.ulp
        for power in range(int(far[most]).bit_length()):
            if power == len(self._ulp_counts) - 1:
                self._ulp_counts.append(0)
            reaching = far >= 1 << power
            self._ulp_counts[power + 1] += (count := int(np.count_nonzero(reaching)))
            if power > 1 and count < far.size // 16:
                far = far[reaching]
        return relative

    def _beyond_tolerance(self, start: int, distances: Distances, relative: Array) -> tuple[Array | None, Array]:
        """Return which elements exceed the tolerance, and each element's error as a fraction of its bound."""
        tolerance = self._tolerance
        bad, share = None, distances.absolute
        if tolerance.atol is not None or tolerance.rtol is not None:
            bound = (tolerance.atol or 0.0) if self._atol is None else self._atol[start : start + _PIECE]
            if tolerance.rtol:
                bound = distances.magnitude * tolerance.rtol + bound
            bad, share = distances.absolute > bound, distances.absolute / bound
            # A float64 cannot hold every difference of 64-bit integers exactly, so compare them as integers.
            if self._kind.is_integer and self._kind.unit == 8:
                bad = (distances.ulp > np.minimum(bound, 2.0**64 - 2048).astype(np.uint64)) & (bound < 2.0**64)
            elif self._largest.get("max_abs", (0, 0))[0] == np.inf:
                bad = np.where(distances.absolute == np.inf, relative > (tolerance.rtol or 0.0), bad)
        if tolerance.ulp is not None:
            too_far = distances.ulp > min(tolerance.ulp, np.iinfo(distances.ulp.dtype).max)
            steps = distances.ulp / np.float64(tolerance.ulp)
            bad, share = (too_far, steps) if bad is None else (bad & too_far, np.fmin(share, steps))
        if bad is not None:
            most = share.max()
            self._used = max(self._used, float(most if most == most else np.fmax.reduce(share, initial=0.0)))
        return bad, share

    def _add_worst(self, start: int, bad: Array, severity: Array) -> None:
        if len(self._worst) == WORST_KEPT:
            bad = bad & (severity > -self._worst[-1][0])
        indices = np.flatnonzero(bad)
        ranks = -severity[indices].astype(np.float64)
        best = np.argsort(ranks, kind="stable")[:WORST_KEPT]
        self._worst = sorted(self._worst + [(float(ranks[i]), start + int(indices[i])) for i in best])[:WORST_KEPT]

    def _index(self, flat: int) -> list[int]:
        return [int(each) for each in np.unravel_index(flat, self._shape)]

    def _element(self, flat: int) -> Element:
        kind = self._kind
        got, reference = (bits[flat * kind.parts : (flat + 1) * kind.parts] for bits in (self._got, self._reference))
        distances = measure(kind, got, reference, nan_bits=False)
        (got_text, got_bits), (reference_text, reference_bits) = kind.show(got), kind.show(reference)
        return Element(
            index=self._index(flat),
            got=got_text,
            reference=reference_text,
            got_bits=got_bits,
            reference_bits=reference_bits,
            ulp=int(distances.ulp[0]) if distances.finite is None or distances.finite[0] else None,
        )

    def report(self, result: OutputResult) -> None:
        result.mismatched, result.nonfinite, result.unwritten = self._mismatched, self._nonfinite, self._unwritten
        for name, (error, flat) in self._largest.items():
            setattr(result, name, error if name == "max_ulp" else finite(error))
            result.where[name] = self._index(flat)
        cross, got, reference = self._sums
        set_cosine(result, cross, got, reference, float(np.ldexp(1.0, self._scales[0] - self._scales[1])))
        result.used = finite(self._used) if self._tolerance.bounds_elements else None
        settle(result, self._tolerance, beside_zero=self._nonzero_against_zero)
        if result.problem:
            result.histogram = [more - fewer for more, fewer in pairwise([*self._ulp_counts, 0])]
            shown = [flat for _, flat in self._worst] or [self._largest["max_abs"][1]]
            result.worst = [self._element(flat) for flat in shown]
            result.symptom = symptom(self._where, self._values) if self.mask else ""
            result.heat_map = self.mask.heat_map(self._shape) if self.mask else None
