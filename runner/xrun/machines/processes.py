"""Identifies the processes that belong to a command, on any machine.

Each command gets a unique string, its mark, in an environment variable that all of its descendants inherit. The
functions in processes.sh search /proc for that mark.
"""

import re
import secrets
from functools import cache
from itertools import count
from pathlib import Path

MARK_VARIABLE = "XRUN_PROCESS_MARK"
"""Its value differs for every command. It is added only as the command starts, which keeps it out of cache keys."""

FUNCTIONS = Path(__file__).with_name("processes.sh")

_FASTEST_GROWTH = 8 << 30
"""The highest rate, in bytes per second, at which a program is assumed to fill memory."""


class Marks:
    """The marks of one machine. Each command's own mark starts with the one that they all share."""

    def __init__(self) -> None:
        self.name = f"xrun.{secrets.token_hex(5)}"
        self.for_all = f"@{self.name}@"
        self._serial = count()

    def for_command(self) -> str:
        return f"{self.for_all}{next(self._serial)}@"


def memory_watch(limit: int) -> tuple[int, float]:
    """The limit in KiB, and the polling interval in seconds. A small limit is reached sooner, so it is polled more."""
    return limit >> 10, round(min(max(limit / _FASTEST_GROWTH, 0.01), 0.5), 2)


@cache
def script(name: str) -> str:
    """The text of a script in this folder, without comments and indentation.

    It is kept short because a remote shell reads each request one byte at a time.
    """
    return re.sub(r"(?m)^\s*(#.*\n)?", "", Path(__file__).with_name(name).read_text())
