"""Keeps the sources of an installed package from being imported in its place, however their folder gets on `sys.path`.

Tests often lie among those sources, as in `package/tests/test_x.py`. They are imported from there, and become modules
of the installed package.
"""

from __future__ import annotations

import os
import sys
from importlib import machinery

_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)
_TEST_WORDS = {"test", "tests", "testing", "conftest", "unittest", "unittests"}

test_files: set[str] = set()
"""The real paths of the files that pytest is about to import as tests."""
_installed_as: dict[str, str] = {}
"""Maps each shadowed folder or file of the sources to the place where it is installed."""


def _is_for_tests(relative_path: str) -> bool:
    return not _TEST_WORDS.isdisjoint(relative_path.replace("_", "/").replace(".", "/").split("/"))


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
        for spec in in_sources:
            leads_to_test = any(path.startswith(f"{each}/") for each in _folders(spec) for path in test_files)
            if leads_to_test or _is_for_tests(f"{self._relative}/{name}"):
                return spec
        return None


def _folders(spec: machinery.ModuleSpec) -> list[str]:
    return list(spec.submodule_search_locations or ())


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


def imported_from_sources() -> list[str]:
    """The files of the sources that were loaded by their paths, which no finder can prevent."""
    import filecmp

    found = []
    for module in list(sys.modules.values()) if _installed_as else ():
        path = getattr(module, "__dict__", {}).get("__file__")
        for source, installed in _installed_as.items():
            if isinstance(path, str) and path.startswith(f"{source}/") and path not in test_files:
                relative = path[len(source) :]
                is_same = os.path.isfile(installed + relative) and filecmp.cmp(path, installed + relative, False)
                if not is_same and not _is_for_tests(relative) and os.path.getsize(path):
                    found.append(path)
    return found
