"""Shards and a real Dask cluster give the run that one machine would have made."""

import json
import os
import shutil
import sys
from contextlib import ExitStack, contextmanager

import pytest

from servers import free_port, serving, sleepers, unique_sleep
from support import FIXTURES, Project, command_suite, need, wait_until

pytestmark = pytest.mark.xdist_group("many")
DASK = [sys.executable, "-m", "dask"]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A project with every kind of suite, findings of several kinds and a sweep, and its plain run."""
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-g++", "cmake", "ninja")
    project = Project(tmp_path_factory.mktemp("mixed") / "project")
    project.xrun("init")
    shutil.copytree(FIXTURES / "ctest-rules", project.copy(FIXTURES / "commands").folder / "rules")
    with (project.folder / "kernels/scale.py").open("a") as file:
        file.write('    args = {"n": 256, "a": 2.5, "x": np.zeros(256, np.float32), "y": Out(np.float32, 256)}\n')
        file.write('    yield Case("no expect", args | {"x": x[:256]})\n')
        file.write('    yield __import__("xrun").Sweep("all", "x", args, start=1 << 30, stop=1030 << 20)\n')
    commands = {name: f"./tool {name}" for name in ("files", "far", "wrong", "crash")}
    suites = {
        "mine": {"kernels": "kernels"},
        "tool": {
            "build": "make",
            "run": commands | {"nap": "sleep ${NAP:-0}; ./tool"},
            "env": {"NAP": "0"},
            "pass_env": "NAP",
            "outputs": {"*.bf16": "bfloat16"},
        },
        "rules": {"cmake": "rules", "tests": "^by_|data"},
    }
    known = [{"case": "far", "reason": "on purpose"}]
    matrix = {"targets": ["x86_64", "aarch64", "s390x"], "profiles": "debug", "suites": suites, "known": known}
    plain = project.write({"matrix.yaml": matrix}).run("--exhaustive")
    assert {status for status, _ in plain.digests.values()} == {
        "reference",
        "identical",
        "differs",
        "crashed",
        "failed",
    }
    return project, plain


@pytest.fixture(scope="module")
def shards(mixed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    return [mixed[0].run("--exhaustive", "--shard", f"{n}/3", out=folder / str(n)).folder for n in (1, 2, 3)]


def merge(project, out, *runs):
    return project.finish(project.start("merge", *runs, "--out", out), out)


def test_three_shards_merge_into_the_plain_run(mixed, shards, tmp_path):
    project, plain = mixed
    merged = merge(project, tmp_path / "merged", *reversed(shards))
    assert merged.code == plain.code == 1 and list(merged.digests.items()) == list(plain.digests.items())
    assert all(merged.results[name] == plain.results[name] for name in ("cells", "known", "selection", "complete"))
    assert sorted(os.listdir(merged.folder / "data")) == sorted(os.listdir(plain.folder / "data"))
    jobs = [
        (s["name"], cell)
        for run in shards
        for s in json.loads((run / "results.json").read_text())["suites"]
        for cell in s.get("jobs", [])
    ]
    assert len(jobs) == len(set(jobs)) == 9


def test_merge_refuses_what_is_not_one_run(mixed, shards, tmp_path):
    project = Project(tmp_path / "copy").copy(mixed[0].folder)
    options = ("--exhaustive", "--shard", "3/3")
    seeded = project.run(*options, "--seed", "1", out=tmp_path / "seeded").folder
    edited = project.write({"tool.c": "int main(void) {}"}).run(*options, out=tmp_path / "edited").folder
    for runs, words in (
        (shards[:2], "shard 3/3 is missing"),
        ([*shards, shards[0]], "shard 1/3 is repeated"),
        ([*shards[:2], seeded], "differ in their seed"),
        ([*shards[:2], edited], "differ in their sources"),
    ):
        refused = merge(project, tmp_path / "merged", *runs)
        assert refused.code == 2 and words in refused.stderr and not refused.folder.exists(), refused


@contextmanager
def cluster(folder, hidden):
    """A scheduler and two workers. As root, each worker has an empty folder in the place of each hidden one."""
    address = f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    blind = "".join(f"mount -t tmpfs tmpfs {path} && " for path in hidden)
    prefix = [] if os.geteuid() else ["unshare", "--mount", "sh", "-c", f'{blind} exec "$@"', "sh"]
    with ExitStack() as stack:

        def start(name, argv, ready):
            log = folder / f"{name}.log"
            env = ["env", "-C", folder, f"XRUN_CACHE={folder / name}", f"TMPDIR={folder}"]
            return stack.enter_context(serving([*env, *argv, *quiet], log, lambda: ready in log.read_text()))

        scheduler = start("scheduler", [*DASK, "scheduler", "--host", address], "Scheduler at")
        worker = [*prefix, *DASK, "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"]
        yield address, scheduler, [start(name, worker, "Registered to") for name in "ab"]


@pytest.fixture
def on_cluster(mixed, tmp_path, shared_cache):
    with ExitStack() as stack:

        def start(nap):
            address, *processes = stack.enter_context(cluster(tmp_path, [mixed[0].folder, shared_cache]))
            mixed[0].env["NAP"] = str(nap)
            stack.callback(mixed[0].env.pop, "NAP")
            process = mixed[0].start("matrix.yaml", "--exhaustive", "--scheduler", address, "--out", tmp_path / "run")
            stack.callback(process.kill)
            return process, *processes

        yield start


@pytest.mark.slow
def test_a_cluster_gives_the_plain_run(mixed, on_cluster, tmp_path):
    project, plain = mixed
    run = project.finish(on_cluster(0)[0], tmp_path / "run")
    assert (run.code, run.digests) == (1, plain.digests), run
    assert all(list((tmp_path / name / "builds").glob("shipped-*")) for name in "ab")
    wait_until(lambda: not list(tmp_path.glob("[ab]/sessions/*")))


def test_a_worker_gets_the_callers_passed_values(project, tmp_path):
    project.write({"main.c": "int main(void) { return 0; }"}).env["API_TOKEN"] = "made-up-3b7a"
    suite = command_suite(run='./program; echo "$API_TOKEN ${#API_TOKEN}"; false', pass_env="API_TOKEN")
    with cluster(tmp_path, [project.folder]) as (address, *_):
        run = project.matrix("host", tool=suite).run("--scheduler", address)
    assert run.case("host/debug", "run")["printed"] == "${API_TOKEN} 12\n"


@pytest.mark.slow
def test_also_when_a_worker_is_killed_in_the_middle_of_a_job(mixed, on_cluster, tmp_path):
    project, plain = mixed
    process, _, workers = on_cluster(nap := f"2.{unique_sleep()[4:]}")
    family = {each.pid for each in wait_until(lambda: sleepers(nap))[0].parents()}
    next(each for each in workers if each.pid in family).kill()
    run = project.finish(process, tmp_path / "run")
    assert (run.code, run.digests) == (1, plain.digests), run


def test_ctrl_c_stops_the_workers_jobs(mixed, on_cluster, tmp_path):
    process, *_ = on_cluster(nap := unique_sleep())
    wait_until(lambda: sleepers(nap))
    process.terminate()
    assert mixed[0].finish(process, tmp_path / "run", timeout=30).code == 130
    wait_until(lambda: not sleepers(nap), 20)


@pytest.mark.slow
def test_a_lost_scheduler_is_an_error(mixed, on_cluster, tmp_path):
    process, scheduler, _ = on_cluster(nap := unique_sleep())
    wait_until(lambda: sleepers(nap))
    scheduler.kill()
    run = mixed[0].finish(process, tmp_path / "run", timeout=120)
    assert run.code and "lost the Dask scheduler" in run.stdout, run


@pytest.mark.slow
def test_an_address_that_is_none(mixed, tmp_path):
    run = mixed[0].run("--scheduler", "smoke://signals", out=tmp_path / "run")
    assert run.code == 2 and "takes an address" in run.stderr
    run = mixed[0].run("--scheduler", f"127.0.0.1:{free_port()}", out=tmp_path / "run")
    assert run.code == 3 and "no Dask scheduler answers" in run.stderr
