"""Printed output: numbers as numbers, parsed exactly, and the rest as text."""

import math
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from xrun.compare.arrays import WORST_KEPT
from xrun.compare.verdict import finite, set_cosine, settle
from xrun.record.model import Element, OutputResult
from xrun.tolerance import Tolerance

# A hex word such as 3e800000 or 0e12 must not pass for a number, so exponents are short, and a word with no
# point is a number only if no letter touches it, but for an imaginary part's. A sign may follow a digit, as in 1-2.5i.
_NUMBER = re.compile(
    r"""(?:(?<![\w.])|(?<=\d)(?=[-+]))(?P<number>[-+]?(?:
        (?P<hex>0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[-+]?\d{1,5})(?!\w)
      | (?:\d+\.\d+|\.\d+|\d+\.(?=e[-+]?\d))(?:e[-+]?\d{1,4})?(?!\d|\.\d|e[-+]?\d)
      | (?:\d+e[-+]\d{1,4}|[1-9]\d*e\d{1,3})(?=[ij]?(?!\w))
      | (?P<integer>\d+)(?=[ij]?(?!\w|\.\d))
      | (?P<special>nan(?:\(\w*\))?|inf(?:inity)?)(?!\w)
    ))""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
IGNORED = "(ignored)"
_LARGEST = Fraction(sys.float_info.max)


@dataclass(frozen=True)
class TextComparison:
    result: OutputResult
    pairs: list[tuple[str, str]] = field(default_factory=list)
    """The words that mismatch, as printed here and by the reference."""


def without(text: str, patterns: Sequence[str]) -> str:
    """A line that goes as a whole leaves a mark, so that a later difference keeps its line number."""
    if not patterns:
        return text
    kept = text
    for pattern in patterns:
        kept = re.sub(pattern, lambda found: "\n" * found[0].count("\n"), kept, flags=re.MULTILINE)
    lines = zip(text.split("\n"), kept.split("\n"), strict=True)
    return "\n".join(IGNORED if before and not after else after for before, after in lines)


def _lines(text: str) -> list[tuple[int, str]]:
    """Cells may differ in how many lines they have left out."""
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line != IGNORED]


def _pieces(line: str) -> Iterator[tuple[int, str, re.Match[str] | None]]:
    """Text and numbers in turn, with their columns. Spaces beside a number are padding, which moves with its width."""
    at = 0
    for found in _NUMBER.finditer(line):
        between = line[at : found.start()]
        yield at + len(between) - len(between.lstrip(" ")), between.strip(" "), None
        yield found.start(), found[0], found
        at = found.end()
    rest = line[at:].lstrip(" ") if at else line
    yield len(line) - len(rest), rest, None


def exact_value(text: str) -> Fraction:
    if parts := re.fullmatch(r"([-+]?)0x(\w*?)\.?((?<=\.)\w*?)?p([-+]?\d+)", text.lower()):
        digits = parts[3] or ""
        size = Fraction(int(parts[2] + digits, 16), 16 ** len(digits)) * Fraction(2) ** int(parts[4])
        return -size if parts[1] == "-" else size
    return Fraction(Decimal(text))


def _float(value: Fraction) -> float:
    return float(max(-_LARGEST, min(value, _LARGEST)))


def _ulps(a: Fraction, b: Fraction) -> int | None:
    """Printed numbers have no type, so these are the ULP of a float64, where one can hold both."""
    if any(value and not 5e-324 <= abs(value) <= _LARGEST for value in (a, b)):
        return None
    orders = [
        int(math.copysign(1, value)) * struct.unpack("<q", struct.pack("<d", abs(value)))[0]
        for value in map(float, (a, b))
    ]
    return max(abs(int(orders[0] - orders[1])), a != b)


class _Tally:
    def __init__(self, tolerance: Tolerance) -> None:
        self.tolerance = tolerance
        self.result = OutputResult(
            name="", dtype="text", max_abs=0.0, max_rel=0.0, max_ulp=0, tolerance=tolerance.to_json()
        )
        self.pairs: list[tuple[str, str]] = []
        self.beside_zero = self.no_tolerance_helps = False
        self.numbers: list[tuple[float, float]] = []

    def mismatch(self, place: list[int], got: str, reference: str, ulp: int | None = None) -> None:
        self.result.mismatched += 1
        if len(self.pairs) < 1000:
            self.pairs.append((got, reference))
        if len(self.result.worst) < WORST_KEPT:
            self.result.worst.append(Element(index=place, got=got[:200], reference=reference[:200], ulp=ulp))

    def text(self, line: int, column: int, got: str, reference: str) -> None:
        """Show the first word that differs, since that is what the reader looks for."""
        self.no_tolerance_helps = True
        same = next(
            (i for i, (a, b) in enumerate(zip(got, reference, strict=False)) if a != b), min(len(got), len(reference))
        )
        start = len(re.sub(r"\w*$", "", got[max(0, same - 200) : same])) + max(0, same - 200)
        words = [re.match(r"\w+|.{0,40}", text[start:], re.DOTALL) for text in (got, reference)]
        shown = [word[0] if word else "" for word in words]
        self.mismatch(
            [line, column + start + 1], *(shown if shown[0] != shown[1] else (got[start:], reference[start:]))
        )

    def line(self, number: int, got: str, reference: str) -> None:
        ours, theirs = list(_pieces(got)), list(_pieces(reference))
        if len(ours) != len(theirs):
            self.text(number, 0, got, reference)
            return
        for (column, a, a_number), (_, b, b_number) in zip(ours, theirs, strict=True):
            if a_number and b_number:
                self.number([number, column + 1], a_number, b_number)
            elif a != b:
                self.text(number, column, a, b)

    def number(self, place: list[int], got: re.Match[str], reference: re.Match[str]) -> None:
        result, tolerance, a, b = self.result, self.tolerance, got[0], reference[0]
        result.size += 1
        if got["special"] or reference["special"]:
            names = [text.lower().lstrip("+").replace("infinity", "inf") for text in (a, b)]
            if names[0] != names[1] and (tolerance.nan_bits or not all("nan" in name for name in names)):
                result.nonfinite += 1
                self.mismatch(place, a, b)
            return
        # Integers are held to equality, and stay out of the cosine, where one large count would drown all else.
        whole = bool(got["integer"] and reference["integer"])
        if a == b and not got["hex"]:
            self.numbers += [] if whole else [(finite(abs(value := float(a))) * math.copysign(1, value),) * 2]
            return
        x, y = exact_value(a), exact_value(b)
        self.numbers += [] if whole else [(_float(x), _float(y))]
        if x == y:
            if tolerance.exact and a.startswith("-") != b.startswith("-"):
                self.mismatch(place, a, b, 0)
            return
        gap, ulps = abs(x - y), _ulps(x, y)
        self.beside_zero |= not y
        for name, error in (("max_abs", _up(gap)), ("max_rel", _up(gap / abs(y)) if y else 0.0), ("max_ulp", ulps)):
            if error is None:
                result.max_ulp = None
            elif getattr(result, name) is not None and error > getattr(result, name):
                setattr(result, name, error)
                result.where[name] = place
        self.no_tolerance_helps |= whole
        bound = Fraction(tolerance.atol or 0) + Fraction(tolerance.rtol or 0) * abs(y)
        shares = [_float(gap / bound)] if bound else []
        shares += [ulps / tolerance.ulp] if tolerance.ulp and ulps is not None else []
        if shares and not whole:
            result.used = max(result.used or 0.0, min(shares))
        within = gap <= bound or (ulps is not None and ulps <= (tolerance.ulp or 0))
        if whole or not (within or (tolerance.cosine and not tolerance.bounds_elements)):
            self.mismatch(place, a, b, None if whole else ulps)

    def add_cosine(self) -> None:
        scale = max((abs(value) for pair in self.numbers for value in pair), default=0.0) or 1.0
        pairs = [(a / scale, b / scale) for a, b in self.numbers]
        if pairs:
            set_cosine(
                self.result, sum(a * b for a, b in pairs), sum(a * a for a, _ in pairs), sum(b * b for _, b in pairs)
            )


def _up(value: Fraction) -> float:
    near = _float(value)
    return finite(math.nextafter(near, math.inf)) if near < value else near


def compare_text(got: str, reference: str, tolerance: Tolerance) -> TextComparison:
    tally = _Tally(tolerance)
    ours, theirs = _lines(got), _lines(reference)
    shared = min(len(ours), len(theirs))
    # What follows the last line break is no line, unless it has text.
    if len(ours) != len(theirs) and shared and not min(ours, theirs, key=len)[-1][1]:
        shared -= 1
    for (number, a), (_, b) in zip(ours[:shared], theirs, strict=False):
        tally.line(number, a, b)
    if len(ours) != len(theirs):
        tally.no_tolerance_helps = True
        end, rest = "(the output ends here)", max(ours, theirs, key=len)[shared][1] or "(a line break)"
        number = ours[min(shared, len(ours) - 1)][0] if ours else 1
        tally.mismatch([number, 1], *((end, rest) if len(ours) < len(theirs) else (rest, end)))
    result = tally.result
    tally.add_cosine()
    settle(result, tolerance, beside_zero=tally.beside_zero, noun="numbers")
    if tally.no_tolerance_helps:
        result.would_pass = []
    if result.worst:
        first = result.worst[0]
        more = f" ({result.mismatched:,} differences in all)" if result.mismatched > 1 else ""
        words = f"{first.got or '(nothing)'} for {first.reference or '(nothing)'}"
        result.problem = f"line {first.index[0]}, column {first.index[1]}: {words}{more}"
    return TextComparison(result, tally.pairs)
