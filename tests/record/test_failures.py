"""What `--failed` remembers from one run to the next."""

import random

import pytest

from records import case, record, unconcluded
from xrun.record import failures, folder, history
from xrun.record.model import SuiteResult

FIRST = {"s/a": "reference differs", "s/b": "reference crashed", "k/f[1]": "reference differs"}
ALL = {"a", "b", "f[1]"}
FIXED = dict.fromkeys(FIRST, "reference identical")


def open_after(*runs):
    remembered = []
    for run in runs:
        remembered = failures.after_run(remembered, run)
    return remembered


@pytest.mark.parametrize(
    ("table", "fields", "left"),
    [
        (FIXED, {}, set()),
        (FIXED, {"seed": 1}, {"f[1]"}),
        ({"s/a": "reference identical"}, {"selection": {"case": ["a"]}}, {"b", "f[1]"}),
        ({"s/a": "reference identical"}, {"complete": False}, {"b", "f[1]"}),
        ({"s/a": "reference identical"}, {}, set()),
        (FIXED | {"s/a": "reference known"}, {}, set()),
        (FIXED | {"s/a": "reference skipped"}, {}, {"a"}),
        (FIXED | {"s/a": "reference error"}, {}, {"a"}),
        (FIXED | {"s/a": "known reference"}, {}, {"a"}),
        ({"s/(all)": "known known", "k/f[1]": "reference identical"}, {}, {"a", "b"}),
        (dict.fromkeys(FIRST, "reference"), {"selection": {"target": ["a"]}}, ALL),
    ],
)
def test_what_is_left_after_a_second_run(table, fields, left):
    assert {each.case for each in open_after(record(FIRST), record(table, **fields))} == left


def test_a_skip_that_is_meant_and_a_sweep_that_did_not_run():
    suites = [
        SuiteResult(name="s", kind="cmake", optional=["a"], jobs=["a/x", "b/x"]),
        SuiteResult(name="k", kind="kernels", sweeps_left_out=["f[1]"]),
    ]
    later = record({"s/a": "reference skipped", "s/b": "reference close"}, suites=suites)
    assert [(each.case, each.exhaustive) for each in open_after(record(FIRST, exhaustive=True), later)] == [
        ("f[1]", True)
    ]


def test_a_suite_that_was_unbuilt_is_owed_whole():
    unbuilt = record({"s/(all)": "unbuilt"})
    assert open_after(unbuilt, record({"s/a": "identical"}, selection={"case": ["a"]})) == open_after(unbuilt)
    assert open_after(unbuilt, record({"s/a": "identical"}, selection={"failed": True})) == []


def test_a_finding_is_remembered_until_it_passes_with_its_seed():
    keys = [(cell, "k", name) for cell in ("b/x", "c/x") for name in ("f[1]", "f[2]", "g[1]")]
    for number in range(300):
        rng, remembered, due = random.Random(number), [], set()
        for _ in range(8):
            seed = rng.randrange(2)
            states = {key: rng.choice(["differs", "identical", "skipped", "error"]) for key in rng.sample(keys, 3)}
            cases = [case(*key, state) for key, state in states.items()]
            remembered = failures.after_run(remembered, unconcluded(cases, seed=seed, selection={"case": ["*"]}))
            due |= {(key, seed) for key, state in states.items() if state == "differs"}
            due -= {(key, seed) for key, state in states.items() if state == "identical"}
            assert sorted((each.key, each.seed) for each in remembered if each.status == "differs") == sorted(due)


@pytest.mark.parametrize(
    ("table", "seed", "words"),
    [
        (FIXED, 1, "k/f[1] in b/x. It had the seed 0"),
        (FIXED | {"s/a": "reference skipped"}, 0, "s/a in b/x. It is now skipped"),
        (FIXED | {"s/b": "- -"}, 0, "s/b in b/x. The matrix no longer has it"),
    ],
)
def test_what_a_rerun_did_not_see_is_a_problem(table, seed, words):
    (problem,) = failures.left_open(open_after(record(FIRST)), record(table, seed=seed, selection={"failed": True}))
    assert words in problem


@pytest.mark.parametrize("content", [None, "", "[]", '{"matrix": "other", "failures": []}'])
def test_without_a_sound_list_the_stored_runs_serve(tmp_path, monkeypatch, content):
    monkeypatch.setenv("XRUN_CACHE", str(tmp_path))
    matrix = tmp_path / "matrix.yaml"
    assert failures.remembered(matrix) is None
    runs = {"first": record(FIRST), "second": record({"s/a": "reference close"}, selection={"case": ["a"]})}
    for name, results in runs.items():
        folder.write(results, tmp_path / name)
        history.remember(tmp_path / name, matrix, prunable=False)
    if content is not None:
        history.failures_file(matrix).parent.mkdir()
        history.failures_file(matrix).write_text(content)
    assert {each.case for each in failures.remembered(matrix)} == {"b", "f[1]"}
