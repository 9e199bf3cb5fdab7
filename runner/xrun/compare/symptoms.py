"""A symptom says how a case fails, in a few characters that stay the same from run to run and while lines move.

It has two parts. The *outline* stands for which elements, lines or checks are wrong, and the *details* for the wrong
values themselves. Some values are others each time, as a seed is, and only a later run finds out which. So the details
are sums from which those can be left out afterwards, and a value that varies does not excuse the rest.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from posixpath import basename

from xrun.cache import key
from xrun.compare.sums import leaving_out, sums_of
from xrun.record.model import grouped

SourceLine = Callable[[str, int], str]
"""Is given a file's name as a message has it and a line number, and returns that line, or "" if it is not known.

The name is empty if the message has only a number.
"""

_SUFFIX = r"(?i:[ch](?:c|h|pp|xx|\+\+)?|[it]pp|in[cl]|f(?:or|\d\d)?|pyx?|sh|pl|txt|cmake|build|test|s|mk)"
_SOURCE_FILE = rf"[\w./+-]*(?:\.{_SUFFIX}|[Mm]akefile)"
_PLACE = re.compile(rf"""(?<![\w./+-])({_SOURCE_FILE})"?(?::\w*[A-Za-z_]\w*)?(?::? ?|\(|,? line |, )(\d+)\b(?::\d+)?""")
_LINE_ALONE = re.compile(r"(?i)(?P<of_data>\b(?:char|byte) \d+, (?:in )?)?\blines? ?[:=#]? ?(?P<number>\d+)")
"""A line number without a file. In `cmp`'s "byte 5, line 2" it is a line of the data, and not of a source."""
_INCIDENTAL = re.compile(
    r"^ *\d* \| "  # a compiler's margin
    r"|/tmp/\S+|(?<![\w.])/(?:home|root|Users|usr|lib\w*|opt|var|srv|proc)/(?:[^\s/:'\"]+/)*"  # folders of the machine
    r"|(?P<number>\b\d[\d.]* ?(?:[nuµm]?s|secs?|seconds?|min)\b|\b0x0*[0-9a-f]{9,12}\b)"  # durations and addresses
    r"|\b\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (?:[A-Z]\w\w +\d+|\d+ [A-Z]\w\w)\b"  # dates
    r"|\b\d\d:\d\d:\d\d\b|==\d+=="  # the time of day, and a sanitizer's process id
)
_EXPECTATION = re.compile(r"(?i)\b(expected|wanted|want) [-+]?\d")
"""In such a line, a number that looks like a time or an address is what the test has computed."""
_OF_A_DIFF = re.compile(r"[<>] |[-+][^-+ ]")
_OF_A_MEMORY_DUMP = re.compile(r"\s*(#\d+ 0x|(=>)?0x[0-9a-f]+: )")
_SAYS_FAILED = re.compile(r"(?i)fail|error|mismatch|assert|expect|wrong|differ|not ok|\bbad\b|!=")
_VALUE = re.compile(r"array\(\[[^()]*|<[0-9A-F]{2}-[-0-9A-F .]+>|[-+]?\b\w*\d[\w.]*(?:(?<=[eEpP])[-+]\d+)?")
"""An array as NumPy prints it, the bytes of an object as GoogleTest prints them, or a number."""
_INSIDE_AN_ARRAY = re.compile(r"(?<=[,\]])(?:\nE? *)?\nE? {7,}(?=[-+\[.\d]|nan|inf|True|False|shape=|dtype=)")
"""Where NumPy breaks an array's lines depends on its values."""
_BLANK = "\0"
"""Stands in a line where a value was."""
_COMPARED_OF_MESSAGE = 60
"""How many characters at the start of a message count, with each value as one."""
_SPARE_SUMS = 16
"""With these, 15 values can turn out to vary, and one sum is left to check the others."""
_MOST_SUMS = 1000


class Likeness(IntEnum):
    SAME = 0
    UNKNOWN = 1
    """More values vary than the stored symptom has sums."""
    OTHER = 2


@dataclass(frozen=True)
class Symptom:
    outline: str
    values: tuple[int, ...]
    """A digest of each value."""

    @classmethod
    def of(cls, outline: object, values: Sequence[object]) -> "Symptom":
        return cls(key(outline, len(values))[:6], tuple(int(key(value)[:8], 16) for value in values))

    def text(self, varying: int = 0) -> str:
        """As a run or an entry stores it. It has a further sum for each value that is known to vary."""
        sums = sums_of(self.values, min(len(self.values), varying + _SPARE_SUMS, _MOST_SUMS))
        return f"{self.outline}.{''.join(f'{each:04x}' for each in sums)}".rstrip(".")

    def varying(self, further_runs: Iterable["Symptom"]) -> list[int]:
        """The indexes of the values that vary. There are none if the further runs, which are made alike, all agree."""
        runs = {run.values for run in further_runs if run.outline == self.outline}
        columns = zip(self.values, *runs, strict=True) if len(runs) > 1 else ()
        return [index for index, column in enumerate(columns) if len(set(column)) > 1]

    def likeness(self, stored: str, varying: list[int]) -> Likeness:
        """Compare it with a stored symptom, leaving out the values that vary."""
        if outline_of(stored) != self.outline:
            return Likeness.OTHER
        theirs = [int(digits, 16) for digits in re.findall("[0-9a-f]{4}", stored.partition(".")[2])[:_MOST_SUMS]]
        if len(theirs) <= len(varying) and len(theirs) < len(self.values):
            return Likeness.UNKNOWN
        is_same = leaving_out(theirs, varying) == leaving_out(sums_of(self.values, len(theirs)), varying)
        return Likeness.SAME if is_same else Likeness.OTHER


def symptom(outline: object, *values: object) -> str:
    return Symptom.of(outline, values).text()


def outline_of(stored: str) -> str:
    return re.split("[.-]", stored)[0]


def joined_symptoms(parts: Iterable[tuple[object, str]]) -> Symptom:
    """One symptom for several stored ones, each of which comes with a name."""
    parts = list(parts)
    return Symptom.of([(name, outline_of(each)) for name, each in parts], [each for _, each in parts if "." in each])


def without_line_numbers(text: str, source_line: SourceLine = lambda *_: "") -> str:
    """Put the text of each line of source in the place of its number, so that it still says which check is meant."""
    return _PLACE.sub(lambda found: f"{basename(found[1])} {source_line(found[1], int(found[2]))}".rstrip(), text)


def first_place(message: str, source_line: SourceLine) -> str:
    found = _PLACE.search(message)
    return source_line(found[1], int(found[2])) if found else ""


def steady(line: str, source_line: SourceLine = lambda *_: "") -> str:
    """A line without what changes while the fault stays the same."""

    def with_its_text(found: re.Match[str]) -> str:
        return found[0] if found["of_data"] else f"line {source_line('', int(found['number']))}"

    line = _LINE_ALONE.sub(with_its_text, without_line_numbers(line, source_line))
    keeps_numbers = _EXPECTATION.search(line)
    line = _INCIDENTAL.sub(lambda found: found[0] if keeps_numbers and found["number"] else " ", line)
    return " ".join(line.split())


def lines_about_failure(printed: str) -> list[str]:
    """All the lines but those of a memory dump. Of pytest's report, only what it marks as the failure."""
    lines = [line for line in printed.splitlines() if line.strip() and not _OF_A_MEMORY_DUMP.match(line)]
    if any(line.startswith("E   ") for line in lines) and any(line.startswith("> ") for line in lines):
        return [line for line in lines if line.startswith(("E ", "> "))]
    return lines


def most_telling(printed: str, most: int) -> list[str]:
    """The first lines that speak of a failure, or else the last ones."""
    lines = lines_about_failure(printed)
    return list(filter(_SAYS_FAILED.search, lines))[:most] or lines[-most:]


def of_complaints(printed: str) -> str:
    """The outline of the lines that speak of a failure, for a script that passes and may print much else."""
    lines = (line for line in printed.splitlines() if _SAYS_FAILED.search(line) or _OF_A_DIFF.match(line))
    return of_printed("", "\n".join(lines), lambda *_: "").outline


def _words_and_values(line: str) -> tuple[str, list[str]]:
    return _VALUE.sub(_BLANK, line), _VALUE.findall(line)


def of_printed(ending: object, printed: str, source_line: SourceLine, message: str = "") -> Symptom:
    """The order of the lines does not count, since threads and the two streams may come in any order.

    Lines that have the same words are the rows of a table, and each of its columns is one value.
    """
    texts = [steady(line, source_line) for line in lines_about_failure(_INSIDE_AN_ARRAY.sub(" ", printed))]
    lines = sorted(map(_words_and_values, texts))
    # A long message has been cut off, at a word that depends on the width of its numbers.
    heading, values = _words_and_values(steady(message))
    heading = heading[:_COMPARED_OF_MESSAGE]
    lines.append((f"message: {heading}", values[: heading.count(_BLANK)]))
    tables = grouped(lines, lambda line: (line[0], len(line[1]))).values()
    columns = [sorted(column) for table in tables for column in zip(*(row for _, row in table), strict=True)]
    # The columns alone do not say which numbers share a row.
    rows = [table for table in tables if len(table) > 1 and len(table[0][1]) > 1]
    return Symptom.of((ending, [words for words, _ in lines]), [*columns, *([rows] if rows else [])])
