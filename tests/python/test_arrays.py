"""`compare: arrays` compares what unmodified tests pass to numpy.testing."""

import re

import pytest

TESTS = """
    import os, sys
    import numpy as np
    import pytest
    from numpy.ma import testutils
    from numpy.testing import assert_allclose, assert_almost_equal, assert_array_equal, assert_equal

    IS_OTHER = os.environ["XRUN_CELL"] != "x86_64/debug"

    def test_passes_on_both_with_other_values():
        read = np.frombuffer(bytes(range(8)), np.uint16)
        assert_array_equal(read, read.copy())

    def test_within_the_assertions_tolerance():
        assert_allclose(np.ones(3) + 1e-4 * IS_OTHER, 1, rtol=1e-3)
        assert_almost_equal(1 + 1e-4 * IS_OTHER, 1, decimal=3)

    def test_fails_in_a_loop():
        for n in range(5):
            assert_array_equal([n, n + (IS_OTHER and n == 2)], [n, n])

    def test_what_is_equal_on_every_machine():
        for dtype in ("<f4", ">i2", "c8", "?", "M8[s]", np.longdouble):
            values = np.arange(4).astype(dtype)
            assert_equal({"a": (values, "text", None)}, {"a": (values, "text", None)})
        assert_equal(np.zeros(2, "i4,f8"), np.zeros(2, "i4,f8"))
        assert_array_equal(np.array([-0.0 if IS_OTHER else 0.0, np.nan]), [0, np.nan])
        assert_allclose(np.ma.array([1.0, 2 + IS_OTHER], mask=[0, 1]), np.ma.array([1.0, 2], mask=[0, 1]))

    def same(values):
        assert_array_equal(values, values)

    def test_what_varies():
        same(np.random.default_rng().random(9))
        same([ord(each) for each in set("abcdefghijkl")])
        same(np.ones(9))

    def test_other_masks():
        values = np.ma.array([0, 0], mask=[0, IS_OTHER])
        testutils.assert_equal(values, values)

    def test_an_assertion_on_one_side():
        if IS_OTHER:
            assert_equal(2, 2)

    @pytest.mark.skipif(not IS_OTHER, reason="not in the reference")
    def test_without_a_reference():
        assert_equal(3, 3)
"""
SUITE = {"pytest": ".", "packages": "python3-numpy", "compare": "arrays"}


def test_against_s390x(project):
    run = project.write({"test_a.py": TESTS}).matrix(["x86_64", "s390x"], py=SUITE).run()
    cases = {each["case"].partition("::test_")[2]: each for each in run.results["cases"] if "s390x" in each["cell"]}
    assert {name: each["status"] for name, each in cases.items()} == {
        "passes_on_both_with_other_values": "differs",
        "within_the_assertions_tolerance": "close",
        "fails_in_a_loop": "failed",
        "what_is_equal_on_every_machine": "close",  # -0.0 has other bits than 0.0
        "what_varies": "identical",
        "other_masks": "differs",
        "an_assertion_on_one_side": "identical",
        "without_a_reference": "identical",
    }, run
    assert "byte-order" in {each["cause"] for each in cases["passes_on_both_with_other_values"]["suspected"]}
    actual, desired = cases["fails_in_a_loop"]["outputs"]
    assert ([each["index"] for each in actual["worst"]], actual["shape"], desired["mismatched"]) == (
        [[2, 1]],
        [3, 2],
        0,
    )
    assert set(cases["what_is_equal_on_every_machine"]["left_out"].values()) == {"they are not plain numbers"}
    assert (len(cases["what_varies"]["left_out"]), len(cases["what_varies"]["outputs"])) == (4, 2)
    assert re.search(r"4 of \d+ arrays are left out, since they vary between two runs of the reference", run.stdout)
    assert "only one of the two cells" in run.stdout and "does not pass in the reference cell" in run.stdout
    assert not run.remarks and "arrays are left out" in (run.folder / "summary.md").read_text()


def test_the_suites_tolerance_wins_and_repeats_agree(project):
    project.write({"test_a.py": TESTS}).matrix("x86_64", "debug release", py=SUITE | {"tolerance": {"rtol": 1e-6}})
    run = project.run("-k", "test_within*", "-k", "test_what_varies", "--repeat", "2")
    assert list(run.statuses("x86_64/release").values()) == ["differs", "identical"], run


@pytest.mark.slow
def test_values_that_vary_only_outside_the_reference_are_a_finding(project):
    test = """
        import os, random
        from numpy.testing import assert_equal
        def test_a():
            value = random.random() if "release" in os.environ["XRUN_CELL"] else 0.5
            assert_equal(value, value)
    """
    run = project.write({"test_a.py": test}).matrix("x86_64", "debug release", py=SUITE).run()
    assert run.red_cells() == {"x86_64/release"}


def test_no_arrays_at_all_is_a_warning(project):
    run = project.write({"test_a.py": "def test_a(): pass"}).matrix("x86_64", "debug release", py=SUITE).run("--strict")
    assert run.code == 3 and "no test passes numbers to numpy.testing" in run.stdout


@pytest.mark.slow
def test_the_default_integer_of_a_32_bit_target(project):
    test = "import numpy as np\ndef test_a(): np.testing.assert_equal(np.arange(-2, 2), [-2, -1, 0, 1])"
    run = project.write({"test_a.py": test}).matrix(["x86_64", "i686"], py=SUITE).run()
    assert run.statuses("i686/debug") == {"test_a.py::test_a": "identical"}, run


@pytest.mark.slow
def test_repro_and_explain(project, tmp_path):
    run = project.write({"test_a.py": TESTS}).matrix(["x86_64", "s390x"], py=SUITE).run("-k", "test_passes*")
    explained = project.xrun("explain", run.folder).stdout
    assert "suspected byte-order" in explained and "wheels and Debian's packages come ready built" in explained
    name = "test_passes_on_both_with_other_values"
    bundled = project.xrun("repro", run.folder, "s390x/debug", name, "--bundle", tmp_path / "bundle")
    assert bundled.code == 1 and "was tried, and reproduces the finding" in bundled.stdout, bundled
