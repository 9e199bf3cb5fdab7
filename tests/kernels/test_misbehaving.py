"""Each way in which a kernel can go wrong gets its own status, and costs no other case."""

import numpy as np
import pytest

from support import FIXTURES, Project, need

pytestmark = pytest.mark.xdist_group("misbehaving")

CELLS = ("x86_64/debug", "aarch64/fast", "s390x/debug", "s390x/release")
OK, DIFF, CRASH = "identical", "differs", "crashed"
EXPECTED = {
    "one_bit": ((DIFF, DIFF, DIFF, DIFF), "y: 1 of 16 elements differ"),
    "not_a_number": ((DIFF, DIFF, DIFF, DIFF), "1 by NaN or infinity"),
    "half_words": ((OK, OK, DIFF, DIFF), "16 of 16 elements differ"),
    "assertion": ((CRASH, OK, CRASH, OK), """SIGABRT: kernels/faults.c:45: Assertion `!bad && "in debug only"'"""),
    "over_read": ((CRASH,) * 4, "SIGSEGV: read or wrote just past the end of 'x' (element 16 of 16)"),
    "over_write": ((CRASH,) * 4, "just past the end of 'y'"),
    "under_write": ((CRASH,) * 4, "wrote 4 bytes before the start of 'y' (element -1 of 16)"),
    "null_pointer": ((CRASH,) * 4, "SIGSEGV: bad memory access"),
    "deep_stack": ((CRASH,) * 4, "SIGSEGV"),
    "unwritten": ((DIFF,) * 4, "y: 1 of 16 elements never written"),
    "accumulates": ((DIFF,) * 4, "y: 16 of 16 elements never written"),
    "hang": (("timeout",) * 4, "still running at its limit of 3 s"),
    "exits": (("failed",) * 4, "exited with status 0 in the middle of the case"),
    "flood": ((OK,) * 4, ""),
    "binary_text": ((OK,) * 4, ""),
    "rounding": ((DIFF,) * 4, "elements differ"),
    "subnormal": ((OK, DIFF, OK, OK), "16 of 16 elements differ"),
    "fallback": ((OK, "failed", OK, OK), "took the scalar path, where the target expects neon"),
    "leftover": ((DIFF,) * 4, "1 of 16 elements differ"),
    "uncompilable": ((OK, OK, "unbuilt", "unbuilt"), "kernels/uncompilable.c:5:12: error: "),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc", "qemu-s390x-static")
    return Project(tmp_path_factory.mktemp("misbehaving") / "project").copy(FIXTURES / "misbehaving").run()


def test_the_run_has_findings_and_no_case_outside_the_table(run):
    assert (run.code, run.results["verdict"], run.results["complete"]) == (1, "findings", True), run
    assert {case["kernel"] for case in run.results["cases"]} == EXPECTED.keys()
    assert len(run.results["cases"]) == 3 * len(CELLS) * len(EXPECTED)


@pytest.mark.parametrize("kernel", EXPECTED)
def test_status_of_the_bad_case(run, kernel):
    statuses, words = EXPECTED[kernel]
    cases = [run.case(cell, f"{kernel}[bad]") for cell in CELLS]
    assert tuple(case["status"] for case in cases) == statuses
    assert all(words in case["message"] for case in cases if case["status"] != OK), cases


@pytest.mark.parametrize("kernel", EXPECTED)
def test_the_cases_on_either_side_pass(run, kernel):
    for cell, bad in zip(CELLS, EXPECTED[kernel][0], strict=True):
        due = "unbuilt" if bad == "unbuilt" else OK  # they share the source file, and the next kernel does not
        assert [run.case(cell, f"{kernel}[{side}]")["status"] for side in ("before", "after")] == [due, due]


def test_a_finding_keeps_its_inputs_and_both_outputs(run):
    case = run.case("s390x/debug", "one_bit[bad]")
    (output,) = case["outputs"]
    saved = (case["inputs"]["x"], output["got"], output["reference"])
    x, got, due = (np.load(run.folder / each["file"]) for each in saved)
    assert np.array_equal(due, x / np.float32(3))
    assert (got.view("u4") ^ due.view("u4")).tolist() == [0] * 5 + [1] + [0] * 10
    assert (output["mismatched"], output["max_ulp"], output["where"]["max_ulp"]) == (1, 1, [5])
    assert output["worst"][0]["got_bits"] == f"{got.view('u4')[5]:08x}"
    assert {"ulp": 1} in output["would_pass"]


def test_a_flood_keeps_its_two_ends_and_stays_with_its_case(run):
    for cell in CELLS:
        printed = run.case(cell, "flood[bad]")["printed"]
        assert printed.startswith("first words\n") and printed.endswith("last words\n") and len(printed) < 10_000
        assert [run.case(cell, f"flood[{side}]")["printed"] for side in ("before", "after")] == ["quiet\n"] * 2


def test_what_a_hanging_case_printed_is_kept(run):
    assert run.case("s390x/debug", "hang[bad]")["printed"] == "waiting\n"


def test_a_changed_rounding_mode_is_named(run):
    for cell in CELLS:
        case = run.case(cell, "rounding[bad]")
        x = np.load(run.folder / case["inputs"]["x"]["file"])
        rounded_down = (x / np.float32(3)).astype(np.float64) * 3 < x
        assert case["outputs"][0]["mismatched"] == rounded_down.sum()
        assert "rounding mode" in case["notes"][0]


def test_only_the_finding_that_vanishes_alone_is_order_dependent(run):
    marked = {(case["cell"], case["case"]) for case in run.results["cases"] if case.get("order_dependent")}
    assert marked == {(cell, "leftover[bad]") for cell in CELLS}


def test_a_compile_error_keeps_its_log(run):
    log = (run.folder / run.case("s390x/debug", "uncompilable[bad]")["log"]).read_text()
    assert "s390x-linux-gnu-gcc" in log and "no_such_variable" in log


def test_cells_that_fail_alike_share_one_entry(run):
    assert run.stdout.count("DIFFERS faults: one_bit[bad]") == 1
