"""How a case's arguments reach a shader, and which of them are mistakes. One run has all these shaders."""

import subprocess

import pytest

from support import Project
from vulkan import HEAD, LAVAPIPE, described, glsl, need_vulkan

pytestmark = pytest.mark.xdist_group("shader arguments")

Y = "layout(binding = 0) buffer Y { float y[]; };\n"
ONE = "Case('', {'y': Out(f32, 1)}, {'y': 7}, groups=1)"
PUSHED = Y + "layout(push_constant) uniform P { uint n; float scale; };"
SIZED = Y + "layout(local_size_x_id = 0) in; layout(constant_id = 0) const uint SIZE = 32;"
VECTORS = "layout(binding = 0) readonly buffer X { vec3 x[]; }; layout(binding = 1) buffer Y { float y[]; };"
PAIRS = "struct Pair { int a; int b[2]; }; layout(binding = 0) buffer Y { Pair y[]; };"
WORD, TWO_WORDS = (f"Case('', {{'y': InOut(np.zeros({n}, np.int32))}}, groups=1)" for n in (1, 2))


def case(arguments, expected=7):
    return f"Case('', dict({arguments}), {{'y': {expected}}}, groups=1)"


def hlsl(declarations, body, entry="main"):
    return f"{declarations}\n[numthreads(1, 1, 1)]\nvoid {entry}() {{ {body} }}\n"


# By file: its text, its case, and the options of @shader.
RIGHT = {
    "scalars.comp": (
        glsl(
            "y[0] = a; y[1] = b; y[2] = float(c); y[3] = v.y; y[4] = e[1];",
            Y + "layout(push_constant) uniform P { int a; float b; double c; vec2 v; uint e[2]; };",
        ),
        case("y=Out(f32, 5), a=np.int8(-3), b=2, c=f32(0.5), vx=0, vy=1.25, e0=True, e1=4e9", "[-3, 2, .5, 1.25, 4e9]"),
        "",
    ),
    "registers.hlsl": (
        hlsl(
            "RWStructuredBuffer<float> y : register(u0); StructuredBuffer<float> x : register(t0);\n"
            "cbuffer Sizes : register(b0) { float a; float3 v; };",
            "y[0] = a * x[0] + v.z;",
            "CSMain",
        ),
        case("x=f32([2]), y=Out(f32, 1), a=3, vx=0, vy=0, vz=1"),
        "entry='CSMain'",
    ),
    "matrix.hlsl": (
        hlsl(
            "RWStructuredBuffer<float> y; cbuffer C { row_major float2x3 m; };", "float2x3 all = m; y[0] = all[1][2];"
        ),
        case("y=Out(f32, 1), a=1, b=2, c=3, d=5, e=6, f=7"),
        "",
    ),
    "bytes.hlsl": (
        hlsl(
            "ByteAddressBuffer x; RWByteAddressBuffer y; float get(ByteAddressBuffer b) { return asfloat(b.Load(4)); }",
            "y.Store(0, asuint(get(x)));",
        ),
        case("x=f32([2, 7]), y=Out(f32, 1)"),
        "",
    ),
    "typed.hlsl": (
        hlsl("Buffer<float4> x; RWBuffer<int> y;", "y[0] = x[1].z;"),
        case("x=np.arange(1, 9, dtype=f32), y=Out(np.int32, 1)"),
        "",
    ),
    "several.comp": (
        glsl(
            "y[0] = x[0].values[0] + x[1].values[0] * scale;",
            Y + "layout(binding = 2) buffer X { float values[]; } x[2]; layout(binding = 3) buffer U { int unused; };\n"
            "layout(binding = 9) uniform S { float scale; };",
        ),
        case("y=Out(f32, 1), a=f32([1]), b=f32([2]), unused=None, s=f32([3])"),
        "",
    ),
    "aliases.comp": (
        glsl(
            "y[0] = uintBitsToFloat(words[0]) + x[1];",
            Y + "layout(binding = 1) buffer W { uint words[]; }; layout(binding = 1) buffer X { float x[]; };",
        ),
        case("y=Out(f32, 1), x=f32([3, 4])"),
        "",
    ),
    "raw.comp": (glsl("y[0] = 7;"), case("y=Out(u32, 1)", 0x40E00000), "raw='y'"),
    "padded.comp": (glsl("y[0] = x[1].z;", VECTORS), case("x=f32([[1, 2, 3, 0], [5, 6, 7, 0]]), y=Out(f32, 1)"), ""),
    "constants.comp": (
        glsl(
            "y[0] = FLAG ? SIZE + gl_WorkGroupSize.x + HALF : 0;",
            SIZED + "layout(constant_id = 1) const bool FLAG = false; layout(constant_id = 7) const float HALF = 0;",
        ).replace("layout(local_size_x = 1) in;", ""),
        case("y=Out(f32, 1)", 6.5),
        "constants={'SIZE': 3, 'FLAG': True, 7: 0.5}",
    ),
    "as_glslc_takes_it.comp": (
        glsl("y[0] = SEVEN * FACTOR;", Y + '#include "seven.glsl"'),
        ONE,
        "include_dirs='include', defines={'FACTOR': 1}",
    ),
    "from_windows.hlsl": (
        "\ufeff// café\r\n" + hlsl('#include "seven.glsl"\nRWBuffer<float> y;', "y[0] = SEVEN;").replace("\n", "\r\n"),
        ONE,
        "include_dirs='include'",
    ),
    "also_from_windows.comp": (
        "\ufeff" + glsl("y[0] = SEVEN;", Y + '#include "include/seven.glsl"').replace("\n", "\r\n"),
        ONE,
        "",
    ),
    "included_twice.hlsl": (
        hlsl(
            '#include <once.hlsli>\n#include "once.hlsli"\n#include "../outside.h"\nRWBuffer<float> y;',
            "y[0] = six() + ONE;",
        ),
        ONE,
        "include_dirs='include'",
    ),
    "flags_of_the_suite.comp": (glsl("y[0] = SEVEN * SPACED;", Y + '#include "seven.glsl"'), ONE, ""),
    "infinite.comp": (
        glsl("y[0] = K;", Y + "layout(constant_id = 0) const float K = 1;"),
        case("y=Out(f32, 1)", "-np.inf"),
        "constants={'K': -np.inf}",
    ),
    "sized.comp": (
        glsl(
            "y[0] = c[1];",
            Y + "layout(constant_id = 0) const int N = 3; layout(push_constant) uniform P { float c[N - 1]; };",
        ),
        case("y=Out(f32, 1), a=0, b=7, c=0"),
        "constants={'N': 4}",
    ),
    "second_entry.hlsl": (
        hlsl(
            "Buffer<float> x : register(t0); Buffer<float> z : register(t1); RWBuffer<float> y : register(u0);",
            "y[0] = z[0];",
        ),
        case("x=None, z=f32([7]), y=Out(f32, 1)"),
        "",
    ),
    "compiled.spv": ("", ONE, ""),
    "for_debuggers.spv": ("", ONE, ""),
    "linked.spv": ("", ONE, "entry='second'"),
    "from_a_newer_language.spv": ("", ONE, ""),
}

# The same, and then the status and a part of the message.
WRONG = {
    "too_few.comp": (glsl("y[0] = n;", PUSHED), ONE, "", "takes 1 array (y at 0) and 2 scalars (n, scale)"),
    "other_type.comp": (
        glsl("y[0] = 7;"),
        case("y=Out(np.float64, 1)"),
        "",
        "float64, but binding 0 (y) holds float32",
    ),
    "negative.comp": (glsl("y[0] = n;", PUSHED), case("y=Out(f32, 1), n=-1, scale=1"), "", "-1, which does not fit"),
    "swapped.comp": (glsl("y[0] = n;", PUSHED), case("y=Out(f32, 1), scale=1, n=2"), "", "order is n, scale"),
    "read_only.comp": (glsl("y[0] = x[0].x;", VECTORS), case("y=Out(f32, 4), a=f32([1])"), "", "can only read"),
    "unpadded.comp": (glsl("y[0] = x[0].x;", VECTORS), case("x=np.ones((4, 3), f32), y=Out(f32, 1)"), "", "padding"),
    "none.comp": (glsl("y[0] = x[0].x;", VECTORS), case("x=None, y=Out(f32, 1)"), "", "is None, but the shader uses"),
    "other_set.comp": (glsl("y[0] = 7;", Y.replace("binding", "set = 1, binding")), ONE, "", "descriptor set 1"),
    "texture.comp": (
        glsl("y[0] = texture(t, vec2(0)).x;", Y + "layout(binding = 1) uniform sampler2D t;"),
        ONE,
        "",
        "t is a texture or a sampler",
    ),
    "unset.comp": (glsl("y[0] = SIZE + gl_WorkGroupSize.x;", SIZED), ONE, "", "'SIZE' has two defaults, 1 and 32"),
    "misspelt.comp": (glsl("y[0] = SIZE;", SIZED), ONE, "constants={'SISE': 1}", "Did you mean 'SIZE'?"),
}
OTHER = {
    "no_entry.hlsl": (hlsl("RWBuffer<float> y;", "y[0] = 7;", "CSMain"), ONE, "", "unbuilt", "has no function 'main'"),
    "no_header.hlsl": (hlsl('#include "absent.h"', ""), ONE, "", "unbuilt", "header name: absent.h"),
    "shared.comp": (
        glsl("s[0] = 7; y[0] = s[0];", Y + "layout(constant_id = 0) const int N = 1; shared float s[4 * N];"),
        *(ONE, "constants={'N': 100000}", "skipped", "maxComputeSharedMemorySize of 1,600,000"),
    ),
    "atomic.comp": (
        glsl("atomicAdd(y[1], 1);", Y.replace("float", "int")),
        WORD,
        "",
        "failed",
        ":6: read or wrote past",
    ),
    "stored.comp": (
        glsl("y[0] = Pair(1, int[](2, 3));", PAIRS),
        TWO_WORDS,
        "",
        "failed",
        "wrote past the end of 'y' (element 2",
    ),
    "loaded.comp": (
        glsl("Pair p = y[0]; y[0].a = p.a;", PAIRS),
        TWO_WORDS,
        "",
        "failed",
        "read past the end of 'y' (element 2",
    ),
    "guarded.hlsl": (
        hlsl("RWStructuredBuffer<int> y;", "y[0] = y[0] == 1 ? y[1] : 0;"),
        *(WORD, "", "failed", "glslang evaluates both sides of ?:"),
    ),
    "garbage.spv": ("not SPIR-V at all", ONE, "", "unbuilt", "SPIR-V"),
    "wide.comp": (glsl("y[0] = 7;", size=64).replace("64", "64, local_size_y = 64"), ONE, "", "skipped", "of 4,096"),
    "many.comp": (glsl("y[0] = 7;"), ONE.replace("groups=1", "groups=(1, 70000)"), "", "skipped", "Count[1] of 70,000"),
    "needs_slang.slang": ("", ONE, "", "skipped", "`shader_compiler` is slangc"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need_vulkan()
    project, shaders = Project(tmp_path_factory.mktemp("arguments") / "project"), RIGHT | WRONG | OTHER
    for name, (text, *_) in shaders.items():
        (project.folder / name).write_bytes(text.encode())
    project.write({"k.py": HEAD + "".join(described(name, *row[1:3]) for name, row in shaders.items())})
    project.write({"include/seven.glsl": "#define SEVEN 7\n", "source.comp": glsl("y[gl_GlobalInvocationID.x] = 7;")})
    project.write({"include/once.hlsli": "#pragma once\nint six() { return 6; }", "../outside.h": "#define ONE 1\n"})
    script = """
        glslangValidator -V source.comp -o compiled.spv
        glslangValidator -V -gVS source.comp -o for_debuggers.spv
        glslangValidator -V source.comp -e second --source-entrypoint main -o second.spv
        spirv-link compiled.spv second.spv -o linked.spv
    """
    subprocess.run(["sh", "-ec", script], cwd=project.folder, check=True, timeout=60)
    compiled, source = (project.folder / "compiled.spv").read_bytes(), bytes.fromhex("03000300")
    assert compiled.count(source + b"\2") == 1
    (project.folder / "from_a_newer_language.spv").write_bytes(compiled.replace(source + b"\2", source + b"\x63"))
    return project.matrix({"gpu": LAVAPIPE}, "debug", s={"kernels": ".", "flags": "-D SPACED=1 -I include"}).run()


@pytest.mark.parametrize("name", RIGHT)
def test_the_shader_gets_its_arguments(run, name):
    result = run.case("gpu/debug", name.partition(".")[0])
    assert result["status"] == "identical", result


@pytest.mark.parametrize("name", WRONG)
def test_a_misfit_is_a_mistake_at_its_line(run, name):
    result = run.case("gpu/debug", name.partition(".")[0])
    assert (run.code, result["status"]) == (2, "error")
    assert WRONG[name][3] in result["message"] and f"| @shader('{name}'" in result["message"]


@pytest.mark.parametrize("name", OTHER)
def test_a_shader_that_cannot_run_says_why(run, name):
    result, (status, words) = run.case("gpu/debug", name.partition(".")[0]), OTHER[name][3:]
    assert result["status"] == status and words in result["message"], result


@pytest.mark.parametrize(
    ("description", "words"),
    [
        (described("absent.comp", ONE), "there is no file absent.comp"),
        (described("k.py", ONE), "a shader is a file that ends in one of .hlsl"),
        (described("a.comp", ONE, "entrypoint='x'"), "has no option 'entrypoint'. Did you mean 'entry'?"),
        (described("a.comp", ONE, "flags={'dxx': '-x'}"), "Did you mean 'dxc'?"),
        (described("a.comp", ONE, "raw='x'"), "`raw` names 'x', which is not an array"),
        (described("a.comp", ONE, "reference='f'"), "name the header that declares f"),
        (described("a.comp", ONE.replace(", groups=1", "")), "needs `groups`"),
        (described("a.comp", ONE.replace("groups=1", "groups=(1, 0)")), "each at least 1"),
        (described("a.comp", case("y=Out(f32, 1), n=Const('N')")), "cannot take a Const"),
    ],
    ids=lambda value: "" if "@" in value else value,
)
def test_a_wrong_description_is_a_mistake_before_anything_runs(project, description, words):
    project.write({"a.comp": "", "k.py": HEAD + description}).matrix({"gpu": LAVAPIPE}, s={"kernels": "."})
    run = project.run()
    assert run.code == 2 and words in run.stderr and "k.py:" in run.stderr, run
