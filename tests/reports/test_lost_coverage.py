"""`diff` finds code that is no longer covered, wherever an edit has put it."""

import pytest

from xrun.record.coverage import Function, Measurement, SourceFile
from xrun.reports.lost_coverage import lost_coverage


def measurement(name, lines, functions=()):
    """Each character is a line. A capital letter has run, and the same small letter has not."""
    file = SourceFile(
        fingerprints=[ord(each.lower()) for each in lines],
        compiled=True,
        counts={number: int(each.isupper()) for number, each in enumerate(lines, 1)},
        functions=[Function(name=each, first=1, last=2, calls=calls) for each, calls in functions],
    )
    return Measurement(root="/", cells=[], files={name: file})


@pytest.mark.parametrize(
    ("name", "lines", "lost"),
    [
        ("a.c", "ABCDEf", None),
        ("a.c", "xyABCDEf", None),
        ("a.c", "ABCdef", "lines 4-5"),
        ("a.c", "deABCf", "lines 1-2"),
        ("a.c", "ABxDEf", "line 3"),
        ("renamed.c", "XABCdEf", "line 5"),
        ("other.c", "avwxyz", None),
    ],
)
def test_lines_are_followed(name, lines, lost):
    found = list(lost_coverage(measurement("a.c", "ABCDEf"), measurement(name, lines)))
    assert found == ([(name, f"{lost}, no longer run")] if lost else [])


def test_a_function_that_shares_its_lines_with_another():
    old, new = (measurement("a.h", "AB", [("sse", 1), ("avx", calls)]) for calls in (1, 0))
    assert list(lost_coverage(old, new)) == [("a.h", "avx, no longer called")]
    assert list(lost_coverage(new, new)) == []
