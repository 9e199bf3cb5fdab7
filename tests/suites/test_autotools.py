"""An Autotools suite gives each test the verdict that `make check` does."""

import os
import re
import subprocess

import pytest

from support import FIXTURES, Project, need
from xrun.suites.autotools.generated import is_current

OUTCOMES = {"identical": "pass", "skipped": "skip", "failed": "fail", "crashed": "fail"}
SCRIPTS = {
    **{f"{kind}-{status}.how": f"./tool {status}" for kind in ("is", "xfail") for status in (0, 1, 77, 99)},
    "ok.tap": "./tool 0 1..2 'ok 1' 'not ok 2 # TODO'",
    "not-ok.tap": "./tool 0 1..2 'ok 1' 'not ok 2 sum'",
}
EXPECTED = {
    **dict.fromkeys(["tool", "little", "env", "is-0.how", "xfail-1.how", "ok.tap"], "pass"),
    **dict.fromkeys(["is-77.how", "xfail-77.how"], "skip"),
    **dict.fromkeys(["is-1.how", "is-99.how", "xfail-0.how", "xfail-99.how", "not-ok.tap", "inner/crash"], "fail"),
}
SMALL = {
    "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
    "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": "check_PROGRAMS = one two three\nTESTS = $(check_PROGRAMS)\n",
    "one.c": '#include "v.h"\nint main(void) { return V; }',
    "two.c": "int main(void) { return 0; }",
    "three.c": "#error not here",
    "v.h": "#define V 0",
}


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("autoreconf", "automake", "libtoolize", "make", "s390x-linux-gnu-g++", "qemu-s390x-static")


def shell(script, folder):
    return subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """The project as it is released, with `configure`."""
    project = Project(tmp_path_factory.mktemp("autotools") / "project").copy(FIXTURES / "verdicts").write(SCRIPTS)
    assert shell("autoreconf -i && rm -r autom4te.cache", project.folder).returncode == 0
    return project.folder


@pytest.mark.slow
def test_the_expected_verdicts_are_those_of_make_check(project, tarball):
    shell("./configure && make -k check", project.copy(tarball).folder)
    found = {}
    for path in project.folder.rglob("*.trs"):
        result = re.search(r":global-test-result: (\w+)", path.read_text())[1]
        found[str(path.relative_to(project.folder).with_suffix(""))] = {
            "PASS": "pass",
            "XFAIL": "pass",
            "SKIP": "skip",
        }.get(result, "fail")
    assert found == {os.path.splitext(name)[0]: outcome for name, outcome in EXPECTED.items()}


@pytest.mark.slow_on_docker
def test_the_verdicts(project, backend, tarball):
    # A host that does not build has no compiler for a rule that compiles as it runs.
    suite = {"autotools": ".", **({"tests": "^(?!inner/check-local)"} if backend.name == "ssh" else {})}
    run = project.copy(tarball).matrix({"s390x": backend.target("s390x")}, p=suite).run("-t", "s390x")
    expected = EXPECTED | {"little": "fail"} | ({} if "tests" in suite else {"inner/check-local": "fail"})
    assert {name: OUTCOMES.get(status) for name, status in run.statuses("s390x/debug").items()} == expected, run
    assert "autoreconf" not in run.build_log("s390x/debug")


def test_only_what_is_needed_is_built_and_only_once(project, tmp_path):
    def compiled(run):
        return re.findall(r"-c -o (\w+)\.o", run.build_log("host/debug"))

    project.write(SMALL).matrix("host", p={"autotools": ".", "tests": "^(one|two)$"})
    first = project.run()
    assert (first.code, sorted(compiled(first))) == (0, ["one", "two"]), first
    again = project.run()
    assert (again.code, again.build_log("host/debug")) == (0, "")
    run = project.write({"v.h": "#define V 3"}).matrix("host", p={"autotools": "."}).run()
    assert run.statuses("host/debug") == {"one": "failed", "two": "identical", "three": "unbuilt"}, run
    assert sorted(compiled(run)) == ["one", "three"] and "configure" not in run.build_log("host/debug")
    assert "not here" in run.case("host/debug", "three")["message"]


@pytest.mark.slow
def test_a_bundle_and_an_edit_behind_an_old_configure(project, tmp_path):
    project.write(SMALL | {"v.h": "#define V ((char)-1 > 0)", "Makefile.am": "check_PROGRAMS = two\nTESTS = two\n"})
    assert (
        shell(
            "autoreconf -i && ./configure && make check && find . -exec touch -d 2020-01-01 {} +", project.folder
        ).returncode
        == 0
    )
    run = project.write({"Makefile.am": SMALL["Makefile.am"]}).matrix("s390x", p={"autotools": "."}).run()
    assert run.statuses("s390x/debug") == {"one": "failed", "two": "identical", "three": "unbuilt"}, run
    done = project.xrun("repro", project.out, "s390x/debug", "one", "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout, done


@pytest.mark.slow
def test_all_that_make_check_does_besides_the_tests(project):
    makefile = """
        SUBDIRS = . by_hand idle
        export WANTED = $(srcdir)/v.h
        BUILT_SOURCES = made.h
        made.h: ; touch $@
        check_PROGRAMS = exported only_compiled
        EXTRA_PROGRAMS = helper
        TESTS = second.test first.test exported
        first.log: helper
        second.log: first.log
        check: extra
        extra: ; false
    """
    files = {
        "configure.ac": SMALL["configure.ac"],
        "Makefile.am": makefile,
        "by_hand/Makefile": "all:\ncheck: ; false\n",
        "idle/Makefile": "all:\ncheck: all\n",
        "exported.c": '#include <stdlib.h>\nint main(void) { return getenv("WANTED") ? 0 : 77; }',
        "helper.c": SMALL["two.c"],
        "only_compiled.c": "int main(void) { return 0; }",
        "first.test": "#!/bin/sh\n./helper || exit 77\ntouch first.ran\n",
        "second.test": "#!/bin/sh\n[ -f first.ran ] || exit 77\n./helper\n",
    }
    assert shell("chmod +x *.test", project.write(files).folder).returncode == 0
    run = project.matrix("host", p={"autotools": "."}).run()
    passed = dict.fromkeys(["first.test", "second.test", "exported"], "identical")
    assert run.statuses("host/debug") == passed | {"by_hand/check": "failed", "extra": "failed"}, run
    project.write({"Makefile.am": "check_PROGRAMS = helper only_compiled\nTESTS = helper\n"})
    run = project.write({"only_compiled.c": "#error too small"}).run()
    assert run.statuses("host/debug") == {"(all)": "unbuilt", "helper": "identical"}, run


@pytest.mark.parametrize("edited", ["one.c", "configure.ac", "m4/own.m4", "tests.am", "list.txt", "sub/Makefile.am"])
def test_an_edit_of_any_input_outdates_configure(tmp_path, edited):
    names = ["configure", "configure.ac", "Makefile.am", "Makefile.in", "sub/Makefile.in", edited]
    files = {name: tmp_path / name.replace("/", "-") for name in names}
    for name, path in files.items():
        path.write_text("include $(srcdir)/list.txt\n" if name == "Makefile.am" else "")
        os.utime(path, (1000.01, 1000.01) if name == edited else (1000, 1000))
    assert is_current(files, tracked=()) is (edited == "one.c")
    assert not is_current(files, tracked=["Makefile.in"]) and not is_current(files, tracked=["configure"])


def test_a_plain_configure_learns_the_target(project, tarball):
    suite = {"build": "./configure && grep 'host_alias = s390x' Makefile && make tool", "run": "./tool 0"}
    run = project.copy(tarball).matrix("s390x", p=suite | {"compare": "status"}).run()
    assert run.statuses("s390x/debug") == {"run": "identical"}, run
