"""An `--out` folder shows the last command that named it, and belongs to one command at a time."""

import os
import shutil

import junitparser
import pytest

import xrun
from support import Project, command_suite, wait_until

pytestmark = pytest.mark.xdist_group("out")
MAIN = "int main(void) {}"


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("passed") / "project").write({"main.c": MAIN, "bad.yaml": "targts: x"})
    assert project.matrix("x86_64", tool=command_suite(compare="status")).run().code == 0
    return project


@pytest.fixture
def green(project, passed):
    """A project whose run folder holds a run that passed, and a file of the user's."""
    shutil.copytree(passed.out, project.out)
    (project.out / "notes.txt").write_text("mine")
    return project.copy(passed.folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("bad.yaml --out ../run", "unknown key"),
        ("matrix.yaml --out ../run -k nothing", "nothing is selected"),
        ("matrix.yaml --out=../run --no-such-option", "No such option"),
        ("run matrix.yaml -j 0 --out ../run", "--jobs"),
        ("matrix --out ../run", "no command or file"),
        ("merge nowhere --out ../run", "is not an xrun run"),
        ("merge --out ../run", "Missing"),
    ],
)
def test_a_command_that_fails_leaves_no_old_verdict(green, command, words):
    assert green.xrun(*command.split()).code == 2
    left = contents(green.out)
    assert "results.json" not in left and left["notes.txt"] == b"mine"
    for name in ("summary.md", "report.html", "junit.xml"):
        assert b"No verdict" in left[name] and b"Passed" not in left[name] and words.encode() in left[name]
    assert junitparser.JUnitXml.fromfile(str(green.out / "junit.xml")).errors == 1


def test_so_does_the_python_entry_point_and_the_folder_serves_again(green):
    with pytest.raises(xrun.Mistake):
        xrun.run(green.folder / "matrix.yaml", out=green.out, seed=-1)
    with pytest.raises(xrun.Mistake, match="its command failed"):
        xrun.load(green.out)
    assert xrun.run(green.folder / "matrix.yaml", out=green.out).ok


@pytest.mark.parametrize(
    "command",
    [
        "merge ../run --out ../run",
        "merge ../run/results.json --out ../run",
        "merge ../run --out ../run --no-such-option",
        "run --out ../run --help",
    ],
)
def test_a_run_that_is_not_to_be_replaced_stays(green, command):
    before = contents(green.out)
    green.xrun(*command.split())
    assert contents(green.out) == before


def test_a_failed_command_leaves_other_places_as_they_were(green):
    green.write({"docs/summary.md": "Passed"})
    (green.folder / "empty").mkdir()
    for name in ("docs", "empty", "new"):
        for options in ([], ["--no-such-option"]):
            assert green.xrun("bad.yaml", "--out", name, *options).code == 2
    assert contents(green.folder / "docs") == {"summary.md": b"Passed"}
    assert not os.listdir(green.folder / "empty") and not (green.folder / "new").exists()


def test_a_folder_in_use_is_refused_even_with_another_cache(green, passed, tmp_path):
    waits = f"touch {tmp_path}/started; until [ -e {tmp_path}/go ]; do sleep 0.1; done; ./program"
    green.matrix("x86_64", tool=command_suite(run=waits, compare="status"))
    first = green.start("matrix.yaml", "--out", green.out)
    try:
        wait_until((tmp_path / "started").exists)
        green.env["XRUN_CACHE"] = str(tmp_path / "other-cache")
        for command in (["matrix.yaml"], ["merge", passed.out]):
            second = green.xrun(*command, "--out", green.out)
            assert second.code == 2 and "another xrun is using" in second.stderr, second
        assert not (green.out / "summary.md").exists()
    finally:
        (tmp_path / "go").touch()
    assert green.finish(first).code == 0 and xrun.load(green.out).ok
