"""What glslang's HLSL front end gets wrong, and the other compilers that a target can name."""

from vulkan import HEAD, SWIFTSHADER, described, need_vulkan

# By name: a statement for 4 threads, what HLSL says of its results, and words of the warning.
FAULTS = {
    "scan": ("y[i] = WavePrefixSum(1u);", [0, 1, 2, 3], "include the lane's own value"),
    "count": ("y[i] = (lanes() + WaveGetLaneCount()) / 2;", 4, "each block that calls WaveGetLaneCount"),
    "choice": ("y[i] = i < 2 ? WaveActiveSum(1u) : 0;", [2, 2, 0, 0], "inside ?: on all lanes"),
    "abs": ("y[i] = abs(~i) >> 31;", 1, "abs or sign as signed"),
    "sign": ("y[i] = sign(~i);", 1, "abs or sign as signed"),
}
SOUND = "uint lanes = WaveGetLaneCount(); y[i] = WavePrefixCountBits(true) + WaveActiveSum(1u) - abs((int)lanes);"


def shaders(project, rows):
    head = "RWStructuredBuffer<uint> y; uint lanes() { return WaveGetLaneCount(); }\n[numthreads(4, 1, 1)]\n"
    head += "void main(uint i : SV_GroupIndex) {\n"
    project.write({f"{name}.hlsl": f"{head}{body}\n}}\n" for name, (body, *_) in rows.items()})
    cases = {name: f"Case('', {{'y': Out(u32, 4)}}, {{'y': {row[1]}}}, groups=1)" for name, row in rows.items()}
    return project.write({"k.py": HEAD + "".join(described(f"{name}.hlsl", case) for name, case in cases.items())})


def test_each_known_fault_is_real_and_is_warned_of(project):
    need_vulkan()
    others = {
        "sound": (SOUND, [0, 1, 2, 3]),
        "dropped": ("y[i] = 0; InterlockedCompareStore(y[i], 0, 1);", 1),
        "doubles": ("double d = i; y[i] = uint(d * max(d, d));", 0),
    }
    run = shaders(project, FAULTS | others).matrix({"gpu": SWIFTSHADER}, "debug", s={"kernels": "."}).run()
    expected = {"sound": "identical", "dropped": "unbuilt", "doubles": "skipped"}
    assert run.statuses("gpu/debug") == dict.fromkeys(FAULTS, "differs") | expected
    warnings = [each for each in run.remarks if "glslang-hlsl" in each]
    for name, (*_, words) in (FAULTS | {"doubles": ("in float, even for doubles",)}).items():
        assert any(f"{name}.hlsl:4: glslang" in each and words in each for each in warnings), warnings
    assert len(warnings) == 6 and "glslang would leave out" in run.case("gpu/debug", "dropped")["message"]
    project.xrun("explain", run.folder, "-k", "scan")
    explanation = run.case("gpu/debug", "scan")["explanation"]
    assert (explanation["cause"], explanation["source"]) == ("compiler", "scan.hlsl:4")


# Debian packages neither DXC nor Slang. This takes their options, and compiles a corrected source with glslang.
STAND_IN = """
    #!/bin/sh
    case $1 in *-version) echo "1.8.2405"; exit ;; esac
    for word; do case $word in *.hlsl) source=$word ;; esac; [ "$last" != OUTPUT ] || output=$word; last=$word; done
    sed 's/WavePrefixSum(1u)/WaveGetLaneIndex()/' "$source" |
        glslangValidator --stdin -V -D -S comp -e main --target-env vulkan1.1 -o "$output"
"""


def test_a_target_names_its_compiler_and_explain_tries_the_other(project):
    need_vulkan()
    project.write({"dxc": STAND_IN.replace("OUTPUT", "-Fo"), "slangc": STAND_IN.replace("OUTPUT", "-o")})
    targets = {name: {**SWIFTSHADER, "shader_compiler": name} for name in ("./dxc", "./slangc", "glslang")}
    targets = {name.removeprefix("./"): target for name, target in targets.items()}
    run = shaders(project, {"scan": FAULTS["scan"]}).matrix(targets, "release", s={"kernels": "."}).run()
    assert run.red_cells() == {"glslang/release"} and run.cell("dxc/release")["compiler"] == "dxc 1.8.2405"
    assert "suspected compiler: only with glslang" in run.stdout and len(run.remarks) == 1
    project.xrun("explain", run.folder)
    explanation = run.case("glslang/release", "scan")["explanation"]
    assert (explanation["cause"], explanation["confidence"]) == ("compiler", "confirmed")
