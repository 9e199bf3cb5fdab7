"""Reads a Python project: where its tests are, and which packages they need."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from xrun.cli.init.proposal import NO_TESTS, Keys, Proposal
from xrun.cli.init.reading import text_of
from xrun.cli.init.trial import Trials
from xrun.platforms.languages import SOURCE_SUFFIXES

_TEST_FILE = re.compile(r"(test_.*|.*_test)\.py")
_SETTINGS_FILES = ("pytest.ini", "tox.ini", "setup.cfg")
_TEST_FOLDER = re.compile(r"(unit_?)?test(s|ing)?")
_NOT_THE_PROJECTS_TESTS = re.compile(r"(?i)third.?party|vendor|extern(al)?|subprojects|examples?|bench\w*|docs?|build")
_FROM_DEBIAN = {
    "numpy": "numpy",
    "scipy": "scipy",
    "pandas": "pandas",
    "matplotlib": "matplotlib",
    "h5py": "h5py",
    "scikit-learn": "sklearn",
    "pillow": "PIL",
}
"""Compiled packages that lack wheels for some architectures, each with its module, after which Debian names it."""
_NAME = re.compile(r"[\w.-]+")


@dataclass(frozen=True)
class PythonProject:
    is_installable: bool
    tests: int
    """The number of test files."""
    places: list[str]
    packages: list[str]
    wheels: list[str]


def propose_python(trials: Trials, files: list[Path]) -> Proposal | None:
    """Returns None unless the folder holds a Python project."""
    project = read_python(trials.top, files)
    if not project.is_installable and (not project.tests or any(path.suffix in SOURCE_SUFFIXES for path in files)):
        return None
    places = project.places or ["tests"]
    keys: Keys = {"pytest": places[0] if len(places) == 1 and " " not in places[0] else places}
    keys |= {"install": "."} if project.is_installable else {}
    guesses = [] if project.tests else [f"{NO_TESTS} Name their folder under `pytest`."]
    if project.packages:
        keys["packages"] = project.packages
        guesses.append("Debian's versions of these packages will do. Unlike wheels, they exist for s390x.")
    if project.wheels:
        keys["wheels"] = project.wheels
        guesses.append("the tests need these wheels, and no others.")
    summary = "This is a Python project. Each of its tests will be a case."
    return Proposal(summary=summary, keys=keys, guesses=guesses, tests=project.tests)


def read_python(top: Path, files: list[Path]) -> PythonProject:
    document: dict[str, Any] = {}
    with suppress(tomllib.TOMLDecodeError):
        document = tomllib.loads(text_of(top / "pyproject.toml"))
    tests = [path.relative_to(top) for path in files if _TEST_FILE.fullmatch(path.name)]
    tests = [path for path in tests if not any(map(_NOT_THE_PROJECTS_TESTS.fullmatch, path.parts))]
    with_conftests = [*tests, *(path.relative_to(top) for path in files if path.name == "conftest.py")]
    imports = r"(?m)^(?:import|from) +(\w+)"
    imported = {name for path in with_conftests for name in re.findall(imports, text_of(top / path))}
    project = document.get("project")
    project = project if isinstance(project, dict) else {}
    imported -= {str(project.get("name")), *(path.parent.name for path in files if path.name == "__init__.py")}
    needed = {_name(each) for each in _strings(project.get("dependencies"), document.get("build-system"))}
    needed |= {canonicalize_name(each) for each in re.findall(r"""["'\s]([\w-]+)""", _setup_text(top))}
    packages = [name for name, module in _FROM_DEBIAN.items() if name in needed or module in imported]
    packages = [name for name in packages if name != canonicalize_name(str(project.get("name", "")))]
    return PythonProject(
        is_installable=bool(project) or "build-system" in document or (top / "setup.py").is_file(),
        tests=len(tests),
        places=_stated_places(top, document) or _places(tests),
        packages=[f"python3-{_FROM_DEBIAN[name].lower()}" for name in packages],
        wheels=[each for each in _test_requirements(top, document, imported) if _name(each) not in packages],
    )


def _name(requirement: str) -> str:
    return canonicalize_name(found[0]) if (found := _NAME.match(requirement.strip())) else ""


def _strings(*values: object) -> list[str]:
    """The strings in lists and tables of any depth."""
    inner = (each.values() if isinstance(each, dict) else each for each in values if isinstance(each, dict | list))
    return [each for each in values if isinstance(each, str)] + [text for each in inner for text in _strings(*each)]


def _setup_text(top: Path) -> str:
    text = text_of(top / "setup.py") + text_of(top / "setup.cfg")
    return " ".join(re.findall(r"install_requires *= *(\[[^]]*|(?:\n[ \t]+.*)+)", text))


def _test_requirements(top: Path, document: dict[str, Any], imported: set[str]) -> list[str]:
    """The optional requirements that the tests import, and the plugins that pytest's settings mention.

    Only names that the project itself declares are taken, since a guessed name could fetch a stranger's package.
    """
    project = document.get("project")
    declared = _strings(project.get("optional-dependencies") if isinstance(project, dict) else None)
    declared += _strings(document.get("dependency-groups"))
    for path in sorted([*top.glob("*requirements*.txt"), *top.glob("requirements/*.txt")]):
        declared += [line.partition("#")[0].strip() for line in text_of(path).splitlines() if _NAME.match(line)]
    extras = re.search(r"(?ms)^\[options\.extras_require\](.*?)(^\[|\Z)", text_of(top / "setup.cfg"))
    declared += re.findall(r"(?m)^[ \t]+(\w.*?)\s*$", extras[1]) if extras else []
    modules = {canonicalize_name(module) for module in imported} - {"pytest"}
    settings = "\n".join(text_of(top / name) for name in ("pytest.ini", "setup.cfg", "tox.ini"))
    settings += repr(document.get("tool", {}).get("pytest", ""))
    chosen: dict[str, str] = {}
    for requirement in declared:
        name = _name(requirement)
        is_imported = not modules.isdisjoint([name, name.removesuffix("-py"), name.removeprefix("py")])
        is_plugin = name.startswith("pytest-") and name.removeprefix("pytest-") in settings.replace("-n ", "xdist")
        if is_imported or is_plugin:
            chosen.setdefault(name, requirement)
    return list(chosen.values())


def _stated_places(top: Path, document: dict[str, Any]) -> list[str]:
    settings = document.get("tool", {}).get("pytest", {})
    places = _strings(settings.get("ini_options", settings).get("testpaths"))
    for name in _SETTINGS_FILES:
        places = places or re.findall(r"(?m)^testpaths *=(.*(?:\n[ \t]+.*)*)", text_of(top / name))[:1]
    # Doctests lie outside the folders of tests, so pytest must start at the top, as it does by itself.
    if not places and any("--doctest" in text_of(top / name) for name in ("pyproject.toml", *_SETTINGS_FILES)):
        return ["."]
    return [word for text in places for word in text.split() if (top / word).exists()]


def _places(tests: list[Path]) -> list[str]:
    def folder_of(path: Path) -> Path:
        named = [parent for parent in path.parents if _TEST_FOLDER.fullmatch(parent.name)]
        return named[-1] if named else path.parent

    folders = list(dict.fromkeys(map(folder_of, tests)))
    if len(folders) > 3 or Path() in folders:
        return [os.path.commonpath(folders) or "."]
    return list(map(str, folders))
