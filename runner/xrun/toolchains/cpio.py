"""Writes the archive that Linux unpacks at boot. Its files belong to root, whoever writes it."""

import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from xrun.machines.base import Content, Link, plain_mode


def write_cpio(file: BinaryIO, files: Mapping[str, Content]) -> None:
    """Write an archive in the "newc" format. Linux accepts several in a row, and the files of later ones win."""
    for number, (name, mode, data) in enumerate([*_entries(files), ("TRAILER!!!", 0, b"")], 1):
        path = name.encode() + b"\0"
        # The inode, mode, owner, group, links, time and size; four device numbers; the name's length and a checksum.
        fields = (number, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(path), 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + path, data):
            file.write(part + b"\0" * (-len(part) % 4))


def _entries(files: Mapping[str, Content]) -> Iterator[tuple[str, int, bytes]]:
    for folder in sorted({str(parent) for name in files for parent in Path(name).parents} - {"."}):
        yield folder, stat.S_IFDIR | 0o755, b""
    for name, content in files.items():
        if isinstance(content, Link):
            yield name, stat.S_IFLNK | 0o777, content.target.encode()
        elif isinstance(content, bytes):
            yield name, stat.S_IFREG | (0o755 if content.startswith(b"#!") else 0o644), content
        else:
            yield name, stat.S_IFREG | plain_mode(content.stat().st_mode), content.read_bytes()
