"""What `xrun init` has found out about a project, and will write into the matrix."""

from dataclasses import dataclass, field
from typing import Any

Keys = dict[str, Any]
"""The keys of a suite, with their values."""

NO_TESTS = "xrun found no tests in this project."


@dataclass(kw_only=True)
class Proposal:
    summary: str
    keys: Keys
    name: str = "project"
    reasons: list[str] = field(default_factory=list)
    """Why the suite has its keys. Each has been checked with the project's own tools."""
    guesses: list[str] = field(default_factory=list)
    """What could not be checked, and what the user still has to do."""
    tests: int = 0
    """How many tests the project's own tools have listed."""
    outlook: str = ""
    """A sentence on the tests, if their number does not say it all."""
    steps: int = 0
    """How many steps the build of one cell has, if that is known."""
