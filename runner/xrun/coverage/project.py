"""The source files that count as the project's own code."""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from posixpath import basename

from xrun.build.tree import snapshot
from xrun.coverage.outline import Outline, outline_of
from xrun.platforms.languages import HEADER_SUFFIXES, SOURCE_SUFFIXES
from xrun.session import Session
from xrun.suites.plan import Plan

ASSEMBLY_SUFFIXES = (".S", ".s")
COMPILED_SUFFIXES = (*SOURCE_SUFFIXES, *ASSEMBLY_SUFFIXES)
_INCLUDED_SUFFIXES = (*HEADER_SUFFIXES, ".inc", ".inl", ".ipp", ".tpp", ".tcc")
_OTHER_SOURCE = re.compile(r"\.(([ch](pp|xx)?|cc)\.(in|src|cmake)|cu|cuh|hip|asm|ispc|pyx|rs)$")


@dataclass(frozen=True, kw_only=True, eq=False)
class ProjectFile:
    name: str
    in_tree: str
    """Its path from the root of its suite's tree, which is its path in a build's copy of the sources."""
    copy: Path

    @cached_property
    def checksum(self) -> str:
        return hashlib.md5(self.copy.read_bytes(), usedforsecurity=False).hexdigest()

    @cached_property
    def outline(self) -> Outline:
        return outline_of(self.name, self.copy.read_bytes())


def project_files(session: Session, plans: Collection[Plan]) -> tuple[Path, dict[str, ProjectFile]]:
    """Return the folder that holds the trees of all these suites, and their source files by their paths from it."""
    root, everything = Path(os.path.commonpath([plan.tree.root for plan in plans])), {}
    for tree in dict.fromkeys(plan.tree for plan in plans):
        for path, copy in snapshot(session, tree).items():
            if isinstance(copy, Path) and copy.is_file():
                name = str((tree.root / path).relative_to(root))
                everything[name] = ProjectFile(name=name, in_tree=path, copy=copy)
    sources = {name: file for name, file in everything.items() if name.endswith(COMPILED_SUFFIXES + _INCLUDED_SUFFIXES)}
    # A file of any name is code if a source includes it.
    included = {basename(path) for file in sources.values() for path in file.outline.named_by("include")}
    others = {name: file for name, file in everything.items() if basename(name) in included}
    return root, dict(sorted((sources | others).items()))


def unmeasured_sources(session: Session, plans: Collection[Plan]) -> list[str]:
    """The files that hold code, and that the cell's compiler does not get as they are."""
    return sorted({name for plan in plans for name in snapshot(session, plan.tree) if _OTHER_SOURCE.search(name)})
