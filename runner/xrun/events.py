"""What a run tells whoever watches it. Workers never print; they call a listener, from any thread."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xrun.record.model import CaseResult


class Listener:
    """Hears nothing. Subclasses show progress."""

    def note(self, text: str) -> None:
        """Something that the user should read, such as why a first run is slow."""

    def planned(self, jobs: int) -> None:
        """The run has this many jobs."""

    def doing(self, task: str, text: str | None) -> None:
        """What a task is busy with now; None when it has ended."""

    def measured(self, task: str, done: int, total: int) -> None:
        """How far a long task has come."""

    def finished(self, task: str, cases: Sequence["CaseResult"]) -> None:
        """A job has been judged."""

    @contextmanager
    def task(self, task: str, text: str) -> Iterator[None]:
        self.doing(task, text)
        try:
            yield
        finally:
            self.doing(task, None)
