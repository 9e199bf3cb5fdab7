"""Finds and reads a project's files."""

import os
from contextlib import suppress
from pathlib import Path

from xrun.build.tree import has_output_mark

_MOST_FILES = 50_000


def files_under(top: Path) -> list[Path]:
    """The project's files, without those in hidden folders and build folders. Those nearer the top come first."""
    found: list[Path] = []
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(each for each in folders if each[0] != "." and not has_output_mark(Path(parent, each)))
        found += [Path(parent, name) for name in sorted(names)]
        if len(found) > _MOST_FILES:
            break
    return sorted(found, key=lambda path: len(path.parts))


def text_of(path: Path) -> str:
    """A file's text, or "" if it cannot be read."""
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return ""
