"""The verdict, from records written by hand: tables of what each one comes to, and properties of random ones."""

import random
from dataclasses import replace

import pytest

from records import case, cases_of, entry, record, unconcluded
from xrun.record.model import RaisedWarning, SuiteResult
from xrun.record.verdict import conclude, why_undecided
from xrun.record.warnings import gap_lines

GOOD = {"good/run": "reference identical identical"}
FINDINGS = ("differs", "crashed", "failed", "timeout", "unbuilt")


@pytest.mark.parametrize(
    ("states", "status"),
    [
        ("reference identical", 0),
        ("reference close", 0),
        ("identical", 0),
        ("checked", 0),
        ("reference identical known", 0),
        *((f"reference identical {finding}", 1) for finding in FINDINGS),
        ("reference differs error", 1),
        ("reference identical error", 3),
        ("reference identical skipped", 3),
        ("reference", 3),
        ("stand-in", 3),
        ("known", 3),
        ("reference known", 3),
        ("known reference known", 3),
        ("skipped skipped", 3),
    ],
)
def test_the_exit_status_of_one_case(states, status):
    assert record({"s/run": states}).exit_status == status


@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"complete": False, "stopped": "interrupted", "mistakes": ["m"]}, 130),
        ({"mistakes": ["m"]}, 2),
        ({"complete": False}, 3),
        ({"known": [entry(case=["run"])]}, 1),
        ({"known": [entry(case=["run"])], "selection": {"shard": "1/2"}}, 0),
    ],
)
def test_what_decides_beside_the_cases(fields, status):
    assert record(GOOD, **fields).exit_status == status


@pytest.mark.parametrize(
    ("table", "selection", "words"),
    [
        ({"s/t": "skipped skipped skipped"}, {}, "s: this suite compared nothing in any cell (3 skipped)"),
        ({"s/t": "reference known known"}, {}, "in any cell (1 only run as the reference, 2 known)"),
        ({"s/t": "reference - -"}, {}, "s: this suite compared nothing in any cell"),
        ({"s/t": "close close close", "s/u": "reference skipped skipped"}, {}, "s: u: nothing was compared in any"),
        ({"s/t": "stand-in skipped skipped"}, {}, "s: this suite compared nothing in any cell"),
        ({"s/t": "identical skipped skipped"}, {}, "s in b/x, c/x: this suite compared nothing (1 skipped)"),
        ({"s/t": "reference close known", "s/u": "reference close skipped"}, {}, "s in c/x: this suite"),
        ({"s/t": "identical skipped identical"}, {"shard": "1/2"}, "s in b/x: this suite"),
        (
            {"s/f[1]": "close close close", "s/g[1]": "skipped skipped skipped"},
            {},
            "s: g: nothing was compared in any cell",
        ),
        (
            {"s/f[1]": "close close close", "s/g[1]": "stand-in skipped skipped"},
            {},
            "s: g: nothing was compared in any cell",
        ),
        (
            {"s/f[1]": "close close close", "s/g[1]": "reference known known"},
            {},
            "s: g: nothing was compared in any cell",
        ),
        ({"s/f[1]": "close", "s/g[1]": "reference"}, {"target": ["a"]}, "s: g: nothing was compared in any cell"),
        (
            {"s/f[1]": "close", "s/g[1]": "skipped"},
            {"target": ["a"], "case": ["*"]},
            "s: g: nothing was compared in any cell",
        ),
        ({"s/f[1]": "close", "s/g[1]": "skipped"}, {"target": ["a"]}, None),
        ({"s/f[1]": "close close close", "s/g[1]": "skipped close skipped"}, {}, None),
        ({"s/t": "reference close known", "s/u": "reference close close"}, {}, None),
        ({"s/t": "reference - -"}, {"shard": "1/2"}, None),
    ],
)
def test_a_part_that_compared_nothing(table, selection, words):
    results = record(GOOD | table, selection=selection)
    lines = [*gap_lines(results.gaps), *results.warnings]
    assert len(lines) == bool(words) and (not words or words in lines[0]), lines
    assert results.exit_status == (3 if words and "known" not in str(table) else 0)


def test_a_cell_in_which_the_filter_finds_no_case_lacks_it():
    results = unconcluded(cases_of(GOOD | {"s/t": "identical"}), selection={"case": ["*"]})
    results.suites[1].jobs.append("b/x")
    conclude(results)
    assert results.exit_status == 3 and [each.key for each in results.cases if each.missing] == [("b/x", "s", "t")]


KNOWN = GOOD | {"s/far": "reference identical known", "s/near": "reference close close"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"selection": {"case": ["far", "naer", "run"]}},
            "-k 'naer' matches no case of this run. Did you mean 'near'?",
        ),
        ({"selection": {"case": ["far", "naer"], "shard": "1/2"}}, None),
        ({"known": [entry(case=["far", "fra*"])]}, "'fra*' matches no case"),
        ({"known": [entry(case=["far"], cell=["c/*", "z/*"])]}, "'z/*' matches no cell"),
        ({"known": [entry(suite=["z"])], "selection": {"case": ["*"]}}, "'z' matches no suite"),
        ({"known": [entry(case=["gone"])]}, "(accepted) matches no case of this run"),
        ({"known": [entry(case=["gone"], cell=["c/*"])], "selection": {"target": ["*"]}}, "matches no case"),
        ({"known": [entry(case=["gone"])], "selection": {"case": ["*r*"]}}, None),
        ({"known": [entry(cell=["z/*"])], "selection": {"target": ["?"]}, "matrix_cells": ["a/x", "z/x"]}, None),
        ({"known": [entry(case=["far"]), entry(case=["far"], reason="twice")]}, "(twice) excuses nothing"),
        ({"known": [entry(case=["far"])]}, None),
    ],
)
def test_each_glob_must_match(fields, words):
    results = record(KNOWN, **fields)
    warnings = [*gap_lines(results.gaps), *results.warnings]
    assert bool(results.gaps) == bool(words and words.startswith("-k"))
    assert len(warnings) == bool(words) and (not words or words in warnings[0]), warnings


def test_a_glob_may_name_a_sweep_that_did_not_run():
    suite = SuiteResult(name="good", kind="kernels", optional=["f[all]", "g"], sweeps_left_out=["f[all]"])
    (warning,) = record(GOOD, suites=[suite], known=[entry(case=["f[all]"])]).warnings
    assert "'g' under `optional` matches no case" in warning


def test_repeats_share_a_line_and_a_flood_is_counted():
    cases = cases_of({f"s/t{number}": "identical identical" for number in range(50)})
    for each in cases:
        each.raised = [
            RaisedWarning(kind="all-nan", message="y is all NaN"),
            RaisedWarning(kind="empty-output", message=f"{each.case}.bin is empty", remedy="Fill it"),
        ]
    conclude(results := unconcluded(cases))
    lines = gap_lines(results.gaps)
    assert lines[:2] == [
        "Gap (all-nan): s: t0, t1 and 48 more in a/x, b/x: y is all NaN.",
        "Gap (empty-output): s: t0 in a/x, b/x: t0.bin is empty. Fill it.",
    ]
    assert len(lines) == 12 and "40 more" in lines[-1] and len(results.gaps) == 200


@pytest.mark.parametrize(
    ("matrix", "suite", "left"),
    [
        ([], [], ["run", "cell", "case", "other"]),
        (["all-nan"], [], ["run", "cell", "case", "other"]),
        ([], ["prebuilt"], ["run", "other"]),
        (["prebuilt"], [], []),
    ],
)
def test_allow(matrix, suite, left):
    results = unconcluded(cases_of({"s/t": "identical", "o/t": "identical"}), allow=matrix)
    results.suites[0].allow = suite
    results.raised = [RaisedWarning(kind="prebuilt", message="run")]
    results.cells[0].raised = [RaisedWarning(kind="prebuilt", message="cell", suite="s")]
    for each, message in zip(results.cases, ("case", "other"), strict=True):
        each.raised = [RaisedWarning(kind="prebuilt", message=message)]
    conclude(results)
    assert [gap.message for gap in results.gaps] == left
    assert results.exit_status == (3 if left else 0)


def random_cases(seed):
    rng = random.Random(seed)
    states = ["identical", "close", "checked", "reference", "skipped", "known", "stand-in"]
    states = rng.sample(states, rng.randint(1, 4)) * 6 + rng.sample([*FINDINGS, "error"], rng.randint(0, 1))
    return [
        case(f"{target}/x", suite, name, rng.choice(states))
        for suite in "st"[: rng.randint(1, 2)]
        for names in [["f[1]", "g[1]", "f[2]"][: rng.randint(1, 3)]]
        for target in "abc"
        for name in names
    ]


def concluded(cases, **fields):
    conclude(results := unconcluded(cases, **fields))
    return results


def test_a_strict_pass_has_compared_something_in_every_part():
    passes = 0
    for seed in range(2000):
        results = concluded(random_cases(seed), strict=True)
        real = [c for c in results.cases if (c.status.is_pass or c.check) and not c.called_reference]
        ran = [c for c in results.cases if c.status.is_pass or c.status == "reference"]
        sound = (
            not any(c.needs_attention for c in results.cases)
            and {(c.suite, c.case) for c in results.cases if c.status == "reference"}
            <= {(c.suite, c.case) for c in results.cases if c in real or c.known}
            and {(c.suite, c.kernel) for c in real} == {(c.suite, c.kernel) for c in results.cases}
            and {(c.suite, c.cell) for c in ran} == {(c.suite, c.cell) for c in results.cases}
        )
        assert results.ok == sound, seed
        passes += results.ok
    assert 200 < passes < 1800


def test_what_never_changes_a_verdict():
    """The order of the cases, and concluding twice. Strictness only turns a pass with warnings into exit 3."""
    for seed in range(500):
        plain = concluded(cases := random_cases(seed))
        again = replace(plain)
        conclude(again)
        assert again == plain, seed
        assert concluded(random.Random(seed).sample(cases, len(cases))).exit_status == plain.exit_status, seed
        due = 3 if plain.ok and plain.warnings else plain.exit_status
        assert concluded(cases, strict=True).exit_status == due, seed
        allowed = [concluded(cases, strict=strict, allow=["nothing-compared"]).exit_status for strict in (False, True)]
        assert allowed[0] == allowed[1] and (allowed[0] == plain.exit_status or plain.gaps), seed
        assert plain.findings or plain.ok != bool(why_undecided(plain)), seed


def test_losing_a_result_never_makes_a_run_pass():
    for seed in range(1000):
        rng, cases = random.Random(seed), random_cases(seed)
        before = concluded(cases, strict=True)
        sound = [at for at, each in enumerate(cases) if not each.needs_attention]
        for at in rng.sample(sound, min(1, len(sound))):
            for state in ("skipped", "known", "error", "differs"):
                worse = [*cases[:at], case(*cases[at].key, state), *cases[at + 1 :]]
                after = concluded(worse, strict=True)
                # A known finding has at least been compared, unlike a case that had not passed.
                is_no_loss = state == "known" and not cases[at].status.is_pass
                assert not after.ok or is_no_loss or (before.ok and state in ("skipped", "known")), (seed, state)
