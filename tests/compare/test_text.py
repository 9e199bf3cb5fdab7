"""Printed output: numbers as numbers, and the rest as text."""

from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xrun import Tolerance
from xrun.compare import printed
from xrun.compare.ignoring import without
from xrun.compare.text import MOST_LINES, compare_text
from xrun.errors import Cancelled

LOOSE = Tolerance(rtol=1e-3)
seeded = settings(max_examples=200, derandomize=True, database=None, deadline=None)
finite_floats = st.floats(allow_nan=False, allow_infinity=False)


def compared(got, reference, tolerance=LOOSE, **options):
    return compare_text(got.encode(), reference.encode(), tolerance, **options).result


def problem(got, reference, tolerance=LOOSE, **options):
    return compared(got, reference, tolerance, **options).problem


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        ("x=1.0001", "x=1.0"),
        ("1.5e+03 ms", "1500.2 ms"),
        ("15ms", "15.001ms"),
        ("0x1.8p+1", "3.0"),
        ("0xc.90fdaa22168c235p-2", "0x1.921fb54442d18469898cc51701b8p+1"),
        ("-nan", "NaN"),
        ("nan(0x8000) qNaN", "nan nan"),
        ("1.0-nani", "1.0+nani"),
        ("-nan-nanj", "nan+nanj"),
        ("inf", "+Infinity"),
        ("[ 9.9999, 1.0]", "[10.0001, 1.0]"),
        ("1.0-2.5001i", "1.0-2.5i"),
        ("[1.+2.j]", "[1.0001+1.9999j]"),
        ("1e-05-2e-05i", "1.0001e-05-2.0001e-05i"),
        ("0.99999D+10", "1.00000D+10"),
        ("9.9999d-01", "1.d0"),
        ("9.9999Q+4000", "1.0000Q+4001"),
        ("0.99999-100", "0.10000E-99"),
        ("0.99999+100", "0.10000+101"),
        ("100.", "99.9999"),
        ("sum 100.", "sum 100.01"),
        ("x = 16777216.", "x = 16777218."),
        ("[16777216. 1.]", "[16777218. 1.]"),
        ("row 16777216. 1.", "row 16777218. 1."),
        ("1e5", "9.99999e4"),
        ("15e-3", "15.001e-3"),
        ("00000100", "099.9999"),
        ("error......1.0001e-3", "error......1.0e-3"),
        ("1.0001f", "1.0f"),
        ("\x1b[1;32m1.0001\x1b[0m", "\x1b[1;32m1.0\x1b[0m"),
        ("π≈3.1416\r\n", "π≈3.1415\r\n"),
    ],
)
def test_within_tolerance(got, reference):
    assert not problem(got, reference) and not problem(reference, got)
    assert problem(got, reference, Tolerance(nan_bits=True)) or got in ("inf", "0x1.8p+1")


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        ("10000000000000000000000001", "10000000000000000000000000"),
        ("count 100001", "count 100000"),
        ("Processed 100001.", "Processed 100000."),
        ("errors: 100001. Done", "errors: 100000. Done"),
        ("1.0e400", "2.0e400"),
        ("1.0e-400", "2.0e-400"),
        ("1.0e-400", "0.0"),
        ("0x1p+5000", "0x1p+5001"),
        ("1.0e400", "inf"),
        ("nan", "1.0"),
        ("nan", "inf"),
        ("-inf", "inf"),
        ("1.0 ok", "1.0 no"),
        ("1.0", "1.0 2.0"),
        ("1.0", "1.0\n"),
        ("1.0\n", "1.0\n2.0\n"),
        ("1 2", "12"),
        ("- 1.0", "-1.0"),
        ("a b", "a  b"),
        ("", "1.0"),
        ("", "\n"),
    ],
)
def test_beyond_any_small_tolerance(got, reference):
    assert problem(got, reference) and problem(reference, got)


@pytest.mark.parametrize("exponent", ["D+10", "d10", "Q+10", "E+010", "+100"])
def test_atol_bounds_the_number_and_not_its_first_digits(exponent):
    assert problem(f"1.0001{exponent}", f"1.0009{exponent}", Tolerance(atol=1e-3))


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        ("7e01", "70e0"),
        ("7e01", "70"),
        ("1e10", "10e9"),
        ("0e12", "0e34"),
        ("1d10", "1e10"),
        ("0010", "10"),
        ("00001000", "00001001"),
        ("3e800000", "3e900000"),
        ("0x1000", "0x1001"),
        ("100000f", "100001f"),
        ("v1.2.3001", "v1.2.3000"),
        ("10.0.0.1", "10.0.0.2"),
        ("x1.0001", "x1.0"),
        ("gcc-12.2", "gcc-12.3"),
        ("libm-2.10", "libm-2.1"),
        ("case-1000", "case-1001"),
        ("5x1p3", "5x1p4"),
        ("41d4-123e-4567-a716", "41d4-124e-4567-a716"),
        ("1234567e-4567-a716", "7654321e-4567-a716"),
    ],
)
def test_hex_words_and_names_are_never_equal_numbers(got, reference):
    for tolerance in (Tolerance(), Tolerance(atol=1e9, rtol=0.9)):
        assert problem(got, reference, tolerance, tolerant_integers=True)
        assert not problem(f"{got} 1.0", f"{got} 1.00", tolerance)


def test_without_a_tolerance_only_equal_values_pass():
    assert not problem("1.50", "1.5", Tolerance())
    assert not problem("100.", "1e+02", Tolerance())
    assert problem("-0.0", "0.0", Tolerance())
    assert problem("0.10000000000000000001", "0.1", Tolerance())


def test_a_gap_of_just_the_tolerance_passes():
    assert not problem("1.1 7.000001 2.00000000000000000", "1.0 7.100001 2.10000000000000000", Tolerance(atol=0.1))
    assert problem("1.1000000000001", "1.0", Tolerance(atol=0.1))


def test_tolerant_integers_and_the_finding_that_points_to_them():
    assert "`integers: tolerant`" in problem("16777216", "16777218")
    assert "`integers: tolerant`" in problem("16777216", "16777218", Tolerance())
    assert "integers" not in problem("3", "4")
    assert not problem("16777216", "16777218", tolerant_integers=True)
    assert compared("3", "4", tolerant_integers=True).would_pass


@pytest.mark.parametrize(
    ("got", "reference"), [("1.0 -2.0", "1.0 2.0"), ("1 -2", "1 2"), ("1.0 1.0e400", "1.0 -1.0e400"), ("1e-400", "0.0")]
)
def test_a_cosine_floor_leaves_no_number_unchecked(got, reference):
    assert problem(got, reference, Tolerance(cosine=0.99), tolerant_integers=True)
    assert not problem("1.0 2.001", "1.0 2.0", Tolerance(cosine=0.99))


@pytest.mark.parametrize(
    ("got", "reference", "message"),
    [
        ("took 3 ms\nsum = 2.5\n", "took 41 ms\nsum = 2.0\n", "line 2, column 7: 2.5 for 2.0"),
        ("took 3 ms\ntook 4 ms\né 2.5", "é 2.0\ntook 5 ms", "line 3, column 3: 2.5 for 2.0"),
        ("1.0001 passed\n", "1.0 paused\n", "line 1, column 8: passed for paused"),
        ("bits 0000803f\n", "bits 3f800000\n", "line 1, column 6: 0000803f for 3f800000"),
        ("a\n", "a\nb c\n", "line 2, column 1: (the output ends here) for b c"),
        ("a\n", "a", "line 2, column 1: (a line break) for (the output ends here)"),
        ("a\nb\n2.0\n", "a\nb 1\n3.0\n", "line 2, column 2: (nothing) for 1 (2 differences in all)"),
    ],
)
def test_a_difference_has_its_line_and_column(got, reference, message):
    sides = (without(text, ["took .* ms"]) for text in (got, reference))
    assert compare_text(*sides, LOOSE).result.problem == message


def test_bytes_that_are_not_utf8_differ_from_their_escapes():
    assert compare_text(b"\xff 1.0", b"\\xff 1.0", LOOSE).result.problem
    assert not compare_text(b"\xff\0 1.0", b"\xff\0 1.0001", LOOSE).result.problem


def test_it_stops_counting_lines_whose_text_differs():
    assert f"at least {MOST_LINES:,} differences" in problem("a\n" * 5000, "b\n" * 5000)


@pytest.mark.parametrize("unit", [b"1.5\n", b"1.5 ", b"-1.5", b"a", b"1", b" ", b"(ignored)\n"])
def test_it_can_be_stopped_after_any_block(unit):
    calls = []

    def check_stop():
        if len(calls) == 5:
            raise Cancelled("interrupted")
        calls.append(None)

    text = unit * (6 * printed.BLOCK // len(unit))
    assert max(block.kept.size for block in printed.blocks(text)) <= printed.BLOCK + 1
    with pytest.raises(Cancelled):
        compare_text(text, text, LOOSE, check_stop=check_stop)


STYLES = {
    "hex": float.hex,
    "shortest": repr,
    "%g": "%g".__mod__,
    "%.3f": "%.3f".__mod__,
    "%.12e": "%.12e".__mod__,
    "%.25e": "%.25e".__mod__,
    "fortran": lambda value: f"{value:.8E}".replace("E", "D"),
}


def exact(word):
    return Fraction(float.fromhex(word)) if "x" in word else Fraction(Decimal(word.replace("D", "E")))


@settings(seeded, max_examples=600)
@given(
    finite_floats | st.floats(-1e3, 1e3),
    st.sampled_from([0, 2e-16, 1e-12, -1e-7, 1e-3, -0.4, -2]),
    st.lists(st.sampled_from(list(STYLES)), min_size=1, max_size=2),
    st.sampled_from([0, 1e-300, 1e-9, 1e-3]),
    st.sampled_from([0, 1e-15, 1e-6]),
)
def test_the_verdict_is_that_of_exact_arithmetic(value, change, styles, atol, rtol):
    got, reference = STYLES[styles[0]](value / 2 / (1 + change)), STYLES[styles[-1]](value / 2)
    gap, bound = abs(exact(got) - exact(reference)), Fraction(atol) + Fraction(rtol) * abs(exact(reference))
    result = compared(got, reference, Tolerance(atol=atol, rtol=rtol), tolerant_integers=True)
    if not gap or abs(gap - bound) > bound / 10**14:  # the tolerance is itself rounded to a float64
        assert bool(result.problem) == (gap > bound)
    assert result.max_abs == pytest.approx(float(gap), rel=1e-14, abs=5e-324)
    assert not any(problem(got, reference, Tolerance(**each), tolerant_integers=True) for each in result.would_pass)


@seeded
@given(finite_floats, finite_floats)
def test_hex_floats_are_read_exactly_and_a_suggested_tolerance_passes(a, b):
    result = compared(a.hex(), b.hex(), Tolerance())
    assert bool(result.problem) == (a.hex() != b.hex())
    assert not any(problem(a.hex(), b.hex(), Tolerance(**each)) for each in result.would_pass)


WORDS = st.sampled_from(["1.5", "1.5001", "-2.5", "7", "100.", "nan", "0x1.ap+1", "7e01", "sum", "(ignored)"])
GAPS = st.sampled_from([" ", "   ", "\n", ", ", ";", "\n\n", "\x1b[1;32m"])


@seeded
@given(st.lists(st.tuples(WORDS, WORDS, st.integers(0, 5), GAPS), max_size=40), st.integers(24, 60))
def test_the_size_of_the_blocks_changes_nothing(items, size):
    got = "".join((word if same else other) + gap for word, other, same, gap in items)
    reference = "".join(word + gap for word, _, _, gap in items)
    whole = compared(got, reference)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(printed, "BLOCK", size)
        pieces = compared(got, reference)
    assert (pieces.problem, pieces.size, pieces.where) == (whole.problem, whole.size, whole.where)
    assert pieces.cosine == pytest.approx(whole.cosine)


@settings(seeded, max_examples=500)
@given(st.text("0123456789.+-eEdDqxXpnaifs_() \n", max_size=25), st.integers(0, 25), st.sampled_from("gz#"))
def test_any_text_can_be_read_and_a_stray_character_is_found(text, at, stray):
    assert not problem(f"{text}\n1.0", f"{text}\n1.00", Tolerance())
    assert problem(text[:at] + stray + text[at:], text) or "nan(" in text
