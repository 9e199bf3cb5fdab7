"""A CMake suite builds what its selected tests need, and no more."""

import pytest

from support import need

OK = "identical"
HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
FINE, BROKEN = "int main(void) { return 0; }", "#error not for this target"
STARTS = "#include <stdlib.h>\nint main(int count, char **words) { return system(%s) != 0; }"


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "cmake", "ninja", "strace")


def cmake(project, programs, rest, **keys):
    text = HEAD + "".join(f"add_executable({name} {name}.c)\n" for name in programs) + rest
    project.write({"CMakeLists.txt": text, **{f"{name}.c": code for name, code in programs.items()}})
    return project.matrix("host", p={"cmake": ".", **keys})


def registered(*names):
    return "".join(f"add_test(NAME {name} COMMAND {name})\n" for name in names)


@pytest.mark.slow
def test_each_filter_narrows_the_build(project):
    programs = dict.fromkeys(["one", "two", "three", "bench"], FINE)
    rest = registered("one", "two", "three") + "set_tests_properties(three PROPERTIES LABELS quick)"
    assert cmake(project, programs, rest).run("-k", "one").compiled("host/debug") == ["one"]
    assert cmake(project, programs, rest, tests="^t.o$").run().compiled("host/debug") == ["two"]
    run = cmake(project, programs, rest, labels="quick").run()
    assert (run.compiled("host/debug"), run.statuses("host/debug")) == (["three"], {"three": OK})
    run = cmake(project, programs, rest).run()
    assert (run.code, run.compiled("host/debug"), len(run.statuses("host/debug"))) == (0, ["bench"], 3)
    assert cmake(project, programs, rest, build_targets="bench").run().code == 0
    wrong = cmake(project, programs, rest, build_targets="banch").run()
    assert wrong.code == 2 and "Did you mean 'bench'?" in wrong.stdout + wrong.stderr
    assert "Their labels are: quick" in cmake(project, programs, rest, labels="slow").run().stdout


def test_a_program_that_does_not_compile_costs_only_its_own_tests(project, tmp_path):
    rest = registered("fine", "broken", "after") + "add_library(lib lib.c)\ntarget_link_libraries(after lib)\n"
    rest += 'add_test(NAME script COMMAND sh -c "for t in ./*e; do $t; done")'
    programs = {"fine": "int main(void) { return 3; }", "broken": BROKEN, "after": FINE}
    run = cmake(project.write({"lib.c": "#error in the library"}), programs, rest).run()
    assert run.statuses("host/debug") == {"fine": "failed", **dict.fromkeys(["broken", "after", "script"], "unbuilt")}
    assert "not for this target" in run.case("host/debug", "broken")["message"]
    assert "in the library" in run.case("host/debug", "after")["message"]
    done = project.xrun("repro", project.out, "host/debug", "fine", "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout, done


def test_what_a_test_needs_without_a_dependency_that_says_so(project):
    programs = {
        **dict.fromkeys(["given", "in_variable", "in_definition", "in_string", "in_script", "set_up"], FINE),
        "t": STARTS
        % '"$1 && $HELPER && " HELPER " && ./in_string && test -f data -a -f libplugin.so"'.replace(
            "$1 && ", './giv""en && '
        ),
        "unrelated": BROKEN,
    }
    rest = """
        add_test(NAME t COMMAND t $<TARGET_FILE:given>)
        set_tests_properties(t PROPERTIES ENVIRONMENT HELPER=$<TARGET_FILE:in_variable> FIXTURES_REQUIRED f)
        target_compile_definitions(t PRIVATE HELPER="$<TARGET_FILE:in_definition>")
        add_test(NAME set_up COMMAND set_up)
        set_tests_properties(set_up PROPERTIES FIXTURES_SETUP f)
        add_custom_target(make_data ALL COMMAND touch data)
        add_library(plugin MODULE given.c)
        add_test(NAME script COMMAND sh ${CMAKE_SOURCE_DIR}/run.sh $<TARGET_FILE:given>)
    """
    run = cmake(project.write({"run.sh": '"$1" && ./in_script'}), programs, rest, tests="^(t|script)$").run("--strict")
    assert (run.code, run.statuses("host/debug")) == (0, dict.fromkeys(["t", "set_up", "script"], OK)), run
    assert "unrelated" not in run.build_log("host/debug") and not run.cell("host/debug")["notes"]


def test_the_rest_is_built_if_a_test_may_have_failed_for_lack_of_it(project):
    run = cmake(project, {"t": STARTS % '"./hel" "per"', "helper": FINE}, registered("t")).run("-k", "t")
    assert run.code == 0 and "passed only once the whole project was built" in " ".join(run.stdout.split()), run


@pytest.mark.parametrize("options", [[], ["-k", "t"]])
@pytest.mark.parametrize("rule", ["WILL_FAIL ON", "SKIP_RETURN_CODE 1"])
def test_a_missing_helper_is_neither_an_expected_failure_nor_a_reason_to_skip(project, rule, options):
    rest = registered("t") + f"set_tests_properties(t PROPERTIES {rule})"
    run = cmake(project, {"t": STARTS % '"./hel" "per"', "helper": FINE}, rest).run(*options)
    assert run.statuses("host/debug") == {"t": "failed" if "WILL_FAIL" in rule else OK}, run


def test_tests_that_only_the_build_registers_are_found(project):
    rest = r"""
        file(WRITE ${CMAKE_BINARY_DIR}/find.cmake "include(${CMAKE_BINARY_DIR}/found.cmake OPTIONAL)")
        set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_BINARY_DIR}/find.cmake)
        add_custom_command(TARGET late POST_BUILD COMMAND echo "add_test(late ./late)" > found.cmake VERBATIM)
    """
    run = cmake(project, {"t": FINE, "late": "int main(void) { return 1; }"}, registered("t") + rest).run()
    assert run.statuses("host/debug") == {"t": OK, "late": "failed"}, run


def test_a_program_whose_tests_are_discovered_and_that_does_not_compile(project):
    rest = registered("t") + "include(GoogleTest)\ngtest_discover_tests(broken)"
    cmake(project, {"t": FINE, "broken": BROKEN}, rest)
    assert project.run().statuses("host/debug") == {"(all)": "unbuilt", "t": OK}
    assert project.run("-k", "t").statuses("host/debug") == {"t": OK}


def test_no_reference_is_built_for_tests_that_judge_themselves(project):
    need("s390x-linux-gnu-g++", "qemu-s390x-static")
    rest = registered("t") + "if(NOT CMAKE_CROSSCOMPILING)\nadd_test(NAME native COMMAND t)\nendif()"
    cmake(project, {"t": FINE}, rest)
    for targets, options, statuses in (
        (["x86_64", "s390x"], ["-t", "s390x"], {"t": OK, "native": "skipped"}),
        (["s390x"], [], {"t": OK, "native": "skipped"}),
    ):
        run = project.matrix(targets, p={"cmake": "."}).run("-v", *options)
        assert [cell["name"] for cell in run.results["cells"]] == ["s390x/debug"]
        assert run.statuses("s390x/debug") == statuses
        assert not [line for line in run.stderr.splitlines() if "Building C" in line and "s390x" not in line]
    earlier = project.matrix(["host", "s390x"], p={"cmake": ".", "optional": "native"}).run(
        out=project.out.with_name("old")
    )
    project.matrix("s390x", p={"cmake": ".", "optional": "native"}).run()
    assert project.xrun("diff", earlier.folder, project.out).code == 0, "the host cell is not gone"
    compared = project.matrix(["x86_64", "s390x"], p={"cmake": ".", "compare": "stdout"}).run("-t", "s390x")
    assert compared.cell("x86_64/debug")["brought_along"]


def test_a_preset_gives_its_options_but_not_its_compiler_or_folder(project):
    variables = {"WANTED": "ON", "CMAKE_C_COMPILER": "false", "CMAKE_BUILD_TYPE": "Release"}
    preset = {"name": "ci", "generator": "Unix Makefiles", "binaryDir": "${sourceDir}/out", "cacheVariables": variables}
    project.write({"CMakePresets.json": {"version": 3, "configurePresets": [preset]}})
    asserts = "#include <assert.h>\nint main(void) { assert(0); }"
    run = cmake(project, {"t": asserts}, f"if(WANTED)\n{registered('t')}endif()", preset="ci").run()
    assert run.statuses("host/debug") == {"t": "crashed"}, run
    wrong = project.matrix("host", p={"cmake": ".", "preset": "cd"}).run()
    assert wrong.code == 2 and "No such preset" in wrong.stdout + wrong.stderr


@pytest.mark.parametrize(
    "target", [{"arch": "s390x"}, pytest.param({"arch": "x86_64", "compiler": "clang"}, marks=pytest.mark.slow)]
)
def test_link_time_optimisation_with_a_static_library(project, target):
    need("s390x-linux-gnu-g++", "qemu-s390x-static", "clang")
    rest = "add_library(lib STATIC lib.c)\ntarget_link_libraries(t lib)\n" + registered("t")
    rest += "set_target_properties(t lib PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)"
    cmake(
        project.write({"lib.c": "int zero(void) { return 0; }"}),
        {"t": "int zero(void);\nint main(void) { return zero(); }"},
        rest,
    )
    run = project.matrix({"it": target}, "release", p={"cmake": "."}).run("--strict")
    assert run.code == 0, run


def googletest(project, programs, registers="gtest_discover_tests(${name})", **keys):
    need("g++")
    text = HEAD.replace("p C", "p CXX") + "find_package(GTest REQUIRED)\ninclude(GoogleTest)\n"
    text += f"foreach(name {' '.join(programs)})\nadd_executable(${{name}} ${{name}}.cc)\n"
    text += f"target_link_libraries(${{name}} GTest::gtest_main)\n{registers}\nendforeach()\n"
    sources = {f"{name}.cc": f"#include <gtest/gtest.h>\n{code}\n" for name, code in programs.items()}
    return project.write({"CMakeLists.txt": text, **sources}).matrix("host", p={"cmake": ".", **keys})


QUICK_AND_HUGE = {"quick": "TEST(Quick, One) {}", "huge": "TEST(Huge, One) { FAIL(); }"}


@pytest.mark.parametrize(
    ("registers", "glob"),
    [
        ("gtest_discover_tests(${name})", "Quick.*"),
        pytest.param(
            "gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST TEST_PREFIX unit.)",
            "unit.Quick.One",
            marks=pytest.mark.slow,
        ),
        pytest.param("add_test(NAME ${name} COMMAND ${name})", "*/Quick.*", marks=pytest.mark.slow),
    ],
)
def test_a_filter_builds_only_the_program_that_has_its_tests(project, registers, glob):
    googletest(project, QUICK_AND_HUGE, registers)
    run = project.run("-k", glob)
    assert (run.code, run.compiled("host/debug"), len(run.statuses("host/debug"))) == (0, ["quick"], 1), run
    assert "the tests of huge were not listed or run" in run.stdout
    again = project.run("-k", glob)
    assert (again.code, again.compiled("host/debug")) == (0, []), again


@pytest.mark.slow
def test_a_filter_builds_every_program_that_may_have_its_tests(project):
    programs = {
        **QUICK_AND_HUGE,
        "included": '#include "cases.h"',
        "pasted": "#define CASE(start) TEST(start ## ick, Pasted)\nCASE(Qu) {}",
        "defined": "TEST(SUITE, Defined) {}",
    }
    registers = "gtest_discover_tests(${name})\nif(name STREQUAL defined)\n"
    registers += "target_compile_definitions(defined PRIVATE SUITE=Quick)\nendif()"
    project.write({"cases.h": "TEST(Quick, Included) { FAIL(); }"})
    run = googletest(project, programs, registers).run("-k", "Quick.*")
    passed = dict.fromkeys(["Quick.One", "Quick.Pasted", "Quick.Defined"], OK)
    assert run.statuses("host/debug") == passed | {"Quick.Included": "failed"}, run
    assert "huge" not in run.compiled("host/debug")


def test_the_other_programs_are_built_if_the_likely_one_has_no_such_test(project):
    hidden = "#define JOIN(a, b) a##b\n#define CASE(suite) TEST(suite, One)\nCASE(JOIN(Hid, den)) { FAIL(); }"
    run = googletest(project, {"quick": "TEST(Quick, One) {}\nint Hidden;", "other": hidden}).run("-k", "Hidden.*")
    assert run.statuses("host/debug") == {"Hidden.One": "failed"} and "not listed" not in run.stdout, run


def test_build_targets_picks_a_program_whose_tests_are_discovered(project):
    cold = googletest(project, QUICK_AND_HUGE, build_targets="quick").run()
    assert (cold.statuses("host/debug"), cold.compiled("host/debug")) == ({"Quick.One": OK}, ["quick"]), cold
    assert "the tests of huge were not listed or run" in cold.stdout
    assert project.run("-k", "*.One").statuses("host/debug") == {"Quick.One": OK, "Huge.One": "failed"}
    warm = project.run()
    assert warm.statuses("host/debug") == {"Quick.One": OK} and "the tests of huge were not" in warm.stdout, warm
