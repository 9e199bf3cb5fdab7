"""Pairs the values that tests pass to their assertions.

A test was not written to be compared. It may take another path in another cell, or use random numbers, so a value that
has no steady counterpart is left out, and the case says so.
"""

import math
from dataclasses import replace

from xrun.compare.types import TYPES
from xrun.record.model import VARIES, CaseResult
from xrun.spool import Spool
from xrun.suites.base import Output

NO_REFERENCE = "their test does not pass in the reference cell"
_ONE_SIDED = "only one of the two cells has them"


def comparable(
    spool: Spool, result: CaseResult, got: Output | None, reference: Output | None, *, is_reference: bool, ran: bool
) -> tuple[Output, Output | None] | None:
    """The two outputs in a form that can be compared, or None if they are left out.

    `ran` is False for a test that failed, and so may have made fewer calls.
    """
    steady = got if is_reference else reference
    if steady and steady.asserted and steady.asserted.varies:
        if got:
            result.left_out[got.name] = VARIES
        return None
    if got and is_reference:
        return got, None
    if got is None or reference is None:
        if ran and (output := got or reference):
            result.left_out[output.name] = _ONE_SIDED
        return None
    if not ran:
        reference = _first_calls(spool, reference, got)
    # NumPy's default integer has 32 bits on a 32-bit target.
    if {got.dtype, reference.dtype} in ({"int32", "int64"}, {"uint32", "uint64"}):
        return _widened(spool, got), _widened(spool, reference)
    return got, reference


def _first_calls(spool: Spool, reference: Output, got: Output) -> Output:
    assert got.asserted and reference.asserted
    one_call = got.shape[1:] if got.asserted.calls > 1 else got.shape
    if got.asserted.calls >= reference.asserted.calls or one_call != reference.shape[1:]:
        return reference
    data = spool.get(reference.digest)[: math.prod(got.shape) * TYPES[reference.dtype].size]
    return replace(reference, shape=got.shape, digest=spool.put(data))


def _widened(spool: Spool, output: Output) -> Output:
    kind, wide = TYPES[output.dtype], output.dtype.replace("32", "64")
    values = kind.values(kind.bits(spool.get(output.digest))).astype("<u8" if wide == "uint64" else "<i8")
    return replace(output, dtype=wide, digest=spool.put(values.tobytes()))
