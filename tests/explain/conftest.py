import json

import pytest

from support import Project, need

TOOLS = ("gdb-multiarch", "aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc", "powerpc64-linux-gnu-gcc")


def run_and_explain(project, *options, run=()):
    done = project.run(*run)
    assert done.code == 1, done
    done = project.xrun("explain", project.out, "--json", *options)
    assert done.code == 0, done
    return done


@pytest.fixture
def explain(project):
    """Runs the project's matrix, which must have findings, and returns what `xrun explain --json` says of them."""
    need(*TOOLS)
    return lambda *options, run=(): json.loads(run_and_explain(project, *options, run=run).stdout)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("shared") / "project")


@pytest.fixture(scope="module")
def explain_together(shared_project):
    """Explains many suites in one run, which starts xrun and probes each cell only once.

    `cells` names the cells in which each suite runs, and each suite must have exactly one finding. The function returns
    the finished command and the explanation for each suite. Tests that share its result need an `xdist_group`, or every
    worker would repeat the run.
    """
    need(*TOOLS)

    def explained(targets, profiles, suites, cells):
        exclude = [
            {"suite": name, "target": target, "profile": unwanted}
            for name in suites
            for target in targets
            if (unwanted := [profile for profile in profiles if f"{target}/{profile}" not in cells[name]])
        ]
        matrix = {"targets": targets, "profiles": profiles, "suites": suites, "exclude": exclude}
        # The budget is for all findings together. After a third of it, explain does further traces as a precaution.
        done = run_and_explain(shared_project.write({"matrix.yaml": matrix}), "--budget", "2400")
        findings = json.loads(done.stdout)
        assert sorted(found["suite"] for found in findings) == sorted(suites), done
        return done, {found["suite"]: found for found in findings}

    return explained
