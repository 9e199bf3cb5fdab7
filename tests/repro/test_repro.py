"""One case again: by itself, made smaller, and under GDB on a real terminal."""

import os
import re
import subprocess

import pexpect
import pytest

from support import ROOT, XRUN, Project, need

pytestmark = pytest.mark.xdist_group("repro")

FILES = {
    "sum.h": "int total(int n, const char *x), limited(int n, const char *x);",
    "sum.c": """
        #include <assert.h>
        int total(int n, const char *x) {
            int sum = 0;
            for (int i = 0; i < n; i++) sum += x[i];
            return sum;
        }
        int limited(int n, const char *x) {
            for (int i = 0; i < n; i++) assert(x[i] != 77);
            return n;
        }
    """,
    "sum.py": """
        import numpy as np
        from xrun import Case, kernel

        @kernel(sources="sum.c", header="sum.h", returns=np.int32)
        def total(rng):
            for n, low in ((4, 0), (50, -128), (1000, -128)):
                yield Case(f"n={n}", {"n": n, "x": rng.integers(low, 128, n, dtype=np.int8)})

        @kernel(sources="sum.c", header="sum.h", returns=np.int32)
        def limited(rng):
            yield Case("", {"n": 100, "x": np.arange(100, dtype=np.int8)}, expect={"return": 100})
    """,
}


def prepared(project):
    need("s390x-linux-gnu-gcc", "gdb-multiarch")
    assert project.write(FILES).matrix(["x86_64", "s390x"], sums={"kernels": "."}).run().code == 1
    return project


@pytest.fixture(scope="module")
def sums(tmp_path_factory):
    return prepared(Project(tmp_path_factory.mktemp("sums") / "project"))


def test_every_finding_ends_with_a_line_that_reproduces_it(sums):
    lines = re.findall(r"(?m)^  xrun (repro .*)$", sums.xrun("report", sums.out).stdout)
    assert len(lines) == 2
    for line in lines:
        done = subprocess.run(f"{' '.join(XRUN)} {line}", shell=True, cwd=sums.folder, capture_output=True, timeout=300)
        assert done.returncode == 1, done


def test_the_commands_that_it_prints_work(sums):
    run = sums.xrun("repro", "s390x/debug", "limited")
    assert "#0 limited at sum.c:8" in run.stdout and "qemu-s390x" in run.stdout
    script = run.stdout.partition("The commands:\n")[2]
    done = subprocess.run(["sh", "-ec", f"ulimit -c 0\n{script}"], capture_output=True, text=True, timeout=300)
    assert done.returncode and "Assertion `x[i] != 77' failed" in done.stderr


def test_it_uses_the_saved_inputs_and_the_present_code(project):
    prepared(project).write({"sum.py": FILES["sum.py"].replace("integers(low,", "integers(0,")})
    assert project.xrun("repro", "s390x/debug", "total[n=50]").code == 1
    project.write({"sum.c": FILES["sum.c"].replace("+= x[i]", "+= (signed char)x[i]")})
    run = project.xrun("repro", "s390x/debug", "total[n=50]")
    assert run.code == 0 and "its status was `differs`" in run.stdout


def test_a_moved_run_and_project(project, tmp_path):
    prepared(project).folder.rename(tmp_path / "moved")
    project.out.rename(tmp_path / "kept")
    project.folder = tmp_path
    assert "--matrix FILE" in project.xrun("repro", "kept", "s390x/debug", "limited").stderr
    assert project.xrun("repro", "kept", "s390x/debug", "limited", "--matrix", "moved/matrix.yaml").code == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("s390/debug limited", "Did you mean 's390x/debug'?"),
        ("s390x/debug total[n=5]", "Did you mean 'total[n=50]'?"),
        ("s390x/debug limited --gdb", "needs a terminal"),
        ("s390x/debug limited --bundle .", "is not an empty folder"),
    ],
)
def test_mistakes(sums, arguments, words):
    run = sums.xrun("repro", *arguments.split())
    assert run.code == 2 and words in run.stderr, run


def test_shrink_finds_the_smallest_case_and_the_one_element_that_matters(sums):
    run = sums.xrun("repro", "s390x/debug", "total[n=1000]", "--shrink")
    assert run.code == 1 and "fails in this way is total[n=50]" in run.stdout
    assert "with 1 non-zero element, from" in run.stdout and re.search(
        r"zero but for \[\d+\] = -1 \(0xff\)", run.stdout
    )


def test_shrink_keeps_a_crash(sums):
    assert "zero but for [77] = 77" in sums.xrun("repro", "x86_64/debug", "limited", "--shrink").stdout


def gdb_session(project, cell, case):
    arguments, env = [*XRUN[1:], "repro", cell, case, "--gdb"], os.environ | {"TERM": "dumb"}
    child = pexpect.spawn(XRUN[0], arguments, cwd=project.folder, env=env, timeout=300, encoding="utf-8")
    child.expect_exact("(gdb) ")
    return child


def ask(child, command):
    child.sendline(command)
    child.expect_exact("(gdb) ")
    return child.before


def leave(child):
    child.sendline("quit")
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus


@pytest.mark.parametrize("cell", ["x86_64/debug", "s390x/debug"])
def test_gdb_stops_at_the_fault(sums, cell):
    child = gdb_session(sums, cell, "limited")
    assert "SIGABRT" in child.before and "$1 = 77" in ask(child, "print i")
    assert leave(child) == 1


def test_gdb_stops_in_the_kernel_when_only_the_numbers_are_wrong(sums):
    child = gdb_session(sums, "s390x/debug", "total[n=50]")
    assert "$1 = 50" in ask(child, "print n") and "int sum = 0;" in ask(child, "list")
    assert leave(child) == 1


def test_gdb_on_a_command_suite(project):
    need("s390x-linux-gnu-gcc", "gdb-multiarch")
    project.copy(ROOT / "examples/bf16-big-endian").run("-t", "s390x")
    child = gdb_session(project, "s390x/release", "run")
    assert re.search(r"#0 .*main .*bf16\.c:\d+", ask(child, "backtrace"))
    assert leave(child) == 1
