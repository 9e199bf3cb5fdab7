"""CTest's rules for a test's verdict and for the order of the tests.

xrun applies them itself, so that a host needs no CMake. tests/suites/test_ctest_agreement.py checks them against the
real `ctest`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from xrun.errors import Unavailable
from xrun.machines.base import Ending
from xrun.suites.listed.regex import InvalidPattern, compiled
from xrun.warning_kinds import WarningKind

_VERDICT_PATTERNS = ("PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "SKIP_REGULAR_EXPRESSION")
_SIGNAL_PROPERTIES = ("TIMEOUT_SIGNAL_NAME", "TIMEOUT_SIGNAL_GRACE_PERIOD")
_RESOURCE_PROPERTIES = ("RESOURCE_GROUPS", "GENERATED_RESOURCE_SPEC_FILE", "RESOURCE_ERROR_ACTION")
KNOWN_PROPERTIES = (
    *_VERDICT_PATTERNS,
    *("WILL_FAIL", "SKIP_RETURN_CODE", "DISABLED", "REQUIRED_FILES", "TIMEOUT", "TIMEOUT_AFTER_MATCH"),
    *("WORKING_DIRECTORY", "ENVIRONMENT", "ENVIRONMENT_MODIFICATION"),
    *("FIXTURES_SETUP", "FIXTURES_REQUIRED", "FIXTURES_CLEANUP", "DEPENDS", "COST"),
    *("RESOURCE_LOCK", "RUN_SERIAL", "PROCESSORS"),
    *_SIGNAL_PROPERTIES,
    *_RESOURCE_PROPERTIES,
    # These do not affect a verdict. The test discovery of GoogleTest and Catch2 sets DEF_SOURCE_LINE.
    *("ATTACHED_FILES", "ATTACHED_FILES_ON_FAIL", "LABELS", "MEASUREMENT", "PROCESSOR_AFFINITY"),
    *("FIXTURE_REPEAT_MODE", "DEF_SOURCE_LINE"),
)
_TAGGED_LINE = re.compile(rb"<(CTestDetails|CTestLabel)>.*</\1>")


class InvalidTest(Exception):
    """CTest would not start this test, and would count it as failed. The message says why."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that apply to all the tests of a project."""

    version: tuple[int, ...]
    """The version of the CMake that configured the project."""
    configuration: str = ""
    pre_test: tuple[str, ...] = ()
    post_test: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()
    """What CTest and the project's CTest scripts change in the environment, as ENVIRONMENT_MODIFICATION entries."""
    timeout: float = 0
    """The project's time limit for tests that have none of their own, or 0 if it chose none."""
    allocates_resources: bool = False


@dataclass(frozen=True, kw_only=True)
class Test:
    name: str
    command: list[str]
    """The command as the project wrote it. Its program is not looked up until the test starts."""
    properties: dict[str, Any]
    """The test's properties, as CTest has parsed them."""
    settings: Settings
    assigned: tuple[str, ...] = ()
    """The names of the properties that the project set, including those that CTest does not know."""
    left_out: str = ""
    """Why CTest would skip the test, without counting that as a failure. It is empty for a test that runs."""
    is_for_other_builds: bool = False
    """Whether it is left out only because it is declared for another type of build, such as Debug."""
    after: tuple[str, ...] = ()
    """The tests that must have ended before it starts."""
    needs: tuple[str, ...] = ()
    """What the project says must be built for it, beyond what its command names."""
    preparation: tuple[str, ...] = ()
    """Shell commands that make further changes to its environment, after those of its properties."""
    program: str = ""
    """If the command is a shell's, the program that gets any arguments which are added to it."""
    stands_for: str = ""
    """If it only stands for the tests that will be discovered in a program, the build target of that program."""
    is_discovered: bool = False
    """Whether a built program has listed it, or it stands for such tests."""

    @property
    def is_judged_by_stdout(self) -> bool:
        """Whether `verdict` is given stdout alone, and not both streams."""
        return False

    def listed(self, name: str) -> list[str]:
        given = self.properties.get(name, [])
        return list(given["regex"] if isinstance(given, dict) else given)

    def _compiled(self, pattern: str) -> re.Pattern[bytes]:
        return compiled(pattern, 9 if self.settings.version < (3, 26) else 31)

    def finds(self, name: str, output: bytes) -> str | None:
        """Return the first regular expression of a property that the output matches. An invalid one matches nothing."""
        for pattern in self.listed(name):
            with suppress(InvalidPattern):
                if self._compiled(pattern).search(output):
                    return pattern
        return None

    @property
    def has_patterns(self) -> bool:
        return any(map(self.listed, _VERDICT_PATTERNS))

    def verdict(self, ending: Ending, printed: bytes) -> tuple[str, str]:
        """Return "passed", "failed" or "skipped", and the reason, unless the way the test ended is reason enough."""
        if ending.code is None:
            return "failed", ""
        output = as_ctest_reads(printed) if self.has_patterns else b""
        if ending.code == self.properties.get("SKIP_RETURN_CODE"):
            return "skipped", f"it exited with its SKIP_RETURN_CODE, {ending.code}"
        if pattern := self.finds("SKIP_REGULAR_EXPRESSION", output):
            return "skipped", f"it printed its SKIP_REGULAR_EXPRESSION, {_on_one_line(pattern)}"
        required, reason = self.listed("PASS_REGULAR_EXPRESSION"), ""
        if required and self.finds("PASS_REGULAR_EXPRESSION", output) is None:
            reason = f"it did not print its PASS_REGULAR_EXPRESSION, {_on_one_line(' or '.join(required))}"
        if pattern := self.finds("FAIL_REGULAR_EXPRESSION", output):
            reason = f"it printed its FAIL_REGULAR_EXPRESSION, {_on_one_line(pattern)}"
        succeeded = not reason and (ending.ok or bool(required))
        if self.properties.get("WILL_FAIL"):
            return ("failed", "it succeeded, and has WILL_FAIL") if succeeded else ("passed", "")
        return ("passed", "") if succeeded else ("failed", reason)

    def check_properties(self) -> None:
        if "WORKING_DIRECTORY" not in self.properties:
            raise InvalidTest("its WORKING_DIRECTORY is empty")
        for name in _SIGNAL_PROPERTIES:  # CTest lists these only if it accepts their values
            if self.settings.version >= (3, 27) and name in self.assigned and name not in self.properties:
                raise InvalidTest(f"CTest does not accept its {name}")

    def warnings(self) -> Iterator[tuple[WarningKind, str]]:
        """Yield a kind and a message for each property that does not have the effect which its author meant."""
        unknown = WarningKind.UNKNOWN_TEST_PROPERTY
        for name in self.assigned:
            if name in _RESOURCE_PROPERTIES and self.settings.allocates_resources:
                yield unknown, f"xrun does not apply the test property {name}, so the test is given no resources"
            elif name not in KNOWN_PROPERTIES and not name.startswith("_"):  # CMake's private ones start with _
                close = get_close_matches(name.upper(), KNOWN_PROPERTIES, n=1, cutoff=0.55)
                hint = f" (did you mean {close[0]}?)" if close else ""
                yield unknown, f"the test property {name} is unknown, and has no effect{hint}"
        for name in (*_VERDICT_PATTERNS, "TIMEOUT_AFTER_MATCH"):
            for pattern in self.listed(name):
                try:
                    self._compiled(pattern)
                except InvalidPattern as why:
                    message = f"the {name} '{_on_one_line(pattern)}' never matches, since CMake cannot read it: {why}"
                    yield WarningKind.INVALID_TEST_PATTERN, message


def _on_one_line(pattern: str) -> str:
    """Show a pattern's line breaks as escapes, as they are written in a CMakeLists.txt."""
    return pattern.replace("\n", r"\n").replace("\r", r"\r")


def as_ctest_reads(printed: bytes) -> bytes:
    """Return a test's output as CTest's patterns see it.

    CTest reads line by line. It takes a zero byte for the end of a line too, and drops lines that hold its own tags.
    """
    *ended, rest = printed.replace(b"\0", b"\n").split(b"\n")
    lines = [line.rstrip(b"\r") for line in ended] + ([rest] if rest else [])
    if b"<CTest" in printed:
        lines = [line for line in lines if not _TAGGED_LINE.search(line)]
    return b"\n".join([*lines, b""])


def split_command(line: str) -> list[str]:
    """Split a pre-test or post-test command as CTest does: with no shell, and with quotes only at a word's start."""
    words = re.finditer(r""""([^"]*)"?|'([^']*)'?|((?:\\.?|[^ \t\\])+)""", line, re.DOTALL)
    return [re.sub(r"(?s)\\(.?)", r"\1", word[3]) if word[3] else word[1] or word[2] or "" for word in words]


def in_order(tests: list[Test], wanted: set[str]) -> list[Test]:
    """Return the wanted tests and their fixtures in running order.

    Tests with a higher COST come first, but each test comes after those that it depends on.
    """
    chosen = _with_dependencies(_with_fixtures(tests, wanted))
    try:
        TopologicalSorter({test.name: test.after for test in chosen.values()}).prepare()
    except CycleError as error:
        raise Unavailable(f"the tests depend on each other in a circle: {' -> '.join(error.args[1])}") from None
    ordered: dict[str, Test] = {}
    stack = sorted(chosen.values(), key=lambda test: -test.properties.get("COST", 0))[::-1]
    while stack:
        if waiting := [chosen[name] for name in reversed(stack[-1].after) if name not in ordered]:
            stack += waiting
        else:
            test = stack.pop()
            ordered.setdefault(test.name, test)
    return list(ordered.values())


def _with_fixtures(tests: list[Test], wanted: set[str]) -> list[Test]:
    while True:
        running = (test for test in tests if test.name in wanted and not test.left_out)
        fixtures = {name for test in running for name in test.listed("FIXTURES_REQUIRED")}
        fixture_tests = {
            t.name for t in tests if fixtures & {*t.listed("FIXTURES_SETUP"), *t.listed("FIXTURES_CLEANUP")}
        }
        if fixture_tests <= wanted:
            return [test for test in tests if test.name in wanted]
        wanted = wanted | fixture_tests


def _with_dependencies(tests: list[Test]) -> dict[str, Test]:
    """Fill in each test's `after` from its DEPENDS and its fixtures, and return the tests by name.

    CTest's list has the fixtures under DEPENDS too. But it has them by test name, which two folders may share.
    """
    position = {test.name: index for index, test in enumerate(tests)}
    by_role: dict[tuple[str, str], list[str]] = {}
    for test in (test for test in tests if not test.left_out):
        for role in ("SETUP", "REQUIRED"):
            for fixture in test.listed(f"FIXTURES_{role}"):
                by_role.setdefault((role, fixture), []).append(test.name)
    result = {}
    for test in tests:
        before = [("SETUP", fixture) for fixture in test.listed("FIXTURES_REQUIRED") if not test.left_out]
        before += [(role, fixture) for fixture in test.listed("FIXTURES_CLEANUP") for role in ("SETUP", "REQUIRED")]
        names = {*test.listed("DEPENDS"), *(name for each in before for name in by_role.get(each, []))}
        result[test.name] = replace(test, after=tuple(sorted(names & position.keys(), key=position.__getitem__)))
    return result


def numbered(tests: list[Test]) -> list[Test]:
    """Make the tests' names unique, since two folders may each have a test of the same name.

    Each later test of a name gets a number, which is chosen so that the result is no other test's name.
    """
    taken, counts, result = {test.name for test in tests}, Counter[str](), []
    for test in tests:
        counts[test.name] += 1
        while counts[test.name] > 1 and f"{test.name} ({counts[test.name]})" in taken:
            counts[test.name] += 1
        result.append(replace(test, name=f"{test.name} ({counts[test.name]})") if counts[test.name] > 1 else test)
    return result
