"""Limits how many processes run at once, as `-j` asks."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from xrun.errors import Cancelled


class Slots:
    """A semaphore that serves waiters in order, so that a parallel build that wants several slots is not starved."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._free = total
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    def take(self, wanted: int, stop: threading.Event) -> AbstractContextManager[int]:
        """Wait for `wanted` slots, or for all of them if there are fewer, and hold them for a `with` block."""
        return self.share(wanted, stop, timeout=math.inf)

    @contextmanager
    def share(self, most: int, stop: threading.Event, timeout: float = 1.0) -> Iterator[int]:
        """Hold up to `most` slots, and yield their number.

        After `timeout` seconds it settles for those that are free, as long as there is one. That way a parallel build
        does not have to wait for a long test to finish.
        """
        taken = self._acquire(min(most, self.total), stop, timeout) if most else 0
        try:
            yield taken
        finally:
            self._release(taken)

    @contextmanager
    def spare(self) -> Iterator[bool]:
        """Hold a slot if one is free and nobody is waiting, and yield whether that was so."""
        with self._changed:
            is_taken = self._free > 0 and not self._queue
            self._free -= is_taken
        try:
            yield is_taken
        finally:
            self._release(int(is_taken))

    def _release(self, count: int) -> None:
        with self._changed:
            self._free += count
            self._changed.notify_all()

    def _acquire(self, wanted: int, stop: threading.Event, timeout: float) -> int:
        ticket, end = object(), time.monotonic() + timeout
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
