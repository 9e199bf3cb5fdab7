"""`xrun init` asks a project's own build system, and changes the suite until that lists the tests."""

import subprocess

import pytest
import yaml

from support import need

CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
TEST = "enable_testing()\nadd_executable(t t.c)\nadd_test(NAME t COMMAND t)\n"
MAIN = "int main(void) { return 0; }"
MAKE = "make -j$XRUN_JOBS CC=$CC CXX=$CXX"
CONFIGURE = "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n{}\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
PROJECTS = {
    "an undeclared switch leads to another, among options that only sound like them": (
        {
            "CMakeLists.txt": f'\ufeff{CMAKE}option(P_EXHAUSTIVE_TESTS "" OFF)\r\nif(P_TESTING)\r\n'
            "include(own.cmake)\r\nendif()\r\n",
            "own.cmake": f"if(P_TESTING_CI)\n{TEST}endif()",
        },
        {"cmake": ".", "options": ["-DP_TESTING=ON", "-DP_TESTING_CI=ON"]},
    ),
    "a required setting, a library that only the host has, and a benchmark": (
        {
            "CMakeLists.txt": f"""{CMAKE}
            if(NOT DEFINED PRECISION)
              message(FATAL_ERROR "Set PRECISION to single or double")
            endif()
            find_package(ZLIB REQUIRED)
            {TEST}
            add_test(NAME speed COMMAND t)
            set_tests_properties(speed PROPERTIES LABELS benchmark)
            """
        },
        {"cmake": ".", "options": ["-DPRECISION=single"], "packages": ["zlib1g-dev"], "tests": "^(?!(speed)$)"},
    ),
    "the tests need a header, and a generator that a cross build leaves out": (
        {
            "CMakeLists.txt": f"""{CMAKE}{TEST}
            if(NOT CMAKE_CROSSCOMPILING)
              add_executable(gen gen.c)
            endif()
            add_custom_command(OUTPUT made COMMAND ./gen > made DEPENDS gen)
            target_sources(t PRIVATE made)
            """,
            "gen.c": MAIN,
            "t.c": f"#include <uthash.h>\n{MAIN}",
        },
        {"cmake": ".", "options": ["-DCMAKE_CROSSCOMPILING=OFF"], "packages": ["uthash-dev"]},
    ),
    "Meson has the tests, and CMake has none": (
        {
            "CMakeLists.txt": CMAKE,
            "meson_options.txt": "option('docs', type: 'boolean', value: false)\n"
            "option('tests', type: 'feature', value: 'disabled')",
            "meson.build": "project('p', 'c')\nif get_option('tests').enabled()\n"
            "test('t', executable('t', 't.c'))\nendif",
        },
        {"meson": ".", "options": ["-Dtests=enabled"]},
    ),
    "a Makefile with a template for its settings, whose `check` has parts": (
        {
            "Makefile": "-include config.mk\nall: t\nt: t.c\n\t$(LINKER) -DON_$(ARCH) t.c -o t\nP = a b\n"
            "check: CFLAGS += -g\ncheck: $(P:%=check-%)\ncheck-a check-b: t\n\t./t\n",
            "config.mk.dist": "ARCH = x86_64\nLINKER = gcc\n",
        },
        {
            "configure": "cp config.mk.dist config.mk",
            "build": f"{MAKE} ARCH=$XRUN_ARCH LINKER=$CC t",
            "incremental": True,
            "run": {name: f"make {name} CC=$CC CXX=$CXX ARCH=$XRUN_ARCH LINKER=$CC" for name in ("check-a", "check-b")},
            "compare": "status",
        },
    ),
}
DOWNLOAD = "include(FetchContent)\nFetchContent_Declare({0} GIT_REPOSITORY https://example.invalid/a/{0}.git)\n"
DOWNLOAD += "FetchContent_MakeAvailable({0})\n"
FURTHER_PROJECTS = {
    "an option that turns the tests off": (
        {"CMakeLists.txt": f'{CMAKE}option(P_DISABLE_TESTS "" ON)\nif(NOT P_DISABLE_TESTS)\n{TEST}endif()'},
        {"cmake": ".", "options": ["-DP_DISABLE_TESTS=OFF"]},
    ),
    "a download whose source Debian has, and whose own tests stay off": (
        {"CMakeLists.txt": CMAKE + DOWNLOAD.format("googletest") + TEST},
        {
            "cmake": ".",
            "packages": ["googletest"],
            "options": ["-DFETCHCONTENT_SOURCE_DIR_GOOGLETEST=$XRUN_PACKAGES/usr/src/googletest"],
        },
    ),
    "a download that only the benchmarks need": (
        {"CMakeLists.txt": f'{CMAKE}{TEST}option(P_BENCH "" ON)\nif(P_BENCH)\n{DOWNLOAD.format("absent")}endif()'},
        {"cmake": ".", "options": ["-DP_BENCH=OFF"]},
    ),
    "a tool that the project asks for in its own words": (
        {"CMakeLists.txt": f'{CMAKE}find_program(F cproto)\nif(NOT F)\nmessage(FATAL_ERROR "No!")\nendif()\n{TEST}'},
        {"cmake": ".", "build_packages": ["cproto"]},
    ),
    "tests that are left out in silence without a library": (
        {"CMakeLists.txt": f"{CMAKE}find_package(cmocka QUIET)\nif(cmocka_FOUND)\n{TEST}endif()"},
        {"cmake": ".", "packages": ["libcmocka-dev"]},
    ),
    "the project is in a subfolder": (
        {"build/cmake/CMakeLists.txt": CMAKE + TEST.replace("t.c", "../../t.c")},
        {"cmake": "build/cmake"},
    ),
    "Autotools has the tests behind a switch, and CMake never enables its own": (
        {
            "CMakeLists.txt": f"{CMAKE}add_test(NAME t COMMAND t)",
            "configure.ac": CONFIGURE.format(
                "AC_ARG_ENABLE([tests], AS_HELP_STRING([--enable-tests], [build the tests]))\n"
                'AM_CONDITIONAL([T], [test "$enable_tests" = yes])\n'
                "AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is needed])])"
            ),
            "Makefile.am": "if T\ncheck_PROGRAMS = t\nTESTS = t\nendif\n",
        },
        {"autotools": ".", "options": ["--enable-tests"], "packages": ["uthash-dev"]},
    ),
    "no rule is named as a test, and one starts the program that it makes": (
        {"Makefile": "all: smoke bench\nsmoke bench: t.c\n\t$(CC) t.c -o $@\n\t./$@\n"},
        {"build": ":", "incremental": True, "run": {"smoke": "make smoke CC=$CC CXX=$CXX"}, "compare": "status"},
    ),
    "the tests have a Makefile of their own": (
        {"Makefile": "lib.o: t.c\n\t$(CC) -c t.c -o $@\n", "tests/Makefile": "sums: ../lib.o\n\t$(CC) $< -o $@\n"},
        {
            "build": f"{MAKE} && make -j$XRUN_JOBS -C tests CC=$CC CXX=$CXX sums",
            "incremental": True,
            "run": {"sums": "cd tests && ./sums"},
        },
    ),
    "a checkout lacks a file that only Automake's maintainer mode makes": (
        {
            "configure.ac": CONFIGURE.format("AM_MAINTAINER_MODE"),
            "Makefile.am": "check_PROGRAMS = t\nTESTS = t\nBUILT_SOURCES = made.h\n"
            "if MAINTAINER_MODE\nmade.h:\n\ttouch $@\nendif\n",
        },
        {"autotools": ".", "options": ["--enable-maintainer-mode"]},
    ),
    "a pattern rule makes the test programs": (
        {"Makefile": "all: t.test\n%.test: %.c\n\t$(CC) $< -o $@\n"},
        {"build": f"{MAKE} all", "incremental": True, "run": {"t.test": "./t.test"}},
    ),
    "a rule `test` that only makes a program": (
        {"Makefile": "test: t.c\n\t$(CC) t.c -o test\n"},
        {"build": f"{MAKE} test", "incremental": True, "run": {"test": "./test"}},
    ),
}


def suite_of(project):
    need("make", "aarch64-linux-gnu-g++", "qemu-aarch64-static")
    before = set(project.folder.rglob("*"))
    done = project.xrun("init")
    assert done.code == 0 and "runs the project's build files" in done.stderr, done
    assert "Found " in done.stdout and "a trial" not in done.stdout, done
    assert set(project.folder.rglob("*")) - before == {project.folder / "matrix.yaml"}
    suite = yaml.safe_load((project.folder / "matrix.yaml").read_text())["suites"]["project"]
    assert suite.pop("timeout") == 600
    return suite


@pytest.mark.parametrize(
    "name", [*PROJECTS, *(pytest.param(name, marks=pytest.mark.slow) for name in FURTHER_PROJECTS)]
)
def test_the_suite(project, name):
    files, suite = (PROJECTS | FURTHER_PROJECTS)[name]
    assert suite_of(project.write({"t.c": MAIN} | files)) == suite


def test_data_above_the_project(project):
    reader = '#include <stdio.h>\nint main(void) { return !fopen("../data/answer.txt", "r"); }'
    project.write({"data/answer.txt": "42", "lib/t.c": reader, "lib/Makefile": "check: t\n\t./t\n"})
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True, timeout=30)
    project.folder /= "lib"
    assert suite_of(project)["source"] == ".."
    assert project.run("-t", "x86_64", "-p", "debug").code == 0
