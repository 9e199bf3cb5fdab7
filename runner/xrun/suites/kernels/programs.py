"""Builds the programs of a kernel suite: one for each group of kernels that share their sources and flags."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import PurePosixPath

from xrun.build.calls import inspect_link
from xrun.build.eviction import mark_used
from xrun.build.flags import Flags, extra_flags, flags_of, library_flags, static_flag
from xrun.build.kept import readable_on
from xrun.build.steps import Build, Made, Step, building, compile_own, install
from xrun.build.workspace import ASSERT_H, BuildWorkspace, has_assertions
from xrun.cache import key, write_atomically
from xrun.errors import Mistake, Unavailable, Unbuilt, XrunError
from xrun.platforms.languages import CXX, FORTRAN, LANGUAGES, C, Language, language_of
from xrun.record.model import grouped
from xrun.suites.arrays.batch import HARNESS
from xrun.suites.base import JobContext
from xrun.suites.cmake.linking import linkable
from xrun.suites.kernels.fitting import misfit
from xrun.suites.kernels.glue import as_mistake, called, glue
from xrun.suites.kernels.model import Kernel, Recipe
from xrun.suites.kernels.pkg_config import module_flags
from xrun.suites.kernels.prototypes import Prototype, read_prototypes
from xrun.suites.kernels.settings import KernelSuite
from xrun.suites.origins import ExternalCode, Origins, made_by_another_compiler, prebuilt_warnings
from xrun.suites.project.disagreements import report_lost_assertions
from xrun.suites.sources import note_compiled

GLUE_FLAGS = ("-w", "-g", "-gz=none", "-gno-split-dwarf", "-fno-lto", "-fno-debug-types-section")
"""Give the glue plain debug information, from which the prototypes are read. None of these flags changes a result."""

_STRIPPING = ("-s", "-Wl,-s", "-Wl,-S", "-Wl,--strip-all", "-Wl,--strip-debug")
_WITHOUT_ASSERTIONS = 'LC_ALL=C grep -aho "xrun-without-assertions [[:print:]]*" -- "$@"; [ $? -le 1 ]'
"""Prints the marks that assert.h has left in some programs."""


@dataclass(frozen=True)
class Group:
    kernels: tuple[Kernel, ...]
    language: Language
    """The language in which its glue is compiled."""

    @property
    def recipe(self) -> Recipe:
        return self.kernels[0].recipe


@dataclass(frozen=True)
class Commands:
    """The flags of one cell's kernel builds, with those of a linked CMake project."""

    context: JobContext
    project: Flags
    workspace: BuildWorkspace | None = None

    def compiler(self, language: Language) -> tuple[str, ...]:
        toolchain = self.context.setup.toolchain
        if language not in toolchain.commands:
            raise Unavailable(
                f"there is no {language.name.title()} compiler to go with {toolchain.cc[0]}. "
                f"Install it, or set the target's `{language.compiler_key}`."
            )
        return toolchain.commands[language]

    def compile(self, recipe: Recipe, name: str, own: Sequence[str], language: Language) -> tuple[str, ...]:
        """Return the flags for compiling the file `name`. `own` has the flags that apply to that file alone."""
        includes = [f"-I{folder}" for folder in recipe.include_dirs]
        extra = extra_flags(self.context.job.cell, name)
        return (*self.project[language], *self._flags[language], *includes, *recipe.flags, *own, *extra)

    def units(self, recipe: Recipe) -> list[tuple[Language, tuple[str, ...], str]]:
        """The language, the flags and the path of each of the user's source files."""
        sources = ((each, language_of(each.path)) for each in recipe.sources_for(self.context.job.cell))
        return [
            (language, self.compile(recipe, each.path, each.flags, language), each.path) for each, language in sources
        ]

    @property
    def _flags(self) -> Flags:
        return flags_of(self.context.job.cell, self.context.setup, self.context.suite)

    def harness(self) -> tuple[str, ...]:
        """Return the harness's flags.

        Of the cell's, it gets only those that choose the ABI, so that no profile breaks it.
        """
        abi = (flag for flag in self._flags[C] if flag.startswith(("-m", "--sysroot=", "--target=", "-fPI")))
        return (*abi, "-O2", "-w")

    def link(self, recipe: Recipe) -> tuple[str, ...]:
        context = self.context
        flags = (*self._flags.link, *recipe.flags, *extra_flags(context.job.cell))
        libraries = (*self.project.link, *library_flags(context.suite), "-lm")
        languages = {recipe.language, *(language for language, _, _ in self.units(recipe))}
        # The Fortran compiler links such a program, and does not add the C++ library by itself.
        libraries += ("-lstdc++",) if {CXX, FORTRAN} <= languages else ()
        return tuple(flag for flag in (*flags, *static_flag(context.setup), *libraries) if flag not in _STRIPPING)

    def linker(self, group: Group) -> Language:
        return max([group.language, *(language for language, _, _ in self.units(group.recipe))], key=LANGUAGES.index)


@contextmanager
def prepared(context: JobContext[KernelSuite], project: str) -> Iterator[tuple[Commands, PurePosixPath]]:
    """Yield the flags to build with and the root of the sources. A linked CMake project is built first, and held."""
    modules = module_flags(context)
    if not context.suite.cmake:
        flags = Flags(dict.fromkeys(LANGUAGES, modules))
        yield Commands(context, flags), readable_on(context.session, context.job.plan.tree, context.setup.builder)
        return
    with linkable(context, project, context.suite.link) as (flags, workspace):
        flags = Flags({each: flags[each] + modules for each in LANGUAGES}, flags.link)
        yield Commands(context, flags, workspace if context.suite.link else None), workspace.source


def groups_of(kernels: Sequence[Kernel]) -> list[Group]:
    by_recipe = grouped(kernels, lambda kernel: kernel.recipe)
    return [Group(tuple(members), recipe.language or C) for recipe, members in by_recipe.items()]


def build_programs(
    commands: Commands, groups: list[Group], root: PurePosixPath
) -> dict[str, PurePosixPath | XrunError]:
    """Build the groups' programs.

    Returns each kernel's program on the runner, or the error that left it without one.
    """
    context = commands.context
    session, setup, cell = context.session, context.setup, context.job.cell
    programs: dict[str, PurePosixPath | XrunError] = {}
    harness = session.once_for((setup.builder, setup.toolchain.identity, commands.harness()), _harness, commands)
    purpose = ("kernels", flags_of(cell, setup, context.suite), cell.extra_flags)
    with building(session, setup, purpose, root, cell.env(context.suite), context.suite.build_timeout) as build:
        build.reporter = context.reporter
        made: list[tuple[Group, Made]] = []
        while groups:
            again: list[Group] = []
            for group, result in zip(groups, _make(commands, build, groups, harness), strict=True):
                if isinstance(result, Made):
                    made.append((group, result))
                    continue
                failure, in_sources = result
                # Build each kernel separately, so that one bad description does not fail the others.
                if len(group.kernels) > 1 and not in_sources:
                    again += [Group((kernel,), group.language) for kernel in group.kernels]
                    continue
                for kernel in group.kernels:
                    mistake = as_mistake(kernel, failure, as_reference=context.job.as_reference)
                    programs.setdefault(kernel.name, mistake or failure)
                # If C was only a guess, the header may be C++. Should that fail too, the first error is reported.
                guessed_c = group.language == C and not group.recipe.language
                if guessed_c and not in_sources and CXX in setup.toolchain.commands:
                    again.append(Group(group.kernels, CXX))
            groups = again
        if made and has_assertions(flags_of(cell, setup, context.suite).of_any_language):
            marked = setup.builder.run_script(_WITHOUT_ASSERTIONS, *(program.path for _, program in made))
            report_lost_assertions(context, [line.partition(" ")[2] for line in marked.splitlines()])
        note_compiled(context, root, build.used.values(), build.record.changed_meanwhile)
        for (group, program), path in zip(made, install(session, setup, [each for _, each in made]), strict=True):
            context.note_programs(setup.builder, {group.kernels[0].name: program.path}, build.folder)
            externals = _external_code(commands, root, build.used[str(program.path)].remarks)
            context.raised += prebuilt_warnings(context, externals)
            if error := made_by_another_compiler(externals):
                programs |= {kernel.name: Unavailable(error) for kernel in group.kernels}
            else:
                programs |= _checked(context, group, program, path)
    return programs


def _external_code(commands: Commands, root: PurePosixPath, trace: list[str]) -> list[ExternalCode]:
    """Find the external code in a program. `trace` has the lines in which the linker listed its input files."""
    context, workspace = commands.context, commands.workspace
    ours = (f"{context.setup.builder.store}/", f"{context.session.cache}/tools/")
    known = (*context.job.cell.platform.system_folders, *(() if workspace else ours))
    if not (lines := [line for line in trace if not line.removeprefix("trace: ").lstrip("(").startswith(known)]):
        return []
    link = inspect_link(context.setup.builder, context.job.cell.platform, root, lines)
    if workspace:
        stamps = context.setup.toolchain.stamps
        return Origins(context, workspace.root, workspace.calls()).of_links([link]) if stamps else []
    # On another machine the tree is a copy, so its paths are turned back into those that the user knows.
    for each in link.inputs.values():
        if PurePosixPath(each.file).is_relative_to(root):
            each.file = str(context.job.plan.tree.root / PurePosixPath(each.file).relative_to(root))
    return Origins(context, None, []).of_links([link])


def _harness(commands: Commands) -> Made:
    context = commands.context
    harness = compile_own(context.session, context.setup, "harness", HARNESS.read_bytes(), commands.harness())
    if isinstance(harness, Unbuilt):
        raise Unavailable(f"the harness does not compile for this cell: {harness}")
    return harness


def _make(commands: Commands, build: Build, groups: list[Group], harness: Made) -> list[Made | tuple[Unbuilt, bool]]:
    """Compile and link the groups.

    For each, returns its program, or its failure and whether that is in a source file.
    """
    compiles: list[list[Step]] = []
    for group in groups:
        text = glue(group.kernels, as_reference=commands.context.job.as_reference)
        source, writes = build.generated("glue", group.language.suffixes[0], text)
        flags = commands.compile(group.recipe, group.recipe.headers[0], (), group.language)
        steps = [Step((*commands.compiler(group.language), *flags, *GLUE_FLAGS, "-c", source), writes=writes)]
        steps += _source_steps(commands, build, group.recipe)
        compiles.append(steps)
    # A Fortran file may use the modules of those before it, so these are compiled one at a time.
    in_turn = {step.argv: build.make([step])[0] for steps in compiles for step in steps if step.own_folder}
    together = iter(build.make([step for steps in compiles for step in steps if not step.own_folder]))
    compiled = (in_turn[step.argv] if step.own_folder else next(together) for steps in compiles for step in steps)
    results: dict[int, Made | tuple[Unbuilt, bool]] = {}
    links: dict[int, Step] = {}
    for index, (group, steps) in enumerate(zip(groups, compiles, strict=True)):
        objects = [next(compiled) for _ in steps]
        if failures := [(each, position > 0) for position, each in enumerate(objects) if isinstance(each, Unbuilt)]:
            results[index] = next((failure for failure in failures if failure[1]), failures[0])
        else:
            paths = [str(each.path) for each in (*objects, harness) if isinstance(each, Made)]
            compiler = commands.compiler(commands.linker(group))
            links[index] = Step((*compiler, *paths, *commands.link(group.recipe)), links=True)
    for index, linked in zip(links, build.make(list(links.values())), strict=True):
        results[index] = linked if isinstance(linked, Made) else (linked, False)
    return [results[index] for index in range(len(groups))]


def _source_steps(commands: Commands, build: Build, recipe: Recipe) -> Iterator[Step]:
    module_folders: list[str] = []
    for language, flags, path in commands.units(recipe):
        argv = (*commands.compiler(language), *flags, "-c", path)
        if language == FORTRAN:
            argv += tuple(f"-I{folder}" for folder in module_folders)
            module_folders.append(str(build.folder / f"modules-{key(argv)[:16]}"))
            yield Step((*argv, f"-J{module_folders[-1]}"), own_folder=module_folders[-1])
        elif has_assertions(flags):
            argv += ("-isystem", str(build.folder / "own-headers"))
            yield Step(argv, writes={"own-headers/assert.h": ASSERT_H})
        else:
            yield Step(argv)


def _checked(
    context: JobContext, group: Group, program: Made, path: PurePosixPath
) -> dict[str, PurePosixPath | Mistake]:
    prototypes = _prototypes(context, program)
    checked: dict[str, PurePosixPath | Mistake] = {}
    for index, kernel in enumerate(group.kernels):
        if index not in prototypes:
            raise Unavailable(f"the debug information has no prototype for {kernel.name}")
        function = called(kernel, as_reference=context.job.as_reference)
        checked[kernel.name] = misfit(kernel, function, prototypes[index], context.job.cell.arch.name) or path
    return checked


def _prototypes(context: JobContext, program: Made) -> dict[int, Prototype]:
    """Read a program's prototypes.

    They are cached with a checksum, since reading them costs more than running the cases.
    """
    path = context.session.cache / "builds" / f"prototypes-{key('prototypes')[:8]}" / f"{program.fingerprint}.json"
    mark_used(context.session, context.session.local, PurePosixPath(path.parent))
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        checksum, stored = json.loads(path.read_bytes())
        if checksum == key(stored):
            return {int(index): Prototype.from_json(each) for index, each in stored.items()}
    prototypes = read_prototypes(context.job.cell.platform, context.setup.builder.read(program.path) or b"")
    stored = {str(index): asdict(prototype) for index, prototype in prototypes.items()}
    mark_used(context.session, context.session.local, PurePosixPath(path.parent), grown=True)
    write_atomically(path, json.dumps([key(stored), stored]))
    return prototypes
