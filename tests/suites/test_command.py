"""Command suites on every backend: what is printed, what is written, and who builds and starts the programs."""

import os
import subprocess

import pytest

from support import FIXTURES, Project, command_suite, need

ODD = "a b 'c' \"d\" $(touch ran) `e`"
CASES = {
    "close": ("./tool close", "close", ""),
    "far": ("./tool far", "differs", "stdout: line 2, column 5: 1.001000000 for 1.000000000"),
    "env": ("./tool env", "identical", ""),
    "files": ("./tool files", "identical", ""),
    "wrong": ("./tool wrong", "differs", "b.bf16: 1 of 3 elements differ"),
    "missing": ("./tool missing", "differs", "a.npy: the file is missing"),
    "cut": ("./tool cut", "differs", "a.npy: the file is cut off"),
    "short": ("./tool short", "differs", "b.bf16: it is cut off: 2 elements"),
    "status": ("./tool status", "failed", "exited with status 1"),
    "crash": ("./tool crash", "crashed", "SIGSEGV"),
    "crash in a pipe": ("./tool crash | cat", "crashed", "SIGSEGV"),
    "two programs": ("./tool close && ./tool status", "failed", "exited with status 1"),
    "by the emulator": ('"$XRUN_EMULATOR" ./tool far', "differs", "1.001000000"),
    "no program": ("echo 1", "skipped", "started no program that was built for the cell"),
}
MAIN = '#include <stdio.h>\nint main(void) { printf("%s %d\\n", (char)-1 > 0 ? "broadcast" : "constant", 7); }'


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("make", "s390x-linux-gnu-g++", "qemu-s390x-static")


def test_each_case(backend, tmp_path):
    project = Project(tmp_path / "it's a $(project)").copy(FIXTURES / "commands")
    suite = {
        "build": "make",
        "run": {name: command for name, (command, *_) in CASES.items()},
        "tolerance": {"rtol": 1e-6},
        "ignore": "took .* ms",
        "outputs": {"*.bf16": "bfloat16"},
        "env": {"ODD": ODD},
    }
    run = project.matrix({"s390x": backend.target("s390x")}, tool=suite).run()
    for name, (_, status, words) in CASES.items():
        case = run.case("s390x/debug", name)
        assert case["status"] == status and words in case["message"], case
    assert run.case("s390x/debug", "env")["printed"] == ODD + "\n"
    assert [each["dtype"] for each in run.case("s390x/debug", "files")["outputs"]] == ["text", "float32", "bfloat16"]
    assert sorted(os.listdir(project.folder)) == ["Makefile", "matrix.yaml", "meson.build", "tool.c"]


def test_meson(project):
    need("meson")
    build = 'meson setup build --cross-file "$XRUN_MESON_CROSS_FILE" && ninja -C build'
    run = project.copy(FIXTURES / "commands").matrix("s390x", tool={"build": build, "run": "build/tool status"}).run()
    assert (run.statuses("host/debug"), run.statuses("s390x/debug")) == ({"run": "reference"}, {"run": "failed"}), run


def test_the_pattern_and_the_numbers_have_a_verdict_each(project, backend):
    project.write({"main.c": MAIN, "out.check": "CHECK: constant {{[0-9]+}}"})
    suite = command_suite(check="out.check", ignore="^[a-z]+")
    case = project.matrix({"s390x": backend.target("s390x")}, tool=suite).run().case("s390x/debug", "run")
    assert (case["status"], case["numbers"], case["check"]) == ("failed", "identical", "unmatched")
    assert case["message"].startswith("the numbers agree, the pattern does not: out.check:1:")


def test_a_check_file_without_a_pattern_is_a_mistake(project):
    run = project.write({"out.check": "CHEK: x"}).matrix("s390x", tool=command_suite(check="out.check")).run()
    assert run.code == 2 and "would match anything" in run.stderr


@pytest.mark.slow_on_docker
def test_packages_reach_the_build_and_the_run(project, backend):
    main = '#include <stdio.h>\n#include <zlib.h>\nint main(void) { printf("%lu", crc32(0, (void *)"abc", 3)); }'
    project.write({"main.c": main})
    suite = command_suite(packages="zlib1g-dev", libs="z")
    suite["build"] += ' && test -f "$XRUN_PACKAGES/usr/include/zlib.h"'
    suite["run"] = 'test -d "$XRUN_PACKAGES/usr" && ./program'
    run = project.matrix({"s390x": backend.target("s390x")}, tool=suite).run()
    assert run.code == 0 and run.case("s390x/debug", "run")["printed"] == str(0x352441C2), run


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({"build": "cc main.c -o program"}, "error", "without $CC"),
        ({"build": "$CC main.c -o program && ./program"}, "differs", ""),
        ({"build": "no-such-tool"}, "error", "no-such-tool: not found"),
        ({"build": "$CC absent.c"}, "unbuilt", "absent.c: No such file"),
        ({"outputs": {"*.raw": "int8"}}, "differs", "no such file was written"),
        ({"compare": "status"}, "identical", ""),
    ],
)
def test_what_the_build_and_the_keys_bring_about(project, keys, status, words):
    run = project.write({"main.c": MAIN}).matrix("s390x", tool=command_suite(**keys)).run()
    case = run.case("s390x/debug", "run")
    assert case["status"] == status and words in case["message"], case


def test_a_program_that_the_user_built_here_and_what_git_ignores_stay_behind(project):
    project.copy(FIXTURES / "commands").write({".gitignore": "secret", "secret": ""})
    subprocess.run("git init -q && make -s", shell=True, cwd=project.folder, check=True, timeout=120)
    run = project.matrix("s390x", tool={"build": "test ! -e secret && make", "run": "./tool status"}).run()
    assert run.case("s390x/debug", "run")["message"] == "exited with status 1"


def test_a_case_that_only_some_cells_have_is_missing_from_the_others(project):
    suite = command_suite(
        compare="status", overrides={"target": "host", "run": {"run": "./program", "more": "./program"}}
    )
    run = project.write({"main.c": MAIN}).matrix("s390x", tool=suite).run()
    assert (run.code, run.statuses("s390x/debug")) == (3, {"run": "identical", "more": "skipped"})
    assert project.matrix("s390x", tool=suite | {"optional": "more"}).run().code == 0


@pytest.mark.slow_on_docker
def test_build_packages_bring_a_tool(project, backend):
    project.write({"main.c": "#if 0\nnot C\n#endif\nint main(void) {}\n"})
    suite = command_suite("plain.c", build_packages="unifdef")
    suite["build"] = f"unifdef -k -x2 -o plain.c main.c\n{suite['build']}"
    run = project.matrix({"board": backend.target()}, ["debug", "release"], tool=suite).run()
    assert run.code == 0, run


@pytest.mark.parametrize("arch", ["x86_64", "s390x"])
def test_the_projects_own_shared_library_over_ssh(project, sshd, arch):
    project.write(
        {"half.c": "int half(int x) { return x / 2; }", "t.c": "int half(int);\nint main(void) { return half(6); }"}
    )
    build = "$CC -shared -fPIC half.c -o libhalf.so && $CC t.c -L. -lhalf -Wl,-rpath,'$ORIGIN' -o t"
    run = project.matrix({"board": sshd.target(arch)}, p={"build": build, "run": "./t", "compare": "status"}).run()
    assert run.case("board/debug", "run")["exit_code"] == 3, run


def test_a_program_that_a_command_links_is_emulated_and_accounted_for(project):
    project.write({"old.c": 'int main(void) { return !__builtin_cpu_supports("sse4.2"); }'})
    commands = {"links": "$CC old.c -o old && ./old", "escapes": "gcc -c old.c && $CC old.o -o other && ./other"}
    targets = {"old": {"arch": "x86_64", "cpu": "qemu64"}}
    run = project.matrix(targets, p={"build": ":", "run": commands, "compare": "status"}).run()
    assert run.statuses("old/debug") == {"links": "failed", "escapes": "error"}, run
