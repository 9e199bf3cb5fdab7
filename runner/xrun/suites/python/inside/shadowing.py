"""Keeps the sources of an installed package from being imported in its place, however their folder gets on `sys.path`.

Tests often lie among those sources, as in `package/tests/test_x.py`. They are imported from there, and become modules
of the installed package.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import machinery
from types import ModuleType
from typing import Any

from .hooks import after_import

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)
_IGNORE_MISMATCH = "PY_IGNORE_IMPORTMISMATCH"
_SOURCE = os.path.realpath(f"{sys.prefix}/source") + "/"

test_files: set[str] = set()
"""The real paths of the files that pytest is about to import as tests."""
_installed_as: dict[str, str] = {}
"""Maps each shadowed folder or file of the sources to the place where it is installed."""


def _is_test_file(path: str) -> bool:
    name = os.path.basename(path)
    return name.endswith("_test.py") or (name.startswith("test_") and name.endswith(".py")) or path in test_files


def _installed_copy(path: str) -> str:
    """For a file of the sources that is no test, the installed file that takes its place, if there is one."""
    real = os.path.realpath(path)
    for source, installed in _installed_as.items():
        if f"{real}/".startswith(f"{source}/") and real not in test_files and not real.endswith("/conftest.py"):
            copy = installed + (real[len(source) :] or ".py")
            return copy if os.path.isfile(copy) else ""
    return ""


class _AroundSources(machinery.FileFinder):
    """For a folder that holds the sources of installed packages, such as `src`."""

    def __init__(self, path: str, installed: dict[str, str]) -> None:
        super().__init__(path, *_LOADERS)
        self._installed = installed

    def find_spec(self, fullname: str, target: object = None) -> machinery.ModuleSpec | None:
        if fullname in self._installed:
            return machinery.PathFinder.find_spec(fullname, [self._installed[fullname]])
        return super().find_spec(fullname)


class _InsidePackage(machinery.FileFinder):
    """For a folder of an installed package. `relative` is its path from the top of the package."""

    def __init__(self, package: str, relative: str) -> None:
        super().__init__(package + relative, *_LOADERS)
        sources = (source for source, installed in _installed_as.items() if installed == package)
        self._sources = [machinery.FileFinder(source + relative, _LOADERS[1]) for source in sources]
        self._relative = relative

    def find_spec(self, fullname: str, target: object = None) -> machinery.ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        in_sources = [spec for finder in self._sources if (spec := finder.find_spec(fullname))]
        for spec in in_sources:
            if name == "conftest" or spec.origin in test_files:
                return spec
        if installed := super().find_spec(fullname):
            return installed
        return next((spec for spec in in_sources if self._belongs_to_tests(spec)), None)

    def _belongs_to_tests(self, spec: machinery.ModuleSpec) -> bool:
        """Whether a module that the installed package lacks is a test, a helper beside tests, or on the way to one."""
        path = next(iter(spec.submodule_search_locations or [str(spec.origin)]))
        if _is_test_file(path) or any(each.startswith(f"{path}/") for each in test_files):
            return True
        for _ in range(self._relative.count("/") + 1):
            is_named_so = "test" in os.path.basename(path)
            if is_named_so and any(_is_test_file(name) for _, _, names in os.walk(path) for name in names):
                return True
            path = os.path.dirname(path)
        return False


def _finder_for(path: str) -> machinery.FileFinder:
    real = os.path.realpath(path)
    for source, installed in _installed_as.items():
        for package in (source, installed):
            if f"{real}/".startswith(f"{package}/"):
                return _InsidePackage(installed, real[len(package) :])
    beside = {
        os.path.basename(installed): os.path.dirname(installed)
        for source, installed in _installed_as.items()
        if os.path.dirname(source) == real
    }
    if not beside:
        raise ImportError("leaves this folder to the usual finder")
    return _AroundSources(path, beside)


def install(sources: list[str], folders: list[str]) -> None:
    for source in sources:
        name = os.path.basename(source).removesuffix(".py")
        for folder in (each for each in folders if machinery.PathFinder.find_spec(name, [each])):
            _installed_as.setdefault(os.path.realpath(source), f"{folder}/{name}")
    sys.path_hooks.insert(0, _finder_for)
    sys.path_importer_cache.clear()
    from_location = importlib.util.spec_from_file_location

    def spec_from_file_location(name: str, location: Any = None, **options: Any) -> machinery.ModuleSpec | None:
        """No finder is asked for a module that is loaded by its path, as under pytest's --import-mode=importlib."""
        return from_location(name, (location and _installed_copy(os.fspath(location))) or location, **options)

    importlib.util.spec_from_file_location = spec_from_file_location
    after_import("_pytest.pathlib", _let_pytest_accept_installed_copies)


def _let_pytest_accept_installed_copies(module: ModuleType) -> None:
    """Under --import-mode=importlib, newer pytests refuse a module that is not at the path which they asked for."""
    if matches := getattr(module, "spec_matches_module_path", None):
        vars(module)["spec_matches_module_path"] = lambda spec, path: matches(
            spec, type(path)(_installed_copy(str(path)) or path)
        )


@contextmanager
def taken_from_installed(path: str) -> Iterator[None]:
    """For the doctests of a source file, pytest imports its module, and would refuse to get the installed one."""
    is_replaced = bool(_installed_as) and bool(_installed_copy(path)) and _IGNORE_MISMATCH not in os.environ
    if is_replaced:
        os.environ[_IGNORE_MISMATCH] = "1"
    try:
        yield
    finally:
        if is_replaced:
            del os.environ[_IGNORE_MISMATCH]


def loaded_sources() -> list[str]:
    """The files of the suite's tree that have been imported, apart from the tests and empty files."""
    modules = (module for module in list(sys.modules.values()) if type(module) is type(sys))
    paths = (path for module in modules if isinstance(path := vars(module).get("__file__"), str))
    own = (os.path.normpath(path) for path in paths if path.startswith(_SOURCE) and path not in test_files)
    return [path[len(_SOURCE) :] for path in own if os.path.isfile(path) and os.path.getsize(path)]
