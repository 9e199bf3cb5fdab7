"""Folders of the cache that are made once, and made again only if a file in them has changed."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from xrun.cache import write_atomically
from xrun.errors import Unavailable
from xrun.machines.base import Command
from xrun.platforms.arch import host_arch
from xrun.session import Session

_MANIFEST = ".manifest.json"


def is_unpacked(folder: Path) -> bool:
    """Whether the folder is complete, and every file is still as it was unpacked.

    The manifest is written last, so an interrupted unpacking is never mistaken for a finished one.
    """
    try:
        files = json.loads((folder / _MANIFEST).read_bytes())
        return bool(files) and all(_stamp(f"{folder}/{name}") == stamp for name, stamp in files.items())
    except (OSError, ValueError, AttributeError):
        return False


def _stamp(path: str) -> list[int]:
    stat = os.lstat(path)
    return [stat.st_size, 0 if os.path.islink(path) else int(stat.st_mtime)]


def made_once(session: Session, folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return a folder of the cache. Unless it is there and intact, `fill` first writes its files to another place."""
    if not is_unpacked(folder):
        with session.locked(folder):
            if not is_unpacked(folder):
                partial = folder.with_name(folder.name + ".partial")
                try:
                    shutil.rmtree(partial, ignore_errors=True)
                    fill(partial)
                    _finish(partial, folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def _finish(partial: Path, folder: Path) -> None:
    """Give a complete tree its manifest, and move it to its place. Python may write its byte code again."""
    paths = [Path(parent, name) for parent, _, names in os.walk(partial) for name in names]
    listed = (path for path in paths if path.name != _MANIFEST and path.parent.name != "__pycache__")
    stamps = {str(path.relative_to(partial)): _stamp(str(path)) for path in listed}
    write_atomically(partial / _MANIFEST, json.dumps(stamps))
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)


def use_own_libraries(session: Session, tree: Path, final_place: Path) -> None:
    """Change a tree's programs, so that they work on any Linux once it is in its final place."""
    if host := host_arch():
        argv = ["sh", str(Path(__file__).with_name("own_libraries.sh")), str(tree), str(final_place), host.multiarch]
        if not (done := session.local.run(Command(argv, slots=0))).ending.ok:
            raise Unavailable(f"cannot make the programs in {final_place} work: {done.error_summary}")
