"""The rules of CTest that random projects do not reach, and what xrun says about them."""

import os
import shutil
import subprocess

import pytest

from ctest_projects import CMAKES, HEAD, build_and_run_ctest, outcomes, path_with_cmake
from support import FIXTURES, ROOT, need, path_without
from xrun.suites.listed.regex import compiled

ACTOR = (FIXTURES / "ctest-agreement/actor.c").read_text()


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("cmake", "ninja", "s390x-linux-gnu-gcc", "qemu-s390x-static")


def with_actor(project, text, targets="host", profiles="debug", **keys):
    project.write({"actor.c": ACTOR, "CMakeLists.txt": f"{HEAD}add_executable(actor actor.c)\n{text}"})
    return project.matrix(targets, profiles, p={"cmake": ".", "env": {"JOURNAL": "/dev/null"}, **keys})


def real_ctest(project, tmp_path):
    return build_and_run_ctest(project.folder, tmp_path / "build", os.environ | project.env | {"JOURNAL": "/dev/null"})


def test_each_profile_runs_the_tests_of_its_configuration(project):
    text = """
        add_test(NAME always COMMAND actor -)
        add_test(NAME "only [in] debug" COMMAND actor - CONFIGURATIONS Debug)
        add_test(NAME only_in_release COMMAND actor - exit 1 CONFIGURATIONS Release MinSizeRel)
    """
    run = with_actor(project, text, profiles=["debug", "release"]).run()
    assert outcomes(run, "host/debug") == {
        "always": "passed",
        "only [in] debug": "passed",
        "only_in_release": "skipped",
    }
    assert outcomes(run, "host/release") == {
        "always": "passed",
        "only [in] debug": "skipped",
        "only_in_release": "failed",
    }
    run = with_actor(project, text, options=["-DCMAKE_BUILD_TYPE=MinSizeRel"]).run()
    assert run.code == 1 and "do not include MinSizeRel" in run.case("host/debug", "only [in] debug")["message"]


@pytest.mark.parametrize("cmake", ["system", CMAKES[-1]])
def test_properties_without_effect_are_gaps(project, cmake):
    project.env["PATH"] = path_with_cmake(cmake)
    text = """
        add_test(NAME typo COMMAND actor - out FAILED)
        set_tests_properties(typo PROPERTIES FAIL_REGULAR_EXPRESION FAILED LABELS quick COST 1)
        add_test(NAME stars COMMAND actor - out "*** FAILED")
        set_tests_properties(stars PROPERTIES FAIL_REGULAR_EXPRESSION "*** FAILED")
    """
    run = with_actor(project, text).run("--strict")
    assert run.code == 3 and outcomes(run, "host/debug") == {"typo": "passed", "stars": "passed"}, run
    said = " ".join(run.remarks)
    assert len(run.remarks) == 2 and "did you mean FAIL_REGULAR_EXPRESSION?" in said
    assert "'*** FAILED' never matches, since CMake cannot read it: * follows nothing" in said
    run = with_actor(project, text, allow=["unknown-test-property", "invalid-test-pattern"]).run("--strict")
    assert run.code == 0, run


def test_resources_are_a_gap_only_where_ctest_would_allocate_them(project):
    text = "add_test(NAME t COMMAND actor -)\nset_tests_properties(t PROPERTIES RESOURCE_GROUPS gpus:1)\n"
    assert with_actor(project, text).run("--strict").code == 0
    run = with_actor(project, text, options=["-DCTEST_RESOURCE_SPEC_FILE=gpus.json"]).run("--strict")
    assert run.code == 3 and "does not apply the test property RESOURCE_GROUPS" in run.remarks[0], run


@pytest.mark.parametrize(("when", "tests"), [("PRE", {}), ("POST", {"t": "passed"})])
def test_a_custom_command_that_fails_fails_the_suite(project, tmp_path, when, tests):
    text = f"""
        add_test(NAME t COMMAND actor -)
        file(WRITE ${{CMAKE_BINARY_DIR}}/CTestCustom.cmake [[set(CTEST_CUSTOM_{when}_TEST "./actor - exit 4")]])
    """
    run = with_actor(project, text).run()
    assert run.code == 1 and outcomes(run, "host/debug") == {**tests, "(all)": "failed"}, run
    assert f"{when}_TEST command `./actor - exit 4` failed" in run.case("host/debug", "(all)")["message"]
    assert real_ctest(project, tmp_path) == (8, tests)


def test_what_the_projects_scripts_for_ctest_add(project, tmp_path):
    project.write(
        {
            "late.cmake": "add_test(late ./actor - exit 1)",
            "tools/helper": "#!/bin/sh\nexit 0",
            "included.cmake": """
                message("{ this is no JSON")
                set(ENV{PATH} "@CMAKE_SOURCE_DIR@/tools:$ENV{PATH}")
                include("@CMAKE_BINARY_DIR@/late.cmake" OPTIONAL)
            """,
            "CTestCustom.cmake": 'set(CTEST_CUSTOM_PRE_TEST "cp @CMAKE_SOURCE_DIR@/late.cmake .")',
        }
    )
    text = """
        set(DART_TESTING_TIMEOUT 1 CACHE STRING "")
        include(CTest)
        configure_file(CTestCustom.cmake . @ONLY)
        configure_file(included.cmake . @ONLY)
        set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_BINARY_DIR}/included.cmake)
        add_test(NAME slow COMMAND actor - sleep 30)
        add_test(NAME own_limit COMMAND actor - sleep 2)
        set_tests_properties(own_limit PROPERTIES TIMEOUT 0)
        add_test(NAME on_path COMMAND helper)
        add_test(NAME on_the_path_of_a_script COMMAND sh -c helper)
    """
    expected = {"late": "failed", "slow": "timeout", "own_limit": "passed", "on_path": "passed"}
    expected["on_the_path_of_a_script"] = "passed"
    assert outcomes(with_actor(project, text).run(), "host/debug") == expected
    assert real_ctest(project, tmp_path) == (8, expected)


def test_a_program_that_a_fixture_compiles_is_emulated(project):
    text = """
        foreach(compiler own host)
          set(own ${CMAKE_C_COMPILER})
          set(host cc)
          add_test(NAME make_${compiler} COMMAND ${${compiler}} ${CMAKE_SOURCE_DIR}/new.c -o by_${compiler})
          set_tests_properties(make_${compiler} PROPERTIES FIXTURES_SETUP ${compiler})
          add_test(NAME run_${compiler} COMMAND ${CMAKE_BINARY_DIR}/by_${compiler})
          set_tests_properties(run_${compiler} PROPERTIES FIXTURES_REQUIRED ${compiler})
        endforeach()
    """
    project.write({"new.c": 'int main(void) { return !__builtin_cpu_supports("sse4.2"); }'})
    run = with_actor(project, text, {"host": None, "old": {"arch": "x86_64", "cpu": "qemu64"}}).run()
    made = {"make_own": "passed", "make_host": "passed", "run_host": "error"}
    assert outcomes(run, "host/debug") == made | {"run_own": "passed"}, run
    assert outcomes(run, "old/debug") == made | {"run_own": "failed", "make_host": "error"}, run


def test_patterns_see_the_order_of_writing_while_stdout_is_compared_alone(project):
    project.write({"once.sh": "#!/bin/sh\n./actor - out start\n[ -e ran ] || echo first >&2\ntouch ran"})
    text = """
        add_test(NAME split COMMAND actor - out "residual: " err nanN out doneN)
        set_tests_properties(split PROPERTIES FAIL_REGULAR_EXPRESSION "residual: nan")
        add_test(NAME between COMMAND actor - out 1N err 2N out 3N)
        set_tests_properties(between PROPERTIES PASS_REGULAR_EXPRESSION "1.2.3")
        add_test(NAME changes COMMAND ${CMAKE_SOURCE_DIR}/once.sh)
        set_tests_properties(changes PROPERTIES FAIL_REGULAR_EXPRESSION first)
    """
    project.write({"t.check": "CHECK: 1\nCHECK-NOT: 2\nCHECK: 3"})
    run = with_actor(project, text, check="t.check").run()
    assert outcomes(run, "host/debug") == {"split": "failed", "between": "passed", "changes": "error"}, run
    assert "printed its FAIL_REGULAR_EXPRESSION" in run.case("host/debug", "split")["message"]


@pytest.mark.slow_on_docker
def test_a_scripts_patterns_see_late_output_and_its_true_ending(project, tmp_path, backend):
    text = """
        add_test(NAME late COMMAND sh -c "(sleep 0.5 && ./actor - err wrong) & ./actor -")
        add_test(NAME killed COMMAND sh -c "exec ./actor - raise 15")
        add_test(NAME exits_143 COMMAND sh -c "exec ./actor - exit 143")
        set_tests_properties(late killed exits_143 PROPERTIES FAIL_REGULAR_EXPRESSION wrong)
        set_tests_properties(killed exits_143 PROPERTIES WILL_FAIL ON)
    """
    expected = {"late": "failed", "killed": "failed", "exits_143": "passed"}
    assert outcomes(with_actor(project, text, {"t": backend.target()}).run(), "t/debug") == expected
    assert real_ctest(project, tmp_path) == (8, expected)


def test_a_variable_that_cannot_reach_the_program_costs_only_its_test(project):
    text = """
        add_test(NAME odd COMMAND actor -)
        set_tests_properties(odd PROPERTIES ENVIRONMENT_MODIFICATION "a.b=set:1,2")
        add_test(NAME no_path COMMAND actor - out fine)
        set_tests_properties(no_path PROPERTIES ENVIRONMENT "PATH=/nowhere;IFS=a" PASS_REGULAR_EXPRESSION fine)
    """
    run = with_actor(project, text, ["host", "s390x"]).run()
    assert outcomes(run, "host/debug") == {"odd": "passed", "no_path": "passed"}, run
    assert outcomes(run, "s390x/debug") == {"odd": "error", "no_path": "passed"}, run


def test_tests_that_depend_on_each_other_are_an_error(project, tmp_path):
    text = "add_test(NAME t COMMAND actor -)\nset_tests_properties(t PROPERTIES DEPENDS t)"
    assert "in a circle: t -> t" in with_actor(project, text).run().case("host/debug", "(all)")["message"]
    assert real_ctest(project, tmp_path)[1] == {}


@pytest.mark.parametrize("cmake", ["system", "4.4.2", pytest.param("4.5.1", marks=pytest.mark.slow)])
def test_googletest_programs_outside_all_are_built_and_discovered(project, sshd, cmake):
    project.env["PATH"] = path_with_cmake(cmake)
    text = """
        enable_language(CXX)
        find_package(GTest REQUIRED)
        include(GoogleTest)
        add_library(tests OBJECT t.cpp)
        foreach(mode POST_BUILD PRE_TEST)
          add_executable(t.${mode}-1 EXCLUDE_FROM_ALL)
          set_target_properties(t.${mode}-1 PROPERTIES OUTPUT_NAME other_${mode})
          target_link_libraries(t.${mode}-1 tests GTest::gtest_main)
          gtest_discover_tests(t.${mode}-1 DISCOVERY_MODE ${mode} TEST_PREFIX ${mode}. DISCOVERY_TIMEOUT 60)
        endforeach()
    """
    source = """
        #include <gtest/gtest.h>
        TEST(T, passes) {}
        TEST(T, fails) { abort(); }
        TEST(T, skips) { GTEST_SKIP(); }
    """
    project.write({"CMakeLists.txt": HEAD + text, "t.cpp": source})
    matrix = {"targets": {"board": sshd.target()}, "reference": "board", "profiles": "debug"}
    run = project.write({"matrix.yaml": matrix | {"suites": {"p": {"cmake": "."}}}}).run()
    expected = {"passes": "passed", "fails": "failed", "skips": "skipped"}
    assert outcomes(run, "board/debug") == {
        f"{mode}.T.{name}": outcome for mode in ("POST_BUILD", "PRE_TEST") for name, outcome in expected.items()
    }, run
    assert not run.remarks
    assert run.case("board/debug", "PRE_TEST.T.fails")["signal"] == "SIGABRT"


@pytest.mark.parametrize(
    "words",
    [
        *(
            "compare_files a b",
            "compare_files a a",
            "compare_files a none",
            "copy a new/c",
            "copy a b d",
            "copy none c",
        ),
        *("copy_directory d new/e", "copy_if_different a b", "make_directory d new/e", "remove a none", "rm none"),
        *("rm -rf d", "remove_directory d", "rename a c", "create_symlink a c", "touch c", "cat a b", r"echo -n a\tb"),
        *("env A=1 printenv A", "chdir d ls", "chdir none ls", "true", "false"),
    ],
)
def test_the_stand_in_for_cmake_does_what_cmake_does(tmp_path, path_without_cmake, words):
    def effect(folder, *program):
        (folder / "d").mkdir(parents=True)
        for name in ("a", "b", "d/inner"):
            (folder / name).write_text(name)
        argv, env = [*program, "-E", *words.split()], {"PATH": path_without_cmake}
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, timeout=60)
        files = {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}
        return done.returncode, done.stdout, files

    stand_in = ROOT / "runner/xrun/suites/listed/cmake.sh"
    assert effect(tmp_path / "ours", "sh", stand_in) == effect(tmp_path / "theirs", shutil.which("cmake"))


@pytest.fixture(scope="module")
def path_without_cmake(tmp_path_factory):
    return path_without(tmp_path_factory.mktemp("no-cmake"), "cmake")


@pytest.mark.parametrize("pattern", [".*error", "(.*)error", ".+error", "fatal|[^x]*error"])
def test_a_search_does_not_start_with_a_repeat(pattern):
    """That would take quadratic time over a long output."""
    assert not set(compiled(pattern, 9).pattern) & set(b"*+")
