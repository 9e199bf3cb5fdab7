"""The budget of processes that may run at once."""

import threading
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
        if wanted:
            self._acquire(wanted, stop)
        try:
            yield
        finally:
            with self._changed:
                self._free += wanted
                self._changed.notify_all()

    def _acquire(self, wanted: int, stop: threading.Event) -> None:
        ticket = object()
        with self._changed:
            self._queue.append(ticket)
            try:
                while not stop.is_set():
                    if self._queue[0] is ticket and self._free >= wanted:
                        self._free -= wanted
                        return
                    self._changed.wait(0.1)
                raise Cancelled("interrupted")
            finally:
                self._queue.remove(ticket)
                self._changed.notify_all()
