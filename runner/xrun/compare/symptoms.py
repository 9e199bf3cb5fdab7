"""A symptom says how a case fails, in a few characters that stay the same from run to run and while lines move.

It has two parts. The *outline* stands for which elements, lines or checks are wrong, and the *details* for the wrong
values themselves. Some values are others each time, as a seed is. So the details have a digest for each value, and one
that varies does not excuse the rest.
"""

import re
from collections.abc import Callable, Iterable
from math import ceil
from posixpath import basename

from xrun.cache import key

SourceLine = Callable[[str, int], str]
"""Is given a file's name as a message has it and a line number, and returns that line, or "" if it is not known.

The name is empty if the message has only a number.
"""

_SOURCE_FILE = r"[\w./+-]*\.(?i:[ch](?:c|h|pp|xx|\+\+)?|[it]pp|in[cl]|f(?:or|\d\d)?|pyx?|sh|pl|txt|cmake|build|test|s)"
_PLACE = re.compile(rf"""(?<![\w./+-])({_SOURCE_FILE})"?(?::\w*[A-Za-z_]\w*)?(?::? ?|\(|,? line )(\d+)\b(?::\d+)?""")
_LINE_ALONE = re.compile(r"(?i)\blines? ?[:=#]? ?(\d+)")
_INCIDENTAL = re.compile(
    r"^ *\d* \| "  # a compiler's margin
    r"|/tmp/\S+|(?<![\w.])/(?:home|root|Users|usr|lib\w*|opt|var|srv|proc)/(?:[^\s/:'\"]+/)*"  # folders of the machine
    r"|\b\d[\d.]* ?(?:[nuµm]?s|secs?|seconds?|min)\b|\b\d\d:\d\d:\d\d\b|\b\d{4}-\d\d-\d\d"  # times
    r"|\b0x0*[0-9a-f]{9,12}\b|==\d+=="  # addresses, and a sanitizer's process id
)
_OF_A_MEMORY_DUMP = re.compile(r"\s*(#\d+ 0x|(=>)?0x[0-9a-f]+: )")
_SAYS_FAILED = re.compile(r"(?i)fail|error|mismatch|assert|expect|wrong|differ|not ok|\bbad\b|!=")
_VALUE = re.compile(r"<[0-9A-F]{2}-[-0-9A-F .]+>|[-+]?\b\w*\d[\w.]*(?:(?<=[eEpP])[-+]\d+)?")
"""A number, or the bytes of an object as GoogleTest prints them."""
_MOST_DETAILS = 8
"""Where there are more values, neighbours share a digest."""


def symptom(outline: object, *values: object) -> str:
    size = ceil(len(values) / _MOST_DETAILS) or 1
    details = (key(values[start : start + size])[:4] for start in range(0, len(values), size))
    return f"{key(outline, len(values))[:6]}.{''.join(details)}".rstrip(".")


def outline_of(found: str) -> str:
    return found.partition(".")[0]


def details_of(found: str) -> list[str]:
    return re.findall("....", found.partition(".")[2])


def differs_only_where_it_varies(accepted: str, found: str, first: str, second: str) -> bool:
    """`first` and `second` are the symptoms of two further runs of the case that was `found` to fail."""
    if first == second or len({outline_of(each) for each in (accepted, found, first, second)}) > 1:
        return False
    columns = zip(*map(details_of, (accepted, found, first, second)), strict=False)
    return all(len(set(now)) > 1 or then in now for then, *now in columns)


def joined_symptoms(parts: Iterable[tuple[object, str]]) -> str:
    """One symptom for several, each of which comes with a name."""
    parts = list(parts)
    values = (value for _, each in parts for value in details_of(each))
    return symptom([(name, outline_of(each)) for name, each in parts], *values)


def without_line_numbers(text: str, source_line: SourceLine = lambda *_: "") -> str:
    """Put the text of each line of source in the place of its number, so that it still says which check is meant."""
    return _PLACE.sub(lambda found: f"{basename(found[1])} {source_line(found[1], int(found[2]))}".rstrip(), text)


def first_place(message: str, source_line: SourceLine) -> str:
    found = _PLACE.search(message)
    return source_line(found[1], int(found[2])) if found else ""


def steady(line: str, source_line: SourceLine = lambda *_: "") -> str:
    """A line without what changes while the fault stays the same."""
    line = _LINE_ALONE.sub(
        lambda found: f"line {source_line('', int(found[1]))}", without_line_numbers(line, source_line)
    )
    return " ".join(_INCIDENTAL.sub(" ", line).split())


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
    return outline_of(of_printed("", "\n".join(filter(_SAYS_FAILED.search, printed.splitlines())), lambda *_: ""))


def of_printed(ending: object, printed: str, source_line: SourceLine) -> str:
    """The order of the lines does not count, since threads and the two streams may come in any order."""
    texts = (steady(line, source_line) for line in lines_about_failure(printed))
    lines = sorted((_VALUE.sub("N", text), _VALUE.findall(text)) for text in texts)
    return symptom((ending, [words for words, _ in lines]), *(value for _, values in lines for value in values))
