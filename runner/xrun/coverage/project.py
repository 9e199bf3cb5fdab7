"""The source files that count as the project's own code."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xrun.build.tree import snapshot
from xrun.coverage.outline import Outline, outline_of
from xrun.languages import HEADER_SUFFIXES, SOURCE_SUFFIXES
from xrun.session import Session
from xrun.suites.plan import Plan

ASSEMBLY_SUFFIXES = (".S", ".s")
COMPILED_SUFFIXES = (*SOURCE_SUFFIXES, *ASSEMBLY_SUFFIXES)
_INCLUDED_SUFFIXES = (*HEADER_SUFFIXES, ".inc", ".inl", ".ipp", ".tpp", ".tcc")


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
    root, files = Path(os.path.commonpath([plan.tree.root for plan in plans])), {}
    for tree in dict.fromkeys(plan.tree for plan in plans):
        for path, copy in snapshot(session, tree).items():
            if isinstance(copy, Path) and path.endswith((*COMPILED_SUFFIXES, *_INCLUDED_SUFFIXES)) and copy.is_file():
                name = str((tree.root / path).relative_to(root))
                files[name] = ProjectFile(name=name, in_tree=path, copy=copy)
    return root, dict(sorted(files.items()))
