"""The progress events of a run. Workers never print; they call a listener, which may happen on any thread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xrun.record.model import CaseResult


class Listener:
    """Ignores every event. Subclasses override the methods to show progress."""

    def note(self, text: str) -> None:
        """Something that the user should read, such as why a first run is slow."""

    def planned(self, jobs: int) -> None:
        """The run has this many jobs."""

    def doing(self, task: str, text: str | None) -> None:
        """A task has moved on to the step that `text` describes. None means that the task has ended."""

    def finished(self, task: str, cases: Sequence["CaseResult"]) -> None:
        """A job has finished, and these are the results of its cases."""

    @contextmanager
    def task(self, task: str, text: str) -> Iterator[None]:
        self.doing(task, text)
        try:
            yield
        finally:
            self.doing(task, None)
