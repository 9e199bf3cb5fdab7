"""References that prove little, because code that computes nothing would match them too."""

import re
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from xrun.compare.ignoring import IGNORED
from xrun.compare.printed import Kind, Numbers, blocks
from xrun.compare.types import Array, ElementType
from xrun.tolerance import Tolerance

_FIRST_PIECE, _PIECE = 1 << 8, 1 << 18
_CONTENT = re.compile(rf"(?m)^(?!{re.escape(IGNORED)}$)[^\S\n]*\S".encode())
_PROSE = re.compile(rb"(?:NaN|[Ii]nf(?:inity)?)[ -](?!NaN|[Ii]nf)[A-Za-z]")
_NON_FINITE_WORDS = (b"nan", b"NaN", b"NAN", b"inf", b"Inf", b"INF")


class Weakness(Enum):
    EMPTY = auto()
    NOT_FINITE = auto()
    ZEROS = auto()
    WIDE_TOLERANCE = auto()


class _Survey:
    """Examines a reference piece by piece. For most references, the first piece already rules out any weakness."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._finite = self._special = self._nonzero = False

    def would_notice_zeros(self, sizes: Array, atol: Array | float, steps: Array) -> bool:
        """Return whether a comparison would fail if one of these values were replaced by zero.

        `sizes` are their absolute values, and `steps` are their distances from zero in ULP.
        """
        tolerance, finite = self._tolerance, np.isfinite(sizes)
        noticeable = finite & (sizes > 0)
        self._finite |= bool(finite.any())
        self._special |= not finite.all()
        self._nonzero |= bool(noticeable.any())
        if tolerance.cosine is None:
            with np.errstate(all="ignore"):
                noticeable &= sizes > atol + (tolerance.rtol or 0) * sizes
            if tolerance.ulp:
                noticeable &= steps > min(tolerance.ulp, np.iinfo(steps.dtype).max)
        return bool(noticeable.any())

    def weakness(self) -> Weakness | None:
        if self._nonzero:
            return Weakness.WIDE_TOLERANCE
        if self._special and not self._finite and not self._tolerance.nan_bits:
            return Weakness.NOT_FINITE
        return Weakness.ZEROS if self._finite and not self._special else None


def weakness_of_array(kind: ElementType, shape: tuple[int, ...], bits: Array, tolerance: Tolerance) -> Weakness | None:
    size = bits.size // kind.parts
    if not size:
        return Weakness.EMPTY
    survey, start, step = _Survey(tolerance), 0, _FIRST_PIECE
    bounds = np.broadcast_to(tolerance.atol, shape).flat if isinstance(tolerance.atol, np.ndarray) else None
    while start < size:
        piece = bits[start * kind.parts : (start + step) * kind.parts]
        with np.errstate(all="ignore"):
            sizes = np.abs(kind.values(piece).astype(np.float64))
            steps = sizes.astype(np.uint64) if kind.is_integer else piece << 1 >> 1
            if kind.parts == 2:
                sizes, steps = np.hypot(sizes[::2], sizes[1::2]), np.maximum(steps[::2], steps[1::2])
        atol = (tolerance.atol or 0.0) if bounds is None else bounds[start : start + step]
        if survey.would_notice_zeros(sizes, atol, steps):
            return None
        start, step = start + step, _PIECE
    weakness = survey.weakness()
    # A single zero is usually a status code or a count, so it is not suspicious.
    return None if weakness is Weakness.ZEROS and size == 1 else weakness


def weakness_of_text(
    texts: list[bytes], tolerance: Tolerance, *, tolerant_integers: bool, check_stop: Callable[[], None]
) -> Weakness | None:
    """Return the weakness, if any, of printed outputs that agree with each other.

    The last text is the reference. The others are examined only if it prints nothing but zeros. Whole numbers are
    assumed to be indices and counts. Zeros are not a weakness here, because a program that prints a small error may
    round it to zero.
    """
    if not _CONTENT.search(texts[0]):
        return Weakness.EMPTY
    if not tolerance.bounds_elements and not any(word in texts[0] for word in _NON_FINITE_WORDS):
        return None
    survey = _Survey(tolerance)
    for text in reversed(texts):
        for block in blocks(text):
            check_stop()
            sizes = _result_magnitudes(text, block.numbers, tolerant_integers)
            if survey.would_notice_zeros(sizes, tolerance.atol or 0.0, sizes.view(np.uint64)):
                return None
        if (weakness := survey.weakness()) in (Weakness.WIDE_TOLERANCE, Weakness.NOT_FINITE):
            return weakness
    return None


def _result_magnitudes(text: bytes, numbers: Numbers, tolerant_integers: bool) -> Array:
    """Return the absolute values of the numbers that look like results rather than counts or prose."""
    counted = numbers.kinds != Kind.WORD if tolerant_integers else ~numbers.whole
    # NaN and inf can be ordinary words, as in "NaN inputs: ok" or "inf norm".
    for at in np.flatnonzero(numbers.special).tolist():
        counted[at] = not _PROSE.match(text, numbers.offsets[at])
    sizes: Array = np.abs(numbers.values[counted])
    # A long double beyond the range of a float64 is not infinite.
    sizes[np.isinf(sizes) & ~numbers.special[counted]] = np.finfo(np.float64).max
    return sizes
