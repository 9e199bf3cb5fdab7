"""Bisecting what the matrix sets differently for two cells, and what the language leaves open."""

import pytest

from support import command_suite, need

SETTINGS = """
    #include <stdio.h>
    #include <stdlib.h>
    enum size { SMALL };
    int main(void) {
        int tile = getenv("TILE") ? atoi(getenv("TILE")) : 8;
    #if defined FAST && defined WIDE
        tile *= 2;
    #endif
        printf("%d %zu\\n", tile, sizeof(enum size));
    }
"""
NOISE = "-g -DOTHER -D MORE=1 -Wall"
# profile: its settings, the cause, how the evidence begins, and the line
DIFFERENCES = {
    "variable": (
        {"flags": NOISE, "env": {"TILE": "4", "IDLE": "1"}},
        "environment",
        "without the variable TILE, as in",
        5,
    ),
    "define": ({"cflags": f"{NOISE} -DFAST -DWIDE"}, "build-flag", "without -DFAST, as in", 7),
    "flag": ({"flags": f"-fshort-enums {NOISE}"}, "build-flag", "without -fshort-enums, as", 9),
}


@pytest.fixture(scope="module")
def bisected(shared_project, explain_together):
    shared_project.write({"main.c": SETTINGS})
    profiles = {"debug": None} | {name: settings for name, (settings, *_) in DIFFERENCES.items()}
    cells = {name: {"host/debug", f"host/{name}"} for name in DIFFERENCES}
    return explain_together(["host"], profiles, dict.fromkeys(DIFFERENCES, command_suite()), cells)[1]


@pytest.mark.xdist_group("settings")
@pytest.mark.parametrize("profile", DIFFERENCES)
def test_the_smallest_set_of_settings(bisected, profile):
    found = bisected[profile]
    _, cause, words, line = DIFFERENCES[profile]
    assert (found["cause"], found["confidence"], found["source"]) == (cause, "confirmed", f"main.c:{line}"), found
    assert found["evidence"].startswith(words)


def test_a_passed_variable_is_bisected_and_never_stored(project, explain):
    project.env |= {"TILE": "4-" + "kept-private", "XRUN_CACHE": str(project.folder.parent / "cache")}
    profiles = {"debug": {"pass_env": ["TILE"]}, "other": {"env": {"TILE": "8"}}}
    project.write({"main.c": SETTINGS}).matrix("host", profiles, tool=command_suite())
    (found,) = explain()
    assert found["cause"] == "environment" and found["evidence"].startswith("with TILE as it is there")
    files = [path for path in project.folder.parent.rglob("*") if path.is_file()]
    assert any("experiments-" in str(path) for path in files)
    assert not [path for path in files if b"kept-private" in path.read_bytes()]


@pytest.mark.slow
def test_an_overrides_flag_counts_too(project, explain):
    suite = command_suite(flags="-DWIDE", overrides=[{"target": "aarch64", "flags": "-DFAST -g"}])
    project.write({"main.c": SETTINGS}).matrix(["x86_64", "aarch64"], tool=suite)
    (found,) = explain()
    assert found["cause"] == "build-flag" and found["evidence"].startswith("without -DFAST, as in"), found


def test_an_optimisation_level_is_narrowed_to_the_pass(project, explain):
    main = """
        #include <stdio.h>
        __attribute__((noipa)) static void *caller(void) { return __builtin_return_address(0); }
        __attribute__((noipa)) static void *through(void) { return caller(); }
        int main(void) {
            void *first = through(), *second = through();
            printf("%d\\n", first == second);
        }
    """
    project.write({"main.c": main}).matrix("host", ["debug", "release"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"]) == ("build-flag", "confirmed"), found
    assert "-fno-optimize-sibling-calls is enough" in found["evidence"]


def test_the_compiler(project, explain):
    need("clang")
    main = '#include <stdio.h>\nint main(void) { printf("%d\\n", __GNUC__ > 4); }'
    targets = {"x86_64": None, "other": {"arch": "aarch64", "compiler": "clang"}}
    project.write({"main.c": main}).matrix(targets, tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"]) == ("compiler", "confirmed"), found


@pytest.mark.slow
def test_a_twin_keeps_the_targets_own_flags(project, explain):
    main = """
        #include <stdio.h>
        int main(void) {
            union { int whole; char parts[4]; } number = {1};
            printf("%d\\n", PART(number));
        }
    """
    flags = {"cflags": ["-DPART(x)=x.parts[0]"]}
    project.write({"main.c": main}).matrix({"x86_64": flags, "s390x": flags}, tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"]) == ("byte-order", "confirmed"), found


def test_a_second_cause(project, explain):
    main = """
        #include <stdio.h>
        static int next(void) { static int count; return ++count; }
        static int minus(int a, int b) { return a - b; }
        int main(void) {
            volatile char byte = 200;
            int sign = byte;
            int step = minus(next(), next());
            printf("%d %d\\n", sign, step);
        }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], tool=command_suite())
    (found,) = explain()
    causes = {(each["cause"], each["confidence"], each["source"]) for each in (found, *found["also"])}
    assert causes == {("char-signedness", "confirmed", "main.c:6"), ("argument-order", "confirmed", "main.c:7")}


@pytest.mark.slow
def test_two_causes_in_a_test_that_only_passes_or_fails(project, explain):
    main = """
        int main(void) {
            volatile char byte = 200;
            volatile double a = 0.1, b = 0.7;
            int sign = byte;
            double cross = a * b - b * a;
            return sign > 0 || cross != 0;
        }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], "release", tool=command_suite(compare="status"))
    (found,) = explain()
    assert {each["cause"] for each in (found, *found["also"])} == {"char-signedness", "fma-contraction"}, found


def test_a_word_size_that_only_changes_a_hash_order_is_not_the_cause(project, explain):
    main = """
        #include <cstdio>
        #include <string>
        #include <unordered_map>
        int main() {
            std::unordered_map<std::string, int> table;
            for (int i = 0; i < 40; i++) table["key " + std::to_string(i)] = i;
            for (const auto &entry : table)
                std::printf("%d\\n", entry.second);
        }
    """
    suite = {"build": "$CXX $CXXFLAGS main.cpp -o program", "run": "./program"}
    project.write({"main.cpp": main}).matrix(["x86_64", "armv7"], tool=suite)
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("hash-order", "confirmed", "main.cpp:8")


def test_a_structs_layout(project, explain):
    main = """
        #include <stddef.h>
        #include <stdio.h>
        struct record { int id; double ratio; };
        int main(void) { printf("%d\\n", (int)offsetof(struct record, ratio)); }
    """
    project.write({"main.c": main}).matrix(["x86_64", "i686"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("struct-layout", "confirmed", "main.c:4")


def test_a_rounding_mode_that_the_optimiser_ignores(project, explain):
    main = """
        #include <fenv.h>
        #include <stdio.h>
        int main(void) {
            fesetround(FE_UPWARD);
            double three = 3;
            double third = 1 / three;
            printf("%a\\n", third);
        }
    """
    project.write({"main.c": main}).matrix("host", ["debug", "release"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("rounding-mode", "confirmed", "main.c:6")
