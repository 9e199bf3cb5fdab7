"""Meson's rules for a test's verdict. tests/suites/test_meson_agreement.py checks them against `meson test`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from xrun.machines.base import Ending
from xrun.suites.listed.ctest import Test
from xrun.warning_kinds import WarningKind

PROTOCOLS = ("exitcode", "gtest", "tap", "rust")
_SKIP, _HARD_ERROR = 77, 99
_DIRECTIVE = r"(?:\s*#\s*(?P<directive>(?i:skip|todo\b)))?"
_TAP_RESULT = re.compile(rf"(?P<text>(?P<not>not )?ok\s*(?P<number>[0-9]*)[^#]*){_DIRECTIVE}")
_TAP_PLAN = re.compile(rf"1\.\.(?P<count>[0-9]+){_DIRECTIVE}")
_RUST_RESULT = re.compile(r"(?m)^test (?!result).* \.\.\. (.*?)\r?$")


class _InvalidTap(Exception):
    """The output breaks a rule of TAP, or gives up. Unlike a failure, that is never expected."""


@dataclass(frozen=True, kw_only=True)
class MesonTest(Test):
    """`should_fail` is the property WILL_FAIL."""

    meson_version: tuple[int, ...]
    protocol: str = "exitcode"
    exit_status: int = 0
    unknown: tuple[str, ...] = ()
    """What Meson has recorded for the test, and xrun does not understand."""

    @property
    def is_judged_by_stdout(self) -> bool:
        return self.protocol in ("tap", "rust")

    def warnings(self) -> Iterator[tuple[WarningKind, str]]:
        for what in self.unknown:
            yield WarningKind.UNKNOWN_TEST_PROPERTY, f"xrun does not apply {what}, so `meson test` may judge otherwise"

    def verdict(self, ending: Ending, printed: bytes) -> tuple[str, str]:
        if ending.code is None and not ending.signal:
            return "failed", ""
        outcome, reason = self._outcome(ending, printed.decode(errors="replace"))
        if self.properties.get("WILL_FAIL") and outcome in ("passed", "failed"):
            return ("failed", "it succeeded, and has should_fail") if outcome == "passed" else ("passed", "")
        return "failed" if outcome == "error" else outcome, reason

    def _outcome(self, ending: Ending, printed: str) -> tuple[str, str]:
        """Return passed, failed, skipped or error, and the reason."""
        if not self.is_judged_by_stdout:
            if ending.code == _SKIP != self.exit_status:
                return "skipped", f"it exited with status {_SKIP}"
            is_error = ending.code == _HARD_ERROR
            return "passed" if ending.code == self.exit_status else "error" if is_error else "failed", ""
        try:
            is_tap = self.protocol == "tap"
            outcome, reason = _tap_outcome(printed, self.meson_version) if is_tap else _rust_outcome(printed)
        except _InvalidTap as why:
            return "error", str(why)
        # A bad ending stands unless the output accounts for it. Before Meson 1.12, no TAP output could.
        if ending.ok or (outcome == "skipped" and ending.code == _SKIP and not is_tap):
            return outcome, reason
        if outcome not in ("failed", "error"):
            return "error", ""
        return "error" if is_tap and self.meson_version < (1, 12) else outcome, reason


def _rust_outcome(printed: str) -> tuple[str, str]:
    ran = [result for result in _RUST_RESULT.finditer(printed) if not result[1].startswith("ignored")]
    if unknown := [result[0] for result in ran if result[1] not in ("ok", "FAILED")]:
        return "error", unknown[0]
    if failed := [result[0] for result in ran if result[1] == "FAILED"]:
        return "failed", failed[0]
    return ("passed", "") if ran else ("skipped", "its output has no test that was not ignored")


def _tap_outcome(printed: str, meson_version: tuple[int, ...]) -> tuple[str, str]:
    results: list[re.Match[str]] = []
    numbers: list[int] = []
    planned, is_closed = None, False
    for line in _tap_lines(printed):
        if line.startswith("Bail out!"):
            raise _InvalidTap(line)
        if result := _TAP_RESULT.match(line):
            if is_closed:
                raise _InvalidTap("its TAP plan stands between its tests")
            results.append(result)
            numbers.append(int(result["number"] or (numbers[-1] + 1 if numbers else 1)))
        elif plan := _TAP_PLAN.match(line):
            if planned is not None:
                raise _InvalidTap("its TAP output has more than one plan")
            planned, is_closed = int(plan["count"]), bool(results)
            if _directive(plan) == "todo" or (_directive(plan) and planned):
                raise _InvalidTap(f"its TAP plan cannot have this directive: {line}")
    if planned not in (None, len(results)):
        raise _InvalidTap(f"its TAP plan is 1..{planned}, and it ran {len(results)}")
    if absent := set(range(1, len(results) + 1)) - set(numbers):
        raise _InvalidTap(f"its TAP output has no test number {min(absent)}")
    if meson_version < (1, 7) and numbers != sorted(numbers):
        raise _InvalidTap("its TAP tests are out of order, which Meson allows only from version 1.7 on")
    # Meson takes a TODO that passes for a failure.
    if bad := [result["text"].strip() for result in results if bool(result["not"]) != (_directive(result) == "todo")]:
        return "failed", bad[0] + (f", and {len(bad) - 1} more of {len(results)}" if len(bad) > 1 else "")
    if all(_directive(result) == "skip" for result in results):
        return "skipped", "its TAP output has no test that was not skipped"
    return "passed", ""


def _directive(line: re.Match[str]) -> str:
    return (line["directive"] or "").lower()


def _tap_lines(printed: str) -> Iterator[str]:
    """The lines of TAP output, without its version and without the YAML block that may follow each test."""
    has_version, previous, indent = False, "", ""
    for index, line in enumerate(re.findall(r".*\n|.+", printed)):
        if indent and re.match(r"\s+\.\.\.", line):
            indent = ""
        elif indent:
            if not line.startswith(indent):
                break
        elif has_version and _TAP_RESULT.match(previous) and (start := re.match(r"(\s+)---", line)):
            indent = start[1]
        elif version := re.match(r"TAP version ([0-9]+)", line):
            if index or int(version[1]) < 13:
                raise _InvalidTap("a TAP version must be on the first line, and must be at least 13")
            has_version = True
        else:
            yield line.rstrip()
        previous = line
    if indent:
        raise _InvalidTap("a YAML block in its TAP output has no end")
