"""`xrun accept`, on real runs and on records that are written by hand."""

import json

import pytest

from records import case, cases_of, unconcluded
from support import command_suite
from xrun.cli.accept.command import accept_run
from xrun.errors import Mistake, Unavailable
from xrun.record import folder as run_folder
from xrun.record.verdict import conclude

PROGRAM = """
#include <stdio.h>
int main(void) {
#ifdef NDEBUG
    printf("sum %s\\n", "SUM");
#else
    printf("sum 1.000\\n");
#endif
}
"""
MATRIX = "# Ours.\ntargets: [x86_64]\n"


CHECKS = """
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    int bad = 0;
    for (int i = 0; i < 50 && !strcmp(words[1], "checks"); i++)
        if (i == 7) bad = printf("%s:%d: check %d failed\\n", __FILE__, __LINE__, i) > 0;
    if (!strcmp(words[1], "varies")) bad = printf("expected 0, got %d\\n", getpid()) > 0;
    return bad || !strcmp(words[1], "broken");
}
"""


def test_a_run_passes_after_accept_until_the_difference_changes(project):
    # The second suite also fails its pattern, so that it fails in two ways.
    suites = {"plain": command_suite(), "checked": command_suite(check="check.txt"), "good": command_suite("good.c")}
    project.write({"matrix.yaml": {"strict": True, "targets": "host", "suites": suites}})
    project.write({"main.c": PROGRAM.replace("SUM", "nan"), "good.c": PROGRAM.replace("SUM", "1.000")})
    project.write({"check.txt": "CHECK: sum 1.000\n"})
    assert project.run().code == 1
    accepted = project.xrun("accept", "--reason", "bug: 12")
    assert accepted.code == 0 and "Added 2 entries" in accepted.stdout, accepted
    assert (run := project.run()).code == 0, run
    run = project.write({"main.c": PROGRAM.replace("SUM", "1.003")}).run()
    assert run.code == 1 and "now fails in another way than was accepted" in run.stdout, run
    assert project.xrun("accept", project.out, "--reason", "worse").code == 0
    known = json.loads((project.folder / "matrix.yaml").read_text())["known"]
    assert [entry["reason"] for entry in known] == ["worse", "worse"]


def test_an_entry_accepts_one_failure_and_says_when_it_is_fixed(project):
    runs = {name: f"./program {name}" for name in ("good", "checks", "varies", "broken")}
    project.write({"main.c": CHECKS}).matrix("host", t=command_suite(run=runs, compare="status")).run()
    assert project.xrun("accept", "--reason", "old").code == 0
    assert (run := project.write({"main.c": f"/* moved */\n\n{CHECKS}"}).run()).code == 0, run
    run = project.write({"main.c": CHECKS.replace("i == 7", "i != 3")}).run()
    assert [case["case"] for case in run.results["cases"] if case["status"] == "failed" and "known" not in case] == [
        "checks"
    ]
    run = project.write({"main.c": CHECKS.replace('"broken"', '"none"')}).run()
    assert run.code == 1 and "now passes for broken in host/debug" in run.stdout, run
    done = project.xrun("accept", "--reason", "unused")
    assert done.code == 0 and "what is fixed: broken in host/debug" in done.stdout, done
    run = project.write({"main.c": CHECKS}).run()
    assert (
        run.code == 1
        and "known" not in run.case("host/debug", "broken")
        and run.case("host/debug", "checks")["known"] == "old"
    )


def test_an_entry_of_an_earlier_release_keeps_its_meaning(project):
    runs = {name: f"./program {name}" for name in ("good", "checks", "broken")}
    known = {"cell": "host/debug", "suite": "t", "case": ["=checks", "=broken"], "status": "failed", "reason": "old"}
    suites = {"t": command_suite(run=runs, compare="status")}
    project.write(
        {"matrix.yaml": {"strict": True, "targets": "host", "profiles": "debug", "suites": suites, "known": [known]}}
    )
    run = project.write({"main.c": CHECKS.replace("i == 7", "1").replace('"broken"', '"none"')}).run()
    assert run.code == 0 and "also names broken in host/debug, which now passes" in run.stdout, run


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Stores a run, and returns its folder. Its matrix is `matrix.yaml` in the current folder."""
    monkeypatch.chdir(tmp_path)

    def store(table, *more, text=MATRIX, **fields):
        results = unconcluded([*cases_of(table), *more], matrix=str(tmp_path / "matrix.yaml"), **fields)
        for each in (each for each in results.cases if each.status.is_finding):
            each.message, each.symptom = "it broke", "1.2"
        conclude(results)
        run_folder.prepare(folder := tmp_path / "run", with_coverage=False)
        run_folder.write(results, folder)
        for each in (tmp_path, folder):
            (each / "matrix.yaml").write_text(text)
        return folder

    return store


ONE_CRASH = {"s/good": "identical identical", "s/bad": "identical crashed"}


def test_accepting_twice_adds_nothing(stored, tmp_path, capsys):
    run = stored(ONE_CRASH, strict=True)
    added = "known:\n  - cell: b/x\n    suite: s\n    status: crashed\n    reason: old\n"
    added += '    seen:\n      bad: "it broke #1.2"\n'
    for words in ("Added 1 entry to matrix.yaml", "already has entries"):
        assert accept_run(run, None, "old") == 0 and words in capsys.readouterr().out
        assert (tmp_path / "matrix.yaml").read_text() == MATRIX + added


@pytest.mark.parametrize(
    ("table", "fields", "status", "words", "is_changed"),
    [
        ({"s/good": "identical identical"}, {}, 0, "the run found nothing", False),
        ({"s/good": "identical error"}, {}, 3, "Not accepted: 1 error (good in b/x)", False),
        (ONE_CRASH | {"s/lost": "identical error"}, {}, 3, "it has errors", True),
        (ONE_CRASH, {"complete": False, "stopped": "interrupted"}, 3, "it is incomplete", True),
        (ONE_CRASH, {"selection": {"shard": "1/2"}}, 0, "only a part of the matrix", True),
        ({"s/bad": "crashed crashed"}, {}, 3, "a known finding is no comparison", True),
        ({"s/good": "identical identical", "t/(all)": "unbuilt unbuilt"}, {}, 0, "status: unbuilt", True),
        (ONE_CRASH, {"text": f"{MATRIX}known: {{case: good, reason: x}}\n"}, 1, "now passes", True),
    ],
)
def test_what_is_left(stored, tmp_path, capsys, table, fields, status, words, is_changed):
    assert accept_run(stored(table, **fields), None, "old") == status
    assert words in capsys.readouterr().out
    assert ("reason: old" in (tmp_path / "matrix.yaml").read_text()) == is_changed


def test_a_flaky_finding_is_not_accepted(stored, tmp_path, capsys):
    (flaky := case("a/x", "t", "race", "failed")).flaky = True
    assert accept_run(stored(ONE_CRASH, flaky), None, "old") == 1
    assert "1 flaky finding (race in a/x)" in capsys.readouterr().out
    assert "race" not in (tmp_path / "matrix.yaml").read_text()


def test_a_matrix_that_has_changed(stored, tmp_path):
    run, path = stored(ONE_CRASH), tmp_path / "matrix.yaml"
    path.write_text(f"{MATRIX}profiles: release\n")
    with pytest.raises(Mistake, match="has changed since the run, in `profiles`"):
        accept_run(run, None, "old")
    path.write_text(f"# A new comment.\nstrict: true\n{MATRIX}")
    assert accept_run(run, None, "old") == 0


def test_a_matrix_that_has_moved(stored, tmp_path):
    run = stored(ONE_CRASH)
    moved = (tmp_path / "matrix.yaml").rename(tmp_path / "moved.yaml")
    with pytest.raises(Mistake, match="--matrix FILE"):
        accept_run(run, None, "old")
    assert accept_run(run, moved, "old") == 0 and "bad:" in moved.read_text()


def test_the_latest_run_of_another_project_is_left_alone(stored, tmp_path_factory, monkeypatch):
    run = stored(ONE_CRASH)
    monkeypatch.setattr("xrun.record.history.latest", lambda: run)
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    with pytest.raises(Mistake, match="outside this folder"):
        accept_run(None, None, "old")


def test_entries_that_cannot_be_written_are_printed(stored, tmp_path, capsys):
    run = stored(ONE_CRASH)
    (tmp_path / "matrix.yaml").chmod(0o444)
    with pytest.raises(Unavailable, match="read-only"):
        accept_run(run, None, "old")
    assert 'bad: "it broke' in capsys.readouterr().out


def test_a_reason_is_needed(stored):
    with pytest.raises(Mistake, match="--reason is empty"):
        accept_run(stored(ONE_CRASH), None, " ")
