"""`--repeat`: a case whose result varies is a finding."""

import pytest

from support import command_suite

COUNTING = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        FILE *runs = fopen(getenv("RUNS"), "a");
        fputc('.', runs);
        int is_third = ftell(runs) == 3;
        %s
    }
"""
DRIFTS = 'printf("%.6f\\n", 1 + is_third * 1e-4);'


@pytest.fixture
def counting(project, tmp_path):
    def write(ending, **keys):
        suite = command_suite(env={"RUNS": str(tmp_path / "runs")}, **keys)
        return project.write({"main.c": COUNTING % ending}).matrix("host", tool=suite)

    return write


@pytest.mark.parametrize(
    ("ending", "status"), [(DRIFTS, "differs"), ('puts("1"); return is_third;', "failed")], ids=["output", "status"]
)
def test_one_odd_run_is_a_finding_even_in_the_reference_cell(counting, ending, status):
    run = counting(ending).run("--repeat", "4")
    case = run.case("host/debug", "run")
    assert (run.code, case["status"], case["flaky"]) == (1, status, True), run
    assert "flaky: 1 of 4 runs" in run.stdout


def test_variation_within_the_tolerance_is_none(counting, tmp_path):
    run = counting(DRIFTS, tolerance={"rtol": 1e-3}).run("--repeat", "4")
    assert "flaky" not in run.case("host/debug", "run") and run.code != 1, run
    assert (tmp_path / "runs").read_text() == "...."


def test_a_case_that_always_fails_is_not_flaky(counting):
    case = counting("return 1;").run("--repeat", "3").case("host/debug", "run")
    assert case["status"] == "failed" and "flaky" not in case


def test_one_lucky_run_does_not_close_a_flaky_finding(counting, tmp_path):
    project = counting('puts("1"); return is_third;')
    assert project.run("--repeat", "4").code == 1
    (tmp_path / "runs").unlink()
    assert project.xrun("repro", project.out, "host/debug", "run").code == 1
    (tmp_path / "runs").unlink()
    assert project.run("--failed").code == 1


def test_a_count_below_one_is_a_mistake(counting):
    run = counting(DRIFTS).run("--repeat", "0")
    assert run.code == 2 and "--repeat must be at least 1" in run.stderr
