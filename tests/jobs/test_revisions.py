"""Every report names the project, its commit, and whether its files had changes."""

import subprocess

from support import command_suite
from xrun.jobs.revisions import revisions_of
from xrun.session import Session
from xrun.suites.kinds import load_matrix, plan_class

MAIN = "int main(void) { return 0; }\n"


def git(folder, *arguments):
    argv = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True, timeout=60).stdout.strip()


def commit_all(folder):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def revisions(project):
    matrix = load_matrix(project.folder / "matrix.yaml", "auto")
    with Session() as session:
        plans = [plan_class(each).load(session, name, each, project.folder, 0) for name, each in matrix.suites.items()]
        return [(each.name, each.commit, each.dirty) for each in revisions_of(session, plans, matrix.path)]


def test_every_report_names_the_commit(project):
    commit = commit_all(project.write({"main.c": MAIN}).folder)
    git(project.folder, "tag", "v1.0")
    project.write({"main.c": f"{MAIN}\n"}).matrix(["x86_64"], a=command_suite(compare="status"))
    run = project.run()
    words = f"{project.folder.name} at {commit[:12]} (v1.0), with uncommitted changes"
    assert f"Tested: {words}" in run.stdout
    assert [
        name for name in ("summary.md", "junit.xml", "report.html") if words not in (run.folder / name).read_text()
    ] == []
    assert (run.results["projects"][0]["commit"], run.results["projects"][0]["dirty"]) == (commit, True)
    assert f"NEW: {words}" in project.xrun("diff", run.folder, run.folder).stdout


def test_what_counts_as_a_change(project):
    name, commit = project.folder.name, commit_all(project.write({"main.c": MAIN, ".gitignore": "*.log\n"}).folder)
    project.write({"a.log": "ignored", "out/.xrun-run": "", "out/results.json": "{}"}).matrix(
        ["x86_64"], a=command_suite()
    )
    assert revisions(project) == [(name, commit, False)]
    project.write({"new/extra.h": ""})
    assert revisions(project) == [(name, commit, True)]


def test_each_suite_has_the_repository_of_its_own_folder(project):
    outer = commit_all(project.write({"main.c": MAIN}).folder)
    project.write({"clone/CMakeLists.txt": "", "unpacked/CMakeLists.txt": ""})
    inner = commit_all(project.folder / "clone")
    project.matrix(["x86_64"], a={"cmake": "clone"}, b={"cmake": "unpacked"}, c=command_suite())
    assert revisions(project) == [("clone", inner, False), ("unpacked", "", False), (project.folder.name, outer, True)]


def test_the_bundled_kernels_do_not_stand_for_xruns_own_checkout(project):
    assert revisions(project.matrix(["x86_64"])) == [("the bundled kernels", "", False)]


def test_changes_that_the_status_of_git_does_not_show(project):
    commit_all(project.write({"main.c": MAIN, ".gitignore": "*.h\n"}).folder)
    git(project.folder, "update-index", "--assume-unchanged", "main.c")
    project.write({"config.h": ""})
    assert not revisions(project.matrix(["x86_64"], a=command_suite()))[0][2]
    assert revisions(project.matrix(["x86_64"], a=command_suite(files=["*.c", "*.h"])))[0][2]
    assert revisions(project.write({"main.c": f"{MAIN}\n"}).matrix(["x86_64"], a=command_suite()))[0][2]
