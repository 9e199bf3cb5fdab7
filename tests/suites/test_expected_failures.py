"""A failure that a script demands is no hidden failure."""

import pytest

from support import need
from xrun.suites.expected_failures import is_expected

DEMANDS = [
    "! ./tool --bad",
    "! $TOOL --bad 2>/dev/null || exit 1",
    "./tool --bad ; test $? -eq 1",
    './tool --good\n# it\'s wrong\n"$dir"/tool "--bad" >log 2>&1\n[ $? -ne 0 ] || die',
    "env A=1 ./tool --bad && exit 1",
    "./tool $option &&\n  { echo 'it took that'; exit 1; }",
    "if ./tool --bad; then echo no; exit 1; fi",
    "if ./tool \\\n --bad\nthen\n  false\nfi",
    "./tool --bad\nif [ $? -ne 1 ]; then fail 'wrong status'; fi",
    "./tool --bad; [ $? = 0 ] && die",
    "./tool --bad; rc=$?; if [ $rc -ne 1 ]; then exit 1; fi",
    'rc=0; ./tool --bad || rc=$?; [ "$rc" -eq 1 ]',
    "set -eu\n./tool --bad\nrm data\n! ./tool --bad",
]
HIDES = [
    "./tool --bad || true",
    "./tool --bad; echo $?",
    "./tool --bad | tee log; test $? -eq 1",
    "./tool --bad; test $? -eq 2; true",
    "./tool --bad; [ $? -ne 0 ] && echo FAILED; true",
    "./tool --bad; if [ $? -eq 1 ]; then echo FAILED; fi",
    "./tool --bad; if [ $? -eq 0 ]; then echo ok; else echo FAILED; fi",
    "if ./tool --bad; then echo ok; fi; exit 1",
    "if ! ./tool --bad; then echo FAILED; fi",
    "! ./tool --bad && echo FAILED",
    "! ./tool --bad | grep error",
    "./tool --bad && echo ok; exit 1",
    "./tool --bad && exit 0",
    "./tool --bad && failed=0",
    "! ./tool --other",
    "! ./tool $wrong; for each in $tests; do $each || true; done",
    "! ./tool $wrong; ./tool --bad || true",
    "# ! ./tool --bad",
    "./tool --bad; if [ $? -eq 77 ]; then exit 77; fi; true",
    "./tool --bad; test $? -ne 139",
    "./tool --bad; rc=$?; echo $rc",
    "./tool --bad\n! ./tool --bad",
    "set -e\nset +e\n./tool --bad\n! ./tool --bad",
]


@pytest.mark.parametrize("script", DEMANDS + HIDES)
def test_the_ways_to_demand_a_failure_and_to_hide_one(script):
    assert is_expected(script, "/build/tool", "--bad", 1) == (script in DEMANDS)


def test_only_the_failure_that_nothing_demands_is_a_gap(project, backend):
    need("make", "s390x-linux-gnu-gcc", "qemu-s390x-static")
    files = {
        "tool.c": "int main(int count, char **words) { return count > 1; }",
        "Makefile": "check:\n\t./tool\n\t@./tool -H9 ; test $$? -eq 1\n",
        "tests/negative.sh": "#!/bin/sh\ncp tool tests/\nif tests/tool --bad; then exit 1; fi\n",
        "tests/mixed.sh": "! ./tool --bad\n./tool --test\ntrue\n",
    }
    cases = {"make": "make check", "script": "tests/negative.sh", "mixed": "sh tests/mixed.sh"}
    suite = {"build": "$CC tool.c -o tool", "run": cases, "compare": "status"}
    targets = {arch: backend.target(arch) for arch in ("x86_64", "s390x")}
    matrix = {"targets": targets, "reference": "x86_64", "profiles": "debug", "suites": {"s": suite}}
    run = project.write(files | {"matrix.yaml": matrix}).run()
    gaps = [(gap["case"], gap["about"][0]) for gap in run.results["gaps"]]
    assert (run.code, gaps) == (3, [("mixed", "tool --test exited with status 1")] * 2), run
