"""No exit status is lost in a script, and a check that the host makes is pointed out."""

import pytest

from support import Project, need
from xrun.suites.exits import ProgramExit, failure_only_here

PROGRAM = r"""
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static void stop(int number) { _exit(0); }
    int main(int count, char **words) {
    #ifdef NDEBUG
        int odd = 1;
    #else
        int odd = 0;
    #endif
        const char *task = words[1];
        if (!strcmp(task, "odd")) return odd;
        if (!strcmp(task, "even")) return !odd;
        if (!strcmp(task, "quit")) _exit(odd);
        if (!strcmp(task, "abort") && odd) abort();
        if (!strcmp(task, "fail")) return 3;
        if (!strcmp(task, "flood")) for (;;) puts("y");
        if (!strcmp(task, "child")) return !system("./t fail");
        if (!strcmp(task, "serve")) for (signal(SIGTERM, stop), fclose(fopen("ready", "w"));;) pause();
        if (!strcmp(task, "itself")) return strcmp(words[0], "./t") || signal(SIGINT, SIG_DFL) || getchar() != 'x';
        return 0;
    }
"""
HIDDEN = "t odd exited with status 1, which the script hid; in host/debug it exited with status 0"
PIPED = "t odd exited with status 1, which the pipe after it hid"
CASES = {
    "pipe": ("./t odd | cat", PIPED),
    "or true": ("./t odd || true", HIDDEN),
    "nested": ("sh -c 'for task in pass odd pass; do ./t $task; done'", HIDDEN),
    "substitution": ('echo "$(./t odd)"', HIDDEN),
    "background": ("./t odd & wait", HIDDEN),
    "make": ("make -s check", HIDDEN),
    "emulator": ('"$XRUN_EMULATOR" ./t odd | cat', PIPED),
    "system": ("""awk 'BEGIN { system("./t odd") }'""", HIDDEN),
    "without clean-up": ("./t quit | cat", "t quit exited with status 1"),
    "silenced": ("(./t abort; :) 2>/dev/null", "t abort was ended by SIGABRT"),
    "expected to fail": ("./t even || true", ""),
    "everywhere": ("./t fail || true", ""),
    "closed pipe": ("./t flood | head -n 1", ""),
    "own child": ("./t child && true", ""),
    "server": ("./t serve & until [ -e ready ]; do sleep 0.1; done; kill $!; wait $!", ""),
    "name, signals and input": ("echo x | ./t itself", ""),
}


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("make", "cmake", "ninja", "s390x-linux-gnu-gcc", "qemu-s390x-static")


def check_cases(run, cell, names):
    for name in names:
        case, words = run.case(cell, name), CASES[name][1]
        assert case["status"] in (("failed", "crashed") if words else ("identical",)), (cell, case)
        assert words in case["message"] or case["status"] == "crashed", (cell, case)


def test_each_way_of_hiding_a_status(backend, tmp_path):
    project = Project(tmp_path / "project").write({"t.c": PROGRAM, "Makefile": "check:\n\t-./t odd\n"})
    suite = {"build": "$CC t.c -o t", "run": {name: script for name, (script, _) in CASES.items()}, "compare": "status"}
    targets = {"host": None, "native": backend.target(), "s390x": backend.target("s390x")}
    exclude = [{"target": ["native", "s390x"], "profile": "debug"}, {"target": "host", "profile": "release"}]
    matrix = {"targets": targets, "profiles": ["debug", "release"], "exclude": exclude, "suites": {"p": suite}}
    run = project.write({"matrix.yaml": matrix}).run()
    for cell in ("native/release", "s390x/release"):
        check_cases(run, cell, CASES)
    everywhere, expected = sorted(run.remarks, key=lambda line: "status 1" in line)
    assert "everywhere in host/debug, native/release, s390x/release: t exited with status 3" in everywhere
    assert "expected to fail in host/debug:" in expected


def test_a_ctest_script(project):
    text = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        enable_testing()
        add_executable(t t.c)
        add_test(NAME pipe COMMAND sh -c "./t odd | cat")
        add_test(NAME meant COMMAND sh -c "true; ./t fail")
        set_tests_properties(meant PROPERTIES WILL_FAIL ON)
    """
    project.write({"t.c": PROGRAM, "CMakeLists.txt": text})
    run = project.matrix(["host", "s390x"], ["debug", "release"], p={"cmake": "."}).run()
    for cell in ("host/release", "s390x/release"):
        assert run.statuses(cell) == {"pipe": "failed", "meant": "identical"}, run
    assert run.statuses("s390x/debug") == {"pipe": "identical", "meant": "identical"} and not run.remarks


def test_a_native_program_stays_what_it_is(project):
    script = "nm t | grep -q main && ASAN_OPTIONS=detect_leaks=1 ./t odd | cat"
    suite = {"build": "$CC t.c -o t", "run": script, "compare": "status"}
    profiles = {"debug": None, "asan": {"flags": "-fsanitize=address -DNDEBUG"}}
    run = project.write({"t.c": PROGRAM}).matrix("host", profiles, p=suite).run()
    assert run.statuses("host/debug") == {"run": "identical"}
    assert run.case("host/asan", "run")["message"] == HIDDEN and "printed" not in run.case("host/asan", "run")


def test_a_program_that_the_script_does_not_start(project):
    project.write({"t.c": PROGRAM, "u.c": "#ifdef __s390x__\n#error\n#endif\nint main(void) { return 0; }"})
    suites = {
        "unbuilt": ("for name in t u; do $CC $name.c -o test_$name || :; done", "for t in ./test_*; do $t pass; done"),
        "installed": ("$CC t.c -o seq", "seq 1"),
        "other_names": ("$CC t.c -o $XRUN_ARCH", "./$XRUN_ARCH pass | cat"),
    }
    suites = {name: {"build": build, "run": run, "compare": "status"} for name, (build, run) in suites.items()}
    run = project.matrix(["host", "s390x"], **suites).run()
    assert run.case("s390x/debug", "run", "installed")["status"] == "skipped"
    assert sorted(line.partition(". ")[0].removeprefix("Gap (program-not-run): ") for line in run.remarks) == [
        "installed: run in host/debug, s390x/debug: it started no program that was built for the cell",
        "unbuilt: run in s390x/debug: the script did not start test_u, as it does in host/debug",
    ]


def test_a_sanitizers_report_fails_a_case_that_exits_0(project):
    kernel = """
        from xrun import Case, kernel

        @kernel(sources="add.c", header="add.h", returns="int32")
        def add(rng):
            yield Case("small", {"x": 1})
            yield Case("large", {"x": 2**31 - 1})
    """
    text = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        enable_testing()
        add_executable(leaks leaks.c)
        add_test(leaks leaks)
        set_tests_properties(leaks PROPERTIES PASS_REGULAR_EXPRESSION done)
    """
    leaks = (
        '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { for (int i = 9; i--;) malloc(8); perror("done"); }'
    )
    project.write({"k/k.py": kernel, "k/add.h": "int add(int x);", "k/add.c": "int add(int x) { return x + 1; }"})
    project.write({"t.c": "int add(int);\nint main(void) { return !add(2147483647); }", "leaks.c": leaks})
    suites = {"kernel": {"kernels": "k"}, "command": {"build": "$CC t.c k/add.c -o t", "run": "./t"}}
    profiles = {"debug": None, "watched": {"flags": "-g -fsanitize=undefined,address"}}
    run = project.write({"CMakeLists.txt": text}).matrix("host", profiles, **suites, cmake={"cmake": "."}).run()
    expected = {"add[small]": "identical", "add[large]": "failed", "run": "failed", "leaks": "failed"}
    assert run.statuses("host/watched") == expected and run.red_cells() == {"host/watched"}, run
    assert "add.c:1: undefined behaviour: signed integer overflow" in run.case("host/watched", "add[large]")["message"]
    assert "AddressSanitizer: 72 byte(s) leaked" in run.case("host/watched", "leaks")["message"]


def test_an_interpreter_of_the_host(project):
    project.write({"t.c": PROGRAM, "check": "#!/usr/bin/perl\nexit 0;", "checker.c": "int main(void) { return 0; }"})
    scripts = {"script": "./t pass && ./check", "own": "./t pass && ./checker", "plain": "./t pass | sort | awk 1"}
    suite = {"build": "$CC t.c -o t", "run": {**scripts, "own": "./t pass"}, "compare": "status"}
    suite["overrides"] = {"target": "s390x", "build": "$CC t.c -o t && gcc checker.c -o checker", "run": scripts}
    run = project.matrix("s390x", p=suite).run()
    assert sorted(line.partition(", and")[0] for line in run.remarks) == [
        "Gap (host-interpreter): p: own in s390x/debug: the test runs the host's checker",
        "Gap (host-interpreter): p: script in s390x/debug: the test runs the host's perl",
    ]


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [
        ("a 1 0, a 2 1", "a 2 1, a 1 0", False),
        ("a 1 0, a 2 1", "a 1 1, a 2 0", True),
        ("a x 1", "a y 1", False),
        ("a x 2", "a y 1", True),
        ("a 1 1, a 1 1", "a 1 1, a 1 0", True),
        ("a 1 0, neon 1 0", "a 1 0, sse 1 1", False),
        ("a 1 0, neon 1 1", "a 1 0", True),
        ("a 1 141", "a 1 0", False),
        ("a 1 143", "a 1 -", False),
        ("a 1 143", "a 1 0", True),
    ],
)
def test_how_runs_are_paired(ours, theirs, differs):
    def exits(text):
        runs = (each.split() for each in text.split(", "))
        return [ProgramExit(name, argument, None if status == "-" else int(status)) for name, argument, status in runs]

    assert bool(failure_only_here(exits(ours), exits(theirs), "reference")) == differs


def test_a_program_that_skips_itself_in_one_cell_is_a_gap(project):
    project.write({"main.c": "int main(void) { return (char)-1 > 0 ? 77 : 0; }"})
    suite = {"build": "$CC main.c -o t", "run": "./t || test $? = 77", "compare": "status"}
    run = project.matrix(["host", "s390x"], p=suite).run()
    assert run.code == 3 and "t exited with status 77" in "".join(run.remarks), run
