"""What a bundle's script looks for in a case's output, as shell commands."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from xrun.build.steps import first_error
from xrun.compare.symptoms import most_telling, steady
from xrun.compare.types import TYPES
from xrun.experiments.rerunner import Rerun
from xrun.record.model import Element, OutputResult, Status
from xrun.repro.reproduction import Reproduction
from xrun.suites.script import ReproScript, flat_index

_MOST_SYMPTOMS = 8
_MOST_PHRASES = 3
_MOST_WORDS = 12


@dataclass(frozen=True)
class Symptom:
    label: str
    reading: str
    """A shell command that prints the value from the script's own run."""
    wrong: str
    """A shell pattern for the wrong value that was reported."""
    right: str
    """A shell pattern for the reference's value. It is empty if there is no reference."""


def symptoms(found: Reproduction, script: ReproScript) -> list[Symptom]:
    listed: list[Symptom] = []
    for output in (each for each in found.result.outputs if each.problem):
        if script.print_bits:
            for element in output.worst:
                wrong = shlex.quote(element.got_bits)
                right = shlex.quote(element.reference_bits) if element.reference_bits else ""
                listed.append(Symptom(_label(output, element), script.print_bits(output, element), wrong, right))
        elif output.dtype == "text":
            listed += _in_text(found, output, script.ignores_text)
        else:
            listed += _in_file(output, found.rerun.facts.byte_order)
    return listed[:_MOST_SYMPTOMS]


def phrases(found: Reproduction) -> list[str]:
    """Patterns for `grep -E` that the output of a failure must match, for it to be the one that was reported.

    They have the words of its most telling lines. Paths and numbers may be others on another machine.
    """
    result = found.result
    if result.status is Status.UNBUILT:
        # The log begins with the command, which may have the word "error" in it too.
        lines = [result.message if result.message in found.rerun.log else first_error(found.rerun.log)]
    elif result.status is Status.CRASHED:
        lines = [result.assertion.partition(": ")[2]]
    else:
        # For Catch2 and doctest, the text is xrun's own summary of their report, and only its start is printed as such.
        lines = [
            line.partition(" with ")[0] for line in most_telling(found.rerun.said or result.printed, _MOST_PHRASES)
        ]
    words = (re.findall(r"\b[A-Za-z_]+\b", re.sub(r"\S*/\S*|\$\{\w+\}|\\x\w\w", " ", steady(line))) for line in lines)
    return list(dict.fromkeys(".*".join(each[:_MOST_WORDS]) for each in words if each))


def _label(output: OutputResult, element: Element) -> str:
    reference = f", should be {element.reference}" if element.reference else ""
    return f"{output.name}{element.index or ''} (was {element.got}{reference})"


def _in_text(found: Reproduction, output: OutputResult, ignores_text: bool) -> Iterator[Symptom]:
    def lines(side: Rerun) -> list[str]:
        digests = [each.digest for each in side.outputs if each.name == output.name]
        return found.rerunner.session.spool.get(digests[0]).decode(errors="replace").split("\n") if digests else []

    def pattern(side: list[str], number: int) -> str:
        """A shell pattern for one line. If `ignore` has cut text out, it allows anything between the words."""
        line = side[number - 1] if number <= len(side) else ""
        if ignores_text and output.name == "stdout" and line:
            return "*".join(["", *map(shlex.quote, re.findall(r"[\w.+-]+", line)), ""])
        return shlex.quote(line)

    if found.reference is None:
        return
    ours, theirs = lines(found.rerun), lines(found.reference)
    file = '"$WORK/stdout"' if output.name == "stdout" else f'"$WORK/out"/{shlex.quote(output.name)}'
    for number in dict.fromkeys(element.index[0] for element in output.worst):
        should = theirs[number - 1][:200] if number <= len(theirs) else "nothing"
        label = f"{output.name}, line {number} (should be {should})"
        yield Symptom(label, f"sed -n {number}p {file}", pattern(ours, number), pattern(theirs, number))


def _in_file(output: OutputResult, byte_order: str) -> Iterator[Symptom]:
    """The symptoms in a binary file. Offsets count from the file's end, so that a .npy header does not matter."""

    def in_memory(bits: str) -> str:
        return "".join(bytes.fromhex(part)[:: 1 if byte_order == "big" else -1].hex() for part in bits.split())

    for element in output.worst:
        size = TYPES[output.dtype].size
        place = flat_index(element.index, output.shape)
        file = f'"$WORK/out"/{shlex.quote(output.name)}'
        reading = f"tail -c {(output.size - place) * size} {file} | od -An -tx1 -N{size} | tr -d ' \\n'"
        yield Symptom(_label(output, element), reading, in_memory(element.got_bits), in_memory(element.reference_bits))
