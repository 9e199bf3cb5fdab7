"""Connects through paramiko, for when `ssh` is not installed. It supports only the common SSH settings."""

import select
import threading
from contextlib import suppress
from weakref import WeakSet

import paramiko

from xrun.errors import Unavailable
from xrun.machines.base import Capture
from xrun.machines.shell import Stream
from xrun.machines.sshconfig import Hop
from xrun.machines.sshconnection import SHELL_COMMAND, await_greeting
from xrun.machines.sshlogin import SSH_ERRORS, connect, disconnect


class _Channel:
    def __init__(self, channel: paramiko.Channel, own_login: list[paramiko.Transport]) -> None:
        self._channel, self._own_login = channel, own_login

    def send(self, data: bytes) -> None:
        self._channel.sendall(data)

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def receive(self, seconds: float) -> list[tuple[int, bytes]]:
        channel = self._channel
        if not channel.recv_ready() and not channel.recv_stderr_ready():
            select.select([channel], [], [], seconds)
        ended = channel.eof_received or channel.closed
        pieces = [(1, channel.recv(1 << 20))] if channel.recv_ready() else []
        pieces += [(2, channel.recv_stderr(1 << 20))] if channel.recv_stderr_ready() else []
        if ended and not pieces:
            raise EOFError
        return pieces

    def close(self) -> None:
        with suppress(*SSH_ERRORS):
            self._channel.close()
        disconnect(self._own_login)


class BuiltInConnection:
    def __init__(self, hops: list[Hop], timeout: float, stop: threading.Event) -> None:
        self._hops, self._timeout, self._stop = hops, timeout, stop
        self._channels: WeakSet[_Channel] = WeakSet()
        self._lock, self._logging_in = threading.Lock(), threading.Lock()
        self._transports = connect(hops, timeout, stop)
        stderr = Capture(400)
        try:
            self.first = self._session_on(self._transports, [])
            await_greeting(self.first, timeout, stop, stderr)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | EOFError):
                why = stderr.text.strip() or "it gave no answer"
                raise Unavailable(f"{hops[-1]} took the login, but did not start `sh`: {why}") from None
            raise

    @property
    def is_open(self) -> bool:
        return self._transports[-1].is_active()

    def open(self) -> Stream:
        """Start another session. With Dropbear, each session gets a connection of its own.

        Dropbear may close a new session when another one ends. If paramiko's reply then arrives for the closed session,
        Dropbear drops the whole connection.
        """
        if "dropbear" not in self._transports[-1].remote_version:
            return self._session_on(self._transports, [])
        with self._logging_in:  # Dropbear accepts only a few logins at a time
            if not self.is_open:
                raise EOFError
            try:
                transports = connect(self._hops, self._timeout, self._stop)
            except Unavailable as error:
                raise OSError(str(error)) from None
        return self._session_on(transports, transports)

    def _session_on(self, transports: list[paramiko.Transport], own_login: list[paramiko.Transport]) -> Stream:
        try:
            channel = transports[-1].open_session(timeout=self._timeout)
            channel.exec_command(SHELL_COMMAND)
        except SSH_ERRORS as error:
            disconnect(own_login)
            raise OSError(str(error)) from None
        stream = _Channel(channel, own_login)
        if own_login:
            with self._lock:
                self._channels.add(stream)
        return stream

    def close(self) -> None:
        disconnect(self._transports)
        with self._lock:
            channels = list(self._channels)
        for channel in channels:
            channel.close()
