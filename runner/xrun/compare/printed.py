"""Finds the numbers in printed output, a block at a time.

A regular expression says what a number is, but applying it to millions of them takes too long. So each word is
reduced to its shape, with every digit as 0, and the expression sees each shape only once. NumPy does the rest.
"""

import math
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, fields
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from enum import IntEnum
from functools import lru_cache

import numpy as np

from xrun.compare.ignoring import IGNORED
from xrun.compare.types import Array

BLOCK = 1 << 16
NUMBER = 256
"""Stands for a number among the bytes of the text."""
SHORT_DIGITS = 14
"""With at most this many decimal digits, float64 has enough spare precision to recover a difference exactly."""


class Kind(IntEnum):
    FLOAT = 0
    WHOLE = 1
    WORD = 2
    """A token such as 7e01 or 0010, which may be a decimal number or a string of hex digits."""
    HEX_FLOAT = 3
    NAN = 4
    INFINITY = 5
    ENDS_IN_POINT = 6
    """A token such as `100.`. It is later classed as FLOAT or WHOLE, depending on the text around it."""


# This grammar matches shapes, not the original text. In a shape, every digit is 0, Fortran's exponent letters D and Q
# are e, and the x of 0x is X.
_GRAMMAR = re.compile(
    r"""
    (?: (?<![\w.])(?<![a-z]-)                                          # not within a name, such as gcc-12.2
      | (?<=\.\.)(?=[-+0])                                             # after a row of dots
      | (?:(?<=0)|(?<=0\.)|(?<=nan)|(?<=inf))(?=[-+])                  # after a number, as in 1-2.5i
    )
    [-+]?
    (?: (?P<hex>0X(?:0{1,64}\.?+0{0,64}|\.0{1,64})p[-+]?0{1,5})(?!\w)
      | (?P<letterless>0?\.0{3,}+[-+]000)(?![\w.])                     # Fortran's 0.1234-100
      | (?:0*+\.0++|0++\.(?=e[-+]?0))(?:e[-+]?0{1,4})?+(?!0|\.0|e[-+]?0)
      | (?: 0e[-+]0{1,4}
          | (?<!\w-)0++e[-+]0{1,4}(?!-\w)                              # but not a part of a UUID
          | (?P<word>0++e0{1,3})
          | (?P<point>0++\.)(?!\.)
          | (?P<nan>[es]?nan(?:\(\w*\))?)                              # qnan and snan too
          | (?P<infinity>inf(?:inity)?)
        )(?=[ij]?(?!\w))
      | (?P<whole>0++)(?=(?:[g-wyz][a-z]*+)?(?!\w|\.0))                # a unit may follow, as in 15ms
    )""",
    re.VERBOSE | re.ASCII,
)
_KINDS = {
    "hex": Kind.HEX_FLOAT,
    "word": Kind.WORD,
    "point": Kind.ENDS_IN_POINT,
    "nan": Kind.NAN,
    "infinity": Kind.INFINITY,
    "whole": Kind.WHOLE,
}
# Each byte of the text gets a one-byte mark: _TEXT outside a number, and _INSIDE after a number's first byte. The mark
# of a number's first byte combines its Kind with the flags on the second line.
_TEXT, _INSIDE = ord(" "), 1
_FIRST, _LONG_EXPONENT, _SHORT, _UNUSUAL, _KIND = 128, 32, 16, 8, 7

_IN_WORDS = string.ascii_letters + string.digits + "_.+-()"
# This finds the last place where a block can end without splitting a word, a run of spaces or an ANSI colour code.
_LAST_CUT = re.compile(
    rf"(?s).*(?:[^ \x1b\[;{re.escape(_IN_WORDS)}]|[^ ](?=[ \x1b])|;(?=[\d;]{{0,20}}+[^m])|\d(?=[-+]\d++\.))".encode()
)
_BETWEEN_FLOATS = re.compile(r"(?<=0)(?=[-+]0++\.)")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_IGNORED_LINE = re.compile(rf"(?m)^{re.escape(IGNORED)}\n".encode())
_EXPONENT_LETTERS = bytes.maketrans(b"dDqQ", b"eeee")
_EXACT = Context(prec=MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_MOST_CACHED_SHAPES, _LONGEST_CACHED = 100_000, 60


def _shape_of(character: str) -> str:
    if character not in _IN_WORDS:
        return " "
    if character.isdigit():
        return "0"
    return {"d": "e", "q": "e", "c": "b"}.get(character.lower(), character.lower())


def _table(characters: str) -> Array:
    return np.isin(np.arange(256), list(characters.encode()))


_SHAPES = "".join(_shape_of(chr(byte)) for byte in range(256)).encode()
_IS_SIGN, _IS_DIGIT, _IS_HEX = _table("+-"), _table(string.digits), _table(string.hexdigits)
_IS_LETTER, _ENDS_A_LABEL = _table(string.ascii_letters), _table(string.ascii_letters + ":")


@dataclass(frozen=True, slots=True)
class Numbers:
    """The numbers found in some text, as parallel arrays with one element for each number."""

    words: Array
    """The bytes as printed."""
    values: Array
    """The nearest float64."""
    kinds: Array
    short: Array
    """Whether it has at most SHORT_DIGITS digits and fits a float64; or, if hex, has at most 53 bits."""
    unusual: Array
    """Whether it is written in a way that neither `float` nor `Decimal` reads."""
    offsets: Array

    def __getitem__(self, which: slice | Array) -> "Numbers":
        return Numbers(*(getattr(self, each.name)[which] for each in fields(self)))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def whole(self) -> Array:
        return np.asarray((self.kinds == Kind.WHOLE) | (self.kinds == Kind.WORD))

    @property
    def special(self) -> Array:
        return np.asarray((self.kinds == Kind.NAN) | (self.kinds == Kind.INFINITY))


@dataclass(frozen=True, slots=True)
class Block:
    symbols: Array
    """The bytes, with NUMBER for each number, and without ignored lines or the spaces that pad a number."""
    numbers: Numbers
    start: int
    kept: Array
    """For each byte, whether it gave a symbol."""

    def offset(self, symbol: int) -> int:
        return self.start + int(np.flatnonzero(self.kept)[symbol])


class _Marks(dict[str, str]):
    """A cache from a word's shape to the marks of its bytes. Both are `str`, which Python joins faster than `bytes`."""

    def __missing__(self, shape: str) -> str:
        if len(shape) > _LONGEST_CACHED and len(parts := _BETWEEN_FLOATS.split(shape)) > 1:
            return "".join(map(self.__getitem__, parts))
        marks = bytearray([_TEXT]) * len(shape)
        for found in _GRAMMAR.finditer(shape):
            marks[found.start() : found.end()] = [_first_mark(found)] + [_INSIDE] * (len(found[0]) - 1)
        result = marks.decode("latin-1")
        if len(shape) <= _LONGEST_CACHED and len(self) < _MOST_CACHED_SHAPES:
            self[shape] = result
        return result


def _first_mark(found: re.Match[str]) -> int:
    mark = _FIRST | _KINDS.get(found.lastgroup or "", Kind.FLOAT)
    if found["hex"]:
        return mark | _UNUSUAL | (_SHORT if re.match(r"0X0(\.0{0,13})?p", found["hex"]) else 0)
    digits, _, exponent = found[0].partition("e")
    if found["letterless"]:
        digits, exponent = digits[:-4], digits[-4:]
    if found["letterless"] or found["nan"] not in (None, "nan"):
        mark |= _UNUSUAL
    if exponent.count("0") > 2:
        mark |= _LONG_EXPONENT
    return mark | _SHORT if digits.count("0") <= SHORT_DIGITS else mark


def blocks(data: bytes) -> Iterator[Block]:
    """Split the text into parsed blocks. A line break is added to the last block, so that every line ends in one."""
    marks, start, after_number = _Marks(), 0, False
    while start <= len(data):
        if start + BLOCK >= len(data):
            chunk = data[start:] + b"\n"
        else:
            cut = _LAST_CUT.match(data, start, start + BLOCK)
            chunk = data[start : cut.end() if cut else start + BLOCK]
        shapes = _shapes(chunk).decode().split(" ")
        marked = np.frombuffer(" ".join(map(marks.__getitem__, shapes)).encode("latin-1"), np.uint8)
        yield _block(data, start, chunk, marked, after_number)
        start, after_number = start + len(chunk), marked[-1] != _TEXT


def _shapes(chunk: bytes) -> bytes:
    # Blank out ANSI colour codes, since the m that ends one would otherwise join the next word.
    if b"\x1b[" in chunk:
        chunk = _COLOUR.sub(lambda found: b" " * len(found[0]), chunk)
    shapes = chunk.translate(_SHAPES)
    # Shapes are full of zeros, so searching for "x" first is much faster than searching for "0x".
    if b"x" not in shapes or b"0x" not in shapes:
        return shapes
    # After 0x, the letters from a to f are digits too.
    raw, shaped = np.frombuffer(chunk, np.uint8), np.frombuffer(shapes, np.uint8).copy()
    shaped[1:][(raw[:-1] == ord("0")) & (shaped[1:] == ord("x"))] = ord("X")
    is_hex = _IS_HEX[raw]
    before_digits = np.maximum.accumulate(np.where(is_hex | (raw == ord(".")), 0, np.arange(raw.size)))
    shaped[is_hex & (shaped[before_digits] == ord("X"))] = ord("0")
    return shaped.tobytes()


def _block(data: bytes, start: int, chunk: bytes, marks: Array, after_number: bool) -> Block:
    raw, in_number = np.frombuffer(chunk, np.uint8), marks != _TEXT
    firsts = np.flatnonzero(marks >= _FIRST)
    kept = marks != _INSIDE
    if b" " in chunk:
        spaces = raw == ord(" ")
        edges = np.flatnonzero(np.diff(spaces, prepend=False, append=False))
        beside = np.concatenate([[after_number], in_number, [False]])
        is_padding = beside[edges[::2]] | beside[edges[1::2] + 1]
        kept[spaces] = np.repeat(~is_padding, edges[1::2] - edges[::2])
    if IGNORED.encode() in chunk:
        before = data[start - 1 : start] if start else b"\n"
        blanked = _IGNORED_LINE.sub(bytes(len(IGNORED) + 1), before + chunk)
        kept &= np.frombuffer(blanked, np.uint8)[1:] == raw
    symbols = raw.astype(np.uint16)
    symbols[firsts] = NUMBER
    only_numbers = np.where(in_number, raw, np.uint8(ord(" ")))
    touching = firsts[in_number[firsts - 1]]
    spaced = np.insert(only_numbers, touching, ord(" ")).tobytes()
    return Block(symbols[kept], _numbers(data, spaced, marks[firsts], start + firsts), start, kept)


def _numbers(data: bytes, spaced: bytes, marks: Array, offsets: Array) -> Numbers:
    """Parse the numbers of a block. `spaced` holds only the numbers, with spaces between them."""
    listed, with_e = spaced.split(), spaced.translate(_EXPONENT_LETTERS)
    words = np.fromiter(listed, object, len(listed))
    unusual = marks & _UNUSUAL != 0
    if unusual.any():
        values = np.fromiter(map(_nearest_float, listed), np.float64, len(listed))
    else:
        values = np.fromiter(map(float, listed if with_e == spaced else with_e.split()), np.float64, len(listed))
    kinds, short, whole = marks & _KIND, marks & _SHORT != 0, np.frombuffer(data, np.uint8)
    if (which := np.flatnonzero(marks & _LONG_EXPONENT)).size:
        short[which] &= is_ordinary(values[which])

    def byte(at: Array) -> Array:
        return np.asarray(np.where((at >= 0) & (at < whole.size), whole.take(at, mode="clip"), ord("\n")))

    def first_digit(which: Array) -> Array:
        return np.asarray(offsets[which] + _IS_SIGN[whole[offsets[which]]])

    if (which := np.flatnonzero(kinds == Kind.ENDS_IN_POINT)).size:
        # In "found 100." the point may end a sentence, and then the number is a count.
        first, end = offsets[which], offsets[which] + np.fromiter(map(len, words[which]), np.int64)
        after_word = (byte(first - 1) == ord(" ")) & _ENDS_A_LABEL[byte(first - 2)]
        before_number = (byte(end) == ord(" ")) & ~_IS_LETTER[byte(end + 1)] & (byte(end + 1) != ord("\n"))
        kinds[which] = np.where(after_word & ~before_number, Kind.WHOLE, Kind.FLOAT)
    if (which := np.flatnonzero(kinds == Kind.WHOLE)).size:
        first = first_digit(which)
        zero = whole[first] == ord("0")
        kinds[which[zero][_IS_DIGIT[byte(first[zero] + 1)]]] = Kind.WORD
    if (which := np.flatnonzero(kinds == Kind.HEX_FLOAT)).size:
        short[which] &= whole[first_digit(which) + 2] <= ord("1")
    return Numbers(words, values, kinds, short, unusual, offsets)


def is_ordinary(values: Array) -> Array:
    """Return which values are well clear of overflow and underflow, and so have a float64's full precision."""
    return np.asarray((np.abs(values) > 1e-290) & (np.abs(values) < 1e290))


def _nearest_float(word: bytes) -> float:
    text = word.decode().lower()
    if "nan" in text:
        return math.nan
    if "x" not in text:
        return float(_with_e(text))
    try:
        return float.fromhex(text)
    except OverflowError:
        return -math.inf if text.startswith("-") else math.inf


def _with_e(text: str) -> str:
    """Rewrite the exponent of a lower-case decimal number, which may be Fortran's, in the form that Python reads."""
    text = text.replace("d", "e").replace("q", "e")
    is_letterless = len(text) > 4 and text[-4] in "+-" and text[-5] != "e"
    return f"{text[:-4]}e{text[-4:]}" if is_letterless else text


def exact_values(numbers: Numbers) -> Iterator[Decimal]:
    """Return the exact value of each number. All of them must be finite."""
    text = b" ".join(numbers.words).decode().lower()
    if numbers.unusual.any():
        return map(_exact_value, text.split())
    return map(Decimal, text.replace("d", "e").replace("q", "e").split())


def _exact_value(text: str) -> Decimal:
    if "x" not in text:
        return Decimal(_with_e(text))
    digits, _, exponent = text.partition("p")
    power = int(exponent) - 4 * len(digits.partition(".")[2])
    return _EXACT.multiply(int(digits.replace(".", ""), 16), _power_of_two(power))


@lru_cache(maxsize=1024)
def _power_of_two(power: int) -> Decimal:
    return _EXACT.power(2, power) if power >= 0 else _EXACT.scaleb(_EXACT.power(5, -power), power)
