"""Every object in a tested program is accounted for, and the build's flags and the cell's are reconciled."""

import subprocess

import pytest

from support import Project, need

FILES = {
    "main.c": "int core(void);\nint main(void) { return core(); }",
    "core.c": "int core(void) { return 0; }",
    "alone.c": "int main(void) { return 0; }",
    "unused.c": "int unused(void) { return 0; }",
    "loads.c": '#include <dlfcn.h>\nint main(void) { return !dlopen("./plugin.so", RTLD_NOW); }',
}
HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
LINK = "$CC main.c core.o -o t"
BUILDS = {
    "an object": (f"gcc -c core.c && {LINK}", "core.o"),
    "removed and moved": (f"gcc -c core.c && {LINK} && rm core.o && strip t && mv t u && cp u t", "core.o"),
    "in an archive": ("gcc -c core.c && ar rc libc1.a core.o && $CC main.c -L. -lc1 -o t", "core.o in libc1.a"),
    "partly linked": ("gcc -c core.c -o a.o && $CC -c unused.c && ld -r a.o unused.o -o core.o && " + LINK, "core.o"),
    "unsigned": ("gcc -fno-ident -c core.c && ar rc libc1.a core.o && $CC main.c -L. -lc1 -o t", "core.o in libc1.a"),
    "without its signature": (f"gcc -c core.c && objcopy -R .comment core.o && {LINK}", "core.o"),
    "as assembly": ("gcc -S core.c && $CC main.c core.s -o t", "core.s"),
    "for link-time optimisation": (f"gcc -flto -c core.c && {LINK} -flto", "core.o"),
    "elsewhere": ('gcc -c core.c -o "$AWAY/core.o" && $CC main.c "$AWAY/core.o" -o t', "core.o"),
    "a library": ("gcc -shared -fPIC core.c -o libc1.so && $CC main.c -L. -lc1 -Wl,-rpath,. -o t", "libc1.so"),
    "in a library": ("gcc -fPIC -c core.c && $CC -shared core.o -o libc1.so && $CC main.c ./libc1.so -o t", "core.o"),
    "a plug-in": ("gcc -shared -fPIC core.c -o plugin.so && $CC loads.c -o t", "plugin.so"),
    "all with the cell's": (f"$CC -c core.c && objcopy -g core.o && {LINK}", ""),
    "renamed": ("$CC -c core.c -o a.o && ld -r a.o -o core.o && " + LINK, ""),
    "a tool of the build": ("gcc -c core.c && $CC main.c core.o -o tool && $CC alone.c -o t", ""),
    "a member that is not used": ("gcc -c unused.c && $CC -c core.c && ar rc x.a *.o && $CC main.c x.a -o t", ""),
    "data and assembly": ("ld -r -b binary core.c -o a.o && as /dev/null -o b.o && $CC alone.c a.o b.o -o t", ""),
    "a library that is not loaded": ("gcc -shared -fPIC core.c -o plugin.so && $CC alone.c -o t", ""),
}


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("gcc", "make", "cmake", "ninja", "aarch64-linux-gnu-gcc", "qemu-aarch64-static")


def suite(build, **keys):
    return {"build": build, "run": "./t", "compare": "status", **keys}


def shell(project, script):
    subprocess.run(["sh", "-ec", script], cwd=project.folder, check=True, timeout=120)


def warnings(run):
    return "\n".join(run.remarks)


def test_what_another_compiler_made_during_the_build(tmp_path):
    project = Project(tmp_path / "project").write(FILES)
    suites = {
        f"s{index}": suite(build, env={"AWAY": str(tmp_path)}) for index, (build, _) in enumerate(BUILDS.values())
    }
    suites["late"] = suite("true", run=f"gcc -c core.c && {LINK} && ./t")
    suites["meant"] = suite(f"gcc -c core.c && {LINK}", prebuilt=["core.o", "typo/*.a"])
    run = project.matrix("host", **suites).run()
    for index, (name, (_, culprit)) in enumerate(BUILDS.items()):
        case = run.case("host/debug", "run", f"s{index}")
        assert case["status"] == ("error" if culprit else "identical"), (name, case)
        assert not culprit or f"{culprit} with a compiler of its own choice" in case["message"], (name, case)
    assert [run.case("host/debug", "run", name)["status"] for name in ("late", "meant")] == ["error", "identical"]
    (warning,) = run.remarks
    assert "'typo/*.a' under `prebuilt` matches no file" in warning


def test_code_that_nothing_is_known_about_is_a_gap(project):
    build = f"gcc -c core.c && strip --strip-unneeded -R .comment core.o && {LINK}"
    run = project.write(FILES).matrix("host", s=suite(build)).run()
    assert run.code == 3 and "core.o has been stripped, so xrun cannot tell" in warnings(run), run


@pytest.mark.slow_on_docker
def test_a_cross_compiler_that_a_cmake_project_calls_itself(project, backend):
    text = """
        add_custom_command(OUTPUT core.o COMMAND aarch64-linux-gnu-gcc -c ${CMAKE_SOURCE_DIR}/core.c)
        add_executable(t main.c core.o)
        add_executable(u alone.c)
        add_test(NAME t COMMAND t)
        add_test(NAME u COMMAND u)
    """
    project.write(FILES | {"CMakeLists.txt": HEAD + text})
    matrix = {"targets": {"arm": backend.target("aarch64")}, "profiles": "debug", "reference": "arm"}
    project.write({"matrix.yaml": matrix | {"suites": {"p": {"cmake": "."}}}})
    for _ in ("cold", "warm"):
        assert project.run().statuses("arm/debug") == {"t": "error", "u": "identical"}


KERNEL = """
    from xrun import Case, kernel

    @kernel(header="core.h", returns="int32")
    def core(rng):
        yield Case("", {}, expect={"return": 0})
"""
WITH_THE_TREE = {
    "archive": suite("$CC main.c vendor/libcore.a -o t"),
    "copied": suite("cp vendor/libcore.a copy.a && $CC main.c copy.a -o t"),
    "object": suite("$CC main.c vendor/blob.o -o t"),
    "program": {"run": "vendor/program", "compare": "status"},
    "cmake": {"cmake": "."},
    "kernel": {"kernels": "api", "ldflags": "-Lvendor", "libs": "core"},
}


@pytest.mark.parametrize("named", [False, True])
def test_what_came_with_the_tree_is_a_warning_unless_it_is_named(project, named):
    text = "add_executable(t main.c)\ntarget_link_libraries(t ${CMAKE_SOURCE_DIR}/vendor/libcore.a)\nadd_test(t t)"
    project.write(FILES | {"CMakeLists.txt": HEAD + text, "api/k.py": KERNEL, "api/core.h": "int core(void);"})
    shell(
        project,
        "mkdir vendor; cd vendor; gcc -c ../core.c -o blob.o; ar rc libcore.a blob.o; gcc ../alone.c -o program",
    )
    keys = {"prebuilt": ["vendor/*"]} if named else {}
    suites = {name: each | keys for name, each in WITH_THE_TREE.items()}
    suites["kernel"]["ldflags"] = f"-L{project.folder}/vendor"
    run = project.matrix("host", **suites).run("--strict")
    assert set(run.statuses("host/debug").values()) == {"identical"}, run
    warned = {line.split()[2].rstrip(":") for line in run.remarks if "built beforehand" in line}
    assert (run.code, warned) == ((0, set()) if named else (3, WITH_THE_TREE.keys())), run


def test_another_compiler_in_a_library_that_kernels_link(project):
    text = (
        "add_custom_command(OUTPUT core.o COMMAND gcc -c ${CMAKE_SOURCE_DIR}/core.c)\nadd_library(lib unused.c core.o)"
    )
    project.write(FILES | {"CMakeLists.txt": HEAD + text, "api/k.py": KERNEL, "api/core.h": "int core(void);"})
    run = project.matrix("host", api={"kernels": "api", "cmake": ".", "link": "lib"}).run()
    assert run.code == 3 and "core.o in build/liblib.a" in run.case("host/debug", "core")["message"], run


@pytest.mark.parametrize(
    ("target", "own", "warns"),
    [
        ("-march=armv8.2-a+sve", "-march=armv8-a", True),
        ("-mcpu=a64fx", "-march=armv8.2-a", True),
        ("-march=armv8-a+nosimd", "-march=armv8-a", True),
        ("-march=armv8.2-a", "-march=armv8.4-a+sve", False),
        ("-march=armv8.2-a+sve", "-mtune=cortex-a53", False),
    ],
)
def test_a_build_that_undoes_the_targets_cpu_flags(project, target, own, warns):
    project.write(FILES)
    build = f"$CC $CFLAGS {own} -c core.c && {LINK}"
    overrides = {"target": "arm", "build": build}
    targets = {"arm": {"arch": "aarch64", "cpu": "max", "flags": target}}
    run = project.matrix(targets, p=suite("$CC alone.c -o t", overrides=overrides)).run()
    assert (
        run.code == (3 if warns else 0) and (f"{own} undoes the target's {target} for core.c" in warnings(run)) == warns
    ), run


def test_a_flag_that_protects_a_file_holds(project):
    checks = "#if defined __FAST_MATH__ != FAST\n#error\n#endif\n"
    project.write({"main.c": checks + FILES["main.c"], "core.c": checks + FILES["core.c"]})
    project.write({"shift.c": "int main(int count, char **words) { return (-count << 1) != -2; }"})
    main = f"{LINK} -DFAST=1"
    suites = {
        "before": suite(f"$CC -fno-fast-math $CFLAGS -DFAST=0 -c core.c && {main}"),
        "file": suite(f"echo -fno-fast-math >flags && $CC @flags -DFAST=0 -c core.c && {main}"),
        "taken_back": suite(f"$CC -fno-fast-math -O1 -ffast-math -DFAST=1 -c core.c && {main}"),
        "shift": suite("$CC $CFLAGS -fno-sanitize=shift shift.c -o t $LDFLAGS"),
        "everywhere": suite("$CC -fno-sanitize=all shift.c -o t"),
    }
    flags = "-O2 -ffast-math -fsanitize=undefined -fno-sanitize-recover=all"
    run = project.matrix("host", {"fast": {"flags": flags}}, **suites).run()
    assert run.code == 3 and "before: the build's own -fno-fast-math holds for core.c" in run.stdout, run
    (warning,) = run.remarks
    assert (
        warning.startswith("Gap (overruled-flag): everywhere")
        and "undoes the profile's -fsanitize=undefined in every file" in warning
    )


def test_a_project_that_turns_assertions_off_itself(project, backend):
    main = "#include <assert.h>\nint main(void) { assert(0); }"
    project.write({"main.c": main, "own.c": "#define NDEBUG\n" + main, "config.h": "#define NDEBUG 1"})
    suites = {
        "source": suite("$CC -c own.c && ar rc x.a own.o && $CC x.a -s -o t"),
        "header": suite("$CC -pedantic -Wall -Werror -include config.h main.c -o t"),
        "flag": suite("$CC -flto -Wp,-DNDEBUG main.c -o t"),
    }
    run = project.matrix({"here": backend.target()}, ["debug", "release"], **suites).run("-t", "here")
    assert run.code == 3 and len(run.remarks) == 3 and "release" not in warnings(run), run
    assert warnings(run).count("assertions are off in main.c") == 2 and "assertions are off in own.c" in warnings(run)


def test_a_test_that_loads_an_installed_copy_of_the_library(project, tmp_path):
    text = "add_library(core SHARED core.c)\nadd_executable(t main.c)\ntarget_link_libraries(t core)\nadd_test(t t)"
    project.write(FILES | {"CMakeLists.txt": HEAD + text})
    shell(project, f"gcc -shared -fPIC core.c -o {tmp_path}/libcore.so && gcc main.c -L{tmp_path} -lcore -o ../tool")
    build = "$CC -shared -fPIC core.c -o libcore.so && $CC main.c -L. -lcore -o t"
    own = suite(build, run=f"{tmp_path}/tool && LD_LIBRARY_PATH=. ./t")
    target = {"host": {"env": {"LD_LIBRARY_PATH": str(tmp_path)}}}
    run = project.matrix(target, cmake={"cmake": "."}, make=suite(build), own=own).run()
    assert run.code == 3 and warnings(run).count(f"loads {tmp_path}/libcore.so, and not") == 2, run
    assert "): own" not in warnings(run)


def test_what_is_overruled_is_reported_when_the_build_fails(project):
    project.write({"main.c": "#ifndef __OPTIMIZE__\n#error needs optimisation\n#endif"})
    profiles = {"plain": {"flags": "-O0 -ffp-contract=off"}}
    run = project.matrix("host", profiles, p=suite("$CC -O2 -ffp-contract=fast main.c -o t")).run()
    assert run.code == 1 and "overrules the build's own -O2 -ffp-contract=fast" in run.stdout, run


def test_a_source_that_git_ignores(project):
    ignored = ["gen_test.c", "more/deep.cpp", "config.h", "old/x.c", "old/x.o", "env/pyvenv.cfg", "env/a.h", "run.log"]
    project.write(FILES | dict.fromkeys(ignored, "") | {".gitignore": "gen_*\nmore\nconfig.h\nold\nenv\n*.log"})
    shell(project, "git init -q")
    build = "touch config.h && $CC alone.c -o t"
    run = project.matrix("host", p=suite(build), listed=suite(build, files="*.c")).run()
    (warning,) = run.remarks
    assert (
        warning.startswith("Gap (git-ignored): p ")
        and "did not get gen_test.c, more/deep.cpp, which git ignores" in warning
    )


def test_a_kernel_that_turns_assertions_off_itself(project):
    kernel = "from xrun import Case, kernel\n@kernel(sources='f.c', header='f.h', returns='int32')\n"
    kernel += "def f(rng):\n    yield Case('1', {'x': 1}, expect={'return': 1})\n"
    source = "#define NDEBUG\n#include <assert.h>\nint f(int x) { assert(0); return x; }"
    project.write({"k.py": kernel, "f.h": "int f(int x);", "f.c": source})
    for _ in ("cold", "warm"):
        (line,) = project.matrix("host", "debug, release", k={"kernels": "."}).run().remarks
        assert "k in host/debug: the project defines NDEBUG itself, so assertions are off in f.c" in line


def test_test_data_that_git_ignores(project):
    folders = ("testdata", "more/vectors", "unused_data", "made_data")
    files = {f"{folder}/a.bin": "" for folder in folders} | {"more/vectors/.gitkeep": "", ".gitignore": "*.bin"}
    project.write(FILES | files | {"check.sh": "./t testdata more/vectors made_data", "README": "unused_data"})
    shell(project, "git init -q")
    run = project.matrix("host", p=suite("mkdir -p made_data && touch made_data/b && $CC alone.c -o t")).run()
    (gap,) = run.remarks
    assert run.code == 3 and "did not get more/vectors/, testdata/, which git ignores" in gap
