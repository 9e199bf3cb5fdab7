"""Replaces the text of a matrix file, which is the user's, so that nothing of it can be lost."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from xrun.errors import Mistake, Unavailable
from xrun.matrix.document import MAX_BYTES


def replace_text(path: Path, old: str, new: str, encoding: str) -> None:
    """Write the file atomically, if it still holds `old`. It keeps its mode and owner, and a link stays a link."""
    if len(data := new.encode(encoding)) > MAX_BYTES:
        raise Mistake(f"{path} would grow beyond the {MAX_BYTES // 1024} KiB that a matrix file may have")
    try:
        real = path.resolve()
        status = real.stat()
        if not status.st_mode & 0o222 or not os.access(real, os.W_OK):
            raise Unavailable(f"{path} is read-only")
        handle, partial = tempfile.mkstemp(prefix=f".{real.name}.", dir=real.parent)
        try:
            with open(handle, "wb") as file:
                file.write(data)
                file.flush()
                with suppress(OSError):  # only root may give a file to another user
                    os.fchown(handle, status.st_uid, status.st_gid)
                os.fchmod(handle, stat.S_IMODE(status.st_mode))
                os.fsync(handle)
            if real.read_bytes() != old.encode(encoding):
                raise Unavailable(f"something else has just changed {path}")
            os.replace(partial, real)
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror}") from None
