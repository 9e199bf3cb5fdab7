"""Places in the project's own sources: which file a tool means, what stands there, and which `#if` it is under."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from posixpath import normpath

from xrun.build.tree import Tree, files_of
from xrun.coverage.outline import ALTERNATIVES, OPENING, Directive, outline_of
from xrun.record.model import Excerpt, Frame
from xrun.session import Session

_AROUND = 3


@dataclass(frozen=True)
class Branch:
    """One branch of an `#if`. `lines` are the numbers of the lines between its directive and the next one."""

    directive: str
    lines: range

    def __str__(self) -> str:
        return f"`{self.directive}` (line {self.lines.start - 1})"


@dataclass(frozen=True)
class Sources:
    session: Session
    tree: Tree

    def file_named(self, path: str) -> str:
        """The project's file that a compiler, a sanitizer or GDB means by a path. It is empty for any other file."""
        files, path = files_of(self.session, self.tree), normpath(path)
        if path.startswith(("/", "~")):
            inside = [
                path.removeprefix(f"{self.tree.root}/"),
                *(path[m.end() :] for m in re.finditer("/source/", path)),
            ]
            return next((name for name in inside if name in files), "")
        # A relative path starts in whatever folder the compiler ran in.
        tail = re.sub(r"^(\.\./)+(source/)?", "", path)
        matching = [tail] if tail in files else [name for name in files if name.endswith(f"/{tail}")]
        return matching[0] if len(matching) == 1 else ""

    def own_frames(self, frames: Iterable[Frame]) -> list[Frame]:
        named = ((frame, self.file_named(frame.file)) for frame in frames if frame.file and frame.line)
        return [Frame(function=frame.function, file=file, line=frame.line) for frame, file in named if file]

    def lines(self, file: str) -> list[str]:
        path = files_of(self.session, self.tree).get(file)
        return path.read_text(errors="replace").split("\n") if isinstance(path, Path) and path.is_file() else []

    def text_of(self, file: str, line: int) -> str:
        return "".join(self.lines(file)[line - 1 : line])

    def excerpt(self, source: str) -> Excerpt | None:
        file, _, line = source.rpartition(":")
        first = max(1, int(line) - _AROUND) if line.isdigit() else 0
        lines = self.lines(file)[first - 1 : int(line) + _AROUND] if first else []
        return Excerpt(file=file, first=first, lines=[each[:300] for each in lines]) if lines else None

    def branches_around(self, file: str, line: int) -> list[Branch]:
        """All the branches of the innermost `#if` that a line is under. An include guard does not count."""
        directives = outline_of(file, "\n".join(self.lines(file)).encode()).directives
        open_groups: list[list[Directive]] = []
        for each in directives:
            if each.name in OPENING:
                open_groups.append([])
            if open_groups and each.name in (*OPENING, *ALTERNATIVES, "endif"):
                open_groups[-1].append(each)
            if each.name == "endif" and open_groups and (group := open_groups.pop())[0].line < line < each.line:
                first, after = group[0], directives[directives.index(group[0]) + 1]
                if (first.name, after.name) == ("ifndef", "define") and after.text.split()[:1] == [first.text]:
                    return []
                return [
                    Branch(" ".join([f"#{start.name}", *start.text.split()]), range(start.line + 1, end.line))
                    for start, end in pairwise(group)
                ]
        return []
