"""What cells share, what an interrupted build keeps, and what a build shows while it runs."""

import platform
import re
import signal

import pytest

import xrun
from support import Project, need, wait_until
from xrun.events import Listener

HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
ONE_TEST = HEAD + "add_executable(t t.c)\nadd_test(NAME t COMMAND t)\n"
LENGTHS = {f"sve{bits}": {"arch": "aarch64", "cpu": f"max,sve{bits}=on"} for bits in (128, 256, 512)}
VECTOR_BYTES = "#include <sys/prctl.h>\nint main(void) { return prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK; }"
COMMAND = {"build": 'echo Building C object t.c."o" && $CC t.c -o t', "run": {"t": "./t"}, "compare": "status"}


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "cmake", "ninja", "make", "strace")


def in_each_length(project, suite):
    need("aarch64-linux-gnu-g++", "qemu-aarch64-static")
    run = project.matrix(LENGTHS, p=suite).run("-t", "sve*")
    codes = [run.case(f"{name}/debug", "t").get("exit_code") for name in LENGTHS]
    return codes, sum(run.compiled(f"{name}/debug").count("t") for name in LENGTHS)


@pytest.mark.parametrize("suite", [{"cmake": "."}, COMMAND], ids=["cmake", "command"])
def test_three_vector_lengths_cost_one_build(project, suite):
    assert in_each_length(project.write({"CMakeLists.txt": ONE_TEST, "t.c": VECTOR_BYTES}), suite) == ([16, 32, 64], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "finds_out",
    [
        "try_run(bytes compiled ${CMAKE_BINARY_DIR} ${CMAKE_SOURCE_DIR}/probe.c)",
        'string(REGEX MATCH "[0-9]+" bits $ENV{XRUN_CELL})\nmath(EXPR bytes "${bits} / 8")',
    ],
)
def test_a_build_that_depends_on_the_cell_is_not_shared(project, finds_out):
    text = f"{ONE_TEST}{finds_out}\ntarget_compile_definitions(t PRIVATE BYTES=${{bytes}})"
    project.write({"CMakeLists.txt": text, "probe.c": VECTOR_BYTES, "t.c": "int main(void) { return BYTES; }"})
    assert in_each_length(project, {"cmake": "."}) == ([16, 32, 64], 3)


@pytest.mark.slow_on_docker
def test_a_large_file_is_stored_once_and_a_test_that_writes_to_it_spoils_no_other(project, backend):
    main = r"""
        #include <stdio.h>
        #include <sys/stat.h>
        int main(int count, char **words) {
            struct stat status;
            FILE *file = fopen("weights", "r+");
            int first = fgetc(file);
            if (count > 1) return rewind(file), fputc('b', file), first != 'a';
            return stat("weights", &status) || printf("%lu", (unsigned long)status.st_ino) < 0;
        }
    """
    # All tests share a cache, which stores files by content. This one is written to, so no other test may have it.
    project.write({"t.c": main, "weights": f"aa {backend.name}".ljust(1 << 20)})
    suite = {"build": "$CC t.c -o t", "incremental": True, "run": "./t", "compare": "status"}
    run = project.matrix({"it": backend.target()}, ["debug", "release"], p=suite).run()
    assert run.code == 0 and len({case["printed"] for case in run.results["cases"]}) == 1, run
    run = project.matrix({"it": backend.target()}, ["debug", "release"], p=suite | {"run": "./t write"}).run()
    assert run.code == 0 and "a build or a test wrote to weights" in run.stdout, run
    assert (project.folder / "weights").read_text().startswith("aa")


def test_a_write_by_another_run_to_the_same_large_file_spoils_no_result(project, tmp_path):
    started, written = tmp_path / "started", tmp_path / "written"
    files = {"weights": "another run".ljust(1 << 20)}
    reads = f"touch {started}; until [ -e {written} ]; do sleep 0.05; done; grep -q '^another' weights"
    reader = project.write(files).matrix("host", p={"run": {"t": reads}, "compare": "status"})
    writer = Project(tmp_path / "other" / "project").write(files)
    process = reader.start("matrix.yaml")
    try:
        wait_until(started.exists)
        assert writer.matrix("host", p={"run": {"t": "echo spoilt >weights"}, "compare": "status"}).run().code == 0
    finally:
        written.touch()
    run = reader.finish(process)
    assert run.code == 0 and "a build or a test wrote to weights" in run.stdout, run


@pytest.mark.parametrize("how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["cmake", "make"])
def test_an_interrupted_build_goes_on_where_it_was(project, tmp_path, kind, how):
    gate = tmp_path / "gate"
    compiler = f'#!/bin/sh\ncase "$*" in *-c*slow.c*) mkdir {gate} 2>/dev/null && sleep 100 ;; esac\nexec gcc "$@"\n'
    files = {
        "cc": compiler,
        "CMakeLists.txt": ONE_TEST.replace("t.c", "a.c b.c slow.c t.c"),
        "Makefile": "t: a.o b.o slow.o t.o\n",
        "a.c": "int a;",
        "b.c": '#include "b.h"\nint b = B;',
        "b.h": "#define B 1",
        "slow.c": "int slow;",
        "t.c": "extern int b;\nint main(void) { return b; }",
    }
    suite = (
        {"cmake": "."}
        if kind == "cmake"
        else {"build": "make", "incremental": True, "run": {"t": "./t"}, "compare": "status"}
    )
    process = project.write(files).matrix({"host": {"compiler": "./cc"}}, p=suite).start("matrix.yaml", "-j1")
    wait_until(gate.exists)
    process.send_signal(how)
    project.finish(process)
    run = project.write({"b.h": "#define B 2"}).run()
    assert run.case("host/debug", "t")["exit_code"] == 2, run
    assert sorted(re.findall(r"\b(a|b|slow)\.c(?:\.o)?\n", run.build_log("host/debug"))) == ["b", "slow"]


def test_a_build_shows_its_steps_and_leaves_its_log(project):
    seen = []

    class Steps(Listener):
        def doing(self, task, text):
            seen.append(f"{task}: {text}")

    project.write({"CMakeLists.txt": ONE_TEST, "t.c": "#warning look here\nint main(void) {}"})
    xrun.run(project.matrix("host", p={"cmake": "."}).folder / "matrix.yaml", out=project.out, listener=Steps())
    assert "host/debug p: step 2 of 2: Linking C executable t" in seen
    run = project.write({"t.c": "#warning look again\nint main(void) {}"}).run("-v")
    assert re.search(r"(?m)^# host/debug p: .*look again", run.stderr) and "look again" in run.build_log("host/debug")


def test_an_edit_to_the_matrix_rebuilds_only_what_it_changes(project):
    text = ONE_TEST + "add_library(lib lib.c)\ntarget_link_libraries(t lib)\n"
    text += "target_compile_definitions(t PRIVATE STATUS=${STATUS}+0)"
    project.write({"CMakeLists.txt": text, "lib.c": "int lib;", "t.c": "int main(void) { return STATUS; }"})

    def built(targets="host", **keys):
        run = project.matrix(targets, p={"cmake": ".", **keys}).run()
        cell = run.results["cells"][0]["name"]
        return run.compiled(cell), run.case(cell, "t").get("exit_code", 0)

    assert built() == (["lib", "t"], 0)
    assert built(options="-DUNUSED=ON", files=["*.c", "*.txt"], timeout=99) == ([], 0)
    assert built({"renamed": {"arch": platform.machine()}}) == ([], 0)
    assert built(options="-DSTATUS=7") == (["t"], 7)
    assert built() == (["t"], 0)


def test_two_suites_of_one_project_each_keep_their_build(project):
    text = ONE_TEST + "target_compile_definitions(t PRIVATE STATUS=${STATUS}+0)"
    project.write({"CMakeLists.txt": text, "t.c": "int main(void) { return STATUS; }"})
    project.matrix("host", a={"cmake": "."}, b={"cmake": "."}).run()
    project.matrix("host", a={"cmake": "."}, b={"cmake": ".", "options": "-DSTATUS=7"})
    runs = [project.run(out=project.out.with_name(f"run{number}")) for number in range(3)]
    for run in runs:
        assert [run.case("host/debug", "t", suite).get("exit_code", 0) for suite in "ab"] == [0, 7], run
    assert runs[-1].compiled("host/debug") == []
