"""Fortran gets the cell's compiler and flags in every kind of suite."""

import pytest

from support import need, path_without

MODULE = """
    module bytes
      use iso_c_binding
    contains
      integer(c_int) function first_byte()
        integer(1) :: parts(4)
        parts = transfer(1, parts)
        first_byte = parts(1)
      end function
    end module
"""
MAIN = """
    program little
      use bytes
      integer :: large = huge(1)
      if (first_byte() /= 1) stop 5
      print *, large + first_byte()
    end program
"""
PROJECTS = {
    "cmake": {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(p Fortran)\nenable_testing()\n"
        "add_library(bytes bytes.f90)\nadd_executable(t t.f90)\ntarget_link_libraries(t bytes)\n"
        "add_test(NAME t COMMAND t)"
    },
    "meson": {"meson.build": "project('p', 'fortran')\ntest('t', executable('t', 'bytes.f90', 't.f90'))"},
    "autotools": {
        "configure.ac": "AC_INIT([p], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_FC\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        "Makefile.am": "check_PROGRAMS = t\nt_SOURCES = bytes.f90 t.f90\nTESTS = t\nt.o: bytes.o\n",
    },
    "command": {},
}
KERNEL = {
    "k.py": """
        from xrun import Case, kernel

        @kernel(sources=["bytes.f90", "entry.f90"], header="entry.h", returns="int32")
        def entry(rng):
            yield Case("", {}, expect={"return": 1})
    """,
    "entry.h": "int entry(void);",
    "entry.f90": "integer(c_int) function entry() bind(c)\n  use bytes\n  entry = first_byte()\nend function",
    "bytes.f90": MODULE,
}


@pytest.fixture(autouse=True)
def tools():
    need("gfortran", "s390x-linux-gnu-gfortran", "qemu-s390x-static", "cmake", "meson", "automake")


def suite_of(kind):
    command = {"build": "$FC $FFLAGS bytes.f90 t.f90 -o t", "run": {"t": "./t"}, "compare": "status"}
    return command if kind == "command" else {kind: "."}


@pytest.mark.parametrize(
    "kind", ["cmake", "command", *(pytest.param(each, marks=pytest.mark.slow) for each in ("meson", "autotools"))]
)
def test_the_target_and_the_profile_reach_it(project, kind):
    project.write({"bytes.f90": MODULE, "t.f90": MAIN, **PROJECTS[kind]})
    matrix = {"targets": ["x86_64", "s390x"], "profiles": ["release", "ubsan"], "suites": {"p": suite_of(kind)}}
    run = project.write({"matrix.yaml": matrix | {"exclude": {"target": "s390x", "profile": "ubsan"}}}).run()
    assert run.red_cells() == {"x86_64/ubsan", "s390x/release"} and not run.remarks, run
    assert "signed integer overflow" in run.case("x86_64/ubsan", "t")["message"]
    assert run.case("s390x/release", "t")["exit_code"] == 5
    edited = project.write({"bytes.f90": MODULE.replace("parts(1)", "parts(4)")}).run("-p", "release")
    assert edited.red_cells() == {"x86_64/release"}, edited


def test_kernels_with_a_module_and_fflags(project, tmp_path):
    project.write(KERNEL).matrix(["x86_64", "s390x"], k={"kernels": ".", "fflags": "-fimplicit-none"})
    assert project.run().red_cells() == {"s390x/debug"}
    assert not list(project.folder.glob("*.mod"))
    done = project.xrun("repro", project.out, "s390x/debug", "entry", "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout, done
    renamed = project.write({"bytes.f90": MODULE.replace("module bytes", "module other")}).run("-t", "x86_64")
    assert renamed.statuses("x86_64/debug") == {"entry": "unbuilt"}, "the old module must not be found"
    implicit = project.write({"bytes.f90": MODULE.replace("first_byte = ", "k = 1\nfirst_byte = ")}).run("-t", "x86_64")
    assert "IMPLICIT" in implicit.case("x86_64/debug", "entry")["message"]


@pytest.mark.slow
def test_on_each_backend(project, backend):
    project.write({"bytes.f90": MODULE, "t.f90": MAIN, **PROJECTS["cmake"]})
    run = project.matrix({"s390x": backend.target("s390x")}, p={"cmake": "."}).run()
    assert run.case("s390x/debug", "t")["exit_code"] == 5, run


@pytest.mark.slow
@pytest.mark.xdist_group("packages")
def test_the_compiler_is_fetched(project, tmp_path):
    project.env = {"PATH": path_without(tmp_path, "gfortran", "f95"), "XRUN_CACHE": str(tmp_path / "cache")}
    project.write({"bytes.f90": MODULE, "t.f90": MAIN, **PROJECTS["cmake"]}).matrix(
        ["x86_64", "s390x"], p={"cmake": "."}
    )
    assert "gfortran-s390x-linux-gnu" in project.xrun("doctor").stdout
    run = project.run()
    assert run.red_cells() == {"s390x/debug"} and run.case("s390x/debug", "t")["exit_code"] == 5, run
    assert run.cell("x86_64/debug")["tools"] == "unpacked"
