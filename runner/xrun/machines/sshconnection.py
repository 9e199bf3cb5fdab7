"""What xrun needs of an SSH client. There are two: the user's own `ssh`, and paramiko where that is not installed."""

import shlex
import threading
from typing import Protocol

from xrun.errors import Cancelled
from xrun.machines.base import Capture, Deadline
from xrun.machines.shell import ONE_REQUEST, Stream

_GREETING = "xrun-hello"
SHELL_COMMAND = f"exec sh -c {shlex.quote(f'echo {_GREETING}; {ONE_REQUEST}')}"


class Connection(Protocol):
    first: Stream
    """The first session, whose shell has already sent its greeting. The connection is usable only while it runs."""

    @property
    def is_open(self) -> bool: ...

    def open(self) -> Stream:
        """Run SHELL_COMMAND in a new session. Raises OSError or EOFError if the host does not start it."""

    def close(self) -> None:
        """Close the connection, and wake any threads that are blocked on it because it has frozen."""


def await_greeting(stream: Stream, seconds: float, stop: threading.Event, stderr: Capture) -> None:
    """Wait for the line with which SHELL_COMMAND shows that the remote shell has started.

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
