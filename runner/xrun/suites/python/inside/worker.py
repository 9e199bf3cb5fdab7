"""`python -m xrun_inside.worker FOLDER` runs tests for xrun, which reads its messages; see messages.py.

The messages have stdout to themselves. What the tests print goes to files in the folder, where it outlasts a crash.
xrun puts each batch of tests there too, as a file that this process waits for.

Functions are imported by their own names, since a fixture that outlasts its test may patch their modules.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from json import dumps, loads
from os import close, fstat, ftruncate, pread
from os import open as open_file
from pathlib import Path
from time import sleep
from typing import Any, TextIO

from . import plugin


class XrunChannel:
    def __init__(self, folder: Path, request: dict[str, Any]) -> None:
        self._folder, self._request, self._batches = folder, request, 0
        self._messages = os.fdopen(os.dup(1), "wb")
        self._streams = (sys.stdout, sys.stderr)
        self._files = [os.open(folder / name, os.O_RDWR | os.O_CREAT | os.O_APPEND) for name in ("stdout", "stderr")]
        for number, file in enumerate(self._files, 1):
            os.dup2(file, number)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        self.terminal: TextIO = (folder / "terminal").open("w", errors="backslashreplace")
        self._libc = __import__("ctypes").CDLL(None) if request["keeps_stdout"] else None

    def send(self, event: str, blobs: list[bytes] | None = None, **fields: Any) -> None:
        header = dumps({"event": event, "sizes": [len(each) for each in blobs or ()], **fields})
        self._messages.writelines([b"\nxrun ", header.encode(), b"\n", *(blobs or ())])
        self._messages.flush()

    def next_tests(self) -> list[str]:
        self._batches += 1
        self.send("ready", file=(name := f"batch-{self._batches}"))
        while True:
            with suppress(FileNotFoundError, ValueError):  # it is not there yet, or only in part
                file = open_file(f"{self._folder}/{name}", os.O_RDONLY)
                data = pread(file, fstat(file).st_size, 0)
                close(file)
                tests: list[str] = loads(data)
                return tests
            sleep(0.002)

    def begin_output(self) -> None:
        for file in self._files:
            ftruncate(file, 0)

    def take_output(self) -> list[bytes]:
        for stream in self._streams:
            with suppress(ValueError, OSError):  # a test may have closed it
                stream.flush()
        if self._libc:
            self._libc.fflush(None)
        return [_ends_of(file, limit) for file, limit in zip(self._files, self._request["limits"])]  # noqa: B905


def _ends_of(file: int, limit: int) -> bytes:
    if (size := fstat(file).st_size) <= limit:
        return pread(file, size, 0) if size else b""
    return pread(file, limit // 2, 0) + b"\n[... left out ...]\n" + pread(file, limit // 2, size - limit // 2)


def main() -> int:
    folder = Path(sys.argv.pop())
    request = loads((folder / "request.json").read_bytes())
    return plugin.run(XrunChannel(folder, request), request)[1]


if __name__ == "__main__":
    sys.exit(main())
