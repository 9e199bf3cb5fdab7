r"""CMake's regular expressions, rewritten as Python's.

The dialect is small. It works on bytes, `.` matches a line break, and `^` and `$` match only at the two ends of the
text. There are no counted or lazy repeats and no classes such as \d, and a backslash in brackets stands for itself.
The grammar is that of Source/kwsys/RegularExpression.cxx in CMake.
"""

import re
from dataclasses import dataclass
from functools import cache

_REPEATS = (b"*", b"+", b"?")


class InvalidPattern(ValueError):
    """CMake cannot compile it. The message says why."""


@dataclass(frozen=True)
class _Part:
    python: bytes
    has_width: bool
    """Whether every match of it consumes at least one byte."""
    optional: bool = False
    """Whether it matches the empty text at every position."""


@cache
def compiled(pattern: str, most_groups: int) -> re.Pattern[bytes]:
    """Translate a pattern. The result tells only whether there is a match, whose position may differ from CMake's."""
    parser = _Parser(pattern.encode(errors="surrogateescape"), most_groups)
    whole = parser.choices(leading=True)
    if parser.peek():
        raise InvalidPattern("a ) has no (")
    return re.compile(whole.python, re.DOTALL)


class _Parser:
    def __init__(self, text: bytes, most_groups: int) -> None:
        self._text, self._at = text, 0
        self._most_groups, self._groups = most_groups, 0

    def peek(self) -> bytes:
        return self._text[self._at : self._at + 1]

    def _take(self) -> bytes:
        byte = self.peek()
        self._at += len(byte)
        return byte

    def choices(self, *, leading: bool = False) -> _Part:
        branches = [self._sequence(leading)]
        while self.peek() == b"|":
            self._take()
            branches.append(self._sequence(leading))
        return _Part(
            b"|".join(each.python for each in branches),
            has_width=all(each.has_width for each in branches),
            optional=any(each.optional for each in branches),
        )

    def _sequence(self, leading: bool) -> _Part:
        parts: list[_Part] = []
        while self.peek() not in (b"", b"|", b")"):
            starts = leading and not parts
            part = self._repeated(starts)
            # An optional part at the start of the pattern is dropped, since a search tries every position anyway.
            # Python would take quadratic time over the start of `.*error`.
            if not (starts and part.optional):
                parts.append(part)
        return _Part(
            b"".join(each.python for each in parts),
            has_width=any(each.has_width for each in parts),
            optional=all(each.optional for each in parts),
        )

    def _repeated(self, starts: bool) -> _Part:
        part = self._single()
        if self.peek() not in _REPEATS:
            return part
        repeat = self._take()
        if not part.has_width and repeat != b"?":
            raise InvalidPattern(f"{repeat.decode()} repeats something that may be empty")
        if self.peek() in _REPEATS:
            raise InvalidPattern(f"{self.peek().decode()} follows {repeat.decode()}")
        # A leading `+` is dropped to avoid quadratic time too: `.+error` is found whenever `.error` is.
        if starts and repeat == b"+":
            return part
        return _Part(b"(?:%b)%b" % (part.python, repeat), has_width=repeat == b"+", optional=repeat != b"+")

    def _single(self) -> _Part:
        byte = self._take()
        if byte in _REPEATS:
            raise InvalidPattern(f"{byte.decode()} follows nothing")
        if byte in (b"^", b"$"):
            return _Part(rb"\A" if byte == b"^" else rb"\Z", has_width=False)
        if byte == b".":
            return _Part(byte, has_width=True)
        if byte == b"[":
            return self._brackets()
        if byte == b"(":
            return self._group()
        if byte == b"\\" and not (byte := self._take()):
            raise InvalidPattern("it ends with a backslash")
        return _Part(re.escape(byte), has_width=True)

    def _group(self) -> _Part:
        self._groups += 1
        if self._groups > self._most_groups:
            raise InvalidPattern(f"it has more than {self._most_groups} groups")
        inner = self.choices()
        if self._take() != b")":
            raise InvalidPattern("a ( has no )")
        return _Part(b"(?:%b)" % inner.python, inner.has_width, inner.optional)

    def _brackets(self) -> _Part:
        negation = self._take() if self.peek() == b"^" else b""
        members = set(self._take() if self.peek() in (b"]", b"-") else b"")
        while (byte := self._take()) != b"]":
            if not byte:
                raise InvalidPattern("a [ has no ]")
            if byte == b"-" and self.peek() not in (b"]", b""):
                first, last = self._text[self._at - 2], ord(self._take())
                if first > last:
                    raise InvalidPattern("a range in [] runs backwards")
                members.update(range(first, last + 1))
            else:
                members.add(ord(byte))
        return _Part(b"[%b%b]" % (negation, b"".join(rb"\x%02x" % each for each in sorted(members))), has_width=True)
