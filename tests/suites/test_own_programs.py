"""A cross build can run the programs that it has just made, and a project inside a test gets the cell's compiler."""

import sys

import pytest

from support import need

GENERATOR = r"""
    #include <stdio.h>
    int main(int count, char **words) {
        unsigned one = 1;
        printf("#define LOW_BYTE %d\n#define WORD \"%s\"\n", *(unsigned char *)&one, words[count - 1]);
    }
"""
TEST = """
    #include <string.h>
    #include "made.h"
    int main(void) { unsigned one = 1; return LOW_BYTE != *(unsigned char *)&one || strcmp(WORD, "a b"); }
"""
SOURCES = {"gen.c": GENERATOR, "t.c": TEST}
CMAKE = "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n"
PROJECTS = {
    "cmake": (
        {"cmake": "."},
        {
            "CMakeLists.txt": CMAKE
            + """
            add_executable(gen gen.c)
            add_custom_command(OUTPUT made.h COMMAND ${CMAKE_COMMAND} -E env $<TARGET_FILE:gen> "a b" > made.h
                               DEPENDS gen VERBATIM)
            add_executable(t t.c made.h)
            target_include_directories(t PRIVATE ${CMAKE_BINARY_DIR})
            add_test(NAME t COMMAND t)
            """
        },
    ),
    "meson": (
        {"meson": "."},
        {
            "meson.build": """
                project('p', 'c')
                gen = executable('gen', 'gen.c')
                made = custom_target('made', output: 'made.h', depends: gen, capture: true,
                                     command: ['sh', '-c', './gen "a b"'])
                test('t', executable('t', 't.c', made))
            """
        },
    ),
    "autotools": (
        {"autotools": "."},
        {
            "configure.ac": """
                AC_INIT([p], [1])
                AM_INIT_AUTOMAKE([foreign])
                AC_PROG_CC
                AC_RUN_IFELSE([AC_LANG_PROGRAM([], [])], [], [AC_MSG_ERROR([it did not run])])
                AC_CONFIG_FILES([Makefile])
                AC_OUTPUT
            """,
            "Makefile.am": "noinst_PROGRAMS = gen\ncheck_PROGRAMS = t\nTESTS = t\nBUILT_SOURCES = made.h\n"
            "made.h: gen\n\t./gen 'a b' > $@\n",
        },
    ),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_a_generator_runs_on_the_target(project, kind):
    need("s390x-linux-gnu-g++", "qemu-s390x-static")
    suite, files = PROJECTS[kind]
    run = project.write(SOURCES | files).matrix(["s390x"], p=suite).run("-t", "s390x")
    assert run.code == 0 and run.statuses("s390x/debug") == {"t": "identical"}, run


def test_every_way_to_start_a_program(project):
    need("make", "perl", "s390x-linux-gnu-g++", "qemu-s390x-static")
    ways = [
        "./gen 'a b'",
        "PATH=$PWD:$PATH gen 'a b'",
        "env -i ./gen 'a b'",
        "echo \"'a b'\" | PATH=$PWD:$PATH xargs gen",
        "make -s print",
        'perl -e \'exec "./gen", "a b"\'',
        f'{sys.executable} -c \'import os; os.posix_spawn("gen", ["gen", "a b"], os.environ); os.wait()\'',
        "./listing",
    ]
    build = ["$CC gen.c -o gen", "$AR --version >/dev/null", "cc listing.c -o listing", "./gen 'a b' > made.h"]
    build += [f"{way} 2>&1 | cmp - made.h" for way in ways]
    files = {
        "Makefile": "print:\n\t./gen 'a b'\n",
        "listing.c": '#include <unistd.h>\nint main(void) { return execl("./gen", "gen", "a b", (char *)0); }',
    }
    suite = {"build": [*build, "rm listing", "$CC t.c -o t"], "run": "./t", "compare": "status"}
    run = project.write(SOURCES | files).matrix(["s390x"], p=suite).run("-t", "s390x")
    assert run.statuses("s390x/debug") == {"run": "identical"}, run


def test_a_generator_gets_the_cells_cpu_on_the_hosts_own_architecture(project):
    need("qemu-x86_64-static")
    source = 'int main(void) { return __builtin_cpu_supports("avx"); }'
    suite = {"build": "$CC gen.c -o gen\n./gen", "run": "./gen", "compare": "status"}
    run = (
        project.write({"gen.c": source}).matrix({"old": {"arch": "x86_64", "cpu": "Nehalem"}}, p=suite).run("-t", "old")
    )
    assert run.statuses("old/debug") == {"run": "identical"}, run


def test_a_project_inside_a_test_or_a_build_gets_the_cells_compiler(project):
    need("make", "s390x-linux-gnu-g++", "qemu-s390x-static")
    files = {
        "CMakeLists.txt": CMAKE
        + """
        add_test(NAME nested COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_SOURCE_DIR}/inner nested
                 --build-generator Ninja --test-command inner)
        include(ExternalProject)
        ExternalProject_Add(external SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner BINARY_DIR external INSTALL_COMMAND "")
        add_test(NAME external COMMAND ${CMAKE_BINARY_DIR}/external/inner)
        """,
        "inner/CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(inner C)\nadd_executable(inner inner.c)",
        "inner/inner.c": "int main(void) { return (char)-1 > 0; }",
    }
    run = project.write(files).matrix(["x86_64", "s390x"], p={"cmake": "."}).run()
    assert run.statuses("x86_64/debug") == {"nested": "identical", "external": "identical"}, run
    assert run.statuses("s390x/debug") == {"nested": "failed", "external": "failed"}, run


def test_a_static_program_that_a_native_test_links_counts_as_run(project):
    suite = {"build": ":", "run": "$CC -static t.c -o t && ./t", "compare": "status"}
    run = project.write({"t.c": "int main(void) { return 0; }"}).matrix(["x86_64"], p=suite).run()
    assert run.code == 0 and run.statuses("x86_64/debug") == {"run": "identical"}, run
