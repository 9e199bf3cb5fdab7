"""The executor of a kernel suite: it builds the kernels into programs with the C harness, and runs those.

In a `vulkan` cell, it hands the suite's shaders to their own executor instead.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from xrun.build.tree import tree_around
from xrun.cache import shipped
from xrun.globs import matches
from xrun.matrix.cells import Cell, suite_in
from xrun.phrases import plural
from xrun.platforms.languages import HEADER_SUFFIXES, LANGUAGES, SOURCE_SUFFIXES, Language, language_of
from xrun.record.model import grouped
from xrun.session import Session
from xrun.suites.abilities import Studied
from xrun.suites.arrays.batch import Batch
from xrun.suites.arrays.declarations import cases_of, declarations, importable, write_cases
from xrun.suites.arrays.model import ArrayCase
from xrun.suites.arrays.options import paths_named
from xrun.suites.arrays.plan import ArrayPlan, new_inputs_file
from xrun.suites.base import Job, JobContext
from xrun.suites.cmake.project import CMAKE_PROGRAMS
from xrun.suites.kernels.descriptions import checked, reference_of_shader
from xrun.suites.kernels.glue import called
from xrun.suites.kernels.model import Kernel
from xrun.suites.kernels.programs import build_programs, groups_of, prepared
from xrun.suites.kernels.reproducing import write_kernel_script
from xrun.suites.kernels.settings import KernelSuite
from xrun.suites.plan import source_folder
from xrun.suites.project.plan import compiled_files
from xrun.suites.project.workspaces import languages_of
from xrun.suites.script import ReproScript
from xrun.suites.shaders.descriptions import check_cases, checked_shader
from xrun.suites.shaders.host import needs_of
from xrun.suites.shaders.model import SHADER_SUFFIXES, Shader
from xrun.suites.shaders.placing import OnDevices
from xrun.suites.shaders.reproducing import write_shader_script
from xrun.suites.shaders.running import run_shaders
from xrun.toolchains.tools import Needs

_CODE_SUFFIXES = (*SOURCE_SUFFIXES, *HEADER_SUFFIXES, *SHADER_SUFFIXES, ".inc", ".inl", ".s", ".S", ".py")


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelPlan(ArrayPlan[KernelSuite], Studied):
    kernels: dict[str, Kernel]
    """The C functions. A shader's `reference` function is among them, under the shader's name."""
    shaders: dict[str, Shader]
    project: str = ""
    """The folder of the linked CMake project, relative to the tree's root."""
    project_languages: tuple[Language, ...] = ()

    cases_have_own_flags = True

    @classmethod
    def load(cls, session: Session, name: str, suite: KernelSuite, matrix_folder: Path, seed: int) -> "KernelPlan":
        folder, inputs_file = suite.kernels, new_inputs_file(session)
        main = suite.cmake or folder
        base = suite.source or (main if main == shipped("kernels") else source_folder(main, matrix_folder))
        records: dict[str, ArrayCase] = {}
        kernels: dict[str, Kernel] = {}
        shaders: dict[str, Shader] = {}
        with importable(folder) as files, inputs_file.open("wb") as inputs:
            found = declarations(folder, files)
            named = [path for declaration in found for path in paths_named(declaration)]
            tree = tree_around(base, suite.files, [*filter(None, [suite.cmake]), *named])
            for declaration in found:
                callee = (checked_shader if declaration.is_shader else checked)(declaration, tree)
                write_cases(session, inputs, callee, cases_of(declaration, folder, seed), records)
                if isinstance(callee, Kernel):
                    kernels[callee.name] = callee
                    continue
                check_cases(shaders.setdefault(callee.name, callee))
                if declaration.options["reference"]:
                    kernels[callee.name] = reference_of_shader(declaration, tree, callee)
        project = tree.relative(suite.cmake) if suite.cmake else ""
        return cls(
            name=name,
            suite=suite,
            tree=tree,
            kernels=kernels,
            shaders=shaders,
            records=records,
            inputs_file=inputs_file,
            project=project,
            project_languages=languages_of(session, tree) if suite.cmake else (),
        )

    @property
    def project_folder(self) -> Path:
        return self.suite.cmake or super().project_folder

    @cached_property
    def placed(self) -> OnDevices:
        return OnDevices(self.records, self.kernels, self.shaders, self.suite.kernels == shipped("kernels"))

    def needs(self, cell: Cell) -> Needs:
        if cell.is_vulkan:
            return needs_of(cell)
        suite, recipes = suite_in(cell, self.suite), {kernel.recipe for kernel in self.kernels.values()}
        used = {each.language for each in recipes} | {language_of(s.path) for each in recipes for s in each.sources}
        return Needs(
            languages=tuple(language for language in LANGUAGES[1:] if language in {*used, *self.project_languages}),
            programs=(*(CMAKE_PROGRAMS if suite.cmake else ()), *(["pkg-config"] if suite.pkg_config else [])),
            build_packages=suite.build_packages,
            packages=suite.packages,
            runs_while_building=bool(suite.cmake),
        )

    def observe(self, context: JobContext[KernelSuite]) -> None:
        records = [self.records[name] for name in context.job.cases() or () if context.pending(name)]
        if not context.job.cell.is_vulkan:
            self._run_functions(context, records)
        elif records:
            by_shader = grouped(records, lambda record: self.shaders[record.kernel])
            run_shaders(context, by_shader, self.inputs_on_runner(context))

    def _run_functions(self, context: JobContext[KernelSuite], cases: list[ArrayCase]) -> None:
        pending: dict[str, list[ArrayCase]] = {}
        for record in cases:
            if reason := _reason_to_skip(self.kernels[record.kernel], context):
                context.skip([record.name], reason)
            else:
                pending.setdefault(record.kernel, []).append(record)
        if not pending:
            return
        # Groups do not depend on the filter, so that a filtered run builds nothing new.
        here = [each for name, each in self.kernels.items() if name not in self.shaders or context.job.as_reference]
        groups = groups_of([kernel for kernel in here if not _reason_to_skip(kernel, context)])
        groups = [group for group in groups if any(kernel.name in pending for kernel in group.kernels)]
        context.doing("building")
        with prepared(context, self.project) as (commands, root):
            programs = build_programs(commands, groups, root)
            batches: dict[PurePosixPath, list[ArrayCase]] = {}
            for name, records in pending.items():
                program = programs[name]
                if isinstance(program, PurePosixPath):
                    batches.setdefault(program, []).extend(records)
                else:
                    context.record_error((record.name for record in records), program)
            context.doing(f"running {plural(sum(map(len, batches.values())), 'case')}")
            for program, records in batches.items():
                self._batch(context, program).run(records)

    def _batch(self, context: JobContext, program: PurePosixPath) -> Batch:
        job, inputs = context.job, self.inputs_on_runner(context)
        replaced = {name: each.reference for name, each in self.kernels.items() if each.reference and job.as_reference}
        named = [name for name in self.groups_with_paths() if name not in replaced]
        paths = {
            name: path for glob, path in job.cell.target.expect.paths.items() for name in named if matches(name, [glob])
        }
        return Batch(context=context, program=program, inputs=inputs, paths=paths, replaced=replaced)

    def groups_with_paths(self) -> list[str]:
        return [name for name, kernel in self.kernels.items() if kernel.path]

    def depends_on(self, file: str) -> bool:
        """Unless a CMake project is used, only code files count, so that a log file beside them does no harm."""
        return bool(self.suite.cmake) or file.endswith(_CODE_SUFFIXES)

    def write_script(self, script: ReproScript[KernelSuite]) -> None:
        if script.context.job.cell.is_vulkan:
            write_shader_script(script, self, self.shaders[self.group(script.case)])
        else:
            write_kernel_script(script, self, self.kernels[self.group(script.case)], self.project)

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        """Return the kernel's source files, its first header, and the sources of a linked CMake project.

        The header stands for the inline code that is compiled together with the kernel's caller.
        """
        recipe = self.kernels[self.group(case)].recipe
        own = [*(each.path for each in recipe.sources_for(cell)), *recipe.headers[:1]]
        return list(dict.fromkeys(own + (compiled_files(session, self.tree) if self.suite.link else [])))

    def is_quick_to_debug(self, *, rebuilds: bool) -> bool:
        return not self.suite.cmake

    def entry_function(self, job: Job, case: str) -> str:
        return called(self.kernels[self.group(case)], as_reference=job.as_reference)


def _reason_to_skip(kernel: Kernel, context: JobContext) -> str:
    """Why a kernel cannot run in this cell, if it cannot."""
    if kernel.reference and context.job.as_reference:
        # Its `reference` function runs in its place, so that the other cells have something to be compared with.
        return ""
    if kernel.archs and context.facts.arch not in kernel.archs:
        return f"only for {', '.join(kernel.archs)}"
    lacking = [feature for feature in kernel.needs if feature not in context.facts.features]
    return f"needs {', '.join(lacking)}, which this CPU lacks" if lacking else ""
