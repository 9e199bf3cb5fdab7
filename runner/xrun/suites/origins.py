"""Finds the code in a program that the cell's compiler did not make, and so did not get the cell's flags."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from posixpath import basename, normpath, relpath

from xrun.build.calls import CompilerCall, LinkInput
from xrun.build.tree import contents_of
from xrun.build.workspace import STAMP
from xrun.cache import digest
from xrun.globs import matches
from xrun.machines.base import Command, Machine
from xrun.phrases import some_of
from xrun.platforms.languages import SOURCE_SUFFIXES
from xrun.record.model import RaisedWarning, grouped
from xrun.record.unmatched import as_advice, unmatched_glob
from xrun.suites.base import JobContext
from xrun.toolchains.linking import linking_of
from xrun.toolchains.tools import Toolchain
from xrun.warning_kinds import WarningKind

_NOT_A_COMPILER = re.compile(r"(?i)assembler|[ny]asm|linker|^mold\b")
"""Matches the signatures of assemblers and linkers, which have no use for a profile's flags."""


@dataclass(frozen=True, order=True)
class ExternalCode:
    """An object, library or program that the cell's compiler did not make."""

    name: str
    """The file's name as the user knows it, relative to the suite's sources."""
    made_by_build: bool
    member: str = ""
    is_stripped: bool = False
    """Whether nothing is left in it that says who compiled it. So it may be the cell's compiler after all."""

    def __str__(self) -> str:
        return f"{self.member} in {self.name}" if self.member else self.name


class Origins:
    """Traces the inputs of a build's programs back to where they came from.

    An object is "signed" if it has a compiler's name in its `.comment` section. In a workspace, the cell's compiler
    runs with -fno-ident, so a signed object was made by another compiler.
    """

    def __init__(self, context: JobContext, root: PurePosixPath | None, calls: list[CompilerCall]) -> None:
        """`root` is the workspace in which the `calls` were made, if there is one."""
        self._context, self._root = context, root
        self._machine, self._tree = context.setup.builder, context.job.plan.tree
        self._platform = context.job.cell.platform
        self._links = grouped(calls, lambda call: call.number)
        self._outputs = {call.output for call in calls}
        self._output_names = {basename(call.output) for call in calls} | {
            f"{PurePosixPath(source).stem}.o" for call in calls if not call.output for source in call.sources
        }
        self._assembled = {
            basename(call.output) or f"{PurePosixPath(source).stem}.o": source
            for call in calls
            for source in call.sources
            if source.endswith((".s", ".S"))
        }
        self._source_names = {basename(source) for call in calls for source in call.sources}
        self._traces: dict[str, list[str]] = {}
        self._originals: dict[str, str] = {}
        self._names_seen: set[str] = set()

    def of_file(self, path: str, head: bytes) -> list[ExternalCode]:
        """Find the external code in a program or shared library of the workspace. `head` is the start of the file."""
        if (start := head.find(STAMP)) < 0:
            original = self._original(path)
            return self._not_declared_prebuilt([ExternalCode(original or self._name(path), not original)])
        return self.of_links(self._links.get(head[start + len(STAMP) :][:4].hex(), []))

    def of_links(self, links: list[CompilerCall]) -> list[ExternalCode]:
        """Find the external code that went into these links, or into the earlier links whose outputs they use."""
        found: list[ExternalCode] = []
        waiting, seen = list(links), {call.number for call in links}
        while waiting:
            call = waiting.pop()
            found += self._compiled_elsewhere(call.sources)
            # rustc builds for the cell too; see toolchains/rust.py. Its archives also hold C code of its own library.
            rust = {each.file for each in call.inputs.values() if each.is_rust and not self._is_path_in_tree(each.file)}
            for each in (each for each in call.inputs.values() if each.file not in rust):
                if (number := each.build_id.removeprefix(STAMP.hex())) == each.build_id:
                    found += self._of_input(each)
                # The file has xrun's stamp, but it comes from another build.
                elif not self._is_inside(each.file) and each.file not in self._outputs:
                    found.append(ExternalCode(self._name(each.file), False))
                elif number not in seen:
                    seen.add(number)
                    waiting += self._links.get(number, [])
        return self._not_declared_prebuilt(found)

    def _of_input(self, each: LinkInput) -> Iterator[ExternalCode]:
        name = each.member or basename(each.file)
        # Skip linker scripts, and the entry for an archive as a whole.
        if not each.is_binary and not name.endswith((".o", ".obj", ".bc")):
            return
        # Objects for link-time optimisation may be in a format of their own, and are then known only by their names.
        signed = (
            not all(map(_NOT_A_COMPILER.search, each.comments)) if each.is_binary else name not in self._output_names
        )
        traces: list[str] = []
        if (
            self._root
            and not signed
            and name not in self._output_names
            and not self._platform.is_system_path(each.file)
        ):
            traces = self._traces_in(each)
            signed = any(path.endswith(SOURCE_SUFFIXES) and basename(path) not in self._source_names for path in traces)
        if not self._is_inside(each.file):
            if each.file not in self._outputs and not self._is_of_toolchain(each.file):
                if each.is_old or not self._root:
                    yield ExternalCode(self._name(each.file), False)
                elif signed:
                    yield ExternalCode(self._name(each.file), True, each.member)
        elif (signed or self._is_path_in_tree(each.file)) and (original := self._original(each.file)):
            yield ExternalCode(original, False)
        elif signed and name in self._assembled:
            yield from self._compiled_elsewhere([self._assembled[name]], signed=True)
        elif signed or (self._platform.binaries.is_library_name(name) and each.is_binary):
            yield ExternalCode(self._name(each.file), not each.is_old, each.member)
        elif traces == [".eh_frame"]:
            yield ExternalCode(self._name(each.file), False, each.member, is_stripped=True)

    def _traces_in(self, each: LinkInput) -> list[str]:
        """What shows where an object without a signature came from."""
        if each.file not in self._traces:
            self._traces[each.file] = self._machine.run_script(
                self._platform.binaries.list_origins, each.file
            ).splitlines()
        prefix = f"{each.file}({each.member})\t" if each.member else "\t"
        return [line.removeprefix(prefix) for line in self._traces[each.file] if line.startswith(prefix)]

    def _compiled_elsewhere(self, sources: Iterable[str], *, signed: bool = False) -> Iterator[ExternalCode]:
        """Yield the assembly files among `sources` that the build had another compiler generate.

        An assembly file that came with the tree is an ordinary source file, whatever wrote it.
        """
        for path in sources:
            if path.endswith((".s", ".S")) and not self._is_path_in_tree(path):
                text = self._machine.read(PurePosixPath(path)) or b""
                if signed or re.search(rb'(?m)^\s*\.ident\s+"', text):
                    yield ExternalCode(self._name(path), True)

    def _is_inside(self, path: str) -> bool:
        return bool(self._root) and path.startswith(f"{self._root}/")

    def _is_of_toolchain(self, path: str) -> bool:
        """Whether a file belongs to the compiler, the distribution, the suite's `packages` or xrun itself."""
        setup, path = self._context.setup, normpath(path)
        roots = (self._machine.store, self._context.session.cache / "tools", self._context.job.cell.target.sysroot)
        folders = tuple(f"{root}/" for root in (*roots, setup.libraries and setup.libraries.root) if root)
        if self._platform.is_system_path(path) or path.startswith(folders):
            return True
        return path.startswith(self._context.session.once(_library_folders, self._machine, setup.toolchain))

    @cached_property
    def _contents(self) -> Mapping[str, str]:
        return contents_of(self._context.session, self._tree)

    def _is_path_in_tree(self, path: str) -> bool:
        return self._is_inside(path) and path.removeprefix(f"{self._root}/source/") in self._contents

    def _original(self, path: str) -> str:
        """Return the name of the tree's file that has the same content as `path`, if there is one.

        The path alone does not tell, because the build may have copied the file, or made a new one in its place.
        """
        if path not in self._originals:
            content = self._machine.read(PurePosixPath(path))
            known = "" if content is None else digest(content)
            names = [
                self._name(f"{self._root}/source/{name}") for name, each in self._contents.items() if each == known
            ]
            self._originals[path] = self._name(path) if self._name(path) in names else next(iter(names), "")
        return self._originals[path]

    def _name(self, path: str) -> str:
        base = self._tree.root / self._tree.base
        if self._root and path.startswith(f"{self._root}/source/"):
            return relpath(self._tree.root / path.removeprefix(f"{self._root}/source/"), base)
        if self._is_inside(path):
            return path.removeprefix(f"{self._root}/")
        return relpath(path, base) if Path(path).is_relative_to(self._tree.root) else path

    def _not_declared_prebuilt(self, externals: list[ExternalCode]) -> list[ExternalCode]:
        self._names_seen.update(each.name for each in externals)
        return sorted({each for each in externals if not is_prebuilt(self._context.suite.prebuilt, each.name)})

    def unmatched_prebuilt_globs(self) -> list[RaisedWarning]:
        """Warn of the globs under `prebuilt` that match neither a file of the tree nor external code seen so far."""
        if not (globs := self._context.suite.prebuilt):
            return []
        names = self._names_seen | {relpath(name, self._tree.base) for name in self._contents}
        return [
            as_advice(
                unmatched_glob(f"'{glob}' under `prebuilt` matches no file", glob, (), self._context.job.plan.name)
            )
            for glob in globs
            if not any(is_prebuilt([glob], name) for name in names)
        ]


def _library_folders(machine: Machine, toolchain: Toolchain) -> tuple[str, ...]:
    """The folders in which the compiler looks for its own libraries, and those from which it takes them."""
    env = {**toolchain.env, "LIBRARY_PATH": "/usr/lib", "LC_ALL": "C"}
    printed = machine.run(Command([*toolchain.cc, "-print-search-dirs"], env=env, slots=0)).stdout.text
    lines = re.findall(r"(?m)^libraries: =?(.*)", printed)
    searched = [normpath(folder) for line in lines for folder in line.split(":") if folder]
    linked = (toolchain.linking or linking_of(machine, toolchain.cc, toolchain.build_env)).folders
    return tuple(f"{folder}/" for folder in (*searched, *linked, *toolchain.own_folders))


def is_prebuilt(globs: Iterable[str], name: str) -> bool:
    """Whether the globs under `prebuilt` match a file. A glob for a folder matches everything in that folder."""
    globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
    return matches(name, [*globs, *(f"{glob}/*" for glob in globs)])


def made_by_another_compiler(externals: Iterable[ExternalCode]) -> str:
    """Return an error message if the build made any of this code with another compiler, and otherwise ""."""
    if not (names := [str(each) for each in externals if each.made_by_build]):
        return ""
    return (
        f"the build made {some_of(names, 3)} with a compiler of its own choice, and so without this cell's flags. "
        "Let it use $CC and $CXX; in a nested CMake project, pass on CMAKE_TOOLCHAIN_FILE. "
        "To test such a file as it is, name it under `prebuilt`."
    )


def prebuilt_warnings(context: JobContext, externals: Iterable[ExternalCode]) -> Iterator[RaisedWarning]:
    for name, is_stripped in sorted({(each.name, each.is_stripped) for each in externals if not each.made_by_build}):
        message = f"{name} was built beforehand, so the cell's compiler and flags do not reach that code"
        if is_stripped:
            message = f"{name} has been stripped, so xrun cannot tell whether the cell's compiler made it"
        yield context.warning(WarningKind.PREBUILT, message, "Build it with $CC as well, or name it under `prebuilt`.")
