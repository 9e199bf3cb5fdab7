"""Configures and builds a CMake project for one cell, out of tree and incrementally."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from posixpath import join, normpath
from typing import Any

from xrun.build.flags import Flags
from xrun.build.secrecy import dropped_if_it_holds_passed
from xrun.build.tree import mirror
from xrun.build.workspace import WIDEST_BUILD, Workspace, has_assertions, padded
from xrun.cache import key
from xrun.errors import Unavailable, Unbuilt
from xrun.machines.base import Content
from xrun.suites.base import Bench
from xrun.suites.cmake.listing import programs_of_tests
from xrun.suites.cmake.seal import seal, unseal
from xrun.suites.cmake.steps import run_step

CMAKE_PROGRAMS = ("cmake", "ctest", "ninja")
_LINK_PROBE = "xrun_link_probe"
_PROFILES_CHOICE = re.compile(r"-O\w*|-DNDEBUG(=.*)?")
_READ_BY_CMAKE = re.compile(r"(^|/)CMakeLists\.txt$|\.cmake$")


@contextmanager
def built(bench: Bench, project: str) -> Iterator[Workspace]:
    """Hold the project's workspace, with the build up to date."""
    site, cell, suite, machine = bench.site, bench.job.cell, bench.suite, bench.site.builder
    draft = Workspace(machine.store, site, cell, suite)
    settings = (site.toolchain.identity, draft.flags, site.linkage, site.build_launcher.prefix, cell.env(suite))
    name = key(
        bench.job.plan.tree, project, suite.options, suite.link, settings, cell.extra_flags, cell.extra_for is None
    )
    workspace = Workspace(padded(site, machine.store / f"cmake-{name[:16]}"), site, cell, suite)
    root = workspace.root
    with bench.session.locked(site.backend == "docker", root), dropped_if_it_holds_passed(machine, root, cell):
        sound = unseal(machine, root)
        if not sound:
            machine.remove(root)
        update = mirror(bench.session, bench.job.plan.tree, machine, workspace.source)
        _prepare(bench, workspace)
        # Ninja would not see a new file that a glob matches, and CMake's cache would keep an option's old default.
        if not sound or update.reshaped or any(map(_READ_BY_CMAKE.search, update.sent)):
            machine.remove(root / "build/CMakeCache.txt")
            _configure(bench, workspace, project)
        try:
            _build(bench, workspace)
        except Unbuilt:
            seal(machine, root)
            _check_compilers(workspace)
            raise
        seal(machine, root)
        _check_compilers(workspace)
        bench.notes += workspace.notes()
        yield workspace


def _build(bench: Bench, workspace: Workspace) -> None:
    machine = bench.site.builder
    with machine.slots.share(WIDEST_BUILD, bench.session.stop) as width:
        bench.doing("building")
        ninja = ["ninja", "-C", "build", "-j", str(width)]
        run_step(bench, workspace, machine, [*ninja, _LINK_PROBE if bench.suite.link else "all"], 0)
        tested = [] if bench.suite.link else programs_of_tests(workspace)
        for start in range(0, len(tested), 1000):
            run_step(bench, workspace, machine, [*ninja, *tested[start : start + 1000]], 0)


def _prepare(bench: Bench, workspace: Workspace) -> None:
    machine, root, cell = bench.site.builder, workspace.root, bench.job.cell
    files = workspace.tools()
    if bench.suite.link:
        files |= {
            "link.cmake": Path(__file__).with_name("link.cmake").read_bytes(),
            "link.c": b"__attribute__((weak)) int main(void) { return 0; }\n",
            "link.cpp": b"__attribute__((weak)) int main() { return 0; }\n",
            "build/.cmake/api/v1/query/codemodel-v2": b"",
        }
    if cell.extra_for is not None:  # Ninja cannot see which files the compiler gives an experiment's flags
        before = os.fsdecode(machine.read(root / "chosen") or b"").split("\n")
        machine.chore('touch -c -- "$@" .', *filter(None, set(before) ^ set(cell.extra_for)), cwd=workspace.source)
        files["chosen"] = os.fsencode("\n".join(cell.extra_for))
    changed: dict[str, Content] = {name: text for name, text in files.items() if machine.read(root / name) != text}
    machine.put(root, changed, touch=True)


def _configure(bench: Bench, workspace: Workspace, project: str) -> None:
    """The build type only tells the project whether assertions are on. Its flags are empty: the profile gives them."""
    site, suite, root = bench.site, bench.suite, workspace.root
    types = ("DEBUG", "RELEASE", "RELWITHDEBINFO", "MINSIZEREL")
    argv = ["cmake", "-S", normpath(workspace.source / project), "-B", str(root / "build")]
    argv += ["-G", "Ninja", "--no-warn-unused-cli"]
    argv += [f"-DCMAKE_TOOLCHAIN_FILE={root / 'toolchain.cmake'}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    argv += [
        f"-DCMAKE_BUILD_TYPE={'Debug' if has_assertions(workspace.flags.c + bench.job.cell.extra_flags) else 'Release'}"
    ]
    argv += [f"-DCMAKE_{language}_FLAGS_{kind}=" for language in ("C", "CXX") for kind in types]
    argv += ["-DBUILD_SHARED_LIBS=OFF"] if site.linkage == "static" else []
    if suite.link:
        argv += [
            f"-DCMAKE_PROJECT_INCLUDE={root / 'link.cmake'}",
            f"-DXRUN_LINK={';'.join(suite.link)}",
            f"-DXRUN_FOLDER={root}",
        ]
    bench.doing("configuring")
    machine = site.online() if suite.network and site.online else site.builder
    run_step(bench, workspace, machine, [*argv, *suite.options], 1)


def compile_commands(workspace: Workspace) -> list[dict[str, str]]:
    listed: list[dict[str, str]] = json.loads(
        workspace.site.builder.read(workspace.root / "build/compile_commands.json") or b"[]"
    )
    return listed


def _check_compilers(workspace: Workspace) -> None:
    for entry in compile_commands(workspace):
        if entry["file"].endswith((".c", ".cc", ".cpp", ".cxx")) and "/bin/xrun-" not in entry["command"]:
            raise Unavailable(
                f"the project compiles {workspace.tidy(entry['file'])} with {shlex.split(entry['command'])[0]}, "
                "and not with the target's compiler and the profile's flags. "
                "Let the toolchain file set CMAKE_C_COMPILER."
            )


@contextmanager
def linkable(bench: Bench, project: str) -> Iterator[tuple[Flags, PurePosixPath]]:
    """Build the targets in `link`. Gives the flags that their users inherit, and the root of the sources."""
    with built(bench, project) as workspace:
        script = f'cat "$(ls -t .cmake/api/v1/reply/target-{_LINK_PROBE}-*.json | head -n 1)"'
        target = json.loads(bench.site.builder.chore(script, cwd=workspace.root / "build"))
        languages = {group["language"]: _compile_flags(group) for group in target["compileGroups"]}
        inherited = tuple(word for word in next(iter(languages.values())) if word.startswith(("-D", "-I")))
        link = (*_link_flags(workspace, target), *["-lstdc++"] * ("CXX" in languages))
        yield Flags(languages.get("C", inherited), languages.get("CXX", inherited), link), workspace.source


def _compile_flags(group: dict[str, Any]) -> tuple[str, ...]:
    words = [word for part in group.get("compileCommandFragments", []) for word in shlex.split(part["fragment"])]
    words += [f"-D{each['define']}" for each in group.get("defines", [])]
    words += [f"-I{each['path']}" for each in group.get("includes", [])]
    return tuple(word for word in words if not _PROFILES_CHOICE.fullmatch(word))


def _link_flags(workspace: Workspace, target: dict[str, Any]) -> list[str]:
    folder = workspace.root / "build"
    words = [each["path"] for each in target["sources"] if each["path"].endswith(".o")]  # of OBJECT libraries
    for part in target["link"]["commandFragments"]:
        for word in shlex.split(part["fragment"]):
            is_file = part["role"] == "libraries" and not word.startswith("-")
            words += [] if _PROFILES_CHOICE.fullmatch(word) else [join(folder, word) if is_file else word]
    shared = [word for word in words if re.search(r"\.so(\.\d+)*$", word) and word.startswith(str(folder))]
    if shared and workspace.site.runner is not workspace.site.builder:
        raise Unavailable(
            f"{PurePosixPath(shared[0]).name} is a shared library, which stays on this machine. "
            "Link a static one, or give the target `build: remote`."
        )
    return words
