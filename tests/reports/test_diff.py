"""One run against another."""

import json

import pytest

from records import record
from support import Project, command_suite, need
from xrun.cli.diffing import print_diff
from xrun.record import folder
from xrun.reports.changes import compare_runs

pytestmark = pytest.mark.xdist_group("diff")

# The reference prints 1.0; a release build prints its argument.
MAIN = """
    #include <stdio.h>
    int main(int count, char **words) {
    #ifdef NDEBUG
        puts(words[1]);
    #else
        puts("1.0");
    #endif
    }
"""
OLD = {"same": 1.0, "breaks": 1.0, "mends": 2.0, "worsens": 2.0, "grows": 1.001, "shrinks": 1.002, "goes": 1.0}
NEW = {"same": 1.0, "breaks": 2.0, "mends": 1.0, "worsens": 3.0, "grows": 1.002, "shrinks": 1.001, "comes": 1.0}


@pytest.fixture(scope="module")
def diff(tmp_path_factory):
    need("clang")
    project = Project(tmp_path_factory.mktemp("diff") / "project").write({"main.c": MAIN})

    def run(name, values, targets="x86_64"):
        suite = command_suite(
            run={case: f"./program {value}" for case, value in values.items()}, tolerance={"rtol": 0.01}
        )
        project.matrix(targets, ["debug", "release"], tool=suite).run(out=project.folder.parent / name)

    run("old", OLD)
    run("new", NEW)
    run("clang", OLD, {"x86_64": {"compiler": "clang"}})
    run("wider", OLD | {"mends": 1.0, "worsens": 1.0}, ["x86_64", "host"])
    return lambda old, new, *options: project.xrun("diff", f"../{old}", f"../{new}", *options)


def test_each_kind_of_change(diff):
    run = diff("old", "new", "--json")
    changes = json.loads(run.stdout)["changes"]
    assert {each["case"]: (each["kind"], each["regression"]) for each in changes if "release" in each["cell"]} == {
        "breaks": ("new-finding", True),
        "mends": ("mended", False),
        "worsens": ("worse", True),
        "grows": ("grew", False),
        "shrinks": ("bits", False),
        "goes": ("gone", True),
        "comes": ("added", False),
    }
    assert run.code == 1 and "4 regressions" in diff("old", "new").stdout


def test_old_findings_are_no_regression(diff):
    run = diff("old", "old")
    assert (run.code, run.stdout) == (0, "No change; 2 cases failed in both runs\n")


def test_another_compiler_is_named(diff):
    run = diff("old", "clang")
    assert run.code == 0 and "Compiler: gcc" in run.stdout and "clang version" in run.stdout


def test_a_cell_that_is_gone_is_a_regression(diff):
    assert diff("old", "wider").code == 0
    run = diff("wider", "old")
    assert run.code == 1 and "the whole cell host/debug" in run.stdout


@pytest.mark.parametrize(
    ("table", "fields", "words"),
    [
        ({"s/a": "reference identical error"}, {}, "has errors"),
        ({"s/a": "reference differs error"}, {}, "has errors"),
        ({"s/a": "reference differs skipped"}, {}, "tested nothing in c/x"),
        ({"s/a": "reference known"}, {}, "compared nothing"),
        ({"s/a": "reference identical"}, {"mistakes": ["m"]}, "has a mistake"),
        ({"s/a": "reference identical"}, {"complete": False}, "is incomplete"),
        ({"s/a": "reference identical known"}, {"strict": True}, "is strict, and has warnings"),
    ],
)
def test_a_new_run_that_could_not_tell_does_not_pass(tmp_path, capsys, table, fields, words):
    folder.write(record(table, **fields), tmp_path)
    assert print_diff(tmp_path, tmp_path, as_json=False) == 3
    assert f"No verdict: the new run {words}" in capsys.readouterr().out


def test_a_case_that_is_no_longer_compared_is_a_regression():
    old = record({"s/a": "identical", "s/b": "identical identical"})
    new = record({"s/a": "reference", "s/b": "reference identical"})
    assert [change.case for change in compare_runs(old, new).changes if change.regression] == ["a"]
