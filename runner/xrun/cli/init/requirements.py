"""The requirements that a Python project declares. No other name is fetched, as it could be a stranger's package."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from xrun.build.wheels import name_in
from xrun.cli.init.reading import text_of
from xrun.cli.init.trial import HOST
from xrun.errors import Unavailable
from xrun.platforms.arch import ARCHS
from xrun.session import Session
from xrun.toolchains.python import in_debian, modules_of

_IS_FOR_TESTS = re.compile(r"(requirements[-_/])?(py|unit)?test(s|ing)?([-_/]requirements)?")
_WELL_KNOWN = ("numpy", "scipy", "pandas", "matplotlib", "h5py", "scikit-learn", "pillow", "hypothesis", "cython")
"""Projects often forget to declare these."""


def strings_in(*values: object) -> list[str]:
    """The strings in lists and tables of any depth."""
    inner = (each.values() if isinstance(each, dict) else each for each in values if isinstance(each, dict | list))
    return [each for each in values if isinstance(each, str)] + [text for each in inner for text in strings_in(*each)]


class Declared:
    def __init__(self, top: Path, document: dict[str, Any], files: Iterable[Path | str]) -> None:
        """`document` is pyproject.toml, and `files` has the tests and pytest's other settings."""
        texts = [repr(document.get("tool", {}).get("pytest")), *(text_of(top / name) for name in files)]
        self._mentions, self._dropped = "\n".join(texts), set[str]()
        self.name = canonicalize_name(str(document.get("project", {}).get("name", "")))
        self.for_build = strings_in(document.get("build-system", {}).get("requires"))
        self.lists: dict[str, list[str]] = {"": strings_in(document.get("project", {}).get("dependencies"))}
        """By the name of each extra, dependency group and file. The project's own dependencies are under ""."""
        for name, entries in document.get("dependency-groups", {}).items():
            # A group that includes another is written like a project that requires an extra of its own.
            included = (f"self[{each['include-group']}]" if isinstance(each, dict) else each for each in entries)
            self.lists[name] = list(included)
        for path in (path for each in ("*requirements*", "requirements/*", "test*/req*") for path in top.glob(each)):
            lines = (line.partition("#")[0] for line in text_of(path).splitlines())
            self.lists[str(path.relative_to(top).with_suffix(""))] = list(lines) if path.suffix == ".txt" else []

    def add_metadata(self, requirements: Iterable[str]) -> None:
        """Take in the built wheel's Requires-Dist, which has the extras wherever the project defines them."""
        for requirement in map(Requirement, requirements):
            extra = found[1] if (found := re.search(r'extra == "(.*?)"', str(requirement.marker))) else ""
            if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
                requirement.marker = None
                self.lists.setdefault(extra, []).append(str(requirement))

    def among(self, names: Iterable[str], seen: frozenset[str] = frozenset()) -> list[str]:
        """The requirements in these lists, and in those that they include."""
        found: list[str] = []
        for name in (name for name in names if name not in seen):
            for text in self.lists.get(name, ()):
                with suppress(InvalidRequirement):  # a file may have pip's options too
                    requirement = Requirement(text)
                    if name_in(text) in ("self", self.name):
                        found += self.among(sorted(requirement.extras), seen | {name})
                    elif not requirement.url and name_in(text) not in self._dropped:
                        found.append(str(requirement))
        return list(dict.fromkeys(found))

    def for_tests(self) -> list[str]:
        """All that is listed for the tests, and from the other lists, pytest and the plugins that the tests mention."""
        chosen = self.among(filter(_IS_FOR_TESTS.fullmatch, self.lists))
        for text in self.among(self.lists):
            plugin = re.fullmatch(r"pytest(?:-(.*))?", name_in(text))
            if plugin and (plugin[1] or "") in self._mentions and name_in(text) not in map(name_in, chosen):
                chosen.append(text)
        # Tests that skip themselves without one of these two would leave most of a numeric project untested.
        optional = set(re.findall(r"importorskip\(\W(numpy|scipy)\b", self._mentions))
        return chosen + sorted(optional - {self.name, *self._dropped, *map(name_in, chosen)})

    def drop(self, name: str) -> list[str]:
        """Do without a package in the tests. Returns the requirements that named it."""
        requirements = [text for text in self.for_tests() if name_in(text) == name]
        self._dropped.add(name)
        return requirements

    def source_of(self, session: Session, module: str) -> tuple[str, str]:
        """The key of the matrix, and the name under it, that bring a module. The name is "" if nothing is known."""
        for text in (*self.among(self.lists), *_WELL_KNOWN):
            if canonicalize_name(module) in modules_of(name_in(text)):
                return "wheels", text
        with suppress(Unavailable, InvalidRequirement):
            if found := in_debian(session, ARCHS[HOST], None, module):
                return "packages", found[0]
        return "packages", ""
