"""Finds the structure of a source file: its lines of code, its directives and its `#if` branches."""

import re
import zlib
from dataclasses import dataclass, field

from xrun.platforms.languages import FORTRAN, language_of
from xrun.record.coverage import Branch

_LITERAL = r"""R"(?P<mark>[^()\s\\]{0,16})\(.*?\)(?P=mark)"|"(?:\\.|[^"\\\n])*"|'(?:\\[^'\n]*|\\'|[^'\\\n]{1,4})'"""
_COMMENT_OR_LITERAL = re.compile(rf"(?s)(?P<comment>/\*.*?\*/|//(?:\\\n|[^\n])*)|{_LITERAL}")
_FORTRAN_COMMENT = re.compile(r"(?m)^[ \t]*!.*")
_FIXED_FORM_COMMENT = re.compile(r"(?m)^[cC*].*")
_JOINED = "\0"
"""Stands before a newline that does not end a directive, because it is inside a comment or a string."""
_DIRECTIVE = re.compile(r"(?s)\s*#\s*(\w*)(.*)")
OPENING = ("if", "ifdef", "ifndef")
ALTERNATIVES = ("elif", "elifdef", "elifndef", "else")
_NOT_CODE = ("", "pragma", "error", "warning", "ident")
"""Directives of which the preprocessor's output may show nothing."""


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
    parents: list[int | None] = field(default_factory=list)
    """For each branch, the index of the one around it."""
    own_lines: list[set[int]] = field(default_factory=list)
    """For each branch, its lines of code that are not in a branch inside it."""

    @property
    def renumbers(self) -> bool:
        """Whether it has `#line`, after which the tools report other files and lines."""
        return any(each.name == "line" or each.name.isdigit() for each in self.directives)

    def conditions_of(self, index: int | None) -> list[str]:
        """The condition of a branch, and then those of the branches around it."""
        return [] if index is None else [self.branches[index].condition, *self.conditions_of(self.parents[index])]

    def fingerprints(self) -> list[int]:
        """A checksum of each line, which is 0 only for those that are not code. With these, `diff` follows an edit."""
        return [
            zlib.crc32("".join(text.split()).encode()) % 999_983 + 1 if number in self.code else 0
            for number, text in enumerate(self.lines, 1)
        ]

    def plain_text(self, left_out: set[int]) -> str:
        """The text without comments, literals and directives, and without the lines `left_out`."""
        kept = (text if at in self.statements and at not in left_out else "" for at, text in enumerate(self.lines, 1))
        return _COMMENT_OR_LITERAL.sub(lambda found: "0" + "\n" * found[0].count("\n"), "\n".join(kept))

    def named_by(self, directive: str) -> list[str]:
        """The macros that it defines, for `define`, or the files that it includes, for `include`."""
        pattern = re.compile(r"\w+" if directive == "define" else r'(?<=["<])[^">]+')
        return [found[0] for each in self.directives if each.name == directive and (found := pattern.search(each.text))]


def outline_of(name: str, data: bytes) -> Outline:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    if language_of(name) == FORTRAN:
        text = _FORTRAN_COMMENT.sub("", text)
        text = text if name[-1].isdigit() else _FIXED_FORM_COMMENT.sub("", text)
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
    outline.parents.append(open_branches[-1] if open_branches else None)
    open_branches.append(directive.branch)
    outline.branches.append(Branch(first=0, last=0, condition=condition))
    outline.own_lines.append(set())
