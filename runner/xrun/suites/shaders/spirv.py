"""Reads a SPIR-V module from the text that `spirv-dis --raw-id` prints."""

import copy
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from xrun.record.model import grouped

_STRING = r'"(?:[^"\\]|\\.)*"'
_INSTRUCTION = re.compile(rf'(?ms)^ *(?:(%\d+) = )?Op(\w+)((?:[^"\n]|{_STRING})*)')
_DEBUG_INFORMATION = re.compile(r"Source\w*|String|(Member)?Name|ModuleProcessed|(No)?Line")
_OPERAND = re.compile(rf"(?s){_STRING}|\S+")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "IAdd": operator.add,
    "ISub": operator.sub,
    "IMul": operator.mul,
    **dict.fromkeys(("UDiv", "SDiv"), lambda a, b: a // b if b else 0),
    "ShiftLeftLogical": lambda a, b: a << b % 64,
    "ShiftRightLogical": lambda a, b: a >> b % 64,
}


@dataclass(frozen=True, slots=True)
class Instruction:
    id: str
    """The id of its result, such as %12, if it has one."""
    op: str
    """Its name without `Op`."""
    operands: tuple[str, ...]
    """A string keeps its quotes; see `unquoted`."""
    place: str
    """FILE:LINE in the source, if the module has that."""


def unquoted(operand: str) -> str:
    return re.sub(r"(?s)\\(.)", r"\1", operand[1:-1])


class Module:
    def __init__(self, text: str) -> None:
        found = re.search(r"; Version: (\d+)\.(\d+)", text)
        self.version = (int(found[1]), int(found[2])) if found else (1, 0)
        self.instructions: list[Instruction] = []
        self.by_id: dict[str, Instruction] = {}
        self._specialised: Mapping[int, str] = {}
        place = ""
        for result, op, rest in _INSTRUCTION.findall(text):
            operands = tuple(_OPERAND.findall(rest))
            if op == "Line":
                place = f"{unquoted(self.by_id[operands[0]].operands[0])}:{operands[1]}"
            elif op in ("NoLine", "FunctionEnd"):
                place = ""
            self.instructions.append(instruction := Instruction(result, op, operands, place))
            self.by_id[result] = instruction
        self._by_op = grouped(self.instructions, lambda each: each.op)

    def all(self, op: str) -> list[Instruction]:
        return self._by_op.get(op, [])

    @cached_property
    def _names(self) -> dict[tuple[str, ...], str]:
        return {each.operands[:-1]: unquoted(each.operands[-1]) for each in self.all("Name") + self.all("MemberName")}

    def name(self, id: str, member: int | None = None) -> str:
        return self._names.get((id,) if member is None else (id, str(member)), "")

    @cached_property
    def _decorations(self) -> dict[tuple[str, ...], dict[str, str]]:
        found: dict[tuple[str, ...], dict[str, str]] = {}
        for op, width in (("Decorate", 1), ("MemberDecorate", 2)):
            for each in self.all(op):
                found.setdefault(each.operands[:width], {})[each.operands[width]] = each.operands[-1]
        return found

    def decorations(self, id: str, member: int | None = None) -> dict[str, str]:
        """The decorations of an id, or of a structure's member, each with its value."""
        return self._decorations.get((id,) if member is None else (id, str(member)), {})

    def integer(self, id: str) -> int | None:
        """The value of a constant. That is None if it takes more than arithmetic to compute it."""
        constant = self.by_id[id]
        if constant.op in ("Constant", "SpecConstant"):
            return int(self._specialised.get(int(self.decorations(id).get("SpecId", -1)), constant.operands[1]))
        if constant.op != "SpecConstantOp":
            return None
        operation, *operands = constant.operands[1:]
        if operation == "CompositeExtract" and self.by_id[operands[0]].op.endswith("ConstantComposite"):
            return self.integer(self.by_id[operands[0]].operands[1 + int(operands[1])])
        if operation not in _ARITHMETIC:
            return None
        left, right = map(self.integer, operands)
        return None if left is None or right is None else _ARITHMETIC[operation](left, right)

    def specialised(self, values: Mapping[int, str]) -> "Module":
        """The module with these values for its specialisation constants."""
        module = copy.copy(self)
        module._specialised = values
        return module

    def entry_points(self) -> dict[str, str]:
        """The function of each compute entry point, by its name."""
        entries = (each.operands for each in self.all("EntryPoint"))
        return {unquoted(name): function for model, function, name, *_ in entries if model == "GLCompute"}

    @cached_property
    def _bodies(self) -> dict[str, list[Instruction]]:
        bodies: dict[str, list[Instruction]] = {}
        body: list[Instruction] = []
        for each in self.instructions:
            if each.op == "Function":
                body = bodies[each.id] = []
            body.append(each)
        return bodies

    def reached_from(self, entry: str) -> Iterator[Instruction]:
        """The instructions of an entry point, and those of all the functions that it calls."""
        functions = [self.entry_points()[entry]]
        for function in functions:
            for each in self._bodies[function]:
                if each.op == "FunctionCall" and each.operands[1] not in functions:
                    functions.append(each.operands[1])
                if each.op != "ExtInst" or "NonSemantic" not in self.by_id[each.operands[1]].operands[0]:
                    yield each

    def without_debug_information(self) -> list[Instruction]:
        return [each for each in self.instructions if not _DEBUG_INFORMATION.fullmatch(each.op)]

    def subgroup_places(self, entry: str) -> tuple[str, ...]:
        """Where an entry point does something that depends on the subgroup width. An unknown place is empty."""
        return tuple(
            dict.fromkeys(
                each.place
                for each in self.reached_from(entry)
                if each.op.startswith(("GroupNonUniform", "Subgroup"))
                or (each.op == "Load" and "Subgroup" in self.decorations(each.operands[1]).get("BuiltIn", ""))
            )
        )

    def variable_behind(self, instruction: Instruction) -> Instruction | None:
        """The variable that an instruction reads or writes, or points into."""
        while instruction.op != "Variable":
            stores = instruction.op in ("Store", "AtomicStore", "ImageWrite", "CopyMemory")
            pointer = instruction.operands[0 if stores else 1 :][:1]
            if not pointer or pointer[0] not in self.by_id or instruction.op == "Phi":
                return None
            instruction = self.by_id[pointer[0]]
        return instruction

    def workgroup_size(self, entry: str) -> tuple[int, ...]:
        """The size along each axis. One that `integer` cannot compute counts as 1."""
        for each in self.all("ConstantComposite") + self.all("SpecConstantComposite"):
            if self.decorations(each.id).get("BuiltIn") == "WorkgroupSize":
                return tuple(self.integer(axis) or 1 for axis in each.operands[1:])
        modes = (each.operands for each in self.all("ExecutionMode") + self.all("ExecutionModeId"))
        for function, mode, *axes in modes:
            if function == self.entry_points()[entry] and mode in ("LocalSize", "LocalSizeId"):
                return tuple(int(axis) if mode == "LocalSize" else self.integer(axis) or 1 for axis in axes)
        return 1, 1, 1
