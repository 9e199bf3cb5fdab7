"""Turns all that `make check` does in a folder into cases.

xrun starts a test by itself only where Automake's own recipes would. Any recipe of the project's is left to make.
tests/suites/test_automake_agreement.py checks the result against the real `make check`.
"""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from posixpath import join, normpath, splitext

from xrun.suites.autotools.listing import Folder, Scope
from xrun.suites.autotools.rules import RESULTS_FOLLOW, AutomakeTest
from xrun.suites.listed.ctest import Settings, Test

_MUST_GET_TO_THE_TEST = (
    """trap '[ "${xrun_status-}" ] || { echo "xrun-cannot: TESTS_ENVIRONMENT ended the shell" >&2; exit 125; }' EXIT"""
)
"""Without it, an `exit` in TESTS_ENVIRONMENT would be taken for the test's own. Under make it is an error."""


def tests_in(folder: Folder, settings: Settings, *, parent: Folder | None) -> Iterator[Test]:
    """Tests that a rule runs have no names, so each such rule is one case."""
    by_hand = dict.fromkeys(_rules_by_hand(folder, parent), folder.makes["xrun-walk"])
    for rule, make in (_steps(folder) if folder.is_automakes else by_hand).items():
        if rule == "check-TESTS" and not any(map(folder.has_own_recipe, [rule, *folder.words("TEST_SUITE_LOG")])):
            yield from _automake_tests(folder, settings)
        else:
            yield Test(
                name=normpath(join(folder.name, rule)),
                command=["make", *make.arguments, rule],
                properties={"WORKING_DIRECTORY": str(folder.path), "ENVIRONMENT_MODIFICATION": make.exports},
                settings=settings,
            )


def _steps(folder: Folder) -> dict[str, Scope]:
    """The rules that Automake's `check` comes to, in their order, each with the make that runs it.

    A rule passes its own variables on to its prerequisites. If it has both, it is therefore run as a whole.
    """
    inner, outer, first = _added_to(folder, "check-am"), _added_to(folder, "check"), folder.makes["xrun-walk"]
    called = [
        rule for rule in folder.calls if rule == "check-TESTS" or rule in folder.recipes or folder.rules.get(rule)
    ]
    if folder.has_own_recipe("check-am"):
        inner, called = ["check-am"], []
    elif inner and "check-am" in folder.with_variables:
        inner = ["check-am"]
    if folder.has_own_recipe("check") or ((inner or outer) and "check" in folder.with_variables):
        inner, outer = [], ["check"]
    steps = dict.fromkeys(inner, folder.makes.get("check-am", first))
    return steps | dict.fromkeys(called, folder.makes["check-TESTS"]) | dict.fromkeys(outer, first)


def _added_to(folder: Folder, rule: str) -> list[str]:
    usual = {"all", "all-am", "check-am", "check-recursive", *folder.words("BUILT_SOURCES"), *folder.programs}
    added = [*folder.rules.get(rule, []), *(folder.rules.get("check-recursive", []) if rule == "check" else [])]
    return [name for name in added if name not in usual]


def _rules_by_hand(folder: Folder, parent: Folder | None) -> list[str]:
    """The rule that tests a folder whose Makefile is not Automake's. If its parent's is not either, that runs it."""
    names = ["check", "test"] if parent is None else ["check"] if parent.is_automakes else []
    return [name for name in names if name in folder.recipes or set(folder.rules.get(name, ())) - {"all"}][:1]


def _log_of(folder: Folder, test: str) -> str:
    stem, suffix = splitext(test)
    return f"{stem if suffix in folder.words('TEST_EXTENSIONS') else test}.log"


def _automake_tests(folder: Folder, settings: Settings) -> Iterator[Test]:
    tests = {normpath(written): written for written in folder.words("xrun_tests")}
    by_log = {_log_of(folder, test): test for test in tests}
    summary = folder.scope.variables["TEST_SUITE_LOG"]
    make = folder.makes[summary or "check-TESTS"]
    # The summary may wait for further logs and rules.
    further = [name for name in folder.rules.get(summary, []) if normpath(name) not in by_log and "*" not in name]
    by_log |= {name: name for name in further}
    for log, test in by_log.items():
        prerequisites = list(map(normpath, folder.rules.get(log, [])))
        earlier = [name for name in prerequisites if name in by_log]
        needs = [test, *(name for name in prerequisites if name not in by_log)] if test in tests else []
        has_results = test in tests or log in folder.words("TEST_LOGS")
        # Make gets to a log through the summary, whose variables the log inherits.
        others = (f"--old-file={name}" for name in (*earlier, *further) if name != log)
        case = AutomakeTest(
            name=normpath(join(folder.name, test)),
            command=["make", *make.arguments, *others, summary, f"TEST_LOGS={log if has_results else ''}"],
            properties={
                "WORKING_DIRECTORY": str(folder.path),
                "ENVIRONMENT_MODIFICATION": make.exports,
                "DEPENDS": [normpath(join(folder.name, by_log[name])) for name in earlier],
            },
            settings=settings,
            needs=tuple(dict.fromkeys([*needs, *folder.needed_by_all])),
            has_hard_errors=False,
        )
        if not summary:
            yield _serial_test(case, tests[test], folder.test_scopes["check-TESTS"])
        elif test in tests and log in folder.test_scopes and _has_automakes_recipe(folder, test, log):
            yield _logged_test(case, test, log, folder)
        else:
            script = f"rm -f {shlex.join([summary, *[log] * has_results])}; {shlex.join(case.command)}"
            yield replace(
                case,
                command=["sh", "-c", script + (_show_results(log) if has_results else "")],
                properties=case.properties | {"RESOURCE_LOCK": [str(folder.path / summary)]},
                has_driver=has_results,
            )


def _has_automakes_recipe(folder: Folder, test: str, log: str) -> bool:
    if log in folder.recipes:
        return not folder.has_own_recipe(log)
    return log != f"{test}.log" and not any(fnmatchcase(log, own.replace("%", "*")) for own in folder.own_patterns)


def _show_results(log: str) -> str:
    results = log.removesuffix(".log") + ".trs"
    shown = f"cat {shlex.quote(log)}; echo {shlex.quote(RESULTS_FOLLOW)}; cat {shlex.quote(results)}"
    return f"; xrun_status=$?; {shown}; exit $xrun_status"


def _serial_test(case: AutomakeTest, test: str, scope: Scope) -> Test:
    """The older harness has no hard errors, no drivers and no AM_TESTS_ENVIRONMENT."""
    case = replace(case, properties=case.properties | {"WILL_FAIL": test in scope.variables["XFAIL_TESTS"].split()})
    return _started(case, test, scope, scope.variables["TESTS_ENVIRONMENT"], {"dir": "./", "tst": test})


def _logged_test(case: AutomakeTest, test: str, log: str, folder: Folder) -> Test:
    scope = folder.test_scopes[log]
    values, stem = scope.variables, log.removesuffix(".log")
    prefix = "LOG" if stem == test else f"{splitext(test)[1][1:].upper()}_LOG"
    expects_failure = test in map(normpath, values["XFAIL_TESTS"].split())
    driver, runner = values[f"{prefix}_DRIVER"], values[f"{prefix}_COMPILE"]
    flags = f"{values[f'AM_{prefix}_DRIVER_FLAGS']} {values[f'{prefix}_DRIVER_FLAGS']}".strip()
    case = replace(
        case,
        properties=case.properties | {"WILL_FAIL": expects_failure},
        has_hard_errors=not values["DISABLE_HARD_ERRORS"],
        has_driver=bool(driver) and (bool(flags) or driver not in folder.plain_drivers),
    )
    if case.has_driver:
        options = ["--test-name", test, "--log-file", log, "--trs-file", f"{stem}.trs", "--color-tests", "no"]
        options += ["--enable-hard-errors", "yes" if case.has_hard_errors else "no"]
        options += ["--expect-failure", "yes" if expects_failure else "no"]
        runner = f"{driver} {shlex.join(options)} {flags} -- {runner}"
    environment = f"{values['AM_TESTS_ENVIRONMENT']} {values['TESTS_ENVIRONMENT']}".strip()
    names = {"p": test, "f": test, "b": stem, "dir": "./", "tst": join(".", test), "log": log}
    return _started(case, test, scope, environment, names, runner, _show_results(log) if case.has_driver else "")


def _started(
    case: AutomakeTest,
    test: str,
    scope: Scope,
    environment: str,
    names: dict[str, str],
    runner: str = "",
    end: str = "",
) -> Test:
    """Give a case its command. `names` are the shell variables of Automake's recipe, which projects use too."""
    path, redirect = join(".", test), scope.variables["AM_TESTS_FD_REDIRECT"]
    script = f'{environment} {runner} {shlex.quote(path)} "$@" {redirect}'.strip()
    if environment:
        script = f"{_MUST_GET_TO_THE_TEST}; {script} && xrun_status=0 || xrun_status=$?; (exit $xrun_status)"
    script = " ".join([*(f"{name}={shlex.quote(value)};" for name, value in names.items()), script + end])
    return replace(
        case,
        command=[scope.variables["SHELL"], "-c", script, "sh"] if environment or runner or redirect else [path],
        program="" if runner else path,
        properties=case.properties | {"ENVIRONMENT_MODIFICATION": [*scope.exports, "srcdir=set:."]},
    )
