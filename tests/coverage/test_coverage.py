"""`--coverage` on real builds. Each line of the fixture that is not common to all targets names its part."""

import json
import re
import subprocess

import pytest

from support import FIXTURES, command_suite, need

FIXTURE = FIXTURES / "coverage"
KERNELS = """
    import numpy as np
    from xrun import Case, kernel

    @kernel(header="choice.h", sources=["sum.c"], returns=np.float32)
    def sum(rng):
        yield Case("four", args={"x": np.ones(4, np.float32), "n": np.int32(4)})
"""


def marked(*parts):
    """The lines whose closing comment names one of these parts."""
    return {
        (str(path.relative_to(FIXTURE)), number)
        for path in FIXTURE.rglob("*.[ch]")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (found := re.search(r"\S +/\* ([\w, ]+) \*/$", line)) and set(parts) & set(found[1].split(", "))
    }


def listed(run, kind, folder=FIXTURE):
    """The lines of a list, without those that are blank or only a comment."""
    return {
        (gap["file"], number)
        for gap in run.results["coverage"][kind]
        for number in range(gap["first"], gap["last"] + 1)
        if not re.match(r"\s*(/\*|$)", (folder / gap["file"]).read_text().splitlines()[number - 1])
    }


def shown(run, kind, folder):
    return sorted((folder / name).read_text().splitlines()[at - 1].strip() for name, at in listed(run, kind, folder))


def cross_tools(*triplets):
    need(*(f"{each}-linux-gnu-gcc" for each in triplets))


def test_two_matrices_give_exactly_their_lines_and_diff_shows_what_was_lost(project, tmp_path):
    cross_tools("aarch64", "s390x", "powerpc64le")
    project.copy(FIXTURE).matrix(["x86_64", "aarch64"], "release", sum={"cmake": "."})
    first = project.run("--coverage", "--strict", out=tmp_path / "first")
    assert first.code == 0, first
    assert listed(first, "never_compiled") == marked("s390x", "vsx", "portable")
    assert listed(first, "never_run") == marked("unrun", "unused")
    assert "simd/vsx.c, 5 lines under `__VSX__`: add ppc64le (no build reads this file)" in first.stdout
    assert "sum.c, 3 lines under `WAY == 3`: add s390x (lines 20-22)" in first.stdout
    assert "sum.c, 2 lines in eight under `WAY == 2`: compiled for aarch64 (lines 16-17)" in first.stdout
    assert first.results["coverage"]["never_run"][0]["function"] == "eight"
    assert "simd/vsx.c, 5 lines under" in (first.folder / "summary.md").read_text()
    assert "simd/vsx.c, 5 lines under" in (first.folder / "report.html").read_text()
    assert "--coverage" not in first.build_log("aarch64/release")

    suite = command_suite("main.c sum.c simd/vsx.c")
    second = project.matrix(["s390x", "ppc64le", "x86_64"], sum=suite).run("--coverage", out=tmp_path / "second")
    assert second.code == 0, second
    assert listed(second, "never_compiled") == marked("neon", "portable")
    assert listed(second, "never_run") == marked("unrun", "unused") - marked("neon")
    assert "under `WAY == 2`: add aarch64 " in second.stdout

    changes = json.loads(project.xrun("diff", first.folder, second.folder, "--json").stdout)["changes"]
    assert [(each["case"], each["detail"]) for each in changes if each["kind"] == "uncovered"] == [
        ("choice.h", "line 8, no longer compiled"),
        ("sum.c", "lines 10-18, no longer compiled"),
    ]


@pytest.mark.slow_on_docker
def test_a_kernel_suite_on_every_backend(project, backend):
    cross_tools("aarch64")
    project.copy(FIXTURE).write({"k.py": KERNELS})
    project.matrix({"x86_64": None, "arm": backend.target("aarch64")}, "release", sum={"kernels": "."})
    run = project.run("--coverage", "--strict")
    assert run.code == 0, run
    unbuilt = {each for each in listed(run, "never_compiled") if each[0] == "main.c"}
    assert len(unbuilt) == 7
    assert listed(run, "never_compiled") - unbuilt == marked("s390x", "vsx", "portable")
    assert listed(run, "never_run") == marked("unrun", "unused")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cmake", "meson", "autotools"])
def test_project_suites_on_every_backend_also_with_a_warm_cache(project, backend, kind):
    cross_tools("aarch64")
    project.copy(FIXTURE).write(
        {
            "meson.build": "project('sum', 'c')\ntest('main', executable('main', 'main.c', 'sum.c'))\n",
            "configure.ac": "AC_INIT([sum], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\n"
            "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
            "Makefile.am": "check_PROGRAMS = main\nmain_SOURCES = main.c sum.c\nTESTS = main\n",
        }
    )
    project.matrix({"x86_64": None, "arm": backend.target("aarch64")}, "release", sum={kind: "."})
    for _ in range(2):
        run = project.run("--coverage", "--strict")
        assert run.code == 0, run
        assert listed(run, "never_compiled") == marked("s390x", "vsx", "portable")
        assert listed(run, "never_run") == marked("unrun", "unused")


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"backend": "vm"}, {"release": "trixie"}, {"compiler": "clang"}], ids=str)
def test_a_guest_another_release_and_clang(project, keys):
    cross_tools("aarch64")
    project.copy(FIXTURE).matrix({"x86_64": None, "aarch64": keys}, "release", sum={"cmake": "."})
    run = project.run("--coverage", "--strict")
    assert run.code == 0, run
    assert listed(run, "never_compiled") == marked("s390x", "vsx", "portable")
    assert listed(run, "never_run") == marked("unrun", "unused")


@pytest.mark.slow
def test_merged_shards_have_the_coverage_of_the_whole_run(project, tmp_path):
    cross_tools("aarch64", "s390x")
    project.copy(FIXTURE).matrix(["x86_64", "aarch64", "s390x"], sum=command_suite("main.c sum.c"))
    shards = [project.run("--coverage", "--shard", f"{n}/2", out=tmp_path / f"shard{n}").folder for n in (1, 2)]
    merged = project.finish(project.start("merge", *shards, "--out", tmp_path / "merged"), tmp_path / "merged")
    whole = project.run("--coverage")
    assert listed(merged, "never_compiled") == marked("vsx", "portable")
    assert merged.results["coverage"] == whole.results["coverage"]
    project.run("--shard", "2/2", out=shards[1])
    refused = project.xrun("merge", *shards, "--out", tmp_path / "other")
    assert (refused.code, "use of --coverage" in refused.stderr) == (2, True)


def test_a_crash_gets_a_note_and_does_not_lose_the_other_cases(project):
    source = """
        #include <stdlib.h>
        int pick(int n) {
            if (n == 1)
                return 10;
            if (n == 2)
                abort();
            return 30;
        }
    """
    kernels = """
        import numpy as np
        from xrun import Case, kernel

        @kernel(header="pick.h", sources=["pick.c"], returns=np.int32)
        def pick(rng):
            for n in (1, 2, 3):
                yield Case(str(n), args={"n": np.int32(n)})
    """
    project.write({"pick.c": source, "pick.h": "int pick(int n);\n", "k.py": kernels})
    run = project.matrix(["x86_64"], own={"kernels": "."}).run("--coverage")
    assert run.code == 1, run
    assert shown(run, "never_run", project.folder) == ["abort();"]
    assert run.results["coverage"]["never_run"][0]["may_have_run"]
    assert "pick[2] crashed or was killed in x86_64/debug, and left no counts" in run.stdout


def test_the_real_flags_decide_what_was_compiled_and_an_edit_is_followed(project, tmp_path):
    source = """
        #include <stdio.h>
        #define NOTHING(x)
        static int twice(int n) {
            return 2 * n;
        }
        int main(int count, char **words) {
        #ifdef __OPTIMIZE__
            NOTHING(optimised)
        #else
            puts("plain");
        #endif
            if (count > 1)
                count = twice(count);
            return puts("1") < 0;
        }
    """
    project.write({"main.c": source}).matrix(
        ["x86_64"], "release", a=command_suite(run="./program x", compare="status")
    )
    first = project.run("--coverage", out=tmp_path / "first")
    assert shown(first, "never_compiled", project.folder) == ['puts("plain");']
    assert not listed(first, "never_run", project.folder)
    info = (first.folder / "coverage.info").read_text().splitlines()
    assert {f"SF:{project.folder}/main.c", "FNDA:1,twice", "DA:4,1", "DA:10,0"} <= set(info)

    project.write({"main.c": "\n        /* moved down */" + source.replace("count > 1", "count > 5")})
    second = project.run("--coverage", out=tmp_path / "second")
    diff = project.xrun("diff", first.folder, second.folder)
    assert diff.code == 1
    assert "No longer covered (1)\n  main.c: lines 4-5, 14, no longer run" in diff.stdout
    assert project.xrun("diff", second.folder, first.folder).code == 0

    assert "coverage" not in project.run(out=second.folder).results
    assert not (second.folder / "coverage.info").exists()
    assert "Coverage is not compared" in project.xrun("diff", first.folder, second.folder).stdout


def test_a_build_that_cannot_be_measured_is_a_warning_and_keeps_the_verdict(project):
    source = "#include <unistd.h>\nint main(void) { _exit(0); }\n"
    project.write({"main.c": source}).matrix(["x86_64"], a=command_suite(compare="status"))
    run = project.run("--coverage", "--strict")
    assert (run.code, run.red_cells()) == (3, set())
    assert "the coverage of x86_64/debug is incomplete: no program wrote its counts" in run.stdout


@pytest.mark.slow
def test_genhtml_reads_the_lcov_file(project, tmp_path):
    need("genhtml")
    project.copy(FIXTURE).matrix(["x86_64"], sum=command_suite("main.c sum.c", compare="status"))
    info = project.run("--coverage").folder / "coverage.info"
    done = subprocess.run(["genhtml", "-o", tmp_path / "html", info], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "html" / "index.html").exists()


def test_code_that_gcov_says_nothing_of(project):
    source = """
        #define NAME plain
        #include "copies.def"
        #undef NAME
        #define NAME with_avx2
        #include "copies.def"
        template <class T> struct Box {
            T value;
            Box(T x) : value{x} {
                value += 1;
            }
        };
        int main(int count, char **) {
            int unset;
            if (sizeof(long) == 4)
                count = 4;
            if (sizeof(long) == 8)
                return plain(count);
            return 9;
        }
    """
    project.write({"main.cpp": source, "copies.def": "static int NAME(int n) { return n - 1; }\n", "a.cu": ""})
    project.write({"arguments": "main.cpp -o 'the program'\n"})
    suite = {"build": "$CXX $CXXFLAGS @arguments", "run": "'./the program'", "compare": "status"}
    run = project.matrix(["x86_64"], a=suite).run("--coverage", "--strict")
    assert (run.code, run.results["coverage"]["never_compiled"]) == (0, []), run
    in_main = [line for line in shown(run, "never_run", project.folder) if "NAME" not in line]
    assert in_main == ["count = 4;", "return 9;", "value += 1;"]
    assert (
        "copies.def, 1 line in with_avx2: compiled for x86_64 (line 1; they ran only in another function" in run.stdout
    )
    assert "are not measured: a.cu" in run.stdout


def test_a_build_that_needs_its_dependency_file_and_the_optimiser(project):
    source = "inline int less(int n) { return n - 1; }\nint main(int count, char **words) { return less(count); }\n"
    build = "$CC $CFLAGS -MD -c main.c && test -f main.d && $CC main.o -o program"
    project.write({"main.c": source}).matrix(["x86_64"], "release", a=command_suite(build=build, compare="status"))
    run = project.run("--coverage", "--strict")
    assert run.code == 0 and run.results["coverage"]["lines_run"], run
    assert "a does not build with -O0 in x86_64/release, so its optimised build was counted" in run.stdout
