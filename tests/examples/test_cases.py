"""Each bug case, as a command suite, is found in exactly the cells that have its cause."""

import platform

import pytest

from support import FIXTURES, Project, need

pytestmark = [
    pytest.mark.xdist_group("cases"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the table has x86_64 as its reference"),
]


def cells(targets, profiles="debug release"):
    return {f"{target}/{profile}" for target in targets.split() for profile in profiles.split()}


MAIN, OTHERS = "x86_64 aarch64 s390x armv7", "aarch64 s390x armv7"
FOUND = {
    "bf16_endian": ("differs", cells("s390x")),
    "endianness": ("differs", cells("s390x")),
    "assert_dispatch": ("crashed", cells(MAIN, "debug")),
    "assert_side_effect": ("differs", cells(MAIN, "release")),
    "ktail_overread": ("differs", cells("aarch64") | cells("sve128 sve256", "debug")),
    "char_signedness": ("differs", cells(OTHERS)),
    "fma_contraction": ("differs", cells("aarch64 s390x", "release")),
    "float_to_int": ("differs", cells(OTHERS)),
    "nan_sign_payload": ("differs", cells(OTHERS)),
    "long_double": ("differs", cells(OTHERS)),
    "denormal_flush": ("differs", cells("x86_64 aarch64 armv7", "fast")),
    "sve_vector_length": ("differs", cells("aarch64") | cells("sve128", "debug")),
    "illegal_instruction": ("crashed", cells("cortex-a72 nehalem qemu64", "debug")),
    "u8s8_saturation": ("differs", cells(OTHERS) | cells("qemu64 neoverse-n1 cortex-a72 sve128 sve256", "debug")),
    "unaligned_access": ("crashed", cells("armv7")),
    "libm_differences": ("differs", cells(OTHERS)),
    "cross_compile_error": ("unbuilt", cells(OTHERS)),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc", "arm-linux-gnueabihf-gcc", "qemu-arm-static")
    return Project(tmp_path_factory.mktemp("cases") / "project").copy(FIXTURES / "cases").run()


def test_every_program_is_run(run):
    programs = {path.stem for path in (FIXTURES / "cases").glob("*.c")}
    assert {case["suite"] for case in run.results["cases"]} == programs == set(FOUND)
    assert run.code == 1


@pytest.mark.parametrize("suite", FOUND)
def test_found_in_exactly_these_cells(run, suite):
    status, expected = FOUND[suite]
    assert run.red_cells(suite) == expected
    assert {run.case(cell, "run", suite)["status"] for cell in expected} == {status}


@pytest.mark.parametrize(
    ("suite", "cell", "words"),
    [
        ("endianness", "s390x/debug", "line 1, column 6: 500 for 3"),
        ("assert_dispatch", "x86_64/debug", "SIGABRT: assert_dispatch.c:8: Assertion `t == F32' failed"),
        ("ktail_overread", "aarch64/release", "0.969572 for 1.000000"),
        ("fma_contraction", "s390x/release", "6.66134e-18 for 0"),
        ("nan_sign_payload", "armv7/debug", "7fc00000 for ffc00000"),
        ("sve_vector_length", "sve128/debug", "976 for 2080"),
        ("sve_vector_length", "aarch64/debug", "4124 for 2080"),
        ("illegal_instruction", "nehalem/debug", "SIGILL"),
        ("u8s8_saturation", "qemu64/debug", "480000 for 262136"),
        ("unaligned_access", "armv7/release", "SIGBUS"),
        ("cross_compile_error", "s390x/debug", "immintrin.h"),
    ],
)
def test_message(run, suite, cell, words):
    assert words in run.case(cell, "run", suite)["message"]
