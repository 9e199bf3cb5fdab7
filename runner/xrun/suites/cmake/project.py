"""Configures and builds a CMake project for one cell, out of tree and incrementally."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from posixpath import join, normpath
from typing import Any

from xrun.build.flags import Flags
from xrun.build.incremental import BuildSystem, IncrementalBuild, Traced
from xrun.build.kept import KeptFolder
from xrun.build.secrecy import removed_if_it_has_secrets
from xrun.build.tree import Tree, files_of
from xrun.build.workspace import MAX_BUILD_SLOTS, BuildWorkspace, has_assertions, padded
from xrun.cache import key
from xrun.errors import Unavailable, Unbuilt
from xrun.languages import CXX, LANGUAGES, SOURCE_SUFFIXES, C
from xrun.session import Session
from xrun.suites.base import JobContext
from xrun.suites.cmake.listing import programs_of_tests
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.cmake.steps import run_step
from xrun.suites.project.review import OTHER_FOLDER, reviewed
from xrun.suites.sources import note_compiled

CMAKE_PROGRAMS = ("cmake", "ctest", "ninja")
_LINK_PROBE = "xrun_link_probe"
_SET_BY_PROFILE = re.compile(r"-O\w*|-DNDEBUG(=.*)?")
_SPECIAL_TO_CMAKE = re.compile(r'[;"\\\n|#$]')
_NINJA = 'ninja -C build -d keeprsp -j "$0" "$1" && shift && { [ $# = 0 ] || ninja -C build -d keeprsp -j "$0" "$@"; }'
"""Builds the first target, and then the others. Response files are kept, since they are inputs of their steps."""
_COUNT_SIZE_COMMANDS = r"""xargs -0 cat <"$1" 2>/dev/null | tr -d ' \t\r\n"' | grep -aci 'file(SIZE'; rm "$1" """


@contextmanager
def built(context: JobContext[BuiltWithCMake], project: str, link: tuple[str, ...] = ()) -> Iterator[BuildWorkspace]:
    """Bring the project's build up to date, and hold its workspace. With `link`, only those targets are built."""
    setup, cell, suite, machine = context.setup, context.job.cell, context.suite, context.setup.builder
    if special := _SPECIAL_TO_CMAKE.search(str(machine.store)):
        raise Unavailable(f"CMake cannot work in {machine.store}, as its path has {special[0]!r}. {OTHER_FOLDER}")
    draft = BuildWorkspace(machine.store, setup, cell, suite)
    settings = (setup.toolchain.identity, draft.flags, setup.linkage, setup.build_launcher.prefix, draft.environment())
    name = key(context.job.plan.tree, project, suite.options, link, settings, cell.extra_flags, cell.extra_for is None)
    workspace = BuildWorkspace(padded(setup, machine.store / f"cmake-{name[:16]}"), setup, cell, suite)
    root = workspace.root
    with context.session.locked(not machine.is_local, root), removed_if_it_has_secrets(machine, root, cell):
        folder = KeptFolder(context.session, machine, root, context.job.plan.tree)
        folder.add(workspace.tools() | (_link_probe_files() if link else {}))
        build = IncrementalBuild(folder, _CMake(context, workspace, project, link), workspace.environment())
        with reviewed(context, workspace):
            try:
                build.run()
            except Unbuilt:
                _check_compilers(workspace)
                raise
            _check_compilers(workspace)
        if build.used_network:
            context.notes.append("the steps of the build that use the network are repeated in every run")
        note_compiled(context, workspace.source, folder.record.entries.values())
        yield workspace


@dataclass
class _CMake(BuildSystem):
    context: JobContext[BuiltWithCMake]
    workspace: BuildWorkspace
    project: str
    link: tuple[str, ...]

    own_files = ("build/.ninja_log", "build/.ninja_deps")

    def configure(self, traced: Traced) -> None:
        setup, suite, root = self.context.setup, self.context.suite, self.workspace.root
        argv = ["cmake", "-S", normpath(self.workspace.source / self.project), "-B", str(root / "build"), "-G", "Ninja"]
        argv += ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *cross_options(self.workspace)]
        if self.link:
            setup.builder.put(root, {"build/.cmake/api/v1/query/codemodel-v2": b""})
            argv += [
                f"-DCMAKE_PROJECT_INCLUDE={root / 'link.cmake'}",
                f"-DXRUN_LINK={';'.join(self.link)}",
                f"-DXRUN_FOLDER={root}",
            ]
        self.context.doing("configuring")
        machine = setup.online() if suite.network and setup.online else setup.builder
        run_step(self.context, self.workspace, machine, [*argv, *suite.options], 1, traced)

    def asks_for_sizes(self, read: Collection[str]) -> bool:
        machine, name = self.context.setup.builder, self.context.session.unique("scripts")
        scripts = (os.fsencode(path) for path in read if not re.search(r"\.so(\.\d+)*$", path))
        machine.put(machine.work, {name: b"\0".join(scripts)})
        return machine.run_script(_COUNT_SIZE_COMMANDS, name).strip() != "0"

    def _targets(self) -> list[str]:
        return [_LINK_PROBE] if self.link else ["all", *programs_of_tests(self.workspace)]

    def commands(self) -> set[str]:
        argv = ["ninja", "-C", "build", "-t", "commands", *self._targets()]
        return set(run_step(self.context, self.workspace, self.context.setup.builder, argv, 0).splitlines())

    def make(self, traced: Traced) -> None:
        context, machine = self.context, self.context.setup.builder
        with machine.slots.share(MAX_BUILD_SLOTS, context.session.stop) as width:
            context.doing("building")
            run_step(context, self.workspace, machine, ["sh", "-c", _NINJA, str(width), *self._targets()], 0, traced)


def _link_probe_files() -> dict[str, bytes]:
    return {
        "link.cmake": Path(__file__).with_name("link.cmake").read_bytes(),
        "link.c": b"__attribute__((weak)) int main(void) { return 0; }\n",
        "link.cpp": b"__attribute__((weak)) int main() { return 0; }\n",
    }


def cross_options(workspace: BuildWorkspace) -> list[str]:
    """The options that make CMake build for a cell, in a run and in a bundle.

    The build type only tells the project whether assertions are on. Its flags are empty, since the profile gives them.
    """
    build_type = "Debug" if has_assertions(workspace.flags[C] + workspace.cell.extra_flags) else "Release"
    types = ("DEBUG", "RELEASE", "RELWITHDEBINFO", "MINSIZEREL")
    options = ["--no-warn-unused-cli", f"-DCMAKE_TOOLCHAIN_FILE={workspace.root / 'toolchain.cmake'}"]
    options += [f"-DCMAKE_BUILD_TYPE={build_type}"]
    options += [f"-DCMAKE_{language.cmake}_FLAGS_{kind}=" for language in LANGUAGES for kind in types]
    return [*options, "-DBUILD_SHARED_LIBS=OFF"] if workspace.setup.linkage == "static" else options


def compiled_files(session: Session, tree: Tree) -> list[str]:
    return [name for name in files_of(session, tree) if name.endswith(SOURCE_SUFFIXES)]


def _check_compilers(workspace: BuildWorkspace) -> None:
    """Raise `Unavailable` if the project compiles a file without xrun's compiler wrappers."""
    for entry in json.loads(workspace.setup.builder.read(workspace.root / "build/compile_commands.json") or b"[]"):
        if entry["file"].endswith(SOURCE_SUFFIXES) and "/bin/xrun-" not in entry["command"]:
            raise Unavailable(
                f"the project compiles {workspace.tidy(entry['file'])} with {shlex.split(entry['command'])[0]}, "
                "and not with the target's compiler and the profile's flags. "
                "Let the toolchain file set CMAKE_C_COMPILER."
            )


@contextmanager
def linkable(
    context: JobContext[BuiltWithCMake], project: str, link: tuple[str, ...]
) -> Iterator[tuple[Flags, BuildWorkspace]]:
    """Build the targets in `link`. Yields the flags that code which uses them inherits, and the workspace."""
    with built(context, project, link) as workspace:
        script = f'cat "$(ls -t .cmake/api/v1/reply/target-{_LINK_PROBE}-*.json | head -n 1)"'
        target = json.loads(context.setup.builder.run_script(script, cwd=workspace.root / "build"))
        languages = {group["language"]: _compile_flags(group) for group in target["compileGroups"]}
        inherited = tuple(word for word in next(iter(languages.values())) if word.startswith(("-D", "-I")))
        linking = (*_link_flags(workspace, target), *(["-lstdc++"] if CXX.cmake in languages else []))
        yield Flags({each: languages.get(each.cmake, inherited) for each in LANGUAGES}, linking), workspace


def _compile_flags(group: dict[str, Any]) -> tuple[str, ...]:
    words = [word for part in group.get("compileCommandFragments", []) for word in shlex.split(part["fragment"])]
    words += [f"-D{each['define']}" for each in group.get("defines", [])]
    words += [f"-I{each['path']}" for each in group.get("includes", [])]
    return tuple(word for word in words if not _SET_BY_PROFILE.fullmatch(word))


def _link_flags(workspace: BuildWorkspace, target: dict[str, Any]) -> list[str]:
    folder = workspace.root / "build"
    # The objects of OBJECT libraries are listed among the sources.
    words = [each["path"] for each in target["sources"] if each["path"].endswith(".o")]
    for part in target["link"]["commandFragments"]:
        for word in shlex.split(part["fragment"]):
            if not _SET_BY_PROFILE.fullmatch(word):
                is_file = part["role"] == "libraries" and not word.startswith("-")
                words.append(join(folder, word) if is_file else word)
    shared = [word for word in words if re.search(r"\.so(\.\d+)*$", word) and word.startswith(str(folder))]
    if shared and workspace.setup.runner is not workspace.setup.builder:
        raise Unavailable(
            f"{PurePosixPath(shared[0]).name} is a shared library, which stays on this machine. "
            "Link a static one, or give the target `build: remote`."
        )
    return words
