"""A Meson suite gives each test the verdict that `meson test` does."""

import json
import subprocess

import pytest

from support import FIXTURES, need

OUTCOMES = {"identical": "pass", "skipped": "skip", "failed": "fail", "crashed": "fail"}


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("meson", "ninja", "s390x-linux-gnu-g++", "qemu-s390x-static")


@pytest.fixture(scope="module")
def by_meson(tmp_path_factory):
    build = tmp_path_factory.mktemp("meson")
    subprocess.run(["meson", "setup", build, FIXTURES / "verdicts"], check=True, capture_output=True, timeout=120)
    subprocess.run(["meson", "test", "-C", build], capture_output=True, timeout=120)
    words = {"OK": "pass", "EXPECTEDFAIL": "pass", "SKIP": "skip"}
    logged = map(json.loads, (build / "meson-logs/testlog.json").read_text().splitlines())
    return {each["name"].split()[-1].removeprefix("verdicts:"): words.get(each["result"], "fail") for each in logged}


@pytest.mark.slow_on_docker
def test_the_verdicts(project, backend, by_meson):
    targets = {"x86_64": {"backend": "local"}} if backend.name == "local" else {}
    run = (
        project.copy(FIXTURES / "verdicts").matrix(targets | {"s390x": backend.target("s390x")}, p={"meson": "."}).run()
    )
    big_endian = {"is-little": "fail", "script": "fail", "should-fail-little": "pass"}
    for target, expected in (*((name, by_meson) for name in targets), ("s390x", by_meson | big_endian)):
        assert {name: OUTCOMES.get(status) for name, status in run.statuses(f"{target}/debug").items()} == expected, run
    assert len(by_meson) == 31 and run.case("s390x/debug", "tap-not-ok")["message"] == "not ok 2 sum"


def test_only_what_is_needed_is_built_and_only_once(project, tmp_path):
    text = "project('p', 'c')\n" + "".join(
        f"test('{name}', executable('{name}', '{name}.c'), suite: '{name}s')\n" for name in ("one", "two")
    )
    project.write(
        {
            "meson.build": text,
            "one.c": '#include "v.h"\nint main(void) { return V; }',
            "two.c": "#error no",
            "v.h": "#define V 0",
        }
    )
    project.matrix("host", p={"meson": ".", "labels": "ones"})
    first, second = project.run(), project.run(out=tmp_path / "second")
    assert (first.code, first.compiled("host/debug")) == (0, ["one"]), first
    assert (second.code, second.compiled("host/debug")) == (0, []) and "meson setup" not in second.build_log(
        "host/debug"
    )
    run = project.write({"v.h": "#define V 3"}).matrix("host", p={"meson": "."}).run()
    assert run.statuses("host/debug") == {"one": "failed", "two": "unbuilt"}
    done = project.xrun("repro", project.out, "host/debug", "one", "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout, done


def test_a_cross_build_does_not_find_the_hosts_library_through_cmake(project):
    build = """
        project('p', 'c')
        zlib = dependency('ZLIB', method: 'cmake', required: false)
        test('t', executable('t', 'main.c', dependencies: zlib, c_args: '-DFOUND=' + zlib.found().to_int().to_string()))
    """
    project.write({"meson.build": build, "main.c": "int main(void) { return FOUND; }"})
    run = project.matrix(["x86_64", "s390x"], p={"meson": "."}).run()
    assert run.red_cells() == {"x86_64/debug"} and run.statuses("s390x/debug") == {"t": "identical"}, run
