"""Kernel cases with other inputs than their description gives: those that a run saved, or simpler ones."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xrun.compare.types import TYPES, Array, bits_of
from xrun.errors import Mistake
from xrun.jobs.sweeps import one_call
from xrun.record.folder import kept_file
from xrun.record.model import WHOLE_SUITE, CaseResult, SavedArray
from xrun.session import Session
from xrun.suites.kernels.inputs import HEADER, read_case, write_arguments
from xrun.suites.kernels.model import KernelCase
from xrun.suites.kernels.plan import KernelPlan


@dataclass(frozen=True)
class Call:
    """One case, with the bits of its inputs in memory order."""

    record: KernelCase
    header: bytes
    values: dict[str, Array]


def call_of(plan: KernelPlan, case: str) -> Call:
    """A sweep gives one of its calls."""
    header, values = read_case(plan.inputs_file, plan.record(case))
    return Call(one_call(plan.record(case)), HEADER.pack(*HEADER.unpack(header)[:-2], 0, 1), values)


def with_calls(session: Session, plan: KernelPlan, calls: Iterable[Call]) -> KernelPlan:
    """A plan that has only these cases."""
    path, records = Path(session.local.work, session.unique("inputs")), {}
    with path.open("wb") as file:
        for call in calls:
            offset = file.tell()
            file.write(call.header)
            write_arguments(file, ((each, call.values.get(each.name, b"")) for each in call.record.arguments))
            records[call.record.name] = replace(call.record, offset=offset, end=file.tell())
    return replace(plan, records=records, sweeps={}, inputs_file=path)


def without_expect(plan: KernelPlan) -> KernelPlan:
    return replace(plan, records={name: replace(record, expected={}) for name, record in plan.records.items()})


def with_saved_inputs(session: Session, plan: KernelPlan, folder: Path, cases: Sequence[CaseResult]) -> KernelPlan:
    wanted = {case.case: case for case in cases if case.case != WHOLE_SUITE}
    return with_calls(session, plan, (_saved_call(session, plan, folder, case) for case in wanted.values()))


def _load(folder: Path, saved: SavedArray) -> Array:
    try:
        array: Array = np.load(kept_file(folder, saved.file), allow_pickle=False)
    except (ValueError, EOFError, OSError) as error:
        raise Mistake(f"the run {folder} is damaged: {saved.file} cannot be read ({error})") from None
    return array


def _saved_call(session: Session, plan: KernelPlan, folder: Path, case: CaseResult) -> Call:
    changed = f"the description of {case.case} has changed since the run"
    if case.case not in plan.records and case.case not in plan.sweeps:
        raise Mistake(f"{changed}: it no longer yields that case. Run the matrix again.")
    call = call_of(plan, case.case)
    if case.case in plan.sweeps and not case.inputs:
        raise Mistake(f"{case.case} is a sweep, and the run has kept no single call of it. Use --exhaustive and -k.")
    if not case.inputs:  # only findings keep theirs; the seed gives the others
        return call
    if case.inputs.keys() != call.values.keys():
        raise Mistake(f"{changed}: it has other arguments. Run the matrix again.")
    values = {}
    for argument in call.record.arguments:
        if saved := case.inputs.get(argument.name):
            array = _load(folder, saved)
            if (saved.dtype, array.shape) != (argument.dtype, argument.shape):
                raise Mistake(f"{changed}: '{argument.name}' has another type or shape. Run the matrix again.")
            values[argument.name] = bits_of(array, argument.order).view(TYPES[argument.dtype].bits_type)
    if all(np.array_equal(values[name], call.values[name]) for name in values):
        return call
    # The description's `expect` belongs to other inputs. The run has kept it for the outputs that were wrong.
    expected = {
        output.name: session.spool.put(bits_of(_load(folder, output.reference)).tobytes())
        for output in case.outputs
        if output.against == "expect" and output.reference
    }
    return Call(replace(call.record, expected=expected), call.header, values)
