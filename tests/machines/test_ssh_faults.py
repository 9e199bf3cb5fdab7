"""A host that fails is an error that names the cause. What had finished is kept, and nothing is left behind."""

import signal
import socket
from contextlib import closing

import psutil
import pytest

from servers import Relay, free_port, make_key, sleepers, started_sshd, with_a_sleeper
from support import small_disk, wait_until

CUT_SHORT = {"first": "identical", "sleeps": "error", "last": "error"}


@pytest.fixture
def server(tmp_path_factory):
    with started_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def relay(server):
    with closing(Relay(server.port)) as relay:
        yield relay


@pytest.fixture
def sleeping(project, server, relay, tmp_path):
    """A run that sleeps on the host, which it reaches through the relay."""
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    target = server.target(ssh=f"{server.user}@127.0.0.1:{relay.port}", connect_timeout=4)
    seconds = with_a_sleeper(project, target)
    process = project.start("matrix.yaml", "--out", project.out)
    wait_until(lambda: sleepers(seconds))
    yield process, seconds
    process.kill()


def error_of(run):
    assert (run.code, run.red_cells()) == (3, {"there/debug"}), run
    return run.case("there/debug", "last")["message"]


def test_a_refused_connection(project, sshd):
    with_a_sleeper(project, sshd.target(ssh=f"127.0.0.1:{free_port()}"))
    assert "refused the connection" in error_of(project.run())


def test_an_unanswered_connection(project, sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with_a_sleeper(project, sshd.target(ssh=f"127.0.0.1:{silent.getsockname()[1]}", connect_timeout=1))
        assert "did not answer within 1 s" in error_of(project.run())


def test_a_bad_login(project, server, tmp_path):
    server.authorized.write_text(make_key(tmp_path / "other"))
    with_a_sleeper(project, server.target())
    assert f"was refused. Tried: {server.identity}" in error_of(project.run())


def test_a_full_disk(project, sshd, tmp_path):
    with small_disk(tmp_path / "disk") as resize:
        assert resize("128k")
        with_a_sleeper(project, sshd.target(workdir=str(tmp_path / "disk")))
        assert "is full (no space left)" in error_of(project.run())
        assert not list((tmp_path / "disk").iterdir())


def test_a_connection_that_is_cut_once_is_taken_up_again(project, server, relay, sleeping):
    process, seconds = sleeping
    (first,) = sleepers(seconds)
    relay.cut()
    (second,) = wait_until(lambda: [each for each in sleepers(seconds) if each.pid != first.pid])
    second.terminate()
    run = project.finish(process, timeout=60)
    assert run.statuses("there/debug") == {"first": "identical", "sleeps": "failed", "last": "identical"}
    assert "tried again" in run.cell("there/debug")["notes"][0] and not server.leftovers()


def test_a_connection_that_is_always_cut_is_given_up_and_is_no_crash(project, server, relay, sleeping):
    process, seconds = sleeping
    cut = set()
    while len(cut) < 3:
        cut.update(wait_until(lambda: {each.pid for each in sleepers(seconds)} - cut))
        relay.cut()
    run = project.finish(process, timeout=60)
    assert "lost the connection" in error_of(run) and run.statuses("there/debug") == CUT_SHORT
    assert len(relay.connections) == 3
    wait_until(lambda: not sleepers(seconds) and not server.leftovers())


def test_a_frozen_connection(project, relay, sleeping):
    relay.frozen = True
    run = project.finish(sleeping[0], timeout=120)
    assert "lost the connection" in error_of(run) and run.statuses("there/debug") == CUT_SHORT
    assert "has not answered for 4 s" in run.stderr
    relay.close()
    assert [project.xrun("clean", *options).code for options in ([], ["--all"], [])] == [3, 3, 0]


def test_ctrl_c_leaves_nothing(project, server, sleeping):
    process, seconds = sleeping
    process.send_signal(signal.SIGINT)
    run = project.finish(process, timeout=60)
    assert (run.code, run.statuses("there/debug")) == (130, CUT_SHORT)
    assert not sleepers(seconds) and not server.leftovers()


def test_a_timeout_leaves_nothing(project, server):
    seconds = with_a_sleeper(project, server.target(timeout=3))
    assert project.run().statuses("there/debug") == {"first": "identical", "sleeps": "timeout", "last": "identical"}
    assert not sleepers(seconds) and not server.leftovers()


def test_clean_removes_a_folder_that_nobody_was_left_to_remove(project, server, tmp_path):
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    seconds = with_a_sleeper(project, server.target())
    (server.tmp / "xrun.not-ours").mkdir()
    process = project.start("matrix.yaml", "--out", project.out)
    wait_until(lambda: sleepers(seconds))
    shells = [each for each in psutil.Process(server.process.pid).children(recursive=True) if each.name() == "sh"]
    for each in shells:
        each.suspend()
    process.kill()
    for each in shells:
        each.kill()
    process.communicate(timeout=30)
    assert len(server.leftovers()) == 2 and sleepers(seconds)
    assert "1 remote folder" in project.xrun("clean").stdout
    assert server.leftovers() == ["xrun.not-ours"] and not sleepers(seconds)
