"""The part of a plan that all executors of array cases share."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

from xrun.compare.types import TYPES, to_npy
from xrun.errors import Mistake
from xrun.matrix.cells import Cell
from xrun.phrases import plural
from xrun.record.model import WHOLE_SUITE, CaseResult
from xrun.session import Session
from xrun.suites.arrays.calls import Call, changed_since_the_run, describe, with_saved_values
from xrun.suites.arrays.inputs import HEADER, read_case, write_arguments
from xrun.suites.arrays.model import ArrayCase, one_call
from xrun.suites.arrays.shrink import BATCH, simplest
from xrun.suites.arrays.sweeps import Sweeper
from xrun.suites.base import Job, JobContext, S
from xrun.suites.plan import MakesInputs, StillFails
from xrun.tolerance import Tolerance

if TYPE_CHECKING:
    from xrun.jobs.coordinator import Coordinator


def new_inputs_file(session: Session) -> Path:
    return Path(session.local.work, session.unique("inputs"))


@dataclass(frozen=True, kw_only=True, eq=False)
class ArrayPlan(MakesInputs[S]):
    records: dict[str, ArrayCase]
    """The cases and the sweeps, by name."""

    def cases(self, cell: Cell) -> list[str]:
        return [name for name, record in self.records.items() if not record.sweep]

    def sweeps(self) -> list[str]:
        return [name for name, record in self.records.items() if record.sweep]

    def run_sweep(
        self, case: str, jobs: list[Job], references: list[Job], coordinator: "Coordinator"
    ) -> list[CaseResult]:
        return Sweeper(coordinator, self, self.records[case]).run(jobs, references)

    def needs_reference(self, case: str | None) -> bool:
        records = [each for each in self.records.values() if not each.sweep] if case is None else [self.records[case]]
        return any(len(record.expected) < len(record.outputs) for record in records)

    def group(self, case: str) -> str:
        return self.records[case].kernel

    def expected(self, case: str, output: str) -> str | None:
        return self.records[case].expected.get(output)

    def own_tolerance(self, case: str, output: str) -> Tolerance | None:
        tolerance = self.records[case].tolerance
        return tolerance.get(output) if isinstance(tolerance, dict) else tolerance

    def inputs(self, case: str) -> dict[str, tuple[str, bytes]]:
        record = self.records[case]
        values = read_case(self.inputs_file, record)[1]
        return {
            each.name: (each.dtype, to_npy(values[each.name], TYPES[each.dtype], each.shape, each.order))
            for each in record.arguments
            if each.name in values
        }

    def without(self, groups: Collection[str]) -> Self:
        return replace(self, records={name: each for name, each in self.records.items() if each.kernel not in groups})

    def inputs_on_runner(self, context: JobContext) -> PurePosixPath:
        """The file of inputs on the machine that runs the cases. It is sent there on first use."""
        runner, path = context.setup.runner, PurePosixPath(self.inputs_file)
        if runner.is_local:
            return path
        context.session.once_for((runner, path), runner.put, runner.work, {path.name: self.inputs_file})
        return runner.work / path.name

    def call(self, case: str) -> Call:
        """Load a case together with its inputs. For a sweep, this gives its first call as an ordinary case."""
        header, values = read_case(self.inputs_file, self.records[case])
        return Call(one_call(self.records[case]), HEADER.pack(*HEADER.unpack(header)[:-2], 0, 1), values)

    def with_calls(self, session: Session, calls: Iterable[Call]) -> Self:
        """Return a plan that has only these cases."""
        path, records = new_inputs_file(session), {}
        with path.open("wb") as file:
            for call in calls:
                offset = file.tell()
                file.write(call.header)
                write_arguments(file, ((each, call.values.get(each.name, b"")) for each in call.record.arguments))
                records[call.record.name] = replace(call.record, offset=offset, end=file.tell())
        return replace(self, records=records, inputs_file=path)

    def as_stored(self, session: Session, run_folder: Path, cases: Sequence[CaseResult]) -> Self:
        def saved_call(case: CaseResult) -> Call:
            if case.case not in self.records:
                raise changed_since_the_run(case, "it no longer yields that case")
            if self.records[case.case].sweep and not case.inputs:
                raise Mistake(
                    f"{case.case} is a sweep, and the run has kept no single call of it. Use --exhaustive and -k."
                )
            return with_saved_values(self.call(case.case), session.spool, run_folder, case)

        wanted = {case.case: case for case in cases if case.case != WHOLE_SUITE}
        return self.with_calls(session, map(saved_call, wanted.values()))

    def without_expect(self) -> Self:
        return replace(self, records={name: replace(record, expected={}) for name, record in self.records.items()})

    def _failing(self, session: Session, fails: StillFails, calls: list[Call]) -> list[bool]:
        """Run the calls, and say of each whether it still fails.

        They may be variants of one case, so each is renamed.
        """
        named = (
            replace(call, record=replace(call.record, name=f"{call.record.name}#{n}")) for n, call in enumerate(calls)
        )
        answers = fails(plan := self.with_calls(session, named))
        plan.inputs_file.unlink()
        return answers

    def smallest_failing(self, session: Session, case: str, fails: StillFails) -> Self | None:
        own = one_call(self.records[case])
        siblings = (each for each in self.records.values() if each.kernel == own.kernel and not each.sweep)
        smaller = sorted((each for each in siblings if each.size < own.size), key=lambda each: each.size)
        for start in range(0, len(smaller), BATCH):
            calls = [self.call(record.name) for record in smaller[start : start + BATCH]]
            if any(answers := self._failing(session, fails, calls)):
                return self.with_calls(session, [calls[answers.index(True)]])
        return None

    def simplest_failing(self, session: Session, case: str, fails: StillFails) -> tuple[Self, str]:
        simple = simplest(call := self.call(case), partial(self._failing, session, fails))
        left = plural(simple.non_zero_elements, "non-zero element")
        return self.with_calls(session, [simple]), f"{left}, from {call.non_zero_elements:,}"

    def describe_inputs(self, case: str) -> list[str]:
        return describe(self.call(case))
