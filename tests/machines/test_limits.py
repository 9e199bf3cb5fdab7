"""What a run's programs get and may not keep: signals, memory, the caller's variables, and life after xrun."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from servers import NATIVE, SLEEPER, sleepers, unique_sleep
from support import XRUN, command_suite, need, wait_until
from xrun.errors import Mistake
from xrun.suites.kinds import load_matrix

HUNGRY = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    int main(int count, char **words) {
        size_t size = (size_t)atoi(words[1]) << 20;
        int kind = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        char *reserved = mmap(0, 2000u << 20, PROT_READ | PROT_WRITE, kind, -1, 0);
        memset(reserved, 1, size);
        if (count > 2) fork(), fork();
        usleep(size > 100 << 20 ? 30000000 : 300000);
        return reserved[size - 1] - 1;
    }
"""
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\nadd_executable(main main.c)\n"
TOKEN = "a made-up'token $x 8c1f"


def alone_on(project, backend, suite):
    """The cell there/debug is its own reference, so that nothing runs on this machine beside it."""
    matrix = {"targets": {"there": backend.target()}, "profiles": "debug", "reference": "there/debug"}
    project.write({"matrix.yaml": matrix | {"suites": {"tool": suite}}})


def test_kill_9_leaves_no_program_running(project, backend):
    starts = ["timeout 999 sleep {} &", "(cd /; setsid sleep {} &);", "env -i setsid sleep {} &"]
    times, server = [unique_sleep() for _ in starts], unique_sleep()
    commands = {
        "server": f"./program; (cd /; setsid sleep {server} >/dev/null 2>&1 &); sleep 0.5",
        "waits": "./program; " + " ".join(starts).format(*times) + " wait",
    }
    alone_on(project.write({"main.c": SLEEPER}), backend, command_suite(run=commands))
    process = project.start("matrix.yaml", "--out", project.out)
    wait_until(lambda: all(map(sleepers, times)) or process.poll() is not None, 900)
    assert sleepers(server), project.finish(process)
    process.kill()
    process.communicate(timeout=30)
    wait_until(lambda: not any(map(sleepers, [*times, server])), 20)
    project.xrun("clean", "--leftovers")


@pytest.mark.parametrize(
    ("ignored", "blocked"), [(["INT", "QUIT", "HUP", "CHLD"], []), (["USR1", "TERM", "ALRM"], ["SEGV", "USR2"])]
)
def test_programs_get_default_signals_however_xrun_was_started(project, ignored, blocked):
    source = """
        #include <signal.h>
        int main(int count, char **words) {
            sigset_t mask;
            struct sigaction action;
            sigprocmask(SIG_BLOCK, 0, &mask);
            for (int each = 1; each < 32; each++)
                if (sigismember(&mask, each) || (!sigaction(each, 0, &action) && action.sa_handler == SIG_IGN))
                    return 100 + each;
            return count > 1 ? 7 : 0;
        }
    """
    cmake = CMAKE + "add_test(NAME clean COMMAND main)\nadd_test(NAME fails COMMAND main fail)"
    project.write({"main.c": source, "CMakeLists.txt": cmake}).matrix(NATIVE, tool={"cmake": "."})

    def spoil():
        for name in ignored:
            signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [getattr(signal, f"SIG{name}") for name in blocked])

    argv = [*XRUN, "matrix.yaml", "--out", project.out]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    run = project.finish(subprocess.Popen(argv, cwd=project.folder, preexec_fn=spoil, **streams))
    assert run.statuses(f"{NATIVE}/debug") == {"clean": "identical", "fails": "failed"}, run
    assert run.case(f"{NATIVE}/debug", "fails")["exit_code"] == 7


def test_only_memory_in_use_counts_natively_under_qemu_and_with_a_sanitizer(project):
    need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    targets = {NATIVE: None, "s390x": None, "asan": {"arch": NATIVE, "flags": "-fsanitize=address"}}
    commands = {"modest": "./program 10", "forks": "./program 50 fork", "hidden": "./program 300 | cat || true"}
    run = project.write({"main.c": HUNGRY}).matrix(targets, tool=command_suite(run=commands, memory="128MiB")).run()
    assert run.code == 1
    for name in targets:
        statuses = run.statuses(f"{name}/debug")
        assert {statuses["modest"], statuses["forks"]} <= {"reference", "identical"} and statuses["hidden"] == "failed"
        assert "more than its memory limit of 128MiB" in run.case(f"{name}/debug", "hidden")["message"]


def test_will_fail_does_not_excuse_too_much_memory(project):
    cmake = (
        CMAKE
        + """
        add_test(NAME hungry COMMAND main 300)
        set_tests_properties(hungry PROPERTIES WILL_FAIL TRUE)
    """
    )
    project.write({"main.c": HUNGRY, "CMakeLists.txt": cmake}).matrix(NATIVE, tool={"cmake": ".", "memory": "100MB"})
    assert "memory limit of 100MB" in project.run().case(f"{NATIVE}/debug", "hungry")["message"]


def test_of_kernel_cases_in_one_process_only_the_hungry_one_is_blamed(project):
    project.write(
        {
            "kernels/keep.h": "int keep(int megabytes);",
            "kernels/keep.c": """
                #include <stdlib.h>
                #include <string.h>
                #include <unistd.h>
                int keep(int megabytes) {
                    char *kept = memset(malloc(megabytes << 20), 1, megabytes << 20);
                    usleep(megabytes > 100 ? 30000000 : 200000);
                    return kept[0];
                }
            """,
            "kernels/keep.py": """
                from xrun import Case, kernel

                @kernel(sources="keep.c", header="keep.h", returns="int32")
                def keep(rng):
                    for name, size in {"a": 40, "b": 40, "c": 40, "hungry": 200, "d": 1}.items():
                        yield Case(name, args={"megabytes": size}, expect={"return": 1})
            """,
        }
    )
    run = project.matrix(NATIVE, mine={"kernels": "kernels", "memory": "64MiB"}).run()
    statuses = run.statuses(f"{NATIVE}/debug")
    assert len(statuses) == 5 and [name for name in statuses if statuses[name] != "identical"] == ["keep[hungry]"], run
    assert "memory limit of 64MiB" in run.case(f"{NATIVE}/debug", "keep[hungry]")["message"]


def files_with(text, *folders):
    """Other tests share the cache, so a file or a folder may vanish. A guest's disk is too large to read."""
    found = []
    for parent, inner, names in (each for folder in folders for each in os.walk(folder)):
        if ".versions" in names:  # gigabytes of Debian's packages, which only unpack.sh writes
            inner.clear()
        for path in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):
                if path.is_file() and path.stat().st_size < 1 << 30 and text.encode() in path.read_bytes():
                    found.append(path)
    return found


def test_passed_values_reach_builds_and_runs_and_are_not_stored(project, backend, tmp_path):
    source = """
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(int count, char **words) {
            char *token = getenv("API_TOKEN");
            printf("%s %zu %d %s %s\\n", token, strlen(token), LEVEL, getenv("MODE"), getenv("WHERE"));
            return count > 1;
        }
    """
    keys = {"pass_env": ["API_TOKEN", "LEVEL", "MODE"], "env": {"MODE": "default", "LEVEL": "1"}}
    works = {"build": "$CC -DLEVEL=$LEVEL main.c -o p $LDFLAGS", "run": {"differs": "./p", "fails": "./p fail"}}
    broken = {"build": 'echo "error: no $API_TOKEN"; false', "run": "./p"}
    targets = {"here": {"arch": NATIVE, "env": {"WHERE": "here"}}, "there": backend.target(env={"WHERE": "there"})}
    project.write({"main.c": source}).matrix(targets, works=works | keys, broken=broken | keys)
    project.env |= {"API_TOKEN": TOKEN, "LEVEL": "3"}
    run = project.run()
    assert run.statuses("there/debug") == {"differs": "differs", "fails": "failed", "run": "unbuilt"}, run
    assert run.case("there/debug", "fails")["printed"] == f"${{API_TOKEN}} {len(TOKEN)} 3 default there\n"
    again = project.xrun("repro", project.out, "there/debug", "fails", "--bundle", tmp_path / "bundle")
    assert "reproduces the finding" in again.stdout and "Warning" not in again.stdout + run.stdout, again
    assert "8c1f" not in repr(run) + repr(again)
    assert not files_with("$x 8c1f", project.out, tmp_path / "bundle", os.environ["XRUN_CACHE"])
    script = subprocess.run(["sh", tmp_path / "bundle/reproduce.sh"], capture_output=True, text=True, timeout=60)
    assert (script.returncode, "needs the variable LEVEL" in script.stdout) == (2, True)


@pytest.mark.slow
def test_a_cmake_build_follows_a_passed_value_and_is_not_kept_with_it(project, backend):
    cmake = (
        CMAKE
        + """
        target_compile_definitions(main PRIVATE STATUS=$ENV{STATUS} KEY="$ENV{LICENCE_KEY}")
        add_test(NAME main COMMAND main)
    """
    )
    project.write({"main.c": "int main(void) { return STATUS; }", "CMakeLists.txt": cmake})
    alone_on(project, backend, {"cmake": ".", "pass_env": "STATUS LICENCE_KEY"})
    for status, key, expected in [("0", "", "identical"), ("5", "", "failed"), ("0", "made-up-9d2e", "identical")]:
        project.env |= {"STATUS": status, "LICENCE_KEY": key}
        assert project.run().statuses("there/debug") == {"main": expected}
    assert not files_with("made-up-9d2e", project.out, os.environ["XRUN_CACHE"])


def test_a_passed_variable_that_is_not_set_is_a_warning(project):
    project.write({"main.c": SLEEPER}).matrix(
        [NATIVE], ["debug", "release"], tool=command_suite(pass_env="NO_SUCH_NAME")
    )
    run = project.run("--strict")
    assert run.code == 3 and "NO_SUCH_NAME, which is not set" in " ".join(run.stdout.split()), run


@pytest.mark.parametrize("size", ["lots", "512", "0", "-1GiB"])
def test_a_memory_limit_needs_a_unit(project, size):
    project.matrix(NATIVE, tool=command_suite(memory=size))
    with pytest.raises(Mistake, match="such as 512MiB"):
        load_matrix(project.folder / "matrix.yaml")
