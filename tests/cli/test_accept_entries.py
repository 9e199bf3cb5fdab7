"""The entries that `xrun accept` writes cover the findings, and nothing else."""

import random
from itertools import product

import pytest

from xrun.cli.accept.entries import entries_for, of_findings
from xrun.globs import matches_case, may_match_inside
from xrun.jobs.known import known_entries
from xrun.matrix.editing import with_known
from xrun.record.known import accepted_symptoms
from xrun.record.model import FINDINGS, WHOLE_SUITE, CaseResult, Status
from xrun.suites.kinds import load_matrix

PARENTS = {
    **dict.fromkeys(
        ["dot", "dot[n=1]", "*", "d?t", "=dot", "no", "T", "t.py", "<<", "a: #b", "x" * 1100, WHOLE_SUITE], ""
    ),
    **dict.fromkeys(["T/a", "T/a*", "T/a[1]"], "T"),
    **dict.fromkeys(["t.py::f", "t.py::f[a*]", "t.py::f[ab]", "t.py::f::g"], "t.py"),
    "sub/t.py::f": "sub/t.py",
}


@pytest.mark.parametrize("seed", range(12))
def test_entries_cover_exactly_the_findings(tmp_path, seed):
    rng = random.Random(seed)
    possible = [
        CaseResult(cell=cell, suite=suite, case=name, parent=PARENTS[name], status=status, symptom="1.2")
        for cell, suite, name, status in product(["a/x", "a/xy", "b/x"], ["s", "no"], PARENTS, FINDINGS)
    ]
    chosen = rng.choices(possible, [9 if each.status is Status.UNBUILT else 1 for each in possible], k=40)
    findings = list({each.key: each for each in chosen}.values())
    text = with_known("m", "targets: s390x\n", entries_for(of_findings(findings, "old")))
    known = known_entries(load_matrix(tmp_path / "m", text=text))
    for case in possible:
        assert sum(case.symptom in accepted_symptoms(entry, case) for entry in known) == (case in findings), case


def test_only_a_full_product_shares_an_entry():
    pairs = [("a/x", "p"), ("a/x", "q"), ("b/x", "p"), ("b/x", "q"), ("b/x", "r")]
    cases = [CaseResult(cell=cell, suite="s", case=name, status=Status.FAILED) for cell, name in pairs]
    found = [(entry["cell"], list(entry["seen"])) for entry in entries_for(of_findings(cases, "old"))]
    assert found == [(["a/x", "b/x"], ["p", "q"]), ("b/x", ["r"])]


def test_an_exact_name_can_select_a_sub_test():
    assert may_match_inside("T", "=T/a*") and not may_match_inside("T", "=T") and not may_match_inside("T", "=*")
    assert matches_case("T/a*", ["=T/a*"], "T") and matches_case("T/b", ["=T/a*", "T"], "T")
