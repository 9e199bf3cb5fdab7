"""The gaps of cases that pass, but whose outputs prove little.

A good kernel test has edge cases whose output is empty, all zeros or all NaN, and those are no gap. To tell
them from a test that never gives anything else, this module looks at the case's `expect` and inputs, and at the outputs
of the other cases.
"""

import io
from collections import Counter

import numpy as np

from xrun.compare.types import TYPES, bits_of
from xrun.compare.weakness import Weakness
from xrun.matrix.cells import suite_in
from xrun.record.model import RaisedWarning
from xrun.suites.base import Job, Observation, Output
from xrun.suites.plan import MakesInputs, Plan
from xrun.warning_kinds import WarningKind

WeakOutputs = dict[tuple[str, str], Weakness]
"""Maps the names of a case and an output to the reason why that output proves little."""

_STATUS_ALONE = "If the exit status is the whole test, say `compare: status`."
_ALL_ZEROS = "the reference for {} is all zeros, which proves little"
_EXPECT = "If that is right, state it with `expect`."


def warn_of_values(job: Job, observations: list[Observation], weak: WeakOutputs) -> None:
    if not weak and not any(output.ignored for each in observations for output in each.outputs):
        return
    finder = _Finder(job, observations, weak)
    for observation in observations:
        compared = {each.name for each in observation.result.outputs if each.against and not each.problem}
        for output in (each for each in observation.outputs if each.name in compared):
            # Tests often assert that something is zero, empty or NaN. Only the suite's own tolerance may be at fault.
            is_too_wide = weak.get((observation.result.case, output.name)) is Weakness.WIDE_TOLERANCE
            if output.asserted and not (is_too_wide and suite_in(job.cell, job.plan.suite).tolerance):
                continue
            if found := finder.warning(observation, output):
                kind, message, remedy = found
                is_advice = observation.is_silent and output.name == "stdout"
                observation.result.raised.append(
                    RaisedWarning(kind=kind, message=message, remedy=remedy, suite=job.plan.name, is_advice=is_advice)
                )
            elif weak.get((observation.result.case, output.name)) is Weakness.ZEROS:
                observation.result.notes.append(_ALL_ZEROS.format(output.name))


class _Finder:
    def __init__(self, job: Job, observations: list[Observation], weak: WeakOutputs) -> None:
        self._plan, self._weak = job.plan, weak
        cases = job.plan.cases(job.cell) or [each.result.case for each in observations if each.ran]
        self._cases = Counter(map(job.plan.stated.group, cases))
        self._weak_cases = Counter((job.plan.stated.group(case), name) for case, name in weak)

    def _in_every_case(self, case: str, output: Output) -> bool:
        """Whether this output is weak in every case of the same kernel, or of the suite if it has no kernels.

        Cases that a filter left out count as not weak, since they may well be good ones.
        """
        group = self._plan.stated.group(case)
        return self._weak_cases[group, output.name] == self._cases[group]

    def warning(self, observation: Observation, output: Output) -> tuple[WarningKind, str, str] | None:
        """The kind, message and remedy of the warning that an output deserves, if it deserves one."""
        case, name = observation.result.case, output.name
        weakness, makes_inputs = self._weak.get((case, name)), isinstance(self._plan, MakesInputs)
        is_stated = self._plan.stated.expected(case, name) is not None
        if name == "stdout" and not makes_inputs and (output.ignored or weakness is Weakness.EMPTY):
            return self._about_stdout(observation, output)
        if output.ignored:
            return WarningKind.ALL_IGNORED, f"`ignore` takes {output.ignored} out of {name}.", ""
        if weakness is Weakness.WIDE_TOLERANCE:
            message = f"the tolerance for {name} is larger than its values, so zeros would pass too."
            return WarningKind.WIDE_TOLERANCE, message, ""
        if weakness is Weakness.EMPTY and (not makes_inputs or self._in_every_case(case, output)):
            return WarningKind.EMPTY_OUTPUT, f"{name} is empty, so nothing of it was compared.", ""
        if is_stated:
            return None
        remedy = _EXPECT if makes_inputs else ""
        if weakness is Weakness.NOT_FINITE and (
            self._in_every_case(case, output) or not _has_special_input(self._plan, case)
        ):
            return WarningKind.ALL_NAN, f"every value in {name} is NaN or infinite, in the reference too.", remedy
        if weakness is Weakness.ZEROS and self._in_every_case(case, output):
            return WarningKind.ALL_ZEROS, _ALL_ZEROS.format(name), remedy
        return None

    def _about_stdout(self, observation: Observation, output: Output) -> tuple[WarningKind, str, str] | None:
        """The warning for a stdout that is empty or ignored.

        There is none if the program writes its results to files, or if patterns check what it prints.
        """
        if len(observation.outputs) > 1 or observation.result.check:
            return None
        if output.ignored:
            message = f"`ignore` takes {output.ignored} out of stdout."
            return WarningKind.ALL_IGNORED, message, f"Narrow the pattern. {_STATUS_ALONE}"
        if self._plan.tests_judge_themselves and not self._in_every_case(observation.result.case, output):
            return None  # CTest's tests have a verdict of their own, and some of them print nothing
        return WarningKind.EMPTY_OUTPUT, "stdout is empty, so only the exit status counts.", _STATUS_ALONE


def _has_special_input(plan: Plan, case: str) -> bool:
    """Whether a case's inputs include a NaN, an infinity or an empty array, which suggests that it tests those."""
    for dtype, npy in plan.stated.inputs(case).values():
        values = TYPES[dtype].values(bits_of(np.load(io.BytesIO(npy))))
        if not values.size or not np.isfinite(values).all():
            return True
    return False
