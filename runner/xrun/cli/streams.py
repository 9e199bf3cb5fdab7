"""Standard output and error that outlive their reader. `xrun matrix.yaml | head` must not lose the run."""

import errno
import io
import os
import select
import sys
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO)


class _Outlet(io.FileIO):
    """After a write has failed, it drops all that it is given."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while self.failure is None:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # some CI runners hand over a pipe that does not block when it is full
        except OSError as error:
            self.failure = error
        return len(data)


class Streams:
    """Takes the place of `sys.stdout` and `sys.stderr`."""

    def __init__(self) -> None:
        # A stream that the caller closed would give its number to the next file that xrun opens.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)
        os.close(spare)
        self._output = _Outlet(1, "w", closefd=False)
        sys.stdout = _text_stream(self._output, sys.stdout)
        sys.stderr = _text_stream(_Outlet(2, "w", closefd=False), sys.stderr)

    def lost_output(self) -> OSError | None:
        """Why standard output could not be written, as on a full disk. A reader that left is no loss."""
        failure = self._output.failure
        return failure if failure and failure.errno not in _READER_GONE else None


def _text_stream(outlet: _Outlet, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(outlet), encoding, errors="backslashreplace", line_buffering=True)
