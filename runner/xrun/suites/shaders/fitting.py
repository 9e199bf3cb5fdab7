"""Checks a case's arguments against what the shader declares, and finds each its place. A misfit is a mistake."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from xrun.compare.types import TYPES, ElementType
from xrun.errors import Mistake
from xrun.phrases import plural, some_of
from xrun.suites.arrays.inputs import MAX_ARGUMENTS
from xrun.suites.arrays.model import Argument, ArrayCase, Role, mistake_at
from xrun.suites.arrays.numbers import number_fits
from xrun.suites.shaders.interface import Binding, Descriptor, Interface, View
from xrun.suites.shaders.model import Shader
from xrun.suites.shaders.types import Number, Repeated, Structure, Type, extent, kinds_of_numbers, numbers_in


@dataclass(frozen=True)
class Slot:
    """The place of one scalar."""

    block: Binding | None
    """The uniform buffer, or None for the push constants."""
    name: str
    offset: int
    number: Number


@dataclass(frozen=True)
class Layout:
    arrays: tuple[Binding | None, ...]
    """The binding of each array, in order. An argument that is None has none."""
    scalars: tuple[Slot, ...]

    @property
    def blocks(self) -> list[Binding]:
        """The uniform buffers that are filled from scalars."""
        return list(dict.fromkeys(slot.block for slot in self.scalars if slot.block))


def arrays_of(case: ArrayCase) -> list[Argument]:
    return [each for each in case.arguments if each.role is not Role.SCALAR]


def layouts_of(shader: Shader, interface: Interface, cases: Sequence[ArrayCase]) -> dict[str, Layout]:
    """The layout of each case, by its name."""
    by_signature: dict[object, Layout] = {}
    layouts = {}
    for case in cases:
        signature = tuple((each.name, each.role, each.dtype) for each in case.arguments)
        try:
            if signature not in by_signature:
                by_signature[signature] = _layout(shader, interface, case, case.arguments)
            layout = layouts[case.name] = by_signature[signature]
            for argument, binding in zip(arrays_of(case), layout.arrays, strict=True):
                if binding and (problem := _array_problem(shader, argument, binding)):
                    raise Mistake(f"argument '{argument.name}' of {case.name} {problem}")
        except Mistake as mistake:
            raise mistake_at(shader.place, mistake) from None
    return layouts


def _slots(block: Binding | None, type: Type) -> Iterator[Slot]:
    return (Slot(block, *each) for each in islice(numbers_in(type), MAX_ARGUMENTS + 1))


def _choices(interface: Interface) -> Iterator[tuple[list[Binding], list[Slot]]]:
    """The lists of arguments that a case may pass.

    It may leave out what the entry point never uses, and it may fill the uniform buffers with scalars.
    """
    for bindings in (interface.bindings, [each for each in interface.bindings if each.is_used]):
        uniform = [each for each in bindings if each.descriptor is Descriptor.UNIFORM]
        for blocks in (uniform, []):
            arrays = [each for each in bindings if each not in blocks]
            scalars = [slot for block in blocks for slot in _slots(block, block.views[0].type)]
            if interface.push_constants:
                yield arrays, [*_slots(None, interface.push_constants), *scalars]
            if not interface.uses_push_constants:
                yield arrays, scalars


def _layout(shader: Shader, interface: Interface, case: ArrayCase, positions: Sequence[Argument]) -> Layout:
    """`positions` has the arguments as the case passes them."""
    arrays, scalars = arrays_of(case), [each for each in case.arguments if each.role is Role.SCALAR]
    choices = list(_choices(interface))
    fitting = [each for each in choices if (len(each[0]), len(each[1])) == (len(arrays), len(scalars))]
    given = [each for each in arrays if each.role is not Role.NULL]
    if not fitting and len(given) < len(arrays):
        # Slang leaves no trace of an unused buffer, so there may be no binding to match a None.
        without_none = replace(case, arguments=tuple(each for each in case.arguments if each.role is not Role.NULL))
        layout = _layout(shader, interface, without_none, positions)
        bound = dict(zip(given, layout.arrays, strict=True))
        return replace(layout, arrays=tuple(map(bound.get, arrays)))
    bindings, slots = (fitting or choices)[0]
    if not fitting:
        takes = _counts([f"{each.name or '?'} at {each.number}" for each in bindings], [each.name for each in slots])
        passes = _counts([each.name for each in arrays], [each.name for each in scalars])
        raise Mistake(f"{case.name} passes {passes}, but {shader.recipe.file} takes {takes}")
    _check_order(case, arrays, [[name for view in each.views for name in view.names] for each in bindings])
    _check_order(case, scalars, [[each.name] for each in slots])
    for argument, binding in zip(arrays, bindings, strict=True):
        if argument.role is Role.NULL and binding.is_used:
            raise Mistake(f"argument '{argument.name}' of {case.name} is None, but the shader uses {binding}")
    for argument, slot in zip(scalars, slots, strict=True):
        _check_scalar(shader, positions.index(argument), slot)
    pairs = zip(arrays, bindings, strict=True)
    return Layout(tuple(None if argument.role is Role.NULL else each for argument, each in pairs), tuple(slots))


def _counts(arrays: list[str], scalars: list[str]) -> str:
    parts = (
        plural(len(names), noun) + (f" ({some_of(names, 40)})" if any(names) else "")
        for noun, names in (("array", arrays), ("scalar", scalars))
    )
    return " and ".join(parts)


def _check_order(case: ArrayCase, arguments: list[Argument], declared: list[list[str]]) -> None:
    """Arguments go by position, and may have any names. But two that have each other's place are a mistake."""
    places = [[at for at, names in enumerate(declared) if argument.name in names] for argument in arguments]
    astray = [at for at, own in enumerate(places) if own and at not in own]
    if any(places[at][0] in astray for at in astray):
        given, wanted = (", ".join(each) for each in ([a.name for a in arguments], [n[0] for n in declared if n]))
        raise Mistake(f"{case.name} passes {given}, but the shader's order is {wanted}")


def _check_scalar(shader: Shader, position: int, slot: Slot) -> None:
    number = slot.number
    for (at, kind, value), use in shader.uses.items():
        if at != position or kind in ("array", "null"):
            continue
        if number.family == "address":
            problem = "is for the address of a buffer, and xrun binds buffers only through descriptors"
        elif kind == "bits":
            fits = str(number) == value or number == Number("unsigned", TYPES[value].size)
            problem = "" if fits else f"is a {value} scalar, which is passed as its bits (for its value, use float())"
        elif number == Number("float", 2):
            problem = "must be a np.float16"
        else:
            fits = kind == "number" and number_fits(value, number.family, number.size)
            problem = "" if fits else f"is {value if kind == 'number' else 'complex'}, which does not fit"
        if problem:
            raise Mistake(f"argument '{use.argument}' of {use.case} {problem}: {slot.name or 'its place'} is {number}")


def _array_problem(shader: Shader, argument: Argument, binding: Binding) -> str:
    """The end of a sentence on why an array does not fit its binding. It is empty if the array fits."""
    if argument.role >= Role.OUT and all(view.is_read_only for view in binding.views):
        return f"is an output, but the shader can only read {binding}"
    if argument.role is Role.IN and all(view.is_write_only for view in binding.views):
        return f"is an input, but the shader can only write {binding}"
    if binding.descriptor is Descriptor.UNIFORM and argument.size < (needed := extent(binding.views[0].type)):
        return f"has {argument.size:,} bytes, but the uniform buffer at {binding} has {needed:,}"
    if not argument.size and binding.descriptor in (Descriptor.UNIFORM_TEXELS, Descriptor.STORAGE_TEXELS):
        return f"is empty, which the typed buffer at {binding} cannot be"
    problems = [_type_problem(argument, view) for view in binding.views]
    if argument.name in shader.raw or not all(problems):
        return ""
    return f"{problems[0].replace('{}', str(binding))}. To pass its bytes as they are, name it in `raw`."


def _type_problem(argument: Argument, view: View) -> str:
    kind, numbers = TYPES[argument.dtype], kinds_of_numbers(view.type)
    is_mixed = len(numbers) > 1
    if view.is_raw:
        return ""
    if not any(_holds(number, kind) for number in numbers) and not (is_mixed and kind.family == "unsigned"):
        return f"is an array of {kind.name}, but {{}} holds {' and '.join(sorted(map(str, numbers)))}"
    array = _main_array(view.type)
    if not isinstance(array, Repeated) or array.count:
        return ""
    used = sum(number.size for _, _, number in islice(numbers_in(array.element), array.stride))
    rows = {math.prod(argument.shape[axis:]) * kind.size for axis in range(1, len(argument.shape))}
    lacks_padding = used < array.stride and (
        argument.size % array.stride or (used in rows and array.stride not in rows)
    )
    if lacks_padding:
        return f"lacks padding: each element of {{}} has {used} bytes of values, and takes {array.stride}"
    if is_mixed and argument.size % array.stride:
        return f"has {argument.size:,} bytes, which is no whole number of the {array.stride}-byte elements of {{}}"
    return ""


def _main_array(type: Type) -> Type:
    """The array that is all that a buffer holds, or else the buffer's own type."""
    if isinstance(type, Structure) and len(type.members) == 1 and not type.members[0].offset:
        return _main_array(type.members[0].type)
    return type


def _holds(number: Number, kind: ElementType) -> bool:
    """Shaders often keep narrow types packed in unsigned words, and a type that they lack as its bits."""
    if number.family == "unsigned" and (kind.unit < number.size or (kind.is_narrow and kind.unit == number.size)):
        return True
    return str(number) == kind.name or (kind.parts == 2 and number == Number("float", kind.unit))
