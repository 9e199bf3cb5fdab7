"""Reads what inside/worker.py sends. A message is a line of JSON after the word `xrun`, and then its blobs of bytes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_MARK = b"\nxrun {"


@dataclass(frozen=True)
class Message:
    fields: dict[str, Any]
    blobs: list[bytes]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


class MessageReader:
    def __init__(self, handle: Callable[[Message], None]) -> None:
        self._handle, self._buffer = handle, bytearray()
        self._header: dict[str, Any] | None = None

    def __call__(self, chunk: bytes) -> None:
        buffer = self._buffer
        buffer += chunk
        while True:
            if self._header is None:
                # Anything else was printed while Python started, as a .pth file may do.
                if (start := buffer.find(_MARK)) < 0 or (end := buffer.find(b"\n", start + 1)) < 0:
                    return
                self._header = json.loads(buffer[start + len(_MARK) - 1 : end])
                del buffer[: end + 1]
            if len(buffer) < sum(self._header["sizes"]):
                return
            blobs = []
            for size in self._header["sizes"]:
                blobs.append(bytes(buffer[:size]))
                del buffer[:size]
            header, self._header = self._header, None
            self._handle(Message(header, blobs))
