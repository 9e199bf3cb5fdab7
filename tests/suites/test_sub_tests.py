"""Each sub-test of a GoogleTest, Catch2 or doctest program is a case."""

import json

import pytest

from support import Project, need

OK, FAILED = "identical", "failed"
COMMON = r"""
    #include <cassert>
    #include <csignal>
    #include <cstdio>
    #include <cstdlib>
    #include <unistd.h>
    static const bool char_is_signed = char(-1) < 0;
    static bool asked(const char *name) { return getenv(name); }
"""
BODIES = {
    "first": "",
    "fails": 'VERIFY(char_is_signed == asked("NEVER"));',
    "asserts": 'assert(!asked("BADLY"));',
    "between": "",
    "segfaults": 'if (asked("BADLY")) raise(SIGSEGV);',
    "exits": 'if (asked("BADLY")) _exit(0);',
    "hangs": 'while (asked("BADLY")) pause();',
    "prints": 'printf("%d\\n", asked("OTHER") ? 2 : 1);',
    "last": 'if (asked("AT_EXIT")) atexit(abort); if (asked("LEAKS")) atexit([] { _exit(1); });',
}
FRAMEWORKS = {
    "gtest": ("#include <gtest/gtest.h>\n#define VERIFY EXPECT_TRUE", "TEST(A, {})", "A.{}", "-lgtest_main -lgtest"),
    "doctest": (
        "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n#define VERIFY CHECK",
        'TEST_CASE("it, [a] {}")',
        "it, [a] {}",
        "",
    ),
    "catch2": (
        "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n#define VERIFY CHECK",
        'TEST_CASE("it, [a] {}")',
        "it, [a] {}",
        "",
    ),
}
CLASHING = {"gtest": "--gtest_filter=A.first", "doctest": "--first=1 --last=1", "catch2": "-r junit '*first'"}
HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nenable_testing()\nadd_executable(t t.cpp)\n"
GTEST_PROJECT = HEAD + "target_link_libraries(t gtest_main gtest)\nadd_test(NAME all COMMAND t)\n"


def source(framework, bodies=BODIES):
    head, case, _, _ = FRAMEWORKS[framework]
    return "\n".join([head, COMMON, *(f"{case.format(name)} {{ {body} }}" for name, body in bodies.items())])


@pytest.fixture(scope="module", params=["gtest", "doctest", pytest.param("catch2", marks=pytest.mark.slow)])
def framework(request):
    need("g++", "make", "strace")
    return request.param


@pytest.fixture(scope="module")
def program(framework, tmp_path_factory):
    """A command suite whose cases run one program in several ways. It is built once."""
    project = Project(tmp_path_factory.mktemp(framework) / "project").write({"t.cpp": source(framework)})
    commands = {"calm": "./t", "bad": "BADLY=1 ./t", "late": "AT_EXIT=1 ./t", "leaks": "LEAKS=1 ./t"}
    commands["own"] = "./t " + CLASHING[framework]
    suite = {"build": f"$CXX t.cpp -o t {FRAMEWORKS[framework][3]}", "incremental": True, "run": commands}
    project.name = lambda test, name: f"{test}/{FRAMEWORKS[framework][2].format(name)}"
    return project.matrix("host", {"plain": {"flags": "-O0"}}, p=suite | {"compare": "status", "timeout": 1})


def test_every_way_of_ending_costs_only_its_own_sub_test(program):
    run = program.run()
    calm = dict.fromkeys(BODIES, OK) | {"fails": FAILED}
    bad = calm | {"asserts": "crashed", "segfaults": "crashed", "exits": FAILED, "hangs": "timeout"}
    expected = {
        program.name(test, name): each[name]
        for test, each in (("calm", calm), ("bad", bad), ("late", calm), ("leaks", calm))
        for name in each
    }
    assert run.statuses("host/plain") == expected | {"late": "crashed", "leaks": FAILED, "own": OK}, run
    messages = {name: run.case("host/plain", program.name("bad", name))["message"] for name in BODIES}
    assert "t.cpp:" in messages["fails"] and "char_is_signed" in messages["fails"]
    assert 'Assertion `!asked("BADLY")\' failed' in messages["asserts"] and "SIGSEGV" in messages["segfaults"]
    assert "exited with status 0 before" in messages["exits"]


def test_a_filter_picks_sub_tests_and_they_share_a_process(program):
    wanted = [program.name("calm", name) for name in ("first", "last")]
    run = program.run("-v", "-k", wanted[0], "-k", "calm/*last")
    assert (run.code, run.statuses("host/plain")) == (0, dict.fromkeys(wanted, OK)), run
    assert run.stderr.count("exec ./t") == 2, "one process lists them, and one runs them"
    assert len(program.run("-k", "calm").statuses("host/plain")) == len(BODIES)
    nothing = program.run("-k", "calm/absent")
    assert nothing.code == 2 and "no case matches" in nothing.stderr


def test_repro_runs_one_sub_test(program, tmp_path):
    name = program.name("bad", "segfaults")
    assert program.run("-k", name).code == 1
    done = program.xrun("repro", program.out, "host/plain", name, "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout and "SIGSEGV" in done.stdout, done


@pytest.fixture
def gtest(project):
    need("g++", "cmake", "ninja")
    return project.write({"t.cpp": source("gtest"), "CMakeLists.txt": GTEST_PROJECT})


def with_known(project, *cases, **keys):
    known = [{"case": list(cases), "status": "failed", "reason": "old"}]
    matrix = {"targets": "host", "profiles": "debug", "suites": {"p": {"cmake": ".", **keys}}, "known": known}
    return project.write({"matrix.yaml": matrix})


def test_known_entries_diff_and_failed(gtest, tmp_path):
    old = with_known(gtest, "all").run(out=tmp_path / "old")
    assert old.code == 3 and "Gap (wide-known): p: all/A.fails in" in old.stdout, old
    gtest.write({"t.cpp": source("gtest", BODIES | {"new": "FAIL();"})})
    assert gtest.run().code == 3
    changed = gtest.xrun("diff", old.folder, gtest.out)
    assert changed.code == 1 and "all/A.new" in changed.stdout and "A.fails" not in changed.stdout.partition("Gap (")[0]
    narrow = with_known(gtest, "all/A.fails").run("--strict")
    assert [each["case"] for each in narrow.results["cases"] if each["status"] == FAILED and "known" not in each] == [
        "all/A.new"
    ]
    assert narrow.code == 1 and not narrow.remarks
    again = gtest.write({"t.cpp": source("gtest", BODIES | {"new": ""})}).run("--failed")
    assert (again.code, again.statuses("host/debug")) == (0, {"all/A.new": OK}), again


def test_a_stored_run_that_names_the_whole_program(gtest, tmp_path):
    old = gtest.matrix("host", p={"cmake": "."}).run(out=tmp_path / "old")
    results = old.results
    results["cases"] = [
        {"cell": "host/debug", "suite": "p", "case": "all", "status": FAILED, "message": "", "outputs": []}
    ]
    (old.folder / "results.json").write_text(json.dumps(results))
    gtest.run()
    assert gtest.xrun("diff", old.folder, gtest.out).code == 0
    assert "char_is_signed" in gtest.xrun("repro", old.folder, "host/debug", "all").stdout
    gtest.write({"t.cpp": source("gtest", BODIES | {"fails": ""})}).run()
    assert "was failed, now passed" in gtest.xrun("diff", old.folder, gtest.out).stdout


def test_failures_that_the_report_does_not_pin_on_a_sub_test(project):
    need("g++")
    main = r"""
        struct Broken : testing::Test { static void SetUpTestSuite() { if (asked("SET_UP")) abort(); } };
        struct Leaves : testing::Test { static void SetUpTestSuite() { if (asked("LEAVES")) exit(0); } };
        TEST_F(Leaves, one) {}
        TEST(Y, first_time) { static int round; EXPECT_FALSE(asked("GTEST_REPEAT") && !round++); }
        TEST(Y, one) { EXPECT_FALSE(asked("GTEST_FAIL_FAST")); }
        TEST(Y, two) { EXPECT_FALSE(asked("GTEST_FAIL_FAST")); }
        TEST_F(Broken, one) {}
        TEST(Z, skips) { GTEST_SKIP() << "not today"; }
        TEST(Z, DISABLED_off) {}
        TEST(Z, last) {}
        int main(int count, char **words) {
            testing::InitGoogleTest(&count, words);
            auto &listeners = testing::UnitTest::GetInstance()->listeners();
            if (asked("SILENT")) delete listeners.Release(listeners.default_result_printer());
            return RUN_ALL_TESTS() && !asked("LIES") ? 1 : asked("AFTER");
        }
    """
    bodies = {"first": "", "dies": 'if (asked("SILENT")) abort();', "fails": 'EXPECT_FALSE(asked("LIES"));'}
    commands = {name: f"{name}=1 ./t" for name in ("SET_UP", "SILENT", "LIES", "AFTER", "LEAVES", "GTEST_FAIL_FAST")}
    commands["twice"] = "GTEST_REPEAT=2 ./t"
    project.write({"t.cpp": source("gtest", bodies) + main})
    run = project.matrix("host", p={"build": "$CXX t.cpp -o t -lgtest", "run": commands, "compare": "status"}).run()
    statuses = run.statuses("host/debug")
    red = {name: status for name, status in statuses.items() if status not in (OK, "skipped")}
    failed = ["LIES/A.fails", "AFTER", "LEAVES/Leaves.one", "twice/Y.first_time"]
    failed += ["GTEST_FAIL_FAST/Y.one", "GTEST_FAIL_FAST/Y.two"]
    assert red == {"SET_UP/Broken.one": "crashed", "SILENT/A.dies": "crashed", **dict.fromkeys(failed, FAILED)}
    for name in commands:
        assert [statuses[f"{name}/Z.{each}"] for each in ("skips", "DISABLED_off", "last")] == [
            "skipped",
            "skipped",
            OK,
        ]


def test_a_failure_that_an_earlier_sub_test_brings_about_is_marked(gtest):
    bodies = {"spoils": 'setenv("SPOILT", "1", 1);', "victim": 'EXPECT_FALSE(asked("SPOILT"));', "fails": "FAIL();"}
    run = gtest.write({"t.cpp": source("gtest", bodies)}).matrix("host", p={"cmake": "."}).run()
    assert [each["case"] for each in run.results["cases"] if each.get("order_dependent")] == ["all/A.victim"]


def test_what_sub_tests_print_is_compared_and_one_that_a_cell_lacks_is_a_warning(gtest):
    text = (
        source("gtest", {"first": "", "prints": BODIES["prints"]}) + "\n#ifndef NDEBUG\nTEST(A, only_debug) {}\n#endif"
    )
    profiles = {"debug": None, "release": {"env": {"OTHER": "1"}}}
    suite = {"build": "$CXX t.cpp -o t -lgtest_main -lgtest", "run": "./t"}
    run = gtest.write({"t.cpp": text}).matrix("host", profiles, p=suite).run()
    assert run.statuses("host/release") == {"run/A.first": OK, "run/A.prints": "differs", "run/A.only_debug": "skipped"}
    assert "run/A.only_debug in host/release: not there" in "".join(run.remarks)
    assert not gtest.matrix("host", profiles, p=suite | {"optional": "*.only_debug"}).run().remarks


@pytest.mark.slow_on_docker
def test_on_another_architecture(gtest, backend):
    need("s390x-linux-gnu-g++", "qemu-s390x-static")
    bodies = {"first": "", "sign": "EXPECT_TRUE(char_is_signed);", "asserts": "assert(char_is_signed);", "last": ""}
    gtest.write({"t.cpp": source("gtest", bodies)})
    run = gtest.matrix({"s390x": backend.target("s390x")}, p={"cmake": ".", "packages": "libgtest-dev"}).run()
    assert run.statuses("s390x/debug") == {
        "all/A.first": OK,
        "all/A.sign": FAILED,
        "all/A.asserts": "crashed",
        "all/A.last": OK,
    }, run


@pytest.mark.slow
def test_explain_finds_the_cause_of_a_sub_test(gtest):
    need("s390x-linux-gnu-g++", "qemu-s390x-static")
    gtest.write({"t.cpp": source("gtest", {"always": "FAIL();", "sign": "EXPECT_TRUE(char_is_signed);"})})
    assert gtest.matrix("s390x", p={"cmake": ".", "packages": "libgtest-dev"}).run().code == 1
    (found,) = json.loads(gtest.xrun("explain", gtest.out, "-k", "all/A.sign", "--json").stdout)
    assert (found["case"], found["cause"], found["confidence"]) == ("all/A.sign", "char-signedness", "confirmed")


def test_an_accepted_sub_test_is_known_by_its_stdout_whether_or_not_a_later_one_crashes(gtest):
    def with_wrong(count):
        wrong = f'for (int i = 0; i < {count}; i++) printf("kernel %d is wrong\\n", i); EXPECT_TRUE(false);'
        return gtest.write({"t.cpp": source("gtest", {"fine": "", "wrong": wrong, "later": "abort();"})})

    run = with_wrong(1).matrix("host", p={"cmake": "."}).run()
    assert gtest.xrun("accept", run.folder, "--reason", "old").code == 0
    assert (alone := gtest.run("-k", "all/A.wrong", "-k", "all/A.fine")).code == 0, alone
    assert "known" not in with_wrong(4).run().case("host/debug", "all/A.wrong")
