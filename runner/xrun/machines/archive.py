"""Packs and unpacks the tar archives in which files are copied to and from other machines."""

import io
import shutil
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from xrun.errors import Unavailable
from xrun.machines.base import Content, Link, plain_mode


def pack(files: Mapping[str, Content], archive: IO[bytes]) -> None:
    """Write the files as a tar archive. Owners are not recorded, and a mode says only whether a file is executable."""
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mtime, entry.mode = int(time.time()), 0o755
            if isinstance(content, Link):
                entry.type, entry.linkname = tarfile.SYMTYPE, content.target
                tar.addfile(entry)
            elif isinstance(content, bytes):
                entry.size, entry.mode = len(content), 0o755 if content.startswith(b"#!") else 0o644
                tar.addfile(entry, io.BytesIO(content))
            elif content.is_dir():
                entry.type = tarfile.DIRTYPE
                tar.addfile(entry)
            else:
                stat = content.stat()
                entry.size, entry.mtime = stat.st_size, int(stat.st_mtime)
                entry.mode = plain_mode(stat.st_mode)
                with content.open("rb") as file:
                    tar.addfile(entry, file)


def unpack(archive: IO[bytes], into: Path, origin: str) -> None:
    """Extract only regular files and folders.

    No link is ever created, so checking each name is enough to keep everything inside `into`.
    """
    into.mkdir(parents=True, exist_ok=True)
    try:
        with tarfile.open(fileobj=archive, mode="r:") as tar:
            for entry in tar:
                name = PurePosixPath(entry.name)
                if name.is_absolute() or ".." in name.parts:
                    raise Unavailable(f"{origin} sent an archive that would write outside its folder: {entry.name!r}")
                path = into / name
                if entry.isdir():
                    path.mkdir(parents=True, exist_ok=True)
                elif (entry.isreg() or entry.islnk()) and (source := tar.extractfile(entry)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(source, file)
                    path.chmod(plain_mode(entry.mode))
    except (tarfile.TarError, KeyError, RecursionError) as error:
        raise Unavailable(f"{origin} sent a damaged archive: {error}") from None
