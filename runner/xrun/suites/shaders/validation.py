"""Puts a report of the validation layer into the words of the case: its argument, and a line of the source."""

import re
from collections.abc import Mapping

from xrun.compare.types import TYPES
from xrun.record.model import CaseResult
from xrun.suites.arrays.model import Argument
from xrun.suites.shaders.building import Compiled
from xrun.suites.shaders.interface import Binding
from xrun.suites.shaders.spirv import Instruction, Module

_REPORT = re.compile(
    r"validation layer: (?:.*?MessageID = \w+ \|)?\s*(.*?)(?: (?:The Vulkan spec states|Command buffer \().*)?$", re.M
)
_INDEX = re.compile(r"(?:Shader|SPIR-V) Instruction Index = (\d+)")
_BINDING = re.compile(r"(?i)binding = (\d+)")
_ELEMENT = re.compile(r"(?i)(?:Descriptor index|index =) (\d+)")
_SIZE_AND_REACH = re.compile(
    r"(?i)size is (\d+).{0,40}? highest (?:byte accessed was|out of bounds access was at) \[?(\d+)"
)


def describe_report(result: CaseResult, compiled: Compiled, arrays: Mapping[Argument, Binding | None]) -> None:
    printed, module = result.printed, compiled.module
    if not (report := _REPORT.search(printed)):
        return
    result.message = f"validation layer: {report[1][:400]}"
    if "out of bounds" not in report[1]:
        return
    numbered = dict(enumerate(module.without_debug_information()))
    index = int(found[1]) if (found := _INDEX.search(printed)) else -1
    instruction = numbered.get(index)
    if instruction and instruction.id and all(instruction.id not in each.operands for each in numbered.values()):
        instruction = numbered[index + 1] if _is_added(module, instruction, numbered[index + 1]) else instruction
    sizes = _SIZE_AND_REACH.search(printed)
    suspects = [(argument, binding) for argument, binding in arrays.items() if binding]
    if (number := _binding_number(printed, module, instruction)) is not None:
        element = int(found[1]) if (found := _ELEMENT.search(printed)) else 0
        suspects = [each for each in suspects if (each[1].number, each[1].element) == (number, element)]
    elif sizes:
        suspects = [each for each in suspects if max(1, each[0].size) == int(sizes[1])]
    if len(suspects) != 1:
        return
    argument, size = suspects[0][0], TYPES[suspects[0][0].dtype].size
    verb = {"Load": "read", "Store": "wrote"}.get(instruction.op if instruction else "", "read or wrote")
    reach = f" (element {int(sizes[2]) // size:,} of {argument.size // size:,})" if sizes else ""
    place = f"{instruction.place}: " if instruction and instruction.place else ""
    result.buffer = argument.name
    result.message = f"{place}{verb} past the end of '{argument.name}'{reach}, says the validation layer"
    on_line = {each.op for each in module.instructions if instruction and each.place == instruction.place}
    if compiled.compilation.is_hlsl_by_glslang and verb == "read" and on_line & {"Select", "LogicalAnd", "LogicalOr"}:
        result.message += ". glslang evaluates both sides of ?:, && and || in HLSL, so guard the read with an `if`"


def _is_added(module: Module, load: Instruction, following: Instruction) -> bool:
    """Whether a load whose result is unused is one that for_validation.awk has put in front of the real access."""
    is_access = following.op.startswith(("Load", "Store", "Atomic"))
    return is_access and module.variable_behind(load) == module.variable_behind(following)


def _binding_number(printed: str, module: Module, instruction: Instruction | None) -> int | None:
    """Newer layers name the binding. Older ones give only the instruction, which leads to it."""
    if found := _BINDING.search(printed):
        return int(found[1])
    variable = module.variable_behind(instruction) if instruction else None
    number = module.decorations(variable.id).get("Binding") if variable else None
    return None if number is None else int(number)
