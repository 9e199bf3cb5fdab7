"""A long run says which test it is running, and gives results while other cells are still to be built."""

import os
import re
import signal

import pexpect
import pytest

from support import XRUN, command_suite, need

HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\nenable_testing()\n"
WAITS = "#include <unistd.h>\nint main(void) { return pause(); }"


def test_a_terminal_shows_the_test_that_is_running(project):
    need("gcc")
    project.write({"main.c": WAITS}).matrix("host", tool=command_suite(run={"benchmark": "./program"}))
    env = os.environ | {"TERM": "xterm"}
    with pexpect.spawn(XRUN[0], [*XRUN[1:], "matrix.yaml"], cwd=project.folder, env=env, timeout=120) as child:
        child.expect(r"host/debug tool: benchmark: running \(\d+ s\)")
        child.sendintr()
        child.expect(r"benchmark had run for \d+ s")
        child.expect(pexpect.EOF)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["googletest", "kernel", "pytest"])
def test_a_log_names_the_silent_test_that_is_running(project, kind):
    need("g++", "cmake", "ninja")
    cmake = "find_package(GTest)\nadd_executable(t t.cc)\ntarget_link_libraries(t GTest::gtest_main)\nadd_test(t t)"
    kernel = "from xrun import Case, kernel\n@kernel(sources='k.c', header='k.h', returns='int32')\ndef k(rng):\n"
    suite, name, files = {
        "googletest": (
            {"cmake": "."},
            "t/S.Slow",
            {
                "CMakeLists.txt": HEAD + cmake,
                "t.cc": "#include <gtest/gtest.h>\nTEST(S, Quick) {}\nTEST(S, Slow) { pause(); }",
            },
        ),
        "kernel": (
            {"kernels": "."},
            "k[slow]",
            {
                "k.h": "int k(int n);",
                "k.c": "int k(int n) { while (*(volatile int *)&n); return 0; }",
                "k.py": kernel + "    yield Case('quick', {'n': 0})\n    yield Case('slow', {'n': 1})",
            },
        ),
        "pytest": (
            {"pytest": "."},
            "test_a.py::test_slow",
            {"test_a.py": "import time\ndef test_quick(): pass\ndef test_slow(): time.sleep(600)"},
        ),
    }[kind]
    process = project.write(files).matrix("host", p=suite | {"timeout": 120}).start("matrix.yaml")
    assert any(re.match(rf"host/debug p: {re.escape(name)}: running \(\d+ s\)", line) for line in process.stderr)
    process.send_signal(signal.SIGINT)
    assert f"{name} had run for" in project.finish(process).stdout


@pytest.mark.parametrize("jobs", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_results_come_before_the_last_cell_is_built(project, tmp_path, jobs):
    """Every build but the first goes on only once some cell has run all its tests."""
    need("gcc")
    tested = tmp_path / "tested"
    build = f"""
        mkdir {tmp_path}/first || timeout 60 sh -c 'until [ -e {tested} ]; do sleep 0.1; done'
        sleep 2; $CC main.c -o program # $XRUN_JOBS
    """
    run = {"one": "./program", "two": "./program", "last": f"./program && touch {tested}"}
    project.write({"main.c": "int main(void) { return 0; }"})
    project.matrix("host", ["debug", "release"], tool={"build": build, "run": run, "compare": "status"})
    done = project.run("-j", jobs)
    assert done.code == 0 and "[1/2] host/" in done.stderr, done
