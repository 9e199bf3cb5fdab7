"""Printed output: numbers as numbers, and the rest as text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xrun import Tolerance
from xrun.compare.text import compare_text, without

LOOSE = Tolerance(rtol=1e-3)


def problem(got, reference, tolerance=LOOSE):
    return compare_text(got, reference, tolerance).result.problem


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        ("x=1.0001", "x=1.0"),
        ("1.5e+03 ms", "1500.2 ms"),
        ("0x1.8p+1", "3.0"),
        ("-nan", "NaN"),
        ("inf", "Infinity"),
        ("[ 9.9999, 1.0]", "[10.0001, 1.0]"),
        ("1.0-2.5001i", "1.0-2.5i"),
    ],
)
def test_within_tolerance(got, reference):
    assert not problem(got, reference)


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        ("3e800000", "3e900000"),
        ("10000000000000000000000001", "10000000000000000000000000"),
        ("count 100001", "count 100000"),
        ("1.0e400", "2.0e400"),
        ("1.0e-400", "2.0e-400"),
        ("nan", "1.0"),
        ("-inf", "inf"),
        ("v1.2.3001", "v1.2.3000"),
        ("1.0 ok", "1.0 no"),
        ("1.0", "1.0 2.0"),
        ("1.0\n", "1.0\n2.0\n"),
        ("", "1.0"),
    ],
)
def test_beyond_any_small_tolerance(got, reference):
    assert problem(got, reference) and problem(reference, got)


def test_without_a_tolerance_only_equal_values_pass():
    assert not problem("1.50", "1.5", Tolerance())
    assert problem("-0.0", "0.0", Tolerance())
    assert problem("0.10000000000000000001", "0.1", Tolerance())


def test_a_difference_has_its_line_and_column_though_lines_are_ignored():
    got, reference = (without(f"took {ms} ms\nsum = {value}\n", ["took .* ms"]) for ms, value in ((3, 2.5), (41, 2.0)))
    assert problem(got, reference) == "line 2, column 7: 2.5 for 2.0"


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(allow_nan=False, allow_infinity=False))
def test_hex_floats_are_read_exactly_and_a_suggested_tolerance_passes(a, b):
    result = compare_text(a.hex(), b.hex(), Tolerance()).result
    assert bool(result.problem) == (a.hex() != b.hex())
    assert not any(problem(a.hex(), b.hex(), Tolerance(**each)) for each in result.would_pass)
