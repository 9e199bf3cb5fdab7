"""Patterns in the values that mismatch."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from xrun.compare.arrays import Comparison
from xrun.compare.types import TYPES, Array, ElementType
from xrun.record.model import Suspicion

_SAMPLE_SIZE = 1 << 20
_MAJORITY = 0.9


@dataclass(frozen=True)
class _Sample:
    """The numbers that mismatch, as bits. `at` is where they lie in `all_got` and `all_expected`."""

    kind: ElementType
    all_got: Array
    all_expected: Array
    at: Array
    shape: tuple[int, ...] = ()
    inputs: Callable[[], dict[str, tuple[str, bytes]]] = dict

    @cached_property
    def got(self) -> Array:
        return np.asarray(self.all_got[self.at])

    @cached_property
    def expected(self) -> Array:
        return np.asarray(self.all_expected[self.at])

    @cached_property
    def values(self) -> tuple[Array, Array]:
        return self.kind.values(self.got).astype(np.float64), self.kind.values(self.expected).astype(np.float64)

    def mostly(self, holds: Array, at_least: int = 1) -> bool:
        """Return whether a pattern holds for most of the sample, which must have at least `at_least` elements.

        The minimum is there because a few elements can fit a pattern by coincidence.
        """
        return holds.size >= at_least and bool(holds.mean() >= _MAJORITY)


def _reordered(s: _Sample) -> Iterator[tuple[str, str]]:
    half = 4 * s.kind.unit
    if s.kind.unit > 1 and s.mostly(s.got == s.expected.byteswap()):
        yield "byte-order", "the values are the reference's with their bytes reversed"
    if s.kind.unit > 2 and s.mostly(s.got == (s.expected << half | s.expected >> half)):
        yield "byte-order", f"the values are the reference's with their {half}-bit halves swapped"
    if s.kind.unit > 2 and s.mostly((s.got == s.expected >> half) & (s.got != 0)):
        yield "byte-order", f"the top {half} bits of each reference value are in the bottom half"
    if s.kind.unit == 1 and s.mostly(s.got == (s.expected << 4 | s.expected >> 4), 3):
        yield "byte-order", "the values are the reference's with their 4-bit halves swapped"
    for group in (2, 4, 8):
        partners = np.minimum(s.at ^ (group - 1), s.all_expected.size - 1)
        if s.kind.unit < 8 and s.mostly(s.got == s.all_expected[partners], 4):
            yield "byte-order", f"the right values are there, but reversed within each group of {group}"


def _wrong_half(s: _Sample) -> Iterator[tuple[str, str]]:
    """Detect 16-bit outputs that were taken from the low half of a 32-bit input instead of the high half."""
    if s.kind.unit != 2:
        return
    for name, (dtype, npy) in s.inputs().items():
        source = np.load(io.BytesIO(npy)).reshape(-1).view("<u4") if TYPES[dtype].size == 4 else None
        if source is not None and source.size == s.all_got.size:
            low, high = source[s.at].astype(np.uint16), (source[s.at] >> 16).astype(np.uint16)
            rounded_low = (s.got == low) | (s.got == low + np.uint16(0x7FFF)) | (s.got == low + np.uint16(0x8000))
            if s.mostly(rounded_low & (s.expected - high <= 1)):
                evidence = f"each value comes from the low half of its input in '{name}', not from the high half"
                yield "byte-order", evidence
            # If the low half went through another conversion, only a bit or two of it survive. The output is then a
            # step function of the low half.
            steps = np.flatnonzero(np.diff(s.got[np.argsort(low, kind="stable")]))
            if low.size >= 64 and 1 <= steps.size <= 4 and np.abs(steps / low.size - 0.5).min() < 0.3:
                yield "byte-order", f"the values follow the low half of their inputs in '{name}', and not the high half"


def _special_floats(s: _Sample) -> Iterator[tuple[str, str]]:
    if s.kind.is_integer:
        return
    got, expected = s.values
    smallest_normal = float(s.kind.values(np.array([1 << s.kind.mantissa], s.kind.bits_type))[0])
    if s.mostly((got == 0) & (expected == 0)):
        yield "signed-zero", "only the sign of zero differs"
    if s.mostly(np.isnan(got) & np.isnan(expected)):
        yield "nan-bits", "both sides are NaN, with another sign or payload"
    if s.mostly((got == 0) & (expected != 0) & (np.abs(expected) < smallest_normal)):
        yield "flush-to-zero", "subnormal values have become zero"
    if s.mostly((expected == 0) & (got != 0) & (np.abs(got) < smallest_normal) & (s.got >> 16 != 0)):
        yield "flush-to-zero", "the reference has zeros where this has subnormal values"
    if s.mostly(np.isnan(got) & np.isfinite(expected)):
        yield "unknown", "finite values have become NaN"


def _limits(s: _Sample) -> Iterator[tuple[str, str]]:
    if not s.kind.is_integer:
        return
    got, expected = s.values
    info = np.iinfo(s.kind.name)
    got_at_limit, expected_at_limit = (
        np.isin(values, (float(info.min), float(info.max))) for values in (got, expected)
    )
    if s.kind.unit >= 4 and s.kind.family == "signed" and s.mostly((got == info.min) | (expected == info.min)):
        yield "float-to-int", "one side has the most negative integer, which x86 gives for a float that does not fit"
    elif s.mostly(got_at_limit & ~expected_at_limit & (got != 0)):
        yield "unknown", "the values are saturated at the type's limit, and the reference's are not"
    elif s.mostly(expected_at_limit & ~got_at_limit, 2):
        yield "unknown", "the values wrap around where the reference saturates"
    elif s.kind.unit > 1 and s.mostly((got - expected) % 65536 == 0):
        yield "unknown", "the differences are multiples of 65,536, as when a narrower sum wraps around"
    elif s.kind.unit > 1 and s.mostly((got - expected) % 256 == 0):
        yield "char-signedness", "the differences are multiples of 256, as when a byte is read with the other sign"


def _arrangement(s: _Sample) -> Iterator[tuple[str, str]]:
    if len(s.shape) == 2 and min(s.shape) > 1 and s.kind.parts == 1:
        rows, columns = s.shape
        if s.mostly(s.got == s.all_expected[s.at % rows * columns + s.at // rows], 2):
            yield "unknown", "the output is the reference transposed"
    got, expected = s.values
    ratios = got / expected
    middle = float(np.median(ratios[np.isfinite(ratios)])) if np.isfinite(ratios).any() else 1.0
    if middle and abs(middle - 1) > 0.005 and s.mostly(np.abs(ratios / middle - 1) < 1e-3, 3):
        yield "unknown", f"the values are {middle:.4g} times the reference's"


def _rounding(s: _Sample) -> Iterator[tuple[str, str]]:
    got, expected = s.values
    one_step = np.abs(got - expected) == 1 if s.kind.is_integer else s.expected - s.got == 1
    if s.mostly((np.abs(got) < np.abs(expected)) & one_step, 6):
        yield "unknown", "each is one step nearer to zero, as from truncating instead of rounding"
    if s.kind.is_integer or not np.isfinite(got - expected).all():
        return
    if s.mostly(np.maximum(s.got, s.expected) - np.minimum(s.got, s.expected) <= 4):
        usual_causes = "fused multiply-adds, another order of summing, or another libm"
        yield "unknown", f"only the last bits differ, as from {usual_causes}"
    scale = np.maximum(np.abs(expected), np.median(np.abs(expected)))
    error = float((np.abs(got - expected) / scale).max()) if scale.all() else 1.0
    for name, bits in (("float32", 24), ("float16", 11), ("bfloat16", 8)):
        if s.kind.mantissa < bits + 8:
            continue
        coarse = s.mostly(s.got % (1 << (s.kind.mantissa + 1 - bits)) == 0)
        spread = s.got.size >= max(8, s.all_got.size // 2) and error >= 2.0 ** -(bits + 1)
        if (coarse or spread) and 2.0 ** -(bits + 4) <= error <= 2.0 ** -(bits - (1.5 if bits == 11 else 3)):
            evidence = f"the errors, up to {error:.2g} of the values, are the size of rounding to {name}"
            yield "reduced-precision", evidence


def _first_pattern(sample: _Sample) -> list[Suspicion]:
    with np.errstate(all="ignore"):
        for detector in (_special_floats, _reordered, _wrong_half, _limits, _arrangement, _rounding):
            for cause, evidence in detector(sample):
                return [Suspicion(cause=cause, basis="values", evidence=evidence)]
    return []


def from_values(
    kind: ElementType,
    got: Array,
    reference: Array,
    comparison: Comparison,
    inputs: Callable[[], dict[str, tuple[str, bytes]]],
) -> list[Suspicion]:
    result = comparison.result
    if result.unwritten:
        evidence = "elements still hold what the buffer held before the call"
        return [Suspicion(cause="uninitialised", basis="values", evidence=evidence)]
    if comparison.mask:
        start = comparison.mask.first()
        at = start + np.flatnonzero(comparison.mask.flags(start, min(result.size, start + _SAMPLE_SIZE)))
    else:
        at = np.arange(min(result.size, _SAMPLE_SIZE))
    at = (at[:, None] * kind.parts + np.arange(kind.parts)).reshape(-1)
    at = at[got[at] != reference[at]]
    return _first_pattern(_Sample(kind, got, reference, at, tuple(result.shape), inputs)) if at.size else []


def from_printed(pairs: list[tuple[str, str]]) -> list[Suspicion]:
    """Printed numbers have no type, so each type that could have printed them is tried."""
    words = [word for pair in pairs for word in pair]

    def all_match(pattern: str) -> bool:
        return bool(words) and all(re.fullmatch(pattern, word) for word in words)

    readings: list[tuple[str, Array]] = []
    for digits, name in ((4, "bfloat16"), (8, "float32"), (16, "float64")):
        if all_match(rf"(0x)?[0-9a-fA-F]{{{digits}}}") and re.search(r"(^| )0|[a-fA-F]", " ".join(words)):
            readings.append((name, np.array([int(word, 16) for word in words], TYPES[name].bits_type)))
    if not readings and all_match(r"-?\d{1,19}"):
        numbers = [int(word) for word in words]
        for name in ("int32", "int64"):
            if all(np.iinfo(name).min <= number <= np.iinfo(name).max for number in numbers):
                readings.append((name, np.array(numbers, name).view(TYPES[name].bits_type)))
                break
    if all_match(r"(?i)[-+]?(\d*\.?\d+(e[-+]\d+)?|nan|inf)") and not all(map(str.isdigit, words)):
        floats = np.array([float(word) for word in words])
        with np.errstate(all="ignore"):
            singles = floats.astype("<f4")
        fits = ((singles == 0) == (floats == 0)).all() and (np.isinf(singles) == np.isinf(floats)).all()
        readings.append(("float32", singles.view("<u4")) if fits else ("float64", floats.view("<u8")))
    for name, bits in readings:
        at = np.flatnonzero(bits[::2] != bits[1::2])
        found = _first_pattern(_Sample(TYPES[name], bits[::2], bits[1::2], at)) if at.size else []
        # Printing has rounded them, so their size says nothing of a type's precision.
        if found and found[0].cause != "reduced-precision":
            return found
    return _narrowed(pairs)


def _narrowed(pairs: list[tuple[str, str]]) -> list[Suspicion]:
    """Detect values that equal the reference rounded to a 16-bit float, if enough digits were printed to tell."""
    if len(pairs) < 2 or not all(re.fullmatch(r"-?\d{1,9}\.\d{1,20}(e[-+]\d\d)?", w) for pair in pairs for w in pair):
        return []
    got, expected = (np.array([float(pair[side]) for pair in pairs]) for side in (0, 1))
    digit = np.array([10.0 ** int(Decimal(word).as_tuple().exponent) for word, _ in pairs])
    fraction, exponent = np.frexp(expected)
    for name, bits in (("float16", 11), ("bfloat16", 8)):
        narrow = np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits)
        if (np.abs(got - narrow) <= digit).all() and np.median(np.ldexp(1.0, exponent - bits) / digit) >= 32:
            evidence = f"the values are the reference's, rounded to {name}"
            return [Suspicion(cause="reduced-precision", basis="values", evidence=evidence)]
    return []
