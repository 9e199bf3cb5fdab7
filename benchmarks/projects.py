"""What project suites build a second time, what cells share, and what a cold build costs beside its own tools."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from measuring import CORES, ROOT, Figure, compiler, emulator, shell, side_by_side, write, xrun

_LIBRARY = [f"kernels/{name}.c" for name in ("convert/bf16", "convert/minifloat", "libm/libm", "reduce/reduce")]
_TESTS = [f"test{number}" for number in range(8)]
_SMALL_PROJECT = {
    "main.c": "int main(void) { return 0; }\n",
    "meson.build": f"""
        project('benchmark', 'c')
        foreach name : {_TESTS}
          test(name, executable(name, 'main.c', {_LIBRARY}, include_directories: 'kernels/common',
                                link_args: '-lm'))
        endforeach
    """,
    "configure.ac": "AC_INIT([benchmark], [1])\nAM_INIT_AUTOMAKE([foreign subdir-objects])\nAC_PROG_CC\n"
    "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
    "Makefile.am": f"check_PROGRAMS = {' '.join(_TESTS)}\nTESTS = $(check_PROGRAMS)\nLDADD = -lm\n"
    + "".join(f"{name}_SOURCES = main.c {' '.join(_LIBRARY)}\n{name}_CFLAGS = -Ikernels/common\n" for name in _TESTS),
}
_CPP_PROJECT = """
    cmake_minimum_required(VERSION 3.18)
    project(benchmark CXX)
    enable_testing()
    add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
    foreach(number RANGE 1 8)
      add_executable(test${number} test.cpp)
      target_link_libraries(test${number} gmock_main)
      add_test(NAME test${number} COMMAND test${number})
    endforeach()
"""
_CPP_TEST = """
    #include <gmock/gmock.h>
    #include <numeric>
    template <class T> struct Sum : testing::Test {};
    using Types = testing::Types<float, double, int, long>;
    TYPED_TEST_SUITE(Sum, Types);
    TYPED_TEST(Sum, OfAll) {
        std::vector<TypeParam> values{1, 2, 3};
        std::partial_sum(values.begin(), values.end(), values.begin());
        EXPECT_THAT(values, testing::ElementsAre(1, 3, 6));
    }
"""


def _small_project(folder: Path, kind: str, targets: object) -> Path:
    shutil.copytree(ROOT / "kernels", folder / "project/kernels")
    write(folder / "project", _SMALL_PROJECT)
    suite = {kind: "project", "source": "project", "parallel": True}
    return write(folder, {"matrix.yaml": {"targets": targets, "profiles": "release", "suites": {"project": suite}}})


def _files_compiled(folder: Path, *options: str) -> int:
    xrun(folder, *options)
    logs = "".join(path.read_text() for path in folder.glob("run/logs/build*"))
    return len(re.findall(r"Compiling C object| -c -o ", logs))


def reuse(folder: Path) -> Iterator[Figure]:
    for kind in ("Meson", "Autotools"):
        project = _small_project(folder / kind, kind.lower(), ["x86_64", "s390x"])
        cold, again = _files_compiled(project), _files_compiled(project)
        yield Figure(f"{kind} suite, files compiled again / cold", again, cold, again / cold, 0, "files")
    lengths = {f"sve{bits}": {"arch": "aarch64", "cpu": f"max,sve{bits}=on"} for bits in (128, 256, 512)}
    three = _files_compiled(_small_project(folder / "three", "meson", lengths), "-t", "sve*")
    one = _files_compiled(_small_project(folder / "one", "meson", lengths), "-t", "sve128")
    yield Figure("files compiled for three SVE lengths / for one", three, one, three / one, 1, "files")


def _cold(folder: Path, work: str, by_hand: str) -> Figure:
    def ours() -> float:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return xrun(folder, "-t", "s390x", env={"XRUN_CACHE": str(folder / "cache")})

    return side_by_side(work, ours, lambda: shell(f"rm -rf by-hand\n{by_hand}", folder), 1.1, 3)


def cold_projects(folder: Path) -> Iterator[Figure]:
    """Each is one s390x cell in the release profile."""
    cc, qemu, flags = compiler("s390x"), emulator("s390x"), "-O2 -DNDEBUG"
    cpp = write(folder / "cpp", {"project/CMakeLists.txt": _CPP_PROJECT, "project/test.cpp": _CPP_TEST})
    suite = {"cmake": "project", "source": "project", "parallel": True}
    write(cpp, {"matrix.yaml": {"targets": "s390x", "profiles": "release", "suites": {"project": suite}}})
    script = f"""
        cmake -S project -B by-hand -G Ninja -DCMAKE_SYSTEM_NAME=Linux \
            '-DCMAKE_CROSSCOMPILING_EMULATOR={";".join(qemu)}' \\
            -DCMAKE_C_COMPILER={cc} -DCMAKE_CXX_COMPILER={cc.replace("gcc", "g++")} '-DCMAKE_CXX_FLAGS={flags}'
        ninja -C by-hand -j{CORES}; ctest --test-dir by-hand -j{CORES}
    """
    yield _cold(cpp, "CMake suite of C++ with GoogleTest, cold / cmake, ninja and ctest by hand", script)

    meson = _small_project(folder / "meson", "meson", "s390x")
    cross = f"[binaries]\nc = '{cc}'\nexe_wrapper = {qemu}\n[host_machine]\nsystem = 'linux'\n"
    write(meson, {"cross.ini": cross + "cpu_family = 's390x'\ncpu = 's390x'\nendian = 'big'\n"})
    script = f"meson setup by-hand project --cross-file cross.ini -Dbuildtype=plain '-Dc_args={flags}'\n"
    script += f"ninja -C by-hand -j{CORES}; meson test -C by-hand"
    yield _cold(meson, "Meson suite of small C files, cold / meson and ninja by hand", script)

    autotools = _small_project(folder / "autotools", "autotools", "s390x")
    script = f"cp -r project by-hand; cd by-hand; autoreconf -fi; ./configure --host=s390x-linux-gnu 'CFLAGS={flags}'\n"
    script += f"make -j{CORES} check 'LOG_COMPILER={' '.join(qemu)}'"
    yield _cold(autotools, "Autotools suite of small C files, cold / autoreconf, configure and make by hand", script)
