"""`-v` prints each command in a form that can be pasted, and never the value of a `pass_env` variable."""

import logging
import os
import secrets
import subprocess
import threading
from contextlib import closing

import pexpect
import pytest

from servers import BASE_IMAGE, NATIVE, SLEEPER
from support import XRUN, command_suite, need
from xrun.machines.base import Command
from xrun.machines.commandlog import log_command, log_comment
from xrun.machines.container import ContainerMachine
from xrun.machines.engine import Engine
from xrun.machines.local import LocalMachine
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.machines.sshconfig import Destination
from xrun.passed import Passed

ODD = ["a b", "it's", 'say "x"', "$(touch ran)", "*", "back\\slash", "two\nlines", "é€", "%s;&", ""]


@pytest.fixture
def logged(caplog):
    """Gives the records so far, except for the `ssh` processes that start whenever a new session is needed."""
    caplog.set_level(logging.DEBUG, "xrun.commands")
    return lambda: [
        text for name, _, text in caplog.record_tuples if name == "xrun.commands" and "xrun-hello" not in text
    ]


@pytest.fixture
def machine(backend, tmp_path, monkeypatch, logged):
    monkeypatch.setenv("CFLAGS", "-from-the-caller")  # no machine passes this on, so a pasted line must not either
    slots, stop = Slots(2), threading.Event()
    if backend.name == "local":
        with closing(LocalMachine(tmp_path / "work", tmp_path / "store", slots, stop)) as machine:
            yield machine
    elif backend.name == "docker":
        need("docker")
        engine, owner = Engine(stop), secrets.token_hex(6)
        with closing(ContainerMachine(engine, BASE_IMAGE, slots, stop, owner=owner, session="s")) as machine:
            yield machine
        engine.remove_volumes(owner)
    else:
        files = {"identity": str(backend.server.identity), "known_hosts": str(backend.server.known_hosts)}
        destination = Destination(address=backend.server.address, ssh_config=os.devnull, **files)
        with closing(SshMachine(destination, slots, stop, tmp_path)) as machine:
            yield machine


def paste(line, **env):
    """The line is the shell's input, so a command that reads the same input would swallow the `exit` after it."""
    script = f"{line}\nexit $(($? + 100))\n"
    done = subprocess.run(
        ["bash", "--posix"], input=script.encode(), env=os.environ | env, capture_output=True, timeout=60
    )
    again = subprocess.run(["sh", "-c", line], env=os.environ | env, capture_output=True, timeout=60)
    assert (done.returncode - 100, done.stdout) == (again.returncode, again.stdout), done.stderr
    return again.returncode, again.stdout


def test_a_pasted_line_does_what_the_command_did(machine, logged):
    folder = machine.work / "it's a\nfolder"
    machine.put(folder, {"file": b""})
    assert all(line.startswith("# ") for line in logged()[-1].splitlines())
    argv = ["sh", "-c", 'cat; pwd; printf "[%s]" "$@" "$VALUE" "$CFLAGS"; exit 7', "sh", *ODD]
    done = machine.run(Command(argv, folder, {"VALUE": " ".join(ODD)}))
    assert paste(logged()[-1]) == (7, done.stdout.data)
    assert done.stdout.text.startswith(f"{folder}\n[a b]")


@pytest.mark.parametrize("value", ["made-up 'token\" $x \\ 8c1f", "first line of key 8c1f\n'second' line\n\n", "8c1f"])
def test_a_passed_value_is_not_printed_and_reaches_the_pasted_command(machine, logged, value):
    done = machine.run(Command(["printenv", "API_TOKEN"], env={"API_TOKEN": Passed("API_TOKEN", value, False)}))
    assert paste(logged()[-1], API_TOKEN=value) == (0, done.stdout.data) == (0, f"{value}\n".encode())
    assert "8c1f" not in "".join(logged())


def test_a_passed_value_that_comes_back_in_a_later_command_is_not_printed(machine, logged):
    value = "it's made up 5e7a"
    machine.run(Command(["true"], env={"LICENCE_KEY": Passed("LICENCE_KEY", value, True)}))
    done = machine.run(Command(["printf", "%s", f"--key={value};"]))
    assert paste(logged()[-1], LICENCE_KEY=value) == (0, done.stdout.data)
    log_comment(f"a file named {value}")
    assert "5e7a" not in "".join(logged())


def test_the_ssh_processes_themselves_are_printed(sshd, tmp_path, logged, caplog):
    destination = Destination(address=sshd.address, ssh_config=str(sshd.config))
    with closing(SshMachine(destination, Slots(1), threading.Event(), tmp_path)) as machine:
        machine.run(Command(["true"]))
        assert f"port {sshd.port}\n".encode() in paste(logged()[0])[1]
        assert paste(caplog.messages[-1])[1] == b"xrun-hello\n"


def test_a_process_that_starts_outside_a_machine(logged, tmp_path):
    log_command(["sh", "-c", 'echo "$PWD $A"'], tmp_path, {"A": "b c"})
    assert paste(logged()[-1]) == (0, f"{tmp_path} b c\n".encode())


@pytest.mark.parametrize("arguments", ["-v matrix.yaml", "matrix.yaml -v", "--verbose run matrix.yaml -v"])
def test_a_run_prints_its_commands_once_on_stderr(project, arguments):
    project.write({"main.c": SLEEPER}).matrix(NATIVE, tool=command_suite(pass_env="API_TOKEN", compare="status"))
    project.env["API_TOKEN"] = "made-up-9d2e"
    run = project.xrun(*arguments.split(), "--out", project.out)
    assert run.code == 0 and "(cd " not in run.stdout, run
    assert run.stderr.count("main.c -o program") == 1 and 'API_TOKEN="$API_TOKEN"' in run.stderr
    assert "9d2e" not in repr(run)


def test_only_a_verbose_run_prints_commands_and_then_a_terminal_gets_plain_progress(project):
    project.write({"main.c": SLEEPER}).matrix(NATIVE, tool=command_suite())

    def on_a_terminal(*options):
        arguments, env = [*XRUN[1:], "matrix.yaml", *options], os.environ | {"TERM": "xterm"}
        return pexpect.spawn(XRUN[0], arguments, cwd=project.folder, env=env, timeout=300, encoding="utf-8").read()

    quiet, verbose, hide_cursor = on_a_terminal(), on_a_terminal("-v"), "\x1b[?25l"
    assert hide_cursor in quiet and "</dev/null)" not in quiet
    assert hide_cursor not in verbose and "</dev/null)" in verbose and "\n[1/1] " in verbose


@pytest.mark.parametrize("command", ["explain", "repro", "doctor", "clean", "images build", "images bootstrap"])
def test_every_command_that_starts_processes_has_the_option(project, command):
    assert "--verbose" in project.xrun(*command.split(), "--help").stdout
