"""Shaders and C kernels in one suite: where each runs, and what a shader without `expect` is compared with."""

import pytest

from vulkan import HEAD, LAVAPIPE, SWIFTSHADER, glsl, need_vulkan

BUFFERS = """#extension GL_KHR_shader_subgroup_basic : require
layout(binding = 0) buffer X { float x[]; }; layout(binding = 1) buffer Y { float y[]; };"""
CASE = "Case('', {'x': f32([1, 2]), 'y': Out(f32, 2)}%s)"
FILES = {
    "lanes.comp": glsl("y[0] = x[0]; y[1] = gl_SubgroupSize;", BUFFERS),
    "twice.comp": glsl("y[0] = 2 * x[0]; y[1] = 2 * x[1] + BIAS;", BUFFERS),
    "twice.h": "void twice(const float *x, float *y);\n",
    "twice.c": "void twice(const float *x, float *y) { y[0] = 2 * x[0], y[1] = 2 * x[1]; }\n",
    "k.py": HEAD
    + f"""
in_c = dict(sources="twice.c", header="twice.h")

@kernel(**in_c)
def twice(rng):
    yield {CASE % ", {'y': [2, 4]}"}

@shader("lanes.comp")
def lanes(rng):
    yield {CASE % ", groups=1"}

@shader("twice.comp", defines="BIAS=0", reference="twice", **in_c)
def right(rng):
    yield {CASE % ", groups=1"}

@shader("twice.comp", defines="BIAS=1", reference="twice", **in_c)
def biased(rng):
    yield {CASE % ", groups=1"}
""",
}
WAVES = {"wave": {"vulkan": "lavapipe", "subgroup": [4, 8]}}


@pytest.fixture
def mixed(project):
    need_vulkan()
    return lambda targets: project.write(FILES).matrix(targets, "release", s={"kernels": "."})


def test_each_kind_runs_on_its_own_targets_and_has_its_own_reference(mixed):
    project = mixed({**WAVES, "host": None})
    run = project.run()
    assert run.statuses("host/release") == {"twice": "identical", "right": "reference", "biased": "reference"}
    assert run.statuses("wave-4/release") == {"lanes": "reference", "right": "identical", "biased": "differs"}
    assert run.statuses("wave-8/release") == {"lanes": "differs", "right": "identical", "biased": "differs"}
    against = {name: run.case("wave-8/release", name)["outputs"][0]["against"] for name in ("lanes", "biased")}
    assert against == {"lanes": "wave-4/release", "biased": "host/release"} and not run.remarks
    assert "suspected subgroup-size: only with subgroups of 8 lanes; it passes with 4" in run.stdout
    filtered = project.run("-t", "wave-8", out=project.out.with_name("filtered"))
    assert filtered.statuses("wave-8/release") == run.statuses("wave-8/release")


def test_what_has_no_target_is_a_gap(mixed):
    on_cpu = mixed(["host"]).run()
    assert (on_cpu.code, on_cpu.statuses("host/release")) == (3, {"twice": "identical"})
    assert "did not run, since shaders run only on a `vulkan` target" in on_cpu.stdout
    on_device = mixed({"gpu": LAVAPIPE}).run()
    assert on_device.statuses("gpu/release") == {"lanes": "reference", "right": "identical", "biased": "differs"}
    assert "twice did not run, since all its targets have `vulkan`" in on_device.stdout


def test_a_device_never_stands_in_for_a_c_reference(mixed):
    project = mixed(WAVES).write({"twice.c": "void twice(const float *x, float *y) { __builtin_trap(); }\n"})
    run = project.run("-k", "right")
    assert [run.case(f"{name}/release", "right")["status"] for name in ("host", "wave-4", "wave-8")] == [
        *("crashed", "skipped", "skipped")
    ]


def test_a_lone_device_with_nothing_to_compare_is_not_green(mixed):
    assert mixed({"gpu": LAVAPIPE}).run("-k", "lanes").code == 3


@pytest.mark.slow
def test_shards_and_known_findings(mixed):
    project = mixed({"wave": {"vulkan": "lavapipe", "subgroup": [4, 8, 16]}, "host": None})
    whole, parts = project.run(), [project.out.with_name(f"shard{n}") for n in (1, 2)]
    for number, out in enumerate(parts, 1):
        project.run("--shard", f"{number}/2", out=out)
    merged = project.finish(project.start("merge", *parts, "--out", out := project.out.with_name("merged")), out)
    assert (merged.code, merged.digests) == (1, whole.digests), merged
    known = "known: [{case: biased, reason: planted}, {cell: wave-8/*, case: lanes, reason: planted}]"
    targets = WAVES | {"host": {}}
    project.write({"matrix.yaml": f"targets: {targets}\nprofiles: release\nsuites: {{s: {{kernels: .}}}}\n{known}"})
    assert project.run().code == 0


@pytest.mark.slow
def test_a_sweep_finds_the_one_pattern_on_which_drivers_differ_and_explain_names_the_driver(project):
    need_vulkan()
    declarations = "layout(binding = 0) buffer X { uint x[]; }; layout(binding = 1) buffer Y { uint y[]; };"
    description = """
@shader("flip.comp")
def flip(rng):
    yield Sweep("all", over="x", args={"x": np.zeros(256, u32), "y": Out(u32, 256)}, stop=4096, groups=4)
"""
    body = "uint i = gl_GlobalInvocationID.x; y[i] = x[i] == 1000 ? floatBitsToUint(sin(float(x[i]))) : ~x[i];"
    project.write({"flip.comp": glsl(body, declarations, 64), "k.py": HEAD + description})
    targets = {"lavapipe": {"vulkan": "lavapipe", "subgroup": 4}, "swift": SWIFTSHADER}
    run = project.matrix(targets, "release", s={"kernels": "."}).run("--exhaustive")
    (output,) = run.case("swift/release", "flip[all]")["outputs"]
    assert (run.code, output["mismatched"]) == (1, 1) and "suspected driver: only on SwiftShader" in run.stdout, run
    project.xrun("explain", run.folder)
    explanation = run.case("swift/release", "flip[all]")["explanation"]
    assert (explanation["cause"], explanation["confidence"]) == ("driver", "confirmed")
