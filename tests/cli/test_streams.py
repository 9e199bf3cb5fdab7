"""A reader that goes away changes neither the run nor its exit status."""

import fcntl
import json
import os
import subprocess

import pytest

from support import XRUN, command_suite


@pytest.fixture
def tool(project):
    return project.write({"main.c": "int main(void) {}"}).matrix("x86_64", tool=command_suite(compare="status"))


def status_without_reader(project, stream, *arguments):
    reading, writing = os.pipe()
    os.close(reading)
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: writing}
    try:
        return subprocess.run([*XRUN, *arguments], cwd=project.folder, timeout=300, **streams).returncode
    finally:
        os.close(writing)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_each_command_exits_as_it_would_have(tool, stream):
    for command, status in {
        "matrix.yaml --out ../run": 0,
        "report ../run": 0,
        "diff ../run ../run --json": 0,
        "schema": 0,
        "--help": 0,
        "nowhere.yaml": 2,
        "matrix.yaml --no-such-option": 2,
    }.items():
        assert status_without_reader(tool, stream, *command.split()) == status, command
    assert status_without_reader(tool.write({"main.c": "int main(void) { return 1; }"}), stream, "matrix.yaml") == 1


@pytest.mark.parametrize(("redirection", "status"), [("<&- >&- 2>&-", 0), ("2>/dev/full", 0), (">/dev/full", 3)])
def test_streams_that_are_closed_or_full(tool, redirection, status):
    argv = ["sh", "-c", f'"$@" {redirection}', "sh", *XRUN, "matrix.yaml", "--out", tool.out]
    done = subprocess.run(argv, cwd=tool.folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert "Passed" in (tool.out / "summary.md").read_text()


def test_a_full_pipe_that_does_not_block_loses_nothing():
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 4096)
    os.set_blocking(writing, False)
    with subprocess.Popen([*XRUN, "schema"], stdout=writing) as process, open(reading, "rb", buffering=0) as pipe:
        os.close(writing)
        text = b"".join(iter(lambda: pipe.read(1), b""))
    assert process.returncode == 0 and json.loads(text)["title"] == "xrun matrix"


def test_a_command_that_the_locale_cannot_express(project):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = project.matrix("host", p={"build": "echo Zoë", "run": "true"}).run()
    assert run.code == 3 and "Set LC_ALL=C.UTF-8" in run.stderr and "Traceback" not in run.stderr, run
