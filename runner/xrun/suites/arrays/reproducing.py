"""The part of a script for `xrun repro` that all executors share: the inputs, and the harness that reads them."""

from functools import partial

from xrun.compare.types import TYPES
from xrun.record.model import Element, OutputResult
from xrun.suites.arrays.batch import HARNESS
from xrun.suites.arrays.model import ArrayCase
from xrun.suites.arrays.plan import ArrayPlan
from xrun.suites.script import ReproScript, flat_index


def run_with_harness(script: ReproScript, plan: ArrayPlan, prefix: str) -> None:
    """Add the case's files, and the command that runs it with ../program. `prefix` is shell code to put in front."""
    case = script.case
    script.files |= {
        HARNESS.name: HARNESS,
        "inputs.bin": plan.with_calls(script.context.session, [plan.call(case)]).inputs_file,
        **{f"inputs/{name.replace('/', '_')}.npy": npy for name, (_, npy) in plan.inputs(case).items()},
    }
    script.run = f"XRUN_TEXT=1 {prefix} ../program ../../inputs.bin {'0' * 16} 0 0+1"
    script.print_bits = partial(_print_bits, plan.records[case])


def _print_bits(record: ArrayCase, output: OutputResult, element: Element) -> str:
    """The harness prints `output ARGUMENT INDEX BITS`, in memory order, with a complex number's parts in turn."""
    number, argument = next((at, each) for at, each in enumerate(record.arguments) if each.name == output.name)
    parts, step = TYPES[output.dtype].parts, -1 if argument.order == "F" else 1
    place = flat_index(element.index[::step], argument.shape[::step])
    places = "|".join(str(place * parts + part) for part in range(parts))
    return f'awk \'/^output {number} ({places}) / {{ printf "%s%s", gap, $4; gap = " " }}\' "$WORK/stdout"'
