"""The comparison against exact arithmetic, which decodes the bits itself."""

import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from xrun import Tolerance
from xrun.compare import arrays
from xrun.compare.types import TYPES, rounded

QUICK = settings(
    max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
REAL = [name for name, kind in TYPES.items() if kind.parts == 1]
FLOATS = [name for name in REAL if not TYPES[name].is_integer]
LARGEST = Fraction(sys.float_info.max)
SLACK = Fraction(1, 2**50)
"""A float64 difference, product and sum each round by 2^-53, so a verdict this near its bound may go either way."""
TINIEST = Fraction(1, 2**1074)


def decode(kind, bits):
    """A Fraction, or "nan", "+inf" or "-inf"; and the place among the type's values."""
    width = 8 * kind.unit
    negative, rest = divmod(bits, 2 ** (width - 1))
    if kind.is_integer:
        value = bits - 2**width * (negative and kind.family == "signed")
        return Fraction(value), value
    exponent, fraction = divmod(rest, 2**kind.mantissa)
    top = 2 ** (width - 1 - kind.mantissa) - 1
    if kind.name == "float8_e4m3fn":
        if rest == 127:
            return "nan", None
    elif exponent == top:
        return "nan" if fraction else "-inf" if negative else "+inf", None
    size = (Fraction(fraction, 2**kind.mantissa) + bool(exponent)) * Fraction(2) ** (max(exponent, 1) - top // 2)
    return (-size, -rest) if negative else (size, rest)


@st.composite
def pairs(draw, kind):
    """Bit patterns, many of them near each other and near zero, the subnormals, infinity and the integers' ends."""
    count = 256**kind.unit
    edges = [0, 2**kind.mantissa, count // 2 - 2**kind.mantissa, count // 4]
    edges = st.sampled_from([edge + sign for edge in edges for sign in (0, count // 2)])
    nudge = st.integers(-3, 3)
    pattern = st.integers(0, count - 1) | st.builds(lambda edge, by: (edge + by) % count, edges, nudge)
    near = st.builds(
        lambda bits, by, flip: ((bits + by + flip * count // 2) % count, bits), pattern, nudge, st.booleans()
    )
    return draw(st.lists(near | st.tuples(pattern, pattern), max_size=20))


bounds = st.none() | st.sampled_from([0.0, 5e-324, 1e-40, 2.0**-23, 0.5, 1.0, 3.0, 2.0**63, 1e300])
ulps = st.none() | st.integers(0, 4) | st.sampled_from([2**31, 2**53, 2**63, 2**64 - 2, 2**70])
tolerances = st.just(Tolerance()) | st.builds(Tolerance, ulp=ulps, atol=bounds, rtol=bounds, nan_bits=st.booleans())


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that short arrays cross the seams between pieces too."""
    monkeypatch.setattr(arrays, "_PIECE", 8)


def compare(kind, both, tolerance):
    got, reference = (np.array([pair[side] for pair in both], kind.bits_type) for side in (0, 1))
    return arrays.compare_arrays(kind, (len(both) // kind.parts,), got, reference, tolerance)


def mismatches(kind, pair, tolerance):
    """The verdicts that are right for one element."""
    (got, got_place), (due, due_place) = (decode(kind, bits) for bits in pair)
    if isinstance(got, str) or isinstance(due, str):
        return {got != due or (tolerance.nan_bits and pair[0] != pair[1])}
    if tolerance.exact:
        return {pair[0] != pair[1]}
    if tolerance.ulp is not None and abs(got_place - due_place) <= tolerance.ulp:
        return {False}
    if tolerance.atol is None and tolerance.rtol is None:
        return {True}
    bound = Fraction(tolerance.atol or 0) + Fraction(tolerance.rtol or 0) * abs(due)
    slack = bound * SLACK + TINIEST / 2 * bool(tolerance.rtol)
    return {abs(got - due) > bound + slack, abs(got - due) > max(0, bound - slack)}


def near(found, exact):
    return abs(Fraction(found) - min(exact, LARGEST)) <= min(exact, LARGEST) * SLACK + TINIEST


@pytest.mark.parametrize("kind", [TYPES[name] for name in REAL], ids=REAL)
@QUICK
@given(data=st.data(), tolerance=tolerances)
def test_verdicts_and_metrics(kind, data, tolerance):
    both = data.draw(pairs(kind))
    comparison = compare(kind, both, tolerance)
    result = comparison.result
    flags = comparison.mask.flags().tolist() if comparison.mask else [False] * len(both)
    assert all(flag in mismatches(kind, pair, tolerance) for flag, pair in zip(flags, both, strict=True))
    assert (result.mismatched, bool(result.problem)) == (sum(flags), any(flags))

    decoded = {at: (*decode(kind, got), *decode(kind, due)) for at, (got, due) in enumerate(both)}
    finite = {at: each for at, each in decoded.items() if None not in each}
    errors = {
        "max_abs": {at: abs(got - due) for at, (got, _, due, _) in finite.items()},
        "max_rel": {at: abs(got - due) / abs(due) for at, (got, _, due, _) in finite.items() if due},
        "max_ulp": {at: abs(got - due) for at, (_, got, _, due) in finite.items()},
    }
    assert result.max_ulp == max(errors["max_ulp"].values(), default=0)
    for name, by_place in errors.items():
        assert near(getattr(result, name), largest := max(by_place.values(), default=0))
        assert not largest or near(getattr(result, name), by_place[result.where[name][0]])

    cross, ours, theirs = (sum(each[i] * each[j] for each in finite.values()) for i, j in ((0, 2), (0, 0), (2, 2)))
    cosine = math.sqrt(cross**2 / (ours * theirs)) * (1 if cross > 0 else -1) if ours and theirs else ours == theirs
    assert result.cosine == pytest.approx(float(cosine), abs=1e-14)

    assert len(result.worst) == min(sum(flags), arrays.WORST_KEPT)
    for element in result.worst:
        (at,) = element.index
        assert flags[at] and (int(element.got_bits, 16), int(element.reference_bits, 16)) == both[at]
        assert element.ulp == errors["max_ulp"].get(at)


@pytest.mark.parametrize("kind", TYPES.values(), ids=TYPES)
@QUICK
@given(data=st.data())
def test_each_suggested_tolerance_passes_and_a_smaller_one_does_not(kind, data):
    both = [pair for pair in data.draw(pairs(kind)) if all(decode(kind, bits)[1] is not None for bits in pair)]
    both = both[: len(both) // kind.parts * kind.parts]
    result = compare(kind, both, Tolerance()).result
    assert bool(result.would_pass) == any(got != due for got, due in both)
    for suggested in result.would_pass:
        assert not compare(kind, both, Tolerance(**suggested)).result.problem
        ((name, bound),) = suggested.items()
        smaller = bound - 1 if name == "ulp" else bound * (1 - 2**-40)
        # Among float64's subnormals, a product is too coarse to show so small a step.
        if 0 <= smaller < bound and (name != "rtol" or result.max_abs > 1e-290):
            assert name == "rtol" or compare(kind, both, Tolerance(**{name: smaller})).result.problem
            assert name != "rtol" or bound <= result.max_rel * (1 + 2**-49)


@pytest.mark.parametrize("name", ["complex64", "complex128"])
@QUICK
@given(data=st.data(), atol=bounds.filter(lambda bound: bound is None or bound > 1e-300), ulp=ulps)
def test_a_complex_element_is_judged_by_its_modulus_or_by_both_parts(name, data, atol, ulp):
    kind, tolerance = TYPES[name], Tolerance(atol=atol, ulp=ulp)
    both = (data.draw(pairs(kind)) + [(0, 0)] * 2)[:2]
    parts = [(decode(kind, got)[0], decode(kind, due)[0]) for got, due in both]
    special = any(got != due and str in (type(got), type(due)) for got, due in parts)
    by_parts = any(True in mismatches(kind, pair, Tolerance(ulp=ulp)) for pair in both)
    if atol is None:
        right = {by_parts}
    else:
        square = sum((got - due) ** 2 for got, due in parts if str not in (type(got), type(due)))
        limits = (Fraction(atol) * (1 + side * SLACK) for side in (-1, 1))
        right = {special or (square > limit**2 and (ulp is None or by_parts)) for limit in limits}
    assert bool(compare(kind, both, tolerance).result.mismatched) in right


@pytest.mark.parametrize("kind", [TYPES[name] for name in FLOATS[:-1]], ids=FLOATS[:-1])
@QUICK
@given(data=st.data(), side=st.sampled_from([-1, 0, 1]), sign=st.sampled_from([-1, 1]))
def test_expected_values_are_rounded_once_with_ties_to_even(kind, data, side, sign):
    below = data.draw(st.integers(0, 256**kind.unit // 2 - 2**kind.mantissa - 2))
    tie = float((decode(kind, below)[0] + decode(kind, below + 1)[0]) / 2)
    value = math.nextafter(tie, side * math.inf) if side else tie
    due = below + (side > 0 if side else below % 2)
    assert rounded(np.array([sign * value]), kind).tolist() == [due + (sign < 0) * 256**kind.unit // 2]
