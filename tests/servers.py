"""A real dockerd, sshd and Dropbear, started for the tests, and the `backend` fixture that runs a target on each.

Set XRUN_TEST_DOCKER_HOST to an engine of your own to keep its images from one test run to the next.
"""

import getpass
import os
import platform
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support import XRUN, command_suite, need, skip_if_excluded, unavailable, wait_until

BASE_IMAGE = "xrun-base:bookworm"
NATIVE = platform.machine()

on_docker = pytest.mark.xdist_group("docker")
"""Mark every test that uses the engine with this, so that one worker owns the engine and builds each image once."""

BACKENDS = ["local", pytest.param("docker", marks=on_docker), "ssh"]


def server_program(name):
    skip_if_excluded(name)
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin") or unavailable(f"needs {name}")


@contextmanager
def serving(argv, log, answers, env=None):
    with log.open("wb") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        process = subprocess.Popen(argv, env=os.environ | (env or {}), start_new_session=True, **streams)
    try:
        wait_until(lambda: process.poll() is not None or answers(), 120)
        if process.poll() is not None:
            unavailable(f"{argv[0]} does not start here: {log.read_text()[-600:]}")
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()


def unique_sleep():
    """A unique argument for `sleep`, which identifies that process whether it runs here, in a container or over SSH."""
    return f"600.{secrets.randbelow(10**9):09}"


def sleepers(seconds):
    return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", seconds]]


@pytest.fixture(scope="session", autouse=True)
def no_servers_of_the_user(tmp_path_factory):
    """No test may reach the user's own engine or agent, not even through `auto` or `xrun clean`."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH", "SSH_AUTH_SOCK", "XRUN_IMAGE"):
            patch.delenv(name, raising=False)
        patch.setenv("DOCKER_HOST", "unix:///dev/null/no-engine")
        patch.setenv("DOCKER_CONFIG", str(tmp_path_factory.mktemp("docker-config")))
        yield


class Dockerd:
    def __init__(self, host):
        self.host = host
        # Naming the base image stops xrun from pulling one from a registry.
        self.env = {"DOCKER_HOST": host, "XRUN_IMAGE": BASE_IMAGE, "XRUN_DOCKER_NETWORK": "host"}

    @property
    def api(self):
        import docker

        return docker.APIClient(self.host, timeout=120)

    def answers(self):
        import docker

        with suppress(docker.errors.DockerException, OSError):
            return self.api.ping()

    def containers(self, cache):
        """The ids of the containers that belong to runs with this cache."""
        owner = cache / "locks" / "owner"
        labelled = {"label": f"xrun.owner={owner.read_text() if owner.exists() else 'none'}"}
        return [each["Id"] for each in self.api.containers(all=True, filters=labelled)]


@contextmanager
def started_dockerd():
    program = server_program("dockerd")
    if os.geteuid():
        unavailable("dockerd needs root; or set XRUN_TEST_DOCKER_HOST to an engine that the tests may use")
    folder = Path(tempfile.mkdtemp(prefix="xrun-dockerd-", dir="/tmp"))  # a socket's path must be short
    namespace = folder.name.replace("_", "u")  # containerd refuses a name that has "_" twice in a row, or at its end
    (folder / "daemon.json").write_text("{}")
    engine = Dockerd(f"unix://{folder}/sock")
    argv = [
        *(program, "--host", engine.host, "--config-file", folder / "daemon.json", "--pidfile", folder / "pid"),
        *("--data-root", folder / "data", "--exec-root", folder / "exec"),
        *("--containerd-namespace", namespace, "--containerd-plugins-namespace", f"{namespace}-plugins"),
        *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--shutdown-timeout=1"),
    ]
    try:
        with serving(argv, folder / "log", engine.answers) as engine.process:
            yield engine
    finally:
        for mount in reversed(psutil.disk_partitions(all=True)):
            if Path(mount.mountpoint).is_relative_to(folder):
                subprocess.run(["umount", mount.mountpoint], timeout=30)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def some_dockerd():
    skip_if_excluded("dockerd")
    if host := os.environ.get("XRUN_TEST_DOCKER_HOST"):
        assert Dockerd(host).answers(), f"XRUN_TEST_DOCKER_HOST is {host}, which does not answer"
        yield Dockerd(host)
    else:
        with started_dockerd() as engine:
            yield engine


@pytest.fixture(scope="session")
def bare_dockerd():
    with some_dockerd() as engine:
        yield engine


@pytest.fixture(scope="session")
def dockerd(bare_dockerd, shared_cache):
    """An engine that has the base image. Give `dockerd.env` to xrun, and mark the test `on_docker`."""
    if not bare_dockerd.api.images(BASE_IMAGE):
        need("mmdebstrap")
        argv, env = [*XRUN, "images", "bootstrap", "bookworm"], os.environ | bare_dockerd.env
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=900)
        if "mmdebstrap failed" in done.stderr:
            unavailable(done.stderr)
        assert done.returncode == 0, done.stderr
    return bare_dockerd


def make_key(path, kind="ed25519", passphrase=""):
    """Returns the public key, in the form that known_hosts and authorized_keys use."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True, timeout=60)
    return Path(f"{path}.pub").read_text().strip()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_ipv6():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


class Sshd:
    """An SSH server that accepts the current user. It has its own key, home folder and temporary folder."""

    def __init__(self, folder):
        self.folder, self.port, self.user = folder, free_port(), getpass.getuser()
        self.address = f"{self.user}@127.0.0.1:{self.port}"
        self.identity, self.known_hosts, self.config = folder / "key", folder / "known_hosts", folder / "config"
        self.home, self.tmp, self.log = folder / "home", folder / "tmp", folder / "log"
        self.home.mkdir(parents=True)
        self.tmp.mkdir()
        self.host_key = make_key(folder / "host_key")
        self.authorized = folder / "authorized_keys"
        self.authorized.write_text(make_key(self.identity) + "\n")
        self.known_hosts.write_text(f"[127.0.0.1]:*,[::1]:* {self.host_key}\n")
        self.config.write_text(
            f"IdentityFile {self.identity}\nUserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\n"
        )

    def target(self, arch=NATIVE, **keys):
        emulator = {"emulator": f"qemu-{_QEMU.get(arch, arch)}-static"} if arch != NATIVE or "cpu" in keys else {}
        return {"arch": arch, "ssh": self.address, "ssh_config": str(self.config), **emulator, **keys}

    def leftovers(self):
        return sorted(path.name for path in self.tmp.iterdir())


_QEMU = {"armv7": "arm", "i686": "i386"}


@contextmanager
def started_sshd(folder, prefix=(), env=None, **options):
    program = server_program("sshd")
    need("ssh", "ssh-keygen")
    if not os.geteuid():
        Path("/run/sshd").mkdir(exist_ok=True)
    server = Sshd(folder)
    variables = {"HOME": server.home, "TMPDIR": server.tmp} | (env or {})
    settings = {
        "AuthorizedKeysFile": server.authorized,
        "StrictModes": "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "PermitUserRC": "no",
        "PermitOpen": "127.0.0.1:*",
        "PidFile": "none",
        "MaxStartups": 100,
        "SetEnv": " ".join(f"{name}={value}" for name, value in variables.items()),
    } | options
    argv = [*prefix, program, "-D", "-e", "-f", "/dev/null", "-p", str(server.port), "-h", folder / "host_key"]
    argv += [f"-oListenAddress={address}" for address in ["127.0.0.1", *(["::1"] if has_ipv6() else [])]]
    argv += [f"-o{name}={value}" for name, value in settings.items()]
    with serving(argv, server.log, lambda: "listening on 127.0.0.1" in server.log.read_text()) as server.process:
        yield server


@contextmanager
def started_dropbear(folder, env=None):
    """Dropbear reads authorized_keys only from the user's home, so nss_wrapper gives the user another one."""
    program = server_program("dropbear")
    need("ssh", "ssh-keygen", "dropbearconvert")
    wrapper = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None) or unavailable("needs libnss-wrapper")
    server = Sshd(folder)
    convert = ["dropbearconvert", "openssh", "dropbear", folder / "host_key", folder / "dropbear_key"]
    subprocess.run(convert, capture_output=True, check=True, timeout=30)
    (folder / "passwd").write_text(f"{server.user}:x:{os.geteuid()}:{os.getegid()}::{server.home}:/bin/sh\n")
    (folder / "group").write_text(f"{server.user}:x:{os.getegid()}:\n")
    variables = " ".join(f"{name}={value}" for name, value in ({"TMPDIR": server.tmp} | (env or {})).items())
    server.home.chmod(0o700)
    (server.home / ".ssh").mkdir(0o700)
    (keys := server.home / ".ssh/authorized_keys").touch(0o600)
    keys.write_text(f'command="export {variables}; eval $SSH_ORIGINAL_COMMAND" {server.authorized.read_text()}')
    users = {"LD_PRELOAD": wrapper, "NSS_WRAPPER_PASSWD": folder / "passwd", "NSS_WRAPPER_GROUP": folder / "group"}
    argv = [program, "-F", "-E", "-s", "-r", folder / "dropbear_key", "-P", folder / "pid"]
    argv += ["-p", f"127.0.0.1:{server.port}"]
    with serving(argv, server.log, lambda: "Not backgrounding" in server.log.read_text(), users) as server.process:
        yield server


@pytest.fixture(scope="session")
def dropbear(tmp_path_factory):
    with started_dropbear(tmp_path_factory.mktemp("dropbear")) as server:
        yield server


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with started_sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@dataclass
class Backend:
    name: str
    server: Dockerd | Sshd | None

    def target(self, arch=NATIVE, **keys):
        """The matrix's mapping for a target that runs `arch` on this backend."""
        if self.name == "ssh":
            return self.server.target(arch, **keys)
        return {"arch": arch, "backend": self.name, **keys}


def _backend(request):
    name = request.param
    server = None if name == "local" else request.getfixturevalue({"docker": "dockerd", "ssh": "sshd"}[name])
    with pytest.MonkeyPatch.context() as patch:
        for variable, value in server.env.items() if name == "docker" else ():
            patch.setenv(variable, value)
        yield Backend(name, server)


@pytest.fixture(params=BACKENDS)
def backend(request):
    yield from _backend(request)


@pytest.fixture(scope="module", params=BACKENDS)
def module_backend(request):
    """Like `backend`, for a run that a module's tests share."""
    yield from _backend(request)


SLEEPER = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(int count, char **words) { return count > 1 ? system(words[1]) != 0 : puts("1.5") < 0; }
"""


def with_a_sleeper(project, target, **keys):
    """Writes a matrix whose target passes one case, then sleeps in a grandchild process. Returns `sleep`'s argument."""
    seconds = unique_sleep()
    commands = {"first": "./program", "sleeps": './program "sleep ${NAP:-0}"', "last": "./program"}
    targets = {"here": {"arch": NATIVE}, "there": target | {"env": {"NAP": seconds}}}
    project.write({"main.c": SLEEPER}).matrix(targets, tool=command_suite(run=commands, **keys))
    return seconds


class Relay:
    """Passes TCP connections on to a port on loopback, until it is told to cut or freeze them.

    Data takes `latency` seconds each way.
    """

    def __init__(self, port, latency=0):
        self._latency = latency
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.frozen, self.connections = self._listener.getsockname()[1], False, []
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = (self._listener.accept()[0], socket.create_connection(("127.0.0.1", port), 30))
                self.connections.append(ends)
                for source, sink in (ends, ends[::-1]):
                    source.settimeout(None)
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        def deliver(data, due):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(data)

        with suppress(OSError):
            with ThreadPoolExecutor(1) as wire:
                while data := source.recv(1 << 16):
                    if not self.frozen:
                        wire.submit(deliver, data, time.monotonic() + self._latency)
            if not self.frozen:
                sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for end in [end for ends in self.connections for end in ends]:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
