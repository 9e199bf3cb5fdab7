import tracemalloc

import numpy as np
import pytest

from xrun import Tolerance
from xrun.compare.arrays import compare_arrays
from xrun.compare.types import bits_of, type_of

LOOSE = [Tolerance(ulp=2**64), Tolerance(atol=1e308), Tolerance(rtol=1e308), Tolerance(cosine=1e-9)]


def compare(got, reference, tolerance=None, dtype=np.float32, unwritten=None):
    got, reference = np.asarray(got, dtype), np.asarray(reference, dtype)
    bits = bits_of(got), bits_of(reference)
    return compare_arrays(type_of(dtype), got.shape, *bits, tolerance or Tolerance(), unwritten).result


@pytest.mark.parametrize("tolerance", LOOSE)
@pytest.mark.parametrize("pair", [(np.nan, 1), (1, np.nan), (np.inf, 3e38), (3e38, np.inf), (np.inf, -np.inf)])
def test_no_tolerance_excuses_nan_or_infinity(pair, tolerance):
    result = compare([pair[0], 1], [pair[1], 1], tolerance)
    assert (result.mismatched, result.nonfinite, result.would_pass) == (1, 1, [])


def test_a_nans_sign_counts_only_with_nan_bits():
    assert not compare([np.nan], [-np.nan]).problem
    assert compare([np.nan], [-np.nan], Tolerance(nan_bits=True)).mismatched == 1


def test_the_two_zeros_differ_only_without_a_tolerance():
    assert compare([-0.0], [0.0]).would_pass[0] == {"ulp": 0}
    assert not compare([-0.0], [0.0], Tolerance(ulp=0)).problem


def test_the_ends_of_int64_are_told_apart():
    assert compare([2**63 - 1], [-(2**63)], dtype=np.int64).max_ulp == 2**64 - 1
    assert compare([2**63 - 1], [2**63 - 2], Tolerance(atol=0.5), np.int64).mismatched == 1
    assert compare([2**53 + 1], [0], Tolerance(atol=2.0**53), np.int64).mismatched == 1


def test_an_empty_array_passes():
    result = compare(np.zeros((3, 0)), np.zeros((3, 0)), Tolerance(cosine=0.9))
    assert (result.size, result.problem) == (0, "")


def test_an_array_of_bounds_holds_element_by_element():
    result = compare([[1.5, 1.5], [1.5, 1.5]], np.ones((2, 2)), Tolerance(atol=np.array([1, 0.25])))
    assert ([each.index for each in result.worst], result.used) == ([[0, 1], [1, 1]], 2.0)


def test_cosine_alone_also_bounds_the_norm():
    values = np.arange(1.0, 9.0)
    halved = compare(values / 2, values, Tolerance(cosine=0.999))
    assert "norm is 0.5 times" in halved.problem
    assert not compare(values / 2, values, Tolerance(**halved.would_pass[-1])).problem
    assert not compare(values * 1.01, values, Tolerance(cosine=0.999)).problem
    assert compare(values * 0, values, Tolerance(cosine=0.001)).problem


def test_cosine_must_hold_beside_the_element_bounds():
    assert "cosine similarity 0 is below" in compare([1, 0], [0, 1], Tolerance(atol=2, cosine=0.9)).problem
    assert compare([1, 1.001], [1, 1], Tolerance(ulp=1, cosine=0.9)).mismatched == 1


def test_an_unwritten_element_mismatches_whatever_it_holds():
    result = compare([1, 2], [1, 2], LOOSE[1], unwritten=np.array([False, True]))
    assert result.problem == "1 of 2 elements never written"


def test_the_worst_elements_come_first_from_any_part_of_a_large_array():
    reference = np.ones((300, 1000), np.float32)
    got = (reference.view("u4") + 1).view("f4")
    got[299, 999], got[40, 7] = 3, 2
    result = compare(got, reference)
    assert [each.index for each in result.worst[:3]] == [[299, 999], [40, 7], [0, 0]]
    assert result.where == {name: [299, 999] for name in ("max_abs", "max_rel", "max_ulp")}
    assert sum(map(sum, result.heat_map.counts)) == sum(result.histogram) == result.mismatched == 300_000
    assert result.histogram[:2] == [0, 299_998]


def test_memory_stays_far_below_the_arrays_size():
    reference = np.linspace(1, 2, 8_000_000, dtype=np.float32)
    got = (reference.view("u4") + 1).view("f4")
    tracemalloc.start()
    try:
        assert compare(got, reference).mismatched == got.size
        assert tracemalloc.get_traced_memory()[1] < got.nbytes / 4
    finally:
        tracemalloc.stop()
