"""A project's Rust code is built for the cell, with the user's cargo."""

import os
import subprocess

import pytest

from support import need
from xrun.toolchains.libraries import UNPACK

CRATE = {
    "Cargo.toml": '[package]\nname = "own"\nversion = "1.0.0"\n[lib]\ncrate-type = ["staticlib", "cdylib"]',
    "build.rs": "fn main() {}",
    "src/lib.rs": """
        #[no_mangle] pub extern "C" fn is_big() -> i32 { cfg!(target_endian = "big") as i32 }
        #[no_mangle] pub extern "C" fn asserts() -> i32 { cfg!(debug_assertions) as i32 }
        #[test] fn little() { assert_eq!(is_big(), 0); }
    """,
    "main.c": "int CALL(void); int main(void) { return CALL(); }",
}
COMMAND = {
    "build": ["cargo build", "for f in is_big asserts; do $CC -DCALL=$f main.c target/debug/libown.a -o $f; done"],
    "run": {"is_big": "./is_big", "asserts": "./asserts", "cargo": "cargo test --lib"},
    "compare": "status",
}


@pytest.fixture(autouse=True)
def tools():
    need("cargo")


def failing(run, cell):
    return {name for name, status in run.statuses(cell).items() if status != "identical"}


def test_the_profile_reaches_rust_or_is_a_gap(project):
    run = project.write(CRATE).matrix("x86_64", ["debug", "release", "ubsan"], own=COMMAND).run()
    assert (failing(run, "x86_64/debug"), failing(run, "x86_64/release")) == ({"asserts"}, set()), run
    assert "Rust code is built without -fsanitize=undefined" in run.stdout and run.stdout.count("Gap (") == 1


def test_a_missing_target(project):
    need("powerpc64-linux-gnu-gcc")
    run = project.write(CRATE).matrix("ppc64", own=COMMAND).run("-t", "ppc64")
    assert "Rust lacks the target powerpc64-unknown-linux-gnu" in run.stdout, run
    assert set(run.statuses("ppc64/debug").values()) == {"error"}


@pytest.mark.slow
def test_a_foreign_target_from_a_script_cmake_and_a_wheel(project, tmp_path):
    need("apt-get", "s390x-linux-gnu-g++")
    root = tmp_path / "rust"
    for mode, arch, package in (("tools", "host", "cargo"), ("alone", "s390x", "libstd-rust-dev")):
        subprocess.run(["sh", UNPACK, mode, arch, tmp_path / arch, root, package], check=True, timeout=900)
    start = f'#!/bin/sh\nLD_LIBRARY_PATH={root}/hostlibs exec {root}/usr/bin/"${{0##*/}}" "$@"'
    project.write(CRATE | {"../bin/cargo": start, "../bin/rustc": start})
    project.env["PATH"] = f"{project.folder.parent / 'bin'}:{os.environ['PATH']}"
    files = {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.16)
            project(own C)
            set(library ${CMAKE_BINARY_DIR}/debug/libown.a)
            add_custom_command(OUTPUT ${library} WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
                COMMAND cargo build --target-dir ${CMAKE_BINARY_DIR})
            add_executable(main main.c ${library})
            target_compile_definitions(main PRIVATE CALL=is_big)
            target_link_libraries(main ${library})
            enable_testing()
            add_test(NAME is_big COMMAND main)
        """,
        "pyproject.toml": """
            build-system.requires = ["setuptools", "setuptools-rust"]
            project = {name = "own", version = "1"}
            tool.setuptools.packages = []
            tool.setuptools-rust.ext-modules = [{target = "own", binding = "NoBinding"}]
        """,
        "test_a.py": """
            import ctypes, importlib.util
            def test_a(): assert ctypes.CDLL(importlib.util.find_spec("own").origin).is_big() == 0
        """,
    }
    suites = {"own": COMMAND, "cmake": {"cmake": "."}, "py": {"pytest": "test_a.py", "install": "."}}
    run = project.write(files).matrix(["x86_64", "s390x"], "release", **suites).run()
    failed = {(each["cell"], each["suite"], each["case"], each["status"]) for each in run.results["cases"]}
    assert {each for each in failed if each[3] != "identical"} == {
        ("s390x/release", *names, "failed")
        for names in (("own", "is_big"), ("own", "cargo"), ("cmake", "is_big"), ("py", "test_a.py::test_a"))
    }, run
