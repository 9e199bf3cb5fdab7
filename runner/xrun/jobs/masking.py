"""Masks the values of `pass_env` in a job's results, since a build or a program may have printed them."""

import os
import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace

from xrun.passed import Passed
from xrun.spool import Spool
from xrun.suites.base import Observation, Output

_FREE_TEXT = {
    "message",
    "printed",
    "assertion",
    "notes",
    "log",
    "failed_check",
    "error",
    "remedy",
    "damage",
    "arguments",
}
"""The fields that can hold a program's output. The others hold names that identify results, and must stay intact."""


class Masker:
    def __init__(self, passed: Iterable[Passed], spool: Spool) -> None:
        self._names = {text: each.name for each in passed for text in each.texts_to_mask}
        # The longest comes first, since one value may be part of another.
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))
        self._spool = spool

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: f"${{{self._names[found[0]]}}}", text) if self._names else text

    def record(self, record: object) -> None:
        """Mask the free-text fields of a dataclass, and of the dataclasses inside it, in place."""
        if not self._names or not is_dataclass(record):
            return
        for field in fields(record):
            value = getattr(record, field.name)
            if field.name in _FREE_TEXT:
                masked = [self.text(each) for each in value] if isinstance(value, list) else self.text(value)
                object.__setattr__(record, field.name, masked)
            else:
                for part in value if isinstance(value, list | tuple) else [value]:
                    self.record(part)

    def observation(self, observation: Observation) -> None:
        if self._names:
            self.record(observation)
            observation.outputs = tuple(map(self._output, observation.outputs))

    def _output(self, output: Output) -> Output:
        """Mask an output of text or plain bytes. Bytes become as many asterisks, so that the shape stays the same."""
        if output.dtype not in ("text", "uint8") or not output.digest:
            return output
        text = os.fsdecode(self._spool.get(output.digest))
        if output.dtype == "text":
            masked = self.text(text)
        else:
            masked = self._pattern.sub(lambda found: "*" * len(os.fsencode(found[0])), text)
        return output if masked == text else replace(output, digest=self._spool.put(os.fsencode(masked)))
