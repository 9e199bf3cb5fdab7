"""`xrun init` recognises a project, also one without tests or a build system, and drafts kernels for a header."""

import pytest
import yaml

from support import need
from xrun.cli.init.declarations import functions_in
from xrun.cli.init.starter import write_starter
from xrun.suites.kinds import load_matrix

TEST = "add_test(NAME t COMMAND t)\n"
PROJECTS = {
    "doctests, which lie outside the folder of tests": (
        {"pytest.ini": "[pytest]\naddopts = --doctest-modules", "tests/test_a.py": ""},
        {"pytest": "."},
    ),
    "Python tests with nothing to build": ({"test_a.py": ""}, {"pytest": "."}),
    "a C project, whose pyproject.toml only configures tools": (
        {
            "CMakeLists.txt": "project(p NONE)\nenable_testing()\nadd_test(NAME t COMMAND true)",
            "pyproject.toml": "[tool.ruff]",
            "scripts/test_a.py": "",
            "lib.c": "",
        },
        {"cmake": "."},
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_the_suite(project, name):
    files, suite = PROJECTS[name]
    write_starter(project.write(files).folder)
    assert yaml.safe_load((project.folder / "matrix.yaml").read_text())["suites"] == {
        "project": suite | {"timeout": 600}
    }
    assert load_matrix(project.folder / "matrix.yaml").strict


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": "project(p)"},
        {"CMakeLists.txt": f"project(p)\n{TEST}"},
        {"Makefile": "all: tool\n"},
        {"lib.h": "int f(void);"},
        {"Cargo.toml": "", "src/lib.rs": ""},
        {"configure.ac": "", "Makefile.am": "noinst_PROGRAMS = demo test_fft"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_project_without_tests_gets_a_guess_and_no_toy(project, files, capsys):
    write_starter(project.write(files).folder)
    assert "Guess: " in capsys.readouterr().out and "# Guess: " in (project.folder / "matrix.yaml").read_text()
    assert load_matrix(project.folder / "matrix.yaml").cells and not (project.folder / "kernels").exists()


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "CC = gcc\ncheck: t\n\t./t\n"},
        {"Makefile": "all:\n\ntest: run\nrun:\n\t$(CC) t.c -o t\n\t./t\n"},
        {"README": "no build system"},
    ],
    ids=["check is the default", "the rule compiles too", "loose"],
)
def test_what_it_writes_gives_a_true_result(project, files):
    need("make", "s390x-linux-gnu-g++", "qemu-s390x-static")
    project.write(files | {"t.c": '#include <stdio.h>\nint main(void) { puts("1"); return (char)-1 > 0; }'})
    assert project.xrun("init").code == 0
    run = project.run("-t", "x86_64", "-t", "s390x", "-p", "debug")
    assert run.red_cells() == {"s390x/debug"} and set(run.statuses("s390x/debug").values()) == {"failed"}, run


LOOSE_SOURCES = {
    "gcc": {
        "include/p/p.h": 'int twice(int), three(void);\n#ifdef P_HEADER_ONLY\n#include "../../src/three.c"\n#endif',
        "compat/stdio.h": "#error this is for another platform",
        "src/own.h": "#define THREE 3",
        "src/three.c": '#include "own.h"\nint three(void) { return THREE; }',
        "src/twice.c": "#include <p/p.h>\nint twice(int x) { return 2 * x; }",
        "tests/t.c": '#include <stdio.h>\n#include "own.h"\n#include "../src/twice.c"\n'
        'int main(void) { printf("%d", twice(three())); }',
    },
    "gfortran": {
        "src/a.f90": "submodule (Twice_M) body\ncontains\nmodule procedure twice\ny = 2 * x\nend procedure\nend",
        "src/b.f90": "MODULE twice_m ! the interface\ninclude 'uses.f90'\ninterface\n"
        "module function twice(x) result(y)\ninteger :: x, y\nend function\nend interface\nend",
        "src/c.f90": "module numbers\ninteger, parameter :: three = 3\nend",
        "src/uses.f90": "use, intrinsic :: iso_fortran_env\nuse :: numbers, only: three",
        "tests/t.f90": "program t\nuse twice_m\nprint '(i0)', twice(three)\nend",
    },
}


@pytest.mark.parametrize("compiler", LOOSE_SOURCES)
def test_loose_sources_are_built_with_what_they_include_and_use(project, compiler):
    need(compiler)
    write_starter(project.write(LOOSE_SOURCES[compiler]).folder)
    run = project.run("-t", "x86_64", "-p", "debug")
    assert [(case["status"], case["printed"].strip()) for case in run.results["cases"]] == [("reference", "6")], run


HEADER = r"""
    #pragma once
    #include <stddef.h>
    #include <stdint.h>
    #include "types.h"
    #define API __attribute__((visibility("default")))
    #define RESTRICT restrict
    #ifdef __cplusplus
    extern "C" {
    #endif
    struct state { int (*call)(int); };
    /* float commented(float x); */
    API void scale(size_t n, real a, const real *RESTRICT x,
                   real y[]);
    API unsigned long long count(const char *text, int length);
    static inline uint16_t top(float f) { union { float f; uint16_t h[2]; } u = {f}; return u.h[1]; }
    void reset(struct state *state);
    int lambda(int);
    #ifdef __cplusplus
    }
    #endif
"""
LIBRARY = """
    #include "lib.h"
    void scale(size_t n, real a, const real *x, real *y) { while (n--) y[n] = a * x[n]; }
    unsigned long long count(const char *text, int length) { return length + text[0]; }
    int lambda(int x) { return x + 1; }
"""


def test_drafts_for_a_header_run_as_they_are(project):
    need("s390x-linux-gnu-g++", "qemu-s390x-static")
    project.write({"include/lib.h": HEADER, "include/types.h": "typedef float real;", "src/lib.c": LIBRARY})
    done = project.xrun("init", "--header", "include/lib.h")
    assert done.code == 0 and "Drafted 4 kernels" in done.stdout, done
    assert "# reset is left out" in (project.folder / "kernels/lib_kernels.py").read_text()
    run = project.run("-t", "s390x", "-p", "debug")
    found = {name.partition("[")[0]: status for name, status in run.statuses("s390x/debug").items()}
    assert found == {"scale": "identical", "count": "identical", "top": "differs", "lambda_": "identical"}, run


def test_a_header_with_nothing_to_draft(project):
    project.write({"a.h": "void *make(void);"})
    for name, words in (("a.h", "make returns `void *`"), ("b.h", "there is no file b.h")):
        done = project.xrun("init", "--header", name)
        assert done.code == 2 and words in done.stderr
    assert [path.name for path in project.folder.iterdir()] == ["a.h"]


def test_namespaces_are_kept_and_classes_and_templates_are_passed_over():
    text = "namespace a { class C { int m(int); }; template <class T> T t(T); "
    text += "namespace b { double f(double x = 1) noexcept; } }"
    assert [(each.name, each.parameters[0].dtype) for each in functions_in(text)] == [("a::b::f", "float64")]
