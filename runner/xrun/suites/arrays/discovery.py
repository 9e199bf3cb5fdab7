"""Finds the Python files that may describe kernels.

A file that cannot be read is reported as a mistake, since it may be a description whose kernels would go untested.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from xrun.errors import Mistake


def description_files(folder: Path) -> list[Path]:
    """Return the files that look like descriptions.

    Other scripts in the folder, such as a `setup.py`, must not be run.
    """
    try:
        by_real_path: dict[str, Path] = {}
        for path in _python_files(folder, {folder.resolve()}):
            by_real_path.setdefault(os.path.realpath(path), path)
        texts = {path: _read(path) for path in by_real_path.values()}
    except OSError as error:
        raise Mistake(f"cannot read {error.filename}, where kernels may be described: {error.strerror}") from None
    helpers = {path.stem.encode() for path, text in texts.items() if b"xrun" in text}

    def may_describe(path: Path, text: bytes) -> bool:
        # A link may lead into another project, whose scripts can speak of kernels in another sense.
        is_linked = not path.parent.resolve().is_relative_to(folder.resolve())
        if re.search(rb"xrun" if is_linked else rb"xrun|kernel|@shader|Case", text):
            return True
        imported = re.findall(rb"(?m)^(?:from|import) +(\w+)", text)
        return not helpers.isdisjoint(imported) and bool(re.search(rb"(?m)^@", text))

    return [path for path, text in texts.items() if not path.name.startswith("_") and may_describe(path, text)]


def _python_files(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Walk a folder for Python files. Its own files come first, and subfolders that are links come last."""
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    yield from (path for path in paths if path.suffix == ".py" and (path.is_file() or not path.exists()))
    subfolders = [path for path in paths if path.is_dir() and not path.name.startswith("_")]
    for path in sorted(subfolders, key=Path.is_symlink):
        real = path.resolve()
        if real not in visited and not folder.resolve().is_relative_to(real) and not (path / "pyvenv.cfg").exists():
            visited.add(real)
            yield from _python_files(path, visited)


def _read(path: Path) -> bytes:
    """Read a Python file. A helper, whose name starts with `_`, may be a broken link or damaged.

    That does no harm until a description imports it, and the import then reports the error.
    """
    if path.name.startswith("_") and not path.exists():
        return b""
    text = path.read_bytes()
    if b"\0" in text and not path.name.startswith("_"):
        raise Mistake(f"{path}:1: Python cannot read this file, which is UTF-16 or is damaged. Save it as UTF-8.")
    return text
