"""What the output of Catch2, doctest, cmocka, Unity or TAP says of the sub-tests in a test that is one case."""

import re
from dataclasses import dataclass

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TOTALS = re.compile(
    r"(?m)^(?:\[doctest\] test cases:|test cases:|All tests passed|\[[ =A-Z]{10}\] .* test\(s\)|\d+ Tests \d).*"
)
_ALL = re.compile(r"test cases: *(\d+) \||in (\d+) test cases?\)|(\d+) test\(s\) run|^(\d+) Tests")
_SKIPPED = re.compile(r"^test cases: .* (\d+) skipped|SKIPPED .* (\d+) test\(s\)|(\d+) Ignored")
"""doctest's own number is not among these, since its total leaves them out."""
_FAILED = re.compile(r"(\d+) failed(?! as expected)|FAILED .* (\d+) test\(s\)|(\d+) Failures")
_TAP_PLAN = re.compile(r"(?m)^1\.\.\d")
_TAP_TEST = re.compile(r"(?m)^(not )?ok\b[ \d-]*([^\n#]*)(#\s*(?i:skip|todo))?")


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
    printed = without_colour(printed)
    lines = _TOTALS.findall(printed)
    every, skipped, failed = (
        [int("".join(found)) for line in lines for found in pattern.findall(line)]
        for pattern in (_ALL, _SKIPPED, _FAILED)
    )
    tap = _TAP_TEST.findall(printed) if _TAP_PLAN.search(printed) else []
    counting = [has_failed for has_failed, _, directive in tap if not directive]
    return Totals(
        ran=sum(every) - sum(skipped) + len(counting),
        failed=sum(failed) + sum(map(bool, counting)),
        left_out=sorted(name.strip() for _, name, directive in tap if directive and name.strip()),
        has_none=bool(every) and not any(every) and not tap,
    )
