"""What real programs print and write, from the run to the report."""

import signal

import pytest

from support import Project, command_suite, need, wait_until

pytestmark = pytest.mark.xdist_group("outputs")

MAIN = r"""
    #include <math.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #ifdef NDEBUG
    #define OTHER 1
    #else
    #define OTHER 0
    #endif
    #define IS(name) !strcmp(argv[1], name)

    static void npy(FILE *file, const char *type, const void *value, size_t size) {
        char header[100];
        int length = sprintf(header, "{'descr': '%s', 'fortran_order': False, 'shape': (1,)}\n", type);
        fprintf(file, "\x93NUMPY%c%c%c%c%s", 1, 0, length, 0, header);
        fwrite(value, size, 1, file);
    }

    int main(int argc, char **argv) {
        float value = OTHER ? 8 : 2, same = 100;
        char flag = OTHER;
        if (IS("whole")) printf("%.9g\n", OTHER ? 16777218.f : 16777216.f);
        if (IS("nan")) printf("sum = %g", NAN);
        if (IS("tiny")) printf("%g\n", OTHER * 1e-9);
        if (IS("timed")) printf("took 3 ms, sum %f, slowest step 2 ms\n", value);
        for (int i = 0; IS("long") && i < 200000; i++)
            printf("%.7f%s", i + OTHER * 1e-7, argc > 2 ? argv[2] : OTHER ? "took 3 ms\n" : "took 41 ms\n");
        if (IS("raw")) fwrite(&value, 4, 1, fopen(argv[2], "w"));
        if (IS("flag")) npy(fopen(argv[2], "w"), "|b1", &flag, 1);
        if (IS("two arrays")) {
            FILE *file = fopen(argv[2], "w");
            npy(file, "=f4", &same, 4);
            npy(file, "=f4", &value, 4);
        }
    }
"""
COMMANDS = {
    "whole": "./program whole",
    "nan": "./program nan",
    "tiny": "./program tiny",
    "timed": "./program timed",
    "long": "./program long",
    "silent": "./program silent",
    "raw": './program raw "$XRUN_OUT/y.bin"',
    "flag": './program flag "$XRUN_OUT/y.npy"',
    "two arrays": './program "two arrays" "$XRUN_OUT/y.npy"',
    "link out": './program raw y.bin && ln -s "$PWD/y.bin" "$XRUN_OUT"',
    "link within": './program whole >/dev/null && cd "$XRUN_OUT" && echo 5.5 >a.txt && ln -s a.txt latest',
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("gcc")
    project = Project(tmp_path_factory.mktemp("outputs") / "project")
    project.write({"main.c": MAIN, "out.check": "CHECK: sum\nCHECK-NOT: nan\n", "not.check": "CHECK-NOT: nan"})
    suites = {
        "plain": command_suite(run=COMMANDS, tolerance={"atol": 2}, ignore="took .* ms"),
        "tolerant": command_suite(run=COMMANDS["whole"], tolerance={"rtol": 1e-6}, integers="tolerant"),
        "checked": command_suite(run=COMMANDS["nan"], check="out.check"),
        "unchecked": command_suite(run=COMMANDS["silent"], check="not.check", compare="status"),
    }
    return project.matrix("host", ["debug", "release"], **suites).run()


@pytest.mark.parametrize(
    ("suite", "name", "status", "words"),
    [
        ("plain", "whole", "differs", "`integers: tolerant`"),
        ("plain", "long", "close", ""),
        ("tolerant", "run", "close", ""),
        ("checked", "run", "failed", "out.check:2: `CHECK-NOT: nan` matches line 1"),
        ("plain", "raw", "differs", "y.bin: 1 of 4 elements differ"),
        ("plain", "flag", "differs", "y.npy: 1 of 1 elements differ"),
        ("plain", "two arrays", "differs", "write one array to a file"),
        ("plain", "link out", "differs", "copy the file there"),
        ("plain", "link within", "identical", ""),
    ],
)
def test_statuses(run, suite, name, status, words):
    case = run.case("host/release", name, suite)
    assert case["status"] == status and words in case["message"], case


@pytest.mark.parametrize(
    ("name", "kind"),
    [("nan", "all-nan"), ("tiny", "wide-tolerance"), ("timed", "all-ignored"), ("silent", "empty-output")],
)
def test_warnings(run, name, kind):
    (line,) = (each for each in run.remarks if f"plain: {name} in host/release" in each)
    assert line.startswith(f"Gap ({kind})")


def test_patterns_that_meet_no_output_are_warned_of(run):
    assert any("unchecked" in each and "printed nothing" in each for each in run.remarks)


def test_ctrl_c_ends_a_pattern_that_would_take_hours(project, tmp_path):
    need("gcc")
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    suite = command_suite(run="./program long ,", ignore=".*elapsed")
    project.write({"main.c": MAIN}).matrix("host", ["debug", "release"], one_line=suite)
    process = project.start("matrix.yaml", "--out", project.out)
    try:
        wait_until(lambda: any(tmp_path.glob("cache/sessions/*/work/patterns-*/text")))
    finally:
        process.send_signal(signal.SIGINT)
    run = project.finish(process, timeout=60)
    assert run.code == 130 and run.statuses("host/release") == {"run": "error"}
