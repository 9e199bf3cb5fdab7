"""How the processes of a command are known on any machine: by a mark in their environment. See processes.sh."""

import re
import secrets
from functools import cache
from itertools import count
from pathlib import Path

MARK_VARIABLE = "XRUN_PROCESS_MARK"
"""It differs for every command, so it is added only as a command starts, and is no part of any cache key."""

FUNCTIONS = Path(__file__).with_name("processes.sh")

_FASTEST_GROWTH = 8 << 30
"""Bytes a second that a program is taken to be able to fill."""


class Marks:
    """The marks of one machine. Each command's own mark starts with the one that they all share."""

    def __init__(self) -> None:
        self.name = f"xrun.{secrets.token_hex(5)}"
        self.for_all = f"@{self.name}@"
        self._serial = count()

    def for_command(self) -> str:
        return f"{self.for_all}{next(self._serial)}@"


def memory_watch(limit: int) -> tuple[int, float]:
    """The limit in KiB, and the seconds between two looks. A small limit is reached sooner, so it gets more looks."""
    return limit >> 10, round(min(max(limit / _FASTEST_GROWTH, 0.01), 0.5), 2)


@cache
def script(name: str) -> str:
    """One of the scripts beside this file, less its comments: a far shell reads it a byte at a time."""
    return re.sub(r"(?m)^\s*(#.*\n)?", "", Path(__file__).with_name(name).read_text())
