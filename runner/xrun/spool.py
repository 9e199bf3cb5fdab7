"""A store on disk for a run's outputs. Equal bytes are kept once, so memory does not grow with the cells."""

import os
import threading
from pathlib import Path

from xrun.cache import digest


class Spool:
    def __init__(self, path: Path) -> None:
        self._file = path.open("w+b", buffering=0)
        # The open file stays usable after it is unlinked, and leaves nothing behind however the run ends.
        path.unlink()
        self._places: dict[str, tuple[int, int]] = {}
        self._end = 0
        self._lock = threading.Lock()

    def put(self, data: bytes | bytearray | memoryview) -> str:
        name = digest(data)
        with self._lock:
            if name not in self._places:
                view, written = memoryview(data), 0
                while written < len(view):
                    written += os.pwrite(self._file.fileno(), view[written:], self._end + written)
                self._places[name] = (self._end, written)
                self._end += written
        return name

    def get(self, name: str) -> bytes:
        start, size = self._places[name]
        data = os.pread(self._file.fileno(), size, start)
        while len(data) < size:  # one read gives at most 2 GiB
            data += os.pread(self._file.fileno(), size - len(data), start + len(data))
        return data

    def close(self) -> None:
        self._file.close()
