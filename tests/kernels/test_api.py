"""Every part of the kernel API, on a big-endian and on a 32-bit target."""

import pytest

from support import FIXTURES, Project, need
from xrun.compare.types import TYPES

pytestmark = pytest.mark.xdist_group("kernel-api")

CELLS = ("x86_64/debug", "s390x/debug", "armv7/debug")
IDENTICAL = [
    *(f"add_{name}" for name in TYPES),
    *(f"step[{name}]" for name in ("const", "null", "empty", "big-endian", "strided", "fortran")),
    *("flatten[C]", "flatten[F]", "count_up[C]", "count_up[F]"),
    *("misalignment", "peek", "macros", "negate", "ldexpf", "all_poison[expected]"),
    *("apply[integer for an enum]", "apply[enumerator]", "twice", "larger"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    need("s390x-linux-gnu-g++", "arm-linux-gnueabihf-g++", "qemu-arm-static")
    return Project(tmp_path_factory.mktemp("api") / "project").copy(FIXTURES / "kernel-api").run()


def statuses(run, case):
    return [run.case(cell, case)["status"] for cell in CELLS]


def test_its_only_fault_is_the_case_that_cannot_fail(run):
    assert run.code == 3 and not run.red_cells(), run
    assert {(gap["kind"], gap["case"]) for gap in run.results["gaps"]} == {("wide-tolerance", "split[vacuous]")}


@pytest.mark.parametrize("case", IDENTICAL)
def test_each_cell_gives_the_expected_bits(run, case):
    assert statuses(run, case) == ["identical"] * 3


@pytest.mark.parametrize("case", ["split[no expect]", "all_poison[no expect]"])
def test_without_expect_the_host_is_the_reference(run, case):
    assert statuses(run, case) == ["reference", "identical", "identical"]


def test_an_output_that_expect_leaves_out_meets_the_reference_cell(run):
    outputs = run.case("s390x/debug", "split[half expected]")["outputs"]
    assert {each["name"]: each["against"] for each in outputs} == {"whole": "expect", "fraction": "x86_64/debug"}


def test_a_tolerance_can_belong_to_one_output(run):
    assert statuses(run, "split[close]") == ["close"] * 3
    whole, fraction = run.case("s390x/debug", "split[close]")["outputs"]
    assert "tolerance" not in whole and fraction["used"] == pytest.approx(0.5, rel=1e-3)


def test_a_check_that_proves_nothing_is_warned_of(run):
    assert "larger than its values" in run.case("s390x/debug", "split[vacuous]")["raised"][0]["message"]
    assert "all zeros" in run.case("s390x/debug", "split[zeros]")["notes"][0]
    assert not {"notes", "raised"} & run.case("s390x/debug", "split[close]").keys()
    assert "zeros would pass too" in " ".join(run.stdout.split())


def test_the_reference_cell_calls_the_plain_function_where_the_kernel_cannot_run(run):
    assert statuses(run, "vector_sum") == ["reference", "identical", "skipped"]
    assert "plain_sum" in run.case("x86_64/debug", "vector_sum")["notes"][0]
    assert run.case("armv7/debug", "vector_sum")["message"] == "only for s390x"


def test_a_kernel_is_skipped_where_the_cpu_lacks_a_feature(run):
    assert statuses(run, "only_with_neon") == ["skipped", "skipped", "identical"]
    assert run.case("s390x/debug", "only_with_neon")["message"] == "needs neon, which this CPU lacks"


def test_the_users_tree_is_not_written_to(run):
    def files(root):
        return sorted(path.relative_to(root) for path in root.rglob("*"))

    assert files(run.folder.parent / "project") == files(FIXTURES / "kernel-api")
