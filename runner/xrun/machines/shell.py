"""What containers and SSH hosts have in common: xrun controls both by sending scripts to a remote POSIX shell.

Each script is called a request. supervise.sh runs it, and frames its output with a random string, the mark.
docs/shell-protocol.md describes the protocol.
"""

import io
import os
import re
import secrets
import shlex
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, Protocol

from xrun.environment import clearing_command
from xrun.errors import Cancelled, ConnectionLost, Unavailable
from xrun.machines import archive
from xrun.machines.base import DEFAULT_COMMAND_TIMEOUT, Capture, Command, Content, Deadline, Ending, Machine, Sink
from xrun.machines.commandlog import log_comment
from xrun.machines.processes import MARK_VARIABLE, Marks, memory_watch, script
from xrun.machines.slots import Slots

ONE_REQUEST = 'IFS= read -r xrun_line && eval "$xrun_line"'
"""The shell code that every stream starts with: it reads one line from stdin and runs it.

Over SSH it passes through the user's login shell, which may be csh or fish. So it has no single quote and no newline,
which those shells would misread.
"""

SUPERVISOR = script("processes.sh") + script("supervise.sh")

# Checksums are requested in batches of this size. xrun reads no output until it has sent all the paths of a batch, so
# the output must fit into the stream's buffers.
_PATHS_PER_REQUEST = 500
_UNSTARTED = "xrun-cannot-start: "
_SILENT_SIGNALS = (2, 13)  # shells print no notice for SIGINT and SIGPIPE


class Stream(Protocol):
    """The stdin, stdout and stderr of a remote shell. Its methods raise OSError or EOFError once it is closed."""

    def send(self, data: bytes) -> None: ...

    def end_input(self) -> None: ...

    def receive(self, seconds: float) -> list[tuple[int, bytes]]:
        """Chunks of stdout (1) and stderr (2), each with its number. The list is empty if nothing arrived in time."""

    def close(self) -> None: ...


class _FrameReader:
    """Reads a request's stdout or stderr, and passes the bytes between the two marks to the sink.

    Once it is `done`, `held` has the status line that follows the second mark. `before` has the last bytes that came
    before the first mark, such as an error message from the login shell.
    """

    def __init__(self, mark: bytes, sink: Sink) -> None:
        self._mark, self._sink = mark, sink
        self._marks = 0
        self.held = b""
        self.before = b""

    def feed(self, chunk: bytes) -> None:
        self.held += chunk
        while self._marks < 2:
            data, found, rest = self.held.partition(self._mark)
            if not found:
                # A mark may be split between two chunks. Hold back only the bytes that could be the start of one,
                # because the sink may be waiting for the rest of a record from a batch of cases.
                start = data.find(self._mark[:1], max(0, len(data) - len(self._mark) + 1))
                while start >= 0 and not self._mark.startswith(data[start:]):
                    start = data.find(self._mark[:1], start + 1)
                data, rest = (data, b"") if start < 0 else (data[:start], data[start:])
            if self._marks and data:
                self._sink(data)
            elif data:
                self.before = (self.before + data)[-500:]
            self.held = rest
            if not found:
                return
            self._marks += 1

    @property
    def done(self) -> bool:
        return self._marks == 2 and b"\n" in self.held


def request(script: str) -> bytes:
    """Encode a script as a single line. The shell's `read` then consumes it and leaves the input that follows alone."""
    quoted = "'" + script.replace("'", "'\\''").replace("\n", "'\"$nl\"'") + "'"
    return os.fsencode(f"nl=$(printf '\\nx'); nl=${{nl%x}}; eval {quoted}\n")


class ShellMachine(Machine):
    keeps_shells = False
    """Whether one remote shell serves many requests.

    Opening a shell costs far more than running a command in it. keeper.sh says which SSH hosts cannot keep one.
    """

    supervisor = SUPERVISOR
    """The shell code that runs each request's command."""

    enter_environment = f"exec {clearing_command()} /bin/sh -c '{ONE_REQUEST}'"
    """The first request of each shell. It drops what the login has set, such as the locale that `ssh` forwards."""

    def __init__(self, slots: Slots, stop: threading.Event) -> None:
        super().__init__(slots, stop)
        self._idle: list[Stream] = []
        self._marks = Marks()

    @abstractmethod
    def _open(self) -> Stream:
        """Start `sh -c ONE_REQUEST`, and pass it through `_prepared`."""

    def _discard(self, stream: Stream) -> None:
        """Close a stream that `_open` returned. This is called exactly once for each."""
        stream.close()

    def _prepared(self, stream: Stream) -> Stream:
        serving = script("requests.sh" if self.keeps_shells else "session.sh")
        self._send(stream, request(self.enter_environment) + request(serving), None)
        return stream

    @abstractmethod
    def _why_lost(self, *, ask: bool) -> str:
        """Why the machine is unreachable, or an empty string if it is fine.

        With `ask`, wait for a fresh answer from the machine. Without it, the result may be slightly out of date.
        """

    def _execute(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline) -> Ending:
        folder, program = shlex.quote(str(command.cwd or self.work)), shlex.quote(command.argv[0])
        startable = f"[ -f {program} ] && [ -x {program} ]" if "/" in command.argv[0] else f"command -v {program}"
        lines = [
            'refuse() { why="No such file or directory"; [ ! -e "$1" ] || why="Permission denied"',
            f"""printf '{_UNSTARTED}%s: %s' "$1" "$why" >&2; exit 127; }}""",
            f"cd {folder} 2>/dev/null || refuse {folder}",
            *(f"export {name}={shlex.quote(value)}" for name, value in command.env.items()),
            f"{startable} >/dev/null || refuse {program}",
            f"exec {shlex.join(command.argv)}",
        ]
        first = Capture(8192)

        def watch(chunk: bytes) -> None:
            first(chunk)
            stderr(chunk)

        ending = self._run_request("\n".join(lines), stdout, watch, deadline, memory=command.memory)
        if ending.code == 127 and first.text.startswith(_UNSTARTED):
            return Ending(unstarted=f"on {self.name}, cannot start {first.text.removeprefix(_UNSTARTED)}")
        if ending.signal == 9 and (why := self._why_lost(ask=True)):  # the whole machine may have been killed
            raise ConnectionLost(why)
        return ending

    def _run_request(
        self,
        code: str,
        stdout: Sink,
        stderr: Sink,
        deadline: Deadline,
        payload: IO[bytes] | None = None,
        memory: int | None = None,
    ) -> Ending:
        """Run shell code under supervise.sh, with `payload` as its stdin, and wait until it ends."""
        mark = f"~xrun:{secrets.token_hex(8)}~"
        kibibytes, pause = memory_watch(memory) if memory else ("", "")
        head = (
            f"xrun_mark='{mark}' xrun_process_mark='{self._marks.for_command()}' xrun_memory={kibibytes} "
            f"xrun_pause={pause} xrun_has_input={'yes' if payload else ''}\n"
            f'xrun_command() {{\nexport {MARK_VARIABLE}="$xrun_process_mark"\n{code}\n}}\n'
        )
        readers = {1: _FrameReader(mark.encode(), stdout), 2: _FrameReader(mark.encode(), stderr)}
        if self.lost:
            raise ConnectionLost(self.lost)
        try:
            stream = self._idle.pop()
        except IndexError:
            stream = self._open()
        reusable = False
        try:
            announced = f"{mark}\n".encode() if self.keeps_shells else b""
            self._send(stream, announced + request(head + self.supervisor), payload)
            while not (readers[1].done and readers[2].done):
                if self._stop.is_set():
                    self._abort(stream, 1.0)
                    raise Cancelled("interrupted")
                if deadline.passed:
                    if not self._abort(stream, 3.0) and (why := self._why_lost(ask=True)):
                        raise ConnectionLost(why)
                    return Ending(timed_out=True)
                for number, chunk in self._receive(stream, readers[2]):
                    readers[number].feed(chunk)
            if memory and readers[1].held.startswith(b"memory\n"):
                self._abort(stream, 3.0)
                return Ending(over_memory=memory)
            if readers[1].held.startswith(b"137 killed"):  # what is left of its supervisor may still read the stream
                self._abort(stream, 3.0)
            else:
                reusable = self.keeps_shells
        finally:
            if reusable:
                self._idle.append(stream)
            else:
                self._discard(stream)
        status, _, how = readers[1].held.partition(b"\n")[0].decode(errors="replace").partition(" ")
        if not status.isdigit():
            raise ConnectionLost(self._why_lost(ask=True) or f"the shell on {self.name} was killed from outside")
        signal = int(status) - 128
        by_signal = signal > 0 and (how != "exit" or signal in _SILENT_SIGNALS)
        return Ending(signal=signal) if by_signal else Ending(code=int(status))

    def _send(self, stream: Stream, line: bytes, payload: IO[bytes] | None) -> None:
        with suppress(OSError, EOFError):  # the caller reads from the stream next, and finds out why it broke
            stream.send(line)
            while payload and (chunk := payload.read(1 << 18)) and not self._stop.is_set():
                stream.send(chunk)
            if payload and not self.keeps_shells:
                stream.end_input()

    def _receive(self, stream: Stream, stderr: _FrameReader) -> list[tuple[int, bytes]]:
        try:
            pieces = stream.receive(0.05)
        except (OSError, EOFError):
            message = stderr.before.decode(errors="replace").strip()
            fallback = f"the shell on {self.name} ended before its command did" + (f": {message}" if message else "")
            raise ConnectionLost(self._why_lost(ask=True) or fallback) from None
        if not pieces and (why := self._why_lost(ask=False)):
            raise ConnectionLost(why)
        return pieces

    def _abort(self, stream: Stream, timeout: float) -> bool:
        """Ask the remote shell to kill the command. Returns True if it did so and closed the stream in time."""
        deadline = Deadline(timeout)
        try:
            stream.send(b"\n\n")
            stream.end_input()
            while not deadline.passed:
                stream.receive(0.05)
        except (OSError, EOFError):
            return not self._why_lost(ask=False)
        return False

    def _transfer(self, what: str, script: str, stdout: Sink, payload: IO[bytes] | None = None) -> None:
        log_comment(f"{what} {self.name}: {script}")
        deadline, stderr = Deadline(DEFAULT_COMMAND_TIMEOUT), Capture(1000)
        if payload:
            # All input is consumed even if the script fails. Otherwise the shell would run the rest as a request.
            source = f"head -c {payload.seek(0, os.SEEK_END)} | " if self.keeps_shells else ""
            script = f"{source}{{ ( {script} ); status=$?; cat >/dev/null; exit $status; }}"
            payload.seek(0)
        ending = self._run_request(script, stdout, stderr, deadline, payload)
        if not ending.ok:
            message = " ".join(stderr.text.strip().splitlines()[:2]) or str(ending)
            if re.search(r"No space left|quota exceeded|Wrote only|short write", stderr.text, re.IGNORECASE):
                raise Unavailable(f"the disk of {self.name} is full (no space left): {message}")
            raise Unavailable(f"cannot {what} {self.name}: {message}")

    def put(self, folder: PurePosixPath, files: Mapping[str, Content], *, touch: bool = False) -> None:
        place = shlex.quote(str(folder))
        if not files:
            self._transfer("make a folder on", f"mkdir -p {place}", lambda _: None)
            return
        with tempfile.SpooledTemporaryFile(1 << 24) as payload:
            try:
                archive.pack(files, payload)
            except OSError as error:
                what = error.filename or "files"
                raise Unavailable(f"cannot pack {what} for {self.name}: {error.strerror}") from None
            script = f"mkdir -p {place} && cd {place} && tar -x{'m' if touch else ''}f -"
            self._transfer("copy files to", script, lambda _: None, payload)

    def get(self, folder: PurePosixPath, into: Path) -> None:
        with tempfile.SpooledTemporaryFile(1 << 24) as received:
            self._transfer("copy files from", f"cd {shlex.quote(str(folder))} && tar -cf - .", received.write)
            received.seek(0)
            archive.unpack(received, into, self.name)

    def read(self, path: PurePosixPath) -> bytes | None:
        data, name = bytearray(), shlex.quote(str(path))
        self._transfer("read a file on", f"if [ -f {name} ]; then echo; cat {name}; fi", data.extend)
        return bytes(data[1:]) if data else None

    def fingerprints(self, paths: Iterable[str], since: float | None = None) -> dict[str, str]:
        printed, names = bytearray(), list(map(os.fsencode, paths))
        code = "xargs -0 cksum 2>/dev/null; [ $? -lt 126 ] || { echo 'it needs xargs and cksum' >&2; exit 1; }"
        for start in range(0, len(names), _PATHS_PER_REQUEST):
            payload = io.BytesIO(b"\0".join(names[start : start + _PATHS_PER_REQUEST]))
            self._transfer("take checksums on", code, printed.extend, payload)
        lines = (line.split(" ", 2) for line in os.fsdecode(bytes(printed)).split("\n"))
        return {line[2]: f"{line[0]}-{line[1]}" for line in lines if len(line) == 3}

    def close(self) -> None:
        while self._idle:
            with suppress(OSError, EOFError):
                self._discard(self._idle.pop())
