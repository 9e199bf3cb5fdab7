"""`libc: musl`, with Debian's musl and the compiler's own C++ library."""

from importlib.resources import files

import pytest

from support import FIXTURES, command_suite, need

pytestmark = pytest.mark.xdist_group("packages")
slow = pytest.mark.slow


def musl(arch, **keys):
    return {"arch": arch, "libc": "musl", **keys}


@pytest.mark.parametrize(
    "target",
    [
        musl("aarch64"),
        pytest.param(musl("s390x"), marks=slow),
        pytest.param(musl("s390x", compiler="gcc-15"), marks=slow),
        pytest.param(musl("x86_64", release="trixie"), marks=slow),
        pytest.param(musl("x86_64"), marks=slow),
        pytest.param(musl("aarch64", compiler="clang"), marks=slow),
        pytest.param(musl("aarch64", linkage="static"), marks=slow),
        pytest.param(musl("aarch64", release="trixie"), marks=slow),
    ],
    ids=str,
)
def test_the_cxx_library_works_and_the_sine_is_musls(project, target):
    need("s390x-linux-gnu-g++", "aarch64-linux-gnu-g++", "clang")
    run = project.copy(FIXTURES / "musl").matrix({"alpine": target}, p={"cmake": ".", "compare": "stdout"}).run()
    assert run.statuses("alpine/debug") == {"library": "identical", "sine": "differs"}, run
    assert "0x1.bf1b78568391ep-4 for 0x1.bf1b78568391dp-4" in run.stdout
    assert run.cell("alpine/debug")["libc"].startswith("musl 1.2.") and run.remarks == []


@slow
def test_c_works_where_the_two_libraries_differ_in_their_types(project):
    main = """
        #include <math.h>
        #include <stdio.h>
        int main(void) {
            volatile long double square = 2.25L;
            int sum = 0;
        #pragma omp parallel for reduction(+ : sum)
            for (int i = 0; i < 100; i++) sum += i;
            printf("%.3Lf %d\\n", sqrtl(square), sum);
        }
    """
    targets = {arch: musl(arch) for arch in ("ppc64le", "armv7", "i686")}
    run = project.write({"main.c": main}).matrix(targets, p=command_suite(flags="-fopenmp")).run()
    assert run.code == 0, run


@slow
def test_googletest_is_built_again_for_it(project):
    project.write({"main.cpp": "#include <gtest/gtest.h>\nTEST(Sum, Works) { EXPECT_EQ(1 + 1, 2); }"})
    build = "$CXX $CXXFLAGS main.cpp -lgtest_main -lgtest -o program $LDFLAGS"
    suite = command_suite(build=build, packages="libgtest-dev", compare="status")
    run = project.matrix({"alpine": musl("aarch64")}, p=suite).run()
    assert run.code == 0 and list(run.statuses("alpine/debug")) == ["run/Sum.Works"], run


@slow
def test_a_native_cell_is_compared_with_glibc_and_explained(project):
    run = project.copy(FIXTURES / "musl").matrix({"alpine": musl("x86_64")}, p=command_suite("sine.c")).run()
    assert run.red_cells() == {"alpine/debug"} and "only with musl 1.2." in run.stdout, run
    assert "confirmed libm: sin(0.109375)" in project.xrun("explain", project.out).stdout


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=slow)])
def test_the_hosts_libraries_are_out_of_reach(project, compiler):
    project.write({"main.c": "int main(void) { return 0; }"})
    suite = command_suite(build="$CC main.c -lanl -o program", compare="status")
    run = project.matrix({"x86_64": None, "alpine": musl("x86_64", compiler=compiler)}, p=suite).run()
    assert run.red_cells() == {"alpine/debug"} and "cannot find -lanl" in run.stdout, run


def test_pkg_config_does_not_offer_the_hosts_libraries(project):
    project.write({"main.c": "int main(void) { return FOUND > 0; }"})
    suite = command_suite(build="$CC -DFOUND=$(pkg-config --list-all | wc -l) main.c -o program", compare="status")
    run = project.matrix({"x86_64": None, "alpine": musl("x86_64")}, p=suite).run()
    assert run.red_cells() == {"x86_64/debug"}, run


def test_a_call_to_a_function_that_musl_lacks_is_not_blamed_on_the_code(project):
    """Debian 12's libraries for x86_64 need no stand-in, so this program makes one in the way that musl.sh does."""
    main = '#include "musl.c"\nMISSING(backtrace)\nint main(void) { xrun_missing_backtrace(); }'
    project.write({"main.c": main, "musl.c": files("xrun.platforms").joinpath("musl.c").read_text()})
    case = project.matrix({"alpine": musl("x86_64")}, p=command_suite()).run().case("alpine/debug", "run")
    assert case["status"] == "error" and "calls backtrace, which musl lacks" in case["message"], case


def test_a_library_from_another_compiler_is_noticed_without_the_loaders_log(project):
    project.write({"main.c": "int main(void) { return 0; }", "other.c": "int other;"})
    build = "gcc -shared -nostdlib -fPIC other.c -o libother.so && $CC main.c -o program"
    run = project.matrix({"alpine": musl("x86_64")}, p=command_suite(build=build, compare="status")).run()
    assert "libother.so with a compiler of its own choice" in run.case("alpine/debug", "run")["message"], run


@pytest.mark.parametrize(
    ("target", "profile", "suite", "status", "complaint"),
    [
        (musl("x86_64"), "ubsan", {}, 3, "the sanitizers' libraries do not work with musl"),
        (musl("x86_64"), "debug", {"packages": "zlib1g-dev"}, 3, "no packages for x86_64-linux-musl, and lib"),
        (musl("x86_64", compiler="./own-cc"), "debug", {}, 2, "`libc: musl` is for gcc or clang"),
        ({"arch": "x86_64", "libc": "mucl"}, "debug", {}, 2, "Did you mean 'musl'?"),
    ],
)
def test_what_cannot_work_is_refused(project, target, profile, suite, status, complaint):
    project.write({"main.c": "int main(void) { return 0; }"})
    run = project.matrix({"alpine": target}, profile, p=command_suite(compare="status", **suite)).run()
    assert run.code == status and complaint in " ".join((run.stdout + run.stderr).split()), run
