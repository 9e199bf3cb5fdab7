"""Implements a suite's `ignore` patterns, which remove text before outputs are compared.

This module also runs as a program, which takes a JSON file of patterns and a file of text. It prints the result of
`what_is_lost` on the first line, followed by the text that is kept.
"""

import io
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

IGNORED = "(ignored)"
"""Replaces a line that was removed entirely, so that later differences keep their line numbers."""

_GREEDY = re.compile(r"(?<!\\)\.[*+](?![?+$)|]|$)")


def without(text: str, patterns: Sequence[str]) -> bytes:
    """Remove what the patterns match. This avoids a list of lines, which would take many times the text's memory."""
    if not patterns:
        return _encoded(text)
    kept = text
    for pattern in patterns:
        kept = _without_matches(kept, pattern)
    marked, mark = io.BytesIO(), IGNORED.encode()
    lines, kept_lines = io.BytesIO(_encoded(text)), io.BytesIO(_encoded(kept))
    del kept
    for before in lines:
        after = kept_lines.readline()
        marked.write(mark + after if after in (b"\n", b"") and before != after else after)
    return marked.getvalue()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _without_matches(text: str, pattern: str) -> str:
    """Remove every match of the pattern, but keep the line breaks inside a match."""
    joined: list[str] = []
    pieces: list[str] = []
    at = 0
    for found in re.finditer(pattern, text, re.MULTILINE):
        pieces.append(text[at : found.start()] + "\n" * found[0].count("\n"))
        at = found.end()
        if len(pieces) == 10_000:
            joined.append("".join(pieces))
            pieces.clear()
    return "".join([*joined, *pieces, text[at:]])


def what_is_lost(text: str, kept: bytes, patterns: Sequence[str]) -> str:
    """Return "everything" or "every number" if the patterns removed that much from the text, and otherwise "".

    `kept` is what the patterns left. A test that prints only PASS and a time loses its one number on purpose. So
    numbers count as lost only if a pattern removes any number at all, or if a greedy `.*` runs past the first place
    where it could have stopped.
    """
    if not patterns or _has_digit(kept):
        return ""
    if not re.search(rb"[A-Za-z\x80-\xff]", kept.replace(IGNORED.encode(), b"")) and re.search(r"\w", text):
        return "everything"
    if re.search(r"\d\.\d", text) and not _has_digit(without("1.5", patterns)):
        return "every number"
    lazy = [_GREEDY.sub(r"\g<0>?", pattern) for pattern in patterns]
    return "every number" if lazy != list(patterns) and _has_digit(without(text, lazy)) else ""


def _has_digit(data: bytes) -> bool:
    return re.search(rb"\d", data) is not None


def _main(patterns_file: Path, text_file: Path) -> None:
    patterns, text = json.loads(patterns_file.read_bytes()), text_file.read_bytes().decode(errors="surrogateescape")
    kept = without(text, patterns)
    sys.stdout.buffer.writelines([what_is_lost(text, kept, patterns).encode(), b"\n", kept])


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
