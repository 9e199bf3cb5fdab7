"""The folder in which a cell's tests run: a copy of the sources, and a virtual environment around it.

It is kept from run to run for the sake of pytest's byte code. Whatever else the tests have written there is removed.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from posixpath import basename, dirname

from xrun.build.folders import parents_of
from xrun.build.kept import KeptFolder
from xrun.build.probing import emulated_cpuinfo
from xrun.build.secrecy import removed_if_it_has_secrets
from xrun.build.tree import files_of
from xrun.cache import key
from xrun.machines.base import Content, Link
from xrun.suites.base import JobContext
from xrun.suites.project.runtime import compiler_libraries
from xrun.suites.python import data_files
from xrun.suites.python.environment import VARIABLES, Environment, Files
from xrun.suites.python.installing import programs_in
from xrun.suites.python.packages import Packages
from xrun.suites.python.settings import PytestSuite
from xrun.toolchains.python import MODULES
from xrun.toolchains.runtime import compiler_file

DEBUGGED_PYTHON = "bin/xrun-debugged-python"
_SANITIZER = re.compile(r"lib(clang_rt\.)?(a|t|ub)san")
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}")


@dataclass(frozen=True)
class TestFolder:
    context: JobContext[PytestSuite]
    environment: Environment

    @property
    def cwd(self) -> PurePosixPath:
        return self.environment.root / "source" / self.context.job.plan.tree.base

    @property
    def variables(self) -> dict[str, str]:
        context, cell = self.context, self.context.job.cell
        names = {"XRUN_CELL": cell.name, "XRUN_ARCH": cell.arch.name, "XRUN_SOURCE": str(self.cwd)}
        env = {**context.setup.toolchain.env} if context.setup.runner is context.setup.builder else {}
        env |= VARIABLES | names | {"XRUN_PACKAGES": str(self.environment.debian)} | cell.run_env(context.suite)
        return env

    def tidy(self, text: str) -> str:
        """Remove the cell's folders and the emulator's messages from a text, to make it the same in every cell."""
        environment = self.environment
        installed = [*map(str, environment.folders.values()), str(environment.debian / MODULES)]
        relative = (os.path.relpath(folder, self.cwd) for folder in installed)  # pytest shows the shorter form
        for folder in (self.cwd, environment.root / "source", *installed, *relative):
            text = text.replace(f"{folder}/", "")
        text = text.replace(f"{environment.debian}/", "/").replace(f"{environment.root}/", "")
        text = re.sub(r"(\.\./)*debian/usr/lib/", "/usr/lib/", text)
        # An extension module knows its sources by their paths in the workspace of its build.
        text = re.sub(r"/[^\s:'\"]*/python-[0-9a-f]{16}_*/source/", "", text)
        return _ADDRESS.sub("...", self.context.own_output(text))


def shadowed_sources(packages: Packages) -> list[str]:
    """The folders and files of the tree that have the name of an installed module, and could be imported as that."""
    context, modules = packages.context, packages.modules_under_test
    files = files_of(context.session, context.job.plan.tree)
    python_files = [name for name in files if name.endswith(".py")]
    places = {*python_files, *(folder for name in python_files for folder in parents_of(name))}
    found = {
        place
        for place in places
        if basename(place).removesuffix(".py") in modules
        and f"{dirname(place)}/__init__.py".removeprefix("/") not in files
        and (place in files or f"{place}/__init__.py" in files or not _holds_the_project(place, files))
    }
    outermost = (place for place in found if found.isdisjoint(parents_of(place)))
    return sorted(outermost, key=lambda place: (place.count("/"), place))


def _holds_the_project(place: str, files: Collection[str]) -> bool:
    """A checkout often has the name of its package."""
    return any(f"{place}/{name}" in files for name in ("pyproject.toml", "setup.py", f"{basename(place)}/__init__.py"))


def _generated_files(packages: Packages) -> Files:
    """The built package's modules, under the names that they would have in the sources. A build may generate tests."""
    if not packages.built or packages.context.suite.runs_installed_tests:
        return {}
    return {
        os.path.normpath(f"source/{dirname(place)}/{path.relative_to(packages.built.folder)}"): path.read_bytes()
        for place in shadowed_sources(packages)
        for path in packages.built.folder.glob(f"{basename(place)}/**/*.py")
    }


def own_files(packages: Packages) -> tuple[Files, list[str]]:
    """What is added to the copy of the sources, and the places that are left out of it."""
    context, tree = packages.context, packages.context.job.plan.tree
    files = _generated_files(packages)
    # pytest would otherwise look for its configuration in the folders above, which may be the user's home.
    if not packages.layout.is_configured:
        top = os.path.commonpath([tree.base, *packages.layout.tests])
        path = os.path.normpath(f"source/{top}/pytest.ini")
        files[path] = b"# xrun adds this file, to end pytest's search.\n"
    shadowed = shadowed_sources(packages)
    if context.suite.runs_installed_tests:
        return files, [f"source/{place}" for place in shadowed]
    if shadowed:
        files["shadowed.txt"] = os.fsencode("\n".join(f"source/{place}" for place in shadowed))
    return files, []


def without(files: dict[str, Content], places: list[str]) -> dict[str, Content]:
    return {name: each for name, each in files.items() if set(places).isdisjoint([name, *parents_of(name)])}


def sanitizer_libraries(packages: Packages) -> tuple[str, ...]:
    """Those that the project's extension modules need. AddressSanitizer works only if its library is loaded first."""
    reader = packages.context.job.cell.platform.binaries
    needed = {name for path in _own_libraries(packages) for name in reader.dynamic_section(path).needed}
    return tuple(sorted(filter(_SANITIZER.match, needed), key=lambda name: "ubsan" in name))


def _own_libraries(packages: Packages) -> list[Path]:
    paths = sorted(packages.built.folder.rglob("*")) if packages.built else []
    reader = packages.context.job.cell.platform.binaries
    return [path for path in paths if reader.is_library_name(path.name) and path.is_file()]


def environment_for(packages: Packages, root: PurePosixPath) -> Environment:
    context, setup, cell = packages.context, packages.context.setup, packages.context.job.cell
    assert setup.libraries
    preloaded = sanitizer_libraries(packages)
    # A sanitizer looks for the C++ library at its start, to follow exceptions.
    preloaded += ("libstdc++.so.6",) if preloaded else ()
    preloaded += (data_files.LIBRARY,) if context.suite.packages else ()
    return Environment(
        root=root,
        python=packages.python,
        arch=cell.arch,
        launcher=setup.launcher,
        debian=PurePosixPath(setup.launcher.env.get("XRUN_PACKAGES", setup.libraries.root)),
        folders={name: each.on(context.session, setup.runner) for name, each in packages.folders.items()},
        programs=programs_in(packages.folders),
        preloaded=preloaded,
        sysroot=setup.launcher.option("-L"),
        cpuinfo=emulated_cpuinfo(context.session, replace(cell, extra_env=()), setup),
    )


def _runtime(packages: Packages) -> dict[str, Content]:
    """The compiler's libraries that the extension modules need, and that the loader would not find by itself."""
    context, setup = packages.context, packages.context.setup
    if setup.runner is not setup.builder:
        libraries = _own_libraries(packages)
        return {f"lib/{name}": path for name, path in compiler_libraries(context, libraries, libraries).items()}
    find = partial(compiler_file, context.session, setup.builder, setup.toolchain)
    return {f"lib/{name}": Link(str(find(name))) for name in sanitizer_libraries(packages)}


@contextmanager
def ready_to_test(packages: Packages) -> Iterator[TestFolder]:
    context = packages.context
    session, runner, job = context.session, context.setup.runner, context.job
    root = runner.store / f"pytest-{key(job.plan.tree, job.name, job.cell.host)[:16]}"
    environment = environment_for(packages, root)
    added, left_out = own_files(packages)
    with (
        session.locked(not runner.is_local, root),
        removed_if_it_has_secrets(runner, root, job.cell, context.notes),
    ):
        folder = KeptFolder(session, runner, root, job.plan.tree)
        folder.files = without(folder.files, left_out)
        folder.add({name: each for name, each in added.items() if name not in folder.files})
        folder.add(environment.files() | _runtime(packages))
        if context.suite.packages:
            folder.add({f"lib/{data_files.LIBRARY}": Link(str(data_files.library_for(session, context.setup)))})
        if job.debugger:
            folder.add({DEBUGGED_PYTHON: environment.starter(launcher=context.launcher)})
        _restore_with_byte_code(folder)
        with folder.shared.watched():
            yield TestFolder(context, environment)


def _restore_with_byte_code(folder: KeptFolder) -> None:
    """Python goes by a file's size and second, which two quick edits can share. So a new copy loses its byte code."""

    def source_of(name: str) -> str:
        return os.path.join(dirname(dirname(name)), f"{basename(name).partition('.')[0]}.py")

    compiled = (name for name in folder.listing() if basename(dirname(name)) == "__pycache__")
    spared = {name for name in compiled if source_of(name) in folder.files}
    renewed = folder.restore(spared)
    folder.machine.remove(*(folder.root / name for name in spared if source_of(name) in renewed))
    if renewed:
        folder.record.save()
