"""A kernel suite that is ready to run: its kernels, their cases, and the file that holds their inputs."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from xrun.api import Case, Declaration, Sweep
from xrun.build.flags import CXX_SUFFIXES, Flags
from xrun.build.kept import readable_on
from xrun.build.tree import tree_around
from xrun.compare.types import TYPES, to_npy
from xrun.errors import Mistake, Unbuilt
from xrun.globs import matches
from xrun.matrix.cells import Cell, suite_in
from xrun.matrix.model import Suite
from xrun.record.model import Status
from xrun.session import Session
from xrun.suites.base import JobContext, Observation, Plan
from xrun.suites.cmake.project import CMAKE_PROGRAMS, linkable
from xrun.suites.kernels.batch import Batch
from xrun.suites.kernels.descriptions import checked, declarations, importable, paths_named, users_code
from xrun.suites.kernels.inputs import read_case, write_case
from xrun.suites.kernels.model import Kernel, KernelCase, mistake_at, place_of
from xrun.suites.kernels.programs import Commands, build_programs, groups_of
from xrun.tolerance import Tolerance
from xrun.toolchains.tools import Needs

MAX_CASES = 1_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelPlan(Plan):
    kernels: dict[str, Kernel]
    records: dict[str, KernelCase]
    sweeps: dict[str, KernelCase]
    inputs_file: Path
    project: str = ""
    """The linked CMake project, relative to the tree's root."""

    def record(self, case: str) -> KernelCase:
        return self.records.get(case) or self.sweeps[case]

    def cases(self, cell: Cell) -> list[str]:
        return list(self.records)

    def needs(self, cell: Cell) -> Needs:
        suite, recipes = suite_in(cell, self.suite), {kernel.recipe for kernel in self.kernels.values()}
        has_cxx = any(r.language == "c++" or any(s.path.endswith(CXX_SUFFIXES) for s in r.sources) for r in recipes)
        return Needs(
            cxx=has_cxx or bool(suite.link),
            programs=CMAKE_PROGRAMS if suite.link else (),
            build_packages=suite.build_packages,
            packages=suite.packages,
            runs_while_building=bool(suite.link),
        )

    def needs_reference(self, case: str | None) -> bool:
        records = self.records.values() if case is None else [self.record(case)]
        return any(len(record.expected) < len(record.outputs) for record in records)

    def group(self, case: str) -> str:
        return self.record(case).kernel

    def expected(self, case: str, output: str) -> str | None:
        return self.record(case).expected.get(output)

    def own_tolerance(self, case: str, output: str) -> Tolerance | None:
        tolerance = self.record(case).tolerance
        return tolerance.get(output) if isinstance(tolerance, dict) else tolerance

    def inputs(self, case: str) -> dict[str, tuple[str, bytes]]:
        record = self.record(case)
        values = read_case(self.inputs_file, record)[1]
        return {
            each.name: (each.dtype, to_npy(values[each.name], TYPES[each.dtype], each.shape, each.order))
            for each in record.arguments
            if each.name in values
        }

    def observe(self, context: JobContext) -> None:
        pending: dict[str, list[KernelCase]] = {}
        for record in (self.sweeps if context.job.span else self.records).values():
            if not context.pending(record.name):
                continue
            if reason := _skipped(self.kernels[record.kernel], context):
                context.record(Observation(context.result(record.name, Status.SKIPPED, reason)))
            else:
                pending.setdefault(record.kernel, []).append(record)
        if not pending:
            return
        # Groups do not depend on the filter, so that a filtered run builds nothing new.
        groups = groups_of([kernel for kernel in self.kernels.values() if not _skipped(kernel, context)])
        groups = [group for group in groups if any(kernel.name in pending for kernel in group.kernels)]
        replaced = self._replaced(context)
        context.doing("building")
        with self.prepared(context) as (commands, root):
            programs = build_programs(commands, groups, root)
            batches: dict[PurePosixPath, list[KernelCase]] = {}
            for name, records in pending.items():
                program = programs[name]
                if isinstance(program, Unbuilt):
                    context.unbuilt((record.name for record in records), program)
                elif isinstance(program, Exception):
                    for record in records:
                        result = context.result(record.name, Status.ERROR, str(program))
                        context.record(Observation(result, mistake=isinstance(program, Mistake)))
                else:
                    batches.setdefault(program, []).extend(records)
            count = sum(map(len, batches.values()))
            context.doing(f"running {count:,} case{'s' * (count != 1)}")
            for program, records in batches.items():
                Batch(context, program, self._inputs_on_runner(context), self._paths(context), replaced).run(records)

    @contextmanager
    def prepared(self, context: JobContext) -> Iterator[tuple[Commands, PurePosixPath]]:
        """The flags to build with and the root of the sources, with a linked project built and held."""
        if not self.suite.link:
            yield Commands(context, Flags()), readable_on(context.session, self.tree, context.setup.builder)
            return
        with linkable(context, self.project) as (flags, workspace):
            yield Commands(context, flags, workspace), workspace.source

    def _replaced(self, context: JobContext) -> dict[str, str]:
        kernels = self.kernels.values() if context.job.as_reference else ()
        return {kernel.name: kernel.reference for kernel in kernels if kernel.reference}

    def _paths(self, context: JobContext) -> dict[str, str]:
        replaced = self._replaced(context)
        named = [name for name, kernel in self.kernels.items() if kernel.path and name not in replaced]
        expected = context.job.cell.target.expect.paths
        return {name: path for glob, path in expected.items() for name in named if matches(name, [glob])}

    def _inputs_on_runner(self, context: JobContext) -> PurePosixPath:
        runner = context.setup.runner
        if runner.is_local:
            return PurePosixPath(self.inputs_file)
        name = self.inputs_file.name
        context.session.once((runner, self.inputs_file), lambda: runner.put(runner.work, {name: self.inputs_file}))
        return runner.work / name


def _skipped(kernel: Kernel, context: JobContext) -> str:
    if (
        kernel.reference and context.job.as_reference
    ):  # the plain function stands in, so that the others have a reference
        return ""
    if kernel.archs and context.facts.arch not in kernel.archs:
        return f"only for {', '.join(kernel.archs)}"
    lacking = [feature for feature in kernel.needs if feature not in context.facts.features]
    return f"needs {', '.join(lacking)}, which this CPU lacks" if lacking else ""


def plan_kernels(session: Session, name: str, suite: Suite, base: Path, seed: int) -> KernelPlan:
    """`base` is the folder that the suite's files belong to."""
    folder = suite.kernels
    assert folder
    records: dict[str, KernelCase] = {}
    kernels: dict[str, Kernel] = {}
    inputs_file = Path(session.local.work, session.unique("inputs"))
    with importable(folder) as files, inputs_file.open("wb") as inputs:
        found = declarations(folder, files)
        named = [path for declaration in found for path in paths_named(declaration)]
        tree = tree_around(base, suite.files, [*filter(None, [suite.cmake]), *named])
        for declaration in found:
            kernel = kernels[declaration.cases.__name__] = checked(declaration, tree.relative)
            for case in _cases(declaration, folder, seed):
                session.check()
                try:
                    record = write_case(inputs, session.spool, kernel, case)
                    if records.setdefault(record.name, record) is not record:
                        raise Mistake(f"there is already a case named {record.name}")
                    if len(records) > MAX_CASES:
                        raise Mistake(f"a suite may have at most {MAX_CASES:,} cases")
                except Mistake as mistake:
                    raise mistake_at(place_of(*case.place), mistake) from None
            if not kernel.calls:
                raise mistake_at(kernel.place, f"{kernel.name} yields no cases")
    return KernelPlan(
        name=name,
        suite=suite,
        tree=tree,
        kernels=kernels,
        records={case: record for case, record in records.items() if not record.sweep},
        sweeps={case: record for case, record in records.items() if record.sweep},
        inputs_file=inputs_file,
        project=tree.relative(suite.cmake) if suite.cmake else "",
    )


def _cases(declaration: Declaration, folder: Path, seed: int) -> Iterator[Case | Sweep]:
    name = declaration.cases.__name__
    rng = np.random.default_rng([seed, *hashlib.sha256(name.encode()).digest()[:8]])
    with users_code(folder, declaration.place):
        cases = declaration.cases(rng)
        if isinstance(cases, Case | Sweep):
            cases = [cases]
        if not isinstance(cases, Iterable):
            raise Mistake(f"{name} must yield its cases")
        for case in cases:
            if not isinstance(case, Case | Sweep):
                raise Mistake(f"{name} yielded a {type(case).__name__}, not a Case")
            yield case
