"""What every machine must do alike.

`busybox` is an OpenSSH host that has neither GNU's tools nor `setsid`. `dropbear` has GNU's tools, `board` is Dropbear
with BusyBox, and `bare_board` is the same without `setsid`.
"""

import os
import secrets
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from servers import BACKENDS, BASE_IMAGE, Relay, sleepers, started_dropbear, started_sshd, unique_sleep
from support import busybox_path, wait_until
from xrun.environment import KEPT
from xrun.errors import Cancelled, ConnectionLost, Unavailable
from xrun.machines.base import Command, Deadline, Ending, Link
from xrun.machines.container import ContainerMachine
from xrun.machines.engine import Engine
from xrun.machines.local import LocalMachine
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.machines.sshconfig import Destination

ODD = ["a b", "it's", 'say "x"', "$(touch ran)", "`touch ran`", "-n", "*", "back\\slash", "two\nlines", "é€", "%s;&"]


@pytest.fixture(scope="module")
def busybox_sshd(tmp_path_factory):
    tools = {"PATH": busybox_path(tmp_path_factory.mktemp("busybox"), without=["setsid"])}
    with started_sshd(tmp_path_factory.mktemp("sshd"), env=tools) as server:
        yield server


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    tools = {"PATH": busybox_path(tmp_path_factory.mktemp("busybox"))}
    with started_dropbear(tmp_path_factory.mktemp("board"), tools) as server:
        yield server


@pytest.fixture(scope="module")
def bare_board(tmp_path_factory):
    tools = {"PATH": busybox_path(tmp_path_factory.mktemp("busybox"), without=["setsid"])}
    with started_dropbear(tmp_path_factory.mktemp("board"), tools) as server:
        yield server


@pytest.fixture(
    scope="module",
    params=[*BACKENDS, "busybox", "dropbear", "board", pytest.param("bare_board", marks=pytest.mark.slow)],
)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def opened(kind, request, tmp_path_factory):
    """Opens a new machine of one kind."""
    fixtures = {"local": None, "docker": "dockerd", "ssh": "sshd", "busybox": "busybox_sshd"}
    fixture = fixtures.get(kind, kind)
    server = fixture and request.getfixturevalue(fixture)

    @contextmanager
    def open_machine(stop=None, slots=4):
        folder, budget, stop = tmp_path_factory.mktemp(kind), Slots(slots), stop or threading.Event()
        if kind == "local":
            with closing(LocalMachine(folder / "work", folder / "store", budget, stop)) as machine:
                yield machine
        elif kind == "docker":
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("DOCKER_HOST", server.host)
                engine = Engine(stop)
            owner = secrets.token_hex(6)
            with closing(ContainerMachine(engine, BASE_IMAGE, budget, stop, owner=owner, session="s")) as machine:
                yield machine
            assert not engine.containers(owner)
            engine.remove_volumes(owner)
        else:
            destination = Destination(address=server.address, ssh_config=str(server.config), connect_timeout=60)
            with closing(SshMachine(destination, budget, stop, folder)) as machine:
                yield machine
            wait_until(lambda: not Path(machine.work).exists())

    return open_machine


@pytest.fixture(scope="module")
def machine(opened):
    with opened() as machine:
        yield machine


@pytest.fixture
def folder(machine):
    path = machine.work / secrets.token_hex(4)
    machine.put(path, {})
    return path


def sh(machine, script, *arguments, limit=1 << 20, timeout=120, **options):
    return machine.run(Command(["sh", "-c", script, "sh", *map(str, arguments)], timeout=timeout, **options), limit)


def test_binary_output_arrives_unchanged_on_both_streams(machine, folder):
    data = bytes(range(256)) * 300 + b"\r\n~xrun:0123~\0~xrun"
    machine.put(folder, {"data": data})
    done = sh(machine, "cat data; cat data data >&2", cwd=folder)
    assert (done.ending, done.stdout.data, done.stderr.data) == (Ending(code=0), data, data * 2)


def test_floods_on_both_streams_neither_block_nor_get_lost(machine):
    size = 20_000_000  # more than any window or buffer on the way
    done = sh(machine, f"head -c {size} /dev/zero >&2 & head -c {size} /dev/zero; wait; echo end", limit=1000)
    assert done.ending.ok
    assert (done.stdout.dropped, done.stderr.dropped) == (size + 4 - 1000, size - 1000)
    assert done.stdout.data.endswith(b"\0end\n")


def test_an_endless_flood_still_times_out(machine):
    assert sh(machine, "yes >&2 & yes", timeout=0.3, limit=100).ending.timed_out
    assert sh(machine, "echo next").stdout.data == b"next\n"


@pytest.mark.parametrize("name", ["SEGV", "ABRT", "ILL", "FPE", "KILL", "TERM", "INT", "PIPE"])
def test_death_by_signal(machine, name):
    done = sh(machine, f"echo before; kill -s {name} $$; echo after")
    assert done.ending == Ending(signal=getattr(signal, f"SIG{name}"))
    assert (done.stdout.data, done.stderr.data) == (b"before\n", b"")


@pytest.mark.parametrize("code", [0, 1, 126, 127, 134, 137, 139, 255])
def test_an_exit_status_is_not_taken_for_a_signal(machine, code):
    assert sh(machine, f"exit {code}").ending == Ending(code=code)


@pytest.fixture
def own_group(kind):
    if kind == "bare_board":
        pytest.skip("without `setsid`, a program under Dropbear has no process group of its own")


def test_a_command_gets_nothing_that_a_login_or_the_caller_has_set(machine):
    printed = machine.run(Command(["env"], env={"OURS": "1"})).stdout.text
    variables = dict(line.partition("=")[::2] for line in printed.splitlines())
    of_shells = {"PWD", "OLDPWD", "SHLVL", "_", "HOSTNAME", "XRUN_PROCESS_MARK", "GIT_CEILING_DIRECTORIES"}
    assert variables.keys() - of_shells - set(KEPT) == {"OURS", "TZ"} and variables["TZ"] == "UTC"


def test_a_program_that_signals_its_own_group_is_not_a_lost_machine(machine, own_group):
    for name in ["HUP", "INT", "QUIT", "ALRM", "TERM", "USR1", "USR2"]:
        lived = sh(machine, f"trap '' {name}; kill -s {name} 0; echo lived")
        assert (lived.ending, lived.stdout.data) == (Ending(code=0), b"lived\n"), name
        if name != "QUIT":  # BusyBox's shell ignores that one by itself
            assert sh(machine, f"kill -s {name} 0; sleep 60").ending == Ending(signal=getattr(signal, f"SIG{name}"))


def test_a_program_that_kills_its_own_group_does_not_hang(machine, own_group):
    try:
        assert sh(machine, "kill -s KILL 0", timeout=60).ending == Ending(signal=signal.SIGKILL)
    except ConnectionLost:
        assert not machine.keeps_shells  # no shell is left to tell
    assert sh(machine, "echo next").log == "next\n"


def test_a_timeout_ends_all_that_the_command_started(machine):
    starts = [
        "(trap '' TERM HUP; sleep {}; :) &",
        "/usr/bin/timeout 999 sleep {} &",  # GNU's moves to a process group of its own
        "(/usr/bin/setsid sleep {} &);",  # in another session, and its parent is gone
        "env -i /usr/bin/setsid sleep {} &",  # in another session, and without the mark
    ]
    times, deadline = [unique_sleep() for _ in starts], Deadline(120)

    def expire_once_started(_):
        wait_until(lambda: all(map(sleepers, times)))
        deadline.seconds = 0
        deadline.restart()

    script = " ".join(starts).format(*times) + " echo started; wait"
    assert machine.stream(Command(["sh", "-c", script]), expire_once_started, print, deadline).timed_out
    wait_until(lambda: not any(map(sleepers, times)), 20)


def test_a_server_that_a_command_leaves_serves_later_ones_and_goes_with_the_machine(opened, own_group):
    seconds = unique_sleep()
    with opened() as machine:
        start = f"/usr/bin/setsid sh -c ': >up; cd /; exec sleep {seconds}' >/dev/null 2>&1 &"
        assert sh(machine, start + " until [ -e up ]; do sleep 0.02; done").ending.ok
        assert sh(machine, "sleep 60", timeout=0.2).ending.timed_out
        assert sleepers(seconds)
    wait_until(lambda: not sleepers(seconds), 20)


def test_the_memory_of_all_that_a_command_starts_adds_up(machine):
    holder = "dd if=/dev/zero bs=40M count=1 2>/dev/null | sleep {}"  # it keeps its block while nobody reads
    seconds, limit = unique_sleep(), 64 << 20
    assert sh(machine, holder.format(0.5), memory=limit).ending.ok
    both = f"echo before; (/usr/bin/setsid sh -c '{holder}' &); {holder}".format(seconds, seconds)
    done = sh(machine, both, memory=limit, timeout=60)
    assert (done.ending, done.stdout.data) == (Ending(over_memory=limit), b"before\n")
    wait_until(lambda: not sleepers(seconds), 20)
    assert sh(machine, "echo next", memory=limit).log == "next\n"


def test_a_child_that_outlives_its_command_holds_nothing_up(machine):
    seconds = unique_sleep()
    done = sh(machine, f"sleep {seconds} & echo done", timeout=60)
    assert (done.ending, done.stdout.data) == (Ending(code=0), b"done\n")
    wait_until(lambda: not sleepers(seconds), 20)


def test_standard_input_is_empty(machine):
    assert sh(machine, "cat; echo end", timeout=60).stdout.data == b"end\n"


def test_a_failed_start_is_not_an_exit_status_and_leaves_the_machine_usable(machine, folder):
    machine.put(folder, {"plain": b"text"})
    for command, named, why in [
        (Command(["no-such-program"]), "no-such-program", "No such file"),
        (Command([f"{folder}/absent"]), "absent", "No such file"),
        (Command(["./plain"], folder), "plain", "Permission denied"),
        (Command([str(folder)]), folder.name, "Permission denied"),
        (Command(["sh", "-c", "true"], folder / "nowhere"), "nowhere", "No such file"),
    ]:
        ending = machine.run(command).ending
        assert ending.code is None and named in ending.unstarted and why in ending.unstarted
    assert sh(machine, "ls", cwd=folder).stdout.data == b"plain\n"


def test_odd_arguments_and_environment_values_stay_text(machine, folder):
    for text in [*ODD, "", "ends in a line\n", "x" * 100_000]:
        done = sh(machine, 'printf "%s|%s" "$1" "$VALUE"', text, env={"VALUE": text}, cwd=folder)
        assert done.stdout.text == f"{text}|{text}"
    assert sh(machine, "ls -A", cwd=folder).stdout.data == b""


@pytest.mark.parametrize("name", ODD)
def test_odd_paths(machine, folder, tmp_path, name):
    place = folder / name
    machine.put(place, {name: b"#!/bin/sh\npwd"})
    assert machine.run(Command([str(place / name)], place)).stdout.text == f"{place}\n"
    assert machine.read(place / name) == b"#!/bin/sh\npwd"
    machine.get(place, tmp_path)
    assert os.listdir(tmp_path) == [name]
    machine.remove(place)
    assert sh(machine, "ls -A", cwd=folder).stdout.data == b""


def test_files_go_there_and_back(machine, folder, tmp_path):
    big, tool, deep = tmp_path / "big", tmp_path / "tool", "/".join(["long-name" * 8] * 4)
    big.write_bytes(os.urandom(3_000_000))
    tool.write_text("#!/bin/sh\necho ran")
    tool.chmod(0o700)
    machine.put(folder, {deep: big, "tool": tool, "empty": b"", "link": Link("tool"), "out": Link("/etc/passwd")})
    assert machine.run(Command(["./link"], folder)).stdout.data == b"ran\n"
    assert (machine.read(folder / "empty"), machine.read(folder / "absent")) == (b"", None)
    machine.get(folder, tmp_path / "back")
    assert (tmp_path / "back" / deep).read_bytes() == big.read_bytes()
    assert os.access(tmp_path / "back" / "tool", os.X_OK)
    assert not os.path.lexists(tmp_path / "back" / "out")


def test_a_failed_transfer_names_the_place_and_leaves_the_machine_usable(machine, folder, tmp_path):
    machine.put(folder, {"file": b""})
    with pytest.raises(Unavailable, match="file"):
        machine.put(folder / "file" / "below", {"data": b"echo this is no command\n" * 50_000})
    with pytest.raises(Unavailable, match="absent"):
        machine.get(folder / "absent", tmp_path)
    assert sh(machine, "echo fine").log == "fine\n"


def test_fingerprints_follow_content(machine, folder):
    if sh(machine, "command -v cksum").ending.code:
        with pytest.raises(Unavailable, match="cksum"):
            machine.fingerprints([str(folder)])
        return
    names = [name for name in ODD if "\n" not in name] + [f"{'n' * 200}{number}" for number in range(3000)]
    machine.put(folder, {name: name.encode() for name in names})
    paths = [str(folder / name) for name in names]
    before = machine.fingerprints([*paths, str(folder / "absent")])
    assert sorted(before) == sorted(paths)
    machine.put(folder, {"a b": b"a c"})
    after = machine.fingerprints(paths)
    assert [path for path in paths if before[path] != after[path]] == [str(folder / "a b")]


def test_many_threads_share_it_within_its_cap(machine, folder):
    def work(number):
        script = 'mkdir "$1"; set -- "$1" *; sleep 0.05; rmdir "$1"; echo "$1 $(($# - 1))"'
        machine.run_script("sleep 0.05")  # these are not capped, and outnumber an SSH server's sessions
        return tuple(map(int, sh(machine, script, number, cwd=folder).stdout.text.split()))

    with ThreadPoolExecutor(24) as pool:
        numbers, at_once = zip(*pool.map(work, range(24)), strict=True)
    assert numbers == tuple(range(24))
    assert max(at_once) <= 4


@pytest.mark.parametrize("host", ["board", "bare_board"])
def test_commands_that_end_while_others_start_do_not_crash_a_distant_dropbear(host, request, tmp_path):
    """The longer a round trip takes, the likelier it is that one session ends while another is being opened."""

    def work(number):
        if number % 3:
            return sh(machine, f"sleep 0.0{number % 10}; echo {number}").stdout.text
        if number % 2 and host == "board":
            return sh(machine, "kill -s KILL 0").ending
        return sh(machine, "sleep 60", timeout=0.2 + number / 200).ending

    server = request.getfixturevalue(host)
    with closing(Relay(server.port, latency=0.02)) as relay, ThreadPoolExecutor(8) as pool:
        address = f"{server.user}@127.0.0.1:{relay.port}"
        destination = Destination(address=address, ssh_config=str(server.config), connect_timeout=60)
        with closing(SshMachine(destination, Slots(8), threading.Event(), tmp_path)) as machine:
            results = list(pool.map(work, range(42)))
    assert results[1::3] + results[2::3] == [f"{number}\n" for number in [*range(1, 42, 3), *range(2, 42, 3)]]
    killed = Ending(signal=signal.SIGKILL) if host == "board" else Ending(timed_out=True)
    assert results[::3] == [Ending(timed_out=True), killed] * 7
    assert len(relay.connections) == 1


def test_a_host_without_head_gets_a_session_for_each_command(tmp_path_factory, tmp_path):
    tools = {"PATH": busybox_path(tmp_path_factory.mktemp("busybox"), without=["head"])}
    with started_dropbear(tmp_path_factory.mktemp("board"), tools) as server:
        destination = Destination(address=server.address, ssh_config=str(server.config), connect_timeout=60)
        with closing(SshMachine(destination, Slots(1), threading.Event(), tmp_path)) as machine:
            machine.put(machine.work, {"data": b"sent"})
            assert sh(machine, "trap '' TERM; kill 0; cat data").stdout.data == b"sent"
            assert not machine.keeps_shells


def test_stopping_ends_what_runs_and_closing_leaves_nothing(opened):
    stop, seconds = threading.Event(), unique_sleep()
    with opened(stop) as machine, ThreadPoolExecutor(1) as pool:
        sh(machine, "mkdir -p locked/inner && chmod 0 locked")
        running = pool.submit(sh, machine, f"sleep {seconds}; :")
        wait_until(lambda: sleepers(seconds))
        stop.set()
        with pytest.raises(Cancelled):
            running.result(60)
    wait_until(lambda: not sleepers(seconds), 20)
