"""One call of an array case with its inputs in memory, so that they can be replaced by saved or simpler ones."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from xrun.compare.types import TYPES, Array, bits_of
from xrun.errors import Mistake
from xrun.record.folder import kept_file
from xrun.record.model import CaseResult, SavedArray
from xrun.spool import Spool
from xrun.suites.arrays.model import Argument, ArrayCase, Role


@dataclass(frozen=True)
class Call:
    """One case, with the bits of its inputs in memory order."""

    record: ArrayCase
    header: bytes
    values: dict[str, Array]

    @property
    def arrays(self) -> list[Argument]:
        return [each for each in self.record.arguments if each.role in (Role.IN, Role.INOUT)]

    @property
    def non_zero_elements(self) -> int:
        return sum(int(self.values[a.name].reshape(-1, TYPES[a.dtype].parts).any(axis=1).sum()) for a in self.arrays)


def _load(folder: Path, saved: SavedArray) -> Array:
    try:
        array: Array = np.load(kept_file(folder, saved.file), allow_pickle=False)
    except (ValueError, EOFError, OSError) as error:
        raise Mistake(f"the run {folder} is damaged: {saved.file} cannot be read ({error})") from None
    return array


def changed_since_the_run(case: CaseResult, how: str) -> Mistake:
    return Mistake(f"the description of {case.case} has changed since the run: {how}. Run the matrix again.")


def with_saved_values(call: Call, spool: Spool, folder: Path, case: CaseResult) -> Call:
    """Return the call with the inputs that the run in `folder` saved for `case`."""
    # A run saves inputs only for findings. Those of other cases are made again from the seed.
    if not case.inputs:
        return call
    if case.inputs.keys() != call.values.keys():
        raise changed_since_the_run(case, "it has other arguments")
    values = {}
    for argument in call.record.arguments:
        if saved := case.inputs.get(argument.name):
            array = _load(folder, saved)
            if (saved.dtype, array.shape) != (argument.dtype, argument.shape):
                raise changed_since_the_run(case, f"'{argument.name}' has another type or shape")
            values[argument.name] = bits_of(array, argument.order).view(TYPES[argument.dtype].bits_type)
    if all(np.array_equal(values[name], call.values[name]) for name in values):
        return call
    # The inputs differ from those that the description makes now, so its `expect` does not apply. The run saved the
    # expected values of the outputs that were wrong, and those are used instead.
    expected = {
        output.name: spool.put(bits_of(_load(folder, output.reference)).tobytes())
        for output in case.outputs
        if output.against == "expect" and output.reference
    }
    return Call(replace(call.record, expected=expected), call.header, values)


def describe(call: Call) -> list[str]:
    lines = []
    for argument in (each for each in call.record.arguments if each.name in call.values):
        kind = TYPES[argument.dtype]
        elements = call.values[argument.name].reshape(-1, kind.parts)
        if argument.role is Role.SCALAR:
            lines.append(f"{argument.name} = {kind.show(elements[0])[0]}")
            continue
        non_zero = np.flatnonzero(elements.any(axis=1))
        shown = [
            f"{[int(n) for n in np.unravel_index(at, argument.shape, 'F' if argument.order == 'F' else 'C')]} = "
            + "{} (0x{})".format(*kind.show(elements[at]))
            for at in non_zero[:8]
        ]
        more = f", and {non_zero.size - 8:,} more" if non_zero.size > 8 else ""
        zeros = "zero but for " if non_zero.size < len(elements) else ""
        contents = zeros + ", ".join(shown) + more if non_zero.size else "all zero"
        lines.append(f"{argument.name}: {argument.dtype}{list(argument.shape)}, {contents}")
    return lines
