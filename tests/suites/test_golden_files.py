"""Tests that send a program's output to a file, and compare that with a file of the project."""

import pytest

from support import need

BIG = "(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)"
CMAKE = """
    cmake_minimum_required(VERSION 3.20)
    project(p C)
    enable_testing()
    add_executable(t t.c)
    set(golden ${CMAKE_SOURCE_DIR}/golden)
    add_test(NAME writes COMMAND sh -c "./t > out")
    add_test(NAME compares COMMAND ${CMAKE_COMMAND} -E compare_files out ${golden})
    add_test(NAME script COMMAND sh ${CMAKE_SOURCE_DIR}/check.sh ${golden})
    set_tests_properties(compares PROPERTIES DEPENDS writes)
"""


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "make", "cmake", "ninja", "s390x-linux-gnu-gcc", "qemu-s390x-static")


def printing(first, second):
    source = f'#include <stdio.h>\nint main(void) {{ printf("%d\\n%d\\n", {first}, {second}); }}'
    return {"t.c": source, "golden": "0\n0\n"}


def test_a_difference_that_the_script_passes_over_is_a_gap(project, backend):
    cases = {
        "diff": "set +e; ./t > a; diff golden a; rm a",
        "cmp": "./t | cmp -s - golden || echo FAILED",
        "demanded": "./t > b; ! cmp -s b t.c",
        "no_golden": "./t > e; diff e nowhere || :",
        "checksum": "./t > f; md5sum golden | sed s/golden/f/ | md5sum -c --status || :",
        "missing": "./t > c; cmp -s c d || cp c d",
    }
    targets = {arch: backend.target(arch) for arch in ("x86_64", "s390x")}
    suite = {"build": "$CC t.c -o t", "run": cases, "compare": "status"}
    matrix = {"targets": targets, "reference": "x86_64", "profiles": "debug", "suites": {"s": suite}}
    run = project.write(printing(BIG, 0) | {"matrix.yaml": matrix}).run()
    gaps = sorted((gap["case"], gap["kind"], gap["cell"]) for gap in run.results["gaps"])
    expected = [(case, "hidden-failure", "s390x/debug") for case in ("checksum", "cmp", "diff", "no_golden")]
    assert (run.code, gaps) == (3, sorted([*expected, ("no_golden", "hidden-failure", "x86_64/debug")])), run


def test_an_accepted_failure_that_prints_nothing_does_not_excuse_more_wrong_lines(project):
    files = {"CMakeLists.txt": CMAKE, "check.sh": './t > other\ncmp -s other "$1"'}
    project.write(files | printing(BIG, 0)).matrix(["x86_64", "s390x"], p={"cmake": "."})
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert (same := project.run()).code == 0, same
    worse = project.write(printing(BIG, BIG)).run()
    unknown = [each["case"] for each in worse.results["cases"] if each["status"] == "failed" and not each.get("known")]
    assert (worse.code, sorted(unknown)) == (1, ["compares", "script"]), worse


def test_a_failure_whose_file_is_another_each_time_can_be_accepted(project):
    suite = {"build": "make t", "run": {"fine": "./t", "bad": "./t; head -c 99 /dev/urandom > log; false"}}
    project.write(printing(0, 0)).matrix("x86_64", p=suite | {"compare": "status"})
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert (again := project.run()).code == 0, again


def test_a_program_that_does_not_compile_is_not_replaced_by_the_one_before_it(project):
    files = {"a.c": "int main(void) {}", "b.c": f"int main(void) {{ char only_little[1 - 2 * {BIG}]; }}"}
    loop = "for each in a b; do $CC $each.c -o t || true; ./t; done"
    run = project.write(files).matrix(["x86_64", "s390x"], p={"build": ":", "run": {"loop": loop}}).run()
    failed = [each["cell"] for each in run.results["cases"] if each["status"] == "failed"]
    assert (run.code, failed) == (1, ["s390x/debug"]), run


def test_an_accepted_difference_that_the_script_passes_over_does_not_excuse_more_lines(project):
    suite = {"build": "$CC t.c -o t", "run": "./t | diff golden - || :", "compare": "status"}
    project.write(printing(1, 0)).matrix("x86_64", p=suite)
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert (project.run().code, project.write(printing(1, 1)).run().code) == (0, 3)
