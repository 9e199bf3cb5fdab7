"""The smallest failing case of a kernel, and then the simplest inputs with which it still fails in the same way."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from xrun.compare.types import TYPES, Array, ElementType, rounded
from xrun.experiments.inputs import Call, call_of, with_calls
from xrun.experiments.rerunner import Rerunner
from xrun.matrix.cells import Cell
from xrun.record.model import CaseResult, Status
from xrun.suites.kernels.model import Argument, KernelCase, Role
from xrun.suites.kernels.plan import KernelPlan

BUDGET = 120.0
_BATCH = 64
_BATCH_BYTES = 64 << 20
_MOST_SIMPLIFIED = 64
_CORNERS = {"signed-zero", "nan-bits", "flush-to-zero"}
"""Differences that zeroing inputs can bring about by itself."""

Values = dict[str, Array]


def size_of(record: KernelCase) -> int:
    return sum(argument.size for argument in record.arguments if argument.role is not Role.SCALAR)


def _patterns(result: CaseResult) -> set[str]:
    return {each.cause for each in result.suspected if each.basis == "values"} - {"unknown"}


def same_way(result: CaseResult, first: CaseResult) -> bool:
    def way(case: CaseResult) -> tuple[object, ...]:
        wrong = {(each.name, bool(each.nonfinite), bool(each.unwritten)) for each in case.outputs if each.problem}
        said = case.message if case.status is Status.FAILED else ""
        return case.status, case.signal, case.assertion, case.buffer, wrong, said

    before, now = _patterns(first), _patterns(result)
    return way(result) == way(first) and before <= now and not (now - before) & _CORNERS


@dataclass
class Shrinker:
    rerunner: Rerunner
    cell: Cell
    reference: Cell | None
    ran_out: bool = False

    def __post_init__(self) -> None:
        self._end = time.monotonic() + BUDGET

    def results(self, calls: Sequence[Call]) -> list[CaseResult | None]:
        """Each call against the reference cell. None where the reference itself fails: that input is not valid."""
        session, plan = self.rerunner.session, self.rerunner.plan
        assert isinstance(plan, KernelPlan)
        names = [f"{call.record.name}#{index}" for index, call in enumerate(calls)]
        named = (replace(call, record=replace(call.record, name=name)) for call, name in zip(calls, names, strict=True))
        rerunner = self.rerunner.with_plan(made := with_calls(session, plan, named), isolates=False)
        ours, *theirs = session.map(
            lambda cell: rerunner.afresh(cell, names), [self.cell, *filter(None, [self.reference])]
        )
        session.check()
        results = [
            rerunner.judged(ours[name], theirs[0][name] if theirs else None)
            if not theirs or theirs[0][name].ran
            else None
            for name in names
        ]
        made.inputs_file.unlink()
        return results

    def smallest(self, whole: KernelPlan, call: Call, first: CaseResult) -> Call:
        """`whole` has all the cases that the kernel's description yields."""
        smaller = [
            record
            for record in whole.records.values()
            if record.kernel == call.record.kernel and size_of(record) < size_of(call.record)
        ]
        smaller.sort(key=size_of)
        for start in range(0, len(smaller), _BATCH):
            calls = [call_of(whole, record.name) for record in smaller[start : start + _BATCH]]
            for each, result in zip(calls, self.results(calls), strict=True):
                if result and same_way(result, first):
                    return each
        return call

    def simplest(self, call: Call) -> Call | None:
        """None if it does not differ from the reference cell. `expect` cannot follow inputs that have changed."""
        call = replace(call, record=replace(call.record, expected={}))
        if not (first := self.results([call])[0]) or not first.status.is_finding:
            return None

        def still_fail(candidates: list[Values]) -> list[bool]:
            self.ran_out |= time.monotonic() > self._end
            if self.ran_out or not candidates:
                return [False] * len(candidates)
            results = self.results([replace(call, values=values) for values in candidates])
            return [result is not None and same_way(result, first) for result in results]

        values, width = call.values, max(2, min(_BATCH, _BATCH_BYTES // max(1, size_of(call.record))))
        arrays = [each for each in call.record.arguments if each.role in (Role.IN, Role.INOUT)]
        # Whole numbers that stand alone are sizes and strides, which must go on fitting the buffers.
        factors = [
            each for each in call.record.arguments if each.role is Role.SCALAR and not TYPES[each.dtype].is_integer
        ]
        for _ in range(3):  # zeros in one array can make those in another possible
            before = values
            for argument in arrays:
                values = _zeroed(values, argument.name, still_fail, width)
            if values is before:
                break
        for argument in (*factors, *arrays):
            values = _simplified(values, argument, still_fail)
        return replace(call, values=values)


def _with(values: Values, name: str, places: Array | int, bits: int) -> Values:
    changed = values[name].copy()
    changed[places] = bits
    return values | {name: changed}


def _zeroed(values: Values, name: str, still_fail: Callable[[list[Values]], list[bool]], width: int) -> Values:
    """Delta debugging, with a batch of candidates in each start of the program."""
    pieces = 1
    while (live := np.flatnonzero(values[name])).size and pieces <= 16 * width:
        parts = np.array_split(live, pieces := min(pieces, live.size))
        alone = [np.setdiff1d(live, part, assume_unique=True) for part in parts] if 1 < pieces <= width else []
        kept = still_fail([_with(values, name, rest, 0) for rest in alone])
        if any(kept):
            values, pieces = _with(values, name, alone[kept.index(True)], 0), 2
            continue
        before = values
        for start in range(0, pieces, width):
            batch = parts[start : start + width]
            fails = still_fail([_with(values, name, part, 0) for part in batch])
            spare = [part for part, fail in zip(batch, fails, strict=True) if fail]
            # Each can go by itself. Take as many of them together as still fail.
            together = [_with(values, name, np.concatenate(spare[:count]), 0) for count in range(len(spare), 0, -1)]
            values = next((each for each, fail in zip(together, still_fail(together), strict=True) if fail), values)
        if values is before and pieces == live.size:
            break
        pieces = pieces if values is not before else pieces * 4
    return values


def _simpler(kind: ElementType, bits: int) -> Iterator[int]:
    """Plainest first."""
    if kind.is_integer:
        top = 1 << max(bits.bit_length() - 1, 0)
        yield from (1, *([256**kind.unit - 1] if kind.family == "signed" else []), top)
        return
    part = TYPES[f"float{8 * kind.unit}"] if kind.parts == 2 else kind
    yield from (int(rounded(number, part)[0]) for number in (1.0, -1.0))
    yield from (bits >> drop << drop for kept in (0, 1, 2, 4, 8, 16, 32) if (drop := kind.mantissa - kept) > 0)


def _simplified(values: Values, argument: Argument, still_fail: Callable[[list[Values]], list[bool]]) -> Values:
    name, kind = argument.name, TYPES[argument.dtype]
    live = np.flatnonzero(values[name])
    if live.size > 1 and still_fail([ones := _with(values, name, live, next(_simpler(kind, 1)))])[0]:
        return ones
    for place in live[:_MOST_SIMPLIFIED].tolist():
        options = list(dict.fromkeys([*_simpler(kind, own := int(values[name][place])), own]))
        candidates = [_with(values, name, place, bits) for bits in options[: options.index(own)]]
        values = next((each for each, fail in zip(candidates, still_fail(candidates), strict=True) if fail), values)
    return values


def non_zero_elements(call: Call) -> int:
    arrays = (each for each in call.record.arguments if each.role in (Role.IN, Role.INOUT))
    return sum(int(call.values[a.name].reshape(-1, TYPES[a.dtype].parts).any(axis=1).sum()) for a in arrays)


def describe_inputs(call: Call) -> list[str]:
    lines = []
    for argument in (each for each in call.record.arguments if each.name in call.values):
        kind = TYPES[argument.dtype]
        elements = call.values[argument.name].reshape(-1, kind.parts)
        if argument.role is Role.SCALAR:
            lines.append(f"{argument.name} = {kind.show(elements[0])[0]}")
            continue
        live = np.flatnonzero(elements.any(axis=1))
        shown = [
            f"{[int(n) for n in np.unravel_index(at, argument.shape, 'F' if argument.order == 'F' else 'C')]} = "
            + "{} (0x{})".format(*kind.show(elements[at]))
            for at in live[:8]
        ]
        more = f", and {live.size - 8:,} more" if live.size > 8 else ""
        contents = (
            "all zero" if not live.size else "zero but for " * (live.size < len(elements)) + ", ".join(shown) + more
        )
        lines.append(f"{argument.name}: {argument.dtype}{list(argument.shape)}, {contents}")
    return lines
