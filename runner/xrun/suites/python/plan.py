"""A pytest suite: gets the target's Python and packages, builds the project, and runs each test as a case."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from xrun.build.tree import tree_around
from xrun.errors import Mistake, Unavailable, near_miss
from xrun.languages import Language
from xrun.machines.base import Capture, Command
from xrun.matrix.cells import Cell, suite_in
from xrun.phrases import some_of
from xrun.record.model import VARIES, WHOLE_SUITE, CaseResult, Status
from xrun.session import Session
from xrun.suites.base import PRINTED_LIMIT, JobContext, Observation
from xrun.suites.plan import Plan
from xrun.suites.project.patterns import check_patterns
from xrun.suites.project.plan import compiled_files
from xrun.suites.project.workspaces import languages_of
from xrun.suites.python import debian_python, outcomes
from xrun.suites.python.folder import DEBUGGED_PYTHON, TestFolder, ready_to_test, shadowed_sources
from xrun.suites.python.packages import Packages
from xrun.suites.python.project import Project, read_project, unpacked_sdist
from xrun.suites.python.reproducing import write_pytest_script
from xrun.suites.python.running import PytestRun
from xrun.suites.python.settings import PytestSuite
from xrun.suites.script import ReproScript
from xrun.toolchains.tools import Needs
from xrun.warning_kinds import WarningKind


@dataclass(frozen=True, kw_only=True, eq=False)
class PytestPlan(Plan[PytestSuite]):
    """To the rest of xrun, a file is a test, and the tests in it are its sub-tests."""

    project: Project | None
    wheel_files: dict[Path, str]
    patterns: dict[Path, bytes]
    languages: tuple[Language, ...]
    varying: frozenset[tuple[str, str]] = frozenset()
    """The cases and outputs that a stored run has found to vary."""

    @classmethod
    def load(cls, session: Session, name: str, suite: PytestSuite, matrix_folder: Path, seed: int) -> Self:
        base, install = suite.source or matrix_folder, suite.install
        sources = unpacked_sdist(session, install) if install and install.is_file() else install
        lacking = [path for path in _test_paths(suite) if not (base / path).exists()]
        # An sdist is all that the suite needs, unless the tests are the matrix's own.
        has_own_tests = _test_paths(suite) and not lacking
        if (
            sources
            and sources != install
            and not has_own_tests
            and all((sources / path).exists() for path in _test_paths(suite))
        ):
            base, install, lacking = sources, sources, []
        if lacking:
            nearby = [each.name for each in (base / lacking[0]).parent.glob("*")]
            also = f", nor in {suite.install.name}" if suite.install and sources != suite.install else ""
            hint = near_miss(Path(lacking[0]).name, nearby)
            raise Mistake(
                f"the suite {name} names the tests {lacking[0]}, which are not in {base}{also}. {hint}".strip()
            )
        wheels = [each for part in (suite, *suite.overrides) for each in part.wheels if isinstance(each, Path)]
        tests = [(base / path).resolve() for path in _test_paths(suite)]
        outside = [path for path in (*tests, *([install] if install else [])) if not path.is_relative_to(base)]
        tree = tree_around(
            base, suite.files, [*outside, *wheels, *([install] if install and install.is_file() else [])]
        )
        return cls(
            name=name,
            suite=suite,
            tree=tree,
            has_sub_tests=True,
            project=read_project(session, sources, tree.relative(install)) if sources and install else None,
            wheel_files={path: tree.relative(path) for path in wheels},
            patterns=check_patterns(suite),
            languages=languages_of(session, tree) if install else (),
        )

    def cases(self, cell: Cell) -> None:
        return None

    def needs(self, cell: Cell) -> Needs:
        suite, headers = suite_in(cell, self.suite), [debian_python.HEADERS] if self.project else []
        return Needs(
            languages=self.languages,
            programs=("python3",),
            build_packages=suite.build_packages,
            packages=tuple(dict.fromkeys([*debian_python.PACKAGES, *headers, *suite.packages])),
            runs_while_building=bool(self.project),
            runs_packages=True,
        )

    def packages(self, context: JobContext[PytestSuite]) -> Packages:
        return Packages(context, self.project, self.wheel_files)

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
        (packages := self.packages(context)).prepare()
        if not self.project and (shadowed := shadowed_sources(packages)):
            context.notes.append(f"the tests import what is installed, and not the sources in {some_of(shadowed)}")
        with ready_to_test(packages) as folder:
            if context.job.debugger:
                self._debug(folder)
                return
            version = self._run(folder)
        context.software.update({"Python": version, **dict(sorted(packages.versions.items()))})

    def _run(self, folder: TestFolder) -> str:
        """Returns the version of Python."""
        context, job = folder.context, folder.context.job
        others = context.setup.runner.work / context.session.unique("other-pythons")

        def record(observation: Observation) -> None:
            kept = (each for each in observation.outputs if (observation.result.case, each.name) not in self.varying)
            observation.outputs = tuple(kept)
            if not job.only_lists:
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
            for file in dict.fromkeys(file for name, file in listed.items() if job.wants(name, file)):
                context.record(Observation(context.result(file, Status.SKIPPED)))
        elif is_whole and not context.observations:
            raise Unavailable(f"pytest found no tests in {' '.join(run.request['arguments'])}")
        _put_in_order(context, listed)
        if started := (context.setup.runner.read(others) or b"").decode(errors="replace").split("\n")[0]:
            message = f"a test started {started}, which is the host's Python and not the target's"
            context.warn(WarningKind.HOST_INTERPRETER, message, "Start `sys.executable` or `python3`.")
        if context.suite.compare == "arrays" and not job.only_lists:
            _look_for_variation(run)
            if is_whole:
                _warn_if_no_arrays(context)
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
    def why_not_rebuilt(self) -> str:
        if self.project:
            return ""
        return "wheels and Debian's packages come ready built, so no other flag, sanitizer or trace can reach them; to try those, name the sources under `install`"  # noqa: E501

    def with_saved_inputs(self, session: Session, run_folder: Path, cases: Sequence[CaseResult]) -> Self:
        varying = {(case.case, name) for case in cases for name, why in case.left_out.items() if why == VARIES}
        return replace(self, varying=frozenset(varying))

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        return compiled_files(session, self.tree)

    def entry_function(self, job: Any, case: str) -> str:
        return "Py_BytesMain"

    def write_script(self, script: ReproScript[PytestSuite]) -> None:
        write_pytest_script(script, self.packages(script.context), self.one_test(script.context, script.case))


def _test_paths(suite: PytestSuite) -> list[str]:
    """The words under `pytest` that are certain to be paths, since no option has come before them."""
    options = [index for index, word in enumerate(suite.pytest) if word.startswith("-")]
    words = suite.pytest[: options[0]] if options else suite.pytest
    return [] if "--pyargs" in (*suite.pytest, *suite.args) else [word.partition("::")[0] for word in words]


def _put_in_order(context: JobContext, listed: dict[str, str]) -> None:
    """Several processes record their tests as they end. Reports have them in pytest's order."""
    for name in listed:
        if name in context.observations:
            context.observations[name] = context.observations.pop(name)


def _look_for_variation(first: PytestRun) -> None:
    """In a cell that may be the reference, run the tests again, and mark the values that are not the same.

    The second run has another hash seed, so that values which follow the order of a set show too.
    """
    context, job = first.folder.context, first.folder.context.job
    with_arrays = {name: each for name, each in context.observations.items() if each.ran and each.outputs}
    if not with_arrays or job.describes_programs or not (job.as_reference or job.cell.native):
        return
    again: dict[str, Observation] = {}
    seed = first.variables["PYTHONHASHSEED"]
    PytestRun(
        folder=first.folder,
        request=first.request,
        variables=first.variables | {"PYTHONHASHSEED": "2" if seed == "1" else "1"},
        pattern=None,
        # Tests without arrays run too, since they may draw random numbers.
        is_wanted=lambda name, _: name in context.observations and _ended_by_itself(context.observations[name]),
        record=lambda observation: again.update({observation.result.case: observation}),
    ).run()
    for name, observation in with_arrays.items():
        if name in again and again[name].outputs:
            second = {each.name: each for each in again[name].outputs}
            for output in observation.outputs:
                assert output.asserted
                output.asserted.varies = not outcomes.is_steady(first.folder, output, second.get(output.name))


def _ended_by_itself(observation: Observation) -> bool:
    return observation.result.status not in (Status.CRASHED, Status.TIMEOUT)


def _warn_if_no_arrays(context: JobContext) -> None:
    passed = [each for each in context.observations.values() if each.ran]
    outputs = [output for each in context.observations.values() for output in each.outputs]
    if passed and all(output.asserted and output.asserted.varies for output in outputs):
        what = "every array varies from run to run" if outputs else "no test passes numbers to numpy.testing"
        context.warn(
            WarningKind.EMPTY_OUTPUT, f"{what}, so only the tests' verdicts count", "Remove `compare: arrays`."
        )
