"""The shaders of tests/fixtures/shaders misbehave, each in one case. Each gets its status, and costs only that case."""

import subprocess
from pathlib import Path

import pytest

from support import FIXTURES, Project
from vulkan import HEAD, LAVAPIPE, SWIFTSHADER, described, glsl, need_vulkan

CELLS = ("lavapipe/debug", "lavapipe/release", "swiftshader/debug", "swiftshader/release")
# Without the validation layer, lavapipe drops a write past the end, and neither driver shows a read there.
STATUSES = {
    "sound[n=5]": "identical identical identical identical",
    "overrun[n=5]": "failed identical failed crashed",
    "overread[n=5]": "failed identical failed identical",
    "unwritten[n=5]": "differs differs differs differs",
    "compile_error[n=5]": "unbuilt unbuilt unbuilt unbuilt",
    "wrong_binding[n=5]": "error error error error",
    "endless[n=5]": "timeout timeout timeout timeout",
    "missing_feature[n=5]": "identical identical skipped skipped",
}
ELSEWHERE = [pytest.param(name, marks=pytest.mark.slow) for name in ("docker", "ssh")]


def misbehaving(backend, folder):
    need_vulkan()
    project = Project(folder / "project").copy(FIXTURES / "shaders")
    targets = {"lavapipe": backend.target(**LAVAPIPE), "swiftshader": backend.target(**SWIFTSHADER)}
    return project.matrix(targets, ["debug", "release"], bad={"kernels": ".", "timeout": 2})


@pytest.mark.parametrize("backend", ["local", *ELSEWHERE], indirect=True)
def test_each_fault_gets_its_status(backend, tmp_path):
    project = misbehaving(backend, tmp_path)
    run = project.run()
    assert run.code == 2, run
    for index, cell in enumerate(CELLS):
        statuses = run.statuses(cell)
        assert {name: statuses.pop(name) for name in STATUSES} == {n: s.split()[index] for n, s in STATUSES.items()}
        assert set(statuses.values()) == {"identical"} and len(statuses) == 6
        assert (run.cell(cell)["backend"], run.cell(cell)["emulated"]) == (backend.name, True)
    for cell in ("lavapipe/debug", "swiftshader/debug"):
        write, read = run.case(cell, "overrun[n=5]"), run.case(cell, "overread[n=5]")
        assert (write["buffer"], read["buffer"]) == ("y", "x")
        assert write["message"].startswith("misbehaving.comp:15: wrote past the end of 'y' (element 5 of 5)")
        assert read["message"].startswith("misbehaving.comp:17: read past the end of 'x' (element 5 of 5)")
    assert run.case("swiftshader/release", "overrun[n=5]")["buffer"] == "y"
    assert "needs shaderFloat16, which" in run.case("swiftshader/debug", "missing_feature[n=5]")["message"]
    assert "after 65,535 turns" in run.case("lavapipe/release", "endless[n=5]")["message"]
    assert "1 of 5 elements never written" in run.stdout and "misbehaving.comp:21: 'undeclared'" in run.stdout
    assert "passes y, x, but the shader's order is x, y" in run.stdout
    done = project.xrun("repro", run.folder, "lavapipe/debug", "overrun[n=5]", "--bundle", "bug")
    assert done.code == 1 and "was tried, and reproduces" in done.stdout, done


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["local"], indirect=True)
def test_each_finding_is_explained_and_has_a_bundle_that_needs_no_xrun(backend, tmp_path):
    project = misbehaving(backend, tmp_path)
    run = project.run()
    project.xrun("explain", run.folder, "-k", "over*", "-k", "unwritten", "-k", "compile_error")
    for cell, case, cause, source in (
        ("swiftshader/release", "overrun", "out-of-bounds", "misbehaving.comp:15"),
        ("lavapipe/debug", "overread", "out-of-bounds", "misbehaving.comp:17"),
        ("lavapipe/release", "unwritten", "uninitialised", ""),
        ("lavapipe/release", "compile_error", "unknown", "misbehaving.comp:21"),
        ("lavapipe/release", "endless", None, None),
        ("swiftshader/release", "endless", None, None),
    ):
        explanation = run.case(cell, f"{case}[n=5]").get("explanation") or {"source": None}
        assert (explanation.get("cause"), explanation.get("source", "")) == (cause, source)
        bundle = tmp_path / f"{cell.replace('/', '-')}-{case}"
        assert project.xrun("repro", run.folder, cell, f"{case}[n=5]", "--bundle", bundle).code == 1
        script = ["sh", bundle / "reproduce.sh"]
        assert subprocess.run(script, timeout=120).returncode == 1
        source = bundle / "source/misbehaving.comp"
        source.write_text(source.read_text().replace("n == 5", "false").replace("undeclared = 1;", ""))
        assert subprocess.run(script, timeout=120).returncode == 0, case


LOSING_LOADER = """
    #include <dlfcn.h>
    #include <signal.h>
    #include <string.h>
    static void (*dispatch)(void *, int, int, int);
    static int (*wait_idle)(void *), groups;
    static void watched_dispatch(void *commands, int x, int y, int z) { dispatch(commands, groups = x, y, z); }
    static int failing_wait(void *queue) { return groups == 2 ? -4 : groups == 4 ? raise(SIGSEGV) : wait_idle(queue); }
    void *vkGetInstanceProcAddr(void *instance, const char *name) {
        void *(*find)(void *, const char *) = dlsym(dlopen(REAL, RTLD_NOW), "vkGetInstanceProcAddr");
        if (!strcmp(name, "vkCmdDispatch")) return dispatch = find(instance, name), watched_dispatch;
        if (!strcmp(name, "vkQueueWaitIdle")) return wait_idle = find(instance, name), failing_wait;
        return find(instance, name);
    }
"""


def test_a_lost_device_and_a_crash_in_the_driver_cost_one_case_each(project):
    need_vulkan()
    cases = "from (Case(n, {'y': Out(f32, 1)}, {'y': 1}, groups=n) for n in range(1, 6))"
    project.write({"one.comp": glsl("y[0] = 1;"), "k.py": HEAD + described("one.comp", cases), "lose.c": LOSING_LOADER})
    real = next(Path("/usr/lib").glob("*/libvulkan.so.1"))
    build = ["gcc", "-shared", "-fPIC", f'-DREAL="{real}"', "lose.c", "-o", "libvulkan.so.1"]
    subprocess.run(build, cwd=project.folder, check=True, timeout=60)
    project.env["LD_LIBRARY_PATH"] = str(project.folder)
    run = project.matrix({"gpu": LAVAPIPE | {"pass_env": "LD_LIBRARY_PATH"}}, "release", s={"kernels": "."}).run()
    assert list(run.statuses("gpu/release").values()) == ["identical", "crashed", "identical", "crashed", "identical"]
    assert "the device was lost" in run.case("gpu/release", "one[2]")["message"]
