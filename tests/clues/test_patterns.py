"""Each pattern in the values or their positions is seen where it is, and not in noise."""

import io

import numpy as np
import pytest
from ml_dtypes import bfloat16

from xrun import Tolerance
from xrun.clues.positions import from_positions
from xrun.clues.values import from_printed, from_values
from xrun.compare.arrays import compare_arrays
from xrun.compare.types import bits_of, type_of

RNG = np.random.default_rng(0)
X = RNG.standard_normal((12, 19)).astype(np.float32)
NOISE = RNG.standard_normal(X.shape).astype(np.float32)
BITS, WHOLE = X.view(np.uint32), (X * 300).astype(np.int32)
LOW = BITS.astype(np.uint16)


def compared(got, due):
    return compare_arrays(type_of(due.dtype), due.shape, bits_of(got), bits_of(due), Tolerance(nan_bits=True))


def in_values(got, due):
    np.save(file := io.BytesIO(), X)
    inputs = {"x": ("float32", file.getvalue())}
    return from_values(type_of(due.dtype), bits_of(got), bits_of(due), compared(got, due), lambda: inputs)


VALUES = {
    "bytes reversed": (X.byteswap(), X, "byte-order"),
    "halves swapped": ((BITS << 16 | BITS >> 16).view(np.float32), X, "byte-order"),
    "comes from the low half": (LOW.view(bfloat16), X.astype(bfloat16), "byte-order"),
    "follow the low half": (((LOW + np.uint16(0x7FFF)) & 0x8000).view(bfloat16), X.astype(bfloat16), "byte-order"),
    "subnormal values have become zero": (X * 0, X * np.float32(1e-40), "flush-to-zero"),
    "sign of zero": (X * 0, -X * 0, "signed-zero"),
    "another sign or payload": (np.float32([np.nan]), -np.float32([np.nan]), "nan-bits"),
    "most negative integer": (np.int32([2**31 - 1]), np.int32([-(2**31)]), "float-to-int"),
    "saturated": (WHOLE.clip(-128, 127).astype(np.int8), WHOLE.astype(np.int8), "unknown"),
    "wrap around": (WHOLE.astype(np.int8), WHOLE.clip(-128, 127).astype(np.int8), "unknown"),
    "multiples of 256": (WHOLE + 768, WHOLE, "char-signedness"),
    "0.5 times": (X / 2, X, "unknown"),
    "transposed": (X.T.copy().reshape(X.shape), X, "unknown"),
    "rounding to bfloat16": (X.astype(bfloat16).astype(np.float32), X, "reduced-precision"),
    "rounding to float16": (X.astype(np.float16).astype(np.float32), X, "reduced-precision"),
    "truncating": ((BITS >> 16).astype(np.uint16).view(bfloat16), X.astype(bfloat16), "unknown"),
}


@pytest.mark.parametrize("words", VALUES)
def test_in_the_values(words):
    got, due, cause = VALUES[words]
    (found,) = in_values(got, due)
    assert (found.cause, found.basis) == (cause, "values") and all(w in found.evidence for w in words.split()), found


@pytest.mark.parametrize("dtype", [np.float32, np.float64, bfloat16, np.int32])
def test_noise_has_no_pattern(dtype):
    assert in_values((NOISE * 1000).astype(dtype), (X * 1000).astype(dtype)) == []


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (np.s_[-1], "last row"),
        (np.s_[:, 16:], "past the last multiple of 4"),
        (np.s_[:, 1::2], "every other lane"),
        (np.s_[:6], "first half of the rows"),
        (np.s_[:, 10:], "second half of the columns"),
        (NOISE > 0, None),
        (np.s_[3, 4], None),
    ],
)
def test_in_the_positions(wrong, words):
    got = X.copy()
    got[wrong] += 1
    found = [each.evidence for each in from_positions(compared(got, X))]
    assert words in found[0] if words else found == []


@pytest.mark.parametrize(
    ("pairs", "causes"),
    [
        ([("7fc00000", "ffc00000")], ["nan-bits"]),
        ([("2147483647", "-2147483648")], ["float-to-int"]),
        ([("0.1428223", "0.1428571"), ("0.2856445", "0.2857143")], ["reduced-precision"]),
        ([("0.1428423", "0.1428571"), ("0.2856945", "0.2857143")], []),
        ([("fast", "slow")], []),
    ],
)
def test_in_printed_numbers(pairs, causes):
    assert [each.cause for each in from_printed(pairs)] == causes
