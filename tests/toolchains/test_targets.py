"""Every architecture builds and runs for real, and a target that is not what it claims is an error."""

import pytest

from support import Project, command_suite, need
from xrun.platforms.arch import ARCHS

pytestmark = pytest.mark.xdist_group("targets")

# loongarch64 needs newer tools than the host's; see test_releases.py.
FACTS = {  # byte order, word size, signed char, long double
    "x86_64": ("little", 64, True, "x87"),
    "aarch64": ("little", 64, False, "binary128"),
    "s390x": ("big", 64, False, "binary128"),
    "ppc64le": ("little", 64, False, "double-double"),
    "ppc64": ("big", 64, False, "double-double"),
    "riscv64": ("little", 64, False, "binary128"),
    "armv7": ("little", 32, False, "double"),
    "i686": ("little", 32, True, "x87"),
}
CLANG = {f"{arch}-clang": {"arch": arch, "compiler": "clang"} for arch in ("aarch64", "s390x")}
CLAIMS = {
    "no-such-cpu": ({"arch": "aarch64", "cpu": "neoverse-z9"}, "-cpu help` lists the models"),
    "narrow": ({"arch": "aarch64", "cpu": "max,sve128=on", "expect": {"sve_bits": 256}}, "but the probe found 128"),
    "old": ({"arch": "aarch64", "cpu": "cortex-a53", "expect": {"features": "bf16"}}, "the feature bf16"),
    "no-avx512": ({"arch": "x86_64", "cpu": "Skylake-Server", "expect": {"features": "avx512f"}}, "avx512f"),
    "wrong-compiler": ({"arch": "i686", "compiler": "cc", "emulator": "env"}, "its compiler builds for"),
    "no-compiler": ({"arch": "s390x", "compiler": "no-such-cc"}, "no-such-cc"),
    "no-emulator": ({"arch": "s390x", "emulator": "no-such-emulator"}, "no-such-emulator"),
    "idle-emulator": ({"arch": "s390x", "emulator": "true"}, "the probe did not run"),
    "bad-flag": ({"arch": "s390x", "flags": "-mavx2"}, "-mavx2"),
}


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    need("clang", *(f"{ARCHS[name].triplet}-gcc" for name in FACTS))
    project = Project(tmp_path_factory.mktemp("everywhere") / "project")
    return project.matrix(dict.fromkeys(FACTS) | CLANG, "release").run()


def test_the_bundled_suite_passes_on_every_architecture_and_with_clang(everywhere):
    assert everywhere.code == 0, everywhere
    for target in (*FACTS, *CLANG):
        statuses = everywhere.statuses(f"{target}/release")
        assert len(statuses) >= 200 and set(statuses.values()) == {"identical", "close"}


@pytest.mark.parametrize("arch", FACTS)
def test_the_probe(everywhere, arch):
    cell = everywhere.cell(f"{arch}/release")
    assert (cell["byte_order"], cell["word_size"], cell["char_signed"], cell["long_double"]) == FACTS[arch]
    assert "gcc" in cell["compiler"] and cell["libc"].startswith("glibc 2.")
    assert cell["emulated"] == ("qemu" in cell["emulator"]) == bool(cell["cpu"])
    assert (cell["backend"], cell["assertions"], cell["optimised"]) == ("local", False, True)
    assert cell["traits"]["page_size"] == "4096"


def test_clang_is_used_on_request(everywhere):
    assert "clang" in everywhere.cell("s390x-clang/release")["compiler"]


@pytest.fixture(scope="module")
def claimed(tmp_path_factory):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    project = Project(tmp_path_factory.mktemp("claimed") / "project").write({"main.c": "int main(void) { return 0; }"})
    targets = {name: target for name, (target, _) in CLAIMS.items()}
    return project.matrix({"wide": {"arch": "aarch64", "cpu": "max,sve2048=on"}} | targets, tool=command_suite()).run()


@pytest.mark.parametrize("target", CLAIMS)
def test_a_false_claim_is_an_error_and_no_finding(claimed, target):
    case = claimed.case(f"{target}/debug", "run")
    assert (claimed.code, case["status"]) == (3, "error") and CLAIMS[target][1] in case["message"], case


def test_a_wide_vector_is_really_given(claimed):
    assert claimed.cell("wide/debug")["vector_bits"] == 2048
    assert claimed.statuses("wide/debug") == {"run": "identical"}


def test_the_ubsan_profile_ends_a_case_at_a_report(project):
    project.write({"main.c": "int main(int n, char **v) { volatile int x = 2147483647; x += n; return 0; }"})
    run = project.matrix("aarch64", ["debug", "ubsan"], tool=command_suite()).run()
    assert run.red_cells() == {"host/ubsan", "aarch64/ubsan"}
    assert "main.c:1: undefined behaviour: signed integer overflow" in run.case("aarch64/ubsan", "run")["message"]
