"""How far an output may lie from its reference. Without a tolerance, it must have the same bits."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from xrun.errors import Mistake


@dataclass(frozen=True, kw_only=True, eq=False)
class Tolerance:
    """An element passes within `ulp`, or within `atol + rtol * |reference|`.

    `atol` may be an array that broadcasts to the output. `cosine` is a floor for the whole array.
    A NaN only ever matches a NaN; its sign and payload count only with `nan_bits`.
    """

    ulp: int | None = None
    atol: Any = None
    rtol: float | None = None
    cosine: float | None = None
    nan_bits: bool = False

    def __post_init__(self) -> None:
        for name in ("ulp", "rtol", "cosine"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked_bound(name, value))
        if self.ulp is not None:
            if self.ulp != int(self.ulp):
                raise Mistake(f"ulp must be a whole number, not {self.ulp}")
            object.__setattr__(self, "ulp", int(self.ulp))
        if self.cosine is not None and not 0 < self.cosine <= 1:
            raise Mistake(f"cosine is a floor above 0 and at most 1, such as 0.999, not {self.cosine}")
        if isinstance(self.atol, Real | str):
            object.__setattr__(self, "atol", _checked_bound("atol", self.atol))
        elif self.atol is not None:
            object.__setattr__(self, "atol", _checked_bounds(self.atol))

    @property
    def bounds_elements(self) -> bool:
        return self.ulp is not None or self.atol is not None or self.rtol is not None

    @property
    def exact(self) -> bool:
        return not self.bounds_elements and self.cosine is None

    def to_json(self) -> dict[str, Any]:
        """Return the fields that are set. If `atol` is an array, only its largest value is given."""
        stated = {f.name: value for f in fields(self) if (value := getattr(self, f.name)) is not None}
        if not self.nan_bits:
            del stated["nan_bits"]
        if hasattr(self.atol, "shape"):
            stated |= {"atol": float(self.atol.max(initial=0)), "atol_per_element": True}
        return stated


def describe(stated: dict[str, Any]) -> str:
    """A tolerance from `to_json`, in words."""
    digits = {"ulp": 6, "atol": 6, "rtol": 6, "cosine": 15}  # with fewer, a cosine of 0.9999999 would read as 1
    parts = [f"{key}={stated[key]:.{most}g}" for key, most in digits.items() if key in stated]
    if stated.get("atol_per_element"):
        parts = [part.replace("atol=", "atol up to ") for part in parts]
    return ", ".join([*parts, "nan_bits"] if stated.get("nan_bits") else parts) or "none"


def _checked_bound(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise Mistake(f"{name} must be a finite number that is not negative, not {value!r}")
    return value if isinstance(value, int) else float(value)


def _checked_bounds(values: Any) -> Any:
    import numpy as np

    array = np.array(values, dtype=np.float64)
    if not (np.isfinite(array) & (array >= 0)).all():
        raise Mistake("every element of atol must be finite and not negative")
    return array


EXACT = Tolerance()
