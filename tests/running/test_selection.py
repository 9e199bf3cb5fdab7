"""`--failed` and `--fail-fast`."""

import pytest

from support import FIXTURES, need


@pytest.fixture
def tool(project):
    need("s390x-linux-gnu-gcc")
    suite = {"build": "make", "run": {name: f"./tool {name}" for name in ("first", "status", "far", "last")}}
    return project.copy(FIXTURES / "commands").matrix(["x86_64", "s390x"], ["debug", "release"], tool=suite)


def test_failed_runs_the_last_findings_with_their_reference(tool):
    assert tool.run("-p", "release").code == 1
    source = tool.folder / "tool.c"
    source.write_text(source.read_text().replace("1e-3", "0"))
    run = tool.run("--failed")
    assert [cell["name"] for cell in run.results["cells"]] == ["x86_64/debug", "s390x/release"]
    assert run.statuses("s390x/release") == {"status": "failed", "far": "identical"}
    source.write_text(source.read_text().replace("(char)", "(signed char)"))
    assert tool.run("--failed").statuses("s390x/release") == {"status": "identical"}
    run = tool.run("--failed")
    assert run.code == 2 and "nothing to run again" in run.stderr


def test_fail_fast_stops_and_says_so(tool):
    run = tool.run("--fail-fast", "-j", 1)
    assert (run.code, run.results["complete"]) == (1, False) and "stopped at its first finding" in run.stdout
    assert {run.case(f"s390x/{profile}", "last")["status"] for profile in ("debug", "release")} == {"error"}
