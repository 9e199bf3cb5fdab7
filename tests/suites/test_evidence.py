"""A pass needs evidence: that the cell's code ran, that a sub-test ran, and that nothing failed unseen."""

import pytest

from support import Project, command_suite, need

HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\nenable_testing()\n"
GOOGLETEST = """
#include <gtest/gtest.h>
#include <cstdlib>
TEST(Sum, First) {}
TEST(Sum, Second) {}
TEST(Stop, Fails) { if (getenv("STOPS")) FAIL(); }
TEST(Stop, Exits) { if (getenv("STOPS")) exit(0); }
struct NeedsFeature : testing::Environment {
    void SetUp() override { if (getenv("SKIPS_ALL")) GTEST_SKIP(); }
};
struct FromFile : testing::Test {
    void TestBody() override { EXPECT_FALSE(getenv("ODD")); }
};
int main(int count, char **words) {
    testing::InitGoogleTest(&count, words);
    testing::AddGlobalTestEnvironment(new NeedsFeature);
    testing::RegisterTest("Files", "half-float <a:b>.bin", 0, 0, __FILE__, __LINE__, [] { return new FromFile; });
    int status = RUN_ALL_TESTS();
    return getenv("DISCARDS") ? 0 : status;
}
"""
ODD = "Files.half-float <a:b>.bin"
GOOGLETEST_TESTS = {
    "odd": ("t", "ODD=1"),
    "brief": ("t --gtest_brief=1", "STOPS=1"),
    "one_stops": ("t --gtest_filter=Stop.Exits", "STOPS=1"),
    "one_discards": ("t --gtest_filter=Stop.Fails", "STOPS=1;DISCARDS=1"),
    "skips_all": ("t", "SKIPS_ALL=1"),
    "one_skips_all": ("t --gtest_filter=Sum.First --gtest_brief=1", "SKIPS_ALL=1"),
    "renamed": ("t --gtest_filter=Add.*", ""),
    "one_renamed": ("t --gtest_filter=Add.First", ""),
    "partly_renamed": ("t --gtest_filter=Sum.*:Add.*", ""),
    "in_script": ('sh -c "$<TARGET_FILE:t> --gtest_filter=Add.* >/dev/null"', ""),
    "sharded": ("t", "GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1"),
    "one_passes": ("t --gtest_filter=Sum.First", ""),
}
PROGRAM = """
#include <signal.h>
#include <stdio.h>
#include <string.h>
int main(int count, char **words) {
    const char *how = count > 1 ? words[1] : "";
#ifdef NDEBUG
    if (!strcmp(how, "skips-in-release")) return 77;
#else
    if (!strcmp(how, "fails-in-debug")) return puts("wrong") > 0;
#endif
    if (!strcmp(how, "crashes")) raise(SIGFPE);
    puts("1.5");
    return !strcmp(how, "fails") ? 1 : !strcmp(how, "skips") ? 77 : !strcmp(how, "exits-136") ? 136 : 0;
}
"""


def gaps_of(run):
    return {(gap["kind"], gap["cell"], gap["case"]) for gap in run.results["gaps"]}


@pytest.fixture(scope="module")
def googletest(tmp_path_factory):
    need("cmake", "ninja", "g++")
    lines = [HEAD, "add_executable(t t.cpp)", "target_link_libraries(t gtest)"]
    for name, (command, env) in GOOGLETEST_TESTS.items():
        lines += [
            f"add_test(NAME {name} COMMAND {command})",
            f'set_tests_properties({name} PROPERTIES ENVIRONMENT "{env}")',
        ]
    project = Project(tmp_path_factory.mktemp("googletest") / "project")
    return project.write({"CMakeLists.txt": "\n".join(lines), "t.cpp": GOOGLETEST}).matrix("host", p={"cmake": "."})


@pytest.mark.xdist_group("evidence")
def test_what_a_googletest_program_really_ran(googletest):
    run = googletest.run()
    statuses = run.statuses("host/debug")
    failed = {f"odd/{ODD}", "brief/Stop.Fails", "brief/Stop.Exits", "one_stops", "one_discards"}
    assert {name for name, status in statuses.items() if status == "failed"} == failed, run
    never_ran = {"one_skips_all", "renamed", "one_renamed", "in_script"}
    never_ran |= {name for name in statuses if name.startswith("skips_all/")}
    assert len(never_ran) == 9 and {statuses[name] for name in never_ran} == {"skipped"}
    expected = {("program-not-run", "host/debug", name) for name in never_ran} | {("unmatched-glob", "host/debug", "")}
    assert gaps_of(run) == expected and "the filter 'Add.*' matches no sub-test" in run.stdout
    assert statuses["one_passes"] == statuses["sharded/Sum.Second"] == "identical"


@pytest.mark.xdist_group("evidence")
def test_one_sub_test_can_be_picked_whatever_its_name_or_shard(googletest):
    run = googletest.run("-k", f"=odd/{ODD}", "-k", "sharded/Sum.Second")
    assert run.statuses("host/debug") == {f"odd/{ODD}": "failed", "sharded/Sum.Second": "identical"}


@pytest.fixture
def ctest(project):
    """Writes a CMake project whose tests have these commands."""
    need("cmake", "ninja")

    def write(commands, more="", **keys):
        lines = [f"add_test(NAME {name} COMMAND {command})" for name, command in commands.items()]
        lines.append(f"set_tests_properties({' '.join(commands)} PROPERTIES SKIP_RETURN_CODE 77)")
        text = "\n".join([HEAD.replace(" CXX", ""), "add_executable(t main.c)", *lines, more])
        project.write({"CMakeLists.txt": text, "main.c": PROGRAM})
        return project.matrix("host", "debug, release", p={"cmake": ".", **keys})

    return write


def test_gaps_are_judged_case_by_case_and_one_accept_ends_them(ctest):
    commands = {
        "good": "t",
        "nowhere": "t skips",
        "one_cell": "t skips-in-release",
        "meant": "t skips-in-release",
        "nothing": "sh ${CMAKE_SOURCE_DIR}/all.sh $<TARGET_FILE:t>",
        "setup": "${CMAKE_COMMAND} -E true",
    }
    more = """
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP f)
        add_test(NAME for_debug CONFIGURATIONS Debug COMMAND t)
        if(CMAKE_BUILD_TYPE STREQUAL Debug)
          add_test(NAME lacking COMMAND t)
        endif()
        file(WRITE ${CMAKE_BINARY_DIR}/broken.c "this does not compile")
        add_library(unused ${CMAKE_BINARY_DIR}/broken.c)
    """
    project = ctest(commands, more, optional="meant")
    run = project.write({"all.sh": "for t in test_*; do [ ! -x $t ] || ./$t; done"}).run()
    cells = ("host/debug", "host/release")
    assert run.code == 3 and gaps_of(run) == {
        ("skipped", "host/release", "one_cell"),
        ("missing-test", "host/release", "lacking"),
        *(("program-not-run", cell, "nothing") for cell in cells),
        *(("unbuilt-target", cell, "") for cell in cells),
    }, run
    assert run.case("host/debug", "nothing")["status"] == "skipped" and "same bits" not in run.stdout
    alone = project.run("-p", "release", "-k", "one_cell", "-k", "good", out=project.out.with_name("alone"))
    assert alone.code == 3 and gaps_of(alone) == {("skipped", "host/release", "one_cell")}, alone

    assert project.xrun("accept", project.out, "--reason", "x86 only").code == 0
    assert (run := project.run()).code == 0 and "Passed (with known gaps)" in run.stdout, run
    for report in ("summary.md", "junit.xml", "report.html"):
        assert "Known gap (skipped)" in (project.out / report).read_text()

    run = project.write({"main.c": PROGRAM.replace("return 77;", ";")}).run()
    assert run.code == 1 and "has now closed, for one_cell in host/release" in run.stdout, run
    assert project.xrun("accept", project.out, "--reason", "unused").code == 0
    assert project.write({"main.c": PROGRAM}).run().code == 3


def test_each_label_and_alternative_must_pick_a_test(ctest):
    more = "set_tests_properties(good PROPERTIES LABELS fast)"
    run = ctest({"good": "t"}, more, labels=["fast", "numerci"], tests="^(good|godo)$").run("-p", "debug")
    assert run.code == 3 and "'numerci' under `labels`" in run.stdout and "'^godo$' under `tests`" in run.stdout, run


@pytest.mark.parametrize("target", ["host", "s390x"])
def test_how_a_program_in_a_script_ends(project, target):
    if target == "s390x":
        need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    expected = {
        "bash -c './program crashes | cat'": "crashed",
        "./program; env -i ./program crashes || true": "crashed",
        "./program exits-136; true": "failed",
        "./program fails 2>&1 | tee log": "failed",
        "! ./program fails | grep -q 2.5": "identical",
        "./program fails || true": "identical",
    }
    runs = {f"case{index}": command for index, command in enumerate(expected)}
    project.write({"main.c": PROGRAM}).matrix(target, t=command_suite(run=runs, compare="status"))
    run = project.run("-t", target)
    assert list(run.statuses(f"{target}/debug").values()) == list(expected.values()), run
    assert gaps_of(run) == {("hidden-failure", f"{target}/debug", name) for name in ("case4", "case5")}


def test_the_cell_that_succeeds_is_not_blamed(project):
    runs = {"good": "./program", "hidden": "./program fails-in-debug || true", "open": "./program fails-in-debug"}
    run = (
        project.write({"main.c": PROGRAM}).matrix("host", "debug, release, relassert", t=command_suite(run=runs)).run()
    )
    assert run.red_cells() == {"host/debug", "host/relassert"}, run
    assert ("nothing-compared", "host/release", "hidden") in gaps_of(run)
    assert ("hidden-failure", "host/debug", "hidden") in gaps_of(run)


@pytest.mark.parametrize(("command", "status"), [("./program", 0), ("./program >results.txt", 3), ("./program log", 3)])
def test_a_silent_program_is_a_gap_if_its_results_went_elsewhere(project, command, status):
    source = '#include <stdio.h>\nint main(int count, char **words) { return count > 1 && !fopen(words[1], "w"); }'
    run = project.write({"main.c": source}).matrix("host", "debug, release", t=command_suite(run=command)).run()
    assert run.code == status and "same bits" not in run.stdout, run
