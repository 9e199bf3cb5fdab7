"""The interface that every machine implements.

A `Path` names a file where xrun itself runs, and a `PurePosixPath` names a file on the machine in question.
"""

import shlex
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pydantic import ByteSize

from xrun.errors import Cancelled, Unavailable
from xrun.machines import commandlog
from xrun.machines.slots import Slots
from xrun.passed import Passed, revealed

DEFAULT_COMMAND_TIMEOUT = 600.0


@dataclass(frozen=True)
class Link:
    """A symbolic link to put on a machine."""

    target: str


Content = Path | bytes | Link
"""A file or an empty folder to copy, or bytes to write. Bytes that start with `#!` become executable."""

Sink = Callable[[bytes], object]
"""Receives a command's output, one chunk at a time. What it returns is ignored."""


def plain_mode(mode: int) -> int:
    """The mode for a copy of a file. Of the original's permissions, it keeps only whether the file is executable."""
    return 0o755 if mode & 0o100 else 0o644


def size_in_words(size: int) -> str:
    return ByteSize(size).human_readable(decimal=size % 1000 == 0 and size % (1 << 20) != 0).replace(".0", "")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: PurePosixPath | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the variables of environment.py. A `Passed` is replaced by its value as the command starts."""
    timeout: float = DEFAULT_COMMAND_TIMEOUT
    slots: int = 1
    """How many of the `-j` slots it takes. With 0 it never waits, which suits small housekeeping commands."""
    memory: int | None = None
    """The memory limit in bytes, for the command and all the processes that it starts together."""
    inherits: bool = False
    """Whether it gets all of the caller's variables. That is for xrun's own helpers on this machine, such as pip."""

    def __str__(self) -> str:
        words = [f"{name}={shlex.quote(value)}" for name, value in self.env.items() if not isinstance(value, Passed)]
        words.append(shlex.join(self.argv))
        return (f"cd {shlex.quote(str(self.cwd))} && " if self.cwd else "") + " ".join(words)


class Deadline:
    """A timeout that can be restarted while a command runs.

    When one process runs a batch of cases, the reader of its output restarts the deadline after each case.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.restart()

    def restart(self) -> None:
        self._end = time.monotonic() + self.seconds

    @property
    def passed(self) -> bool:
        return time.monotonic() > self._end


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How a command ended. Exactly one field is set."""

    code: int | None = None
    signal: int | None = None
    timed_out: bool = False
    unstarted: str = ""
    """Why the command could not be started."""
    over_memory: int = 0
    """If the command was killed for using too much memory, the limit in bytes that it exceeded."""
    machine_died: str = ""
    """A sentence, if the whole machine died while the command ran. Only a guest goes on after that."""

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def signal_name(self) -> str:
        try:
            return signal.Signals(self.signal).name if self.signal else ""
        except ValueError:
            return f"signal {self.signal}"

    def __str__(self) -> str:
        if self.signal:
            return f"ended by {self.signal_name}"
        if self.over_memory:
            return f"used more than its memory limit of {size_in_words(self.over_memory)}"
        return (
            self.unstarted
            or self.machine_died
            or ("timed out" if self.timed_out else f"exited with status {self.code}")
        )


class Capture:
    """Keeps the start and the end of a stream, up to `limit` bytes in all.

    The end matters because that is where the message of a failed assertion appears.
    """

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def __call__(self, chunk: bytes) -> None:
        self._size += len(chunk)
        room = self._half - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[max(room, len(chunk) - self._half) :]
        del self._tail[: -self._half]

    @property
    def dropped(self) -> int:
        return self._size - len(self._head) - len(self._tail)

    @property
    def data(self) -> bytes:
        gap = f"\n[... {self.dropped:,} bytes left out ...]\n".encode() if self.dropped else b""
        return b"".join([self._head, gap, self._tail])

    @property
    def text(self) -> str:
        return self.data.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Finished:
    ending: Ending
    stdout: Capture
    stderr: Capture

    @property
    def log(self) -> str:
        return self.stdout.text + self.stderr.text

    @property
    def error_summary(self) -> str:
        """Text for an error message: the last lines of stderr, or else of stdout, or else how the command ended."""
        lines = (self.stderr.text.strip() or self.stdout.text.strip()).splitlines()
        return " ".join(line.strip() for line in lines[-3:])[:600] or str(self.ending)


class Machine(ABC):
    name: str
    work: PurePosixPath
    """A private temporary folder, which is removed when xrun has finished with the machine."""
    store: PurePosixPath
    """A folder for builds, which lasts from run to run where the machine allows it."""
    is_local = False
    lost = ""
    """Why the machine can no longer be used. It is empty as long as the machine works."""

    def __init__(self, slots: Slots, stop: threading.Event) -> None:
        self.slots = slots
        self._stop = stop

    def stream(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline | None = None) -> Ending:
        """Run a command, and pass its output to the sinks as it arrives. On return, its process group is dead."""
        with self.slots.take(command.slots, self._stop):
            if self._stop.is_set():
                raise Cancelled("interrupted")
            if commandlog.is_enabled():
                commandlog.logger.debug(self._pasteable(command))
            deadline = deadline or Deadline(command.timeout)
            deadline.restart()
            return self._execute(replace(command, env=revealed(command.env)), stdout, stderr, deadline)

    def run(self, command: Command, limit: int = 1 << 20) -> Finished:
        stdout, stderr = Capture(limit), Capture(limit)
        return Finished(self.stream(command, stdout, stderr), stdout, stderr)

    def run_script(
        self, script: str, *arguments: object, cwd: PurePosixPath | None = None, env: Mapping[str, str] | None = None
    ) -> str:
        """Run a small shell script of xrun's own, which must succeed, and return what it printed."""
        argv = ["sh", "-c", script, "sh", *map(str, arguments)]
        done = self.run(Command(argv, cwd, env or {}, slots=0), limit=1 << 28)
        if not done.ending.ok:
            raise Unavailable(f"on {self.name}: {done.error_summary}")
        return done.stdout.data.decode(errors="surrogateescape")

    def run_in_batches(
        self, script: str, items: Sequence[object], *first: object, cwd: PurePosixPath | None = None
    ) -> str:
        """Run a script on `first` and 200 items at a time, to keep command lines short. Pairs stay together."""
        batches = (items[start : start + 200] for start in range(0, len(items), 200))
        return "".join(self.run_script(script, *first, *batch, cwd=cwd) for batch in batches)

    def restarts(self) -> list[str]:
        """Why the machine has been restarted, for each time that no command's `Ending` has told of."""
        return []

    def remove(self, *paths: PurePosixPath) -> None:
        self.run_in_batches(REMOVE, paths)

    @abstractmethod
    def _pasteable(self, command: Command) -> str:
        """Shell code with which the user can run the command on this machine, from the one on which xrun runs."""

    @abstractmethod
    def _execute(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline) -> Ending: ...

    @abstractmethod
    def put(self, folder: PurePosixPath, files: Mapping[str, Content], *, touch: bool = False) -> None:
        """Make `folder`, and write files into it. They keep their modification times, unless `touch` is set."""

    @abstractmethod
    def get(self, folder: PurePosixPath, into: Path) -> None:
        """Copy the contents of a folder on the machine into the local folder `into`."""

    @abstractmethod
    def read(self, path: PurePosixPath) -> bytes | None:
        """A file's bytes, or None if there is no such file."""

    @abstractmethod
    def fingerprints(self, paths: Iterable[str], since: float | None = None) -> dict[str, str]:
        """A checksum for each of the files that exists. One known to have changed after `since` is left out."""

    @abstractmethod
    def close(self) -> None: ...


# A build may leave folders that are not writable. If `rm` fails, this makes them writable and tries again.
REMOVE = 'rm -rf -- "$@" 2>/dev/null || { chmod -R u+rwx "$@" 2>/dev/null; rm -rf -- "$@"; }'
