"""A host over SSH. One connection serves all of its cells, and it needs only a POSIX shell and tar."""

import json
import re
import secrets
import select
import shlex
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import paramiko

from xrun.cache import write_whole
from xrun.errors import ConnectionLost, Unavailable
from xrun.machines.base import Deadline
from xrun.machines.shell import ONE_REQUEST, ShellMachine, Stream, request, script
from xrun.machines.slots import Slots
from xrun.machines.sshconfig import Destination, route
from xrun.machines.sshlogin import SSH_ERRORS, connect, disconnect

_CHANNELS = 8  # OpenSSH allows 10 at once; the keeper has one, and one may still be closing


class _Channel:
    def __init__(self, channel: paramiko.Channel, permit: threading.Semaphore | None) -> None:
        self._channel, self._permit = channel, permit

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
        if self._permit:
            self._permit.release()
            self._permit = None


class SshMachine(ShellMachine):
    def __init__(self, destination: Destination, slots: Slots, stop: threading.Event, notes: Path) -> None:
        """The remote folder is noted under `notes` until it is known to be gone."""
        super().__init__(slots, stop)
        hops = route(destination)
        self.name = str(hops[-1])
        self._destination = destination
        self._permits = threading.Semaphore(_CHANNELS)
        self._closing = threading.Event()
        self._heard = time.monotonic()
        self._transports = connect(hops, destination.patience, stop)
        try:
            self._keeper = self._channel(None)
            self.system, self.uname, tools, folder = self._start_keeper()
        except BaseException:
            disconnect(self._transports)
            raise
        self.keeps_shells = tools == "gnu"
        self.work = PurePosixPath(folder)
        self.store = self.work / "builds"
        self._note = notes / f"remote-{self.work.name}.json"
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        try:
            write_whole(self._note, json.dumps({"destination": asdict(destination), "folder": folder}))
        except BaseException:
            self.close()
            raise

    def _start_keeper(self) -> list[str]:
        settings = f"xrun_parent={shlex.quote(self._destination.workdir or '')} xrun_name=xrun.{secrets.token_hex(5)}\n"
        said, deadline = b"", Deadline(self._destination.patience)
        with suppress(*SSH_ERRORS):
            self._keeper.send(request(settings + script("leftover.sh") + script("keeper.sh")))
            while not deadline.passed:
                said += b"".join(chunk for _, chunk in self._keeper.receive(0.05))
                if ready := re.search(r"\nxrun-ready (.*)\n", said.decode(errors="surrogateescape")):
                    return ready[1].split(" ", 3)
        text = said.decode(errors="replace").rpartition("xrun-failed")[2].strip() or "its shell did not answer"
        raise Unavailable(f"cannot make a work folder on {self.name}: {text[-300:]}")

    def _listen(self) -> None:
        """TCP would take minutes to notice a frozen connection, so the keeper is asked for an echo all the time."""
        patience, asked = self._destination.patience, 0.0
        try:
            while time.monotonic() - self._heard < patience:
                if time.monotonic() - asked > min(1.0, patience / 5) and not self._closing.is_set():
                    asked = time.monotonic()
                    threading.Thread(target=self._ping, daemon=True).start()
                if self._keeper.receive(0.1):
                    self._heard = time.monotonic()
            why = f"it has not answered for {patience:g} s"
        except SSH_ERRORS:
            if self._closing.is_set() and self._transports[-1].is_active():
                self._note.unlink(missing_ok=True)
                return
            why = "it was cut"
        self.lost = self.lost or f"lost the connection to {self.name}: {why}"
        disconnect(self._transports)

    def _ping(self) -> None:
        with suppress(*SSH_ERRORS):  # in a thread of its own, as a send on a frozen connection blocks
            self._keeper.send(b"\n")

    def _channel(self, permit: threading.Semaphore | None) -> _Channel:
        for attempt in range(5):
            try:
                channel = self._transports[-1].open_session(timeout=self._destination.patience)
                channel.exec_command(f"exec sh -c {shlex.quote(ONE_REQUEST)}")
                return _Channel(channel, permit)
            except paramiko.ChannelException as error:
                time.sleep(0.1 * 2**attempt)
                failure = Unavailable(f"{self.name} refuses another session ({error.text}). Lower the target's `jobs`.")
            except SSH_ERRORS:
                failure = ConnectionLost(self._why_lost(ask=True) or f"{self.name} would not start a shell")
                break
        if permit:
            permit.release()
        raise failure

    def _open(self) -> Stream:
        while not self._permits.acquire(timeout=0.02):
            with suppress(IndexError):
                return self._idle.pop()
            if self.lost:
                raise ConnectionLost(self.lost)
        return self._prepared(self._channel(self._permits))

    def _why_lost(self, *, ask: bool) -> str:
        asked = time.monotonic()
        while ask and not self.lost and self._heard <= asked and not self._stop.is_set():
            if not self._transports[-1].is_active() or time.monotonic() - asked > 2 * self._destination.patience:
                self.lost = f"lost the connection to {self.name}: it was cut"
            time.sleep(0.02)
        return self.lost

    def remove_leftovers(self, notes: list[Path]) -> int:
        """Remove the folders that earlier connections to this host left behind, with whatever still runs in them."""
        removed = 0
        for note in notes:
            found = read_note(note)
            if found and found[0] == self._destination and note != self._note:
                self.chore(script("leftover.sh") + 'xrun_remove "$1"', found[1])
                note.unlink(missing_ok=True)
                removed += 1
        return removed

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            if not self.lost:
                threading.Thread(target=self._say_goodbye, daemon=True).start()
                self._listener.join(1.5 if self._stop.is_set() else self._destination.patience)
            self.lost = self.lost or f"the connection to {self.name} is closed"
            disconnect(self._transports)

    def _say_goodbye(self) -> None:
        super().close()
        with suppress(*SSH_ERRORS):
            self._keeper.end_input()


def read_note(note: Path) -> tuple[Destination, str] | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        found = json.loads(note.read_bytes())
        if re.fullmatch(r"/(.*/)?xrun\.[0-9a-f]{10}", found["folder"]):
            return Destination(**found["destination"]), found["folder"]
    return None
