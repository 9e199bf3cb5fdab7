"""Which tests a configured Autotools project has, according to the variables and rules of its Makefiles."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from posixpath import join, normpath

from xrun.build.workspace import BuildWorkspace
from xrun.suites.autotools.rules import RESULTS_FOLLOW, AutomakeTest
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Settings, Test
from xrun.suites.project.steps import ask

RULES = "tests.mk"
_PRINT_ENVIRONMENT = (
    r'BEGIN { for (name in ENVIRON) { value = ENVIRON[name]; gsub(/\n/, "\037", value); '
    r'print "xrun-environment " name " " value } }'
)
"""An awk program that prints each variable on one line, with the character 0x1f for any line break in it."""
_LIST = 'awk "$0" && XRUN_PRINT_ENVIRONMENT=$0 make -s -f Makefile -f "$1" XRUN_RULES="$1" xrun-list'
"""It prints the environment before make starts too, so that the difference is what the Makefiles export."""
_SET_BY_TOOLS = re.compile(r"(GNU)?MAKE\w*|MFLAGS|(OLD)?PWD|SHLVL|_|XRUN_\w+|xrun_\w+|.*\W.*")
"""The variables that make, the shell and xrun set for themselves, and names that a shell cannot set."""


@dataclass(frozen=True)
class Folder:
    """One of the project's folders that has a Makefile."""

    name: str
    """Its path from the project's top folder."""
    path: PurePosixPath
    variables: dict[str, str] = field(default_factory=lambda: defaultdict(str))
    rules: dict[str, list[str]] = field(default_factory=dict)
    """The prerequisites of each target that has to do with tests."""
    with_recipe: set[str] = field(default_factory=set)
    """Those of the targets that have a recipe, other than the one that Automake writes for `check`."""
    exports: list[str] = field(default_factory=list)
    """What make changes in the environment of its recipes, as ENVIRONMENT_MODIFICATION entries."""

    def words(self, variable: str) -> list[str]:
        return self.variables[variable].split()

    @cached_property
    def needed_by_all(self) -> list[str]:
        """What the project has added to the prerequisites of `check-TESTS`.

        Automake itself lists all the tests there in old versions, and all the programs in newer ones.
        """
        from_automake = {*self.words("check_PROGRAMS"), *self.words("TESTS")}
        return [name for name in self.rules.get("check-TESTS", []) if name not in from_automake]

    @property
    def programs(self) -> set[str]:
        return {
            name for variable in [*self.variables] if variable.endswith("_PROGRAMS") for name in self.words(variable)
        }


def list_folders(context: JobContext, workspace: BuildWorkspace, top: PurePosixPath) -> list[Folder]:
    """The folders, each before those inside it."""
    printed = ask(context, workspace, ["sh", "-c", _LIST, _PRINT_ENVIRONMENT, str(workspace.root / RULES)], top)
    folders: list[Folder] = []
    real_top, inherited = "", dict[str, str]()
    for kind, _, text in (line.partition(" ") for line in printed.split("\n")):
        name, _, value = text.partition(" ")
        if kind == "xrun-folder":
            real_top = real_top or text
            name = normpath(f"./{text.removeprefix(real_top)}")
            folders.append(Folder(name, top / name))
        elif kind == "xrun-variable":
            folders[-1].variables[name] = value.strip()
        elif kind == "xrun-rule":
            folders[-1].rules.setdefault(name, []).extend(word for word in value.split() if word != "|")
        elif kind == "xrun-recipe":
            folders[-1].with_recipe.add(name)
        elif kind == "xrun-environment" and not folders:
            inherited[name] = value
        elif kind == "xrun-environment" and value != inherited.get(name) and not _SET_BY_TOOLS.fullmatch(name):
            folders[-1].exports.append(_modification(name, value.replace("\x1f", "\n"), inherited.get(name, "")))
    return folders


def _modification(name: str, value: str, inherited: str) -> str:
    """A search path that was extended is extended where the tests run too, which may be another machine."""
    if inherited and value.endswith(f":{inherited}"):
        return f"{name}=path_list_prepend:{value.removesuffix(f':{inherited}')}"
    if inherited and value.startswith(f"{inherited}:"):
        return f"{name}=path_list_append:{value.removeprefix(f'{inherited}:')}"
    return f"{name}=set:{value}"


def tests_in(folder: Folder, settings: Settings, *, parent: Folder | None) -> Iterator[Test]:
    """All that `make check` does in a folder. Tests that a rule runs have no names, so each such rule is one case."""
    before, after = _own_rules(folder) if folder.variables["AUTOMAKE"] else ([], _rules_by_hand(folder, parent))
    yield from (_rule_test(folder, rule, settings) for rule in before)
    tests = list(dict.fromkeys(map(normpath, folder.words("xrun_tests"))))
    by_log = {_stem(folder, test) + ".log": test for test in tests}
    yield from (_automake_test(folder, test, settings, by_log) for test in tests)
    yield from (_rule_test(folder, rule, settings) for rule in after)


def _own_rules(folder: Folder) -> tuple[list[str], list[str]]:
    """What the project has added to Automake's `check`: the rules that come before its TESTS, and those after."""
    usual = {"all", "all-am", "check-am", "check-recursive", *folder.words("BUILT_SOURCES"), *folder.programs}
    local = ["check-local"] if "check-local" in folder.rules else []
    own = ["check"] if "check" in folder.with_recipe else folder.rules.get("check", [])
    before = [rule for rule in dict.fromkeys(folder.rules.get("check-am", [])) if rule not in usual]
    return before, [rule for rule in dict.fromkeys([*local, *own]) if rule not in usual and rule not in before]


def _rules_by_hand(folder: Folder, parent: Folder | None) -> list[str]:
    """The rule that tests a folder whose Makefile is not Automake's. If its parent's is not either, that runs it."""
    names = ["check", "test"] if parent is None else ["check"] if parent.variables["AUTOMAKE"] else []
    return [name for name in names if name in folder.with_recipe or set(folder.rules.get(name, ())) - {"all"}][:1]


def _rule_test(folder: Folder, rule: str, settings: Settings) -> Test:
    return Test(
        name=normpath(join(folder.name, rule)),
        command=["make", rule],
        properties={"WORKING_DIRECTORY": str(folder.path), "ENVIRONMENT_MODIFICATION": folder.exports},
        settings=settings,
        wraps_programs=True,
    )


def _stem(folder: Folder, test: str) -> str:
    return test.removesuffix(next((each for each in folder.words("TEST_EXTENSIONS") if test.endswith(each)), ""))


def _automake_test(folder: Folder, test: str, settings: Settings, by_log: dict[str, str]) -> Test:
    values = folder.variables
    stem = _stem(folder, test)
    suffix = test.removeprefix(stem)
    prerequisites = list(map(normpath, folder.rules.get(f"{stem}.log", [])))
    prefix = f"{suffix[1:].upper()}_LOG" if suffix else "LOG"
    expects_failure = test in map(normpath, folder.words("XFAIL_TESTS"))
    runner, driver = values[f"{prefix}_COMPILE"], values[f"{prefix}_DRIVER"]
    has_driver = bool(driver) and not driver.endswith("/test-driver")
    start = f"{runner} {shlex.quote(join('.', test))}"
    if has_driver:
        log, results = (shlex.quote(stem + each) for each in (".log", ".trs"))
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
        properties={
            "WORKING_DIRECTORY": str(folder.path),
            "ENVIRONMENT_MODIFICATION": [*folder.exports, "srcdir=set:."],
            "WILL_FAIL": expects_failure,
            "DEPENDS": [normpath(join(folder.name, by_log[name])) for name in prerequisites if name in by_log],
        },
        settings=settings,
        needs=tuple(
            dict.fromkeys([test, *(name for name in prerequisites if name not in by_log), *folder.needed_by_all])
        ),
        wraps_programs=True,
        has_hard_errors=not values["DISABLE_HARD_ERRORS"],
        has_driver=has_driver,
    )
