"""Replacements for stdout and stderr that tolerate write errors.

In `xrun matrix.yaml | head`, the pipe closes early. The run must still finish and be stored.
"""

import errno
import io
import os
import select
import sys
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EIO)


class _TolerantFile(io.FileIO):
    """A file that records its first write error in place of raising it, and discards everything from then on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while self.failure is None:
                if (written := super().write(data)) is not None:
                    return written
                # Some CI runners provide a non-blocking pipe. It is full now, so wait until it has room.
                select.select([], [self], [])
        except OSError as error:
            self.failure = error
        return len(data)


class Streams:
    """Creating this object replaces `sys.stdout` and `sys.stderr`."""

    def __init__(self) -> None:
        # If the caller has closed descriptor 0, 1 or 2, the next file that xrun opens would get that number and be
        # mistaken for a standard stream. So any closed ones are filled with /dev/null.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)
        os.close(spare)
        self._output = _TolerantFile(1, "w", closefd=False)
        sys.stdout = _text_stream(self._output, sys.stdout)
        sys.stderr = _text_stream(_TolerantFile(2, "w", closefd=False), sys.stderr)

    def lost_output(self) -> OSError | None:
        """The error that kept stdout from being written, such as a full disk. A closed pipe does not count."""
        failure = self._output.failure
        return failure if failure and failure.errno not in _READER_GONE else None


def _text_stream(file: _TolerantFile, original: TextIO | None) -> TextIO:
    encoding = original.encoding if original else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(file), encoding, errors="backslashreplace", line_buffering=True)
