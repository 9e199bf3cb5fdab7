"""A compiler that works by hand works in a matrix."""

import shutil
import subprocess

import pytest

from support import command_suite, need

HELLO = '#include <stdio.h>\nint main(void) { puts("1"); }'
WITHOUT_TRACE = """
    #!/bin/sh
    # Like `zig cc`, it refuses this option of the linker.
    case "$*" in *--trace*) echo 'error: unsupported linker arg: --trace' >&2; exit 1;; esac
    exec gcc "$@"
"""


def beside_host(project, target, **suite):
    return project.matrix({"x86_64": None, "own": target}, p=command_suite(**suite))


def bundle_says(project, folder):
    """Runs a bundle's script as its reader would, with none of its settings given."""
    project.xrun("repro", project.out, "own/debug", "run", "--bundle", folder / "bundle")
    done = subprocess.run(["sh", folder / "bundle/reproduce.sh"], capture_output=True, text=True, timeout=120)
    assert done.returncode == 1, done
    return done.stdout


def test_a_linker_that_cannot_list_its_inputs(project):
    project.write({"main.c": HELLO, "own-cc": WITHOUT_TRACE, "other.c": "int other;"})
    target = {"arch": "x86_64", "compiler": "./own-cc"}
    assert beside_host(project, target).run().code == 0
    build = "gcc -c other.c && ar rc libother.a other.o && $CC main.c -L. -lother -o program"
    message = beside_host(project, target, build=build).run().case("own/debug", "run")["message"]
    assert "other.o in libother.a with a compiler of its own choice" in message


def test_a_runtime_outside_the_usual_folders_is_found_and_is_not_prebuilt(project, tmp_path):
    """The compiler is laid out as conda-forge's: the C library in a sysroot, and the C++ library beside it."""
    need("aarch64-linux-gnu-g++")
    home = tmp_path / "toolchain"
    shutil.copytree(
        "/usr/aarch64-linux-gnu/lib", home / "sysroot/lib", ignore=shutil.ignore_patterns("*.a", "lib*san*")
    )
    (home / "gcc").mkdir()
    for path in (*home.glob("sysroot/lib/libstdc++.so*"), *home.glob("sysroot/lib/libgcc_s.so*")):
        path.rename(home / "gcc" / path.name)
    for name in ("gcc", "g++"):
        (home / f"own-{name}").write_text(
            f'#!/bin/sh\nexec aarch64-linux-gnu-{name} -B{home}/gcc -B{home}/sysroot/lib "$@"'
        )
        (home / f"own-{name}").chmod(0o755)
    project.write({"main.cpp": "#include <iostream>\nint main() { std::cout << 1; }"})
    build = "$CXX -c main.cpp && $AR rc libmain.a main.o && $CXX libmain.a -o program"
    run = beside_host(project, {"arch": "aarch64", "compiler": str(home / "own-gcc")}, build=build).run("--strict")
    assert (run.code, run.remarks) == (0, []), run
    # A bundle finds them too, and not Debian's, which are in the usual place.
    program = """
        #include <dlfcn.h>
        #include <iostream>
        int main() { Dl_info found; dladdr((void *)&std::terminate, &found); std::cout << found.dli_fname; }
    """
    assert project.write({"main.cpp": program}).run().red_cells() == {"own/debug"}
    assert f"{home}/gcc/libstdc++" in bundle_says(project, tmp_path)


def test_behind_ccache_a_new_header_is_seen_and_lines_are_counted(project, tmp_path):
    need("ccache", "aarch64-linux-gnu-gcc")
    project.write(
        {"main.c": "#include <v.h>\nint main(void) { return V; }", "old/v.h": "#define V 0", "new/other.h": ""}
    )
    target = {"arch": "aarch64", "compiler": "ccache aarch64-linux-gnu-gcc", "env": {"CCACHE_DIR": str(tmp_path / "c")}}
    beside_host(project, target, build="$CC -Inew -Iold -c main.c && $CC main.o -o program", compare="status")
    run = project.run("--coverage", "--strict")
    assert run.code == 0 and "0 never run, 1 run" in run.stdout, run
    assert "own/debug" in project.write({"new/v.h": "#define V 1"}).run().red_cells()


def test_one_command_for_two_architectures_shares_no_build(project, tmp_path):
    need("clang", "aarch64-linux-gnu-gcc")
    project.write({"main.c": HELLO, "own-cc": '#!/bin/sh\nexec clang "$@"'})
    targets = {"x86_64": {"compiler": "./own-cc"}, "own": {"arch": "aarch64", "compiler": "./own-cc"}}
    assert project.matrix(targets, p=command_suite()).run().code == 0
    # The bundle keeps the --target that xrun has added.
    assert project.write({"main.c": "int main(void) { return (char)-1 > 0; }"}).run().red_cells() == {"own/debug"}
    assert "Reproduced" in bundle_says(project, tmp_path)


def test_a_bundle_takes_a_compiler_of_several_words(project, tmp_path):
    project.write({"main.c": "int main(void) { return 7; }"})
    suite = command_suite(build="$CC -c main.c && $CC main.o -o program", compare="status")
    assert project.matrix({"x86_64": {"compiler": "env gcc -pipe"}}, p=suite).run().code == 1
    done = project.xrun("repro", project.out, "x86_64/debug", "run", "--bundle", tmp_path / "bundle")
    assert "was tried, and reproduces the finding" in done.stdout, done


def test_a_specs_file_beside_the_matrix(project):
    project.write({"main.c": "int main(void) { return FROM_SPECS; }", "own.specs": "*cpp:\n+ -DFROM_SPECS=0\n\n"})
    targets = {"x86_64": {"compiler": "gcc -specs=own.specs"}}
    assert project.matrix(targets, p=command_suite(compare="status")).run().code == 0


@pytest.mark.parametrize(
    ("target", "build", "complaint"),
    [
        ({"arch": "x86_64", "compiler": "env gcc -specs=absent.specs"}, "$CC main.c", "cannot read spec file"),
        ({"arch": "aarch64", "compiler": "/usr/bin/gcc"}, "$CC main.c", "says that it builds for x86_64-linux-gnu"),
        ({"arch": "x86_64"}, "./script", "lacks that file or its `#!` interpreter"),
        ({"arch": "x86_64", "compiler": "./wrapper"}, "$FC main.f90", "this target has no Fortran compiler"),
        ({"arch": "x86_64", "compiler": "./wrapper"}, '"$FC" main.f90', "this target has no Fortran compiler"),
        ({"arch": "x86_64", "compiler": "./wrapper"}, "absent-tool && $FC main.f90", "absent-tool: not found"),
    ],
)
def test_a_tool_that_cannot_do_the_job_is_named(project, target, build, complaint):
    project.write({"main.c": HELLO, "script": "#!/absent", "wrapper": '#!/bin/sh\nexec gcc "$@"'})
    case = project.matrix({"own": target}, p=command_suite(build=build)).run().case("own/debug", "run")
    assert case["status"] == "error" and complaint in case["message"], case


def test_a_compiler_for_the_right_architecture_is_not_blamed_for_a_probe_that_does_not_run(project):
    target = {"arch": "x86_64", "compiler": "/usr/bin/gcc -Wl,--dynamic-linker=/absent"}
    run = project.write({"main.c": HELLO}).matrix({"own": target}, p=command_suite()).run()
    error = run.cell("own/debug")["error"]
    assert "the probe did not run" in error and "builds for" not in error, run


@pytest.mark.slow
@pytest.mark.xdist_group("packages")
def test_a_version_finds_its_release(project):
    assert subprocess.run(["sh", "-c", "command -v s390x-linux-gnu-gcc-14"], timeout=10).returncode
    run = beside_host(project.write({"main.c": HELLO}), {"arch": "s390x", "compiler": "gcc-14"}).run()
    cell = run.cell("own/debug")
    assert run.code == 0 and cell["traits"]["release"] == "trixie" and " 14." in cell["compiler"], run
