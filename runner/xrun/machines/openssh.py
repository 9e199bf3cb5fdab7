"""Connects through OpenSSH's `ssh` program, so that any configuration that works with `ssh` works in xrun."""

import math
import selectors
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from weakref import WeakSet

from xrun.errors import Cancelled, Unavailable
from xrun.machines.base import Capture, Deadline
from xrun.machines.commandlog import log_command
from xrun.machines.shell import ONE_REQUEST, Stream
from xrun.machines.signals import terminate
from xrun.machines.sshconfig import Hop, ssh_command
from xrun.machines.sshfailures import login_failure

# The path of a Unix socket is limited to about 100 bytes, and ssh adds a suffix to the control socket's name. So the
# socket goes into /tmp if the path of the usual temporary folder is this long.
_LONGEST_FOLDER = 50
_GREETING = "xrun-hello"
_SHELL_COMMAND = f"exec sh -c {shlex.quote(f'echo {_GREETING}; {ONE_REQUEST}')}"


class _Client:
    """A running `ssh` process.

    Its standard streams are sockets rather than pipes, because shutting a socket down wakes a thread blocked on it.
    """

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

    def disconnect(self) -> None:
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        terminate(self.process)

    def close(self) -> None:
        self.disconnect()
        for each in self._sockets:
            each.close()


class OpenSshConnection:
    """The first `ssh` process logs in, and later ones share its connection through a control socket.

    The first one exits when its stdin closes, so the connection cannot outlive xrun.
    """

    first: Stream
    """The first session, whose shell has already sent its greeting. The connection is usable only while it runs."""

    def __init__(self, hops: list[Hop], timeout: float, stop: threading.Event) -> None:
        seconds = math.ceil(timeout)
        options = ["-T", "-a", "-x", "-oBatchMode=yes", f"-oConnectTimeout={seconds}", "-oUpdateHostKeys=no"]
        options += [f"-oServerAliveInterval={seconds}", "-oServerAliveCountMax=4"]
        short = len(tempfile.gettempdir()) < _LONGEST_FOLDER
        self._folder = tempfile.mkdtemp(prefix="xrun-ssh-", dir=None if short else "/tmp")
        self._clients: WeakSet[_Client] = WeakSet()
        self._lock = threading.Lock()
        # If the user already has a ControlMaster connection open, use it as `ssh` would. Logging in may need a password
        # or a second factor, which only the user can give.
        shared = _has_shared_connection(hops, timeout)
        control_path = [] if shared else ["-S", f"{self._folder.replace('%', '%%')}/socket"]
        self._argv = [*ssh_command(hops, options, control_path), _SHELL_COMMAND]
        master_argv = ssh_command(hops, [*options, "-v"], [] if shared else [*control_path, "-oControlMaster=yes"])
        log = Capture(1 << 20)
        try:
            self.first = self._master = self._start([*master_argv, _SHELL_COMMAND])
            await_greeting(self.first, 4 * timeout * len(hops), stop, log)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError | EOFError):
                raise login_failure(hops, log.text, timeout, timed_out=isinstance(error, TimeoutError)) from None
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
        return self._master.process.poll() is None

    def open(self) -> Stream:
        """Start another session. If the host allows no more on the shared connection, `ssh` opens a new connection."""
        if not self.is_open:
            raise EOFError
        return self._start(self._argv)

    def close(self) -> None:
        with self._lock:
            clients = list(self._clients)
        for client in clients:
            client.disconnect()
        shutil.rmtree(self._folder, ignore_errors=True)


def await_greeting(stream: Stream, seconds: float, stop: threading.Event, stderr: Capture) -> None:
    """Wait for the line with which a new session shows that its shell has started.

    Raises EOFError if the stream ends first, and TimeoutError if the line does not come in time.
    """
    deadline, stdout = Deadline(seconds), Capture(4096)
    while f"{_GREETING}\n" not in stdout.text:
        if stop.is_set():
            raise Cancelled("interrupted")
        if deadline.passed:
            raise TimeoutError
        for number, chunk in stream.receive(0.05):
            (stdout if number == 1 else stderr)(chunk)


def _has_shared_connection(hops: list[Hop], timeout: float) -> bool:
    if not hops[-1].setting("controlpath"):
        return False
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = ssh_command(hops, [], ["-O", "check"])
        log_command(argv)
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout).returncode == 0
    return False
