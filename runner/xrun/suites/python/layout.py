"""Where a suite's tests, its project and pytest's configuration lie, and the tree that holds them all."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xrun.build.tree import Tree, tree_around
from xrun.errors import Mistake, near_miss
from xrun.session import Session
from xrun.suites.python.project import Project, read_project, unpacked_sdist
from xrun.suites.python.settings import PytestSuite

TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_CONFIGURATIONS = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
"""In the order in which pytest tries them."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    tree: Tree
    project: Project | None
    wheel_files: dict[Path, str]
    """The name in the tree of each file under `wheels`."""
    tests: tuple[str, ...]
    """The names in the tree of the paths under `pytest`."""
    is_configured: bool
    """Whether pytest will find a configuration file in the tree."""
    least_pytest: str
    """The oldest pytest that understands and accepts that file, or "" for any."""


def read_layout(session: Session, name: str, suite: PytestSuite, matrix_folder: Path) -> Layout:
    base, install, paths = suite.source or matrix_folder, suite.install, _test_paths(suite)
    sources = unpacked_sdist(session, install) if install and install.is_file() else install
    lacking, top = [path for path in paths if not (base / path).exists()], None
    # An sdist is all that the suite needs, unless the tests are the matrix's own.
    if sources and sources != install and (lacking or not paths) and all((sources / path).exists() for path in paths):
        base, install, top, lacking = sources, sources, sources, []
    if lacking:
        nearby = [each.name for each in (base / lacking[0]).parent.glob("*")]
        also = f", nor in {install.name}" if install and sources != install else ""
        hint = near_miss(Path(lacking[0]).name, nearby)
        raise Mistake(f"the suite {name} names the tests {lacking[0]}, which are not in {base}{also}. {hint}".strip())
    tests = [Path(os.path.normpath(base / path)) for path in paths]
    starts = [Path(os.path.commonpath(tests)), *tests] if tests else [base]
    configuration = next(filter(None, (_configuration_above(start, top) for start in starts)), None)
    # pytest loads each conftest.py from the tests up to its configuration file.
    last = configuration[0].parent if configuration else Path(os.path.commonpath([base, *tests]))
    above = (folder for start in starts for folder in (start, *start.parents) if folder.is_relative_to(last))
    conftests = [path for folder in above if (path := folder / "conftest.py").is_file()]
    needed = [*tests, *filter(None, [install, configuration and configuration[0]]), *conftests]
    wheels = [each for part in (suite, *suite.overrides) for each in part.wheels if isinstance(each, Path)]
    # A wheel or an sdist is taken even if git ignores it, as it usually does.
    archives = [*wheels, *([install] if install and install.is_file() else [])]
    tree = tree_around(base, suite.files, [*(path for path in needed if not path.is_relative_to(base)), *archives])
    return Layout(
        tree=tree,
        project=read_project(session, sources, tree.relative(install), tree) if sources and install else None,
        wheel_files={path: tree.relative(path) for path in wheels},
        tests=tuple(map(tree.relative, tests)),
        is_configured=configuration is not None,
        least_pytest=configuration[1] if configuration else "",
    )


def _test_paths(suite: PytestSuite) -> list[str]:
    """The words under `pytest` that are certain to be paths, since no option has come before them."""
    options = [index for index, word in enumerate(suite.pytest) if word.startswith("-")]
    words = suite.pytest[: options[0]] if options else suite.pytest
    return [] if suite.runs_installed_tests else [word.partition("::")[0] for word in words]


def _configuration_above(start: Path, top: Path | None) -> tuple[Path, str] | None:
    """The file that pytest would take for tests in `start`, with the oldest pytest that it is for."""
    for folder in (each for each in (start, *start.parents) if top is None or each.is_relative_to(top)):
        for path in (folder / name for name in _CONFIGURATIONS):
            with suppress(OSError):
                if (least := _least_pytest(path.name, path.read_text("utf-8-sig", "replace"))) is not None:
                    return path, least
    return None


def _least_pytest(name: str, text: str) -> str | None:
    """None if the file has no settings for pytest. Older releases would silently pass over the forms of version 9."""
    stated = re.search(r"""(?m)^\s*(?:[\w.]*\.)?minversion\s*=\s*["']?(\d+(\.\d+)*)""", text.partition("pytest")[2])
    least = stated[1] if stated else ""
    if name.endswith(("pytest.toml", "pytest.ini")):
        return "9" if name.endswith(".toml") else least
    if name != "pyproject.toml":
        return least if re.search(r"(?m)^\[(tool:)?pytest\]", text) else None
    try:
        settings = tomllib.loads(text).get("tool", {}).get("pytest")
    except (tomllib.TOMLDecodeError, AttributeError):
        return ""  # pytest will say what is wrong with it
    return None if not isinstance(settings, dict) or not settings else least if "ini_options" in settings else "9"
