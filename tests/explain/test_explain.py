"""`xrun explain` on the examples, on every kind of suite and backend, and where it cannot tell."""

import json

import pytest

from support import FIXTURES, ROOT, command_suite
from vulkan import HEAD, SWIFTSHADER, described, glsl, need_vulkan

SIGN = '#include <stdio.h>\nint main(void) { volatile char c = 200; printf("%d\\n", c); }'
PARTS = {
    "first.c": "int first(void) { return 1; }",
    "second.c": "int second(void) { volatile char c = 200; return c; }",
    "third.c": "int first(void), second(void);\nint third(void) { return first() + second(); }",
}


def verdicts(found):
    return {(each["cause"], each["confidence"]) for each in found}


@pytest.mark.slow
@pytest.mark.usefixtures("explain")
def test_the_bug_cases(project):
    causes = {
        "bf16_endian": ("s390x/debug", "byte-order", 13),
        "endianness": ("s390x/debug", "byte-order", 10),
        "assert_dispatch": ("s390x/debug", "assertion", 8),
        "assert_side_effect": ("s390x/release", "assert-side-effect", 12),
        "ktail_overread": ("aarch64/debug", "cpu-feature", 39),
        "char_signedness": ("s390x/debug", "char-signedness", 8),
        "fma_contraction": ("s390x/release", "fma-contraction", 7),
        "float_to_int": ("aarch64/debug", "float-to-int", 8),
        "nan_sign_payload": ("aarch64/debug", "nan-bits", 11),
        "long_double": ("armv7/debug", "long-double", 8),
        "denormal_flush": ("x86_64/fast", "flush-to-zero", 9),
        "sve_vector_length": ("sve128/debug", "vector-length", 13),
        "illegal_instruction": ("nehalem/debug", "illegal-instruction", 14),
        "u8s8_saturation": ("aarch64/debug", "cpu-feature", 11),
        "unaligned_access": ("armv7/debug", "misaligned-access", 6),
        "libm_differences": ("s390x/debug", "libm", 12),
        "cross_compile_error": ("s390x/debug", "unknown", 3),
    }
    run = project.copy(FIXTURES / "cases").run("-t", "x86_64,aarch64,s390x,armv7,sve128,nehalem")
    # One finding of each program is enough here.
    kept = [
        c
        for c in run.results["cases"]
        if c["cell"] == causes[c["suite"]][0] or c["status"] in ("reference", "identical")
    ]
    (run.folder / "results.json").write_text(json.dumps(run.results | {"cases": kept}))
    found = json.loads(project.xrun("explain", "--json").stdout)
    expected = {name: (cell, cause, f"{name}.c:{line}") for name, (cell, cause, line) in causes.items()}
    assert {each["suite"]: (each["cell"], each["cause"], each["source"]) for each in found} == expected


def test_the_over_read_names_its_buffer(project, explain):
    project.copy(ROOT / "examples/fast-math-overread")
    found = explain(run=("-p", "debug", "-k", "*k=13*"))
    assert verdicts(found) == {("out-of-bounds", "confirmed")}
    assert all("past the end of 'a'" in each["evidence"] for each in found)


def test_the_assertion_gets_its_backtrace(project, explain):
    project.copy(ROOT / "examples/debug-assertion")
    found = explain(run=("-t", "aarch64"))
    assert verdicts(found) == {("assertion", "confirmed")}
    frames = max((each["backtrace"] for each in found), key=len)
    assert frames[-1]["function"] == "matvec_s8" and all(each["file"] and each["line"] for each in frames)
    assert "confirmed assertion" in project.xrun("report").stdout


@pytest.mark.xdist_group("packages")
@pytest.mark.slow
def test_a_library_that_cannot_be_rebuilt_gets_no_more_than_a_suspicion(project, explain):
    project.copy(ROOT / "examples/onednn-bf16")
    found = explain(run=("-t", "x86_64,s390x"))
    assert len(found) == 2 and verdicts(found) == {("byte-order", "suspected")}
    trials = {each["experiment"]: each["outcome"] for each in found[0]["trials"]}
    assert (trials["ppc64 against ppc64le"], trials["UBSan"]) == ("not-tried", "inconclusive")


def test_a_kernels_source_file_is_found(project, explain):
    description = """
        from xrun import Case, kernel

        @kernel(sources=["first.c", "second.c", "third.c"], header="api.h", returns="int32")
        def third(rng):
            yield Case("", {})
    """
    project.write(PARTS | {"api.h": "int third(void);", "api.py": description}).matrix("s390x", mine={"kernels": "."})
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("char-signedness", "confirmed", "second.c:1")


def test_a_cmake_projects_source_file_is_found(project, explain):
    text = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
    text += "add_executable(t first.c main.c second.c third.c)\nadd_test(NAME t COMMAND t)"
    project.write(
        PARTS | {"CMakeLists.txt": text, "main.c": "int third(void);\nint main(void) { return third() > 0; }"}
    )
    project.matrix("s390x", mine={"cmake": "."})
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("char-signedness", "confirmed", "second.c:1")


@pytest.mark.slow_on_docker
def test_on_every_backend(project, explain, backend):
    project.write({"main.c": SIGN}).matrix({"s390x": backend.target("s390x")}, tool=command_suite())
    assert verdicts(explain()) == {("char-signedness", "confirmed")}


@pytest.mark.slow
def test_a_hosts_own_fault_is_told_from_the_programs(project, explain, sshd):
    main = f"""
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        int main(void) {{ printf("%d\\n", !strstr(getcwd(0, 0), "{sshd.tmp}")); }}
    """
    project.write({"main.c": main})
    project.matrix({"board": sshd.target()}, tool=command_suite())
    (found,) = explain()
    trials = {each["experiment"]: each["outcome"] for each in found["trials"]}
    assert (found["confidence"], trials["QEMU in place of the host"]) == ("suspected", "supports")


@pytest.mark.usefixtures("explain")
def test_mended_sources_are_noticed(project):
    assert project.write({"main.c": SIGN}).matrix("s390x", tool=command_suite()).run().code == 1
    run = project.write({"main.c": SIGN.replace("char", "signed char")}).xrun("explain")
    assert "the sources have changed since the run, or it is flaky" in run.stdout and "0 confirmed" in run.stdout


def test_a_program_that_does_not_build_gets_a_line_and_no_cause(project, explain):
    project.write({"main.c": "int main(void) {\n    return missing;\n}"}).matrix("host", tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("unknown", "suspected", "main.c:2"), found


def test_a_shader_that_depends_on_the_drivers_precision(project, explain):
    need_vulkan()
    case = "Case('', {'x': f32([1000]), 'y': Out(u32, 1)}, groups=1)"
    buffers = "layout(binding = 0) buffer X { float x[]; }; layout(binding = 1) buffer Y { uint y[]; };"
    shader = glsl("y[0] = floatBitsToUint(sin(x[0]));", buffers)
    project.write({"sine.comp": shader, "sine.py": HEAD + described("sine.comp", case)})
    targets = {"lavapipe": {"vulkan": "lavapipe", "subgroup": 4}, "swift": SWIFTSHADER}
    project.matrix(targets, "release", mine={"kernels": "."})
    (found,) = explain()
    assert (found["cell"], found["cause"], found["confidence"]) == ("swift/release", "driver", "confirmed"), found


def test_the_budget_and_the_filters(project, explain):
    project.write({"main.c": SIGN}).matrix(["aarch64", "s390x"], tool=command_suite())
    (found,) = explain("--budget", "0", "-t", "s390x")
    assert (found["cell"], found["confidence"]) == ("s390x/debug", "suspected") and "no time" in found["evidence"]
    assert project.xrun("explain", "-k", "nothing").code == 2
