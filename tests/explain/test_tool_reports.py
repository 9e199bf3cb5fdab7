"""Each kind of report from a sanitizer, a run-time library or the compiler leads to a cause and a line."""

import pytest

from support import command_suite, need

SILENT = "./program 2>/dev/null"

RACE = """
    #include <pthread.h>
    #include <unistd.h>
    static int total;
    static void *add(void *unused) {
        usleep(200000); /* ThreadSanitizer can miss two accesses at the very same moment */
        return total ? unused : 0;
    }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, add, 0);
        total = 1;
        pthread_join(thread, 0);
    }
"""
LOCKS = """
    #include <pthread.h>
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
    static void take(pthread_mutex_t *outer, pthread_mutex_t *inner) {
        pthread_mutex_lock(outer);
        pthread_mutex_lock(inner);
        pthread_mutex_unlock(inner);
        pthread_mutex_unlock(outer);
    }
    int main(void) {
        take(&first, &second);
        take(&second, &first);
    }
"""
FREED = """
    #include <stdlib.h>
    int main(void) {
        volatile int *numbers = malloc(64);
        free((void *)numbers);
        return numbers[9] & 0;
    }
"""
LEAK = """
    #include <stdlib.h>
    int main(void) {
        for (int i = 0; i < 9; i++) { void *volatile block = malloc(64); }
    }
"""
INDEX = """
    #include <vector>
    int main(int count, char **) {
        std::vector<int> numbers(3);
        numbers.reserve(9);
        return numbers[count + 2] & 0;
    }
"""
FORTIFIED = """
    #include <stdio.h>
    int main(int count, char **words) {
        char text[16];
        snprintf(text + count * 8, sizeof text, "%d", count);
        return text[8] != '1';
    }
"""
SCOPE = """
    static int first_of(const int *numbers) { return numbers[0]; }
    int main(int count, char **words) {
        int *volatile kept;
        { int numbers[4] = {count}; kept = numbers; }
        return first_of(kept) == 77;
    }
"""
SHIFT = """
    int main(int count, char **words) {
        volatile int bit = 1 << (31 + count);
    }
"""


def suite_for(text, **keys):
    if "<vector>" in text or "struct" in text:
        return {"build": "$CXX $CXXFLAGS -xc++ main.c -o program $LDFLAGS", "run": "./program", **keys}
    return command_suite(**keys)


# program: the profile that reports its fault, its text, the cause and the line
CHECKED = {
    "race": ("tsan", RACE, "data-race", 6),
    "locks": ("tsan", LOCKS, "deadlock", 5),
    "freed": ("asan", FREED, "use-after-free", 5),
    "index": ("hardened", INDEX, "out-of-bounds", 5),
    "leak": ("asan", LEAK, "memory-leak", 3),
    "fortified": ("hardened", FORTIFIED, "out-of-bounds", 4),
    "shift": ("ubsan", SHIFT, "oversized-shift", 2),
    "scope": ("asan", SCOPE, "use-after-free", 5),
}
COMMANDS = {"silent": SILENT, "printing": "./program"}


@pytest.fixture(scope="module")
def checked(shared_project, explain_together):
    suites, cells = {}, {}
    for program, (profile, text, *_) in CHECKED.items():
        shared_project.write({f"{program}/main.c": text})
        for manner, command in COMMANDS.items():
            suites[f"{program}-{manner}"] = suite_for(text, run=command) | {"source": program}
            cells[f"{program}-{manner}"] = {"host/debug", f"host/{profile}"}
    return explain_together(["host"], ["debug", "asan", "tsan", "ubsan", "hardened"], suites, cells)[1]


@pytest.mark.xdist_group("checking profiles")
@pytest.mark.parametrize("program", CHECKED)
@pytest.mark.parametrize("manner", COMMANDS)
def test_the_report_of_a_checking_profile(checked, program, manner):
    found = checked[f"{program}-{manner}"]
    *_, cause, line = CHECKED[program]
    assert (found["cause"], found["confidence"], found["source"]) == (cause, "confirmed", f"main.c:{line}"), found


DIVISION = """
    #include <stdio.h>
    int main(int count, char **words) {
        int mean = 60 / (count - 1);
        printf("%d\\n", mean);
    }
"""
NO_RETURN = """
    #include <cstdio>
    struct Log { __attribute__((noinline)) int add(int n) {
        std::printf("%d\\n", n);
    } };
    int main() { Log().add(3); }
"""


@pytest.mark.parametrize(
    ("text", "targets", "profiles", "cause", "line"),
    [
        (DIVISION, ["x86_64"], ["debug"], "divide-by-zero", 3),
        (NO_RETURN, ["x86_64"], ["debug", "release"], "missing-return", 2),
    ],
    ids=["division", "no return"],
)
def test_a_sanitizer_is_brought_in(project, explain, text, targets, profiles, cause, line):
    project.write({"main.c": text}).matrix(targets, profiles, tool=suite_for(text, run=SILENT, timeout=5))
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == (cause, "confirmed", f"main.c:{line}"), found


@pytest.mark.slow
def test_a_conversion_that_nothing_uses_is_not_the_cause(project, explain):
    main = """
        #include <limits.h>
        #include <stdio.h>
        int main(void) {
            volatile double big = 1e30;
            volatile int unused = (int)big;
        #ifdef __x86_64__
            int best = INT_MIN;
        #else
            int best = INT_MAX;
        #endif
            printf("%d\\n", best);
        }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("target-specific-code", "main.c:9"), found


def test_constructors_that_run_in_the_wrong_order(project, explain):
    main = """
        #include <cstdio>
        extern double scale;
        double twice = 2 * scale;
        int main() { std::printf("%g\\n", twice); }
    """
    project.write({"scale.cpp": '#include <cstdlib>\ndouble scale = std::atof("2.5");', "main.cpp": main})
    build = "$CXX $CXXFLAGS ${FILES:-scale.cpp main.cpp} -o program"
    profiles = {"debug": None, "other": {"env": {"FILES": "main.cpp scale.cpp"}}}
    project.matrix("host", profiles, tool={"build": build, "run": "./program"})
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("static-init-order", "main.cpp:3"), found


MISMATCH = {
    "half.c": "double half(long value) { return value / 2.0; }",
    "main.c": '#include <stdio.h>\nfloat half(long);\nint main(void) { printf("%g\\n", half(5)); }',
}


def test_declarations_that_disagree_between_files(project, explain):
    project.write(MISMATCH).matrix(["x86_64", "s390x"], tool=command_suite("main.c half.c"))
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("undefined-behaviour", "main.c:2"), found
    assert "lto-type-mismatch" in found["evidence"]


@pytest.mark.slow
def test_two_classes_of_one_name(project, explain):
    first = "struct Handle { int size = 16; int bytes() const { return size * 4; } };\n"
    first += "int one() { return Handle().bytes(); }"
    second = "#include <cstdio>\nstruct Handle { long pages = 3; int bytes() const { return pages * 4096; } };\n"
    second += 'int one();\nint main() { std::printf("%d %d\\n", one(), Handle().bytes()); }'
    suite = {"build": "$CXX $CXXFLAGS a.cpp b.cpp -o program", "run": "./program"}
    project.write({"a.cpp": first, "b.cpp": second}).matrix("host", ["release", "debug"], tool=suite)
    (found,) = explain()
    assert found["cause"] == "undefined-behaviour" and "-Wodr" in found["evidence"], found


@pytest.mark.slow
def test_a_format_that_does_not_fit_its_argument(project, explain):
    main = '#include <stdint.h>\n#include <stdio.h>\nint main(void) { printf("%lu %d\\n", (uint64_t)17, 5); }'
    project.write({"main.c": main}).matrix(["x86_64", "armv7"], tool=command_suite())
    (found,) = explain()
    assert found["source"] == "main.c:3" and "-Wformat" in found["evidence"], found


def test_a_warning_at_link_time_that_stops_the_build(project, explain):
    profiles = {"debug": None, "checked": {"flags": "-O2 -flto -Werror=lto-type-mismatch"}}
    project.write(MISMATCH).matrix("host", profiles, tool=command_suite("main.c half.c"))
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("undefined-behaviour", "main.c:2"), found


def test_a_profile_says_where_it_cannot_run(project):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc")
    project.write({"main.c": '#include <stdio.h>\nint main(void) { puts("7"); }'})
    run = project.matrix(["x86_64", "aarch64", "s390x"], ["asan", "tsan", "hardened"], tool=command_suite()).run()
    assert run.code == 3 and run.red_cells() == {"aarch64/tsan", "s390x/asan", "s390x/tsan"}, run
    message = run.case("s390x/asan", "run")["message"]
    assert "only for aarch64, armv7, i686" in message and "{target: s390x, profile: asan}" in message


def test_a_sanitizers_profile_keeps_its_flags_beside_other_keys(project):
    profiles = {"debug": None, "asan": {"flags": "-DMORE", "env": {"ASAN_OPTIONS": "detect_leaks=0"}}}
    run = project.write({"main.c": FREED}).matrix("host", profiles, tool=command_suite()).run()
    assert run.red_cells() == {"host/asan"}


def test_flags_are_added_to_those_of_a_checking_profile(project):
    project.write({"main.c": '#include <stdio.h>\nint main(void) { puts("7"); }'})
    run = project.matrix("host", {"hardened": {"flags": "-O1"}}, tool=command_suite()).run()
    assert run.cell("host/hardened")["flags"][-2:] == ["-flto", "-O1"]
