"""What QEMU prints about its CPU model is no part of a test's output, in any kind of suite."""

import pytest

from support import need

# QEMU warns again for each new thread, here in the middle of a line.
PROGRAM = """
    #include <pthread.h>
    #include <stdio.h>
    static void *nothing(void *unused) { return unused; }
    int answer(void) {
        pthread_t thread;
        fputs("4", stderr), pthread_create(&thread, 0, nothing, 0), pthread_join(thread, 0);
        return fputs("2\\n", stderr) < 0;
    }
"""
KERNEL = """
    from xrun import Case, kernel

    @kernel(header="answer.h", sources=["answer.c"], returns="int32")
    def answer(rng):
        yield Case("", {})
"""
TESTS = """
    cmake_minimum_required(VERSION 3.22)
    project(p C)
    enable_testing()
    add_executable(t main.c k/answer.c)
    add_test(NAME exact COMMAND t)
    set_tests_properties(exact PROPERTIES PASS_REGULAR_EXPRESSION "^42\\n$")
"""


@pytest.fixture
def noisy(project):
    need("cmake", "ninja", "qemu-x86_64-static", "qemu-riscv64-static", "riscv64-linux-gnu-gcc")
    files = {"k/answer.c": PROGRAM, "k/answer.h": "int answer(void);", "k/answer.py": KERNEL}
    return project.write(files | {"main.c": "int answer(void);\nint main(void) { return answer(); }"})


def command(**run):
    return {"build": "$CC $CFLAGS main.c k/answer.c -o t $LDFLAGS", "run": run}


def test_qemu_is_told_to_keep_quiet(noisy):
    targets = {"haswell": {"arch": "x86_64", "cpu": "Haswell"}, "rvv": {"arch": "riscv64", "cpu": "rv64,v=true"}}
    scripts = command(joined="./t 2>&1", read_by_the_script='[ "$(./t 2>&1)" = 42 ] && echo 1')
    run = noisy.write({"CMakeLists.txt": TESTS}).matrix(targets, c={"cmake": "."}, s=scripts).run()
    assert run.code == 0 and len(run.results["cases"]) == 8, run
    assert "QEMU does not emulate these features of Haswell" in run.cell("haswell/debug")["notes"][0]


def test_the_lines_of_an_emulator_that_cannot_be_told_are_taken_out(noisy):
    noisy.write({"CMakeLists.txt": TESTS, "emulate": '#!/bin/sh\nexec qemu-x86_64-static -cpu Haswell "$@"'})
    targets = {"own": {"arch": "x86_64", "emulator": str(noisy.folder / "emulate")}}
    scripts = command(joined="./t 2>&1", in_a_file='./t 2>"$XRUN_OUT/log.txt"; echo 1')
    run = noisy.matrix(targets, c={"cmake": "."}, s=scripts, k={"kernels": "k"}).run()
    assert run.code == 0 and len(run.results["cases"]) == 7, run
    assert run.case("own/debug", "answer")["printed"] == "42\n"
