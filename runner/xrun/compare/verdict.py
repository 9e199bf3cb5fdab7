"""The last steps of both array and text comparisons: check the cosine, describe the problem, suggest tolerances."""

import math
import sys
from typing import Any

from xrun.compare.rounding import rounded, written
from xrun.record.model import OutputResult
from xrun.tolerance import Tolerance


def finite(value: float) -> float:
    """Clamp an error to the largest finite float, because JSON cannot hold infinity."""
    return min(float(value), sys.float_info.max)


def set_cosine(result: OutputResult, cross: float, got: float, reference: float, scale: float = 1.0) -> None:
    """Set the cosine and the norm ratio from the sums of got * reference, got squared and reference squared."""
    if got and reference:
        result.cosine = max(-1.0, min(1.0, cross / (math.sqrt(got) * math.sqrt(reference))))
        result.norm_ratio = finite(math.sqrt(got) / math.sqrt(reference) * scale)
    else:
        result.cosine, result.norm_ratio = (0.0, None) if got or reference else (1.0, 1.0)


def _norm_limit(floor: float) -> float:
    """Return the largest ratio of norms that passes when the tolerance has only a cosine.

    A cosine floor allows an error of direction as large as the sine of its angle. The length may be off by the same
    fraction.
    """
    return 1 + math.sqrt(1 - floor * floor)


def _cosine_problem(result: OutputResult, tolerance: Tolerance) -> str:
    if tolerance.cosine is None or result.cosine is None or not result.max_abs:
        return ""
    if result.cosine < tolerance.cosine:
        found = written(rounded(result.cosine, tolerance.cosine, 9), 9)
        return f"cosine similarity {found} is below {written(tolerance.cosine, 9)}"
    ratio, limit = result.norm_ratio or 0.0, _norm_limit(tolerance.cosine)
    if not tolerance.bounds_elements and not 1 / limit <= ratio <= limit:
        return f"its norm is {ratio:.6g} times the reference's, though the cosine is {result.cosine:.9g}"
    return ""


def settle(result: OutputResult, tolerance: Tolerance, *, beside_zero: bool, noun: str = "elements") -> None:
    """Fill in the result's `problem` and `would_pass`.

    `beside_zero` says that some element is nonzero where its reference is 0, so that no relative tolerance can pass.
    """
    cosine = _cosine_problem(result, tolerance)
    problems = []
    if result.unwritten:
        problems.append(f"{result.unwritten:,} of {result.size:,} {noun} never written")
    if result.mismatched > result.unwritten:
        special = f", {result.nonfinite:,} by NaN or infinity" if result.nonfinite and not result.unwritten else ""
        problems.append(f"{result.mismatched:,} of {result.size:,} {noun} differ{special}")
    result.problem = "; ".join([*problems, cosine] if cosine else problems)
    if not result.problem or result.nonfinite or result.unwritten or result.max_abs is None:
        return
    passing: list[dict[str, Any]] = [] if result.max_ulp is None else [{"ulp": result.max_ulp}]
    # Each suggestion is slightly loosened to cover rounding in the division and the product, so that it really passes.
    if result.max_abs < sys.float_info.max:
        atol = math.nextafter(result.max_abs, math.inf) if result.max_abs >= 2**53 else result.max_abs
        passing.append({"atol": atol})
    # A ratio near the ends of float64's range is not exact, and could be too small.
    if not beside_zero and result.max_rel is not None and (1e-300 < result.max_rel < 1e300 or not result.max_abs):
        passing.append({"rtol": result.max_rel * (1 + 2**-50)})
    if cosine and result.cosine and result.norm_ratio:
        spread = max(result.norm_ratio, 1 / result.norm_ratio) - 1
        if (floor := min(result.cosine, math.sqrt(max(0.0, 1 - spread * spread))) - 2**-50) > 0:
            passing.append({"cosine": floor})
    result.would_pass = passing
