"""Keeps two commands from using one run folder at once.

The lock is on the folder's marker file, so it holds between runs that have different caches, and ends with its
process. `filelock` does not serve here: it has no shared lock on a plain file, and may remove the file that it locks.
"""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from xrun.errors import Mistake
from xrun.record.folder import MARKER, check_writable


@contextmanager
def held_alone(folder: Path) -> Iterator[None]:
    """For a command that writes a new run there. If it writes nothing, the place is left as it was."""
    with ExitStack() as stack:
        try:
            check_writable(folder)
            is_new = not folder.exists()
            folder.mkdir(parents=True, exist_ok=True)
            marker = stack.enter_context((folder / MARKER).open("a"))
        except OSError as error:
            raise Mistake(f"cannot write the run to {folder}: {error.strerror}") from None
        _lock(marker, fcntl.LOCK_EX, f"another xrun is using {folder}. Wait for it, or give --out another folder.")
        try:
            yield
        finally:
            with suppress(OSError):
                if list(folder.iterdir()) == [folder / MARKER]:
                    (folder / MARKER).unlink()
                    if is_new:
                        folder.rmdir()


@contextmanager
def held_shared(folder: Path) -> Iterator[None]:
    """For a command that writes a stored run again. A new run there would get the old one's results."""
    if not (folder / MARKER).is_file():
        yield
        return
    with (folder / MARKER).open() as marker:
        _lock(marker, fcntl.LOCK_SH, f"another xrun is writing a new run to {folder}")
        yield


def _lock(marker: IO[str], mode: int, refusal: str) -> None:
    try:
        fcntl.flock(marker, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Mistake(refusal) from None
    except OSError:  # some network file systems have no locks, and a run there is still worth having
        return
