"""Reads each kernel's prototype, as one target's compiler saw it, from a program's debug information.

Compilers only warn of a `double *` passed as a `float *`, and say nothing of a value that does not fit.
"""

from dataclasses import dataclass
from typing import Any

from xrun.errors import Unavailable
from xrun.platforms.platform import Platform
from xrun.suites.kernels.glue import SIGNATURE

_FAMILIES = {2: "bool", 3: "complex", 4: "float", 5: "signed", 6: "signed"} | dict.fromkeys((7, 8, 16), "unsigned")
"""The family of a base type, by its DWARF encoding."""
_TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type", "array_type")


@dataclass(frozen=True)
class CType:
    name: str
    family: str
    """void, bool, signed, unsigned, byte, enum, float, complex, record or other."""
    size: int
    pointer: bool = False
    """Whether it is a pointer. If so, the other fields describe the type that it points to."""

    def __str__(self) -> str:
        return f"{self.name} *" if self.pointer else self.name


@dataclass(frozen=True)
class Prototype:
    returns: CType
    parameters: list[CType]
    complete: bool
    """False for `f()` in old C, and for `...`, where the compiler converts nothing."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Prototype":
        return cls(CType(**data["returns"]), [CType(**each) for each in data["parameters"]], data["complete"])


def read_prototypes(platform: Platform, program: bytes) -> dict[int, Prototype]:
    """Return the prototypes in a program's debug information, by each kernel's index in the program."""
    try:
        for top in platform.binaries.debug_units(program):
            if "glue-" in _name(top):
                variables = (entry for entry in top.iter_children() if entry.tag == "DW_TAG_variable")
                return {
                    int(_name(entry).removeprefix(SIGNATURE)): _prototype(entry)
                    for entry in variables
                    if _name(entry).startswith(SIGNATURE)
                }
    except platform.binaries.errors() as error:
        raise Unavailable(f"cannot read the kernels' prototypes from their debug information: {error}") from None
    raise Unavailable("cannot read the kernels' prototypes: the link left out the debug information")


def _value(entry: Any, attribute: str, default: Any) -> Any:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value


def _name(entry: Any) -> str:
    return bytes(_value(entry, "name", b"")).decode(errors="replace")


def _target(entry: Any) -> Any:
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def _prototype(entry: Any) -> Prototype:
    while entry is not None and entry.tag != "DW_TAG_subroutine_type":
        entry = _target(entry)
    if entry is None:
        return Prototype(CType("void", "void", 0), [], complete=False)
    children = list(entry.iter_children())
    parameters = [_type(_target(child)) for child in children if child.tag == "DW_TAG_formal_parameter"]
    variadic = any(child.tag == "DW_TAG_unspecified_parameters" for child in children)
    return Prototype(_type(_target(entry)), parameters, complete=not variadic)


def _type(entry: Any) -> CType:
    alias, pointer = "", False
    while entry is not None:
        tag = entry.tag.removeprefix("DW_TAG_")
        if tag in ("pointer_type", "reference_type") and not pointer:
            pointer, alias = tag == "pointer_type", ""
        elif tag not in _TRANSPARENT:
            break
        alias = alias or _name(entry)
        entry = _target(entry)
    if entry is None:
        return CType(alias or "void", "void", 0, pointer)
    name, size = _name(entry), _value(entry, "byte_size", 0)
    if tag == "base_type":
        family = "byte" if name == "char" and pointer else _FAMILIES.get(_value(entry, "encoding", 0), "other")
    elif tag == "enumeration_type":
        family = "byte" if name == "byte" else "enum"
    else:
        family = "record" if tag in ("structure_type", "class_type", "union_type") else "other"
    return CType(alias or name or ("pointer" if tag == "pointer_type" else "struct"), family, size, pointer)
