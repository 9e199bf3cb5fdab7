"""Limits how many processes run at once, as `-j` asks."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xrun.errors import Cancelled


class Slots:
    """A semaphore that serves waiters in order, but builds last, so that a cell that is built gives its results."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._queue, self._builds = deque[object](), deque[object]()
        self._changed = threading.Condition()
        self._in_builds = 0
        self._testing: dict[int, float] = {}
        """The threads whose job has been built and has not ended, and until when other builds wait for each."""

    @contextmanager
    def take(self, wanted: int, stop: threading.Event) -> Iterator[int]:
        """Wait for `wanted` slots, or for all of them if there are fewer, and hold them for a `with` block."""
        wanted = min(wanted, self.total)
        taken = self._acquire(self._queue, lambda: wanted if self._free >= wanted else 0, stop) if wanted else 0
        try:
            yield taken
        finally:
            self._release(taken)

    @contextmanager
    def share(self, most: int, stop: threading.Event) -> Iterator[int]:
        """Hold up to `most` slots for a build, and yield their number. Its job must call `end_job` afterwards.

        Builds leave one slot to the jobs that are testing. A build keeps its width to the end, so it waits a while for
        those jobs, and then settles for the slots that are free.
        """
        self.end_job()
        most, settles = min(most, self.total), time.monotonic() + 1

        def granted() -> int:
            room = 0 if self._queue else min(most, self._free, self.total - self._in_builds - bool(self._testing))
            if time.monotonic() < max([settles, *self._testing.values()]):
                return most if room == most else 0
            return room if self.total > 1 else self._free

        taken, began = self._acquire(self._builds, granted, stop) if most else 0, time.monotonic()
        try:
            yield taken
        finally:
            # With a single slot, nothing stands idle while a build waits.
            patience = (time.monotonic() - began) / 4 if self.total > 1 else 60
            with self._changed:
                self._testing[threading.get_ident()] = time.monotonic() + patience
                self._in_builds -= taken
            self._release(taken)

    def end_job(self) -> None:
        """Say that this thread's job needs no slot to be left for its tests."""
        with self._changed:
            self._testing.pop(threading.get_ident(), None)

    @contextmanager
    def spare(self) -> Iterator[bool]:
        """Hold a slot if one is free and nobody is waiting, and yield whether that was so."""
        with self._changed:
            is_taken = self._free > 0 and not self._queue and not self._builds
            self._free -= is_taken
        try:
            yield is_taken
        finally:
            self._release(int(is_taken))

    def _release(self, count: int) -> None:
        with self._changed:
            self._free += count
            self._changed.notify_all()

    def _acquire(self, queue: deque[object], granted: Callable[[], int], stop: threading.Event) -> int:
        with self._changed:
            queue.append(ticket := object())
            try:
                while not stop.is_set():
                    if queue[0] is ticket and (taken := granted()) > 0:
                        self._free -= taken
                        self._in_builds += taken if queue is self._builds else 0
                        return taken
                    self._changed.wait(0.1)
                raise Cancelled("interrupted")
            finally:
                queue.remove(ticket)
                self._changed.notify_all()
