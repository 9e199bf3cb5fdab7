"""How the values of a SPIR-V type lie in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xrun.suites.shaders.spirv import Module


@dataclass(frozen=True)
class Number:
    family: str
    """unsigned, signed, float, or address for a pointer to a buffer."""
    size: int

    def __str__(self) -> str:
        """Its name in NumPy."""
        return f"{ {'unsigned': 'uint', 'signed': 'int'}.get(self.family, self.family) }{8 * self.size}"


@dataclass(frozen=True)
class Repeated:
    """A vector, a matrix or an array."""

    element: "Type"
    count: int | None
    """None for an array whose length is that of its buffer."""
    stride: int


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    type: "Type"


@dataclass(frozen=True)
class Structure:
    members: tuple[Member, ...]


Type = Number | Repeated | Structure


def type_of(module: Module, id: str, as_member: Mapping[str, str] | None = None) -> Type:
    """`as_member` has the decorations of the member that has this type, which say how a matrix is laid out."""
    declared, as_member = module.by_id[id], as_member or {}
    operands = declared.operands
    if declared.op == "TypeInt":
        return Number("signed" if operands[1] == "1" else "unsigned", int(operands[0]) // 8)
    if declared.op == "TypeFloat":
        return Number("float", int(operands[0]) // 8)
    if declared.op == "TypeBool":
        return Number("unsigned", 4)
    if declared.op == "TypeStruct":
        members: list[Member] = []
        for index, each in enumerate(operands):
            own = module.decorations(id, index)
            offset = int(own.get("Offset", members[-1].offset + extent(members[-1].type) if members else 0))
            members.append(Member(module.name(id, index), offset, type_of(module, each, own)))
        return Structure(tuple(members))
    if declared.op not in ("TypeVector", "TypeMatrix", "TypeArray", "TypeRuntimeArray"):
        return Number("address", 8)
    element = type_of(module, operands[0], as_member)
    if declared.op == "TypeVector":
        return Repeated(element, int(operands[1]), extent(element))
    if declared.op == "TypeMatrix":
        assert isinstance(element, Repeated) and element.count
        count = int(operands[1])
        if "RowMajor" in as_member:
            count, element = element.count, Repeated(element.element, count, element.stride)
        return Repeated(element, count, int(as_member.get("MatrixStride", extent(element))))
    length = (module.integer(operands[1]) or 1) if declared.op == "TypeArray" else None
    return Repeated(element, length, int(module.decorations(id).get("ArrayStride", extent(element))))


def extent(type: Type) -> int:
    """The bytes from its start to the end of its last number. An array of any length counts as empty."""
    if isinstance(type, Number):
        return type.size
    if isinstance(type, Repeated):
        return (type.count - 1) * type.stride + extent(type.element) if type.count else 0
    return max((member.offset + extent(member.type) for member in type.members), default=0)


def kinds_of_numbers(type: Type) -> set[Number]:
    if isinstance(type, Number):
        return {type}
    if isinstance(type, Repeated):
        return kinds_of_numbers(type.element)
    return {number for member in type.members for number in kinds_of_numbers(member.type)}


def numbers_in(type: Type, name: str = "", offset: int = 0) -> Iterator[tuple[str, int, Number]]:
    """The name, the offset and the type of each number, in the order of their declaration."""
    if isinstance(type, Number):
        yield name, offset, type
    elif isinstance(type, Repeated):
        for index in range(type.count or 0):
            yield from numbers_in(type.element, f"{name}[{index}]", offset + index * type.stride)
    else:
        for member in type.members:
            yield from numbers_in(member.type, member.name or name, offset + member.offset)
