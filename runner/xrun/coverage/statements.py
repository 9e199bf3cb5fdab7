"""Finds the pieces of C and C++ code that should have machine code.

gcov lists only lines that have some. So it says nothing of an inline function or a template that is never used, or of a
branch whose condition is a constant. This reads the text for such pieces, without parsing the language in full.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from xrun.record.coverage import Span

_PUNCTUATION = re.compile(r"[(){};]")
_LABELS = r"(?:\s*(?:case\b(?:[^:]|::)*+:|\w+\s*:(?!:)|else\b|do\b))*+\s*"
_CONTROL = re.compile(rf"{_LABELS}(if|for|while|switch)\b")
_STATEMENT = re.compile(
    rf"(?s){_LABELS}(?P<statement>(?:return|throw)\b\s*[^\s;]"
    r"|[*\s]*\w+\s*(?:\[|\.|->|(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)"
    r"|(?P<callee>[\w:.>-]+)\s*\((?!\s*[*&]\s*\w+\s*\)\s*[(\[]))"
)
"""Matches the start of a statement that returns a value, assigns or calls. Declarations may have no machine code."""
_MAY_VANISH = re.compile(r"(?i:.*assert.*)|[A-Z_\d]+|_[_A-Z].*|va_\w+|asm|return|sizeof")
"""Matches the names of calls that may stand for nothing."""
_ATTRIBUTE = re.compile(r"\b(__attribute__|__declspec|alignas)\s*\(\(?[^()]*(\([^()]*\)[^()]*)*\)?\)")
_AFTER_PARAMETERS = re.compile(r"\)(\s*(const|noexcept|override|final|mutable|&+))*\s*(->.*)?$", re.DOTALL)
_TEMPLATE_PARAMETERS = re.compile(r"\btemplate\s*<([^<>]|<[^<>]*>)*>")
_HOLDS_DECLARATIONS = re.compile(r"\b(struct|union|enum|class|namespace)\b|\bextern\s*0\s*$|=\s*$")


@dataclass(frozen=True)
class _Scope:
    line: int
    holds_statements: bool
    is_body: bool
    """Whether it is surely that of a function or of a control statement."""
    earlier_semicolons: int


def executable_spans(text: str, macros: Collection[str]) -> list[Span]:
    """Return the bodies and the statements of a text that has no comments, literals or directives.

    `macros` has the names of the project's macros, whose calls may expand to nothing.
    """
    spans, scopes, semicolons = set[Span](), list[_Scope](), 0
    for before, mark, line, after_control in _pieces(text):
        if mark == "{":
            head = _TEMPLATE_PARAMETERS.sub("", _ATTRIBUTE.sub("", before[-2000:]))
            has_parameters = bool(_AFTER_PARAMETERS.search(head))
            holds_statements = has_parameters or not _HOLDS_DECLARATIONS.search(head)
            is_body = holds_statements and (after_control or bool(re.search(r"[)\]]|\belse\b", head)))
            scopes.append(_Scope(line, holds_statements, is_body, semicolons))
        elif mark == "}" and scopes:
            scope = scopes.pop()
            if scope.is_body and semicolons > scope.earlier_semicolons:
                spans.add((scope.line, line))
        elif mark == ";":
            semicolons += 1
            if scopes and scopes[-1].holds_statements and (found := _STATEMENT.match(before[:2000])):
                callee = found["callee"]
                if not callee or not (callee in macros or _MAY_VANISH.fullmatch(callee)):
                    spans.add((line - before.count("\n", found.start("statement")), line))
    return sorted(spans)


def _pieces(text: str) -> Iterator[tuple[str, str, int, bool]]:
    """Split the text at each `{`, `}` and `;` outside parentheses, and leave out heads such as `if (...)`.

    Yields each piece with the mark that ends it, the line of that mark, and whether it follows such a head.
    """
    start, depth, line, after_control = 0, 0, 1, False
    for found in _PUNCTUATION.finditer(text):
        mark = found[0]
        if mark in "()":
            depth = depth + 1 if mark == "(" else max(depth - 1, 0)
            if depth or not _CONTROL.match(text, start, found.start()):
                continue
        elif depth:
            continue
        before, start = text[start : found.start()], found.end()
        line += before.count("\n")
        if mark != ")":
            yield before, mark, line, after_control
        after_control = mark == ")"
