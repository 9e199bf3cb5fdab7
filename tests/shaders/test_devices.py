"""What the probe finds on a `vulkan` target, and where the drivers and compilers come from."""

import shutil

import pytest

import xrun
from support import path_without
from vulkan import HEAD, LAVAPIPE, SWIFTSHADER, described, glsl, need_vulkan
from xrun.suites.kinds import load_matrix
from xrun.toolchains import packaged

ONE = {
    "one.comp": glsl("y[0] = 1;"),
    "k.py": HEAD + described("one.comp", "Case('', {'y': Out(f32, 1)}, {'y': 1}, groups=1)"),
}


def test_the_probe_measures_the_width_and_refuses_one_that_is_only_claimed(project):
    need_vulkan()
    targets = {
        "wave": {"vulkan": "lavapipe", "subgroup": [4, 16, 32]},
        "swift": SWIFTSHADER,
        "ignored": {**SWIFTSHADER, "subgroup": 8},
        "named": {"vulkan": "LLVMpipe*"},
        "absent": {"vulkan": "Voodoo*"},
        "no-compiler": {**LAVAPIPE, "shader_compiler": "./dxc"},
    }
    run = project.write(ONE).matrix(targets, "release", s={"kernels": "."}).run()
    cells = {cell["target"]: cell for cell in run.results["cells"]}
    assert run.code == 3 and run.red_cells() == {
        f"{n}/release" for n in ("wave-32", "ignored", "absent", "no-compiler")
    }
    assert [cells[name]["traits"]["subgroup"] for name in ("wave-4", "wave-16", "swift")] == ["4", "16", "4"]
    assert "claims subgroups of 32 lanes, but a sum over one covers 16" in cells["wave-32"]["error"]
    assert "asks for 8 lanes, but on SwiftShader" in cells["ignored"]["error"]
    assert "no Vulkan device matches 'Voodoo*'. This machine has 'llvmpipe" in cells["absent"]["error"]
    assert "dxc was not found" in cells["no-compiler"]["error"]
    assert cells["named"]["emulated"] and cells["named"]["traits"]["driver"] == "llvmpipe"
    assert {"shaderFloat16", "subgroupArithmetic"} & set(cells["swift"]["features"]) == {"subgroupArithmetic"}
    assert "shaderFloat16" in cells["wave-4"]["features"] and "host" not in cells


def test_a_layer_that_checks_no_bounds_is_an_error(project):
    need_vulkan()
    project.write({**ONE, "vk_layer_settings.txt": "khronos_validation.gpuav_buffer_oob = false\n"})
    project.env["VK_LAYER_SETTINGS_PATH"] = str(project.folder / "vk_layer_settings.txt")
    run = project.matrix({"gpu": LAVAPIPE | {"pass_env": "VK_*"}}, "debug", s={"kernels": "."}).run()
    assert run.code == 3 and "did not report the probe's overrun" in run.stdout, run


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({"arch": "x86_64", "subgroup": 8}, "this target has no `vulkan`"),
        ({"vulkan": "lavapipe", "subgroup": 12}, "a power of two"),
        ({"vulkan": "lavapipe", "cpu": "max"}, "`cpu` has no use"),
        ({"vulkan": "lavapipe", "compiler": "dxc"}, "the key is `shader_compiler`"),
        ({"vulkan": "lavapipe", "shader_compiler": "gcc"}, "is glslang, dxc or slangc"),
        ({"vulkan": "AMD*", "backend": "docker"}, "a container has no GPU"),
        ({"vulkan": "lavapipe", "arch": "s390x"}, "this one has no `ssh`"),
    ],
)
def test_keys_that_do_not_fit_are_mistakes(project, target, words):
    with pytest.raises(xrun.Mistake, match=r"matrix\.yaml:\d") as raised:
        load_matrix(project.matrix({"gpu": target}).folder / "matrix.yaml")
    assert words in str(raised.value)


@pytest.mark.parametrize("profiles", ["release", pytest.param("debug", marks=pytest.mark.slow)])
def test_the_bundled_shaders_pass_at_every_width(project, profiles):
    need_vulkan()
    run = project.matrix({"wave": {"vulkan": "lavapipe", "subgroup": [4, 8, 16]}, "swift": SWIFTSHADER}, profiles).run(
        "--strict"
    )
    assert run.code == 0, run
    assert len(run.results["cases"]) == 4 * 29
    assert {output["against"] for case in run.results["cases"] for output in case["outputs"]} == {"expect"}


def not_installed(*_):
    return None


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["local", "ssh"], indirect=True)
def test_drivers_and_compilers_are_unpacked_where_they_are_not_installed(project, backend, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", path_without(tmp_path, "glslang", "spirv"))
    monkeypatch.setattr(packaged, "installed", not_installed)
    project.write(ONE).matrix(
        {"wave": backend.target(**LAVAPIPE), "swift": backend.target(**SWIFTSHADER)}, s={"kernels": "."}
    )
    assert not shutil.which("glslangValidator")
    results = xrun.run(project.folder / "matrix.yaml", out=project.out)
    assert [case.status for case in results.cases] == ["identical"] * 2, [case.message for case in results.cases]
