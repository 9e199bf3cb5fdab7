"""QEMU 7.2 computes 3 times 5 as 160 with the instruction that Clang chooses on s390x."""

import pytest

from servers import on_docker
from support import command_suite, need, path_without

PRODUCT = """
    #include <stdio.h>
    __attribute__((noinline)) double product(float a, float b) { return (double)a * b; }
    volatile float a = 3, b = 5;
    int main(void) { printf("%g\\n", product(a, b)); }
"""
CLANG = {"arch": "s390x", "compiler": "clang"}


@pytest.fixture
def with_old_qemu(project, tmp_path):
    need("clang", "s390x-linux-gnu-gcc", "qemu-s390x-static")
    project.env["PATH"] = path_without(tmp_path)
    (tmp_path / "bin/qemu-s390x").unlink(missing_ok=True)
    return project.write({"main.c": PRODUCT})


def explanation(project, targets):
    run = project.matrix({"x86_64": None, "gcc": {"arch": "s390x"}} | targets, "release", p=command_suite()).run()
    assert run.red_cells() == {"clang/release"}, run
    return " ".join(project.xrun("explain", project.out).stdout.split())


@pytest.mark.xdist_group("packages")
def test_a_current_one_is_used_by_default(with_old_qemu):
    targets = {"x86_64": None, "clang": CLANG, "old": CLANG | {"qemu_release": "host"}}
    run = with_old_qemu.matrix(targets, "release", p=command_suite()).run()
    assert run.red_cells() == {"old/release"} and "version 10." in run.cell("clang/release")["emulator"], run
    assert run.statuses("clang/release") == {"run": "identical"} and run.remarks == [], run
    assert "suspected emulator: only under the old QEMU 7.2" in run.stdout


@pytest.mark.xdist_group("packages")
def test_explain_blames_the_old_one_and_not_the_compiler(with_old_qemu):
    said = explanation(
        with_old_qemu, {"gcc": {"arch": "s390x", "release": "host"}, "clang": CLANG | {"release": "host"}}
    )
    assert "emulator: the same program fails under QEMU 7.2" in said and "confirmed compiler" not in said


@pytest.mark.slow
def test_without_another_one_the_compiler_is_only_suspected(with_old_qemu, tmp_path):
    with_old_qemu.env |= {"XRUN_DEBIAN_MIRROR": "http://127.0.0.1:1", "XRUN_CACHE": str(tmp_path / "cache")}
    said = explanation(with_old_qemu, {"clang": CLANG})
    assert "confirmed compiler" not in said and "no other QEMU was tried" in said
    assert "This run uses 7.2" in with_old_qemu.run().stderr


@on_docker
@pytest.mark.slow
def test_a_container_gets_a_current_one_too(project, dockerd):
    project.env |= dockerd.env
    run = project.write({"main.c": PRODUCT}).matrix({"s390x": {"backend": "docker"}}, p=command_suite()).run()
    assert run.code == 0 and "version 10." in run.cell("s390x/debug")["emulator"], run
