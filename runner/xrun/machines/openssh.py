"""A connection through the user's own `ssh`, so that whatever works there works here."""

import math
import selectors
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from weakref import WeakSet

from xrun.errors import Unavailable
from xrun.machines.base import Capture
from xrun.machines.commandlog import log_command
from xrun.machines.shell import Stream
from xrun.machines.signals import terminate
from xrun.machines.sshconfig import Hop, ssh_command
from xrun.machines.sshconnection import SHELL_COMMAND, await_greeting
from xrun.machines.sshfailures import login_failure

_LONGEST_FOLDER = 50  # a socket's whole path may have about 100 bytes, and ssh adds to the name that it is given


class _Client:
    """A running `ssh`. It has sockets in place of pipes, since shutting one down wakes a thread that waits on it."""

    def __init__(self, argv: list[str]) -> None:
        self._sockets, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        try:
            # In a session of its own it cannot ask questions on the terminal, and Ctrl-C there does not reach it.
            self.process = subprocess.Popen(
                argv, stdin=theirs[0], stdout=theirs[1], stderr=theirs[2], start_new_session=True
            )
        finally:
            for each in theirs:
                each.close()
        self._outputs = selectors.PollSelector()
        for number in (1, 2):
            self._outputs.register(self._sockets[number], selectors.EVENT_READ, number)

    def send(self, data: bytes) -> None:
        self._sockets[0].sendall(data)

    def end_input(self) -> None:
        self._sockets[0].shutdown(socket.SHUT_WR)

    def receive(self, seconds: float) -> list[tuple[int, bytes]]:
        ended, pieces = self.process.poll() is not None, []
        for key, _ in self._outputs.select(0 if ended else seconds):
            if chunk := self._sockets[key.data].recv(1 << 18):
                pieces.append((key.data, chunk))
            else:
                self._outputs.unregister(key.fd)
        if not pieces and (ended or not self._outputs.get_map()):
            raise EOFError
        return pieces

    def cut(self) -> None:
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        terminate(self.process)

    def close(self) -> None:
        self.cut()
        for each in self._sockets:
            each.close()


class OpenSshConnection:
    """The first `ssh` logs in, and later ones share its connection. It ends with its input, and so with xrun."""

    first: Stream

    def __init__(self, hops: list[Hop], patience: float, stop: threading.Event) -> None:
        seconds = math.ceil(patience)
        quiet = ["-T", "-a", "-x", "-oBatchMode=yes", f"-oConnectTimeout={seconds}", "-oUpdateHostKeys=no"]
        quiet += [f"-oServerAliveInterval={seconds}", "-oServerAliveCountMax=4"]
        short = len(tempfile.gettempdir()) < _LONGEST_FOLDER
        self._folder = tempfile.mkdtemp(prefix="xrun-ssh-", dir=None if short else "/tmp")
        self._clients: WeakSet[_Client] = WeakSet()
        self._lock = threading.Lock()
        # A connection that the user has opened for sharing is used as `ssh` would: its login may have needed them.
        shared = _has_shared_connection(hops, patience)
        place = [] if shared else ["-S", f"{self._folder.replace('%', '%%')}/socket"]
        self._argv = [*ssh_command(hops, quiet, place), SHELL_COMMAND]
        leading = ssh_command(hops, [*quiet, "-v"], [] if shared else [*place, "-oControlMaster=yes"])
        log = Capture(1 << 20)
        try:
            self.first = self._leader = self._start([*leading, SHELL_COMMAND])
            await_greeting(self.first, 4 * patience * len(hops), stop, log)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | EOFError):
                raise login_failure(hops, log.text, patience, timed_out=isinstance(error, TimeoutError)) from None
            raise

    def _start(self, argv: list[str]) -> _Client:
        log_command(argv)
        try:
            client = _Client(argv)
        except OSError as error:
            raise Unavailable(f"cannot start ssh: {error.strerror}") from None
        with self._lock:
            self._clients.add(client)
        return client

    @property
    def is_open(self) -> bool:
        return self._leader.process.poll() is None

    def open(self) -> Stream:
        """If the host allows no more sessions on the connection, this `ssh` makes one of its own."""
        if not self.is_open:
            raise EOFError
        return self._start(self._argv)

    def close(self) -> None:
        with self._lock:
            clients = list(self._clients)
        for client in clients:
            client.cut()
        shutil.rmtree(self._folder, ignore_errors=True)


def _has_shared_connection(hops: list[Hop], patience: float) -> bool:
    if not hops[-1].setting("controlpath"):
        return False
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = ssh_command(hops, [], ["-O", "check"])
        log_command(argv)
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience).returncode == 0
    return False
