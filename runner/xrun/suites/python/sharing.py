"""Shares a cell's tests among its pytest processes.

Each process works through a stretch of the tests in pytest's own order. One that has none takes some of the longest
stretch: whole files if it can, since a test may depend on those before it in its file.
"""

import threading
import time
from collections import deque
from collections.abc import Mapping

from xrun.record.model import grouped

_LARGEST_BATCH = 32
"""The tests of a batch can no longer be given to another process."""


class Shares:
    def __init__(self, files: Mapping[str, str], *, slots: int, unit: str) -> None:
        """`files` has each test's file, in pytest's order. `unit` is the finest split: files, parameters or tests."""
        self._files, self._slots, self._unit = files, slots, unit
        self._lock = threading.Lock()
        self.first = deque(files)
        self._stretches = [self.first]
        self._starts_of_files = {
            name for name, before in zip(files, ["", *files.values()], strict=False) if files[name] != before
        }
        self.split_off: set[str] = set()
        """The tests that run in another process than those before them in their file."""
        self._began, self._ended = time.monotonic(), set[str]()

    def new_stretch(self) -> deque[str]:
        with self._lock:
            self._stretches.append(stretch := deque[str]())
        return stretch

    def take(self, stretch: deque[str], most: int | None = None) -> list[str]:
        """The next batch for the process that owns this stretch."""
        with self._lock:
            if not stretch and (cut := self._best_cut()):
                other, given = cut
                stretch += given
                taken = set(given)
                kept = [name for name in other if name not in taken]
                other.clear()
                other += kept
                if stretch[0] not in self._starts_of_files:
                    self.split_off |= {name for name in stretch if self._files[name] == self._files[stretch[0]]}
            size = len(stretch) if self._slots == 1 else min(_LARGEST_BATCH, len(stretch) // (4 * self._slots))
            return [stretch.popleft() for _ in range(min(len(stretch), most or max(size, 1)))]

    def give_back(self, stretch: deque[str], tests: list[str]) -> None:
        with self._lock:
            stretch.extendleft(reversed(tests))

    def _best_cut(self) -> tuple[deque[str], list[str]] | None:
        """A stretch, and the tests that it can give away."""
        for other in sorted(filter(None, self._stretches), key=len, reverse=True):
            names, middle = list(other), len(other) // 2
            if cuts := [index for index, name in enumerate(names) if name in self._starts_of_files]:
                return other, names[min(cuts, key=lambda index: abs(index - middle)) :]
            if self._unit == "tests":
                return other, names[middle:]
            # Some parameters of each test stay, so that the later tests still meet what it leaves behind.
            by_test = grouped(names, lambda name: name.partition("[")[0]).values()
            if self._unit == "parameters" and (
                given := [name for each in by_test for name in each[(len(each) + 1) // 2 :]]
            ):
                return other, given
        return None

    def note_ended(self, name: str) -> None:
        self._ended.add(name)

    @property
    def unfinished(self) -> list[str]:
        return [name for name in self._files if name not in self._ended]

    @property
    def progress(self) -> str:
        return f"{len(self._ended):,} of {len(self._files):,} tests"

    @property
    def has_work_to_share(self) -> bool:
        with self._lock:
            return self._best_cut() is not None

    def is_worth_another_process(self, seconds_to_start: float) -> bool:
        """Whether, at the pace so far, there will still be much to do when a further process has started."""
        elapsed = time.monotonic() - self._began
        remaining = elapsed / (len(self._ended) + 1) * (len(self._files) - len(self._ended) - 1)
        # The first tests are often slow, since they load what the others use.
        return elapsed > seconds_to_start / 4 and remaining > 2 * seconds_to_start and self.has_work_to_share
