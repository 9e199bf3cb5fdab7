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
from xrun.record.folder import RESULTS, check_writable, list_own_files
from xrun.record.own_files import MARKER, adopt


@contextmanager
def exclusive_lock(folder: Path) -> Iterator[None]:
    """Lock the folder exclusively, to write a new run. If nothing is written, the folder is left as it was found."""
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
            list_own_files(folder)
            yield
        finally:
            with suppress(OSError):
                if list(folder.iterdir()) == [folder / MARKER]:
                    (folder / MARKER).unlink()
                    if is_new:
                        folder.rmdir()


@contextmanager
def shared_lock(folder: Path) -> Iterator[None]:
    """Take a shared lock on the folder, to write a stored run again.

    Without the lock, a new run that started in this folder would be overwritten with the old run's results.
    """
    with ExitStack() as stack:
        # A folder that cannot be written needs no lock, and its results can still be shown.
        with suppress(OSError):
            marker = stack.enter_context((folder / MARKER).open("a+"))
            _lock(marker, fcntl.LOCK_SH, f"another xrun is writing a new run to {folder}")
            list_own_files(folder)
            adopt(folder, [RESULTS])  # the caller has read them, and writes all of them back
        yield


def _lock(marker: IO[str], mode: int, busy_message: str) -> None:
    try:
        fcntl.flock(marker, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Mistake(busy_message) from None
    # Some network file systems have no locks. It is better to run without a lock than to refuse.
    except OSError:
        return
