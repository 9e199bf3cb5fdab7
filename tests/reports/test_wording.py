"""The words that all reports share."""

import pytest

from records import cases_of, unconcluded
from xrun.record.model import SuiteResult
from xrun.reports.wording import repro_line


@pytest.mark.parametrize(
    ("kinds", "case", "name"),
    [
        (["command"], "a", "a"),
        (["command", "kernels"], "a", "s0/a"),
        (["kernels", "command", "command"], "f[1]", "'f[1]'"),
        (["kernels", "kernels"], "f[1]", "'s0/f[1]'"),
        (["toy", "command"], "f[1]", "'f[1]'"),
    ],
)
def test_a_repro_line_names_the_suite_only_where_needed(kinds, case, name):
    suites = [SuiteResult(name=f"s{number}", kind=kind) for number, kind in enumerate(kinds)]
    results = unconcluded(cases_of({f"s0/{case}": "differs"}), suites=suites)
    assert repro_line(results, results.cases[0]) == f"xrun repro a/x {name}"
