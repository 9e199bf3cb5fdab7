"""Connects and logs in with paramiko, through any jump hosts. Each kind of failure gets a message of its own."""

import copy
import logging
import shlex
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import paramiko
from paramiko.agent import AgentSSH

from xrun.errors import Cancelled, Unavailable
from xrun.machines import hostkeys
from xrun.machines.base import Deadline
from xrun.machines.commandlog import log_command, log_comment
from xrun.machines.sshconfig import Hop

# Otherwise paramiko's thread prints its own tracebacks.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False

SSH_ERRORS = (paramiko.SSHException, OSError, EOFError)


def connect(hops: list[Hop], timeout: float, stop: threading.Event) -> list[paramiko.Transport]:
    """Log in to each hop in turn. Every connection after the first is tunnelled through the previous one."""
    transports: list[paramiko.Transport] = []
    failures: list[BaseException] = []

    def work() -> None:
        try:
            for hop in hops:
                via = transports[-1] if transports else None
                transports.append(paramiko.Transport(_open_socket(hop, via, timeout), default_window_size=1 << 24))
                _handshake(transports[-1], hop, timeout)
                _log_in(transports[-1], hop, timeout)
        except BaseException as error:
            failures.append(error)
        if failures or stop.is_set():
            disconnect(transports)

    # The work is done in a thread, because neither a DNS look-up nor a connect can be interrupted.
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    deadline = Deadline(4 * timeout * len(hops))
    while thread.is_alive() and not stop.is_set() and not deadline.passed:
        thread.join(0.05)
    if thread.is_alive() or failures or stop.is_set():
        disconnect(transports)
        if stop.is_set():
            raise Cancelled("interrupted")
        raise failures[0] if failures else Unavailable(f"{hops[-1]} did not answer in time")
    return transports


def disconnect(transports: list[paramiko.Transport]) -> None:
    if transports and isinstance(transports[0].sock, socket.socket):
        with suppress(OSError):  # wakes the threads that wait on a frozen connection
            transports[0].sock.shutdown(socket.SHUT_RDWR)
    for transport in transports:
        with suppress(*SSH_ERRORS):
            transport.close()


class _Tunnel:
    """A jump host's channel, used as the socket of the next hop.

    paramiko closes that socket in its own thread, and would print a traceback if closing failed.
    """

    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channel, name)

    def close(self) -> None:
        with suppress(*SSH_ERRORS):  # the connection to the jump host may already be closed
            self._channel.close()


def _open_socket(hop: Hop, via: paramiko.Transport | None, timeout: float) -> Any:
    log_comment(f"connect to {hop} with paramiko")
    try:
        if via is not None:
            channel = via.open_channel("direct-tcpip", (hop.host, hop.port), ("127.0.0.1", 0), timeout=timeout)
            return _Tunnel(channel)
        if hop.proxy_command:
            argv = ["sh", "-c", f"exec {hop.proxy_command}"]
            log_command(argv)
            return paramiko.ProxyCommand(shlex.join(argv))
        connection = socket.create_connection((hop.host, hop.port), timeout)
    except socket.gaierror as error:
        raise Unavailable(f"cannot find the host {hop.host}: {error.strerror}") from None
    except ConnectionRefusedError:
        raise Unavailable(f"{hop} refused the connection. Is its SSH server running?") from None
    except TimeoutError:
        raise Unavailable(f"{hop} did not answer within {timeout:g} s") from None
    except SSH_ERRORS as error:
        raise Unavailable(f"{'the jump host ' if via else ''}cannot reach {hop}: {error}") from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _handshake(transport: paramiko.Transport, hop: Hop, timeout: float) -> None:
    options = transport.get_security_options()
    known = {entry.kind for entry in hostkeys.entries(hop) if not entry.marker}
    known |= {"rsa-sha2-512", "rsa-sha2-256"} if "ssh-rsa" in known else set()
    options.key_types = sorted(options.key_types, key=lambda kind: kind not in known)
    options.ciphers = sorted(options.ciphers, key=lambda cipher: "gcm" not in cipher)  # GCM needs no separate MAC pass
    transport.banner_timeout = transport.handshake_timeout = timeout
    began = time.monotonic()
    try:
        transport.start_client(timeout=timeout)
        key = transport.get_remote_server_key()
    except SSH_ERRORS as error:
        if time.monotonic() - began >= timeout * 0.9:
            raise Unavailable(f"{hop} did not answer within {timeout:g} s") from None
        raise Unavailable(f"{hop} broke off the SSH handshake: {error or 'connection closed'}") from None
    hostkeys.verify(hop, key.get_name(), key.asbytes())


def _log_in(transport: paramiko.Transport, hop: Hop, timeout: float) -> None:
    transport.auth_timeout = timeout
    tried: list[str] = []
    with _keys(hop, tried, timeout) as keys:
        for name, key in keys:
            tried.append(name)
            try:
                transport.auth_publickey(hop.user, key)
            except paramiko.AuthenticationException:
                continue
            except SSH_ERRORS:
                break
            if transport.is_authenticated():
                return
    raise Unavailable(
        f"the login to {hop} was refused. Tried: {', '.join(tried) or 'nothing, for lack of a key'}. "
        f"Set `identity` to a key without a passphrase that the host accepts for {hop.user}.{hop.beyond_paramiko}"
    )


class _Agent(AgentSSH):
    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


@contextmanager
def _keys(hop: Hop, unusable: list[str], timeout: float) -> Iterator[list[tuple[str, paramiko.PKey]]]:
    """The keys to try, with their names: first the key files, and then the agent's keys.

    A missing file is skipped silently, as `ssh` does. One that cannot be loaded is added to `unusable`.
    """
    keys: list[tuple[str, paramiko.PKey]] = []
    public = ""
    for path in hop.identities:
        for candidate in (path.with_name(path.name + ".pub"), path):
            if candidate.suffix == ".pub" and candidate.is_file():
                public += candidate.read_text(errors="replace")
        if path.is_file() and path.suffix != ".pub":
            try:
                keys.append((str(path), key := paramiko.PKey.from_path(path)))
                # If paramiko has found a certificate beside the key, it may have expired, so try the bare key too.
                if key.public_blob:
                    keys.append((f"{path} without its certificate", bare := copy.copy(key)))
                    bare.public_blob = None
            except Exception:  # paramiko lets through whatever its cryptography library raises
                unusable.append(f"{path} (it has a passphrase, or cannot be read)")
    with ExitStack() as stack:
        if hop.agent:
            with suppress(*SSH_ERRORS):
                connection = stack.enter_context(socket.socket(socket.AF_UNIX))
                connection.settimeout(timeout)
                connection.connect(hop.agent)
                for key in _Agent(connection).get_keys():
                    if not hop.identities_only or key.get_base64() in public:
                        keys.append((f"agent key {key.fingerprint}", key))
        yield keys
