"""`xrun bisect`, on a repository that has commits which do not build."""

import subprocess

import pytest

from support import command_suite

GOOD = '#include <stdio.h>\nint main(void) { volatile signed char c = 200; printf("%d\\n", c); }\n'
BAD = GOOD.replace("signed char", "char")
BROKEN = "this does not compile\n"
PROFILES = {"debug": {"flags": "-fsigned-char"}, "unsigned": {"flags": "-funsigned-char"}}


def git(project, *arguments):
    argv = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(argv, cwd=project.folder, check=True, capture_output=True, text=True, timeout=30).stdout


def with_history(project, *versions):
    """Commit each version of main.c, and run a matrix that is not committed."""
    git(project, "init", "-q")
    for number, text in enumerate(versions):
        project.write({"main.c": f"{text}/* {number} */"})
        git(project, "add", "main.c")
        git(project, "commit", "-qm", f"Version {number}, which may be the first bad commit")
        git(project, "tag", f"v{number}")
    assert project.matrix("host", PROFILES, tool=command_suite()).run().code == 1
    return project


def bisect(project, *options):
    return project.xrun("bisect", project.out, "host/unsigned", "run", *options)


def test_it_finds_the_commit_and_leaves_the_checkout_alone(project):
    with_history(project, GOOD, GOOD, BROKEN, BROKEN, BROKEN, GOOD, BAD, BAD)
    before = git(project, "status", "--porcelain", "--branch"), sorted(project.folder.rglob("*"))
    done = bisect(project, "--good", "v0")
    assert done.code == 0 and f"The first bad commit is {git(project, 'rev-parse', 'v6')}" in done.stdout, done
    assert "skipped (unbuilt" in done.stdout
    assert before == (git(project, "status", "--porcelain", "--branch"), sorted(project.folder.rglob("*")))


def test_commits_that_do_not_build_may_hide_it(project):
    done = bisect(with_history(project, GOOD, BROKEN, BAD), "--good", "v0")
    assert done.code == 3 and "is one of these" in done.stdout, done
    subjects = [line.split(" ", 3)[3] for line in done.stdout.splitlines()[-2:]]
    assert subjects == [f"Version {number}, which may be the first bad commit" for number in (1, 2)]


@pytest.mark.parametrize(
    ("good", "code", "words"),
    [("v1", 3, "fails at v1 too"), ("v2", 2, "must be an earlier commit"), ("v9", 2, "has no commit 'v9'")],
)
def test_a_good_commit_that_is_none(project, good, code, words):
    done = bisect(with_history(project, GOOD, BAD, BAD), "--good", good)
    assert done.code == code and words in done.stdout + done.stderr, done


def test_repro_cannot_tell_if_the_case_no_longer_builds(project):
    with_history(project, BAD).write({"main.c": BROKEN})
    done = project.xrun("repro", project.out, "host/unsigned", "run")
    assert done.code == 3 and "does not build now" in done.stdout, done


def test_the_variables_of_a_git_alias_do_not_lead_it_into_the_checkout(project):
    with_history(project, GOOD, BAD).write({"main.c": f"{BAD}/* a day of work */", "notes.txt": "mine"})
    project.env = {"GIT_DIR": str(project.folder / ".git"), "GIT_WORK_TREE": str(project.folder)}
    before = git(project, "status", "--porcelain", "--branch")
    assert (done := bisect(project, "--good", "v0")).code == 0, done
    assert git(project, "status", "--porcelain", "--branch") == before
    assert "a day of work" in (project.folder / "main.c").read_text()
