"""Compares printed output with its reference. Numbers are compared by value, and everything else as text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from xrun.compare.arrays import WORST_KEPT, keep_freed_memory
from xrun.compare.gaps import Gaps, gaps_between
from xrun.compare.printed import BLOCK, NUMBER, Kind, Numbers, blocks
from xrun.compare.symptoms import symptom, without_line_numbers
from xrun.compare.types import Array
from xrun.compare.verdict import finite, set_cosine, settle
from xrun.record.model import Element, OutputResult
from xrun.tolerance import Tolerance

MOST_LINES = 1000
"""The comparison stops once this many lines differ in their text."""
_MOST_PAIRS = 1000
"""With more mismatches than this, the symptom is that of the output as a whole."""
_WORD = re.compile(r"[-+]?\w+(\.\w+|(?<=\d[eEdD])[-+]\d+)*")
_END, _LINE_BREAK = "(the output ends here)", "(a line break)"
_WHOLE_NUMBERS = "whole numbers must be equal; if these are floats, give the suite `integers: tolerant`"


@dataclass(frozen=True)
class TextComparison:
    result: OutputResult
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """The words that mismatch, as printed here and by the reference."""


def same_text(tolerance: Tolerance) -> OutputResult:
    return OutputResult(name="", dtype="text", max_abs=0.0, max_rel=0.0, max_ulp=0, tolerance=tolerance.to_json())


class _Reader:
    """A cursor that moves through the symbols of one output. A symbol is a byte of text, or a whole number token."""

    def __init__(self, data: bytes, check_stop: Callable[[], None]) -> None:
        self._size, self._check_stop = len(data), check_stop
        self._blocks = blocks(data)
        self._block = next(self._blocks)
        self._symbol = self._number = 0

    def ahead(self) -> Array:
        """The next symbols, up to the end of their block. Empty at the end of the output."""
        self._check_stop()
        while self._symbol == self._block.symbols.size and (block := next(self._blocks, None)):
            self._check_stop()
            self._block, self._symbol, self._number = block, 0, 0
        return self._block.symbols[self._symbol :]

    def take(self, count: int) -> Numbers:
        """Advance by `count` symbols, and return the numbers among them."""
        first = self._number
        self._number += int(np.count_nonzero(self._block.symbols[self._symbol : self._symbol + count] == NUMBER))
        self._symbol += count
        return self._block.numbers[first : self._number]

    def skip_line(self) -> None:
        while (symbols := self.ahead()).size:
            breaks = symbols == ord("\n")
            self.take(int(breaks.argmax()) + 1 if breaks.any() else symbols.size)
            if breaks.any():
                return

    @property
    def offset(self) -> int:
        """The byte offset of the next symbol.

        At the line break that `blocks` adds, this is the length of the output. After that, it is the length plus one.
        """
        return self._block.offset(self._symbol) if self.ahead().size else self._size + 1


class _Cosine:
    """The sums that give a cosine, scaled so that squares neither overflow nor vanish."""

    def __init__(self) -> None:
        self._scale = 0.0
        self.sums = np.zeros(3)

    def add(self, got: Array, reference: Array) -> None:
        both = np.array([got, reference])
        if not (is_finite := np.isfinite(both)).all():
            both = both[:, is_finite.all(axis=0)]
        if (largest := float(np.abs(both).max(initial=0.0))) > self._scale:
            self.sums *= (self._scale / largest) ** 2
            self._scale = largest
        x, y = both / (self._scale or 1.0)
        self.sums += (x @ y, x @ x, y @ y)


class _Tally:
    """Accumulates the differences. Positions are byte offsets until `finish` turns them into lines and columns."""

    def __init__(self, tolerance: Tolerance, tolerant_integers: bool) -> None:
        self._tolerance, self._tolerant_integers = tolerance, tolerant_integers
        self.result = same_text(tolerance)
        self.pairs: list[tuple[str, str]] = []
        self._offsets: list[tuple[int, int]] = []
        """Where each of the `pairs` is, in both outputs."""
        self._cosine = _Cosine()
        self._nonzero_against_zero = self._no_tolerance_helps = self._close_integers = self._has_floats = False

    def text(self, offsets: tuple[int, int], got: str, reference: str) -> None:
        self._no_tolerance_helps = True
        self.result.mismatched += 1
        self._keep(offsets, got, reference, None)

    def _keep(self, offsets: tuple[int, int], got: str, reference: str, ulp: int | None) -> None:
        if len(self.pairs) < _MOST_PAIRS:
            self.pairs.append((got, reference))
            self._offsets.append(offsets)
        if len(self.result.worst) < WORST_KEPT:
            self.result.worst.append(Element(index=[offsets[0]], got=got[:200], reference=reference[:200], ulp=ulp))

    def numbers(self, got: Numbers, reference: Numbers) -> None:
        self.result.size += len(got)
        special = got.special | reference.special
        whole = got.whole & reference.whole
        words = whole & ((got.kinds == Kind.WORD) | (reference.kinds == Kind.WORD))
        # These numbers must be equal whatever the tolerance. They are left out of the cosine, where one large count
        # would outweigh all the other values.
        must_equal = words if self._tolerant_integers else whole
        if (floats := ~(must_equal | special)).any():
            self._has_floats = True
            self._cosine.add(got.values[floats], reference.values[floats])
        differing = got.words != reference.words
        bad = differing & words
        if (at := np.flatnonzero(differing & special)).size:
            bad[at] = ~self._specials_match(got[at], reference[at])
            self.result.nonfinite += int(np.count_nonzero(bad[at]))
        ulps, has_ulps = np.zeros(len(got), np.uint64), np.zeros(len(got), bool)
        if (at := np.flatnonzero(differing & ~special & ~words)).size:
            ours, theirs = (got, reference) if at.size == len(got) else (got[at], reference[at])
            gaps = gaps_between(ours, theirs)
            self._add_largest(gaps, ours.offsets)
            bad[at] = self._exceed_tolerance(ours, theirs, gaps, must_equal[at])
            ulps[at], has_ulps[at] = gaps.ulp, gaps.fits & ~whole[at]
        self._no_tolerance_helps |= bool((bad & must_equal).any())
        self.result.mismatched += int(np.count_nonzero(bad))
        for index in np.flatnonzero(bad)[: _MOST_PAIRS - len(self.pairs)].tolist():
            ulp = int(ulps[index]) if has_ulps[index] else None
            offsets = int(got.offsets[index]), int(reference.offsets[index])
            self._keep(offsets, got.words[index].decode(), reference.words[index].decode(), ulp)

    def _specials_match(self, got: Numbers, reference: Numbers) -> Array:
        """Return which pairs match, given pairs that each hold a NaN or an infinity."""
        alike = (got.kinds == reference.kinds) & ((got.kinds == Kind.NAN) | (got.values == reference.values))
        if self._tolerance.nan_bits:
            for at in np.flatnonzero(alike & (got.kinds == Kind.NAN)).tolist():
                alike[at] = got.words[at].lower().lstrip(b"+") == reference.words[at].lower().lstrip(b"+")
        return np.asarray(alike)

    def _add_largest(self, gaps: Gaps, offsets: Array) -> None:
        result, beside_zero = self.result, gaps.relative == np.inf
        self._nonzero_against_zero |= bool(beside_zero.any())
        if not gaps.fits.all():
            result.max_ulp = None
        relative = np.where(beside_zero, 0.0, gaps.relative)
        for name, errors in (("max_abs", gaps.absolute), ("max_rel", relative), ("max_ulp", gaps.ulp)):
            at, so_far = int(errors.argmax()), getattr(result, name)
            if so_far is not None and errors[at].item() > so_far:
                setattr(result, name, errors[at].item())
                result.where[name] = [int(offsets[at])]

    def _exceed_tolerance(self, got: Numbers, reference: Numbers, gaps: Gaps, must_equal: Array) -> Array:
        tolerance, unequal = self._tolerance, gaps.absolute > 0
        if tolerance.exact:
            self._close_integers |= bool((must_equal & unequal & (gaps.relative < 1e-5)).any())
            return np.asarray(unequal | (np.signbit(got.values) != np.signbit(reference.values)))
        if tolerance.bounds_elements:
            within, share = _within_bounds(gaps, tolerance)
            if (shares := share[unequal & ~must_equal & (share < np.inf)]).size:
                self.result.used = max(self.result.used or 0.0, finite(shares.max()))
        else:
            # The tolerance has only a cosine, which is checked at the end, so single numbers pass here.
            within = gaps.fits
        self._close_integers |= bool((must_equal & unequal & within).any())
        return np.asarray(unequal & (must_equal | ~within))

    def _symptom(self, got: bytes, reference: bytes) -> str:
        """A mismatch is known by its line's text and not by its number, so that other lines may come and go."""
        ours, theirs = (
            _lines_at(data, [each[side] for each in self._offsets]) for side, data in enumerate((got, reference))
        )
        return symptom((theirs, sorted(without_line_numbers(word) for _, word in self.pairs)), ours)

    def finish(self, got: bytes, reference: bytes, truncated: bool) -> TextComparison:
        result = self.result
        if 0 < result.mismatched < _MOST_PAIRS and _END not in self.pairs[-1]:
            result.symptom = self._symptom(got, reference)
        for place in (*(element.index for element in result.worst), *result.where.values()):
            place[:] = _line_and_column(got, place[0])
        if self._has_floats:
            set_cosine(result, *self._cosine.sums.tolist())
        settle(result, self._tolerance, beside_zero=self._nonzero_against_zero, noun="numbers")
        if self._no_tolerance_helps:
            result.would_pass = []
        if result.worst:
            first = result.worst[0]
            result.problem = f"line {first.index[0]}, column {first.index[1]}: {first.got} for {first.reference}"
            if truncated:
                result.problem += f" (at least {result.mismatched:,} differences)"
            elif result.mismatched > 1:
                result.problem += f" ({result.mismatched:,} differences in all)"
            if self._close_integers:
                result.problem += f"; {_WHOLE_NUMBERS}"
        return TextComparison(result, self.pairs)


def _within_bounds(gaps: Gaps, tolerance: Tolerance) -> tuple[Array, Array]:
    """Return whether each pair is within tolerance, and its gap as a fraction of its bound."""
    # This is gap / (atol + rtol * |reference|), in a form that also holds beyond the range of a float64.
    share = 1 / (float(tolerance.atol or 0) / gaps.absolute + float(tolerance.rtol or 0) / gaps.relative)
    within = share <= 1
    if tolerance.ulp:
        within |= gaps.fits & (gaps.ulp <= np.uint64(min(tolerance.ulp, 2**64 - 1)))
        share = np.where(gaps.fits, np.fmin(share, gaps.ulp / float(tolerance.ulp)), share)
    return within, share


def _line_and_column(data: bytes, offset: int) -> list[int]:
    line_start = data.rfind(b"\n", 0, offset) + 1
    return [data.count(b"\n", 0, offset) + 1, len(str(memoryview(data)[line_start:offset], "utf-8", "replace")) + 1]


def _lines_at(data: bytes, offsets: list[int]) -> list[str]:
    """The lines that these ascending offsets lie in, sorted and without the line numbers of source files."""
    lines, end = [], -1
    for offset in offsets:
        if offset > end:
            end = found if (found := data.find(b"\n", offset)) >= 0 else len(data)
            lines.append(without_line_numbers(data[data.rfind(b"\n", 0, offset) + 1 : end].decode(errors="replace")))
    return sorted(lines)


def _word_before(data: bytes, offset: int) -> int:
    """How many bytes of a word, or of a UTF-8 character, come before this one."""
    before = re.match(rb"[\w.\x80-\xff]*", data[max(0, offset - 100) : offset][::-1])
    return before.end() if before else 0


def _differing_words(got: bytes, reference: bytes, got_at: int, reference_at: int) -> tuple[int, str, str]:
    """Return the offset of a difference and the whole word from each output, since a reader looks for words."""
    back = min(_word_before(got, got_at), _word_before(reference, reference_at))
    lines = [_rest_of_line(got, got_at - back), _rest_of_line(reference, reference_at - back)]
    words = [word[0] if (word := _WORD.match(line)) else line[:40] for line in lines]
    shown = words if words[0] != words[1] else lines
    return got_at - back, shown[0] or "(nothing)", shown[1] or "(nothing)"


def _rest_of_line(data: bytes, offset: int) -> str:
    return data[offset : offset + 200].partition(b"\n")[0].decode(errors="backslashreplace")


def compare_text(
    got: bytes,
    reference: bytes,
    tolerance: Tolerance,
    *,
    tolerant_integers: bool = False,
    check_stop: Callable[[], None] = lambda: None,
) -> TextComparison:
    """Compare two outputs by reading them side by side. Where the text of a line differs, skip the rest of the line."""
    if len(got) > BLOCK:
        keep_freed_memory()
    tally = _Tally(tolerance, tolerant_integers)
    ours, theirs = _Reader(got, check_stop), _Reader(reference, check_stop)
    lines = 0
    while lines < MOST_LINES:
        a, b = ours.ahead(), theirs.ahead()
        if not a.size and not b.size:
            break
        count = min(a.size, b.size)
        differs = a[:count] != b[:count]
        if same := int(differs.argmax()) if differs.any() else count:
            with np.errstate(all="ignore"):
                tally.numbers(ours.take(same), theirs.take(same))
            continue
        got_at, reference_at = ours.offset, theirs.offset
        got_left, reference_left = len(got) - got_at, len(reference) - reference_at
        if min(got_left, reference_left) <= 0:
            rest = _rest_of_line(reference, reference_at) if got_left < reference_left else _rest_of_line(got, got_at)
            words = (_END, rest or _LINE_BREAK) if got_left < reference_left else (rest or _LINE_BREAK, _END)
            tally.text((min(got_at, len(got)), reference_at), *words)
            break
        start, *shown = _differing_words(got, reference, got_at, reference_at)
        tally.text((start, reference_at), *shown)
        ours.skip_line()
        theirs.skip_line()
        lines += 1
    return tally.finish(got, reference, truncated=lines == MOST_LINES)
