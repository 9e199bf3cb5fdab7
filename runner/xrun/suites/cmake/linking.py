"""Gives a kernel suite the flags of a CMake project: to link its libraries, or only to include its headers."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from posixpath import join
from typing import Any

from xrun.build.flags import Flags
from xrun.build.incremental import Traced
from xrun.build.workspace import BuildWorkspace
from xrun.errors import Unavailable
from xrun.platforms.languages import CXX, FORTRAN, LANGUAGES
from xrun.suites.base import JobContext
from xrun.suites.cmake.project import SIZE_COMMAND, check_compilers, configure
from xrun.suites.cmake.settings import BuiltWithCMake
from xrun.suites.listed.ninja import NinjaBuild
from xrun.suites.project.workspaces import kept_workspace

_LINK_PROBE = "xrun_link_probe"
_SET_BY_PROFILE = re.compile(r"-O\w*|-DNDEBUG(=.*)?")
_TARGETS = r"""for file in .cmake/api/v1/reply/target-*.json; do cat "$file"; printf '\0'; done"""
"""Prints what CMake's file API says about each target."""


class _Libraries(NinjaBuild):
    context: JobContext[BuiltWithCMake]
    link: tuple[str, ...]
    size_command = SIZE_COMMAND

    def configure(self, traced: Traced) -> None:
        root = self.workspace.root
        self.context.setup.builder.put(root, {"build/.cmake/api/v1/query/codemodel-v2": b""})
        options = [f"-DCMAKE_PROJECT_INCLUDE={root / 'link.cmake'}", f"-DXRUN_LINK={';'.join(self.link)}"]
        configure(self.context, self.workspace, self.project, [*options, f"-DXRUN_FOLDER={root}"], traced)

    def check_compilers(self) -> None:
        check_compilers(self.workspace)

    def choose_targets(self) -> None:
        self.rounds = [[_LINK_PROBE]] if self.link else []


@contextmanager
def linkable(
    context: JobContext[BuiltWithCMake], project: str, link: tuple[str, ...]
) -> Iterator[tuple[Flags, BuildWorkspace]]:
    """Build the targets in `link`. Yields the flags that code which uses them inherits, and the workspace.

    Without `link`, the project is only configured, and the flags are those for including its libraries' headers.
    """
    settings = (project, context.suite.options, context.suite.preset, "link", link)
    with kept_workspace(context, "cmake", settings) as (workspace, folder):
        folder.add(_link_probe_files())
        build = _Libraries(context, workspace, project)
        build.link = link
        build.update(folder)
        printed = context.setup.builder.run_script(_TARGETS, cwd=workspace.root / "build")
        targets = [json.loads(text) for text in printed.split("\0") if text.strip()]
        yield (_inherited_flags(workspace, targets) if link else _header_flags(targets)), workspace


def _link_probe_files() -> dict[str, bytes]:
    return {
        "link.cmake": Path(__file__).with_name("link.cmake").read_bytes(),
        "link.c": b"__attribute__((weak)) int main(void) { return 0; }\n",
        "link.cpp": b"__attribute__((weak)) int main() { return 0; }\n",
    }


def _inherited_flags(workspace: BuildWorkspace, targets: list[dict[str, Any]]) -> Flags:
    (probe,) = (each for each in targets if each["name"] == _LINK_PROBE)
    languages = {group["language"]: _compile_flags(group) for group in probe["compileGroups"]}
    inherited = tuple(word for word in next(iter(languages.values())) if word.startswith(("-D", "-I")))
    runtimes = ["-lstdc++"] if CXX.cmake in languages else []
    if probe["link"]["language"] == FORTRAN.cmake:
        runtimes.append("-lgfortran")
    linking = (*_link_flags(workspace, probe), *runtimes)
    return Flags({each: languages.get(each.cmake, inherited) for each in LANGUAGES}, linking)


def _header_flags(targets: list[dict[str, Any]]) -> Flags:
    """The include paths of all the libraries, and the definitions that they agree on.

    A library that is only headers is not among the targets. Its flags have reached the probe.
    """
    groups = {each["name"]: each.get("compileGroups", []) for each in targets}
    compiled = [group for each in targets if each["type"].endswith("_LIBRARY") for group in groups[each["name"]]]
    probe = [word for group in groups[_LINK_PROBE] for word in _compile_flags(group) if word.startswith(("-D", "-I"))]
    if not compiled and not probe:
        compiled = [group for name, own in groups.items() if name != _LINK_PROBE for group in own]
    flags = list(map(_compile_flags, compiled))
    includes = [word for each in flags for word in each if word.startswith("-I")]
    shared = [
        word for each in flags[:1] for word in each if word.startswith("-D") and all(word in own for own in flags)
    ]
    return Flags(dict.fromkeys(LANGUAGES, tuple(dict.fromkeys([*probe, *includes, *shared]))))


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
