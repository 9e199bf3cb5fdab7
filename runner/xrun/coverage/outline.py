"""Finds the structure of a source file: its lines of code, its `#if` branches and its blocks of statements."""

import re
import zlib
from dataclasses import dataclass, field

from xrun.languages import FORTRAN, language_of
from xrun.record.coverage import Branch, Span

_LITERAL = r"""R"(?P<mark>[^()\s\\]{0,16})\(.*?\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|'(?:\\[^'\n]*|\\'|[^'\\\n]{1,4})'"""
_COMMENT_OR_LITERAL = re.compile(rf"(?s)(?P<comment>/\*.*?\*/|//(?:\\\n|[^\n])*)|{_LITERAL}")
_FORTRAN_COMMENT = re.compile(r"(?m)^[ \t]*!.*")
_JOINED = "\0"
"""Stands before a newline that does not end a directive, because it is inside a comment or a string."""
_DIRECTIVE = re.compile(r"(?s)\s*#\s*(\w*)(.*)")
OPENING = ("if", "ifdef", "ifndef")
ALTERNATIVES = ("elif", "elifdef", "elifndef", "else")
_NOT_CODE = ("", "pragma", "error", "warning", "ident")
"""Directives of which the preprocessor's output may show nothing."""
_BRACE = re.compile(r"[{};]")
_STARTS_STATEMENTS = re.compile(r"(\)(\s*(const|noexcept|override|final|mutable))*(\s*->[^()]*)?|\belse)\s*$")
_DECLARES_TYPE = re.compile(r"\b(struct|union|enum|class|namespace)\b[^(]*(__attribute__|alignas|decltype)\s*\(")


@dataclass
class Directive:
    name: str
    text: str
    line: int
    branch: int | None = None
    """The index of the branch that it opens."""


@dataclass
class Outline:
    lines: list[str]
    """The file's lines without their comments."""
    code: set[int] = field(default_factory=set)
    """The numbers of the lines that are more than a comment or a conditional directive."""
    statements: set[int] = field(default_factory=set)
    """The lines of `code` that are not directives."""
    directives: list[Directive] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    """In the order in which they open. Those without code are included, so that `Directive.branch` stays valid."""
    own_lines: list[set[int]] = field(default_factory=list)
    """For each branch, its lines of code that are not in a branch inside it."""

    @property
    def renumbers(self) -> bool:
        """Whether it has `#line`, after which the tools report other files and lines."""
        return any(each.name == "line" or each.name.isdigit() for each in self.directives)

    def fingerprints(self) -> list[int]:
        """A checksum of each line, which is 0 only for those that are not code. With these, `diff` follows an edit."""
        return [
            zlib.crc32("".join(text.split()).encode()) % 999_983 + 1 if number in self.code else 0
            for number, text in enumerate(self.lines, 1)
        ]

    def blocks(self, left_out: set[int]) -> list[Span]:
        """The bodies of functions and statements, from `{` to `}`, when the lines `left_out` are not there."""
        kept = (text if at in self.statements and at not in left_out else "" for at, text in enumerate(self.lines, 1))
        text = _COMMENT_OR_LITERAL.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(kept))
        blocks, opened, line, start, semicolons = list[Span](), list[tuple[int, bool, int]](), 1, 0, 0
        for found in _BRACE.finditer(text):
            before, start = text[start : found.start()], found.end()
            line += before.count("\n")
            if found[0] == ";":
                semicolons += 1
            elif found[0] == "{":
                is_body = bool(_STARTS_STATEMENTS.search(before[-200:])) and not _DECLARES_TYPE.search(before)
                opened.append((line, is_body, semicolons))
            elif opened:
                first, is_body, earlier = opened.pop()
                if is_body and semicolons > earlier:
                    blocks.append((first, line))
        return sorted(blocks)


def outline_of(name: str, data: bytes) -> Outline:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if language_of(name) == FORTRAN:
        text = _FORTRAN_COMMENT.sub("", text)
    else:
        text = _COMMENT_OR_LITERAL.sub(_without_comment, text)
    outline = Outline([line.removesuffix(_JOINED) for line in text.removesuffix("\n").split("\n")])
    open_branches: list[int] = []
    line = 1
    for whole in re.split(rf"(?<![\\{_JOINED}])\n", text.removesuffix("\n")):
        numbers = range(line, line := line + whole.count("\n") + 1)
        filled = {number for number in numbers if outline.lines[number - 1].strip()}
        if found := _DIRECTIVE.fullmatch(whole.replace("\\\n", "").replace(f"{_JOINED}\n", " ")):
            directive = Directive(found[1], found[2].strip(), numbers[0])
            outline.directives.append(directive)
            if directive.name in (*OPENING, *ALTERNATIVES, "endif"):
                _follow_conditional(outline, directive, open_branches)
                continue
            if directive.name in _NOT_CODE:
                continue
        else:
            outline.statements |= filled
        if filled:
            outline.code |= filled
            for index in open_branches:
                branch = outline.branches[index]
                branch.first, branch.last = branch.first or min(filled), max(filled)
            if open_branches:
                outline.own_lines[open_branches[-1]] |= filled
    return outline


def _without_comment(found: re.Match[str]) -> str:
    if found["comment"]:
        return " " + f"{_JOINED}\n" * found[0].count("\n")
    return found[0].replace("\n", f"{_JOINED}\n") if found[0].startswith("R") else found[0]


def _follow_conditional(outline: Outline, directive: Directive, open_branches: list[int]) -> None:
    ended = outline.branches[open_branches.pop()] if directive.name not in OPENING and open_branches else None
    if directive.name == "endif":
        return
    if directive.name == "else":
        condition = f"#else of {ended.condition}" if ended else "#else"
    elif directive.name.endswith("def"):
        condition = f"!{directive.text}" if directive.name.endswith("ndef") else directive.text
    else:
        condition = re.sub(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))", r"\1\2", " ".join(directive.text.split()))
        condition = re.sub(r"^\(([^()]*)\)$", r"\1", condition)
    directive.branch = len(outline.branches)
    open_branches.append(directive.branch)
    outline.branches.append(Branch(first=0, last=0, condition=condition))
    outline.own_lines.append(set())
