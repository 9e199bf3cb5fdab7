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
    """A shell that has greeted. The connection is of use only while it runs."""

    @property
    def is_open(self) -> bool: ...

    def open(self) -> Stream:
        """Start SHELL_COMMAND once more. Raises OSError or EOFError if the host does not."""

    def close(self) -> None:
        """This also wakes the threads that wait on a frozen connection."""


def await_greeting(stream: Stream, seconds: float, stop: threading.Event, stderr: Capture) -> None:
    """Raises EOFError if the stream ends first, and TimeoutError if it stays silent."""
    deadline, stdout = Deadline(seconds), Capture(4096)
    while f"{_GREETING}\n" not in stdout.text:
        if stop.is_set():
            raise Cancelled("interrupted")
        if deadline.passed:
            raise TimeoutError
        for number, chunk in stream.receive(0.05):
            (stdout if number == 1 else stderr)(chunk)
