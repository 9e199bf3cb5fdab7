"""A crash in one of the project's shared libraries has a backtrace, and `xrun repro` builds no more than it needs."""

import pytest

from repro.test_repro import ask, gdb_session, leave
from support import need

SOURCES = {
    "lib/pick.c": """
        #include <assert.h>
        static int check_type(int bits) { assert(bits == 32); return 1; }
        int pick_kernel(int bits) { return check_type(bits); }
    """,
    "t.c": "int pick_kernel(int);\nint main(void) { return !pick_kernel(8); }",
    "loads.c": """
        #include <dlfcn.h>
        #include <unistd.h>
        int main(void) {
            if (chdir("lib")) return 2;
            return ((int (*)(int))dlsym(dlopen("./libpick.so", RTLD_NOW), "pick_kernel"))(8);
        }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        enable_testing()
        add_library(pick SHARED lib/pick.c)
        set_target_properties(pick PROPERTIES VERSION 3.6 SOVERSION 3)
        add_executable(t t.c)
        target_link_libraries(t pick)
        add_test(NAME t COMMAND t)
    """,
    "meson.build": """
        project('p', 'c')
        test('t', executable('t', 't.c', link_with: shared_library('pick', 'lib/pick.c')))
    """,
    "configure.ac": """
        AC_INIT([p], [1])
        AM_INIT_AUTOMAKE([foreign subdir-objects])
        AC_PROG_CC
        LT_INIT([disable-static])
        AC_CONFIG_FILES([Makefile])
        AC_OUTPUT
    """,
    "Makefile.am": """
        lib_LTLIBRARIES = libpick.la
        libpick_la_SOURCES = lib/pick.c
        check_PROGRAMS = t
        t_LDADD = libpick.la
        TESTS = t
    """,
}
LOADS = "$CC $CFLAGS -shared -fPIC lib/pick.c -o lib/libpick.so && $CC $CFLAGS loads.c -o t -ldl"
SUITES = {
    "cmake": {"cmake": "."},
    "dlopen": {"build": LOADS, "run": {"t": "./t"}, "compare": "status"},
    "meson": {"meson": "."},
    "autotools": {"autotools": "."},
}
FRAMES = "#0 check_type at lib/pick.c:2\n    #1 pick_kernel at lib/pick.c:3\n    #2 main at "


@pytest.fixture
def sources(project):
    need("aarch64-linux-gnu-g++", "qemu-aarch64-static", "gdb-multiarch", "cmake", "ninja")
    return project.write(SOURCES)


def test_a_run_has_the_backtrace_and_repro_builds_no_reference(sources):
    assert FRAMES in sources.matrix(["x86_64", "aarch64"], p=SUITES["cmake"]).run("-t", "aarch64").stdout
    again = sources.xrun("repro", "aarch64/debug", "t", "-v")
    assert again.code == 1 and FRAMES in again.stdout and "x86_64/debug" not in again.stderr, again
    child = gdb_session(sources, "aarch64/debug", "t")
    assert "$1 = 8" in ask(child, "print bits")
    assert leave(child) == 1


@pytest.mark.parametrize("target", [pytest.param("x86_64", marks=pytest.mark.slow), "aarch64"])
@pytest.mark.parametrize("kind", ["dlopen", *(pytest.param(k, marks=pytest.mark.slow) for k in ("meson", "autotools"))])
def test_the_backtrace_in_other_kinds_of_suite(sources, kind, target):
    assert sources.matrix([target], p=SUITES[kind]).run().code == 1
    again = sources.xrun("repro", f"{target}/debug", "t")
    assert FRAMES in again.stdout, again


def test_repro_builds_the_reference_for_a_failure_that_a_script_hides(sources):
    sources.write({"t.c": "int main(void) { return (char)200 > 0; }"})
    suite = {"build": "$CC t.c -o t", "run": {"t": "./t || echo bad"}, "compare": "status"}
    assert sources.matrix(["x86_64", "aarch64"], p=suite).run().code == 1
    again = sources.xrun("repro", "aarch64/debug", "t")
    assert again.code == 1 and "which the script hid" in again.stdout, again
