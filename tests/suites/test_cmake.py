"""CTest's own rules hold on every backend, and no test escapes its emulator or its profile."""

import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from servers import on_docker
from support import FIXTURES, Project, need

OK, FAILED = "identical", "failed"
RULES = {
    "passes": (OK, ""),
    "fails": (FAILED, "exited with status 3"),
    "asserts": ("crashed", "SIGABRT: tool.c:19: Assertion `count == 99' failed"),
    "crashes": ("crashed", "SIGSEGV"),
    "hangs": ("timeout", "limit of 1 s"),
    **dict.fromkeys(["profile_wins", "built_on_demand", "folder", "data", "environment", "modified"], (OK, "")),
    "will_fail": (OK, ""),
    "will_fail_but_passes": (FAILED, "has WILL_FAIL"),
    "will_fail_but_crashes": ("crashed", "SIGSEGV"),
    "skip_code": ("skipped", "SKIP_RETURN_CODE"),
    "skip_pattern": ("skipped", "SKIP_REGULAR_EXPRESSION"),
    "disabled": ("skipped", "disabled"),
    "pass_pattern": (OK, ""),
    "pass_pattern_missing": (FAILED, "did not print its PASS_REGULAR_EXPRESSION"),
    "fail_pattern": (FAILED, "printed its FAIL_REGULAR_EXPRESSION"),
    **dict.fromkeys(["sets_up", "uses_fixture", "cleans_up"], (OK, "")),
    "breaks_fixture": (FAILED, "status 1"),
    "lacks_fixture": (FAILED, "its fixture broken was not set up"),
    "lacks_file": (FAILED, "required file"),
}
STARTS = ["by_target", "by_file", "by_path", "by_script", "by_program", "by_old_form"]
HEAD = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nenable_testing()\n"
ONE_TEST = HEAD + "add_executable(t main.c)\nadd_test(NAME t COMMAND t)\n"


@pytest.fixture(autouse=True, scope="module")
def tools():
    need("cmake", "ninja", "s390x-linux-gnu-g++", "qemu-s390x-static")


@pytest.fixture(scope="module")
def run(module_backend, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("rules") / "project").copy(FIXTURES / "ctest-rules")
    run = project.matrix({"host": None, "s390x": module_backend.target("s390x")}, rules={"cmake": "."}).run()
    assert {path.name for path in project.folder.iterdir()} == {"CMakeLists.txt", "tool.c", "data", "matrix.yaml"}
    return run


def test_the_rules(run):
    for cell in ("host/debug", "s390x/debug"):
        assert run.statuses(cell).keys() == {*RULES, *STARTS}, run
        for name, (status, words) in RULES.items():
            case = run.case(cell, name)
            assert case["status"] == status and words in case["message"], case
    assert "overrules the build's own -DNDEBUG -O3" in run.stdout
    assert {run.case("host/debug", name)["status"] for name in STARTS} == {OK}
    assert {run.case("s390x/debug", name)["message"] for name in STARTS} == {"exited with status 1"}


def test_an_older_x86_is_not_escaped_by_running_natively(project):
    project.copy(FIXTURES / "ctest-rules")
    source = project.folder / "tool.c"
    source.write_text(source.read_text().replace("!*(const char *)&one", '!__builtin_cpu_supports("sse4.2")'))
    run = project.matrix(
        {"host": None, "old": {"arch": "x86_64", "cpu": "qemu64"}}, rules={"cmake": ".", "tests": "^by_"}
    ).run()
    assert run.statuses("old/debug") == dict.fromkeys(STARTS, FAILED)
    assert run.statuses("host/debug") == dict.fromkeys(STARTS, OK)


def test_a_filter_brings_fixtures_along(project):
    run = project.copy(FIXTURES / "ctest-rules").matrix("host", rules={"cmake": "."}).run("-k", "uses_*")
    assert run.statuses("host/debug") == dict.fromkeys(["sets_up", "uses_fixture", "cleans_up"], OK)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (HEAD + "add_executable(t main.c)", "error", "the project has no tests"),
        (HEAD + "add_test(NAME t COMMAND true)", "skipped", "started no program that was built for the cell"),
        (
            HEAD + 'add_test(NAME t COMMAND sh -c "cc ${CMAKE_SOURCE_DIR}/main.c && ./a.out")',
            "skipped",
            "started no program",
        ),
        (ONE_TEST.replace("enable_", "set(CMAKE_C_COMPILER cc)\nenable_"), "error", "not with the target's compiler"),
        (HEAD + "find_package(Nothing REQUIRED)", "error", "cannot tell which package"),
        (
            ONE_TEST + "target_compile_definitions(t PRIVATE return=)\ntarget_link_libraries(t nothing)",
            "unbuilt",
            "-lnothing",
        ),
    ],
)
def test_a_project_that_tests_nothing_is_no_pass(project, text, status, words):
    project.write({"CMakeLists.txt": text, "main.c": "int main(void) { return 0; }"})
    run = project.matrix("s390x", p={"cmake": "."}).run()
    (case,) = (each for each in run.results["cases"] if each["cell"] == "s390x/debug")
    assert run.code and case["status"] == status and words in case["message"], run


@pytest.mark.slow_on_docker
def test_builds_are_incremental_and_notice_a_header(project, backend):
    main = '#include <stdio.h>\n#include "value.h"\nconst char *stamp(void);\n'
    main += "int main(void) { puts(stamp()); return VALUE; }"
    files = {"main.c": main, "stamp.c": "const char *stamp(void) { return __TIME__; }", "value.h": "#define VALUE 1"}
    project.write(files | {"CMakeLists.txt": ONE_TEST.replace("main.c", "main.c stamp.c")})
    first = project.matrix({"x86_64": backend.target()}, p={"cmake": "."}).run().case("x86_64/debug", "t")
    time.sleep(1.1)  # or a file that is built again could get the same __TIME__
    second = project.write({"value.h": "#define VALUE 2"}).run().case("x86_64/debug", "t")
    assert (first["exit_code"], second["exit_code"]) == (1, 2)
    assert first["printed"] == second["printed"] != ""


def test_init_writes_the_suite_and_stdout_is_compared_on_request(project):
    text = HEAD + 'option(P_BUILD_TESTS "" OFF)\nif(P_BUILD_TESTS)\n' + ONE_TEST.removeprefix(HEAD) + "endif()"
    project.write({"CMakeLists.txt": text, "main.c": '#include <stdio.h>\nint main(void) { printf("%d", (char)200); }'})
    assert project.xrun("init").code == 0 and project.run("-t", "s390x", "-p", "debug").code == 0
    with (project.folder / "matrix.yaml").open("a") as file:
        file.write("    compare: stdout\n")
    assert "200 for -56" in project.run("-t", "s390x", "-p", "debug").case("s390x/debug", "t")["message"]


@pytest.mark.slow
def test_catch2_discovery(project):
    project.write(
        {
            "CMakeLists.txt": HEAD.replace("p C", "p CXX")
            + "find_package(Catch2 REQUIRED)\ninclude(Catch)\nadd_executable(t t.cpp)\n"
            "target_link_libraries(t Catch2::Catch2)\ncatch_discover_tests(t)",
            "t.cpp": """
                #define CATCH_CONFIG_MAIN
                #include <catch2/catch.hpp>
                TEST_CASE("one, and one") { REQUIRE(1 + 1 == 2); }
                TEST_CASE("char is signed") { REQUIRE(int(char(-1)) == -1); }
            """,
            "matrix.yaml": {
                "targets": "s390x",
                "profiles": {"plain": {"flags": "-O0"}},
                "reference": "s390x",
                "suites": {"p": {"cmake": ".", "packages": "catch2"}},
            },
        }
    )
    run = project.run()
    assert run.statuses("s390x/plain") == {"one, and one": OK, "char is signed": FAILED}, run
    assert "255 == -1" in run.case("s390x/plain", "char is signed")["message"]


def test_kernels_linked_to_the_projects_library(project, backend):
    project.write(
        {
            "CMakeLists.txt": HEAD + "add_library(lib lib.c)\ntarget_include_directories(lib PUBLIC include)\n"
            "target_compile_definitions(lib PUBLIC WORD=int)",
            "include/lib.h": "WORD widen(void);",
            "lib.c": '#include "lib.h"\nWORD widen(void) { return (char)200; }',
            "api/lib.py": """
                from xrun import Case, kernel

                @kernel(header="lib.h", returns="int32")
                def widen(rng):
                    yield Case("", {})
            """,
        }
    )
    run = project.matrix({"s390x": backend.target("s390x")}, api={"kernels": "api", "cmake": ".", "link": "lib"}).run()
    assert run.case("s390x/debug", "widen")["outputs"][0]["worst"][0]["got"] == "200", run


@pytest.mark.parametrize("build", ["local", "remote"])
def test_a_shared_library_and_its_data_over_ssh(project, sshd, build):
    text = HEAD + "add_library(lib SHARED lib.c)\nadd_executable(t main.c)\ntarget_link_libraries(t lib)\n"
    text += 'target_compile_definitions(lib PRIVATE DATA="${CMAKE_SOURCE_DIR}/data.txt")\nadd_test(NAME t COMMAND t)'
    library = '#include <stdio.h>\nint first(void) { return puts(DATA), fgetc(fopen(DATA, "r")); }'
    main = "int first(void);\nint main(void) { return first(); }"
    project.write({"CMakeLists.txt": text, "lib.c": library, "main.c": main, "data.txt": "A"})
    case = project.matrix({"board": sshd.target(build=build)}, p={"cmake": "."}).run().case("board/debug", "t")
    assert (case["exit_code"], case["printed"]) == (ord("A"), "data.txt\n")


@on_docker
@pytest.mark.slow
def test_a_container_has_the_network_only_on_request(project, dockerd, tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # As FetchContent does, but without its 85 s of trying again.
        fetch = f"""
            file(DOWNLOAD http://127.0.0.1:{server.server_port}/main.c ${{CMAKE_BINARY_DIR}}/main.c STATUS status)
            if(NOT status MATCHES "^0;")
              message(FATAL_ERROR "The download failed: ${{status}}")
            endif()
        """
        project.write({"CMakeLists.txt": ONE_TEST.replace("add_executable", f"{fetch}add_executable")})
        project.env |= dockerd.env
        offline = project.matrix({"x86_64": {"backend": "docker"}}, p={"cmake": "."}).run()
        assert offline.code == 3 and "`network: true`" in offline.stdout, offline
        online = project.matrix({"x86_64": {"backend": "docker"}}, p={"cmake": ".", "network": True}).run()
        assert online.code == 0, online
        server.shutdown()
