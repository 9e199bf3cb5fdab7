"""A machine that is a guest under qemu-system. Commands reach it over SSH, and it is booted again if it dies.

Its work folder lies on a disk that outlasts a boot. So to a suite, a kernel that dies is only one more way for a
command to end, and the next command finds its files as they were.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from xrun.errors import ConnectionLost, Unavailable
from xrun.machines import archive
from xrun.machines.base import Command, Content, Deadline, Ending, Finished, Machine, Sink
from xrun.machines.guestboot import Boot
from xrun.machines.slots import Slots

T = TypeVar("T")

_ATTEMPTS = 3


class GuestMachine(Machine):
    work = PurePosixPath("/work/xrun")
    store = work / "builds"

    def __init__(self, name: str, boot: Callable[[], Boot], inbox: Path, slots: Slots, stop: threading.Event) -> None:
        """Boot the guest. `boot` is called again after each time that it has died.

        `inbox` is the file that the guest sees as the disk /dev/inbox.
        """
        super().__init__(slots, stop)
        self.name = name
        self._start = boot
        self._lock = threading.Lock()
        self._inbox = inbox
        self.boot = boot()
        self._unexplained = {self.boot}

    def _running(self) -> Boot:
        with self._lock:
            if self.lost:
                raise ConnectionLost(self.lost)
            if self.boot.is_over:
                self.boot.end()
                try:
                    self.boot = self._start()
                    self._unexplained.add(self.boot)
                except BaseException as error:
                    self.lost = f"{self.name} could not be booted again: {error}"
                    raise
            return self.boot

    def _patiently(self, work: Callable[[Machine], T]) -> T:
        """Do something of xrun's own. If the guest dies meanwhile, another job's case did that, so do it again."""
        for _ in range(_ATTEMPTS):
            boot = self._running()
            try:
                return work(boot.ssh)
            except ConnectionLost:
                boot.end()
        raise ConnectionLost(f"{self.name} failed {_ATTEMPTS} times in a row: {boot.cause_of_death}")

    def _inside(self, command: Command) -> Command:
        return replace(command, cwd=command.cwd or self.work, slots=0)

    def run(self, command: Command, limit: int = 1 << 20) -> Finished:
        with self.slots.take(command.slots, self._stop):
            return self._patiently(lambda ssh: ssh.run(self._inside(command), limit))

    def stream(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline | None = None) -> Ending:
        with self.slots.take(command.slots, self._stop):
            return self._execute(command, stdout, stderr, deadline or Deadline(command.timeout))

    def _execute(self, command: Command, stdout: Sink, stderr: Sink, deadline: Deadline) -> Ending:
        boot = self._running()
        try:
            return boot.ssh.stream(self._inside(command), stdout, stderr, deadline)
        except ConnectionLost:
            boot.end()
            self._unexplained.discard(boot)
            return Ending(machine_died=f"{self.name} died while this ran, and was restarted: {boot.cause_of_death}")

    def restarts(self) -> list[str]:
        return sorted(boot.cause_of_death for boot in list(self._unexplained) if boot.cause_of_death)

    def _pasteable(self, command: Command) -> str:
        return self.boot.ssh._pasteable(self._inside(command))

    def put(self, folder: PurePosixPath, files: Mapping[str, Content], *, touch: bool = False) -> None:
        """Files travel on a disk, because an emulated CPU decrypts only a few megabytes a second."""
        script = f'mkdir -p "$1" && tar -C "$1" -b 512 -x{"m" if touch else ""}f /dev/inbox'

        def send(ssh: Machine) -> None:
            # A restart fills the inbox too, so this holds the lock that a restart takes.
            with self._lock:
                if ssh.lost:
                    raise ConnectionLost(ssh.lost)
                with self._inbox.open("r+b") as inbox:
                    archive.pack(files, inbox)
                done = ssh.run(Command(["sh", "-c", script, "sh", str(folder)], slots=0))
            if not done.ending.ok:
                raise Unavailable(f"cannot copy files to {self.name}: {done.error_summary}")

        self._patiently(send)

    def get(self, folder: PurePosixPath, into: Path) -> None:
        self._patiently(lambda ssh: ssh.get(folder, into))

    def read(self, path: PurePosixPath) -> bytes | None:
        return self._patiently(lambda ssh: ssh.read(path))

    def fingerprints(self, paths: Iterable[str], since: float | None = None) -> dict[str, str]:
        names = list(paths)
        return self._patiently(lambda ssh: ssh.fingerprints(names, since))

    def close(self) -> None:
        self.lost = self.lost or f"{self.name} is closed"
        self.boot.end()
