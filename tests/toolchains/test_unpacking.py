"""A host that has no cross compiler and no QEMU."""

import os
import shutil

import pytest

from support import command_suite, need, path_without


@pytest.fixture
def bare(project, tmp_path):
    """The project, with a PATH that lacks the given programs, and a cache of its own."""

    def without(*words):
        project.env = {"PATH": path_without(tmp_path, *words), "XRUN_CACHE": str(tmp_path / "cache")}
        assert project.xrun("init").code == 0
        return project.matrix(["s390x"], mine={"kernels": "kernels"})

    return without


@pytest.mark.xdist_group("packages")
@pytest.mark.slow
def test_tools_are_unpacked_once_and_again_when_damaged(bare, tmp_path):
    need("apt-get")
    project = bare("s390x", "qemu")
    assert "unpacks that into the cache" in project.xrun("doctor").stdout
    both = [(project.start("matrix.yaml", "--out", tmp_path / name), tmp_path / name) for name in "ab"]
    runs = [project.finish(*each) for each in both]
    assert [run.code for run in runs] == [0, 0], runs
    assert sum(run.stderr.count("Fetching") for run in runs) == 2
    assert (runs[0].cell("s390x/debug")["tools"], runs[0].cell("s390x/debug")["byte_order"]) == ("unpacked", "big")
    (emulator,) = (tmp_path / "cache/tools").glob("*/usr/bin/qemu-s390x")
    emulator.write_bytes(b"")
    again = project.run()
    assert (again.code, again.stderr.count("Fetching")) == (0, 1), again
    shutil.rmtree(tmp_path / "cache")


@pytest.mark.xdist_group("packages")
def test_strace_is_unpacked_too_so_that_builds_are_kept(bare, tmp_path):
    need("apt-get", "s390x-linux-gnu-gcc")
    project = bare("strace")
    assert "Fetching strace" in project.run().stderr
    objects = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache/builds").glob("*/*.o")}
    assert project.run().code == 0
    assert objects and objects == {path: path.stat().st_mtime_ns for path in objects}


@pytest.mark.xdist_group("packages")
def test_of_several_alternatives_the_one_with_the_highest_priority_is_linked(project, shared_cache):
    need("apt-get")
    # Their priorities are 35, 10 and 70, so the order of their names would choose another.
    packages = ["libatlas3-base", "libblas3", "libblis4-serial"]
    project.write({"main.c": "int main(void) { return 0; }"})
    assert project.matrix("host", p=command_suite(packages=packages, compare="status")).run().code == 0
    (link,) = shared_cache.glob("tools/libatlas3-base-*/usr/lib/*/libblas.so.3")
    assert link.resolve().parent.name == "blis-serial"


@pytest.mark.xdist_group("packages")
def test_an_unpacked_tool_finds_its_own_data(project, tmp_path):
    need("apt-get")
    if os.path.exists("/usr/share/bison"):
        pytest.skip("bison is installed, so its data is where it looks")
    grammar = "%{ int yylex(void) { return 0; } void yyerror(const char *s) {} %}\n%%\nall: ;\n%%\n"
    grammar += "int main(void) { return yyparse(); }"
    suite = command_suite("p.c", build_packages="bison", compare="status")
    suite["build"] = f"bison -o p.c p.y && {suite['build']}"
    run = project.write({"p.y": grammar}).matrix("host", p=suite).run()
    assert run.code == 0, run


@pytest.mark.xdist_group("packages")
def test_doctor_promises_only_what_can_be_fetched(project):
    need("apt-get")
    targets = {"new": {"arch": "s390x", "compiler": "gcc-99", "backend": "local"}, "host": None}
    done = project.matrix(targets, p=command_suite(build_packages="no-such-tool")).xrun("doctor")
    text = " ".join(done.stdout.split())
    assert done.code == 3 and text.count("lacking") == 2 and "to fetch" not in text, done
    assert (
        "g++-99-s390x-linux-gnu: no release of Debian has that" in text
        and "Unable to locate package no-such-tool" in text
    )
