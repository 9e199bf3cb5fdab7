"""Reads the two streams of a harness process: its messages, and what its kernels print."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from xrun.machines.base import Capture
from xrun.suites.base import PRINTED_LIMIT

_WORDS = struct.Struct("<QQqQQ")


class Tag(IntEnum):
    READY = 1
    DONE = 2
    FAULT = 3
    STRAY_WRITE = 4
    BLOCK = 5
    STOPPED_AT = 6


@dataclass(slots=True)
class Message:
    """One report of the harness. What `a`, `b` and `c` mean depends on the tag; see `begin_report` in harness.c."""

    tag: int
    a: int
    b: int
    c: int
    data: bytes


class MessageReader:
    """Parses the harness's stdout. A message is passed on only once it has arrived whole, with its closing token."""

    def __init__(self, token: bytes, handle: Callable[[Message], None], stray: Callable[[bytes], None]) -> None:
        self._token, self._handle, self._stray = token, handle, stray
        self._held = bytearray()
        self._needed = 0
        self.garbled = False

    def __call__(self, chunk: bytes) -> None:
        held, token, width = self._held, self._token, len(self._token)
        held += chunk
        at = 0
        while not self.garbled and len(held) - at >= self._needed:
            start = held.find(token, at)
            # Text between messages is from a static constructor, or from an emulator's banner.
            if (text_end := max(at, len(held) - width + 1) if start < 0 else start) > at:
                self._stray(bytes(held[at:text_end]))
                at = text_end
            body = start + width + _WORDS.size
            if start < 0 or len(held) < body:
                break
            tag, a, b, c, size = _WORDS.unpack_from(held, start + width)
            if len(held) < body + size + width:
                self._needed = body + size + width - at
                break
            self.garbled = held[body + size : body + size + width] != token
            if not self.garbled:
                self._handle(Message(tag, a, b, c, bytes(memoryview(held)[body : body + size])))
            at, self._needed = body + size + width, 0
        del held[: len(held) if self.garbled else at]


class PrintedReader:
    """Splits the harness's stderr into what each case printed, at the token that follows each case."""

    def __init__(self, token: bytes) -> None:
        self._token = token
        self._held = b""
        self._case = 0
        self._captures: dict[int, Capture] = {}

    def __call__(self, chunk: bytes) -> None:
        *whole, rest = (self._held + chunk).split(self._token)
        for piece in whole:
            self.keep(piece)
            self._case += 1
        self.keep(rest[: -len(self._token)])
        self._held = rest[-len(self._token) :]

    def keep(self, piece: bytes) -> None:
        if piece:
            self._captures.setdefault(self._case, Capture(PRINTED_LIMIT))(piece)

    def by_case(self) -> dict[int, str]:
        self.keep(self._held)
        self._held = b""
        return {index: capture.text for index, capture in self._captures.items()}
