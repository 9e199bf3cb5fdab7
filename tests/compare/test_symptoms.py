"""A symptom changes when the failure does, and only then."""

import numpy as np
import pytest

from xrun.compare.arrays import compare_arrays
from xrun.compare.symptoms import Likeness, Symptom, of_printed, outline_of
from xrun.compare.text import compare_text
from xrun.compare.types import bits_of, type_of
from xrun.tolerance import EXACT

SOURCE = {10: "CHECK(sum == 3);", 15: "CHECK(sum == 3);", 20: "CHECK(dot == 3);"}


def printed(text):
    return of_printed("failed", text, lambda _, line: SOURCE.get(line, ""))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("src/t.c:10: FAILED", "src/t.c:15: FAILED"),
        ("t.c:10:7: error: bad\n   10 | x", "t.c:15:7: error: bad\n   15 | x"),
        ("t.c:run_tests:10: wrong", "t.c:run_tests:15: wrong"),
        ("t.cpp(10): failed", "t.cpp(15): failed"),
        ('File "t.py", line 10, in f', 'File "t.py", line 15, in f'),
        ("check on line 10 failed", "check on line 15 failed"),
        ("FAILED after 12 ms at 10:11:12", "FAILED after 1.5 s at 11:00:00"),
        ("==12==ERROR at 0x7ffd12345678 in /home/a/x.so", "==7==ERROR at 0x55aa12345678 in /srv/b/x.so"),
        ("Sun Jan  3 01:34:06 UTC 2027: bad", "Mon Feb 15 11:00:00 UTC 2027: bad"),
        ("2027-01-03T01:34:06.5 bad", "2027-02-15T11:00:00.1 bad"),
        ("make: *** [Makefile:10: check] Error 1", "make: *** [Makefile:15: check] Error 1"),
        ("FAIL [t.c, 10]", "FAIL [t.c, 15]"),
        ("a: ok\nb failed\nc failed", "c failed\na: ok\nb failed"),
        ("def f():\n>   assert x\nE   assert 0", "def f():\n    y = 1\n>   assert x\nE   assert 0"),
    ],
)
def test_the_same_failure(before, after):
    assert printed(before) == printed(after)


@pytest.mark.parametrize(
    ("before", "after", "has_same_outline"),
    [
        ("t.c:10: FAILED", "t.c:20: FAILED", False),
        ("check 7 failed", "check 7 failed\ncheck 8 failed", False),
        ("x[7] is 3\nFAILED", "x[7] is 3\nx[8] is 3\nFAILED", False),
        ("ok 1\nnot ok 2", "not ok 1\nnot ok 2", False),
        ("failed at line 10", "failed at line 20", False),
        ("b passed", "b did not pass", False),
        ("a: ok\nb: ok", "a: ok", False),
        ("FAIL: /data/jpeg/in", "FAIL: /data/png/in", False),
        ("9/10 tests passed", "0/10 tests passed", True),
        ("49 passed, 1 failed", "0 passed, 50 failed", True),
        ("got 0x3f800001", "got 0x7fc00000", True),
        ("a b differ: byte 5, line 10", "a b differ: byte 5, line 15", True),
        ("x[1] is 5\nx[2] is 6", "x[1] is 6\nx[2] is 5", True),
        ("x: array([1., 2.,\n       3.])", "x: array([ 1., nan, -3.])", True),
        ("delay is 2.501 ms, expected 2.5 ms", "delay is 917 ms, expected 2.5 ms", True),
        ("error is 1e-9", "error is 1e9", True),
    ],
)
def test_another_failure(before, after, has_same_outline):
    assert printed(before) != printed(after)
    assert (printed(before).outline == printed(after).outline) == has_same_outline


@pytest.mark.parametrize(("check", "is_same"), [(7, True), (2, False)])
def test_a_value_that_varies_excuses_no_other(check, is_same):
    accepted = printed("seed 1: check 7 failed")
    runs = (printed(f"seed {seed}: check {check} failed") for seed in (2, 3, 4))
    found, *again = runs
    assert (found.likeness(accepted.text(), found.varying(again)) is Likeness.SAME) == is_same


@pytest.mark.parametrize("seed", range(40))
def test_any_steady_value_counts_however_many_others_vary(seed):
    rng = np.random.default_rng(seed)
    values = rng.random(rng.integers(2, 300))
    worse, *varying = rng.choice(values.size, rng.integers(2, min(values.size, 40) + 1), replace=False)

    def run(*changed):
        now = values.copy()
        now[[*varying, *changed]] = rng.random(len(varying) + len(changed))
        return Symptom.of("", now.tolist())

    accepted, same = run(), run()
    left_out = same.varying([run(), run()])
    assert left_out == sorted(varying)
    stored = accepted.text()
    if len(varying) > 15:
        assert same.likeness(stored, left_out) is run(worse).likeness(stored, left_out) is Likeness.UNKNOWN
        stored = accepted.text(len(varying))
    assert (same.likeness(stored, left_out), run(worse).likeness(stored, left_out)) == (Likeness.SAME, Likeness.OTHER)


@pytest.mark.parametrize("seed", range(20))
def test_any_further_or_other_wrong_element_shows(seed):
    rng = np.random.default_rng(seed)
    reference = rng.normal(size=70_000 if seed == 1 else 30)
    first, second = rng.choice(reference.size, 2, replace=False)

    def symptom(changes, heading=""):
        got = reference.copy()
        got[list(changes)] = list(changes.values())
        if seed % 2:
            return compare_arrays(type_of(got.dtype), got.shape, bits_of(got), bits_of(reference), EXACT).result.symptom
        texts = (
            (heading + "\n".join(" ".join(map(str, row)) for row in each.reshape(-1, 3))) for each in (got, reference)
        )
        return compare_text(*(text.encode() for text in texts), EXACT).result.symptom

    seen = symptom({first: np.nan})
    assert seen == symptom({first: np.nan}, "a new line\n")
    assert seen != symptom({first: 1e9}) and outline_of(seen) == outline_of(symptom({first: 1e9}))
    assert outline_of(seen) not in map(outline_of, (symptom({second: np.nan}), symptom({first: np.nan, second: 7.0})))
