"""What is built again in a CMake project, what is not, and what keeps the cache within its limit."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from support import XRUN, Project, command_suite, need, path_without

HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
TWO_FILES = HEAD + "add_executable(t main.c other.c)\nadd_test(NAME t COMMAND t)\n"
SOURCES = {"main.c": "int other(void);\nint main(void) { return other(); }", "other.c": "int other(void) { return 0; }"}
KERNEL = """
    from xrun import Case, kernel

    @kernel(sources="one.c", header="one.h", returns="int32")
    def one(rng):
        yield Case("", {}, expect={"return": 1})
"""
ONE = {"k.py": KERNEL, "one.h": "int one(void);", "one.c": '#include "one.def"\nint one(void) { return ONE; }'}


@pytest.fixture(autouse=True)
def tools():
    need("gcc", "strace", "cmake", "ninja")


class Logged:
    """A CMake project whose compiler keeps a log."""

    def __init__(self, project, files):
        self.project, self.log = project, project.folder.parent / "compiler.log"
        project.write({"cc": f'#!/bin/sh\necho "$*" >>{self.log}\nexec gcc "$@"\n', **SOURCES, **files})
        project.matrix({"host": {"compiler": "./cc"}}, p={"cmake": "."})

    def run(self):
        """The exit status, and the project's files that were compiled."""
        self.log.write_text("")
        self.last = self.project.run()
        return self.last.code, sorted(re.findall(r"-c \S+/source/(\w+)\.c", self.log.read_text()))


def test_only_what_an_edit_reaches_is_built_again(project):
    built = Logged(project, {"CMakeLists.txt": TWO_FILES})
    assert built.run() == (0, ["main", "other"])
    project.write({"notes.txt": "new"})
    project.env |= {"COLUMNS": "77", "SSH_TTY": "/dev/pts/9"}
    assert built.run() == (0, [])
    assert "CompilerId" not in built.log.read_text()
    project.write({"other.c": "int other(void) { return 1; }"})
    assert built.run() == (1, ["other"])
    assert "CompilerId" not in built.log.read_text()
    project.write({"CMakeLists.txt": "slip(\n" + TWO_FILES})
    assert built.run() == (1, [])
    project.write({"CMakeLists.txt": TWO_FILES + "add_executable(u third.c)", "third.c": "int main(void) {}"})
    assert built.run() == (1, ["third"])


def test_steps_that_run_side_by_side_lose_none_of_their_inputs(project):
    names = [f"part{index:02}" for index in range(30)]
    text = TWO_FILES + f"target_sources(t PRIVATE {'.c '.join(names)}.c)"
    parts = {f"{name}.c": '#include "common.h"' for name in names}
    built = Logged(project, parts | {"common.h": "", "CMakeLists.txt": text})
    assert built.run() == (0, ["main", "other", *names])
    project.write({"common.h": "/* edited */", "CMakeLists.txt": text + "\n"})
    assert built.run() == (0, names)
    project.write({"CMakeLists.txt": text})
    assert built.run() == (0, [])


@pytest.mark.parametrize(
    "asks",
    [
        "file(\n  SIZE ${CMAKE_SOURCE_DIR}/data size)",
        "execute_process(COMMAND stat --printf %s ${CMAKE_SOURCE_DIR}/data OUTPUT_VARIABLE size)",
    ],
)
def test_a_size_that_is_taken_while_configuring_is_an_input(project, asks):
    text = f"{TWO_FILES}{asks}\ntarget_compile_definitions(t PRIVATE SIZE=${{size}})"
    built = Logged(project, {"CMakeLists.txt": text, "data": "", "other.c": "int other(void) { return SIZE; }"})
    assert built.run()[0] == 0
    project.write({"data": "x"})
    assert built.run()[0] == 1


def test_a_program_that_the_project_no_longer_has_is_gone(project):
    uses_tool = 'add_test(NAME u COMMAND sh -c "./t && ./tool")\n'
    built = Logged(project, {"CMakeLists.txt": TWO_FILES + uses_tool + "add_executable(tool main.c other.c)"})
    assert built.run()[0] == 0
    project.write({"CMakeLists.txt": TWO_FILES + uses_tool})
    assert built.run() == (1, [])


def test_a_project_that_rewrites_its_own_sources_is_not_compiled_in_every_run(project):
    rewrites = "configure_file(value.h.in ${CMAKE_SOURCE_DIR}/value.h)\n"
    files = {"value.h": "#define VALUE 9", "value.h.in": "#define VALUE 0", "CMakeLists.txt": TWO_FILES + rewrites}
    built = Logged(project, files | {"other.c": '#include "value.h"\nint other(void) { return VALUE; }'})
    assert built.run() == (0, ["main", "other"])
    assert built.run() == (0, [])
    project.write({"value.h.in": "#define VALUE 1"})
    assert built.run() == (1, ["other"])


def test_a_header_that_the_build_now_makes_hides_an_old_one(project):
    makes = """
        add_custom_target(early COMMAND sh ${CMAKE_SOURCE_DIR}/make.sh)
        add_dependencies(t early)
        target_include_directories(t PRIVATE ${CMAKE_BINARY_DIR} include)
    """
    files = {"make.sh": "", "include/value.h": "#define VALUE 0", "CMakeLists.txt": TWO_FILES + makes}
    built = Logged(project, files | {"other.c": "#include <value.h>\nint other(void) { return VALUE; }"})
    assert built.run()[0] == 0
    project.write({"make.sh": "echo '#define VALUE 1' >value.h"})
    assert built.run() == (1, ["other"])


def test_a_build_may_run_a_sanitized_program_and_leave_a_process_behind(project):
    steps = 'add_custom_command(TARGET t POST_BUILD COMMAND t COMMAND sh -c "sleep 600 >/dev/null 2>&1 &" VERBATIM)'
    project.write({"CMakeLists.txt": TWO_FILES + steps, **SOURCES})
    run = project.matrix("host", {"asan": {"flags": "-fsanitize=address"}}, p={"cmake": ".", "build_timeout": 60}).run()
    assert run.code == 0, run


def test_a_damaged_cache_is_built_again(project, tmp_path):
    project.env["XRUN_CACHE"] = str(tmp_path / "cache")
    built = Logged(project, {"CMakeLists.txt": TWO_FILES})
    assert built.run()[0] == 0
    for pattern, compiled in (("**/other.c.o", ["other"]), ("record.json", ["main", "other"])):
        (path,) = (tmp_path / "cache/builds").glob(f"cmake-*/{pattern}")
        path.write_bytes(path.read_bytes().replace(b"e", b"f"))
        assert built.run() == (0, compiled)


def test_where_strace_does_not_work_nothing_is_kept(project, tmp_path):
    project.env["PATH"] = path_without(tmp_path, "strace")
    shutil.copy("/bin/false", tmp_path / "bin/strace")
    built = Logged(project, {"CMakeLists.txt": TWO_FILES})
    for _ in range(2):
        assert built.run() == (0, ["main", "other"])
    assert "not kept for the next run" in built.last.stdout + built.last.stderr
    project.write(ONE | {"one.def": "#define ONE 1"}).matrix("host", k={"kernels": "."})
    assert [project.run().code, project.write({"one.def": "#define ONE 2"}).run().code] == [0, 1]


@pytest.mark.slow_on_docker
def test_a_header_that_hides_another_is_noticed_on_every_backend(project, backend):
    project.write(ONE | {"late/one.def": "#define ONE 1"})
    project.matrix({"x86_64": backend.target()}, k={"kernels": ".", "flags": "-Ilate"})
    assert project.run().code == 0
    assert project.write({"one.def": "#define ONE 2"}).run().statuses("x86_64/debug") == {"one": "differs"}


def test_another_run_does_not_take_away_the_harness_that_this_one_links(project, tmp_path):
    """Just before the link, a run with another environment begins to make the harness again, and cannot finish."""
    other = Project(tmp_path / "other/project").write(ONE | {"one.def": "#define ONE 1"})
    again = f"OTHER=yes XRUN_CACHE={os.environ['XRUN_CACHE']}"
    compiler = f"""
        #!/bin/sh
        case "$OTHER $*" in
        yes*harness-*) touch {tmp_path}/interfered; exit 1 ;;
        " "*builds/*.o\\ *builds/*.o\\ *) {again} {" ".join(XRUN)} {other.folder}/matrix.yaml >/dev/null 2>&1 ;;
        esac
        exec gcc "$@"
    """
    project.write(ONE | {"one.def": "#define ONE 1", "cc": compiler})
    for each in (project, other):
        each.matrix({"host": {"compiler": str(project.folder / "cc"), "pass_env": "OTHER"}}, k={"kernels": "."})
    run = project.run()
    assert run.code == 0 and (tmp_path / "interfered").exists(), run


def test_all_cells_get_the_sources_as_they_were_at_the_start(project):
    project.write({"main.c": 'int puts(const char *);\nint main(void) { puts("before"); }'})
    suite = command_suite(run=f"./program && sed -i s/before/after/ {project.folder}/main.c")
    run = project.matrix("host", ["debug", "release", "relassert"], p=suite).run("-j1")
    assert run.code == 0 and "after" in (project.folder / "main.c").read_text(), run


def test_a_kernel_that_changes_between_two_cells_is_an_error(project):
    edits = f'__attribute__((constructor)) void edit(void) {{ system("echo >>{project.folder}/one.def"); }}'
    project.write(ONE | {"one.def": f"#include <stdlib.h>\n#define ONE 1\n{edits}\n"})
    run = project.matrix("host", ["debug", "release", "relassert", "ubsan"], k={"kernels": "."}).run("-j1")
    assert run.code == 3 and "one.def changed during the run" in run.stdout, run


@pytest.mark.parametrize("name", ["one.def", "../outside/one.def"])
def test_merge_refuses_shards_that_compiled_different_versions_of_a_file(project, tmp_path, name):
    project.write(ONE | {name: "#define ONE 1"})
    project.matrix("host", ["debug", "release", "relassert"], k={"kernels": ".", "flags": f"-I{tmp_path}/outside"})
    shards = [project.run("--shard", f"{index}/2", out=tmp_path / str(index)) for index in (1, 2)]
    assert [shard.code for shard in shards] == [0, 0], shards
    shards = [shard.folder for shard in shards]
    assert project.xrun("merge", *shards, "--out", tmp_path / "merged").code == 0
    project.write({name: "#define ONE (2 - 1)"}).run("--shard", "2/2", out=shards[1])
    refused = project.xrun("merge", *shards, "--out", tmp_path / "merged")
    assert refused.code == 2 and name in refused.stderr, refused


def test_the_builds_that_were_used_longest_ago_make_room(project, tmp_path):
    builds = tmp_path / "cache/builds"
    names = [f"{name}-0123456789ab" for name in ("newer", "older", "oldest")]
    (builds.parent / "locks").mkdir(parents=True)
    for age, name in enumerate(names, 1):
        (builds / name).mkdir(parents=True)
        (builds / name / "data").write_bytes(os.urandom(4 << 20))
        os.utime(builds / name, (10**9 - age, 10**9 - age))
    project.env |= {"XRUN_CACHE": str(builds.parent), "XRUN_CACHE_LIMIT": "7MiB"}
    built = Logged(project, {"CMakeLists.txt": TWO_FILES})
    assert built.run()[0] == 0
    assert [(builds / name).exists() for name in names] == [True, False, False]
    project.env["XRUN_CACHE_LIMIT"] = "0"
    assert built.run() == (0, ["main", "other"])
    assert [name.partition("-")[0] for name in os.listdir(builds)] == ["usage"]
    project.env["XRUN_CACHE_LIMIT"] = "much"
    refused = project.run()
    assert refused.code == 2 and "XRUN_CACHE_LIMIT" in refused.stderr


def test_a_cache_path_that_cmake_cannot_take_is_no_finding(project, tmp_path):
    project.env["XRUN_CACHE"] = str(tmp_path / "a;b")
    run = project.write({"CMakeLists.txt": TWO_FILES, **SOURCES}).matrix("host", p={"cmake": "."}).run()
    assert run.code == 3 and "Set XRUN_CACHE" in run.stdout, run


OPENS_THROUGH_A_RING = """
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) { return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) >= 0; }
"""


def test_a_traced_build_cannot_open_files_unseen(project):
    suite = command_suite(compare="status", incremental=True, run="./other")
    suite["build"] = "$CC main.c -o program && ./program && $CC other.c -o other"
    project.write({"main.c": OPENS_THROUGH_A_RING, "other.c": "int main(void) { return 0; }"})
    assert (run := project.matrix("host", t=suite).run()).code == 0, run


def test_sources_in_shared_memory_are_inputs_too():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        project = Project(Path(folder, "project")).write(ONE | {"one.def": "#define ONE 1"})
        assert project.matrix("host", k={"kernels": "."}).run().code == 0
        assert project.write({"one.def": "#define ONE 2"}).run().code == 1
