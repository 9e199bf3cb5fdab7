"""`--failed` and `--fail-fast`."""

import pytest

from support import FIXTURES, command_suite, need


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


def test_failed_outlasts_a_filtered_run_a_mistake_and_a_renamed_case(project):
    main = '#include <stdio.h>\nint main(int count, char **words) { return !fopen(words[1], "r"); }'

    def write(*names):
        suite = command_suite(run={name: f"./program {name}.fixed" for name in names}, compare="status")
        return project.write({"main.c": main}).matrix("x86_64", tool=suite)

    assert write("a", "b").run().code == 1
    assert project.write({"a.fixed": ""}).run("-k", "a").code == 0
    assert project.run("-t", "vax").code == 2
    assert project.run("--failed").statuses("x86_64/debug") == {"b": "failed"}
    assert write("a", "b", "c").run("-k", "c").code == 1
    run = write("a", "renamed", "c").write({"c.fixed": ""}).run("--failed")
    assert run.code == 3 and "has not been seen to pass: tool/b in x86_64/debug" in run.stdout, run


def test_shards_of_failed_split_the_same_list(project, tmp_path):
    suites = {name: command_suite(compare="status") for name in "abc"}
    assert project.write({"main.c": "int main(void) { return 1; }"}).matrix("x86_64", **suites).run().code == 1
    project.write({"main.c": "int main(void) {}"})
    shards = [project.run("--failed", "--shard", f"{n}/2", out=tmp_path / str(n)).folder for n in (1, 2)]
    merged = project.xrun("merge", *shards, "--out", project.out)
    assert (merged.code, len(merged.results["cases"]), project.run("--failed").code) == (0, 3, 2)
