"""How a cell's tests are shared among processes, and the names by which a test can be chosen."""

import pytest

from xrun.globs import matches_case
from xrun.suites.python.sharing import Shares

ONE_FILE = ["a::first", *(f"a::middle[{n}]" for n in range(4)), "a::last"]


@pytest.mark.parametrize(
    ("unit", "tests", "given"),
    [
        ("files", ONE_FILE, []),
        ("parameters", ONE_FILE, ["a::middle[2]", "a::middle[3]"]),
        ("tests", ONE_FILE, ["a::middle[2]", "a::middle[3]", "a::last"]),
        ("tests", [*ONE_FILE, "b::only"], ["b::only"]),
    ],
)
def test_what_a_second_process_takes(unit, tests, given):
    shares = Shares({name: name[0] for name in tests}, slots=2, unit=unit)
    first, stretch = shares.take(shares.first), shares.new_stretch()
    assert [*shares.take(stretch), *stretch] == given
    assert [*first, *shares.first] == [name for name in tests if name not in given]


@pytest.mark.parametrize(
    ("glob", "matches"),
    [
        *((glob, True) for glob in ("test_a.py", "TestX", "TestX::test_m", "test_m", "test_m[1]", "test_m*")),
        *((glob, False) for glob in ("test_a*", "test_m[2]", "Test", "a.py")),
    ],
)
def test_short_names(glob, matches):
    assert matches_case("tests/test_a.py::TestX::test_m[1]", [glob], "tests/test_a.py") == matches
