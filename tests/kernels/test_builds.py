"""Incremental builds: what changed is built again, and nothing else."""

import os
import re

import pytest

import xrun
from support import need

COMPILER = '#!/bin/sh\necho "$*" >>"{log}"\nexec gcc {flags} "$@"\n'
DESCRIPTIONS = """
    import numpy as np
    from xrun import Case, kernel

    @kernel(sources="one.c", header="api.h", include_dirs=["early", "late"], returns=np.int32)
    def one(rng):
        yield Case("", {}, expect={"return": 1})

    @kernel(sources="two.c", header="api.h", returns=np.int32)
    def two(rng):
        yield Case("", {}, expect={"return": 2})
"""


class Built:
    """A project whose compiler keeps a log."""

    def __init__(self, project):
        self.project, self.log = project, project.folder.parent / "compiler.log"
        self.compiler("")
        self.matrix("")
        project.write(
            {
                "api.h": "int one(void), two(void);\n",
                "early/other.h": "",
                "late/value.h": "#define VALUE 1\n",
                "one.c": "#include <value.h>\nint one(void) { return VALUE; }\n",
                "two.c": "#ifndef TWO\n#define TWO 2\n#endif\nint two(void) { return TWO; }\n",
                "kernels.py": DESCRIPTIONS,
            }
        )
        assert self.run()[0] == ["identical", "identical"]

    def compiler(self, flags):
        self.project.write({"cc": COMPILER.format(log=self.log, flags=flags)})

    def matrix(self, flags):
        suites = {"mine": {"kernels": ".", "flags": flags}}
        self.project.write(
            {"matrix.yaml": {"targets": {"host": {"compiler": "./cc"}}, "profiles": "debug", "suites": suites}}
        )

    def run(self, **options):
        """The statuses, and what was compiled or linked."""
        self.log.write_text("")
        results = xrun.run(self.project.folder / "matrix.yaml", out=self.project.out, **options)
        # Every run links an empty program, to learn how this compiler works.
        steps = [line for line in self.log.read_text().splitlines() if " -o " in line and "empty.c" not in line]
        made = sorted(found[1] if (found := re.search(r" -c (?:\S*/)?([a-z]+)", line)) else "link" for line in steps)
        return [case.status for case in results.cases], made


@pytest.fixture
def built(project):
    need("gcc")
    return Built(project)


def test_nothing_is_built_again_for_a_time_stamp_a_seed_or_a_filter(built):
    os.utime(built.project.folder / "one.c")
    assert built.run() == (["identical", "identical"], [])
    assert built.run(k="two", seed=5) == (["identical"], [])


def test_a_header_is_noticed_whatever_its_size_and_time(built):
    header = built.project.folder / "late/value.h"
    before = header.stat()
    header.write_text("#define VALUE 7\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built.run() == (["differs", "identical"], ["link", "one"])


def test_a_new_header_that_hides_another_is_noticed(built):
    built.project.write({"early/value.h": "#define VALUE 7\n"})
    assert built.run() == (["differs", "identical"], ["link", "one"])


def test_a_flag_and_a_compiler_are_noticed(built):
    built.matrix("-DTWO=3")
    assert built.run()[0] == ["identical", "differs"]
    built.matrix("")
    assert built.run() == (["identical", "identical"], [])
    built.compiler("-DTWO=3")
    assert built.run()[0] == ["identical", "differs"]


def test_an_old_program_does_not_outlive_a_compile_error(built):
    (built.project.folder / "late/value.h").unlink()
    for _ in range(2):
        assert built.run() == (["unbuilt", "identical"], ["one"])
    built.project.write({"late/value.h": "#define VALUE 1\n"})
    assert built.run()[0] == ["identical", "identical"]


def test_include_paths_from_pkg_config_and_from_a_cmake_project_that_is_not_built(project):
    need("cmake", "ninja", "pkg-config")
    text = """
        cmake_minimum_required(VERSION 3.18)
        project(p C)
        file(WRITE ${CMAKE_BINARY_DIR}/made/config.h "#define CONFIGURED 1")
        add_library(lib broken.c)
        target_include_directories(lib PRIVATE ${CMAKE_BINARY_DIR}/made)
        add_library(headers INTERFACE)
        target_include_directories(headers INTERFACE public)
    """
    kernel = """
        from xrun import Case, kernel

        @kernel(header="sum.h", returns="int32")
        def sum(rng):
            yield Case("", {}, expect={"return": 7})
    """
    header = "#include <config.h>\n#include <public.h>\n#include <module.h>\n"
    header += "static int sum(void) { return CONFIGURED + PUBLIC + MODULE; }"
    module = f"Name: m\nDescription: m\nVersion: 1\nCflags: -I{project.folder}/module"
    project.write(
        {"CMakeLists.txt": text, "broken.c": "#error no", "k/sum.py": kernel, "k/sum.h": header, "m.pc": module}
    )
    project.write({"public/public.h": "#define PUBLIC 2", "module/module.h": "#define MODULE 4"})
    suite = {"kernels": "k", "cmake": ".", "pkg_config": "m", "env": {"PKG_CONFIG_PATH": str(project.folder)}}
    run = project.matrix("host", k=suite).run()
    assert run.code == 0, run
    assert "pkg-config does not know absent" in project.matrix("host", k=suite | {"pkg_config": "absent"}).run().stdout
