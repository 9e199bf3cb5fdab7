"""One life of a guest: its QEMU process, from the boot to the end, and the SSH connection into it."""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from xrun.errors import Cancelled, Unavailable
from xrun.machines.base import Capture, Command, Deadline, Ending, Machine
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.machines.sshconfig import Destination

_READY = re.compile(r"xrun-guest-is-ready (\S+)\s")
_SECONDS_TO_BOOT = 300
_LONGEST_LIFE = 7 * 86400


class QemuRefused(Unavailable):
    """QEMU ended before the guest printed anything, as it does for a CPU model that it does not have."""


class Boot:
    ssh: SshMachine

    def __init__(
        self, host: Machine, qemu: Callable[[int], Command], login: Callable[[int], Destination], stop: threading.Event
    ) -> None:
        """Boot, and log in. `qemu` and `login` are given the port on 127.0.0.1 that leads to the guest's SSH server.

        QEMU is a command of `host` like any other, and so is killed even if xrun itself is.
        """
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.cause_of_death = ""
        self._console, self._errors = Capture(1 << 16), Capture(8192)
        self._ending: Ending | None = None
        self._life = Deadline(_LONGEST_LIFE)
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run_qemu, args=(host, qemu(port)), daemon=True)
        self._thread.start()
        try:
            self.kernel = self._await_server(stop)
            self.destination = login(port)
            # The note of its remote folder is put where it is removed with the run, since the guest is gone by then.
            self.ssh = SshMachine(self.destination, Slots(1), stop, Path(host.work))
            # Files keep their times when they are sent, so the guest's clock must not be behind.
            self.ssh.run_script('date -s "@$1"', int(time.time()) + 2)
        except BaseException:
            self._kill_qemu()
            raise
        self.ssh.syncs = True

    def _run_qemu(self, host: Machine, command: Command) -> None:
        with suppress(Cancelled):
            self._ending = host.stream(command, self._console, self._errors, self._life)

    def _await_server(self, stop: threading.Event) -> str:
        """Wait for the guest's SSH server to listen, and return the version of its kernel."""
        deadline = Deadline(_SECONDS_TO_BOOT)
        while not (ready := _READY.search(self._console.text)):
            self._thread.join(0.02)
            if stop.is_set():
                raise Cancelled("interrupted")
            if not self._thread.is_alive() and not self._console.data:
                lines = [line for line in self._errors.text.splitlines() if "warning" not in line]
                raise QemuRefused(f"QEMU did not start the guest: {' '.join(lines[-3:]) or self._ending}")
            if not self._thread.is_alive() or deadline.passed:
                last = " ".join(self._console.text.strip().splitlines()[-3:])[-400:] or "nothing"
                why = self._panic() or ("it stopped" if self._ending else f"it took over {_SECONDS_TO_BOOT} s")
                raise Unavailable(f"the guest did not boot: {why}. Its console ends with: {last}")
        return ready[1]

    @property
    def is_over(self) -> bool:
        return bool(self.ssh.lost) or not self._thread.is_alive()

    def _panic(self) -> str:
        found = re.search(r"Kernel panic - (?:not syncing: )?([^\r\n]*)", self._console.text)
        return f"its kernel panicked ({found[1]})" if found else ""

    def _kill_qemu(self) -> None:
        self._life.seconds = 0
        self._life.restart()
        self._thread.join(30)

    def end(self) -> None:
        """Stop QEMU if it still runs, and work out `cause_of_death`."""
        with self._lock:
            if self.cause_of_death:
                return
            self.ssh.lost, lost = self.ssh.lost or "the guest has ended", self.ssh.lost
            self._kill_qemu()
            self.ssh.close()
            if self._ending is None or self._ending.timed_out:
                cause = lost.rpartition(": ")[2].replace("it was cut", "its SSH server was ended") or "it hung"
            else:
                cause = "it shut itself down" if self._ending.ok else f"QEMU {self._ending}"
            self.cause_of_death = self._panic() or cause
