"""Takes the values that must not be stored out of results, since a build or a program may have printed them."""

import os
from collections.abc import Collection, Iterable
from dataclasses import fields, is_dataclass, replace
from typing import Any

from xrun.passed import Hider, Passed
from xrun.spool import Spool
from xrun.suites.base import Job, JobResult, Output

_FREE_TEXT = {
    *("message", "printed", "assertion", "notes", "log", "failed_check", "error", "remedy", "about", "damage"),
    *("arguments", "said", "unprinted", "programs", "sub_tests", "left_out", "problem", "mistakes", "evidence"),
    *("detail", "lines", "reason", "known", "flags", "selection", "failures", "skips", "command"),
}
"""The fields that can hold a program's output, or a part of the matrix."""
_NAMES = {"case", "parent", "kernel", "optional", "sweeps_left_out"}
"""The fields that hold the names of cases. A project may make those from a variable's value."""


class Masker:
    def __init__(self, passed: Iterable[Passed]) -> None:
        self._hider = Hider(passed)

    def job_with_real_names(self, job: Job) -> Job:
        """A job that was made from earlier results asks for its cases by their masked names."""
        if not self._hider:
            return job
        real = self._hider.revealed_in_name
        only = None if job.only is None else frozenset(map(real, job.only))
        return replace(job, only=only, globs=tuple(map(real, job.globs)))

    def record(self, record: Any, spared: Collection[str] = ()) -> None:
        """Mask a dataclass and those inside it, in place. The names of the `spared` cases stay as they are."""
        if not self._hider:
            return
        for field in fields(record):
            value = getattr(record, field.name)
            object.__setattr__(record, field.name, self._masked(value, field.name, spared))

    def _masked(self, value: Any, field: str, spared: Collection[str]) -> Any:
        if is_dataclass(value):
            self.record(value, spared)
        elif isinstance(value, list | tuple):
            return type(value)(self._masked(each, field, spared) for each in value)
        elif isinstance(value, dict):
            return {name: self._masked(each, field, spared) for name, each in value.items()}
        elif isinstance(value, str) and field in _FREE_TEXT:
            return self._hider.hidden(value)
        elif isinstance(value, str) and field in _NAMES and value not in spared:
            return self._hider.hidden_in_name(value)
        return value

    def job_result(self, job: Job, job_result: JobResult, spool: Spool) -> None:
        """The cases that the plan itself has named keep their names, by which it is still to be asked about them."""
        if not self._hider:
            return
        self.record(job_result, {name for case in job.cases() or () for name in (case, job.plan.stated.group(case))})
        job_result.observations = {each.result.case: each for each in job_result.observations.values()}
        for each in job_result.observations.values():
            each.outputs = tuple(self._output(output, spool) for output in each.outputs)

    def _output(self, output: Output, spool: Spool) -> Output:
        """Mask an output of text or plain bytes. Bytes become as many asterisks, so that the shape stays the same."""
        output = replace(output, name=self._hider.hidden_in_name(output.name))
        if output.dtype not in ("text", "uint8") or not output.digest:
            return output
        text = os.fsdecode(spool.get(output.digest))
        masked = self._hider.hidden(text, same_length=output.dtype != "text")
        return output if masked == text else replace(output, digest=spool.put(os.fsencode(masked)))
