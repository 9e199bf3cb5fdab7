"""Keeps the values that a test passes to the assertions of `numpy.testing`, for `compare: arrays`."""

from __future__ import annotations

import functools
import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

from .hooks import after_import

MOST_BYTES = 256 << 20
"""For one test."""
_KNOWN_TYPES = ("int", "uint", "float16", "float32", "float64", "complex64", "complex128", "bfloat16")
_KNOWN_FLOAT8 = ("float8_e4m3fn", "float8_e5m2")


def _smallest(value: Any) -> float:
    """A tolerance may be an array. Its strictest element then stands for it."""
    return float(sys.modules["numpy"].min(value))


# Each gives atol, rtol and ulp from the arguments. An atol of 0 makes 0.0 and -0.0 equal, as they are to NumPy.
_BOUNDS: dict[str, Callable[[dict[str, Any]], tuple[float, float, int]]] = {
    "assert_equal": lambda _: (0, 0, 0),
    "assert_array_equal": lambda _: (0, 0, 0),
    "assert_allclose": lambda given: (_smallest(given["atol"]), _smallest(given["rtol"]), 0),
    "assert_almost_equal": lambda given: (1.5 * 10.0 ** -int(given["decimal"]), 0, 0),
    "assert_array_almost_equal": lambda given: (1.5 * 10.0 ** -int(given["decimal"]), 0, 0),
    "assert_approx_equal": lambda given: (0, 10.0 ** (1 - int(given["significant"])), 0),
    "assert_array_max_ulp": lambda given: (0, 0, int(given["maxulp"])),
    "assert_array_almost_equal_nulp": lambda given: (0, 0, int(given["nulp"])),
}


@dataclass
class Series:
    """The values of one type and shape that one line has passed as one argument. A loop makes several."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    rtol: float
    ulp: int
    atols: list[float] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)


def _arrays_in(value: Any, label: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The arrays that a value consists of. A part that holds no numbers gives None."""
    np = sys.modules["numpy"]
    if isinstance(value, dict) and depth < 8:
        for key in sorted(value, key=repr):
            yield from _arrays_in(value[key], f"{label}.{key}" if isinstance(key, str) else label, depth + 1)
    elif isinstance(value, (list, tuple, range)) and depth < 8:
        if all(type(each) is type(value[0]) and np.isscalar(each) for each in value):
            yield label, np.asarray(value)
        else:
            for each in value:
                yield from _arrays_in(each, label, depth + 1)
    elif isinstance(value, (int, float, complex)) or (hasattr(value, "__array__") and not isinstance(value, type)):
        array = np.asarray(value)
        if array.dtype.names:
            for name in array.dtype.names:
                yield from _arrays_in(array[name], f"{label}.{name}", depth + 1)
        elif "numpy.ma" in sys.modules and np.ma.isMaskedArray(value):
            mask = np.ma.getmaskarray(value)
            yield label, np.where(mask, np.zeros((), array.dtype), array)  # what is masked may be anything
            yield f"{label}.mask", mask
        else:
            yield f"{label} in {np.datetime_data(array.dtype)[0]}" if array.dtype.kind in "mM" else label, array
    else:
        yield label, None


def _portable(array: Any) -> tuple[str, bytes, int] | None:
    """The name of an element type that xrun knows, little-endian bytes, and the ULPs that the conversion may cost."""
    np, dtype, ulp = sys.modules["numpy"], array.dtype, 0
    if dtype.hasobject or dtype.kind in "SU" or dtype.type is np.void:
        return None
    if dtype.type in (np.longdouble, np.clongdouble):
        # Its format differs between machines, so it is compared as a double. Rounding twice can cost one ULP.
        array, ulp = array.astype(complex if dtype.kind == "c" else float), 1
    elif "float" in dtype.name and not dtype.name.startswith(_KNOWN_TYPES) and dtype.name not in _KNOWN_FLOAT8:
        array = array.astype(np.float32)
    dtype = array.dtype
    unit = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    if unit not in (1, 2, 4, 8):
        return None
    name = "int64" if dtype.kind in "mM" else dtype.name
    if name not in ("bool", *_KNOWN_FLOAT8) and not name.endswith(str(8 * dtype.itemsize)):
        name = f"uint{8 * unit}"  # a type such as int4 is compared by the bytes that hold it
    elif name not in ("bool", *_KNOWN_FLOAT8) and not name.startswith(_KNOWN_TYPES):
        return None
    is_little = dtype.isnative == (sys.byteorder == "little")
    data = array.tobytes()
    return name, data if is_little else np.frombuffer(data, f"u{unit}").byteswap().tobytes(), ulp


class Recorder:
    def __init__(self) -> None:
        self.start_test("")
        self._start_states: list[Callable[[], None]] = []
        self._wrappers: set[object] = set()
        for name in ("numpy.testing", "numpy.ma.testutils"):
            after_import(name, self._wrap_all)

    def start_test(self, file: str) -> None:
        self._file = file
        self.series: dict[tuple[object, ...], Series] = {}
        self.left_out: dict[str, str] = {}
        self._names: Counter[str] = Counter()
        self._size = 0

    def remember_generators(self) -> None:
        """Note the state of the global random generators, which the test files may have seeded while they loaded."""
        if random := sys.modules.get("random"):
            self._start_states.append(functools.partial(random.setstate, random.getstate()))
        if random := sys.modules.get("numpy.random"):
            self._start_states.append(functools.partial(random.set_state, random.get_state()))

    def start_file(self) -> None:
        """Give each file the same random numbers, whichever files this process has run before it."""
        for restore in self._start_states:
            restore()

    def _wrap_all(self, module: ModuleType) -> None:
        for name, bounds in _BOUNDS.items():
            if hasattr(module, name) and getattr(module, name) not in self._wrappers:
                setattr(module, name, wrapper := self._wrapped(getattr(module, name), bounds))
                self._wrappers.add(wrapper)

    def _place(self, caller: FrameType) -> str:
        """The line of the assertion. If that is in a helper, the test's own line comes first."""
        frame: FrameType | None = caller
        outermost = caller
        while frame and "/_pytest/" not in frame.f_code.co_filename:
            outermost = frame if frame.f_code.co_filename.endswith(f"/{self._file}") else outermost
            frame = frame.f_back
        lines = (f"{each.f_code.co_filename.rpartition('/')[2]}:{each.f_lineno}" for each in (outermost, caller))
        return " via ".join(dict.fromkeys(lines))

    def _wrapped(self, real: Callable[..., Any], bounds: Callable[[dict[str, Any]], Any]) -> Callable[..., Any]:
        parameters = inspect.signature(real).parameters
        names, defaults = list(parameters), {name: each.default for name, each in parameters.items()}

        @functools.wraps(real)
        def assertion(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if (caller := sys._getframe(1)).f_globals is getattr(real, "__globals__", None):
                return real(*args, **kwargs)  # one assertion is using another
            place = self._place(caller)
            given = {**defaults, **dict(zip(names, args)), **kwargs}  # noqa: B905
            for role, name in (("actual", names[0]), ("desired", names[1])):
                label = f"{place} {role}"
                try:
                    with warnings.catch_warnings(), sys.modules["numpy"].errstate(all="ignore"):
                        warnings.simplefilter("ignore")
                        for each, array in _arrays_in(given[name], label):
                            self._keep(each, array, *bounds(given))
                except Exception:  # an object's `__array__` may raise anything, and the test must not notice
                    self.left_out[label] = "they are not plain numbers"
            return real(*args, **kwargs)

        return assertion

    def _keep(self, label: str, array: Any, atol: float, rtol: float, ulp: int) -> None:
        if array is not None and self._size + array.nbytes > MOST_BYTES:
            self.left_out[f"{label} (rest)"] = f"their test passes more than {MOST_BYTES >> 20} MiB"
            return
        if array is None or (portable := _portable(array)) is None:
            self.left_out[label] = "they are not plain numbers"
            return
        dtype, data, least_ulp = portable
        key = (label, array.dtype.name, array.shape, rtol, ulp)
        if key not in self.series:
            self._names[label] += 1
            name = label if self._names[label] == 1 else f"{label} #{self._names[label]}"
            self.series[key] = Series(name, dtype, array.shape, rtol, max(ulp, least_ulp))
        self.series[key].atols.append(atol)
        self.series[key].data += data
        self._size += len(data)
