"""Checks a description's arguments against the prototype on one target. A misfit is a mistake, and is never cast."""

from xrun.compare.types import TYPES, ElementType
from xrun.errors import Mistake
from xrun.suites.arrays.model import mistake_at
from xrun.suites.arrays.numbers import number_fits
from xrun.suites.kernels.model import Kernel
from xrun.suites.kernels.prototypes import CType, Prototype


def misfit(kernel: Kernel, function: str, prototype: Prototype, arch: str) -> Mistake | None:
    """Return the first mistake in how a kernel's cases call `function`, or None if everything fits."""
    if not prototype.complete:
        message = f"{function} has no full prototype, so its arguments cannot be converted. Write a small wrapper."
        return mistake_at(kernel.place, message)
    if kernel.returns and not _returns_fit(TYPES[kernel.returns], prototype.returns):
        message = f"`returns` is {kernel.returns}, but {function} returns {prototype.returns} on {arch}"
        return mistake_at(kernel.place, message)
    for (position, kind, value), use in kernel.uses.items():
        if position >= len(prototype.parameters):
            return mistake_at(kernel.place, f"{use.case} has more arguments than {function} takes")
        parameter = prototype.parameters[position]
        if problem := _problem(kind, value, parameter):
            given = f"argument '{use.argument}' of {use.case} is {problem}"
            expected = f"parameter {position + 1} of {function} is {parameter} on {arch}"
            return mistake_at(use.place, f"{given}, but {expected}")
    return None


def _problem(kind: str, value: object, parameter: CType) -> str:
    """If an argument does not fit its parameter, describe the argument. Otherwise return ""."""
    if kind == "null":
        return "" if parameter.pointer else "None"
    if kind == "array":
        return "" if parameter.pointer and _holds(TYPES[str(value)], parameter) else f"an array of {value}"
    if kind == "bits":
        fits = not parameter.pointer and parameter.family == "unsigned" and parameter.size == TYPES[str(value)].size
        return "" if fits else f"a {value} scalar, which is passed as its bits (for its value, use float())"
    if kind == "complex":
        return "" if not parameter.pointer and parameter.family in ("complex", "record") else "a complex number"
    assert isinstance(value, int | float)
    return "" if not parameter.pointer and _number_fits(value, parameter) else f"{value!r}, which does not fit"


def _holds(kind: ElementType, pointee: CType) -> bool:
    if pointee.family == "void":
        return True
    if kind.parts == 2 and pointee.family == "float":  # C lays out a complex array as pairs of reals
        return pointee.size == kind.unit
    # The struct is only declared here, so its size is unknown and its name has to do.
    if kind.parts == 2 and pointee.family == "record" and not pointee.size:
        return "complex" in pointee.name.lower()
    if pointee.size != kind.size:
        return False
    others = {"signed": ("byte", "enum"), "unsigned": ("byte", "enum", "bool"), "complex": ("record",)}
    return kind.is_narrow or pointee.family in (kind.family, *others.get(kind.family, ()))


def _number_fits(value: int | float, parameter: CType) -> bool:
    if parameter.family == "bool":
        return value in (0, 1)
    if parameter.family in ("signed", "unsigned", "enum", "float") and "bf16" not in parameter.name:
        return number_fits(value, "signed" if parameter.family == "enum" else parameter.family, parameter.size)
    return parameter.family in ("float", "complex")


def _returns_fit(kind: ElementType, returned: CType) -> bool:
    """Whether a function's result can be stored in the type that the description's `returns` names.

    A result may be widened, as from a 32-bit size_t. As an exception, float64 also takes a long double.
    """
    if returned.pointer or returned.family == "void":
        return False
    if kind.is_narrow or kind.parts == 2:
        return returned.size == kind.size and (kind.is_narrow or returned.family in ("complex", "record"))
    if kind.family == "float":
        return returned.family == "float" and (returned.size <= kind.size or kind.size == 8)
    if returned.family == "unsigned" and kind.family == "signed":
        return returned.size < kind.size or returned.name == "char"
    return returned.family in (kind.family, "enum", "bool") and returned.size <= kind.size
