"""Reads FileCheck directives and matches them. Run as a program, it takes a file of directives and a file of output.

The `filecheck` package parses each pattern and turns it into a regular expression. The range of text in which each one
is searched for is worked out here, as LLVM does it, because the package lets a CHECK-NOT miss some text and see some
that it should not. The tests compare this module with LLVM's own FileCheck.
"""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from filecheck.compiler import compile_uops
from filecheck.error import CheckError, ParseError
from filecheck.ops import Capture, CheckOp, CountOp, Subst
from filecheck.options import Options
from filecheck.parser import Parser, pattern_for_opts

from xrun.errors import Mistake

_OPTIONS = Options(match_filename="")
_KIND = r"CHECK(?:-(?:NEXT|SAME|EMPTY|NOT|DAG|LABEL|COUNT-\d+))?(?:\{LITERAL\})?"
_DIRECTIVE = re.compile(rf"(?<![\w-])(?:(?P<comment>COM|RUN)|{_KIND}):")
_MISSPELT = re.compile(r"\W*(CHECK[-_]?(?i:NEXT|SAME|EMPTY|NOT|DAG|LABEL|COUNT)[\w-]*|CHECK(?= :))(?![^\s:;])")
_EXPRESSION = re.compile(r"\[\[#(?:[^\]]*:\s*[^\]\s]|\$?\w+\s*[-+(])")
_LINES_AFTER = {"NEXT": 1, "EMPTY": 1, "SAME": 0}
_Span = tuple[int, int]


def _canonical(data: bytes) -> str:
    """Decode text, and turn each run of spaces and tabs into one space, as LLVM does in patterns and output alike."""
    return re.sub(r" [ \t]+|\t[ \t]*", " ", data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n"))


def read_directives(data: bytes, name: str) -> list[CheckOp]:
    directives: list[CheckOp] = []
    for number, line in enumerate(_canonical(data).split("\n"), 1):
        try:
            if directive := _directive_on(line, number):
                _validate(directive, directives)
                directives.append(directive)
        except (ParseError, CheckError) as error:
            raise Mistake(f"{name}:{number}: {error.message}") from None
        except (ValueError, NotImplementedError) as error:
            raise Mistake(f"{name}:{number}: {error}") from None
    if not directives:
        raise Mistake(f"{name}: there is no CHECK: line, so it would match anything")
    return directives


def _directive_on(line: str, number: int) -> CheckOp | None:
    found = _DIRECTIVE.search(line)
    if not found and (misspelt := _MISSPELT.match(line)):
        raise ValueError(f"`{misspelt[1]}` would check nothing. Correct it and its colon, or put COM: before it.")
    if not found or found["comment"]:
        return None
    # Left to itself, the parser takes any line with COM or RUN and then CHECK for a comment.
    never = re.compile(r"(?!)")
    return next(Parser(_OPTIONS, io.StringIO(line[found.start() :]), pattern_for_opts(_OPTIONS)[0], never, number - 1))


def _validate(directive: CheckOp, earlier: list[CheckOp]) -> None:
    if directive.name in _LINES_AFTER and all(each.name in ("NOT", "DAG") for each in earlier):
        raise ValueError(f"{directive.check_name} needs a CHECK line before it")
    if directive.name == "EMPTY" and directive.arg:
        raise ValueError("CHECK-EMPTY takes no pattern")
    if not directive.is_literal and _EXPRESSION.search(directive.arg):
        raise ValueError("numeric expressions are not supported, only plain numeric variables")
    if directive.name == "LABEL" and any(isinstance(part, Capture | Subst) for part in directive.uops):
        raise ValueError("CHECK-LABEL cannot define or use a variable")
    compile_uops(directive, {part.variable: "x" for part in directive.uops if isinstance(part, Subst)}, _OPTIONS)


class _Matcher:
    def __init__(self, text: str) -> None:
        self._text = text
        self._variables: dict[str, str | int] = {}

    def run(self, directives: Sequence[CheckOp]) -> None:
        """Match all the directives, or raise `CheckError`.

        The labels cut the output into sections, and the directives before each label must match within its section.
        """
        start = first = 0
        for index, directive in enumerate(directives):
            if directive.name == "LABEL":
                end = self._find(directive, start, len(self._text))[1]
                self._section(directives[first : index + 1], start, end)
                start, first = end, index + 1
        self._section(directives[first:], start, len(self._text))

    def _section(self, directives: Sequence[CheckOp], start: int, end: int) -> None:
        excluded: list[CheckOp] = []
        for group in _groups(directives):
            if group[0].name == "NOT":
                excluded += group
                continue
            if group[0].name == "DAG":
                first, last = self._in_any_order(group, start, end)
            else:
                first, last = self._in_order(group[0], start, end)
            self._exclude(excluded, start, first)
            excluded, start = [], last
        self._exclude(excluded, start, end)

    def _in_order(self, directive: CheckOp, start: int, end: int) -> _Span:
        first, last = self._find(directive, start, end)
        for _ in range(directive.count - 1 if isinstance(directive, CountOp) else 0):
            last = self._find(directive, last, end)[1]
        if (lines := _LINES_AFTER.get(directive.name)) not in (None, self._text.count("\n", start, first)):
            due = self._line(start) + (lines or 0)
            raise CheckError(f"{_shown(directive)} matches line {self._line(first)} of stdout, not {due}", directive)
        return first, last

    def _in_any_order(self, group: list[CheckOp], start: int, end: int) -> _Span:
        """Match a group of CHECK-DAG directives, whose matches may not overlap.

        Returns the span that covers them all.
        """
        spans: list[_Span] = []
        for directive in group:
            span = self._find(directive, start, end)
            while overlapped := next((each for each in spans if span[0] < each[1] and each[0] < span[1]), None):
                span = self._find(directive, overlapped[1], end)
            spans = sorted([*spans, span])
        return spans[0][0], spans[-1][1]

    def _exclude(self, directives: list[CheckOp], start: int, end: int) -> None:
        for directive in directives:
            if span := self._search(directive, start, end):
                raise CheckError(f"{_shown(directive)} matches line {self._line(span[0])} of stdout", directive)

    def _find(self, directive: CheckOp, start: int, end: int) -> _Span:
        if span := self._search(directive, start, end):
            return span
        raise CheckError(f"{_shown(directive)} matches nothing from line {self._line(start)} of stdout on", directive)

    def _search(self, directive: CheckOp, start: int, end: int) -> _Span | None:
        if directive.name == "EMPTY":
            found = re.compile(r"\n$", re.MULTILINE).search(self._text, start, end)
            return (found.end(), found.end()) if found else None
        pattern, captures = compile_uops(replace(directive, name="CHECK"), self._variables, _OPTIONS)
        # In LLVM, ^ also matches where the search starts. In Python it does so only at the start of the string.
        shift = start if re.search(r"(?<![\[\\])\^", pattern.pattern) else 0
        found = pattern.search(self._text[shift:] if shift else self._text, start - shift, end - shift)
        if not found:
            return None
        # Only decimal numbers are converted. A hex number stays text, so that it is matched in hex again.
        for name, (group, read) in captures.items():
            self._variables[name] = int(found[group]) if read is int else found[group]
        return shift + found.start(), shift + found.end()

    def _line(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + 1


def _groups(directives: Sequence[CheckOp]) -> Iterator[list[CheckOp]]:
    """Split the directives into groups. Consecutive CHECK-DAG directives form one group, and any other stands alone."""
    for is_dag, run in groupby(directives, lambda directive: directive.name == "DAG"):
        if is_dag:
            yield list(run)
        else:
            yield from ([directive] for directive in run)


def _shown(directive: CheckOp) -> str:
    return f"`{directive.check_name}: {directive.arg}`"


def first_mismatch(patterns: bytes, output: bytes, name: str) -> str:
    """Describe the first directive that the output does not satisfy. The result is empty if all of them match."""
    try:
        _Matcher(_canonical(output)).run(read_directives(patterns, name))
    except CheckError as error:
        return f"{name}:{error.op.source_line}: {error.message}"
    return ""


if __name__ == "__main__":
    patterns_file, output_file = map(Path, sys.argv[1:])
    mismatch = first_mismatch(patterns_file.read_bytes(), output_file.read_bytes(), patterns_file.name)
    sys.stdout.buffer.write(mismatch.encode(errors="surrogateescape"))
