"""A failure of the set-up is an error and no finding, and the line that the message offers cures it."""

import re

import pytest
import yaml

from support import command_suite, need

CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
TEST = "add_executable(t main.c)\nadd_test(NAME t COMMAND t)\n"
MAIN = "int main(void) { return 0; }"
CURABLE = {
    "a header": ({"main.c": f"#include <uthash.h>\n{MAIN}"}, command_suite(), "uthash.h: No such file"),
    "a library": ({"main.c": MAIN}, command_suite("main.c -lz"), "cannot find -lz"),
    "a CMake package": (
        {"main.c": MAIN, "CMakeLists.txt": f"{CMAKE}find_package(ZLIB REQUIRED)\n{TEST}"},
        {"cmake": "."},
        "Could NOT find ZLIB",
    ),
    "a Meson dependency": (
        {"main.c": MAIN, "meson.build": "project('p', 'c')\ndependency('zlib')\ntest('t', executable('t', 'main.c'))"},
        {"meson": "."},
        'Dependency "zlib" not found',
    ),
    "a test's tool": ({"main.c": MAIN}, command_suite(run="./program && cproto main.c"), "cproto: not found"),
    "a tool": (
        {"main.c": MAIN, "Makefile": "program:\n\tcproto main.c\n\t$(CC) main.c -o program\n"},
        {"build": "make", "run": "./program"},
        "cproto: No such file",
    ),
}


def cured(run, suite):
    (line,) = re.findall(r"give the suite `(.*)`", run.results["cases"][0]["message"])
    return suite | yaml.safe_load(line)


@pytest.mark.parametrize("lacking", CURABLE)
def test_the_line_cures_it(project, lacking):
    need("make", "aarch64-linux-gnu-g++", "qemu-aarch64-static")
    files, suite, real_error = CURABLE[lacking]
    suite = suite | {"compare": "status"}
    run = project.write(files).matrix(["aarch64"], p=suite).run("-t", "aarch64")
    assert run.code == 3 and real_error in run.stdout, run
    again = project.matrix(["aarch64"], p=cured(run, suite)).run("-t", "aarch64")
    assert set(again.statuses("aarch64/debug").values()) == {"identical"}, again


def test_data_above_the_source(project):
    reader = '#include <stdio.h>\nint main(int count, char **words) { return !fopen(words[1], "r"); }'
    test = "add_executable(t main.c)\nadd_test(NAME t COMMAND t ${CMAKE_SOURCE_DIR}/../data/answer.txt)"
    project.write({"data/answer.txt": "42", "lib/main.c": reader, "lib/CMakeLists.txt": CMAKE + test})
    project.folder /= "lib"
    run = project.matrix(["x86_64"], p={"cmake": "."}).run()
    assert run.code == 3 and cured(run, {}) == {"source": ".."}, run
    assert project.matrix(["x86_64"], p=cured(run, {"cmake": "."})).run().code == 0


@pytest.mark.parametrize(
    ("header", "files"),
    [("immintrin.h", {}), ("sys/io.h", {}), ("uthash.h", {"own/uthash.h": ""})],
    ids=["of another architecture", "of another architecture's C library", "the project's own"],
)
def test_a_header_that_no_package_should_bring_stays_a_finding(project, header, files):
    need("aarch64-linux-gnu-g++", "qemu-aarch64-static")
    project.write({"main.c": f"#include <{header}>\n{MAIN}", **files})
    run = project.matrix(["aarch64"], p=command_suite(compare="status")).run("-t", "aarch64")
    assert run.statuses("aarch64/debug") == {"run": "unbuilt"} and "give the suite" not in run.stdout, run


def test_no_package_is_offered_for_the_machines_own_compiler(project):
    need("make")
    project.write({"main.c": f"#include <uthash.h>\n{MAIN}", "Makefile": "program:\n\tcc main.c -o program\n"})
    run = project.matrix(["x86_64"], p={"build": "make", "run": "./program"}).run()
    assert run.code == 3 and "the machine itself needs" in run.stdout and "give the suite" not in run.stdout, run


def test_the_headline_is_why_make_stopped(project):
    need("make")
    makefile = "V := $(shell absent-tool)\nall: slow t\nslow:\n\t@sleep 1\nt: absent.h\n\techo -Wno-error t\n"
    run = project.write({"Makefile": makefile}).matrix(["x86_64"], p={"build": "make -j2", "run": "./t"}).run()
    case = run.case("x86_64/debug", "run")
    assert case["status"] == "unbuilt" and "No rule to make target 'absent.h'" in case["message"], run
