"""What glslang's HLSL front end is known to compile wrongly, without a message."""

from collections.abc import Iterator

from xrun.record.model import grouped
from xrun.suites.shaders.spirv import Module


def faults_in(module: Module, entry: str) -> Iterator[tuple[str, str]]:
    """The place and a description of each fault in an unoptimised module that glslang has made from HLSL."""
    reached = list(module.reached_from(entry))
    for each in reached:
        if "InclusiveScan" in each.operands and not each.op.endswith("BitCount"):
            yield each.place, "glslang makes WavePrefixSum and WavePrefixProduct include the lane's own value"
            break
    loads = [each for each in reached if each.op == "Load"]
    by_meaning = grouped(loads, lambda each: module.decorations(each.operands[1]).get("BuiltIn"))
    for name, function in (("SubgroupSize", "WaveGetLaneCount"), ("SubgroupLocalInvocationId", "WaveGetLaneIndex")):
        if len({each.operands[1] for each in by_meaning.get(name, ())}) > 1:
            yield (
                by_meaning[name][1].place,
                f"glslang declares a built-in again for each call of {function}, which gives garbage on some drivers",
            )
