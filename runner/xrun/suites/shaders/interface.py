"""What a shader declares, and so what its cases must pass."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from xrun.errors import Mistake, did_you_mean
from xrun.record.model import grouped
from xrun.suites.shaders.spirv import Instruction, Module
from xrun.suites.shaders.types import Number, Repeated, Structure, Type, extent, type_of

_TEXEL_WIDTHS = {"R32": 1, "Rg32": 2, "Rgba32": 4}


class Descriptor(IntEnum):
    """The numbers are those of `VkDescriptorType`."""

    UNIFORM_TEXELS = 4
    STORAGE_TEXELS = 5
    UNIFORM = 6
    STORAGE = 7


@dataclass(frozen=True)
class View:
    """One declaration of a binding. A shader may declare a binding several times, with different types."""

    names: tuple[str, ...]
    """What it is called in the source, with the best name first."""
    type: Type
    is_used: bool
    is_read_only: bool
    is_write_only: bool
    is_raw: bool
    """Whether it is a ByteAddressBuffer, which holds values of any type."""


@dataclass(frozen=True)
class Binding:
    """A place for one buffer. A binding that is an array of buffers has one for each element."""

    number: int
    element: int
    descriptor: Descriptor
    views: tuple[View, ...]

    @property
    def is_used(self) -> bool:
        return any(view.is_used for view in self.views)

    @property
    def name(self) -> str:
        return next((name for view in self.views for name in view.names), "")

    def __str__(self) -> str:
        return f"binding {self.number}" + (f" ({self.name})" if self.name else "")


@dataclass(frozen=True)
class Interface:
    bindings: tuple[Binding, ...]
    push_constants: Type | None
    uses_push_constants: bool


def _ids_used(module: Module, entry: str) -> set[str]:
    return {operand for each in module.reached_from(entry) for operand in each.operands}


def _pointee(module: Module, variable: Instruction) -> str:
    return module.by_id[variable.operands[0]].operands[1]


def _variables(module: Module, *storage_classes: str) -> list[Instruction]:
    return [each for each in module.all("Variable") if each.operands[1] in storage_classes]


def shared_bytes(module: Module, entry: str) -> int:
    used = _ids_used(module, entry)
    shared = [each for each in _variables(module, "Workgroup") if each.id in used]
    sizes = [extent(type_of(module, _pointee(module, each))) for each in shared]
    overlap = any("Aliased" in module.decorations(each.id) for each in shared)
    return max(sizes) if overlap else sum(sizes)


def has_shared_bindings(module: Module, entry: str) -> bool:
    """Whether two of the buffers that the entry point uses have the same binding."""
    used = _ids_used(module, entry)
    decorations = (module.decorations(each.id) for each in module.all("Variable") if each.id in used)
    places = [(each.get("DescriptorSet"), each["Binding"]) for each in decorations if "Binding" in each]
    return len(set(places)) < len(places)


def interface_of(module: Module, entry: str, hlsl_types: Mapping[str, str], *, has_aliases: bool) -> Interface:
    """`hlsl_types` is `Sources.buffer_types`.

    Without `has_aliases`, an unused buffer is left out if its binding is taken. glslang gives it binding 0 if it has no
    register.
    """
    if entry not in (entries := module.entry_points()):
        raise Mistake(f"it has no compute entry point '{entry}'. {did_you_mean(entry, entries)}")
    used = _ids_used(module, entry)
    found: list[tuple[int, int, Descriptor, View]] = []
    for variable in _variables(module, "Uniform", "StorageBuffer", "UniformConstant"):
        try:
            found += _declared_by(module, variable, hlsl_types, is_used=variable.id in used)
        except Mistake:
            if variable.id in used:
                raise
    bindings = []
    for (number, element), same in sorted(grouped(found, lambda each: each[:2]).items()):
        in_use = [each for each in same if each[3].is_used]
        if len({descriptor for _, _, descriptor, _ in in_use}) > 1:
            names = " and ".join(view.names[0] for *_, view in in_use if view.names)
            raise Mistake(f"{names} are different kinds of buffer, and all have binding {number}")
        views = in_use + [each for each in same if each not in in_use and (has_aliases or not in_use)]
        bindings.append(Binding(number, element, views[0][2], tuple(view for *_, view in views)))
    blocks = sorted(_variables(module, "PushConstant"), key=lambda each: each.id not in used)
    push_constants = type_of(module, _pointee(module, blocks[0])) if blocks else None
    return Interface(tuple(bindings), push_constants, bool(blocks) and blocks[0].id in used)


def _declared_by(
    module: Module, variable: Instruction, hlsl_types: Mapping[str, str], *, is_used: bool
) -> list[tuple[int, int, Descriptor, View]]:
    decorations, declared = module.decorations(variable.id), module.by_id[_pointee(module, variable)]
    count: int | None = 1
    if declared.op in ("TypeArray", "TypeRuntimeArray"):
        count = module.integer(declared.operands[1]) if declared.op == "TypeArray" else None
        declared = module.by_id[declared.operands[0]]
    members = range(len(declared.operands) if declared.op == "TypeStruct" else 0)
    only_member = module.name(declared.id, 0) if len(members) == 1 else ""
    names = [module.name(variable.id), only_member, module.name(declared.id)]
    name = next(filter(None, names), "a resource")
    if (group := decorations.get("DescriptorSet", "0")) != "0":
        raise Mistake(f"{name} is in descriptor set {group}, and xrun binds only set 0")
    if not count:
        raise Mistake(f"{name} is an array of buffers with no fixed length, which xrun cannot bind")
    if members:
        is_storage = variable.operands[1] == "StorageBuffer" or "BufferBlock" in module.decorations(declared.id)
        descriptor, contents = Descriptor.STORAGE if is_storage else Descriptor.UNIFORM, type_of(module, declared.id)
    elif declared.op == "TypeImage" and declared.operands[1] == "Buffer":
        descriptor = Descriptor.STORAGE_TEXELS if declared.operands[5] == "2" else Descriptor.UNIFORM_TEXELS
        contents = _texels(module, declared, name, hlsl_types.get(name, ""))
    else:
        raise Mistake(f"{name} is a texture or a sampler, and xrun binds only buffers")

    def is_all(decoration: str) -> bool:
        of_members = bool(members) and all(decoration in module.decorations(declared.id, each) for each in members)
        return of_members or decoration in decorations

    view = View(
        names=tuple(each for each in names if each and not each.startswith("@")),
        type=contents,
        is_used=is_used,
        is_read_only=descriptor in (Descriptor.UNIFORM, Descriptor.UNIFORM_TEXELS) or is_all("NonWritable"),
        is_write_only=is_all("NonReadable"),
        is_raw="ByteAddressBuffer" in hlsl_types.get(name, module.name(declared.id)),
    )
    return [(int(decorations.get("Binding", 0)), element, descriptor, view) for element in range(count)]


def _texels(module: Module, image: Instruction, name: str, hlsl_type: str) -> Repeated:
    """The contents of a typed buffer. If neither its format nor its type says more, a texel is one number."""
    number, format = type_of(module, image.operands[0]), image.operands[6]
    of_vector = re.search(r"(?:float|int)([234])>", hlsl_type)
    width = int(of_vector[1] if of_vector else 1) if format == "Unknown" else _TEXEL_WIDTHS.get(format.rstrip("fui"))
    if not width or extent(number) != 4:
        raise Mistake(f"{name} has texels of the format {format}, and xrun binds only those of 32-bit numbers")
    return Repeated(Repeated(number, width, 4), None, 4 * width)


def texel_format(binding: Binding) -> int:
    """The `VkFormat` of a typed buffer, and 0 for any other."""
    texels = binding.views[0].type
    if isinstance(texels, Structure):
        return 0
    assert isinstance(texels, Repeated) and isinstance(texels.element, Repeated)
    number, width = texels.element.element, texels.element.count
    assert isinstance(number, Number) and width
    # VK_FORMAT_R32_UINT is 98. The signed and the float format follow it, and then the same three for each width.
    return 98 + 3 * (width - 1) + ("unsigned", "signed", "float").index(number.family)
