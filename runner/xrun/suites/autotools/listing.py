"""Which tests a configured Autotools project has, according to the variables of its Makefiles."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import join, normpath

from xrun.build.workspace import BuildWorkspace
from xrun.suites.autotools.rules import RESULTS_FOLLOW, AutomakeTest
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Settings, Test
from xrun.suites.project.steps import ask

RULES = "tests.mk"


@dataclass(frozen=True)
class Folder:
    """One of the project's folders that has a Makefile."""

    name: str
    """Its path from the project's top folder."""
    path: PurePosixPath
    variables: dict[str, str]

    def words(self, variable: str) -> list[str]:
        return self.variables[variable].split()

    @property
    def programs(self) -> set[str]:
        return {
            name for variable in [*self.variables] if variable.endswith("_PROGRAMS") for name in self.words(variable)
        }


def list_folders(context: JobContext, workspace: BuildWorkspace, top: PurePosixPath) -> list[Folder]:
    """The folders, each before those inside it."""
    rules = str(workspace.root / RULES)
    printed = ask(
        context, workspace, ["make", "-s", "-f", "Makefile", "-f", rules, f"XRUN_RULES={rules}", "xrun-list"], top
    )
    folders: list[Folder] = []
    real_top = ""
    for kind, _, text in (line.partition(" ") for line in printed.splitlines()):
        if kind == "xrun-folder":
            real_top = real_top or text
            name = normpath(f"./{text.removeprefix(real_top)}")
            folders.append(Folder(name, top / name, defaultdict(str)))
        elif kind == "xrun-variable":
            variable, _, value = text.partition(" ")
            folders[-1].variables[variable] = value.strip()
    return folders


def tests_in(folder: Folder, settings: Settings, *, is_top: bool) -> Iterator[Test]:
    for test in dict.fromkeys(folder.words("xrun_tests")):
        yield _automake_test(folder, normpath(test), settings)
    # Tests that the project runs by its own rules have no names. Each such rule is one case.
    rules = ["check-local"] if folder.variables["AUTOMAKE"] else ["check", "test"] if is_top else []
    if rule := next((name for name in rules if folder.variables[f"xrun_has_{name}"]), None):
        yield Test(
            name=normpath(join(folder.name, rule)),
            command=["make", rule],
            properties={"WORKING_DIRECTORY": str(folder.path)},
            settings=settings,
            wraps_programs=True,
        )


def _automake_test(folder: Folder, test: str, settings: Settings) -> Test:
    values = folder.variables
    suffix = next((each for each in folder.words("TEST_EXTENSIONS") if test.endswith(each)), "")
    prefix = f"{suffix[1:].upper()}_LOG" if suffix else "LOG"
    expects_failure = test in map(normpath, folder.words("XFAIL_TESTS"))
    runner, driver = values[f"{prefix}_COMPILE"], values[f"{prefix}_DRIVER"]
    has_driver = bool(driver) and not driver.endswith("/test-driver")
    start = f"{runner} {shlex.quote(join('.', test))}"
    if has_driver:
        log, results = (shlex.quote(test.removesuffix(suffix) + each) for each in (".log", ".trs"))
        options = f"--test-name {shlex.quote(test)} --log-file {log} --trs-file {results} --color-tests no"
        options += f" --enable-hard-errors {'no' if values['DISABLE_HARD_ERRORS'] else 'yes'}"
        options += f" --expect-failure {'yes' if expects_failure else 'no'}"
        flags = f"{values[f'AM_{prefix}_DRIVER_FLAGS']} {values[f'{prefix}_DRIVER_FLAGS']}"
        start = f"{driver} {options} {flags} -- {start}"
    environment, redirect = (
        f"{values['AM_TESTS_ENVIRONMENT']} {values['TESTS_ENVIRONMENT']}",
        values["AM_TESTS_FD_REDIRECT"],
    )
    script = f'{environment} {start} "$@" {redirect}'.strip()
    if has_driver:
        script += f" || exit; cat {log}; echo {shlex.quote(RESULTS_FOLLOW)}; cat {results}"
    is_plain = not (environment.strip() or runner or redirect or has_driver)
    return AutomakeTest(
        name=normpath(join(folder.name, test)),
        command=[join(".", test)] if is_plain else [values["SHELL"], "-c", script, "sh"],
        program="" if runner or has_driver else join(".", test),
        properties={"WORKING_DIRECTORY": str(folder.path), "ENVIRONMENT": ["srcdir=."], "WILL_FAIL": expects_failure},
        settings=settings,
        needs=(test,),
        wraps_programs=True,
        has_hard_errors=not values["DISABLE_HARD_ERRORS"],
        has_driver=has_driver,
    )
