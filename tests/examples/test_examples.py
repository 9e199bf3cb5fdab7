"""Each example's broken matrix is red in the cells that its README names, and its fixed one is green."""

import platform
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, need, unavailable
from vulkan import need_vulkan

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the examples have x86_64 as their reference")


@pytest.fixture
def example(project):
    def broken(name, red, matrix="matrix.yaml", fixed="fixed.yaml"):
        need("aarch64-linux-gnu-g++", "s390x-linux-gnu-g++", "qemu-s390x-static")
        project.copy(ROOT / "examples" / name)
        run = project.run(matrix=matrix)
        assert (run.code, run.red_cells()) == (1, set(red.split())), run
        assert "error" not in {case["status"] for case in run.results["cases"]}
        run.fixed = project.run(matrix=fixed, out=project.out.with_name("fixed"))
        assert run.fixed.code == 0, run.fixed
        assert names(run.fixed) == names(run)
        return run

    return broken


@pytest.fixture
def debian_12():
    if "bookworm" not in Path("/etc/os-release").read_text():
        unavailable("the example shows Debian 12's packages")


def names(run):
    return {(case["cell"], case["suite"], case["case"]) for case in run.results["cases"]}


def with_status(run, cell, status):
    return {case for case, own in run.statuses(cell).items() if own == status}


def test_bf16_big_endian(example):
    run = example("bf16-big-endian", "s390x/debug s390x/release")
    (stdout,) = run.case("s390x/release", "run")["outputs"]
    assert [each["got"] for each in stdout["worst"]] == ["0", "4.59163e-41"]
    assert "4.59163e-41" in run.stdout


@pytest.mark.slow
def test_onnxruntime_fast_math(example):
    run = example("onnxruntime-fast-math", "aarch64-bf16/release")
    statuses = run.statuses("aarch64-bf16/release")
    assert statuses["test_matmul.py::test_bf16_is_used_where_the_cpu_has_it"] == "identical"
    actual, _ = run.case("aarch64-bf16/release", "test_matmul.py::test_what_lies_behind_a_does_not_matter")["outputs"]
    rows = list(map(sum, actual["heat_map"]["counts"]))
    assert (actual["mismatched"], rows[-1], {each["index"][0] for each in actual["worst"]}) == (13, 13, {298})


@pytest.mark.slow
def test_onnx_bf16(example, debian_12):
    run = example("onnx-bf16", "s390x/release")
    assert with_status(run, "s390x/release", "failed") == {"test_tensors.py::test_bfloat16[raw]"}
    assert "suspected byte-order" in run.stdout


@pytest.mark.slow
def test_constant_weights_in_xla(example):
    run = example("constant-weights", "x86_64/release aarch64/release", "xla.yaml", "xla-fixed.yaml")
    case = run.case("aarch64/release", "test_xla.py::test_constant_weights")
    assert (case["numbers"], case["check"]) == ("identical", "unmatched") and "broadcast(" in case["printed"]


def test_uint4_subgroup_size(project):
    need_vulkan()
    run, name = project.copy(ROOT / "examples/uint4-subgroup-size").run(), "gemm[m=4,k=4096,n=32]"
    assert (run.code, run.statuses("wave-4/release")) == (1, {name: "differs"}), run
    run.fixed = project.run(matrix="fixed.yaml", out=project.out.with_name("fixed"))
    assert run.fixed.code == 0 and [case["status"] for case in run.fixed.results["cases"]] == ["identical"] * 8
    assert run.statuses("wave-8/release") == {name: "identical"}
    (output,) = run.case("wave-4/release", name)["outputs"]
    got, expected = (np.load(run.folder / output[side]["file"]) for side in ("got", "reference"))
    assert output["mismatched"] == 128 and np.abs(got / expected - 0.5).max() < 0.05
    assert {cell["traits"]["subgroup"] for cell in run.fixed.results["cells"]} == {"4", "8", "16"}
    assert run.fixed.statuses("swiftshader/debug") == {name: "identical"} and "Warning" not in run.fixed.stdout
    project.xrun("explain", run.folder)
    found = run.case("wave-4/release", name)["explanation"]
    assert (found["cause"], found["confidence"], found["source"]) == ("subgroup-size", "confirmed", "gemm.hlsl:27")


@pytest.mark.slow
def test_uint4_subgroup_size_shrinks_to_one_product(project):
    need_vulkan()
    run = project.copy(ROOT / "examples/uint4-subgroup-size").run()
    done = project.xrun("repro", run.folder, "wave-4/release", "gemm", "--shrink", "--bundle", "bug")
    assert "with 2 non-zero elements" in done.stdout and "was tried, and reproduces" in done.stdout, done


def test_debug_assertion(example):
    run = example("debug-assertion", "aarch64/debug")
    assert with_status(run, "aarch64/debug", "crashed") == {"matvec_s8[m=4,k=16]", "matvec_s8[m=7,k=13]"}
    assert "Assertion `p->type == F32' failed" in run.stdout
    assert "release passes" in run.stdout


def test_fast_math_overread(example):
    run = example("fast-math-overread", "aarch64-bf16/debug aarch64-bf16/release")
    for cell in run.red_cells():
        assert with_status(run, cell, "identical") == {"qmatmul[m=299,k=12,n=13]", "qmatmul[m=299,k=16,n=13]"}
        case = run.case(cell, "qmatmul[m=299,k=13,n=13]")
        assert (case["status"], case["signal"], case["buffer"]) == ("crashed", "SIGSEGV", "a")


def test_uint4_vector_length(example):
    run = example("uint4-vector-length", "sve128/release")
    (output,) = run.case("sve128/release", "gemm_u4[m=80,k=32,n=128]")["outputs"]
    assert (output["mismatched"], output["size"]) == (5120, 10240)


def test_constant_weights(example):
    run = example("constant-weights", "aarch64/release")
    case = run.case("aarch64/release", "run")
    assert (case["status"], case["numbers"], case["check"]) == ("failed", "identical", "unmatched")
    assert "the numbers agree, the pattern does not" in run.stdout


@pytest.mark.xdist_group("packages")
def test_onednn_bf16(example, debian_12):
    run = example("onednn-bf16", "s390x/release")
    outputs = {each["name"]: each for each in run.case("s390x/release", "reorder_f32_to_bf16[exact]")["outputs"]}
    bits = {(each["got_bits"], each["reference_bits"]) for each in outputs["y"]["worst"]}
    assert bits == {("0000", "3f80"), ("0000", "4049"), ("0000", "c020")}
    assert outputs["return"]["mismatched"] == 0
    assert [(entry["state"], entry["excused"]) for entry in run.fixed.results["known"]] == [("excused", 2)]


@pytest.mark.xdist_group("packages")
@pytest.mark.slow
def test_openblas(example, debian_12):
    run = example("openblas", "x86_64/release aarch64/release s390x/release")
    assert not list((ROOT / "examples/openblas").glob("*.[ch]"))
    assert {case["status"] for case in run.fixed.results["cases"] if "integers" in case["case"]} == {"identical"}
    assert run.fixed.case("s390x/release", "cblas_sgemm[random,m=33,k=256,n=17]")["status"] == "close"


@pytest.mark.xdist_group("packages")
@pytest.mark.slow
def test_cmake_googletest(example, debian_12):
    need("cmake", "ninja")
    run = example("cmake-googletest", "aarch64/debug s390x/debug")
    for cell in run.red_cells():
        assert run.statuses(cell) == {
            "Total.OfPositiveWeights": "identical",
            "Total.OfMixedWeights": "failed",
            "dequantise[n=256]": "differs",
        }
        assert "quant_test.cpp:14: Failure" in run.case(cell, "Total.OfMixedWeights")["message"]
