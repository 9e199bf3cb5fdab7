"""Signals, rival runs, a damaged cache and a full disk: never a wrong result, and nothing left running."""

import os
import random
import shutil
import signal
import time

import psutil
import pytest

from support import FIXTURES, command_suite, need, small_disk, wait_until

HANGS = """
    #include <stdio.h>
    #include <unistd.h>
    int main(int count, char **words) {
        if (count > 1) fclose(fopen(words[1], "w")), fork(), pause();
        puts("1.5");
    }
"""


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


@pytest.fixture
def hanging(project, tmp_path):
    """A run that has finished one case and hangs in the next, with the processes that it has started."""
    need("s390x-linux-gnu-gcc")
    commands = {"first": "./program", "hangs": f"./program {tmp_path}/$XRUN_ARCH", "last": "./program"}
    project.write({"main.c": HANGS}).matrix(["x86_64", "s390x"], tool=command_suite(run=commands))
    process = project.start("matrix.yaml", "--out", project.out, "-j", 2)
    wait_until(lambda: (tmp_path / "s390x").exists() and (tmp_path / "x86_64").exists())
    yield process, psutil.Process(process.pid).children(recursive=True)
    process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_child_and_leaves_a_readable_run(project, hanging, number):
    process, children = hanging
    process.send_signal(number)
    run = project.finish(process, timeout=30)
    assert (run.code, run.results["verdict"], run.results["complete"]) == (130, "interrupted", False)
    assert run.statuses("s390x/debug") == {"first": "identical", "hangs": "error", "last": "error"}
    assert len(children) >= 2 and not alive(children)
    report = project.xrun("report", project.out).stdout
    assert "This run was interrupted" in report and "hangs had run for" in report and "first had run" not in report


def test_a_signal_that_reaches_a_worker_thread_ends_the_run_too(project, hanging):
    process, children = hanging
    worker = next(thread.id for thread in psutil.Process(process.pid).threads() if thread.id != process.pid)
    os.kill(worker, signal.SIGINT)  # Linux may pick any thread of the process, but it tries this one first
    assert project.finish(process, timeout=30).code == 130 and not alive(children)


def test_kill_9_leaves_no_child_and_no_run_that_passes_for_whole(project, hanging):
    process, children = hanging
    process.kill()
    wait_until(lambda: not alive(children), 10)
    report = project.xrun("report")
    assert report.code == 2 and "killed before it ended" in report.stderr


@pytest.fixture
def one_wrong(project, tmp_path):
    """A project with a cache of its own, in which s390x alone is wrong."""
    need("s390x-linux-gnu-gcc")
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    project.xrun("init")
    source = project.folder / "kernels/scale.c"
    source.write_text(source.read_text().replace("a *", "(a + ((char)-1 > 0)) *"))
    return project.matrix(["x86_64", "s390x"], mine={"kernels": "kernels"})


def is_right(run):
    return run.code == 1 and sorted(status for status, _ in run.digests.values()) == ["differs"] * 3 + ["identical"] * 3


def test_runs_at_once_share_an_empty_cache(one_wrong, tmp_path):
    started = [(one_wrong.start("matrix.yaml", "--out", tmp_path / name), tmp_path / name) for name in "abc"]
    runs = [one_wrong.finish(*each) for each in started]
    assert all(map(is_right, runs)), runs


@pytest.mark.slow
def test_kill_9_at_any_stage_leaves_a_cache_that_the_next_run_uses(one_wrong, tmp_path):
    began = time.monotonic()
    plain = one_wrong.run().digests
    whole = time.monotonic() - began
    for stage in range(3, 10):
        shutil.rmtree(tmp_path / "cache/builds", ignore_errors=True)
        process = one_wrong.start("matrix.yaml", "--out", one_wrong.out)
        time.sleep(whole * stage / 10)
        process.kill()
        process.communicate(timeout=30)
        assert is_right(run := one_wrong.run()) and run.digests == plain, run


@pytest.mark.parametrize("damage", ["emptied", "a byte changed", "swapped"])
@pytest.mark.slow
def test_a_damaged_cache_entry_is_built_again(one_wrong, tmp_path, damage):
    plain, rng = one_wrong.run().digests, random.Random(0)
    files = sorted(path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size)
    for chosen in ([each for each in files if each.suffix != ".json"], files):
        contents = [path.read_bytes() for path in chosen]
        for path, data, other in zip(chosen, contents, contents[1:] + contents[:1], strict=True):
            at, before = rng.randrange(len(data) or 1), path.stat()
            changed = data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :]
            path.write_bytes({"emptied": b"", "a byte changed": changed, "swapped": other}[damage])
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert is_right(run := one_wrong.run()) and run.digests == plain, run


def test_a_full_disk_is_an_error_and_the_next_run_is_right(one_wrong, tmp_path):
    with small_disk(tmp_path / "cache") as resize:
        for size in ("4k", "64k", "128k", "192k"):
            assert resize(size)
            run = one_wrong.run()
            assert run.code == 3 and "no space left" in (run.stdout + run.stderr).lower(), run
        assert resize("64m")
        assert is_right(run := one_wrong.run()), run


def test_a_cmake_build_survives_kill_9_and_damage(project, tmp_path):
    need("cmake", "ninja", "s390x-linux-gnu-g++")
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    project.copy(FIXTURES / "ctest-rules").matrix({"s390x": {"timeout": 600}}, rules={"cmake": "."})
    process = project.start("matrix.yaml", "--out", project.out, "-k", "hangs")
    (program,) = wait_until(lambda: list(tmp_path.glob("cache/builds/cmake-*/build/.tool.xrun-real")))
    process.kill()
    process.communicate(timeout=30)
    due = {"passes": "identical", "by_target": "failed"}
    assert project.run("-k", "passes", "-k", "by_target").statuses("s390x/debug") == due
    program.with_name("tool").write_text("#!/bin/sh\nexit 0\n")
    assert project.run("-k", "passes", "-k", "by_target").statuses("s390x/debug") == due
