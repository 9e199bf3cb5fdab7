"""What arrays and printed numbers share: the cosine rule, the tolerance that would pass, and the sentence."""

import math
import sys
from typing import Any

from xrun.record.model import OutputResult
from xrun.tolerance import Tolerance


def finite(value: float) -> float:
    """JSON has no infinity, and an error too large for a float is as large as one can be."""
    return min(float(value), sys.float_info.max)


def set_cosine(result: OutputResult, cross: float, got: float, reference: float, scale: float = 1.0) -> None:
    """From the sums of got * reference, got squared and reference squared."""
    if got and reference:
        result.cosine = max(-1.0, min(1.0, cross / (math.sqrt(got) * math.sqrt(reference))))
        result.norm_ratio = finite(math.sqrt(got) / math.sqrt(reference) * scale)
    else:
        result.cosine, result.norm_ratio = (0.0, None) if got or reference else (1.0, 1.0)


def _norm_limit(floor: float) -> float:
    """A cosine floor lets the direction err by the sine of its angle. Alone, it lets the length err by as much."""
    return 1 + math.sqrt(1 - floor * floor)


def _cosine_problem(result: OutputResult, tolerance: Tolerance) -> str:
    if tolerance.cosine is None or result.cosine is None or not result.max_abs:
        return ""
    if result.cosine < tolerance.cosine:
        return f"cosine similarity {result.cosine:.9g} is below {tolerance.cosine:.9g}"
    ratio, limit = result.norm_ratio or 0.0, _norm_limit(tolerance.cosine)
    if not tolerance.bounds_elements and not 1 / limit <= ratio <= limit:
        return f"its norm is {ratio:.6g} times the reference's, though the cosine is {result.cosine:.9g}"
    return ""


def settle(result: OutputResult, tolerance: Tolerance, *, beside_zero: bool, noun: str = "elements") -> None:
    """Fill in `problem` and `would_pass`. `beside_zero`: an output is not 0 where its reference is."""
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
    # Each is raised past the roundings of the division and the product, so that it does pass.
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
