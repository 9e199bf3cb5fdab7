"""Decides the status of each case, by comparing each of its outputs with the reference."""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from xrun.clues.positions import from_positions
from xrun.clues.values import from_printed, from_values
from xrun.compare.arrays import compare_arrays, same_bits
from xrun.compare.symptoms import symptom
from xrun.compare.text import compare_text, same_text
from xrun.compare.types import TYPES, to_npy
from xrun.compare.weakness import Weakness, weakness_of_array, weakness_of_text
from xrun.errors import Cancelled
from xrun.globs import EXACTLY
from xrun.jobs.asserted import NO_REFERENCE, comparable
from xrun.jobs.value_warnings import WeakOutputs, warn_of_values
from xrun.matrix.cells import suite_in
from xrun.matrix.model import Suite
from xrun.record.folder import keep
from xrun.record.known import covers
from xrun.record.model import CaseResult, KnownResult, OutputResult, SavedArray, Status, Suspicion
from xrun.spool import Spool
from xrun.suites.base import Job, Observation, Output
from xrun.suites.exits import failure_only_here, failure_only_there
from xrun.suites.plan import Plan
from xrun.tolerance import EXACT, Tolerance
from xrun.warning_kinds import WarningKind

Candidates = Callable[[str], Iterator[tuple[str, Observation | None]]]
"""Given a case, yields the name and the observation of the reference cell, and then those of each stand-in."""
WITHOUT_REFERENCE = "no reference: "
"""The start of the message of a case that ran well, and has nothing to be compared with."""
_Inputs = Callable[[], dict[str, tuple[str, bytes]]]


@dataclass(frozen=True, slots=True)
class Pair:
    """An output and the reference output that it is compared with. Either may be missing."""

    got: Output | None
    reference: Output | None = None
    against: str = ""
    """Where the reference comes from: a cell's name or `expect`. It is empty if there is nothing to compare with."""

    @property
    def name(self) -> str:
        output = self.got or self.reference
        return output.name if output else ""


@dataclass(frozen=True, slots=True)
class _Judged:
    result: OutputResult
    suspected: tuple[Suspicion, ...] = ()
    weakness: Weakness | None = None


def is_usable(observation: Observation) -> bool:
    """Whether a case ran to its end and wrote all its outputs in full, so that it can serve as a reference."""
    return observation.ran and not any(output.unwritten or output.damage for output in observation.outputs)


class Judge:
    def __init__(
        self,
        spool: Spool,
        folder: Path | None = None,
        known: tuple[KnownResult, ...] = (),
        check_stop: Callable[[], None] = lambda: None,
    ) -> None:
        """The data of findings is saved in `folder`. `check_stop` raises `Cancelled` after an interruption."""
        self._check_stop = check_stop
        self._spool, self.folder, self.known = spool, folder, known
        self._judged: dict[tuple[object, ...], _Judged] = {}
        self._reading_text = threading.Lock()
        """Text is compared by one thread at a time. More would be no faster, and each would hold two whole outputs."""

    def without_records(self) -> "Judge":
        """A judge that saves no data and applies no `known` entry, for results that are not the final ones."""
        return Judge(self._spool, check_stop=self._check_stop)

    def judge(self, job: Job, observations: list[Observation], candidates: Candidates) -> list[CaseResult]:
        """Fill in the status, the comparisons and the warnings of each observation's result, and return the results."""
        suite = suite_in(job.cell, job.plan.suite)
        weak: WeakOutputs = {}
        for observation in observations:
            result, pairs, exit_differs = observation.result, [], False
            try:
                if observation.ran:
                    pairs = self._decide(job.plan, suite, observation, candidates, weak)
                    exit_differs = _compare_exits(observation, candidates)
                elif any(output.asserted for output in observation.outputs):
                    self._show_differences(job.plan, suite, observation, candidates)
                if result.status.is_finding:
                    self._keep_data(job.plan, observation)
                    has_failed_check = bool(observation.failed_check) or exit_differs
                    self.excuse(result, partial(self._is_within, suite, pairs), has_failed_check)
            except Cancelled as interruption:
                result.status, result.message = Status.ERROR, str(interruption)
        warn_of_values(job, observations, weak)
        return [observation.result for observation in observations]

    def _pairs(self, plan: Plan, observation: Observation, candidates: Candidates) -> list[Pair] | None:
        """Pair each output with its reference, which is `expect` or else the output of the first usable candidate.

        Return None if the case needs a reference cell and no candidate gave output.
        """
        result, pairs = observation.result, []
        rest: dict[str, Output] = {}
        for output in observation.outputs:
            if (expected := plan.stated.expected(result.case, output.name)) is not None:
                pairs.append(Pair(output, Output(output.name, output.dtype, output.shape, expected), "expect"))
            else:
                rest[output.name] = output
        if pairs and not rest:
            return pairs
        first = ""
        for cell, theirs in candidates(result.case):
            first = first or cell
            if theirs is not None and is_usable(theirs):
                if cell != first and (rest or theirs.outputs):
                    result.notes.append(f"{cell} stands in as the reference, since {first} gave no output")
                if cell == result.cell:
                    return self._kept(observation, pairs + [Pair(output) for output in rest.values()])
                others = {
                    each.name: each for each in theirs.outputs if plan.stated.expected(result.case, each.name) is None
                }
                pairs += [Pair(rest.get(name), others.get(name), cell) for name in others | rest]
                return self._kept(observation, pairs)
        if any(output.asserted for output in rest.values()):
            result.left_out |= dict.fromkeys(rest if observation.ran else (), NO_REFERENCE)
            return pairs
        if rest and is_usable(observation):
            return None
        return pairs + [Pair(output) for output in rest.values()]

    def _kept(self, observation: Observation, pairs: list[Pair]) -> list[Pair]:
        """Leave out the values of assertions that have nothing steady to be compared with."""
        kept = []
        for pair in pairs:
            if not any(each and each.asserted for each in (pair.got, pair.reference)):
                kept.append(pair)
            elif found := comparable(
                self._spool,
                observation.result,
                pair.got,
                pair.reference,
                is_reference=not pair.against,
                ran=observation.ran,
            ):
                kept.append(Pair(*found, pair.against))
        return kept

    def _show_differences(self, plan: Plan, suite: Suite, observation: Observation, candidates: Candidates) -> None:
        """For a test that has failed, compare what it had produced until then. That does not change its status."""
        result = observation.result
        for pair in self._pairs(plan, observation, candidates) or ():
            judged = self._compare_once(plan, suite, result.case, pair)
            result.outputs.append(replace(judged.result, would_pass=[]))
            result.suspected += judged.suspected
        if problems := [each for each in result.outputs if each.problem]:
            listed = "; ".join(f"{each.name}: {each.problem}" for each in problems[:3])
            result.notes.append(f"against {problems[0].against}, {listed}")

    def _decide(
        self, plan: Plan, suite: Suite, observation: Observation, candidates: Candidates, weak: WeakOutputs
    ) -> list[Pair]:
        """Compare the outputs of a case that ran, and set its status. Return the pairs that were compared."""
        result = observation.result
        pairs = self._pairs(plan, observation, candidates)
        problems, compared, equal = [], False, True
        for pair in pairs if pairs is not None else [Pair(output) for output in observation.outputs]:
            judged = self._compare_once(plan, suite, result.case, pair)
            result.outputs.append(judged.result)
            result.suspected += judged.suspected
            if judged.weakness:
                weak[result.case, pair.name] = judged.weakness
            if judged.result.problem:
                problems.append(f"{pair.name}: {judged.result.problem}")
            compared |= bool(pair.against)
            equal &= not pair.got or not pair.reference or pair.got.digest == pair.reference.digest
        if problems:
            result.status, result.message = Status.DIFFERS, "; ".join(problems[:3])
        elif pairs is None:
            result.status = Status.ERROR
            result.message = f"{WITHOUT_REFERENCE}no native cell gave output for this case, and it has no `expect`"
        elif pairs and not compared:
            result.status = Status.REFERENCE
        else:
            result.status = Status.IDENTICAL if equal else Status.CLOSE
        if result.check:
            result.numbers = result.status.value
        if observation.failed_check:
            _add_failed_check(result, observation.failed_check)
        return pairs or []

    def _compare_once(self, plan: Plan, suite: Suite, case: str, pair: Pair) -> _Judged:
        """Compare a pair and cache the result, so that cells which produce the same bits share one comparison."""
        tolerance = plan.tolerance(suite, case, pair.name)
        if pair.got and pair.got.asserted and not suite.tolerance:
            tolerance = pair.got.asserted.tolerance
        bounds = id(tolerance) if isinstance(tolerance.atol, np.ndarray) else tolerance.atol
        name = (plan.name, case, pair, tolerance.ulp, bounds, tolerance.rtol, tolerance.cosine, tolerance.nan_bits)
        with self._reading_text if pair.got and pair.got.dtype == "text" else nullcontext():
            if (judged := self._judged.get(name)) is None:
                judged = self._judged[name] = self._compare(suite, pair, tolerance, lambda: plan.stated.inputs(case))
        return judged

    def _compare(self, suite: Suite, pair: Pair, tolerance: Tolerance, inputs: _Inputs | None) -> _Judged:
        """Compare a pair. If `inputs` is None, the caller only wants the verdict, and the outputs are not saved."""
        got, reference = pair.got, pair.reference
        output = got or reference  # after the first branch below, this is always `got`
        assert output
        if problem := _why_incomparable(pair):
            judged = _Judged(OutputResult(name="", dtype=output.dtype, shape=list(output.shape), problem=problem))
        elif output.dtype == "text":
            judged = self._compare_text(output, reference, tolerance, tolerant_integers=suite.tolerant_integers)
        else:
            judged = self._compare_array(output, reference, EXACT if output.exact else tolerance, inputs)
        result = judged.result
        result.name, result.against, result.digest = pair.name, pair.against, got.digest if got else ""
        if result.problem and not result.symptom:
            result.symptom = symptom(reference and reference.digest, result.digest)
        if result.problem and inputs:
            result.got, result.reference = self._saved(got), self._saved(reference)
        return judged

    def _compare_text(
        self, got: Output, reference: Output | None, tolerance: Tolerance, *, tolerant_integers: bool
    ) -> _Judged:
        if reference is None:
            return _Judged(OutputResult(name="", dtype="text"))
        texts = [self._spool.get(digest) for digest in dict.fromkeys([got.digest, reference.digest])]
        stop = self._check_stop
        if got.digest == reference.digest:
            result = same_text(tolerance)
        else:
            ours, theirs = texts
            comparison = compare_text(ours, theirs, tolerance, tolerant_integers=tolerant_integers, check_stop=stop)
            if (result := comparison.result).problem:
                return _Judged(result, tuple(from_printed(comparison.pairs)))
        weakness = weakness_of_text(texts, tolerance, tolerant_integers=tolerant_integers, check_stop=stop)
        return _Judged(result, weakness=weakness)

    def _compare_array(
        self, got: Output, reference: Output | None, tolerance: Tolerance, inputs: _Inputs | None
    ) -> _Judged:
        kind, spool = TYPES[got.dtype], self._spool
        if reference is None and not got.unwritten:
            return _Judged(OutputResult(name="", dtype=got.dtype, shape=list(got.shape), size=int(np.prod(got.shape))))
        reference_bits = kind.bits(spool.get((reference or got).digest))
        weakness = weakness_of_array(kind, got.shape, reference_bits, tolerance) if reference else None
        if reference and got.digest == reference.digest and not got.unwritten:
            return _Judged(same_bits(kind, got.shape, tolerance), weakness=weakness)
        ours = kind.bits(spool.get(got.digest))
        unwritten = np.frombuffer(spool.get(got.unwritten), bool) if got.unwritten else None
        comparison = compare_arrays(kind, got.shape, ours, reference_bits, tolerance, unwritten)
        if reference is None:
            for element in comparison.result.worst:
                element.reference = element.reference_bits = ""
        if not comparison.result.problem or inputs is None:
            return _Judged(comparison.result, weakness=weakness)
        suspected = from_values(kind, ours, reference_bits, comparison, inputs) + from_positions(comparison)
        return _Judged(comparison.result, tuple(suspected))

    def _saved(self, output: Output | None) -> SavedArray | None:
        if output is None or not output.digest or self.folder is None:
            return None
        data = self._spool.get(output.digest)
        if output.dtype == "text":
            return SavedArray(file=keep(self.folder, "data", data, ".txt"), dtype="text")
        kind = TYPES[output.dtype]
        return self.save(kind.name, to_npy(kind.bits(data), kind, output.shape))

    def save(self, dtype: str, npy: bytes) -> SavedArray:
        return SavedArray(file=keep(self.folder, "data", npy, ".npy") if self.folder else "", dtype=dtype)

    def _keep_data(self, plan: Plan, observation: Observation) -> None:
        result = observation.result
        if self.folder and observation.log:
            result.log = keep(self.folder, "logs", observation.log.encode(errors="replace"), ".txt")
        if self.folder and result.status is not Status.UNBUILT:
            result.inputs = {name: self.save(*saved) for name, saved in plan.stated.inputs(result.case).items()}

    def _is_within(self, suite: Suite, pairs: list[Pair], tolerance: Tolerance) -> bool:
        return not any(self._compare(suite, pair, tolerance, None).result.problem for pair in pairs)

    def excuse(self, result: CaseResult, within: Callable[[Tolerance], bool], has_failed_check: bool = False) -> None:
        """Mark a finding as known, if a `known` entry without `seen` covers it.

        `within` says whether the outputs are within an entry's tolerance. A case that also failed a check fails in two
        ways, and needs an entry for each.
        """
        entries = [entry for entry in self.known if not entry.seen and covers(entry, result)]
        if has_failed_check and not any(Status.FAILED in entry.status for entry in entries):
            return
        for entry in entries:
            if result.status not in entry.status:
                continue
            if result.status is Status.DIFFERS and entry.tolerance and not within(Tolerance(**entry.tolerance)):
                result.notes.append(f"it is known ({entry.reason}), but the error is beyond that entry's tolerance")
                continue
            result.known, result.known_by_name = entry.reason, EXACTLY + result.case in entry.case
            return


def _compare_exits(observation: Observation, candidates: Candidates) -> bool:
    """Compare how the programs that a case's script started ended, here and in the reference cell.

    If one has failed only here, make the case a finding and return True.
    """
    result = observation.result
    if not observation.exits or result.status is Status.ERROR:
        return False
    references = ((cell, other) for cell, other in candidates(result.case) if other and other.ran)
    cell, theirs = next(references, ("", observation))
    if result.expected_to_fail != theirs.result.expected_to_fail:
        return False
    if not (problem := failure_only_here(observation.exits, theirs.exits, cell)):
        # What a failing program has printed is no reference for the cell in which it works.
        if result.status is Status.DIFFERS and (there := failure_only_there(observation.exits, theirs.exits)):
            result.status, result.message = Status.ERROR, f"{WITHOUT_REFERENCE}in {cell}, {there.command} {there.how}"
            result.outputs, result.suspected = [], []
        return False
    result.raised = [each for each in result.raised if each.kind != WarningKind.HIDDEN_FAILURE]
    if result.status.is_finding:
        result.message += f"; and {problem}"
    else:
        result.status, result.message = Status.FAILED, problem
    return True


def _add_failed_check(result: CaseResult, failed_check: str) -> None:
    """Add a failed check to the message of a case that already differs, or else make the case `failed`."""
    if result.status is Status.DIFFERS:
        lead = "the pattern does not match:" if result.check else "it"
        result.message += f"; and {lead} {failed_check}"
        return
    if result.check:
        agree = result.status.is_pass and bool(result.outputs)
        lead = "the numbers agree, the pattern does not" if agree else "the pattern does not match"
        failed_check = f"{lead}: {failed_check}"
    result.status, result.message = Status.FAILED, failed_check


def _why_incomparable(pair: Pair) -> str:
    """Why the values of a pair cannot be compared, or "" if nothing stands in the way."""
    got, reference = pair.got, pair.reference
    if got is None:
        return f"the file is missing, though {pair.against} wrote it"
    if got.damage:
        return got.damage
    if reference is None:
        return f"{pair.against} wrote no such file" if pair.against else ""
    if got.dtype != reference.dtype:
        return f"it holds {got.dtype}, and the reference {reference.dtype}"
    if len(got.shape) == len(reference.shape) == 1 and got.shape < reference.shape:
        return f"it is cut off: {got.shape[0]:,} elements, and the reference has {reference.shape[0]:,}"
    if got.shape != reference.shape:
        return f"its shape is {got.shape}, and the reference's {reference.shape}"
    return ""
