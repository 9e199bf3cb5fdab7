"""A test that is one case has a gap if less runs inside it than in the reference cell."""

import subprocess

import pytest

from support import need
from xrun.suites.project.totals import totals_in

TARGETS = ["x86_64", "s390x"]
BIG = "(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)"
FINE, FAILS_IF_BIG = "int main(void) { return 0; }", f"int main(void) {{ return {BIG}; }}"
CMAKE = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_executable(t t.c)\n"
GOOGLETEST_OWN_MAIN = f"""
    #include <gtest/gtest.h>
    TEST(T, a) {{}}
    int main(int count, char **words) {{
        if {BIG} return 0;
        testing::InitGoogleTest(&count, words);
        return RUN_ALL_TESTS();
    }}
"""
DOCTEST_OWN_MAIN = f"""
    #define DOCTEST_CONFIG_IMPLEMENT
    #include <doctest/doctest.h>
    TEST_CASE("a") {{}}
    int main(int count, char **words) {{ return {BIG} ? 0 : doctest::Context(count, words).run(); }}
"""


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "make", "cmake", "ninja", "s390x-linux-gnu-gcc", "qemu-s390x-static")


def gaps(run):
    return [(gap["kind"], gap["cell"], gap["message"]) for gap in run.results["gaps"]]


def suite(run, build="make"):
    return {"build": build, "run": run, "compare": "status"}


@pytest.mark.parametrize(
    ("printed", "ran", "failed"),
    [
        ("1..4\nok 1\nnot ok 2\nok 3 # SKIP no AVX\nnot ok 4 # TODO\n", 2, 1),
        ("ok, that was no TAP\n", 0, 0),
        ("[doctest] test cases:  3 |  2 passed | 1 failed | 2 skipped\n", 3, 1),
        ("test cases: 5 | 2 passed | 2 skipped | 1 failed as expected\n", 3, 0),
        ("All tests passed (9 assertions in 2 test cases)\n", 2, 0),
        ("[==========] a: 4 test(s) run.\n[  SKIPPED ] a: 1 test(s), listed\n[  FAILED  ] a: 2 test(s), listed", 3, 2),
        ("6 Tests 1 Failures 2 Ignored\n", 4, 1),
    ],
)
def test_the_sub_tests_that_ran_are_counted(printed, ran, failed):
    assert (totals_in(printed).ran, totals_in(printed).failed) == (ran, failed)


def test_fewer_calls_and_a_printed_failure(project):
    source = f'#include <stdio.h>\nint main(int n, char **w) {{ printf("2 Tests %d Failures\\n", n > 1 && {BIG}); }}'
    cases = {"calls": "./t; [ $XRUN_ARCH = s390x ] || ./t >/dev/null", "printed": "./t bad"}
    run = project.write({"t.c": source}).matrix(TARGETS, p=suite(cases, "make t")).run()
    assert sorted(message for *_, message in gaps(run)) == [
        "it reports 1 failed sub-test, and exited with status 0 all the same",
        "the script started its programs 1 time, and 2 in x86_64/debug",
    ], run


def test_the_same_check_on_another_line_is_another_failure(project):
    def source(first):
        return f"#include <assert.h>\nint main() {{\nint rc = {first};\nassert(!rc);\nrc = {BIG};\nassert(!rc);\n}}"

    project.write({"t.c": source(0)}).matrix(TARGETS, p=suite("./t", "make t"))
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert project.write({"t.c": "\n" + source(0)}).run().code == 0
    assert project.write({"t.c": source(BIG)}).run().code == 1


def test_sub_tests_that_may_fail_or_lack_a_section(project):
    need("s390x-linux-gnu-g++")
    source = f"""
        #define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
        #include <doctest/doctest.h>
        TEST_CASE("excused" * doctest::may_fail()) {{ CHECK(!{BIG}); }}
        TEST_CASE("parts") {{ SUBCASE("all") {{}} if (!{BIG}) {{ SUBCASE("avx") {{}} }} }}
    """
    keys = suite("./t", "$CXX t.cc -o t") | {"packages": "doctest-dev"}
    run = project.write({"t.cc": source}).matrix(TARGETS, p=keys).run()
    assert [(gap["case"], gap["message"]) for gap in run.results["gaps"]] == [
        ("run/excused", "it is expected to fail, unlike in x86_64/debug"),
        ("run/parts", "it runs 1 section fewer than in x86_64/debug"),
    ], run


def test_a_discovered_test_has_one_name_whatever_the_bytes_of_its_parameter(project):
    need("s390x-linux-gnu-g++")
    source = """
        #include <gtest/gtest.h>
        struct Size { int rows; };
        using Sum = testing::TestWithParam<Size>;
        TEST_P(Sum, Works) {}
        INSTANTIATE_TEST_SUITE_P(All, Sum, testing::Values(Size{2}));
    """
    rest = (
        "find_package(GTest)\ntarget_link_libraries(t GTest::gtest_main)\ninclude(GoogleTest)\ngtest_discover_tests(t)"
    )
    project.write({"t.cc": source, "CMakeLists.txt": CMAKE.replace("p C", "p CXX").replace("t.c", "t.cc") + rest})
    run = project.matrix(TARGETS, p={"cmake": ".", "packages": "libgtest-dev"}).run()
    assert (run.code, run.statuses("s390x/debug")) == (0, {"All/Sum.Works/0": "identical"}), run


def test_a_known_failure_does_not_hide_that_it_ends_the_script_or_which_program_failed(project):
    loop = "for t in a b c; do ./$t || exit 1; done"
    project.write({"a.c": FINE, "b.c": FAILS_IF_BIG, "c.c": FINE}).matrix(TARGETS, p=suite(loop, "make a b c"))
    first = project.run()
    message = "it fails before it has come to c, which it starts in x86_64/debug"
    assert (first.code, gaps(first)) == (1, [("program-not-run", "s390x/debug", message)]), first
    assert project.xrun("accept", first.folder, "--reason", "old").code == 0
    assert "with known" in project.run().stdout
    assert project.write({"a.c": FAILS_IF_BIG, "b.c": FINE}).run().code == 1


def test_a_line_number_alone_tells_checks_apart_and_may_move(project):
    def source(heading="", first="0", second="1"):
        check = '#define CHECK(bad) if (bad) return printf("failed at line %d\\n", __LINE__), 1'
        body = f"CHECK(first && {BIG});\nCHECK(second && {BIG});"
        return (
            f"#include <stdio.h>\n{check}\n{heading}int first = {first}, second = {second};\nint main() {{\n{body}\n}}"
        )

    project.write({"t.c": source(), "other.c": "int line = __LINE__;"}).matrix(TARGETS, p=suite("./t", "make t"))
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert project.write({"t.c": source("\n\n")}).run().code == 0
    assert project.write({"t.c": source(first="1", second="0")}).run().code == 1


def test_fewer_programs_and_sub_tests_show_in_merged_shards_too(project, tmp_path):
    tap = f'#include <stdio.h>\nint main(void) {{ printf("1..2\\nok 1\\nok 2%s\\n", {BIG} ? " # SKIP" : ""); }}'
    project.write({"t.c": tap, "simd.c": f"#include <immintrin.h>\n{FINE}"})
    project.matrix([*TARGETS, "aarch64"], p=suite("./t; [ ! -x simd ] || ./simd", "make t; make simd || :"))
    whole = project.run()
    assert [(kind, message) for kind, cell, message in gaps(whole) if cell == "s390x/debug"] == [
        ("program-not-run", "the script did not start simd, as it does in x86_64/debug"),
        ("missing-sub-test", "it runs 1 sub-test fewer than in x86_64/debug"),
    ], whole
    shards = [project.run("--shard", f"{index}/2", out=tmp_path / f"shard{index}").folder for index in (1, 2)]
    merged = project.xrun("merge", *shards, "--out", tmp_path / "merged")
    assert merged.code == 3 and "did not start simd" in merged.stdout and "1 sub-test fewer" in merged.stdout, merged


def test_googletest_behind_a_script(project):
    need("s390x-linux-gnu-g++")
    source = f"#include <gtest/gtest.h>\nTEST(T, all) {{}}\nTEST(T, avx) {{ if {BIG} GTEST_SKIP(); }}"
    cases = {"script": "./t && echo done", "lists": "./t --gtest_list_tests"}
    keys = suite(cases, "$CXX t.cc -lgtest -lgtest_main -pthread -o t") | {"packages": "libgtest-dev"}
    run = project.write({"t.cc": source}).matrix(TARGETS, p=keys).run()
    assert [(kind, message) for kind, cell, message in gaps(run) if cell == "s390x/debug"] == [
        ("program-not-run", "its program ran no sub-test"),
        ("missing-sub-test", "it skips or lacks T.avx, unlike in x86_64/debug"),
    ], run


def test_what_cmake_expects_to_fail(project):
    rest = """
        add_test(NAME t COMMAND t)
        set_tests_properties(t PROPERTIES WILL_FAIL "${CMAKE_CROSSCOMPILING}")
        add_executable(bad EXCLUDE_FROM_ALL bad.c)
        add_test(NAME must_not_compile COMMAND ${CMAKE_COMMAND} --build ${CMAKE_BINARY_DIR} --target bad)
        set_tests_properties(must_not_compile PROPERTIES WILL_FAIL ON)
    """
    project.write({"CMakeLists.txt": CMAKE + rest, "t.c": FAILS_IF_BIG, "bad.c": "no C"})
    run = project.matrix(TARGETS, p={"cmake": "."}).run()
    assert run.code == 3 and run.statuses("s390x/debug") == {"t": "identical", "must_not_compile": "skipped"}, run
    assert ("skipped", "s390x/debug", "it is expected to fail, unlike in x86_64/debug") in gaps(run)


def test_a_program_that_a_test_builds_for_the_host(project):
    run = project.write({"t.c": FINE}).matrix("s390x", p=suite("./t && gcc t.c -o check && ./check", "make t")).run()
    assert run.code == 3 and "runs the host's check" in run.stdout, run


def test_what_a_native_make_check_has_left_is_made_again(project):
    makefile = "%.out: %.c\n\t./$* >$@\ncheck: t.out\n\t./other\n\tgrep 0 t.out\n"
    source = f'#include <stdio.h>\nint main(void) {{ printf("%d\\n", {BIG}); }}'
    project.write({"Makefile": makefile, "t.c": source, "other.c": FINE})
    subprocess.run(
        "git init -q && git add . && make t other check", shell=True, cwd=project.folder, check=True, timeout=60
    )
    run = project.matrix(TARGETS, p=suite("make check", "make t other")).run()
    assert run.statuses("s390x/debug") == {"run": "failed"}, run


@pytest.mark.parametrize(
    ("package", "source", "libraries", "kind"),
    [
        ("libgtest-dev", GOOGLETEST_OWN_MAIN, "-lgtest -pthread", "program-not-run"),
        ("doctest-dev", DOCTEST_OWN_MAIN, "", "missing-sub-test"),
    ],
    ids=["GoogleTest", "doctest"],
)
def test_a_main_function_that_returns_before_its_sub_tests(project, package, source, libraries, kind):
    need("s390x-linux-gnu-g++")
    keys = suite("./t", f"$CXX t.cc {libraries} -o t") | {"packages": package}
    run = project.write({"t.cc": source}).matrix(TARGETS, p=keys).run()
    assert (run.code, [each[:2] for each in gaps(run)]) == (3, [(kind, "s390x/debug")]), run


def test_diff_sees_a_further_failure_in_a_case_that_failed_already(project, tmp_path):
    def run(name, text):
        project.write({"t.c": f'#include <stdio.h>\nint main(void) {{ return puts("{text}") > 0; }}'})
        return project.matrix("host", p=suite("./t", "make t")).run(out=tmp_path / name).folder

    old = run("old", "seed 1: load failed")
    other_seed, further = run("a", "seed 2: load failed"), run("b", "seed 1: load failed, add failed")
    assert (changed := project.xrun("diff", old, other_seed)).code == 0 and "other output" in changed.stdout, changed
    assert (changed := project.xrun("diff", old, further)).code == 1 and "another way" in changed.stdout, changed


def test_a_check_after_the_subcases_belongs_to_the_one_that_ran(project):
    def source(broken):
        text = f"""
            #define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
            #include <doctest/doctest.h>
            bool works(int bits) {{ return bits != {broken}; }}
            TEST_CASE("fine") {{}}
            TEST_CASE("a") {{ int n = 0; SUBCASE("half") {{ n = 16; }} SUBCASE("full") {{ n = 32; }} CHECK(works(n)); }}
        """
        return {"t.cc": text}

    project.write(source(16)).matrix("x86_64", p=suite("./t", "$CXX t.cc -o t") | {"packages": "doctest-dev"})
    assert project.xrun("accept", project.run().folder, "--reason", "old").code == 0
    assert (project.run().code, project.write(source(32)).run().code) == (0, 1)


def test_a_failure_or_a_skip_that_a_passing_test_only_prints(project):
    source = f"""
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **words) {{
            printf("%s %s\\n", words[1 + {BIG}], getenv("TOKEN"));
            return {BIG} && count > 3;
        }}
    """
    tests = """
        add_test(fails t "dgemm PASSED" "dgemm FAILED")
        add_test(counts t "0 FAILED" "2 FAILED")
        add_test(skips t "avx ok" "Skipping avx")
        add_test(alike t "1 bad input FAILED" "2 bad input FAILED")
        add_test(none t "all is well" "FAILURES: 0")
        add_test(pattern t ok ok status)
        set_tests_properties(pattern PROPERTIES PASS_REGULAR_EXPRESSION ok)
    """
    project.env["TOKEN"] = secret = "s3cr3t-0f-the-user"
    project.write({"t.c": source, "CMakeLists.txt": CMAKE + tests})
    run = project.matrix(TARGETS, p={"cmake": ".", "pass_env": "TOKEN"}).run()
    found = {gap["case"]: gap["kind"] for gap in run.results["gaps"]}
    assert found == {"skips": "skipped"} | dict.fromkeys(("fails", "counts", "pattern"), "hidden-failure"), run
    assert run.code == 3 and secret not in str(run.results)
    assert project.xrun("accept", run.folder, "--reason", "old").code == 0
    assert project.run().code == 0


def test_an_accepted_gap_does_not_cover_a_failure_that_the_test_then_prints(project):
    def printing(word):
        return {"t.c": f'#include <stdio.h>\nint main(int count, char **words) {{ puts({BIG} ? "{word}" : "avx"); }}'}

    project.write(printing("plain")).matrix(TARGETS, p=suite('./t; [ "$(./t)" != avx ] || ./t', "make t"))
    first = project.run()
    assert [kind for kind, _, _ in gaps(first)] == ["program-not-run"], first
    assert project.xrun("accept", first.folder, "--reason", "old").code == 0
    worse = project.write(printing("FAILED")).run()
    assert worse.code == 3 and "it gives: FAILED" in worse.stdout, worse
