"""A pytest suite: gets the target's Python and packages, builds the project, and runs each test as a case."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from xrun.errors import Unavailable
from xrun.machines.base import Capture, Command
from xrun.matrix.cells import Cell, suite_in
from xrun.phrases import some_of
from xrun.platforms.languages import Language
from xrun.record.model import VARIES, WHOLE_SUITE, CaseResult, Status
from xrun.session import Session
from xrun.suites.abilities import Studied
from xrun.suites.base import PRINTED_LIMIT, Job, JobContext, Observation
from xrun.suites.plan import Plan
from xrun.suites.project.patterns import check_patterns
from xrun.suites.project.plan import compiled_files
from xrun.suites.project.workspaces import languages_of
from xrun.suites.python import outcomes, review
from xrun.suites.python.folder import DEBUGGED_PYTHON, TestFolder, ready_to_test, shadowed_sources
from xrun.suites.python.layout import Layout, read_layout
from xrun.suites.python.packages import Packages
from xrun.suites.python.reproducing import write_pytest_script
from xrun.suites.python.running import PytestRun
from xrun.suites.python.settings import PytestSuite
from xrun.suites.python.variation import mark_what_varies
from xrun.suites.script import ReproScript
from xrun.toolchains.python import FOR_BUILDING, PACKAGES
from xrun.toolchains.tools import Needs

_READY_BUILT = (
    "wheels and Debian's packages come ready built, so no other flag, sanitizer or trace can reach them; "
    "to try those, name the sources under `install`"
)


@dataclass(frozen=True, kw_only=True, eq=False)
class PytestPlan(Plan[PytestSuite], Studied):
    """To the rest of xrun, a file is a test, and the tests in it are its sub-tests."""

    layout: Layout
    patterns: dict[Path, bytes]
    languages: tuple[Language, ...]
    varying: frozenset[tuple[str, str]] = frozenset()
    """The cases and outputs that a stored run has found to vary."""

    @classmethod
    def load(cls, session: Session, name: str, suite: PytestSuite, matrix_folder: Path, seed: int) -> Self:
        layout = read_layout(session, name, suite, matrix_folder)
        return cls(
            name=name,
            suite=suite,
            tree=layout.tree,
            has_sub_tests=True,
            layout=layout,
            patterns=check_patterns(suite),
            languages=languages_of(session, layout.tree) if layout.project else (),
        )

    def cases(self, cell: Cell) -> None:
        return None

    def needs(self, cell: Cell) -> Needs:
        suite, project = suite_in(cell, self.suite), self.layout.project
        return Needs(
            languages=self.languages,
            programs=("python3", *(["git"] if project and project.repository else [])),
            build_packages=suite.build_packages,
            packages=tuple(dict.fromkeys([*PACKAGES, *(FOR_BUILDING if project else ()), *suite.packages])),
            python=suite.python or "",
            runs_while_building=bool(project),
            runs_packages=True,
        )

    def request(self, context: JobContext[PytestSuite]) -> dict[str, Any]:
        """What inside/plugin.py is to do. `starts` has the beginnings of the names that may be wanted."""
        job, suite = context.job, context.suite
        starts = [re.split(r"[*?]", glob)[0] if ".py" in glob else "" for glob in job.globs] or [""]
        if job.only is not None:
            starts = sorted({name.partition("::")[0] for name in job.only})
        arguments = [*suite.pytest, *suite.args]
        # pytest stops if it does not find a test that its arguments name.
        starts = [""] if any("::" in word for word in suite.pytest) else starts
        return {"arguments": arguments, "starts": starts, "broken": [], "arrays": suite.compare == "arrays"}

    def observe(self, context: JobContext[PytestSuite]) -> None:
        (packages := Packages(context, self.layout)).prepare()
        if not self.layout.project and (shadowed := shadowed_sources(packages)):
            context.notes.append(f"the tests import what is installed, and not the sources in {some_of(shadowed)}")
        with ready_to_test(packages) as folder:
            if context.job.debugger:
                self._debug(folder)
                return
            version = self._run(folder, packages)
        context.software.update({"Python": version, **dict(sorted(packages.versions.items()))})

    def _run(self, folder: TestFolder, packages: Packages) -> str:
        """Returns the version of Python."""
        context, job = folder.context, folder.context.job
        others = context.setup.runner.work / context.session.unique("other-pythons")

        def record(observation: Observation) -> None:
            kept = (each for each in observation.outputs if (observation.result.case, each.name) not in self.varying)
            observation.outputs = tuple(kept)
            result = observation.result
            if job.only_lists and result.case == WHOLE_SUITE:
                raise Unavailable(result.message)
            if job.only_lists:  # a file that cannot be collected is a case too
                context.listed[result.case] = ()
            if not job.only_lists or result.status is Status.ERROR:
                context.record(observation)

        run = PytestRun(
            folder=folder,
            request=self.request(context),
            variables=folder.variables | {"XRUN_OTHER_PYTHONS": str(others)},
            pattern=self.patterns[context.suite.check] if context.suite.check else None,
            is_wanted=lambda name, file: (
                not job.only_lists and job.wants(name, file) and name not in context.observations
            ),
            record=record,
        )
        run.run()
        listed, is_whole = run.listed or {}, job.only is None and not job.globs
        if job.only_lists:
            context.listed.update(dict.fromkeys(listed, ()))
            context.skip(dict.fromkeys(file for name, file in listed.items() if job.wants(name, file)))
        elif is_whole and not context.observations:
            raise Unavailable(f"pytest found no tests in {' '.join(run.request['arguments'])}")
        _put_in_order(context, listed)
        review.warn_of_gaps(packages, run.reviews)
        review.warn_of_host_python(context, others)
        review.warn_of_ignored_tests(packages)
        review.check_imports(packages, run.loaded)
        if context.suite.compare == "arrays" and not job.only_lists:
            mark_what_varies(run)
            if is_whole:
                review.warn_if_no_arrays(context)
        return run.python_version

    def _debug(self, folder: TestFolder) -> None:
        context, printed = folder.context, Capture(PRINTED_LIMIT)
        name = next(iter(context.job.only or [WHOLE_SUITE]))
        argv = [str(folder.environment.root / DEBUGGED_PYTHON), *self.one_test(context, name)]
        timeout = 60 + 2 * context.job.cell.timeout(context.suite)
        ending = context.execute(Command(argv, folder.cwd, folder.variables, timeout), printed, printed)
        context.record(outcomes.of_ending(folder, name, name.partition("::")[0], ending, printed.text, timeout))

    def one_test(self, context: JobContext[PytestSuite], case: str) -> list[str]:
        """The arguments with which Python runs one case without xrun."""
        request = self.request(context) | {"case": "" if case == WHOLE_SUITE else case}
        return ["-m", "xrun_inside.one_test", json.dumps(request)]

    @property
    def tests_judge_themselves(self) -> bool:
        return True

    def needs_reference(self, case: str | None) -> bool:
        return self.suite.compare in ("arrays", "stdout")

    @property
    def project_folder(self) -> Path:
        install = self.suite.install
        return install if install and install.is_dir() else super().project_folder

    @property
    def why_not_rebuilt(self) -> str:
        return "" if self.layout.project else _READY_BUILT

    def as_stored(self, session: Session, run_folder: Path, cases: Sequence[CaseResult]) -> Self:
        varying = {(case.case, name) for case in cases for name, why in case.left_out.items() if why == VARIES}
        return replace(self, varying=frozenset(varying))

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        return compiled_files(session, self.tree)

    def entry_function(self, job: Job, case: str) -> str:
        return "Py_BytesMain"

    def write_script(self, script: ReproScript[PytestSuite]) -> None:
        write_pytest_script(script, Packages(script.context, self.layout), self.one_test(script.context, script.case))


def _put_in_order(context: JobContext, listed: dict[str, str]) -> None:
    """Several processes record their tests as they end. Reports have them in pytest's order."""
    for name in listed:
        if name in context.observations:
            context.observations[name] = context.observations.pop(name)
