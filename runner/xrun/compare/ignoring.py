"""`ignore`: text that is left out of the comparison."""

import io
import re
from collections.abc import Callable, Sequence

IGNORED = "(ignored)"
"""Stands for a line that went as a whole, so that a later difference keeps its line number."""

_GREEDY = re.compile(r"(?<!\\)\.[*+](?![?+$)|]|$)")


def without(text: str, patterns: Sequence[str], check_stop: Callable[[], None] = lambda: None) -> bytes:
    """The text less what the patterns match. No list of lines is made, which would take many times its size."""
    if not patterns:
        return _encoded(text)
    kept = text
    for pattern in patterns:
        kept = _without_matches(kept, pattern, check_stop)
    marked, mark = io.BytesIO(), IGNORED.encode()
    lines, kept_lines = io.BytesIO(_encoded(text)), io.BytesIO(_encoded(kept))
    del kept
    while batch := lines.readlines(1 << 16):
        check_stop()
        for before in batch:
            after = kept_lines.readline()
            marked.write(mark + after if after in (b"\n", b"") and before != after else after)
    return marked.getvalue()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _without_matches(text: str, pattern: str, check_stop: Callable[[], None]) -> str:
    """The line breaks in a match stay."""
    joined: list[str] = []
    pieces: list[str] = []
    at = 0
    for found in re.finditer(pattern, text, re.MULTILINE):
        pieces.append(text[at : found.start()] + "\n" * found[0].count("\n"))
        at = found.end()
        if len(pieces) == 10_000:
            check_stop()
            joined.append("".join(pieces))
            pieces.clear()
    return "".join([*joined, *pieces, text[at:]])


def what_is_lost(text: str, kept: bytes, patterns: Sequence[str], check_stop: Callable[[], None]) -> str:
    """Says "everything" or "every number", if the patterns took that from the text and left `kept`.

    A test that prints PASS and a time rightly loses its only number. So numbers count as lost only to a pattern that
    takes any number at all, or to a `.*` that runs on past the first place where it could have stopped.
    """
    if not patterns or _has_digit(kept):
        return ""
    if not re.search(rb"[A-Za-z\x80-\xff]", kept.replace(IGNORED.encode(), b"")) and re.search(r"\w", text):
        return "everything"
    if re.search(r"\d\.\d", text) and not _has_digit(without("1.5", patterns)):
        return "every number"
    lazy = [_GREEDY.sub(r"\g<0>?", pattern) for pattern in patterns]
    return "every number" if lazy != list(patterns) and _has_digit(without(text, lazy, check_stop)) else ""


def _has_digit(data: bytes) -> bool:
    return re.search(rb"\d", data) is not None
