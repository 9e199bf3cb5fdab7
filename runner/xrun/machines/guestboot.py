"""One life of a guest: its QEMU process, and the SSH connection into it."""

import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from xrun.machines.base import Command, Machine
from xrun.machines.guestqemu import QemuProcess
from xrun.machines.shell import SUPERVISOR
from xrun.machines.slots import Slots
from xrun.machines.ssh import SshMachine
from xrun.machines.sshconfig import Destination

_SUPERVISOR_FILE = "etc/supervise.sh"
FILES_FOR_REQUESTS = {_SUPERVISOR_FILE: SUPERVISOR.encode()}
"""What a guest's root must have. A shell reads each request a byte at a time, which is slow on an emulated CPU."""


class Boot:
    def __init__(
        self,
        host: Machine,
        qemu: Callable[[int], Command],
        login: Callable[[int], Destination],
        stop: threading.Event,
        ssh: str,
    ) -> None:
        """Boot, and log in. `qemu` and `login` are given the port on 127.0.0.1 that leads to the guest's SSH server."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        self.cause_of_death = ""
        self.destination = login(port)
        self._lock = threading.Lock()
        self._qemu = QemuProcess(host, qemu(port), stop)
        try:
            self.kernel = self._qemu.await_line("xrun-guest-is-ready")
            # The note of its remote folder is put where it is removed with the run, since the guest is gone by then.
            self.ssh = SshMachine(self.destination, Slots(1), stop, Path(host.work), ssh)
            self.ssh.supervisor = f"xrun_syncs=yes; . /{_SUPERVISOR_FILE}"
            # Files keep their times when they are sent, so the guest's clock must not be behind.
            self.ssh.run_script('date -s "@$1"', int(time.time()) + 2)
        except BaseException:
            self._qemu.end()
            raise

    @property
    def is_over(self) -> bool:
        return bool(self.ssh.lost) or not self._qemu.is_running

    def end(self) -> None:
        """Stop QEMU if it still runs, and work out `cause_of_death`."""
        with self._lock:
            if self.cause_of_death:
                return
            lost, self.ssh.lost = self.ssh.lost, self.ssh.lost or "the guest has ended"
            # A QEMU that is exiting cuts the connection a moment before it can be seen to have ended.
            self._qemu.end(0.2 if lost else 0)
            self.ssh.close()
            if (ending := self._qemu.ending) and not ending.timed_out:
                cause = "it shut itself down" if ending.ok else f"QEMU {ending}"
            else:
                cause = "it hung" if "not answered" in lost else "its SSH server or its shell was killed"
            self.cause_of_death = self._qemu.panic or cause
