"""Sweeps over every bit pattern of an input. Only blocks whose digests differ from the reference's are fetched."""

import math
import threading
import time
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from xrun.cache import key
from xrun.clues.values import from_values
from xrun.compare.arrays import WORST_KEPT, compare_arrays, same_bits
from xrun.compare.symptoms import joined_symptoms
from xrun.compare.types import TYPES, Array, to_npy
from xrun.compare.verdict import settle
from xrun.matrix.cells import suite_in
from xrun.record.known import covers
from xrun.record.model import CaseResult, OutputResult, RaisedWarning, SavedArray, Status
from xrun.suites.arrays.model import Argument, ArrayCase, Role, Span, SweepJob, SweepObservation, one_call, poisons
from xrun.suites.base import Job
from xrun.suites.plan import Plan
from xrun.tolerance import Tolerance
from xrun.warning_kinds import WarningKind

if TYPE_CHECKING:
    from xrun.jobs.coordinator import Coordinator

_BLOCKS_PER_JOB = 256
_FETCHED_BYTES = 16 << 20
_FAILING_BLOCKS = 32
"""Once this many blocks have failed in a cell, the rest of its sweep is skipped, unless a `known` entry may apply."""


@dataclass
class _Tally:
    """The results so far of the sweep in one cell."""

    job: Job
    result: CaseResult
    outputs: dict[str, OutputResult] = field(default_factory=dict)
    digests: dict[int, int | bytes] = field(default_factory=dict)
    failure: CaseResult | None = None
    failing_blocks: int = 0
    first_failure: float = math.inf
    equal: bool = True
    cut_short: bool = False
    symptoms: dict[tuple[int, str], str] = field(default_factory=dict)
    """For each block and output that differs."""
    exceeded_limits: set[str] = field(default_factory=set)
    """The tolerances of `known` entries that the results have exceeded, each as its `repr`."""
    lock: threading.Lock = field(default_factory=threading.Lock)


class Sweeper:
    """Runs one sweep in several cells, span by span, and judges it as it goes."""

    def __init__(self, coordinator: "Coordinator", plan: Plan, record: ArrayCase) -> None:
        assert record.sweep
        self._session, self._execute = coordinator.session, coordinator.execute
        self._judge, self._width = coordinator.judge, coordinator.width
        self._plan, self._record, self._case, self._sweep = plan, record, record.name, record.sweep
        self._swept = next(argument for argument in record.arguments if argument.name == self._sweep.over)
        self._reference: Job | None = None

    def run(self, jobs: list[Job], references: list[Job]) -> list[CaseResult]:
        sweep, tallies = self._sweep, [_Tally(job, job.result(self._case, Status.ERROR)) for job in jobs]
        first = Span(sweep.start, sweep.per_round, fetch=False)
        self._reference = next((job for job in references if self._run_span(job, first).ran), None)
        blocks = math.ceil((sweep.stop - sweep.start) / sweep.block)
        step = sweep.block * max(1, min(_BLOCKS_PER_JOB, blocks // (4 * self._width)))
        starts = range(sweep.start, sweep.stop, step)
        spans = [Span(start, min(step, sweep.stop - start), fetch=False) for start in starts]
        work = [(span, tally) for span in spans for tally in tallies]
        task, counter, began = f"sweeping {self._case}", iter(range(1, len(work) + 1)), time.monotonic()

        def one(item: tuple[Span, _Tally]) -> None:
            self._advance(*item)
            share = next(counter) / len(work)
            left = round((time.monotonic() - began) * (1 - share) / share)
            self._session.listener.doing(task, f"{int(100 * share)}%, about {left // 60}:{left % 60:02} left")

        with self._session.listener.task(task, f"{sweep.stop - sweep.start:,} patterns in {len(jobs)} cells"):
            self._session.map(one, work, self._width + 1)
        return [self._concluded(tally, references) for tally in tallies]

    def _run_span(self, job: Job, span: Span) -> SweepObservation:
        span, only = replace(span, poison=int(self._reference is job)), frozenset([self._case])
        asked = SweepJob(cell=job.cell, plan=job.plan, as_reference=job.as_reference, only=only, span=span)
        seen = self._execute(asked).observations[self._case]
        return seen if isinstance(seen, SweepObservation) else SweepObservation(seen.result)

    def _reference_digests(self, span: Span) -> SweepObservation:
        """Run a span in the reference cell, only once for all the cells that are compared with it."""
        assert self._reference
        return self._session.once_for(span, self._run_span, self._reference, span)

    def _advance(self, span: Span, tally: _Tally) -> None:
        """Run a span in one cell. Then fetch and compare the blocks whose digests differ from the reference cell's."""
        if tally.failure or tally.cut_short:
            return
        reference = self._reference
        is_reference = reference is not None and reference.name == tally.job.name
        ours = self._reference_digests(span) if is_reference else self._run_span(tally.job, span)
        if not self._check_ran(tally, ours, span):
            return
        tally.digests.update(ours.blocks)
        if reference is None or is_reference:
            return
        theirs = self._reference_digests(span)
        if not self._check_ran(tally, theirs, span, by_reference=True):
            return
        differing = [start for start, digest in theirs.blocks if tally.digests[start] != digest]
        block_size = sum(output.size for output in self._record.outputs) * self._sweep.block // self._sweep.per_round
        while differing and not tally.cut_short and not tally.failure:
            # Neighbouring blocks are fetched together.
            count, most = 1, min(len(differing), _FETCHED_BYTES // block_size)
            while count < most and differing[count] == differing[0] + count * self._sweep.block:
                count += 1
            piece = Span(differing[0], min(count * self._sweep.block, self._sweep.stop - differing[0]), fetch=True)
            differing = differing[count:]
            got, wanted = self._run_span(tally.job, piece), self._run_span(reference, piece)
            if self._check_ran(tally, got, piece) and self._check_ran(tally, wanted, piece, by_reference=True):
                for (start, a), (_, b) in zip(got.blocks, wanted.blocks, strict=True):
                    assert isinstance(a, bytes) and isinstance(b, bytes)
                    self._compare(tally, start, a, b)

    def _check_ran(self, tally: _Tally, seen: SweepObservation, span: Span, *, by_reference: bool = False) -> bool:
        """Return whether a span ran to its end. If not, and this is the cell's first failure, record it."""
        if not seen.ran and not tally.failure:
            failure = tally.failure = replace(seen.result, cell=tally.result.cell)
            if by_reference:
                message = f"no reference: {seen.result.cell} gave no output ({failure.message})"
                tally.failure = replace(tally.result, message=message)
            elif failure.status in (Status.CRASHED, Status.FAILED, Status.TIMEOUT):
                first, count = span.first + len(seen.blocks) * self._sweep.block, self._sweep.block
                if seen.stopped_at is not None:
                    first, count = seen.stopped_at, math.prod(self._swept.shape)
                    failure.inputs = self._saved_call(first)
                last = min(first + count, self._sweep.stop) - 1
                failure.message += f", among the patterns {first:#x} to {last:#x}" if count > 1 else f", at {first:#x}"
        return seen.ran

    def _saved_call(self, first: int) -> dict[str, SavedArray]:
        """Save the inputs of the call that begins with this bit pattern, as if it had been an ordinary case."""
        swept, kind = self._swept, TYPES[self._swept.dtype]
        values = np.arange(first, first + math.prod(swept.shape)).astype(kind.bits_type)
        own = {swept.name: (swept.dtype, to_npy(values, kind, swept.shape, swept.order))}
        return {name: self._judge.save(*saved) for name, saved in (self._plan.stated.inputs(self._case) | own).items()}

    def _columns(self, data: bytes) -> list[Array]:
        """Split a block's data into the bits of each output.

        The harness sends all the outputs of one round at a time.
        """
        rounds = np.frombuffer(data, np.uint8).reshape(-1, sum(output.size for output in self._record.outputs))
        ends = np.cumsum([output.size for output in self._record.outputs])
        return [
            np.ascontiguousarray(rounds[:, end - output.size : end]).reshape(-1).view(TYPES[output.dtype].bits_type)
            for output, end in zip(self._record.outputs, ends, strict=True)
        ]

    def _tolerance(self, tally: _Tally, output: Argument) -> Tolerance:
        """Return an output's tolerance without `cosine`, which needs the whole output at once.

        So if a suite's tolerance has only `cosine`, its sweeps must match exactly.
        """
        suite = suite_in(tally.job.cell, self._plan.suite)
        return replace(self._plan.tolerance(suite, self._case, output.name), cosine=None)

    def _compare(self, tally: _Tally, start: int, got: bytes, wanted: bytes) -> None:
        limits = [entry.tolerance for entry in self._judge.known if entry.tolerance and covers(entry, tally.result)]
        failed = False
        for output, ours, theirs in zip(self._record.outputs, self._columns(got), self._columns(wanted), strict=True):
            kind = TYPES[output.dtype]
            shape, tolerance = (ours.size // kind.parts,), self._tolerance(tally, output)
            flags = ((ours == poisons(kind)[0]) & (theirs == poisons(kind)[1])).reshape(-1, kind.parts).any(axis=1)
            unwritten = flags if output.role is Role.OUT and flags.any() else None
            comparison = compare_arrays(kind, shape, ours, theirs, tolerance, unwritten)
            part = comparison.result
            exceeded = [
                repr(limit)
                for limit in limits
                if part.problem
                and compare_arrays(kind, shape, ours, theirs, Tolerance(**limit), unwritten).result.problem
            ]
            per_round = output.size // kind.size
            with tally.lock:
                tally.equal = False
                tally.exceeded_limits.update(exceeded)
                tally.symptoms |= {(start, output.name): part.symptom} if part.problem else {}
                if part.problem and start < tally.first_failure:
                    tally.first_failure = start
                    tally.result.suspected = from_values(kind, ours, theirs, comparison, dict)
                    self._keep_call(tally, output, start, part.worst[0].index[0], ours, theirs, part)
                for place in (*(element.index for element in part.worst), *part.where.values()):
                    place[0] = start + place[0] * self._sweep.per_round // per_round
                _merge(tally.outputs.setdefault(output.name, same_bits(kind, (0,), tolerance)), part)
            failed |= bool(part.problem)
        tally.failing_blocks += failed
        may_be_known = len(tally.exceeded_limits) != len(set(map(repr, limits)))
        tally.cut_short = tally.failing_blocks >= _FAILING_BLOCKS and not may_be_known

    def _keep_call(
        self, tally: _Tally, output: Argument, start: int, element: int, ours: Array, theirs: Array, part: OutputResult
    ) -> None:
        """Save the inputs and outputs of the single call that produced this element, so that it can be reproduced."""
        kind = TYPES[output.dtype]
        shape = next(each.shape for each in one_call(self._record).outputs if each.name == output.name)
        call, length = element // math.prod(shape), math.prod(shape) * kind.parts
        tally.result.inputs = self._saved_call(start + call * math.prod(self._swept.shape))
        for earlier in tally.outputs.values():
            earlier.got = earlier.reference = None
        part.got, part.reference = (
            self._judge.save(kind.name, to_npy(bits[call * length : (call + 1) * length], kind, shape))
            for bits in (ours, theirs)
        )

    def _concluded(self, tally: _Tally, references: list[Job]) -> CaseResult:
        result, sweep, reference = tally.result, self._sweep, self._reference
        count = sweep.stop - sweep.start
        swept = TYPES[self._swept.dtype]
        for output in self._record.outputs:
            kind, tolerance = TYPES[output.dtype], self._tolerance(tally, output)
            whole = tally.outputs.get(output.name) or same_bits(kind, (0,), tolerance)
            whole.name, whole.size = output.name, output.size // kind.size * count // sweep.per_round
            whole.shape, whole.digest = [whole.size], key(sorted(tally.digests.items()), output.name)
            whole.against = reference.cell.name if reference and reference.name != tally.job.name else ""
            whole.cosine = whole.cosine if tally.equal else None
            settle(whole, tolerance, beside_zero=True)
            whole.would_pass = [] if tally.cut_short else whole.would_pass
            # If it was cut short, it is a matter of chance which blocks after the first failing one were compared.
            failing = sorted(item for item in tally.symptoms.items() if item[0][1] == output.name)
            whole.symptom = joined_symptoms(failing[:1] if tally.cut_short else failing).text() if failing else ""
            result.outputs.append(whole)
        values = f"all {count:,} {swept.name} values" + ("" if count == 256**swept.size else f" from {sweep.start:#x}")
        if bad := next((output for output in result.outputs if output.problem), None):
            worst = bad.worst[0]
            value, digits = swept.show(np.array(worst.index, swept.bits_type))
            result.status = Status.DIFFERS
            example = f"{sweep.over} = 0x{digits} ({value}) gives {worst.got} for {worst.reference}"
            result.message = f"{bad.name}: {'at least ' if tally.cut_short else ''}{bad.problem}; {example}"
            result.message += f"; and {tally.failure.message}" if tally.failure else ""
            if tally.cut_short:
                message = f"the sweep stopped after {_FAILING_BLOCKS} blocks that differ, so the rest was not compared"
                remedy = "A `known` entry with a `tolerance` lets it go on."
                result.raised.append(RaisedWarning(kind=WarningKind.NOTHING_COMPARED, message=message, remedy=remedy))
        elif tally.failure:
            result = tally.failure
        elif reference is None:
            result.message = "no reference: no native cell gave output for this sweep"
        elif reference.name == tally.job.name:
            result.status = Status.REFERENCE
        else:
            result.status = Status.IDENTICAL if tally.equal else Status.CLOSE
            agreement = "the same bits as" if tally.equal else "results within tolerance of"
            result.message = f"{values} give {agreement} {reference.cell.name}"
        if reference and reference is not references[0]:
            result.notes.append(
                f"{reference.cell.name} stands in as the reference, since {references[0].cell.name} gave no output"
            )
        if result.status is Status.DIFFERS:
            self._judge.excuse(result, lambda limit: repr(limit.to_json()) not in tally.exceeded_limits)
        if result.known and tally.failure:  # an accepted difference must not hide a crash further on
            result = tally.failure
        if result is tally.failure and result.status.is_finding:
            self._judge.excuse(result, lambda _: False)
        return result


def _merge(whole: OutputResult, part: OutputResult) -> None:
    whole.mismatched += part.mismatched
    whole.nonfinite += part.nonfinite
    whole.unwritten += part.unwritten
    for name in ("max_abs", "max_rel", "max_ulp", "used"):
        if (getattr(part, name) or 0) > (getattr(whole, name) or 0):
            setattr(whole, name, getattr(part, name))
            whole.where |= {name: part.where[name]} if name in part.where else {}
    whole.worst = sorted(
        whole.worst + part.worst, key=lambda each: (-(math.inf if each.ulp is None else each.ulp), each.index)
    )[:WORST_KEPT]
    if part.got:
        whole.got, whole.reference = part.got, part.reference
