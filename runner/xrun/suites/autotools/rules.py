"""Automake's rules for a test's verdict."""

import re
from dataclasses import dataclass

from xrun.machines.base import Ending
from xrun.suites.listed.ctest import Test

RESULTS_FOLLOW = "xrun: the driver's results"
_SKIP, _HARD_ERROR = 77, 99
_CORE_OF_DRIVER = re.compile(
    r'trap "st=143; \$do_exit" 15 (?:: >"\$log_file" )?"\$@" >>?"?\$log_file"? 2>&1 estatus=\$\? '
    r"if test \$enable_hard_errors = no && test \$estatus -eq 99; then (\w+)=1 (else \1=\$estatus )?fi "
    r"case \$\1:\$expect_failure in 0:yes\) res=XPASS 0:\*\) res=PASS 77:\*\) res=SKIP 99:\*\) res=ERROR "
    r"\*:yes\) res=XFAIL \*:\*\) res=FAIL esac"
)


def is_automakes_driver(script: bytes) -> bool:
    """Whether a test-driver starts and judges a test as `AutomakeTest` does. A project may have changed its copy."""
    code = re.sub(r"(?m)^\s*#.*|\b(col|recheck|gcopy)=\S*", "", script.decode(errors="replace"))
    return bool(_CORE_OF_DRIVER.search(" ".join(code.split()))) and "export" not in code


@dataclass(frozen=True, kw_only=True)
class AutomakeTest(Test):
    """A test in XFAIL_TESTS has the property WILL_FAIL."""

    has_hard_errors: bool = True
    has_driver: bool = False
    """Whether the project's own driver, such as the one for TAP, runs the test and prints its results last."""

    @property
    def is_judged_by_stdout(self) -> bool:
        return self.has_driver

    def verdict(self, ending: Ending, printed: bytes) -> tuple[str, str]:
        if ending.code is None and not ending.signal:
            return "failed", ""
        if self.has_driver:
            return _verdict_of_driver(ending, printed.decode(errors="replace"))
        if ending.code == _SKIP:
            return "skipped", f"it exited with status {_SKIP}"
        if not self.properties.get("WILL_FAIL") or (ending.code == _HARD_ERROR and self.has_hard_errors):
            return "passed" if ending.ok else "failed", ""
        return ("failed", "it succeeded, and is in XFAIL_TESTS") if ending.ok else ("passed", "")


def _verdict_of_driver(ending: Ending, printed: str) -> tuple[str, str]:
    before, _, after = printed.rpartition(RESULTS_FOLLOW)
    results = set(re.findall(r"(?m)^\s*:test-result:\s*(\w+)", after))
    if bad := results - {"PASS", "XFAIL", "SKIP"}:
        line = re.search(r"(?m)^(FAIL|XPASS|ERROR): .*", before)
        return "failed", line[0] if line else f"the project's test driver says {', '.join(sorted(bad))}"
    if not ending.ok or not results:
        return "failed", "" if results else "the project's test driver gave no result"
    return ("skipped", "the project's test driver says SKIP") if results == {"SKIP"} else ("passed", "")
