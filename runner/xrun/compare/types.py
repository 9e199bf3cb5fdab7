"""Element types. Arrays are held as bits, so that every type is handled alike and no NaN is changed on the way."""

import io
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xrun.errors import Mistake, did_you_mean

Array = NDArray[Any]


@dataclass(frozen=True)
class ElementType:
    name: str
    family: str
    """One of signed, unsigned, float and complex."""
    unit: int
    """The size of one number in bytes. A complex element consists of two numbers."""
    mantissa: int = 0
    c_name: str = ""

    @cached_property
    def size(self) -> int:
        return self.unit * self.parts

    @cached_property
    def parts(self) -> int:
        return 2 if self.family == "complex" else 1

    @cached_property
    def is_integer(self) -> bool:
        return self.family in ("signed", "unsigned")

    @property
    def is_narrow(self) -> bool:
        """Whether C has no standard type for it."""
        return self.family == "float" and self.unit < 4

    @cached_property
    def bits_type(self) -> np.dtype[Any]:
        return np.dtype(f"<u{self.unit}")

    @property
    def in_numpy(self) -> bool:
        return not self.is_narrow or self.name == "float16"

    def bits(self, data: bytes | memoryview) -> Array:
        return np.frombuffer(data, self.bits_type)

    def values(self, bits: Array) -> Array:
        """Convert bits to exact values in a type that NumPy supports. Real and imaginary parts alternate."""
        if self.name == "bfloat16":
            return np.asarray(bits.astype("<u4") << 16).view("<f4")
        if self.unit == 1 and self.family == "float":
            table: Array = _float8_values(self.mantissa)[bits]
            return table
        return bits.view(f"<{ {'signed': 'i', 'unsigned': 'u'}.get(self.family, 'f') }{self.unit}")

    def show(self, bits: Array) -> tuple[str, str]:
        """One element as a value and as hex digits."""
        digits = " ".join(f"{int(part):0{2 * self.unit}x}" for part in bits)
        values = self.values(bits)
        if self.is_integer:
            return str(int(values[0])), digits
        texts = [f"{float(value):.6g}" if self.is_narrow else str(value).removesuffix(".0") for value in values]
        return texts[0] if len(texts) == 1 else f"{texts[0]}{'' if texts[1][0] == '-' else '+'}{texts[1]}j", digits


@cache
def _float8_values(mantissa: int) -> Array:
    codes = np.arange(256)
    if mantissa == 2:  # e5m2 is the top byte of a float16
        return np.asarray(codes.astype("<u2") << 8).view("<f2").astype(np.float32)
    exponent, fraction = codes >> 3 & 15, codes & 7
    sizes = np.where(exponent, np.ldexp(8.0 + fraction, exponent - 10), np.ldexp(fraction * 1.0, -9))
    return np.asarray(np.copysign(np.where(codes & 127 == 127, np.nan, sizes), 127.5 - codes), np.float32)


TYPES = {
    each.name: each
    for each in (
        *(ElementType(f"int{8 * n}", "signed", n, c_name=f"__INT{8 * n}_TYPE__") for n in (1, 2, 4, 8)),
        *(ElementType(f"uint{8 * n}", "unsigned", n, c_name=f"__UINT{8 * n}_TYPE__") for n in (1, 2, 4, 8)),
        ElementType("float8_e4m3fn", "float", 1, 3, "__UINT8_TYPE__"),
        ElementType("float8_e5m2", "float", 1, 2, "__UINT8_TYPE__"),
        ElementType("bfloat16", "float", 2, 7, "__UINT16_TYPE__"),
        ElementType("float16", "float", 2, 10, "__UINT16_TYPE__"),
        ElementType("float32", "float", 4, 23, "float"),
        ElementType("float64", "float", 8, 52, "double"),
        ElementType("complex64", "complex", 4, 23, "float _Complex"),
        ElementType("complex128", "complex", 8, 52, "double _Complex"),
    )
}


@cache
def _of_dtype(dtype: np.dtype[Any]) -> ElementType | None:
    return TYPES.get("uint8" if dtype.name == "bool" else dtype.name)


def type_of(given: Any) -> ElementType:
    """Return the element type for a NumPy dtype, a scalar class or a name."""
    if isinstance(given, str) and given in TYPES:
        return TYPES[given]
    try:
        found = None if given is None else _of_dtype(np.dtype(given))
    except (TypeError, ValueError):
        found = None
    if found is None:
        name = getattr(given, "__name__", str(given))
        raise Mistake(f"xrun has no element type '{name}'. {did_you_mean(name, TYPES)}")
    return found


def bits_of(array: Array, order: str = "C") -> Array:
    """An array's numbers as flat, little-endian unsigned integers."""
    unit = type_of(array.dtype).unit
    swapped = "" if array.dtype.isnative else array.dtype.byteorder
    flat = np.ascontiguousarray(array.T if order == "F" else array).reshape(-1)
    return flat.view(f"{swapped}u{unit}").astype(f"<u{unit}", copy=False)


def rounded(values: Any, to: ElementType) -> Array:
    """The bits of `values` in another type, rounded once. An integer type must hold them exactly."""
    array = np.asarray(values)
    if array.dtype.name == to.name:
        return bits_of(array)
    if array.dtype.kind in "SUMm" or (array.dtype.kind == "c" and to.family != "complex"):
        raise Mistake(f"{array.dtype} values cannot be {to.name}")
    with np.errstate(all="ignore"):
        if to.is_integer:
            array = array.astype(np.float64) if array.dtype.kind not in "iubO" and array.itemsize < 8 else array
            info = np.iinfo(to.name)
            extremes = (array.min(), array.max()) if array.size else ()
            ends = [end.item() if hasattr(end, "item") else end for end in extremes]
            if not all(info.min <= end <= info.max for end in ends) or (array != array.astype(to.name)).any():
                raise Mistake(f"its values are not all whole numbers that fit {to.name}")
        if to.in_numpy:
            return bits_of(array.astype(to.name))
        import ml_dtypes

        wide = array.astype(np.longdouble if array.dtype.kind in "iu" else array.dtype)
        return bits_of(_round_to_odd(wide).astype(getattr(ml_dtypes, to.name)))


def _round_to_odd(array: Array) -> Array:
    """Convert to float32 with round-to-odd, which sets the last bit of every inexact result.

    ml_dtypes converts by way of float32, so ordinary rounding here would round the value twice.
    """
    array = np.atleast_1d(array if array.dtype.kind == "f" and array.itemsize >= 4 else array.astype(np.float64))
    near = array.astype(np.float32)
    inexact = (near != array) & ~np.isnan(array)
    bits = near.view(np.uint32)
    bits -= inexact & (np.abs(near) > np.abs(array))
    bits |= inexact
    return near


def to_npy(bits: Array, kind: ElementType, shape: tuple[int, ...], order: str = "C") -> bytes:
    """`np.save` would lose bfloat16, so the types that NumPy lacks are saved as their bits."""
    array = bits.view(np.dtype(kind.name).newbyteorder("<")) if kind.in_numpy else bits
    file = io.BytesIO()
    np.save(file, array.reshape(shape, order="F" if order == "F" else "C"))
    return file.getvalue()
