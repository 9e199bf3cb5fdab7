"""Runs commands on a host over SSH. One connection serves all of its cells, and it needs only a POSIX shell and tar.

The first session runs keeper.sh, called the keeper. It creates the work folder, answers heartbeats, and removes the
folder when the connection ends.
"""

import json
import re
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path, PurePosixPath

from xrun.cache import write_atomically
from xrun.environment import clearing_command
from xrun.errors import ConnectionLost, Unavailable
from xrun.machines.base import Capture, Command, Deadline
from xrun.machines.commandlog import quote_for_ssh, shell_line
from xrun.machines.openssh import OpenSshConnection, await_greeting
from xrun.machines.processes import script
from xrun.machines.shell import ShellMachine, Stream, request
from xrun.machines.slots import Slots
from xrun.machines.sshconfig import Destination, route, ssh_command

# OpenSSH allows 10 sessions on a connection by default. The keeper uses one, and another may still be closing.
_CHANNELS = 8
_ATTEMPTS = 8


class _Turns:
    """Lets many sessions start at once, or many end at once, but none start while another ends.

    Dropbear 2022.82 to 2024.85 closes a session that is starting if another one ends just then, and often crashes over
    it, which cuts the whole connection: https://github.com/mkj/dropbear/commit/71521d1b.
    """

    def __init__(self) -> None:
        self._under_way: list[str] = []
        self._changed = threading.Condition()
        self._next_in_line = threading.Lock()  # held while waiting, so that a stream of starts cannot put off an end

    @contextmanager
    def of(self, action: str) -> Iterator[None]:
        with self._next_in_line, self._changed:
            self._changed.wait_for(lambda: set(self._under_way) <= {action})
            self._under_way.append(action)
        try:
            yield
        finally:
            with self._changed:
                self._under_way.remove(action)
                self._changed.notify_all()


class SshMachine(ShellMachine):
    def __init__(
        self, destination: Destination, slots: Slots, stop: threading.Event, notes: Path, program: str = "ssh"
    ) -> None:
        """Connect with the `ssh` that `program` names, and create the work folder on the host.

        A file in `notes` records that folder until it is known to be removed, so that `xrun clean` can find it.
        """
        super().__init__(slots, stop)
        hops = route(destination, program)
        self.name = str(hops[-1])
        self._destination = destination
        self._ssh_prefix = shlex.join(ssh_command(hops, [], ["-n", "-T"]))
        self._permits = threading.Semaphore(_CHANNELS)
        self._turns = _Turns()
        self._closing = threading.Event()
        self._last_answer = time.monotonic()
        self._connection = OpenSshConnection(hops, destination.connect_timeout, stop)
        self._keeper = self._connection.first
        try:
            self.system, self.uname, shells, folder = self._start_keeper()
        except BaseException:
            self._connection.close()
            raise
        self.keeps_shells = shells == "kept"
        self.work = PurePosixPath(folder)
        self.store = self.work / "builds"
        self._note = notes / f"remote-{self.work.name}.json"
        self._monitor_thread = threading.Thread(target=self._monitor, daemon=True)
        self._monitor_thread.start()
        try:
            write_atomically(self._note, json.dumps({"destination": asdict(destination), "folder": folder}))
        except BaseException:
            self.close()
            raise

    def _pasteable(self, command: Command) -> str:
        line = shell_line(command.argv, command.cwd or self.work, command.env, clearing_command(["PATH", "HOME"]))
        return f"{self._ssh_prefix} {quote_for_ssh(line, command.env)}"

    def _start_keeper(self) -> list[str]:
        settings = f"xrun_parent={shlex.quote(self._destination.workdir or '')} xrun_name={self._marks.name}\n"
        output, deadline = b"", Deadline(self._destination.connect_timeout)
        with suppress(OSError, EOFError):
            self._keeper.send(request(settings + _cleanup_functions() + script("keeper.sh")))
            while not deadline.passed:
                output += b"".join(chunk for number, chunk in self._keeper.receive(0.05) if number == 1)
                if ready := re.search(r"\nxrun-ready (.*)\n", output.decode(errors="surrogateescape")):
                    return ready[1].split(" ", 3)
        text = output.decode(errors="replace").rpartition("xrun-failed")[2].strip() or "its shell did not answer"
        raise Unavailable(f"cannot make a work folder on {self.name}: {text[-300:]}")

    def _monitor(self) -> None:
        """Send heartbeats to the keeper, and mark the machine as lost if the answers stop.

        TCP by itself would take minutes to notice a frozen connection.
        """
        timeout, asked = self._destination.connect_timeout, 0.0
        try:
            while time.monotonic() - self._last_answer < timeout:
                if time.monotonic() - asked > min(1.0, timeout / 5) and not self._closing.is_set():
                    asked = time.monotonic()
                    threading.Thread(target=self._send_heartbeat, daemon=True).start()
                if answer := b"".join(chunk for number, chunk in self._keeper.receive(0.1) if number == 1):
                    self._last_answer = time.monotonic()
                if b"!" in answer and self._closing.is_set():  # the keeper has removed the work folder
                    self._note.unlink(missing_ok=True)
                    return
            why = f"it has not answered for {timeout:g} s"
        except (OSError, EOFError):
            why = "it was cut"
        self.lost = self.lost or f"lost the connection to {self.name}: {why}"
        self._connection.close()

    def _send_heartbeat(self) -> None:
        """This runs in a thread of its own, because sending on a frozen connection blocks."""
        with suppress(OSError, EOFError):
            self._keeper.send(b"\n")

    def _new_shell(self) -> Stream:
        """Open a session, with retries: the host may be at its limit until a session that has ended is closed."""
        for attempt in range(_ATTEMPTS):
            output = Capture(400)
            with self._turns.of("start"), ExitStack() as cleanup:
                try:
                    stream = self._connection.open()
                    cleanup.callback(stream.close)
                    await_greeting(stream, 4 * self._destination.connect_timeout, self._stop, output)
                    cleanup.pop_all()
                    return stream
                except (OSError, EOFError) as error:
                    why = output.text.strip() or str(error) or "it was closed at once"
            if lost := self._why_lost(ask=attempt > 1):
                raise ConnectionLost(lost)
            time.sleep(0.01 * 2**attempt)
        raise Unavailable(f"{self.name} refuses another session ({why}). Lower the target's `jobs`.")

    def _open(self) -> Stream:
        while not self._permits.acquire(timeout=0.02):
            with suppress(IndexError):
                return self._idle.pop()
            if self.lost:
                raise ConnectionLost(self.lost)
        try:
            return self._prepared(self._new_shell())
        except BaseException:
            self._permits.release()
            raise

    def _abort(self, stream: Stream, timeout: float) -> bool:
        with self._turns.of("end"):
            return super()._abort(stream, timeout)

    def _discard(self, stream: Stream) -> None:
        try:
            stream.close()
        finally:
            self._permits.release()

    def _why_lost(self, *, ask: bool) -> str:
        asked = time.monotonic()
        while ask and not self.lost and self._last_answer <= asked and not self._stop.is_set():
            if not self._connection.is_open or time.monotonic() - asked > 2 * self._destination.connect_timeout:
                self.lost = f"lost the connection to {self.name}: it was cut"
            time.sleep(0.02)
        return self.lost

    def remove_leftovers(self, notes: list[Path]) -> int:
        """Remove the folders that earlier connections to this host left behind, with whatever still runs in them."""
        removed = 0
        for note in notes:
            found = read_note(note)
            if found and found[0] == self._destination and note != self._note:
                self.run_script(_cleanup_functions() + 'xrun_remove "$1"', found[1])
                note.unlink(missing_ok=True)
                removed += 1
        return removed

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            if not self.lost:
                threading.Thread(target=self._end_sessions, daemon=True).start()
                self._monitor_thread.join(1.5 if self._stop.is_set() else self._destination.connect_timeout)
            self.lost = self.lost or f"the connection to {self.name} is closed"
            self._connection.close()
            self._monitor_thread.join(1)
            self._keeper.close()

    def _end_sessions(self) -> None:
        super().close()
        with suppress(OSError, EOFError):
            self._keeper.end_input()


def _cleanup_functions() -> str:
    return script("processes.sh") + script("leftover.sh")


def read_note(note: Path) -> tuple[Destination, str] | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        found = json.loads(note.read_bytes())
        if re.fullmatch(r"/(.*/)?xrun\.[0-9a-f]{10}", found["folder"]):
            return Destination(**found["destination"]), found["folder"]
    return None
