"""A qemu-system process, and what its guest prints on the console."""

import re
import threading
from contextlib import suppress

from xrun.errors import Cancelled, Unavailable
from xrun.machines.base import Capture, Command, Deadline, Ending, Machine

_SECONDS_TO_BOOT = 300
_LONGEST_LIFE = 7 * 86400


class QemuRefused(Unavailable):
    """QEMU ended before the guest printed anything, as it does for a CPU model that it does not have."""


class QemuProcess:
    def __init__(self, host: Machine, command: Command, stop: threading.Event) -> None:
        """Start QEMU. It is a command of `host` like any other, and so is killed even if xrun itself is."""
        self.ending: Ending | None = None
        self._console, self._errors, self._stop = Capture(1 << 16), Capture(8192), stop
        self._life = Deadline(_LONGEST_LIFE)
        self._thread = threading.Thread(target=self._run, args=(host, command), daemon=True)
        self._thread.start()

    def _run(self, host: Machine, command: Command) -> None:
        with suppress(Cancelled):
            self.ending = host.stream(command, self._console, self._errors, self._life)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def panic(self) -> str:
        """Words for the kernel's panic, if it has had one."""
        found = re.search(r"Kernel panic - (?:not syncing: )?([^\r\n]*)", self._console.text)
        return f"its kernel panicked ({found[1]})" if found else ""

    def await_line(self, start: str) -> str:
        """Wait for a line on the console while the guest boots, and return what follows its `start`."""
        deadline = Deadline(_SECONDS_TO_BOOT)
        while not (found := re.search(rf"{start} ?([^\r\n]*)[\r\n]", self._console.text)):
            self._thread.join(0.02)
            if self._stop.is_set():
                raise Cancelled("interrupted")
            if not self.is_running and not self._console.data:
                lines = [line for line in self._errors.text.splitlines() if "warning" not in line]
                raise QemuRefused(f"QEMU did not start the guest: {' '.join(lines[-3:]) or self.ending}")
            if not self.is_running or deadline.passed:
                last = " ".join(self._console.text.strip().splitlines()[-3:])[-400:] or "nothing"
                why = self.panic or ("it stopped" if self.ending else f"it took over {_SECONDS_TO_BOOT} s")
                raise Unavailable(f"the guest did not boot: {why}. Its console ends with: {last}")
        return found[1]

    def end(self, seconds: float = 0) -> None:
        """Kill QEMU, unless it ends by itself within this time."""
        self._life.seconds = seconds
        self._life.restart()
        self._thread.join(seconds + 30)
