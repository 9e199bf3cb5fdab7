"""Progress on standard error: a live display on a terminal, and plain lines in a pipe."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xrun.events import Listener
from xrun.machines import commandlog
from xrun.record.model import CaseResult
from xrun.reports.wording import one_line, status_word

_QUIET_SECONDS = 10


def _summary(cases: Sequence[CaseResult]) -> str:
    counts = Counter("known" if case.known else status_word(case) for case in cases)
    return ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "no cases"


def _print_line(text: str) -> None:
    """The text and its newline go out in one write, so that a command that another thread logs cannot split them."""
    print(f"{text}\n", end="", file=sys.stderr, flush=True)


class _Progress(Listener):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._total = self._done = 0
        self._began: dict[str, float] = {}

    def planned(self, jobs: int) -> None:
        self._total = jobs

    def measured(self, task: str, done: int, total: int) -> None:
        spent = time.monotonic() - self._began.get(task, time.monotonic())
        left = round(spent * (total - done) / done)
        self.doing(task, f"{100 * done // total}%, about {left // 60}:{left % 60:02} left")


class Lines(_Progress):
    """Prints a line for each finished job, and one every few seconds for a task that takes long."""

    def __init__(self) -> None:
        super().__init__()
        self._last_printed: dict[str, float] = {}

    def note(self, text: str) -> None:
        with self._lock:
            _print_line(one_line(text))

    def doing(self, task: str, text: str | None) -> None:
        now = time.monotonic()
        self._began.setdefault(task, now)
        if text is None:
            self._last_printed.pop(task, None)
        elif now - self._last_printed.setdefault(task, now) > _QUIET_SECONDS:
            self._last_printed[task] = now
            self.note(f"{task}: {text[:120]}")

    def finished(self, task: str, cases: Sequence[CaseResult]) -> None:
        with self._lock:
            self._done += 1
            _print_line(f"[{self._done}/{self._total}] {task}: {_summary(cases)}")


class Live(_Progress):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live as Display

        super().__init__()
        self._tasks: dict[str, str] = {}
        self._findings = 0
        self._started = time.monotonic()
        console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self.display = Display(
            console=console, get_renderable=self._render, transient=True, refresh_per_second=5, redirect_stdout=False
        )

    def note(self, text: str) -> None:
        self.display.console.print(one_line(text))

    def doing(self, task: str, text: str | None) -> None:
        self._began.setdefault(task, time.monotonic())
        with self._lock:
            if text is None:
                self._tasks.pop(task, None)
            else:
                self._tasks[task] = text

    def finished(self, task: str, cases: Sequence[CaseResult]) -> None:
        with self._lock:
            self._done += 1
            self._findings += sum(case.is_open_finding for case in cases)

    def _render(self) -> Any:
        from rich.text import Text

        with self._lock:
            lines = [f"  {one_line(task)}: {one_line(text)}" for task, text in list(self._tasks.items())[:12]]
        filled = 24 * self._done // (self._total or 1)
        bar = f"[{'#' * filled}{'.' * (24 - filled)}] {self._done}/{self._total} jobs, " if self._total else ""
        found = f"{self._findings:,} findings, " if self._findings else ""
        heading = f"{bar}{found}{time.monotonic() - self._started:.0f} s"
        return Text("\n".join([heading, *lines]), no_wrap=True, overflow="ellipsis")


@contextmanager
def progress() -> Iterator[Listener]:
    """The listener that suits stderr. The live display would draw over the commands that `-v` prints."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb" or commandlog.is_enabled():
        yield Lines()
        return
    live = Live()
    with live.display:
        yield live
