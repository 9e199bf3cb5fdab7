"""The project that a suite installs: what its pyproject.toml says, and where its files are."""

import re
import shutil
import tarfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from xrun.build.eviction import mark_used
from xrun.build.tree import Tree
from xrun.cache import file_digest
from xrun.errors import Mistake
from xrun.session import Session
from xrun.toolchains.git import git_output
from xrun.toolchains.trees import made_once


@dataclass(frozen=True, kw_only=True)
class Project:
    path: str
    """Its folder or its sdist, from the root of the suite's tree."""
    backend: str
    backend_path: tuple[str, ...]
    build_requires: tuple[str, ...]
    name: str
    dependencies: tuple[str, ...]
    """Those that pyproject.toml lists. The built wheel has the last word."""
    pythons: str
    """The versions of Python that it works with, such as ">=3.12"."""
    is_isolated: bool
    """Whether it states its build requirements. If not, its build can import all that the tests can."""
    tag: str
    """The last tag in git, from which many backends take the version. It is empty for an sdist."""
    repository: str
    """The top of its git checkout, from the root of the suite's tree, or "" if that is not part of the tree."""

    @property
    def version(self) -> str:
        return self.tag and (found[0] if (found := re.search(r"\d+(\.\d+)+", self.tag)) else "0.0")


def read_project(session: Session, folder: Path, path: str, tree: Tree) -> Project:
    checkouts = (
        each for each in (folder, *folder.parents) if each.is_relative_to(tree.root) and (each / ".git").exists()
    )
    is_sdist = (folder / "PKG-INFO").exists()
    tag = git_output(session, folder, "describe", "--tags", "--abbrev=0") or "0.0"
    file = folder / "pyproject.toml"
    try:
        document: dict[str, Any] = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
        system, project = document.get("build-system", {}), document.get("project", {})
        found = Project(
            path=path,
            backend=str(system.get("build-backend", "setuptools.build_meta:__legacy__")),
            backend_path=tuple(system.get("backend-path", ())),
            build_requires=tuple(system.get("requires", ["setuptools>=40.8.0", "packaging"])),
            name=canonicalize_name(project.get("name", "")),
            dependencies=tuple(project.get("dependencies", ())),
            pythons=str(SpecifierSet(project.get("requires-python", ""))),
            is_isolated="requires" in system,
            tag="" if is_sdist else tag.strip(),
            repository="" if is_sdist else next(map(tree.relative, checkouts), ""),
        )
        for requirement in (*found.build_requires, *found.dependencies):
            Requirement(requirement)
    except (OSError, ValueError, TypeError, AttributeError, InvalidRequirement) as error:
        raise Mistake(f"{file}: {str(error).splitlines()[0]}") from None
    return found


def unpacked_sdist(session: Session, archive: Path) -> Path:
    """Unpack an sdist into the cache, and return the project's folder there."""
    folder = Path(session.local.store, f"sdist-{file_digest(archive)}")

    def unpack(partial: Path) -> None:
        try:
            shutil.unpack_archive(archive, partial, **({} if archive.suffix == ".zip" else _SAFELY))
        except (OSError, EOFError, ValueError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise Mistake(f"cannot unpack {archive}: {error}") from None

    mark_used(session, session.local, PurePosixPath(folder), grown=True)
    made_once(session, folder, unpack)
    if not (found := [path.parent for path in folder.glob("*/PKG-INFO")]):
        raise Mistake(f"{archive} is not an sdist: it has no folder with a file PKG-INFO")
    return found[0]


_SAFELY: dict[str, Any] = {"filter": "data"} if hasattr(tarfile, "data_filter") else {}
"""Refuses members that lead out of the folder. Python has had it since 3.11.4, and Debian 12's has it too."""
