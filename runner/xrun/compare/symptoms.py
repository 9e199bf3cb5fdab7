"""A symptom says how a case fails, in a few characters that stay the same from run to run and while lines move.

It has two digests. The *outline* stands for which elements, lines or checks are wrong, and the *details* for the wrong
values themselves. They are kept apart since some failures, such as a read of uninitialised memory, have other values
each time.
"""

import re
from collections.abc import Callable, Iterable
from posixpath import basename

from xrun.cache import key

SourceLine = Callable[[str, int], str]
"""Is given a file's name as a message has it and a line number, and returns that line, or "" if it is not known."""

_SOURCE_FILE = r"[\w./+-]*\.(?i:[ch](?:c|h|pp|xx|\+\+)?|[it]pp|in[cl]|f(?:or|\d\d)?|pyx?|sh|pl|txt|cmake|build|test|s)"
_PLACE = re.compile(rf"""(?<![\w./+-])({_SOURCE_FILE})"?(?::\w*[A-Za-z_]\w*)?(?::? ?|\(|,? line )(\d+)\b(?::\d+)?""")
_INCIDENTAL = re.compile(
    r"(?i:\blines? ?[:=#]? ?\d+)|^ *\d* \| "  # a line number without its file, and a compiler's margin
    r"|/tmp/\S+|(?<![\w.])/(?:[^\s/:'\"]+/)+"  # folders of the machine
    r"|\b\d[\d.]* ?(?:[nuµm]?s|secs?|seconds?|min)\b|\b\d\d:\d\d:\d\d\b|\b\d{4}-\d\d-\d\d"  # times
    r"|\b0x0*[0-9a-f]{9,12}\b|==\d+=="  # addresses, and a sanitizer's process id
)
_OF_A_MEMORY_DUMP = re.compile(r"\s*(#\d+ 0x|(=>)?0x[0-9a-f]+: )")
_SAYS_PASSED = re.compile(r"(?i)\b(ok|pass(ed)?|success(ful)?)\b")
_SAYS_FAILED = re.compile(r"(?i)fail|error|mismatch|assert|expect|wrong|differ|not ok|\bbad\b|!=")
_WORD = re.compile(r"\b[A-Za-z_]+\b")


def symptom(outline: object, details: object) -> str:
    return f"{key(outline)[:6]}.{key(outline, details)[:6]}"


def outline_of(found: str) -> str:
    return found.partition(".")[0]


def joined_symptoms(parts: Iterable[tuple[object, str]]) -> str:
    """One symptom for several, each of which comes with a name."""
    parts = list(parts)
    return symptom([(name, outline_of(each)) for name, each in parts], parts)


def without_line_numbers(text: str, source_line: SourceLine = lambda *_: "") -> str:
    """Put the text of each line of source in the place of its number, so that it still says which check is meant."""
    return _PLACE.sub(lambda found: f"{basename(found[1])} {source_line(found[1], int(found[2]))}".rstrip(), text)


def steady(line: str, source_line: SourceLine = lambda *_: "") -> str:
    """A line without what changes while the fault stays the same."""
    return " ".join(_INCIDENTAL.sub(" ", without_line_numbers(line, source_line)).split())


def lines_about_failure(printed: str) -> list[str]:
    """All the lines, except those that only report a success. Of pytest's report, only what it marks as the failure."""
    lines = [line for line in printed.splitlines() if line.strip() and not _OF_A_MEMORY_DUMP.match(line)]
    if any(line.startswith("E   ") for line in lines) and any(line.startswith("> ") for line in lines):
        return [line for line in lines if line.startswith(("E ", "> "))]
    return [line for line in lines if _SAYS_FAILED.search(line) or not _SAYS_PASSED.search(line)]


def most_telling(printed: str, most: int) -> list[str]:
    """The first lines that speak of a failure, or else the last ones."""
    lines = lines_about_failure(printed)
    return list(filter(_SAYS_FAILED.search, lines))[:most] or lines[-most:]


def of_complaints(printed: str) -> str:
    """The outline of the lines that speak of a failure, for a script that passes and may print much else."""
    return outline_of(of_printed("", "\n".join(filter(_SAYS_FAILED.search, printed.splitlines())), lambda *_: ""))


def of_printed(ending: object, printed: str, source_line: SourceLine) -> str:
    """The order of the lines does not count, since threads and the two streams may come in any order."""
    lines = sorted(steady(line, source_line) for line in lines_about_failure(printed))
    return symptom((ending, sorted(_WORD.findall("\n".join(lines)))), lines)
