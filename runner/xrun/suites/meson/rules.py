"""Meson's rules for a test's verdict."""

import re
from dataclasses import dataclass

from xrun.machines.base import Ending
from xrun.suites.listed.ctest import Test

_SKIP, _HARD_ERROR = 77, 99
_TAP_RESULT = re.compile(r"(?m)^((?:not )?ok)([ \t]*(\d*)[^#\n]*)(?:#[ \t]*((?i:skip|todo\b)))?")
_RUST_RESULT = re.compile(r"(?m)^test (?!result).* \.\.\. (\w+).*")
_TAP_PLAN = re.compile(r"(?m)^1\.\.(\d+)")


@dataclass(frozen=True, kw_only=True)
class MesonTest(Test):
    """`should_fail` is the property WILL_FAIL."""

    protocol: str = "exitcode"
    exit_status: int = 0

    @property
    def is_judged_by_stdout(self) -> bool:
        return self.protocol in ("tap", "rust")

    def verdict(self, ending: Ending, printed: bytes) -> tuple[str, str]:
        if ending.code is None and not ending.signal:
            return "failed", ""
        if self.protocol == "tap":
            outcome, reason = _tap_outcome(printed.decode(errors="replace"))
            outcome = outcome if ending.ok else "error"
        elif self.protocol == "rust" and ending.ok:
            outcome, reason = _rust_outcome(printed.decode(errors="replace"))
        elif ending.code == _SKIP != self.exit_status:
            outcome, reason = "skipped", f"it exited with status {_SKIP}"
        else:
            outcome = (
                "error" if ending.code == _HARD_ERROR else "failed" if ending.code != self.exit_status else "passed"
            )
            reason = ""
        if self.properties.get("WILL_FAIL") and outcome in ("passed", "failed"):
            return ("failed", "it succeeded, and has should_fail") if outcome == "passed" else ("passed", "")
        return "failed" if outcome == "error" else outcome, reason


def _rust_outcome(printed: str) -> tuple[str, str]:
    ran = [each for each in _RUST_RESULT.finditer(printed) if each[1] != "ignored"]
    if bad := next((each[0] for each in ran if each[1] != "ok"), ""):
        return "failed", bad
    return ("passed", "") if ran else ("skipped", "its output has no test that was not ignored")


def _tap_outcome(printed: str) -> tuple[str, str]:
    """Return passed, failed, skipped or error, and the reason. Unlike a failure, an error is never expected."""
    found = _TAP_RESULT.findall(printed)
    results = [(word, text.strip(), directive.lower()) for word, text, _, directive in found]
    numbers = {int(number or position) for position, (_, _, number, _) in enumerate(found, 1)}
    plans = list(map(int, _TAP_PLAN.findall(printed)))
    if bail_out := re.search(r"(?m)^Bail out!.*", printed):
        return "error", bail_out[0]
    if len(plans) > 1 or (plans and plans[0] != len(results)):
        return "error", f"its TAP plan is {' and '.join(f'1..{each}' for each in plans)}, and it ran {len(results)}"
    if absent := set(range(1, len(results) + 1)) - numbers:
        return "error", f"its TAP output has no test number {min(absent)}"
    # Meson takes a TODO that passes for a failure.
    if bad := [f"{word} {text}" for word, text, directive in results if (word == "ok") == (directive == "todo")]:
        return "failed", bad[0] + (f", and {len(bad) - 1} more of {len(results)}" if len(bad) > 1 else "")
    if all(directive == "skip" for _, _, directive in results):
        return "skipped", "its TAP output has no test that was not skipped"
    return "passed", ""
