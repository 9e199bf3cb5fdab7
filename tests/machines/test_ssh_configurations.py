"""A configuration that OpenSSH accepts works in xrun, and a command that xrun advises does help."""

import os
import shutil
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from servers import free_port, make_key, serving, started_sshd
from xrun.errors import Unavailable
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.machines.sshconfig import Destination

SETTINGS = {
    "proxy-with-tilde": "ProxyCommand ~/own-ssh -F {config} -W %h:%p plain",
    "proxy-with-pipe": "ProxyCommand env A=1 ssh -F {config} -W %h:%p plain 2>/dev/null | cat",
    "two-jumps": "ProxyJump plain,ssh://plain",
    "line-without-port": "UserKnownHostsFile {folder}/known-without-port",
    "no-check": "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null",
    "accept-new": "StrictHostKeyChecking accept-new\nUserKnownHostsFile {folder}/known-new",
    "host-certificate": "UserKnownHostsFile {folder}/known-authority",
    "known-hosts-command": "UserKnownHostsFile none\nKnownHostsCommand /bin/cat {folder}/sshd/known_hosts",
    "own-certificate": "IdentityFile {folder}/signed\nCertificateFile {folder}/elsewhere.pub",
    "own-expired-certificate": "IdentityFile {folder}/expired",
    "for-a-person": "RequestTTY force\nRemoteCommand exit 1\nPermitLocalCommand yes\nLocalCommand echo hello",
    "only-a-tunnel": "SessionType none\nForkAfterAuthentication yes\nStdinNull yes",
    "busy-forward": "LocalForward 127.0.0.1:{port} 127.0.0.1:{port}\nExitOnForwardFailure yes",
    "sharing": "ControlMaster auto\nControlPath {folder}/%p\nControlPersist 600\nLogLevel QUIET",
}


class Host:
    def __init__(self, server, folder):
        self.server, self.folder, self.config = server, folder, folder / "config"

    def configure(self, alias, text):
        """An alias that starts with `own` has only the keys that it names."""
        text = text.format(folder=self.folder, config=self.config, port=self.server.port)
        self.config.write_text(
            f"Host {alias}\n{text}\nHost * !own*\nIdentityFile {self.server.identity}\n"
            f"Host *\nHostName 127.0.0.1\nPort {self.server.port}\nIdentitiesOnly yes\nBatchMode yes\n"
            f"UserKnownHostsFile {self.server.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )
        return Destination(address=alias, ssh_config=str(self.config), connect_timeout=15)

    def says(self, destination):
        """What a command there prints, or else why it cannot be run."""
        try:
            with closing(SshMachine(destination, Slots(1), threading.Event(), self.folder)) as machine:
                return machine.run_script("printf works")
        except Unavailable as error:
            return str(error)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    keys = {name: make_key(folder / name) for name in ("authority", "signed", "expired", "certified", "stranger")}
    keys["locked"] = make_key(folder / "locked", passphrase="open sesame")
    options = {"TrustedUserCAKeys": folder / "authority.pub", "Banner": folder / "banner"}
    options |= {"HostKey": folder / "certified", "HostCertificate": folder / "certified-cert.pub"}

    def sign(name, *more):
        argv = ["ssh-keygen", "-q", "-s", folder / "authority", "-I", name, *more, folder / f"{name}.pub"]
        subprocess.run(argv, check=True, timeout=30)

    sign("certified", "-h", "-n", "127.0.0.1")
    (folder / "banner").write_text("Welcome\n")
    (folder / "own-ssh").symlink_to(shutil.which("ssh"))
    with started_sshd(folder / "sshd", **options) as server:
        sign("signed", "-n", server.user)
        sign("expired", "-n", server.user, "-V", "20200101:20200102")
        (folder / "signed-cert.pub").rename(folder / "elsewhere.pub")
        server.authorized.write_text(f"{server.authorized.read_text()}{keys['expired']}\n{keys['locked']}\n")
        both = (server.host_key, keys["certified"])
        server.known_hosts.write_text("".join(f"[127.0.0.1]:{server.port} {key}\n" for key in both))
        (folder / "known-without-port").write_text("".join(f"127.0.0.1 {key}\n" for key in both))
        (folder / "known-authority").write_text(f"@cert-authority * {keys['authority']}\n")
        yield Host(server, folder)


@pytest.fixture(autouse=True)
def home(host, monkeypatch):
    monkeypatch.setenv("HOME", str(host.folder))


def follow_advice(message, folder, answer):
    """Runs the command at the message's end, and answers its question."""
    (asker := folder / "answer").write_text(f"#!/bin/sh\necho '{answer}'\n")
    asker.chmod(0o755)
    env = os.environ | {"SSH_ASKPASS": str(asker), "SSH_ASKPASS_REQUIRE": "force"}
    command = message.rpartition(" with: ")[2]
    subprocess.run(command, shell=True, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=60)


@pytest.mark.parametrize("alias", SETTINGS)
def test_a_setting_of_openssh_holds(host, alias):
    assert host.says(host.configure(alias, SETTINGS[alias])) == "works"


@pytest.mark.parametrize("through", ["", "Host behind\nProxyJump new"])
@pytest.mark.parametrize("state", ["is unknown", "has changed"])
def test_the_advice_about_a_host_key_helps_where_ssh_would_not_ask(host, tmp_path, state, through):
    stale = f"[127.0.0.1]:{host.server.port} {(host.folder / 'stranger.pub').read_text()}"
    (tmp_path / "known").write_text(stale if state == "has changed" else "")
    settings = f"StrictHostKeyChecking yes\nRemoteCommand exit 1\nUserKnownHostsFile {tmp_path}/known\n{through}"
    host.configure("new", settings)
    destination = Destination(address="behind" if through else "new", ssh_config=str(host.config), connect_timeout=15)
    said = host.says(destination)
    assert state in said
    follow_advice(said, tmp_path, "yes")
    assert host.says(destination) == "works"


def test_no_command_is_advised_where_ssh_cannot_keep_a_key(host):
    said = host.says(host.configure("new", "UserKnownHostsFile /dev/null"))
    assert said.endswith("Give the target a `known_hosts` file.") and " with: " not in said


def test_a_key_with_a_passphrase_is_sent_to_the_agent_and_a_wrong_key_is_not(host, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", address := str(tmp_path / "agent"))
    with serving(["ssh-agent", "-D", "-a", address], tmp_path / "log", Path(address).exists):
        wrong = host.says(host.configure("own", "IdentityFile {folder}/stranger"))
        assert f"Tried: {host.folder}/stranger." in wrong and "ssh-add" not in wrong
        destination = host.configure("own", "IdentityFile {folder}/locked")
        follow_advice(host.says(destination), tmp_path, "open sesame")
        assert host.says(destination) == "works"


def test_a_key_that_others_can_read_and_odd_file_names(host, tmp_path):
    key, known = tmp_path / "100% my key", tmp_path / 'known "hosts"'
    shutil.copy(host.server.identity, key)
    shutil.copy(host.server.known_hosts, known)
    host.configure("own", "UserKnownHostsFile /dev/null")
    files = {"identity": str(key), "known_hosts": str(known), "ssh_config": str(host.config)}
    assert host.says(Destination(address="own", jump="own", **files)) == "works"
    key.chmod(0o644)
    assert f"chmod 600 '{key}'" in host.says(Destination(address="own", **files))


def test_a_connection_that_the_user_has_opened_is_shared_and_stays_open(host, tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "s"
    destination = host.configure("own", f"IdentityFile none\nControlPath {socket}")
    assert "was refused" in host.says(destination)
    argv = ["ssh", "-F", host.config, "-i", host.server.identity, "-M", "-N", "own"]
    with serving(argv, socket.with_name("log"), socket.exists) as master:
        assert host.says(destination) == "works" and master.poll() is None


def test_a_failing_proxy_is_quoted_and_is_not_taken_for_the_host(host):
    said = host.says(host.configure("far", f"ProxyCommand ssh -F {{config}} -p {free_port()} -W %h:%p plain"))
    assert "through `ssh -F" in said and "Connection refused" in said and "Is its SSH server running" not in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"MaxSessions": 1}, "works"),
        ({"ForceCommand": "echo no shell here >&2"}, "did not start `sh`: no shell here"),
        ({"PubkeyAuthentication": "no", "PasswordAuthentication": "yes"}, "it asks for password"),
    ],
)
def test_a_strict_server(tmp_path, tmp_path_factory, options, words):
    with started_sshd(tmp_path_factory.mktemp("sshd"), **options) as server:
        host = Host(server, tmp_path)
        assert words in host.says(host.configure("plain", ""))
