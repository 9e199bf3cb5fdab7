"""The first divergence: on long runs, past harmless differences, with threads, and in each language."""

import pytest

from support import command_suite, need

SWAPPED = """
    #include <stdint.h>
    #include <stdio.h>
    #include <string.h>
    #include <time.h>
    static void copy(void *to, const void *from, size_t size) {
        for (size_t i = 0; i < size; i++) ((unsigned char *)to)[i] = ((const unsigned char *)from)[i];
    }
    static uint16_t narrow(float x) {
        uint16_t halves[2];
        copy(halves, &x, sizeof x);
        uint16_t top = halves[1];
        return top;
    }
    int main(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        long noise = now.tv_nsec;
        uintptr_t address = (uintptr_t)&now;
        volatile int sign = (char)-1;
        printf("%u %u\\n", narrow(1.0f), narrow(2.0f));
    }
"""


def test_it_passes_over_clocks_addresses_and_copied_bytes(project, explain):
    project.write({"main.c": SWAPPED}).matrix(["x86_64", "s390x"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["source"], found["function"]) == ("byte-order", "main.c:11", "narrow")
    parting = found["divergence"]
    assert [parting[key] for key in ("source", "function", "got", "reference")] == [
        "main.c:11",
        "narrow",
        "0x0000",
        "0x3f80",
    ]
    sentence = "main.c:11, in narrow: `top` is 0x0000 here, and 0x3f80 on x86_64/debug"
    assert parting["matters"] and sentence in (project.out / "summary.md").read_text().replace("\\", "")


def test_a_one_line_fma_takes_five_builds_and_a_second_call_two(project, explain, tmp_path):
    main = """
        #include <stdio.h>
        int main(void) {
            volatile double a = 0.1, b = 0.7;
            double harmless = a * b + 1e-3;
            double cross = a * b - b * a;
            printf("%.3f %g\\n", harmless, cross);
        }
    """
    builds = tmp_path / "builds"
    suite = command_suite() | {"build": f"echo >> {builds} && $CC $CFLAGS main.c -o program"}
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], "release", tool=suite)
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("fma-contraction", "confirmed", "main.c:5")
    in_the_run = 2
    assert builds.stat().st_size - in_the_run <= 5
    builds.write_text("")
    assert "main.c:5" in project.xrun("explain").stdout
    assert builds.stat().st_size <= 2, "only the two cells themselves are built again"


@pytest.mark.slow
def test_both_branches_of_an_if_are_named(project, explain):
    main = """
        #include <stdio.h>
        static int blocks(int size) {
        #ifdef __aarch64__
            return size / 8;
        #elif defined __x86_64__
            return (size + 7) / 8;
        #endif
        }
        int main(void) { printf("%d\\n", blocks(60)); }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], "release", tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("target-specific-code", "suspected", "main.c:4")
    assert "(line 3), and the other cell takes `#elif defined __x86_64__` (line 5)" in found["evidence"]


@pytest.mark.parametrize("rounds", [6_000_000, pytest.param(60_000_000, marks=pytest.mark.slow)])
def test_a_late_difference_in_a_long_run(project, explain, rounds):
    main = f"""
        #include <stdio.h>
        int main(void) {{
            unsigned sum = 0;
            for (int i = 0; i < {rounds}; i++) {{
                char byte = i == {rounds} - 77 ? 200 : i & 63;
                sum = sum * 31 + byte;
            }}
            printf("%u\\n", sum);
        }}
    """
    profiles = {"debug": None, "unsigned": {"flags": "-funsigned-char"}}
    project.write({"main.c": main}).matrix("x86_64", profiles, tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("char-signedness", "main.c:6")


@pytest.mark.slow
def test_the_code_after_a_crash_is_not_the_passing_cells_own(project, explain):
    main = """
        #include <stdio.h>
        static void report(void) { puts("done"); }
        int main(void) {
            static _Alignas(64) unsigned char packet[64];
            __atomic_fetch_add((unsigned *)(packet + 15), 1, __ATOMIC_RELAXED);
            report();
        }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], tool=command_suite())
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("misaligned-access", "main.c:5")


@pytest.mark.slow
def test_a_hang(project, explain):
    main = """
        #include <stdio.h>
        int main(void) {
            volatile char left = 3;
            while (left >= 0)
                left--;
            puts("done");
        }
    """
    project.write({"main.c": main}).matrix(["x86_64", "aarch64"], tool=command_suite(timeout=2))
    (found,) = explain()
    assert found["cause"] == "char-signedness" and found["source"] == "main.c:4"


@pytest.mark.slow
def test_threads_that_share_a_line(project, explain):
    main = """
        #include <cstdio>
        #include <thread>
        #include <vector>
        static long parts[4];
        static void add(int part) {
            for (int i = 0; i < 5000; i++) {
                char weight = part * 50 + i % 7;
                parts[part] += weight;
            }
        }
        int main() {
            std::vector<std::thread> threads;
            for (int part = 0; part < 4; part++) threads.emplace_back(add, part);
            for (auto &each : threads) each.join();
            std::printf("%ld\\n", parts[0] + parts[1] + parts[2] + parts[3]);
        }
    """
    suite = {"build": "$CXX $CXXFLAGS -pthread main.cpp -o program", "run": "./program"}
    project.write({"main.cpp": main}).matrix(["x86_64", "aarch64"], tool=suite)
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("char-signedness", "confirmed", "main.cpp:8")


@pytest.mark.slow
def test_fortran(project, explain):
    need("gfortran", "s390x-linux-gnu-gfortran")
    main = """
        module halves
        contains
          integer function top(x)
            real, intent(in) :: x
            integer(2) :: parts(2)
            parts = transfer(x, parts)
            top = parts(2)
          end function
        end module
        program main
          use halves
          complex :: z
          z = cmplx(1.0, 2.0) * 3
          print *, top(real(z))
        end program
    """
    suite = {"build": "$FC $FFLAGS main.f90 -o program", "run": "./program"}
    project.write({"main.f90": main}).matrix(["x86_64", "s390x"], tool=suite)
    (found,) = explain()
    assert (found["cause"], found["source"], found["function"]) == ("byte-order", "main.f90:7", "top")


def test_a_fortran_variable_that_is_never_set(project, explain):
    need("gfortran")
    work = """
        subroutine warm(n)
          integer :: n, i, scratch(64)
          scratch = [(n + i, i = 1, 64)]
          n = sum(scratch)
        end subroutine
        integer function total(n)
          integer :: n, i, k
          do i = 1, n
            k = k + i
          end do
          total = k
        end function
    """
    main = "integer :: n, t, total\nn = 3\ncall warm(n)\nt = total(10)\nprint *, t\nend"
    suite = {"build": "$FC $FFLAGS work.f90 main.f90 -o program", "run": "./program"}
    project.write({"work.f90": work, "main.f90": main}).matrix("host", ["debug", "release"], tool=suite)
    (found,) = explain()
    assert (found["cause"], found["source"]) == ("uninitialised", "work.f90:9"), found


def test_a_finding_that_vanishes_when_traced_is_narrowed_to_its_function(project, explain):
    """The traced build has a further variable, so this program can hide from it."""
    part = """
        #include <stdlib.h>
        int first(void) { return 1; }
        __attribute__((noipa)) float magnitude(float *value, unsigned *bits) {
            if (getenv("XRUN_TRACE")) return 2.5f;
            *value = -2.5f;
            *bits &= 0x7fffffffu;
            return *value;
        }
    """
    main = """
        #include <stdio.h>
        float magnitude(float *, unsigned *);
        int main(void) { float value; printf("%g\\n", magnitude(&value, (unsigned *)&value)); }
    """
    project.write({"main.c": main, "part.c": part})
    suite = {"build": "$CC $CFLAGS -c main.c && $CC $CFLAGS -c part.c && $CC main.o part.o", "run": "./a.out"}
    project.matrix("x86_64", ["debug", "release"], tool=suite)
    (found,) = explain()
    assert (found["cause"], found["source"], found["function"]) == ("strict-aliasing", "part.c:3", "magnitude")
    assert "vanishes when the program is traced" in found["evidence"] and found["divergence"] is None


@pytest.mark.slow
@pytest.mark.xdist_group("packages")
def test_a_test_framework_from_a_package_does_not_rule_out_the_twins(project, explain):
    test = """
        #include <cstdint>
        #include <cstring>
        #include <gtest/gtest.h>
        TEST(Halves, Top) {
            uint16_t halves[2];
            const float one = 1;
            std::memcpy(halves, &one, 4);
            const int top = halves[1];
            EXPECT_EQ(top, 0x3f80);
        }
    """
    text = "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nenable_testing()\nfind_package(GTest REQUIRED)\n"
    text += "add_executable(t t.cpp)\ntarget_link_libraries(t GTest::gtest_main)\nadd_test(NAME t COMMAND t)"
    project.write({"t.cpp": test, "CMakeLists.txt": text})
    project.matrix(["x86_64", "s390x"], mine={"cmake": ".", "packages": ["libgtest-dev"]})
    (found,) = explain()
    assert (found["cause"], found["confidence"], found["source"]) == ("byte-order", "confirmed", "t.cpp:8")
