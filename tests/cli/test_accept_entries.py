"""The entries that `xrun accept` writes cover the findings, and nothing else."""

import random
from itertools import product

import numpy as np
import pytest

from xrun.cli.accept.bounds import tightest_bound
from xrun.cli.accept.entries import narrowest_entries
from xrun.compare.arrays import compare_arrays
from xrun.compare.text import compare_text
from xrun.compare.types import bits_of, type_of
from xrun.globs import matches_case, may_match_inside
from xrun.jobs.known import known_entries
from xrun.matrix.editing import with_known
from xrun.matrix.load import load_matrix
from xrun.record.model import FINDINGS, WHOLE_SUITE, CaseResult, SavedArray, Status
from xrun.record.verdict import covers
from xrun.tolerance import EXACT, Tolerance

PARENTS = {
    **dict.fromkeys(["dot", "dot[n=1]", "*", "d?t", "=dot", "no", "T", "t.py", WHOLE_SUITE], ""),
    **dict.fromkeys(["T/a", "T/a*", "T/a[1]"], "T"),
    **dict.fromkeys(["t.py::f", "t.py::f[a*]", "t.py::f[ab]", "t.py::f::g"], "t.py"),
    "sub/t.py::f": "sub/t.py",
}


@pytest.mark.parametrize("seed", range(12))
def test_entries_cover_exactly_the_findings(tmp_path, seed):
    rng = random.Random(seed)
    possible = [
        CaseResult(cell=cell, suite=suite, case=name, parent=PARENTS[name], status=status)
        for cell, suite, name, status in product(["a/x", "a/xy", "b/x"], ["s", "no"], PARENTS, FINDINGS)
    ]
    chosen = rng.choices(possible, [9 if each.status is Status.UNBUILT else 1 for each in possible], k=40)
    findings = list({each.key: each for each in chosen}.values())
    text = with_known("m", "targets: s390x\n", narrowest_entries(findings, "old"))
    known = known_entries(load_matrix(tmp_path / "m", text=text))
    for case in possible:
        assert sum(case.status in entry.status and covers(entry, case) for entry in known) == (case in findings), case


def test_only_a_full_product_shares_an_entry():
    pairs = [("a/x", "p"), ("a/x", "q"), ("b/x", "p"), ("b/x", "q"), ("b/x", "r")]
    cases = [CaseResult(cell=cell, suite="s", case=name, status=Status.FAILED) for cell, name in pairs]
    found = [(entry["cell"], entry["case"]) for entry in narrowest_entries(cases, "old")]
    assert found == [(["a/x", "b/x"], ["=p", "=q"]), ("b/x", "=r")]


def test_an_exact_name_can_select_a_sub_test():
    assert may_match_inside("T", "=T/a*") and not may_match_inside("T", "=T") and not may_match_inside("T", "=*")
    assert matches_case("T/a*", ["=T/a*"], "T") and matches_case("T/b", ["=T/a*", "T"], "T")


def compared(got, reference, tolerance=EXACT):
    if isinstance(got, bytes):
        return compare_text(got, reference, tolerance).result
    return compare_arrays(type_of(got.dtype), got.shape, bits_of(got), bits_of(reference), tolerance).result


def bound_for(folder, *outputs):
    case = CaseResult(cell="a/x", suite="s", case="c", status=Status.DIFFERS)
    for index, (got, reference, *tolerance) in enumerate(outputs):
        case.outputs.append(result := compared(got, reference, *tolerance))
        result.against = "b/x"
        if result.problem and not isinstance(got, bytes):
            np.save(folder / f"{index}.npy", reference)
            result.reference = SavedArray(file=f"{index}.npy", dtype=result.dtype)
    return tightest_bound(case, folder)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("outputs", "bound"),
    [
        ([(floats(1 + 3 * 2**-23, 2), floats(1, 2))], {"ulp": 3}),
        ([(floats(1, 2, 3, 1.2345e-7), floats(1, 2, 3, 0))], {"atol": 1.24e-7}),
        ([(floats(1e-9, 1, 3e20), floats(1e-9, 1, 1e19))], {"rtol": 29.1}),
        ([(np.array([2**62 + 1001]), np.array([2**62]))], {"ulp": 1001}),
        ([(floats(-0.0), floats(0))], {"ulp": 0}),
        ([(b"x 1.0001\n", b"x 1.0000\n")], {"rtol": 0.000101}),
        ([(floats(1 + 2**-23), floats(1)), (floats(1 + 2**-20), floats(1), Tolerance(ulp=9))], {"ulp": 8}),
        ([(floats(np.nan, 2), floats(1, 2))], {}),
        ([(floats(2), floats(1)), (b"yes\n", b"no\n")], {}),
        ([(b"count 7\n", b"count 8\n")], {}),
        ([(np.array([True]), np.array([False]))], {}),
    ],
)
def test_the_bound(tmp_path, outputs, bound):
    assert bound_for(tmp_path, *outputs) == bound


@pytest.mark.parametrize("seed", range(40))
def test_a_bound_passes_its_error_and_no_larger_one(tmp_path, seed):
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=20) * 10.0 ** rng.uniform(-seed / 4, seed / 4, 20)
    error = rng.normal(size=20) * 10.0 ** rng.uniform(-6, -2) * (reference if seed % 2 else reference.min())

    def shown(values):
        return " ".join(f"{each:.9e}" for each in values).encode() if seed % 3 == 0 else values.astype(np.float32)

    tolerance = Tolerance(**bound_for(tmp_path, (shown(reference + error), shown(reference))))
    assert not compared(shown(reference + error), shown(reference), tolerance).problem
    assert compared(shown(reference + 2 * error), shown(reference), tolerance).problem
