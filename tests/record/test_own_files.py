"""xrun removes and overwrites only the files that it can show to be its own."""

import shutil

import pytest

from support import FIXTURES, command_suite, small_disk
from xrun.record import history

PROGRAM = '#include <stdio.h>\nint main(void) {\n#ifdef NDEBUG\nputs("2");\n#endif\nputs("1"); }\n'
USERS_FILES = ("coverage.info", "coverage.json", "notes.txt", "logs/ci.log", "data/measured.csv", "data/deep/x.npy")


def write_mine(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def are_mine(folder, names):
    return all((folder / name).read_text() == "mine" for name in names)


@pytest.fixture
def differing(project):
    return project.write({"main.c": PROGRAM}).matrix("host", "debug, release", t=command_suite())


@pytest.mark.parametrize("marker", ["kept", "dropped", "emptied"])
def test_a_second_run_replaces_only_the_first(differing, marker):
    assert differing.run().code == 1
    data = {name for name in files_in(differing.out) if name.startswith("data/")}
    write_mine(differing.out, USERS_FILES)
    if marker != "kept":
        (differing.out / ".xrun-run").unlink()
    if marker == "emptied":
        (differing.out / ".xrun-run").touch()
    assert differing.write({"main.c": PROGRAM.replace("NDEBUG", "NEVER")}).run().code == 0
    assert are_mine(differing.out, USERS_FILES) and data and data.isdisjoint(files_in(differing.out))


@pytest.mark.parametrize(
    ("name", "options"), [("summary.md", []), ("matrix.yaml", []), ("coverage.info", ["--coverage"])]
)
def test_a_file_in_the_way_stops_the_run(differing, name, options):
    differing.run()
    write_mine(differing.out, [name])
    run = differing.run(*options)
    assert run.code == 2 and f"did not write {differing.out / name}" in run.stderr, run
    assert are_mine(differing.out, [name]) and not (differing.out / "results.json").exists()


def test_reports_of_another_tool_beside_a_stored_run(project):
    shutil.copytree(FIXTURES / "run-v1/whole", project.out)
    write_mine(project.out, ["junit.xml"])
    assert project.xrun("report", project.out).code == 2 and are_mine(project.out, ["junit.xml"])


def test_pruning_spares_what_the_user_has_added(differing, tmp_path, monkeypatch):
    monkeypatch.setenv("XRUN_CACHE", str(tmp_path / "cache"))
    differing.xrun("matrix.yaml")
    differing.xrun("matrix.yaml")
    annotated, plain = (tmp_path / "cache/runs").iterdir()
    write_mine(annotated, ["notes.txt"])
    assert history.remove_prunable() == 2
    assert files_in(annotated) == {"notes.txt"} and not plain.exists()


@pytest.mark.parametrize("is_there_first", [True, False])
def test_a_cache_folder_with_other_files(differing, tmp_path, is_there_first):
    names = [f"{folder}/mine/file" for folder in ("builds", "tools", "apt", "sessions", "runs")]
    differing.env = {"XRUN_CACHE": str(cache := tmp_path / "work"), "DOCKER_HOST": f"unix://{tmp_path}/none"}
    if not is_there_first:
        differing.run()
    write_mine(cache, names)
    differing.env["XRUN_CACHE_LIMIT"] = "1"
    assert differing.run().code == 1
    del differing.env["XRUN_CACHE_LIMIT"]
    assert differing.run().code == 1 and list(cache.rglob("*.o"))
    differing.xrun("clean", "--all")
    assert are_mine(cache, names) and not list(cache.rglob("*.o"))


def test_init_on_a_full_disk_leaves_nothing(project):
    with small_disk(project.folder) as resize:
        resize("8k")
        done = project.xrun("init")
        assert done.code == 2 and "No space left" in done.stderr and not list(project.folder.iterdir()), done
        resize("1m")
        assert project.xrun("init").code == 0
