"""What a case is compared with, and the runs that must not pass because it was compared with nothing."""

import pytest

import xrun
from support import Project, need

pytestmark = pytest.mark.xdist_group("kernel-references")

FILES = {
    "f.h": "".join(f"void {name}(const int *x, int *y);\n" for name in ("copy", "debug_dies", "host_dies", "adds"))
    + "void release_differs(const int *x, int *y);\n",
    "f.c": """
        #include <assert.h>
        #include <stdlib.h>
        void copy(const int *x, int *y) { *y = *x; }
        void debug_dies(const int *x, int *y) {
        #if !defined NDEBUG && !defined __s390x__
            exit(1);
        #endif
            *y = *x;
        }
        void host_dies(const int *x, int *y) {
        #ifndef __s390x__
            exit(1);
        #endif
            *y = *x;
        }
        void release_differs(const int *x, int *y) {
            *y = *x;
            assert(++*y);
        }
        void adds(const int *x, int *y) { *y += *x; }
    """,
    "f.py": """
        import numpy as np
        from xrun import Case, Out, kernel

        def declare(name, function=None, **options):
            def cases(rng):
                for case in "ab":
                    yield Case(case, {"x": rng.integers(1, 2**30, 1, np.int32), "y": Out(np.int32)})

            cases.__name__ = name
            kernel(sources="f.c", header="f.h", function=function, **options)(cases)

        for name in ("copy", "debug_dies", "host_dies", "release_differs", "adds"):
            declare(name)
        declare("again", "copy")
        declare("host_only", "copy", archs="host")
    """,
    "matrix.yaml": {"targets": ["host", "s390x"], "suites": {"mine": {"kernels": "."}}},
}
CELLS = ("host/debug", "host/release", "s390x/debug", "s390x/release")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    return Project(tmp_path_factory.mktemp("references") / "project").write(FILES)


@pytest.fixture(scope="module")
def whole(project):
    return project.run()


def statuses(run, case):
    return [run.case(cell, case)["status"] for cell in CELLS]


def filtered(project, **options):
    return xrun.run(project.folder / "matrix.yaml", out=project.folder.parent / "filtered", **options)


def test_all_profiles_meet_the_one_reference_cell(whole):
    assert statuses(whole, "release_differs[a]") == ["reference", "differs", "identical", "differs"]


def test_the_next_native_cell_stands_in(whole):
    assert statuses(whole, "debug_dies[a]") == ["failed", "reference", "identical", "identical"]
    case = whole.case("s390x/debug", "debug_dies[a]")
    assert case["outputs"][0]["against"] == "host/release" and "host/release stands in" in case["notes"][0]


def test_an_emulated_cell_never_stands_in(whole):
    assert statuses(whole, "host_dies[a]") == ["failed", "failed", "skipped", "skipped"]
    assert any("host_dies[a]" in line and "not compared" in line for line in whole.remarks)
    assert whole.case("s390x/debug", "host_dies[a]")["message"].startswith("no reference")


def test_adding_to_an_integer_output_does_not_pass_for_being_wrong_alike_everywhere(whole):
    case = whole.case("host/debug", "adds[a]")
    assert case["status"] == "differs" and "never written" in case["message"]


def test_inputs_depend_on_the_seed_and_the_kernel_and_on_no_filter(project, whole):
    def digest(**options):
        (case,) = filtered(project, k="copy[b]", target="host", profile="debug", **options).cases
        return case.outputs[0].digest

    in_whole = {name: whole.case("host/debug", name)["outputs"][0]["digest"] for name in ("copy[b]", "again[b]")}
    assert digest() == in_whole["copy[b]"] != in_whole["again[b]"]
    assert digest(seed=1) != in_whole["copy[b]"]


def test_a_filter_brings_its_reference_along(project):
    results = filtered(project, k="copy", target="s390x", profile="release")
    assert results.exit_status == 0
    assert {(case.cell, case.status) for case in results.cases} == {
        ("host/debug", "reference"),
        ("s390x/release", "identical"),
    }


def test_a_run_that_compared_nothing_does_not_pass(project):
    results = filtered(project, k="copy", target="host", profile="debug")
    assert results.exit_status == 3 and "nothing was compared" in results.problems[0]


def test_a_cell_that_skipped_everything_is_an_error(project):
    results = filtered(project, k="host_only")
    assert results.exit_status == 3
    assert [cell.name for cell in results.cells if "every case was skipped" in cell.error] == list(CELLS[2:])


def test_an_empty_selection_is_a_mistake(project):
    run = project.run("-k", "cpoy", out=project.folder.parent / "empty")
    assert run.code == 2 and "copy" in run.stderr
