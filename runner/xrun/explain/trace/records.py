"""The file that runtime.c writes while a traced program runs. Its words are in the target's byte order."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from xrun.compare.types import Array

MOST_WATCHES = 1 << 16
MOST_ENTRIES = 1 << 23
NEVER = 2**64 - 1
"""A time on the trace's clock, which counts the values so far."""
_MOST_SITES, _TEXT_SIZE = 1 << 18, 1 << 25
_SITES_AT = 8 * 8 + 4 * (1 << 19)
_TEXT_AT = _SITES_AT + 8 * 8 * _MOST_SITES
_WATCHES_AT = _TEXT_AT + _TEXT_SIZE
_ENTRIES_AT = _WATCHES_AT + 6 * 8 * MOST_WATCHES
_SIZE = _ENTRIES_AT + 2 * 8 * MOST_ENTRIES

Line = tuple[str, int]
"""A file of the project, and the number of a line in it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """A place in the source that yields values, with a summary of those in one run."""

    key: int
    line: Line
    kind: str
    """`value`, `argument`, `result`, `branch` or `switch`; or, with no values of its own, `call` or `intrinsic`."""
    type: str
    """Such as i32, u8 or f64."""
    name: str
    """The variable that is set, or the function that is called."""
    function: str
    count: int
    in_order: int
    in_any_order: int
    first: int
    last: int

    @property
    def source(self) -> str:
        return f"{self.line[0]}:{self.line[1]}"

    @property
    def contents(self) -> tuple[int, int]:
        """This is equal for two runs in which the site had the same values, in whatever order."""
        return self.count, self.in_any_order

    @property
    def subject(self) -> str:
        if self.kind == "argument":
            return f"an argument of `{self.name}`" if self.name else "an argument"
        others = {"result": "the result", "branch": "the condition"}
        return f"`{self.name}`" if self.name else others.get(self.kind, "a value")

    def number(self, word: int) -> float:
        if self.type.startswith("f"):
            return float(np.uint64(word).view(np.float64))
        return word - 2**64 if self.type.startswith("i") and word >> 63 else word

    def shown(self, word: int, *, as_bits: bool) -> str:
        """A value as text. `as_bits` asks for an unsigned integer in hex."""
        number = self.number(word)
        if self.kind == "branch":
            return "true" if word else "false"
        if math.isnan(number):
            return f"{'-' if word >> 63 else ''}nan({word & (1 << 51) - 1:#x})".removesuffix("(0x0)")
        if self.type.startswith("f"):
            return str(np.float32(number)) if self.type == "f32" else repr(number)
        bits = int(self.type[1:])
        return f"{word:#0{2 + bits // 4}x}" if self.type[0] == "u" and bits > 1 and as_bits else str(number)


@dataclass(frozen=True)
class Watch:
    """Asks for a site's values from number `start` on, or for a digest of them after every `stride` values."""

    start: int
    stride: int
    length: int
    replacements: Array | None = None
    """The values that the program is to go on with, in place of its own."""


@dataclass(frozen=True)
class Trace:
    sites: dict[int, Site]
    clock: int
    entries: dict[int, Array]
    """For each watched site, rows of a value or a digest, and the clock at that moment."""


def _word(byte_order: str) -> np.dtype[np.uint64]:
    return np.dtype(np.uint64).newbyteorder("<" if byte_order == "little" else ">")


def _offsets(watches: Mapping[int, Watch]) -> dict[int, int]:
    offsets, end = {}, 0
    for key in sorted(watches):
        offsets[key], end = end, end + watches[key].length
    return offsets


def prepare(path: Path, byte_order: str, watches: Mapping[int, Watch], limit: int, until: int) -> None:
    """Make an empty trace. The file is sparse, so only what a run fills in takes up room."""
    word, offsets = _word(byte_order), _offsets(watches)
    with path.open("wb") as file:
        file.truncate(_SIZE)
        file.write(np.array([0, limit, until, 0, 0, len(watches)], word).tobytes())
        file.seek(_WATCHES_AT)
        for key, offset in offsets.items():
            each = watches[key]
            row = [key, each.start, each.stride, each.length, offset, each.replacements is not None]
            file.write(np.array(row, word).tobytes())
        for key, offset in offsets.items():
            if (values := watches[key].replacements) is not None:
                file.seek(_ENTRIES_AT + 16 * offset)
                file.write(np.repeat(values, 2).astype(word).tobytes())


def read(path: Path, byte_order: str, watches: Mapping[int, Watch]) -> Trace:
    def words(offset: int, rows: int, columns: int) -> Array:
        return (
            np.fromfile(path, _word(byte_order), rows * columns, offset=offset).astype(np.uint64).reshape(-1, columns)
        )

    clock, _, _, site_count, text_size = words(0, 1, 5)[0].tolist()
    text = np.fromfile(path, np.uint8, min(text_size, _TEXT_SIZE), offset=_TEXT_AT).tobytes()
    sites = {}
    for key, start, count, in_order, in_any_order, first, last, _ in words(
        _SITES_AT, min(site_count, _MOST_SITES), 8
    ).tolist():
        if count:
            description = text[start : text.index(0, start)].decode(errors="replace")
            file, line, kind, kind_of_value, name, function = description.rsplit("\t", 5)
            sites[key] = Site(
                key=key, line=(file, int(line)), kind=kind, type=kind_of_value, name=name,
                function=re.sub(r"\._omp_fn\.\d+$", "", function), count=count, in_order=in_order,
                in_any_order=in_any_order, first=first, last=last,
            )  # fmt: skip
    kept = {key: each for key, each in watches.items() if each.replacements is None}
    offsets = _offsets(watches)
    rows = words(_ENTRIES_AT, max((offsets[key] + each.length for key, each in kept.items()), default=0), 2)
    entries = {key: rows[offsets[key] : offsets[key] + each.length] for key, each in kept.items()}
    return Trace(sites, clock, {key: each[each[:, 1] != 0] for key, each in entries.items()})
