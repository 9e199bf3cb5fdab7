"""The errors of an output as the reports show them, so that no figure seems to contradict the output's verdict."""

from typing import NamedTuple

from xrun.compare.rounding import rounded
from xrun.record.model import CaseResult, OutputResult, Status


class Measures(NamedTuple):
    """The figures are rounded. One that does not apply to the output, or that would mislead, is None."""

    ulp: int | None
    absolute: float | None
    relative: float | None
    used: float | None
    cosine: float | None
    fails: bool
    left_out: str
    """The kind of mismatch that the largest errors do not count, if the output has any."""


def measures(output: OutputResult) -> Measures:
    def beside(value: float | None, bound: float | None, digits: int = 3) -> float | None:
        return value and rounded(value, bound, digits)

    fails, stated = bool(output.problem), output.tolerance
    left_out = "unwritten elements" if output.unwritten else "NaN or infinity" if output.nonfinite else ""
    if fails and not output.max_abs:
        return Measures(None, None, None, None, None, fails, left_out)
    # An output can fail for a reason that the share does not measure, such as a NaN, its cosine or a different word.
    used = None if left_out or (fails and (output.used or 0) <= 1) else output.used
    return Measures(
        ulp=output.max_ulp,
        absolute=beside(output.max_abs, stated.get("atol")),
        relative=beside(output.max_rel, stated.get("rtol")),
        used=beside(used, 1),
        cosine=None if left_out else beside(output.cosine, stated.get("cosine"), 9),
        fails=fails,
        left_out=left_out,
    )


def why_close(case: CaseResult) -> str:
    """Say why a case is `close` although all its errors are 0. For any other case, return ""."""
    if case.status is not Status.CLOSE or any(each.max_abs or each.max_rel for each in case.outputs):
        return ""
    compared = (output for output in case.outputs if output.against)
    ways = dict.fromkeys(way for output in compared for way in _differences_without_error(output))
    return f"every error is 0, and the only difference is {', or '.join(ways)}" if ways else ""


def _differences_without_error(output: OutputResult) -> list[str]:
    """The ways in which a passing output can have other bits than its reference, but no error."""
    is_text = output.dtype == "text"
    if not (output.size if is_text else "float" in output.dtype or "complex" in output.dtype):
        return []
    possible = {
        "another NaN (its sign or payload)": not output.tolerance.get("nan_bits"),
        "the sign of a zero": bool(output.tolerance.keys() - {"nan_bits"}),
        "how a number is written": is_text,
    }
    return [words for words, holds in possible.items() if holds]
