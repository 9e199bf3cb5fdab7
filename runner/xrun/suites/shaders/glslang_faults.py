"""What glslang's HLSL front end is known to compile wrongly without a message."""

from collections.abc import Callable, Iterator

from xrun.suites.shaders.spirv import Instruction, Module
from xrun.suites.shaders.types import Number, kinds_of_numbers, type_of


def _includes_own_lane(module: Module, each: Instruction) -> bool:
    return "InclusiveScan" in each.operands and not each.op.endswith("BitCount")


def _reads_second_copy(built_in: str) -> Callable[[Module, Instruction], bool]:
    def reads(module: Module, each: Instruction) -> bool:
        if each.op != "Load" or module.decorations(each.operands[1]).get("BuiltIn") != built_in:
            return False
        copies = (each.id for each in module.all("Variable") if module.decorations(each.id).get("BuiltIn") == built_in)
        return each.operands[1] != next(copies)

    return reads


def _selects_wave_result(module: Module, each: Instruction) -> bool:
    choices = each.operands[2:] if each.op == "Select" else ()
    return any(module.by_id[choice].op.startswith("GroupNonUniform") for choice in choices)


def _narrows_doubles(module: Module, each: Instruction) -> bool:
    """Whether it widens the result of an intrinsic whose argument was narrowed from a double."""

    def is_double(value: Instruction) -> bool:
        return kinds_of_numbers(type_of(module, value.operands[0])) == {Number("float", 8)}

    if each.op != "FConvert" or not is_double(each) or (call := module.by_id[each.operands[1]]).op != "ExtInst":
        return False
    arguments = (module.by_id[argument] for argument in call.operands[3:])
    return any(argument.op == "FConvert" and is_double(module.by_id[argument.operands[1]]) for argument in arguments)


def _takes_unsigned_as_signed(module: Module, each: Instruction) -> bool:
    """For `sign` it casts the argument first, which cannot be told from a cast in the source."""
    if each.op != "ExtInst" or each.operands[2] not in ("SAbs", "SSign"):
        return False
    argument = module.by_id[each.operands[3]]
    if each.operands[2] == "SSign" and argument.op == "Bitcast":
        argument = module.by_id[argument.operands[1]]
    return any(kind.family == "unsigned" for kind in kinds_of_numbers(type_of(module, argument.operands[0])))


_COPIED = "declares a built-in again for each block that calls {}, and some drivers fill only one of them"
_FAULTS = (
    (_includes_own_lane, "makes WavePrefixSum and WavePrefixProduct include the lane's own value"),
    (_reads_second_copy("SubgroupSize"), _COPIED.format("WaveGetLaneCount")),
    (_reads_second_copy("SubgroupLocalInvocationId"), _COPIED.format("WaveGetLaneIndex")),
    (
        _selects_wave_result,
        "runs a wave intrinsic inside ?: on all lanes, where HLSL 2021 runs it on those that choose it",
    ),
    (_narrows_doubles, "computes intrinsics such as min, max and clamp in float, even for doubles"),
    (_takes_unsigned_as_signed, "treats an unsigned argument of abs or sign as signed"),
)


def faults_in(module: Module, entry: str) -> Iterator[tuple[str, str]]:
    """The first place and a description of each fault in an unoptimised module."""
    reached = list(module.reached_from(entry))
    for shows_in, fault in _FAULTS:
        if found := next((each for each in reached if shows_in(module, each)), None):
            yield found.place, f"glslang {fault}"
