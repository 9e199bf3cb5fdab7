"""What the output of Catch2, doctest, cmocka, Unity or TAP says of the sub-tests in a test that is one case."""

import re
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# These start with a line break and not with ^, which makes the search of a long output several times faster.
_TOTALS = re.compile(
    r"\n((?:(?:\[doctest\] )?test cases:|All tests passed|\[[ =A-Z]{10}\] .* test\(s\)|\d+ Tests \d).*)"
)
_TAP_PLAN = re.compile(r"\n1\.\.\d")
_TAP_TEST = re.compile(r"\n(not )?ok\b")
_TAP_LEFT_OUT = re.compile(r"\n(not )?ok\b[ \d-]*+([^\n#]*+)#\s*(?i:skip|todo)")
_ALL = re.compile(r"test cases: *(\d+) \||in (\d+) test cases?\)|(\d+) test\(s\) run|^(\d+) Tests")
_SKIPPED = re.compile(r"^test cases: .* (\d+) skipped|SKIPPED .* (\d+) test\(s\)|(\d+) Ignored")
"""doctest's own number is not among these, since its total leaves them out."""
_FAILED = re.compile(r"(\d+) failed(?! as expected)|FAILED .* (\d+) test\(s\)|(\d+) Failures")


@dataclass(frozen=True)
class Totals:
    ran: int
    failed: int
    left_out: list[str]
    """The names of the TAP tests that were skipped, or that have a TODO."""
    has_none: bool
    """Whether it says that there were no sub-tests at all."""


def without_colour(printed: str) -> str:
    return _COLOUR.sub("", printed)


def totals_in(printed: str) -> Totals:
    printed = f"\n{without_colour(printed)}"
    lines = _TOTALS.findall(printed)
    every, skipped, failed = (
        [int("".join(found)) for line in lines for found in pattern.findall(line)]
        for pattern in (_ALL, _SKIPPED, _FAILED)
    )
    tap = _TAP_TEST.findall(printed) if _TAP_PLAN.search(printed) else []
    left_out = _TAP_LEFT_OUT.findall(printed) if tap and "#" in printed else []
    return Totals(
        ran=sum(every) - sum(skipped) + len(tap) - len(left_out),
        failed=sum(failed) + tap.count("not ") - sum(bool(has_failed) for has_failed, _ in left_out),
        left_out=sorted(filter(None, (name.strip() for _, name in left_out))),
        has_none=bool(every) and not any(every) and not tap,
    )
