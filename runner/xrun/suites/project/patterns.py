"""Applies a suite's patterns, under `check` and `ignore`, to what a case prints."""

import json
import sys
from pathlib import Path, PurePosixPath

from xrun.cache import write_atomically
from xrun.compare import ignoring
from xrun.errors import Mistake, Unavailable
from xrun.machines.base import Command
from xrun.suites.base import JobContext
from xrun.suites.project.settings import PrintingSuite, ProjectKeys
from xrun.warning_kinds import WarningKind

_TIMEOUT = 120
_SHORT_TEXT = 1 << 14
"""A text up to this length is matched in this process, since even a pattern that takes quadratic time is quick."""


def check_patterns(suite: PrintingSuite) -> dict[Path, bytes]:
    """Read the suite's FileCheck files and check their syntax, before anything is built."""
    patterns: dict[Path, bytes] = {}
    for path in {path for part in (suite, *suite.overrides) if isinstance(part, ProjectKeys) and (path := part.check)}:
        from xrun.suites.project.directives import read_directives

        try:
            patterns[path] = path.read_bytes()
        except OSError as error:
            raise Mistake(f"{path}: cannot read it: {error.strerror}") from None
        read_directives(patterns[path], str(path))
    return patterns


def file_check(context: JobContext[PrintingSuite], pattern: bytes, text: str) -> str:
    """Match FileCheck patterns against a case's stdout. Returns the first mismatch, or "" if there is none."""
    assert context.suite.check
    mismatch = _match_in_subprocess(context, "xrun.suites.project.directives", context.suite.check.name, pattern, text)
    if not mismatch and (not text or text.isspace()):
        context.warn(WarningKind.EMPTY_OUTPUT, "a case printed nothing, so its CHECK-NOT patterns had nothing to find")
    return mismatch.decode(errors="replace")


def after_ignore(context: JobContext[PrintingSuite], text: str) -> tuple[bytes, str]:
    """Remove what `ignore` matches from a text. Returns the rest, and what `ignoring.what_is_lost` says about it."""
    patterns = context.suite.ignore
    if not patterns or len(text) <= _SHORT_TEXT:
        kept = ignoring.without(text, patterns)
        return kept, ignoring.what_is_lost(text, kept, patterns)
    printed = _match_in_subprocess(context, ignoring.__name__, "ignore", json.dumps(patterns).encode(), text)
    lost, _, kept = printed.partition(b"\n")
    return kept, lost.decode()


def _match_in_subprocess(context: JobContext, module: str, name: str, patterns: bytes, text: str) -> bytes:
    """Run a module as a program on a file of patterns and a file of text, and return what it prints.

    A thread cannot be stopped while it matches a regular expression, so in this process a slow pattern would hold up
    even Ctrl-C.
    """
    local = context.session.local
    folder = Path(local.work, context.session.unique("patterns"))
    patterns_file, text_file = folder / "patterns" / name, folder / "text"
    write_atomically(patterns_file, patterns)
    write_atomically(text_file, text.encode(errors="surrogateescape"))
    argv = [sys.executable, "-m", module, str(patterns_file), str(text_file)]
    # It takes no slot, since the caller may hold the last one for a process whose output it is reading.
    done = local.run(Command(argv, PurePosixPath(folder), timeout=_TIMEOUT, slots=0, inherits=True), limit=sys.maxsize)
    text_file.unlink()
    if done.ending.timed_out:
        raise Unavailable(
            f"the patterns of `{name}` were still being matched after {_TIMEOUT} s. "
            "One that starts with `.*` is slow on long lines; put `^` before it."
        )
    if not done.ending.ok:
        raise Unavailable(f"the patterns of `{name}` could not be applied: {done.error_summary}")
    return done.stdout.data
