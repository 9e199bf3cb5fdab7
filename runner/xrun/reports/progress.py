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
from xrun.phrases import some_of
from xrun.record.model import CaseResult
from xrun.reports.wording import one_line, status_word

_QUIET_SECONDS = 10


def _summary(cases: Sequence[CaseResult]) -> str:
    counts = Counter("known" if case.known else status_word(case) for case in cases)
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "no cases"
    findings = some_of((case.case for case in cases if case.is_open_finding), 3)
    return f"{summary} ({findings})" if findings else summary


class _Progress(Listener):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._total = self._done = 0
        self._steps: dict[str, tuple[str, float]] = {}
        """What each task is doing, and since when."""

    def planned(self, jobs: int) -> None:
        self._total = jobs

    def doing(self, task: str, text: str | None) -> None:
        with self._lock:
            if text is None:
                self._steps.pop(task, None)
            elif self._steps.get(task, ("",))[0] != text:
                self._steps[task] = text, time.monotonic()

    def finished(self, task: str, cases: Sequence[CaseResult]) -> None:
        with self._lock:
            self._done += 1
            line = f"[{self._done}/{self._total}] {task}: {_summary(cases)}"
        self.note(line)

    def _line(self, task: str) -> str:
        """What a task is doing, and for how long if that is worth saying. The caller holds the lock."""
        text, since = self._steps[task]
        seconds = time.monotonic() - since
        return one_line(f"{task}: {text[:120]}") + (f" ({seconds:.0f} s)" if seconds >= 2 else "")


class Lines(_Progress):
    """Prints a line for each finished job, and every few seconds one for each task that is under way."""

    def note(self, text: str) -> None:
        # The text and its newline go out in one write, so that a command that another thread logs cannot split them.
        print(f"{one_line(text)}\n", end="", file=sys.stderr, flush=True)

    def report_until(self, ended: threading.Event) -> None:
        while not ended.wait(_QUIET_SECONDS):
            with self._lock:
                lines = [self._line(task) for task in self._steps]
            for line in lines:
                self.note(line)


class Live(_Progress):
    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live as Display

        super().__init__()
        self._started = time.monotonic()
        console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self.display = Display(
            console=console, get_renderable=self._render, transient=True, refresh_per_second=5, redirect_stdout=False
        )

    def note(self, text: str) -> None:
        self.display.console.print(one_line(text))

    def _render(self) -> Any:
        from rich.text import Text

        with self._lock:
            # Where there is no room for all, the steps that have taken longest are shown.
            longest = sorted(self._steps, key=lambda task: self._steps[task][1])[:16]
            lines = [f"  {self._line(task)}" for task in sorted(longest)]
        filled = 24 * self._done // (self._total or 1)
        bar = f"[{'#' * filled}{'.' * (24 - filled)}] {self._done}/{self._total} jobs, " if self._total else ""
        heading = f"{bar}{time.monotonic() - self._started:.0f} s"
        return Text("\n".join([heading, *lines]), no_wrap=True, overflow="ellipsis")


@contextmanager
def progress() -> Iterator[Listener]:
    """The listener that suits stderr. The live display would draw over the commands that `-v` prints."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb" or commandlog.is_enabled():
        lines, ended = Lines(), threading.Event()
        reporter = threading.Thread(target=lines.report_until, args=(ended,), daemon=True)
        reporter.start()
        try:
            yield lines
        finally:
            ended.set()
            reporter.join()
        return
    live = Live()
    with live.display:
        yield live
