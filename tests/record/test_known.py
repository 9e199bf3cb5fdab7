"""A `known` entry excuses just what it says, and stays in sight."""

import pytest

from support import FIXTURES, need

FAR = {"cell": "s390x/*", "case": "far", "reason": "upstream bug 7"}


@pytest.fixture
def run_with(project):
    def run(known, *cases, target=None):
        need("s390x-linux-gnu-gcc")
        suite = {"build": "$CC $CFLAGS tool.c -o tool", "run": {name: f"./tool {name}" for name in ("files", *cases)}}
        matrix = {"targets": {"s390x": target}, "profiles": "debug", "suites": {"tool": suite}, "known": known}
        suite["outputs"] = {"*.bf16": "bfloat16"}
        return project.copy(FIXTURES / "commands").write({"matrix.yaml": matrix}).run()

    return run


def test_an_excused_case_keeps_its_status_and_stays_in_every_report(run_with):
    run = run_with([FAR | {"tolerance": {"rtol": 0.01}}, {"case": "gone", "reason": "long ago"}], "far")
    case = run.case("s390x/debug", "far")
    assert (run.code, case["status"], case["known"]) == (0, "differs", "upstream bug 7")
    for text in (run.stdout, *((run.folder / name).read_text() for name in ("report.html", "junit.xml", "summary.md"))):
        assert "upstream bug 7" in text
    assert "(long ago) matches no case" in run.stdout


def test_an_error_that_grows_is_a_finding_again(run_with):
    run = run_with([FAR | {"tolerance": {"rtol": 1e-4}}], "far")
    assert run.code == 1 and "beyond that entry's tolerance" in run.stdout


def test_it_excuses_only_its_status(run_with):
    assert run_with([FAR | {"case": "crash"}], "crash").code == 1
    assert run_with([FAR | {"case": "crash", "status": ["crashed"]}], "crash").code == 0


def test_it_never_excuses_an_error(run_with):
    assert run_with([FAR | {"case": "*"}], "far", target={"cpu": "z99"}).code == 3


def test_one_that_now_passes_fails_the_run(run_with):
    run = run_with([FAR | {"case": "files"}])
    assert run.code == 1 and "now passes" in run.stdout and 'failures="1"' in (run.folder / "junit.xml").read_text()
