"""The budget of processes that may run at once."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from xrun.errors import Cancelled


class Slots:
    """First come, first served, so that a parallel build that wants several slots is not starved."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._free = total
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def take(self, wanted: int, stop: threading.Event) -> Iterator[None]:
        wanted = min(wanted, self.total)
        with self._holding(wanted and self._acquire(wanted, stop)):
            yield

    @contextmanager
    def share(self, most: int, stop: threading.Event, patience: float = 1.0) -> Iterator[int]:
        """As many slots as come free in good time, and at least one, so that a build does not wait for a long test."""
        taken = self._acquire(min(most, self.total), stop, patience)
        with self._holding(taken):
            yield taken

    @contextmanager
    def _holding(self, taken: int) -> Iterator[None]:
        try:
            yield
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()

    def _acquire(self, wanted: int, stop: threading.Event, patience: float = math.inf) -> int:
        ticket, end = object(), time.monotonic() + patience
        with self._changed:
            self._queue.append(ticket)
            try:
                while not stop.is_set():
                    if self._queue[0] is ticket and self._free >= (wanted if time.monotonic() < end else 1):
                        taken = min(wanted, self._free)
                        self._free -= taken
                        return taken
                    self._changed.wait(0.1)
                raise Cancelled("interrupted")
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
