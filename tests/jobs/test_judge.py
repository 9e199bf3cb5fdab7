"""The judge alone: from what cases produced to their statuses and warnings, with nothing built or run."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from xrun import Tolerance
from xrun.compare.ignoring import what_is_lost, without
from xrun.compare.types import TYPES, bits_of, to_npy
from xrun.errors import Cancelled
from xrun.jobs.judge import Judge
from xrun.record.model import CaseResult, KnownResult, Status
from xrun.spool import Spool
from xrun.suites.abilities import Stated
from xrun.suites.arrays.plan import ArrayPlan
from xrun.suites.base import Job, Observation, Output
from xrun.suites.kinds import load_matrix, plan_class
from xrun.suites.plan import Plan

NAN, INF = np.nan, np.inf
REFERENCE, STAND_IN, TESTED = "x86_64/debug", "x86_64/release", "s390x/debug"
KINDS = {"command": {"run": "./t"}, "cmake": {"cmake": "."}, "kernels": {"kernels": "."}}
seeded = settings(
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenPlan(Plan, Stated):
    """A suite whose cases, inputs and expected values are given."""

    names: list
    expect: dict = field(default_factory=dict)
    bounds: Tolerance | None = None
    given: np.ndarray | None = None

    def cases(self, cell):
        return None if self.suite.kind == "cmake" else self.names

    def needs(self, cell):
        raise AssertionError("the judge builds nothing")

    def observe(self, context):
        raise AssertionError("the judge runs nothing")

    def write_script(self, script):
        raise AssertionError("the judge reproduces nothing")

    @property
    def tests_judge_themselves(self):
        return plan_class(self.suite).tests_judge_themselves

    def expected(self, case, output):
        return self.expect.get(output)

    def own_tolerance(self, case, output):
        return self.bounds

    def inputs(self, case):
        if self.given is None:
            return {}
        return {"x": ("float32", to_npy(bits_of(self.given), TYPES["float32"], self.given.shape))}


@dataclass(frozen=True, kw_only=True, eq=False)
class GivenKernels(GivenPlan, ArrayPlan):
    records: None = None
    inputs_file: None = None
    group, needs_reference = Stated.group, Plan.needs_reference


class Judging:
    """A case is a mapping from output names to values, or None if it crashed."""

    def __init__(self, project):
        self._project, self.spool, self._matrices = project, Spool(project.folder / "spool"), {}

    def output(self, name, value, ignore=()):
        if isinstance(value, Output):
            return value
        if isinstance(value, str):
            kept = without(value, ignore)
            lost = what_is_lost(value, kept, ignore)
            return Output(name, "text", (), self.spool.put(kept), ignored=lost)
        array = floats(*value) if isinstance(value, list) else value
        return Output(name, array.dtype.name, array.shape, self.spool.put(array.tobytes()))

    def _observed(self, cell, case, outputs, ignore):
        result = CaseResult(cell=cell, suite="s", case=case, status=Status.REFERENCE)
        if outputs is None:
            return Observation(replace(result, status=Status.CRASHED))
        return Observation(result, True, tuple(self.output(*each, ignore) for each in outputs.items()))

    def _matrix(self, kind, keys):
        if (name := repr((kind, keys))) not in self._matrices:
            self._project.write({"CMakeLists.txt": "", "a.py": ""})
            self._project.matrix(["x86_64", "s390x"], ["debug", "release"], s=KINDS[kind] | keys)
            self._matrices[name] = load_matrix(self._project.folder / "matrix.yaml")
        return self._matrices[name]

    def all(self, cases, references, *, kind="command", keys=None, cell=TESTED, judge=None, failed_check="", **plan):
        matrix = self._matrix(kind, keys or {})
        suite = matrix.suites["s"]
        expect = {name: self.output(name, value).digest for name, value in plan.pop("expect", {}).items()}
        given = GivenKernels if kind == "kernels" else GivenPlan
        plan = given(name="s", suite=suite, tree=None, expect=expect, **{"names": list(cases)} | plan)
        ignore = getattr(suite, "ignore", ())
        observations = [self._observed(cell, *each, ignore) for each in cases.items()]
        for observation in observations:
            observation.failed_check = failed_check

        def candidates(case):
            return ((name, self._observed(name, case, seen[case], ignore)) for name, seen in references.items())

        job = Job(cell=next(each for each in matrix.cells if each.name == cell), plan=plan)
        return (judge or Judge(self.spool)).judge(job, observations, candidates)

    def one(self, got, reference, stand_in=None, **options):
        return self.all({"a": got}, {REFERENCE: {"a": reference}, STAND_IN: {"a": stand_in}}, **options)[0]

    def warnings(self, *cases, **options):
        """The kinds that are raised when both cells give these."""
        named = {f"case{at}": each for at, each in enumerate(cases)}
        results = self.all(named, {REFERENCE: named}, **options)
        assert {each.status for each in results} == {Status.IDENTICAL}
        return [warning.kind for each in results for warning in each.raised]


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def judging(project):
    judging = Judging(project)
    yield judging
    judging.spool.close()


@pytest.mark.parametrize(
    ("got", "reference", "status", "words"),
    [
        ({"y": [1, 2]}, {"y": [1, 2]}, "identical", ""),
        ({"y": [1, 2.0001]}, {"y": [1, 2]}, "close", ""),
        ({"y": [1, 2.1]}, {"y": [1, 2]}, "differs", "1 of 2 elements differ"),
        ({"y": [1, NAN]}, {"y": [1, 2]}, "differs", "by NaN"),
        ({"y": [1]}, {"y": [1, 2]}, "differs", "cut off"),
        ({"y": floats(1, 2).reshape(2, 1)}, {"y": [1, 2]}, "differs", "its shape is"),
        ({"y": floats(1, 2).view(np.int32)}, {"y": [1, 2]}, "differs", "it holds int32"),
        ({"y": "1.0"}, {"y": [1]}, "differs", "it holds text"),
        ({"y": [1], "z": [2]}, {"y": [1]}, "differs", "wrote no such file"),
        ({"y": [1]}, {"y": [1], "z": [2]}, "differs", "is missing"),
        ({}, {"y": [1]}, "differs", "is missing"),
        ({"y": [1], "z": [3]}, {"y": [1], "z": [2]}, "differs", "z: "),
        ({"stdout": "1.0001\n"}, {"stdout": "1.0\n"}, "close", ""),
        ({"stdout": ""}, {"stdout": "1.0\n"}, "differs", "the output ends here"),
        ({"y": [1]}, None, "error", "no reference"),
        ({}, None, "identical", ""),
        (None, {"y": [1]}, "crashed", ""),
    ],
)
def test_statuses(judging, got, reference, status, words):
    result = judging.one(got, reference, bounds=Tolerance(rtol=1e-3))
    assert result.status == status and words in result.message


def test_the_reference_cell_is_no_comparison(judging):
    assert judging.one({"y": [1]}, {"y": [1]}, cell=REFERENCE).status == "reference"
    assert judging.one({"y": [1]}, None, {"y": [1]}, cell=STAND_IN).status == "reference"


def test_expect_outranks_the_reference_cell(judging):
    assert judging.one({"y": [1]}, {"y": [1]}, expect={"y": [2]}, cell=REFERENCE).status == "differs"
    assert judging.one({"y": [2]}, None, expect={"y": [2]}).status == "identical"
    assert judging.one({"y": [2], "z": [1]}, None, expect={"y": [2]}).status == "error"


def test_a_stand_in_serves_only_where_the_reference_gave_nothing_usable(judging):
    damaged = replace(judging.output("y", [1]), damage="cut off")
    for reference in (None, {"y": damaged}):
        result = judging.one({"y": [1]}, reference, {"y": [2]})
        assert result.status == "differs" and "stands in" in result.notes[0]
    assert judging.one({"y": [2]}, {"y": [1]}, {"y": [2]}).status == "differs"


def test_damaged_or_unwritten_outputs_differ_though_the_cells_agree(judging):
    flags = judging.spool.put(np.array([False, True]).tobytes())
    for flaw in ({"damage": "cut off"}, {"unwritten": flags}):
        outputs = {"y": replace(judging.output("y", [1, 2]), **flaw)}
        assert judging.one(outputs, outputs, bounds=Tolerance(atol=1e30)).status == "differs"


def test_no_tolerance_applies_to_bytes_of_an_unknown_meaning(judging):
    got, reference = (judging.output("raw", floats(value).view(np.uint8)) for value in (2, 8))
    assert judging.one({"raw": got}, {"raw": reference}, bounds=Tolerance(ulp=1)).status == "close"
    assert (
        judging.one({"raw": replace(got, exact=True)}, {"raw": reference}, bounds=Tolerance(ulp=1)).status == "differs"
    )


def test_the_suite_says_whether_integers_are_tolerant(judging):
    sides, keys = ({"stdout": "16777216"}, {"stdout": "16777218"}), {"tolerance": {"rtol": 1e-6}}
    assert "`integers: tolerant`" in judging.one(*sides, keys=keys).message
    assert judging.one(*sides, keys=keys | {"integers": "tolerant"}).status == "close"


def entry(*statuses, **tolerance):
    return KnownResult(
        reason="why", cell=["*"], suite=["*"], case=["*"], status=[*map(Status, statuses)], tolerance=tolerance
    )


@pytest.mark.parametrize(
    ("got", "failed_check", "entries", "excused"),
    [
        ({"y": [1.5]}, "", [entry("differs")], True),
        ({"y": [1.5]}, "", [entry("differs", atol=1)], True),
        ({"y": [2.5]}, "", [entry("differs", atol=1)], False),
        ({"y": [NAN]}, "", [entry("differs", atol=1)], False),
        ({}, "", [entry("differs", atol=1)], False),
        ({"y": [1.5]}, "", [entry("crashed")], False),
        (None, "", [entry("differs")], False),
        ({"y": [1]}, "took another path", [entry("failed")], True),
        ({"y": [1.5]}, "took another path", [entry("differs")], False),
        ({"y": [1.5]}, "took another path", [entry("failed")], False),
        ({"y": [1.5]}, "took another path", [entry("failed"), entry("differs")], True),
    ],
)
def test_known_entries_excuse_only_what_they_describe(judging, got, failed_check, entries, excused):
    result = judging.one(got, {"y": [1]}, failed_check=failed_check, judge=Judge(judging.spool, known=tuple(entries)))
    assert result.status.is_finding and bool(result.known) == excused


def test_an_interrupted_comparison_is_an_error(judging):
    def interrupt():
        raise Cancelled("interrupted")

    result = judging.one({"stdout": "1.0"}, {"stdout": "1.00"}, judge=Judge(judging.spool, check_stop=interrupt))
    assert (result.status, result.message) == ("error", "interrupted")


@pytest.mark.parametrize(
    ("cases", "options", "kinds"),
    [
        ([[1, 2]], {}, []),
        ([[NAN, NAN]], {}, ["all-nan"]),
        ([[NAN]], {}, ["all-nan"]),
        ([[INF, -INF, NAN]], {}, ["all-nan"]),
        ([np.array([complex(NAN, NAN)])], {}, ["all-nan"]),
        ([[NAN] * 1000 + [1]], {}, []),
        ([[NAN, NAN]], {"expect": {"y": [NAN, NAN]}}, []),
        ([[NAN, NAN]], {"bounds": Tolerance(nan_bits=True)}, []),
        ([[NAN, NAN], [1, 2]], {"given": floats(1, 2)}, ["all-nan"]),
        ([[NAN, NAN], [1, 2]], {"given": floats(1, NAN)}, []),
        ([[NAN, NAN]], {"given": floats(1, NAN)}, ["all-nan"]),
        ([[]], {}, ["empty-output"]),
        ([[], [1, 2]], {}, []),
        ([[]], {"names": ["case0", "filtered out"]}, []),
        ([[0, -0.0]], {}, ["all-zeros"]),
        ([[0, 0], [1, 2]], {}, []),
        ([[0, 0]], {"expect": {"y": [0, 0]}}, []),
        ([[0]], {}, []),
        ([[1e-9, 0]], {"bounds": Tolerance(atol=1e-6)}, ["wide-tolerance"]),
        ([[1e-9, INF, NAN]], {"bounds": Tolerance(atol=1e-6)}, ["wide-tolerance"]),
        ([[1e-9] * 1000 + [1]], {"bounds": Tolerance(atol=1e-6)}, []),
        ([[1, 2]], {"bounds": Tolerance(rtol=1)}, ["wide-tolerance"]),
        ([[1, -2]], {"bounds": Tolerance(ulp=2**31)}, ["wide-tolerance"]),
        ([np.array([1, -1], np.int8)], {"bounds": Tolerance(ulp=1)}, ["wide-tolerance"]),
        ([[1, 100]], {"bounds": Tolerance(atol=[2, 200])}, ["wide-tolerance"]),
        ([[1, 100]], {"bounds": Tolerance(atol=[0.1, 200])}, []),
        ([[1e-9, 0]], {"bounds": Tolerance(atol=1e-6, cosine=0.99)}, []),
    ],
)
def test_warnings_about_a_kernels_values(judging, cases, options, kinds):
    assert judging.warnings(*({"y": values} for values in cases), kind="kernels", **options) == kinds


@pytest.mark.parametrize("name", ["stdout", "result.txt"])
@pytest.mark.parametrize(
    ("text", "keys", "kinds"),
    [
        ("sum 1.5\n", {}, []),
        ("PASS\n", {"tolerance": {"atol": 1}}, []),
        ("", {}, ["empty-output"]),
        (" \n\n", {}, ["empty-output"]),
        ("y[0] = nan\ny[1] = -nan\n", {}, ["all-nan"]),
        ("   NaN NaN\n", {}, ["all-nan"]),
        ("sum = inf\n", {}, ["all-nan"]),
        ("log(-1) = nan\nlog(2) = 0.693\n", {}, []),
        ("NaN inputs: ok\ninf norm: ok\ninfo: 3 tests\n", {}, []),
        ("n=1000 sum=1e-09\n", {"tolerance": {"atol": 1e-6}}, ["wide-tolerance"]),
        ("sum=2.5 error=1e-09\n", {"tolerance": {"atol": 1e-6}}, []),
        ("error=0.000000\n", {"tolerance": {"atol": 1e-6}}, []),
        ("1.0e+400\n", {"tolerance": {"atol": 1e-6}}, []),
        ("2.5\n", {"tolerance": {"rtol": 1.5}}, ["wide-tolerance"]),
        ("3 4\n", {"tolerance": {"atol": 5}}, []),
        ("3 4\n", {"tolerance": {"atol": 5}, "integers": "tolerant"}, ["wide-tolerance"]),
        ("took 3 ms\nsum 1.5\n", {"ignore": ["took .* ms"]}, []),
        ("took 3.5 ms\nPASS\n", {"ignore": ["took .* ms"]}, []),
        ("time: 3.5 s, 2.1 GFLOPS\nPASS\n", {"ignore": ["^time.*"]}, []),
        ("took 3 ms, sum 1.5, step 2 ms\n", {"ignore": ["took .* ms"]}, ["all-ignored"]),
        ("took 3 ms, sum 1.5, step 2 ms\ndone\n", {"ignore": ["took .* ms"]}, ["all-ignored"]),
        ("---\nsum 1.5;\n", {"ignore": ["sum [^;]*"]}, ["all-ignored"]),
        ("sum 1.5\n", {"ignore": ["[0-9.]+"]}, ["all-ignored"]),
    ],
)
def test_warnings_about_text(judging, name, text, keys, kinds):
    assert judging.warnings({name: text}, keys=keys) == kinds


def test_a_tolerance_above_the_values_is_warned_of_whichever_side_prints_zero(judging):
    for sides in (["0", "1e-09"], ["1e-09", "0"]):
        result = judging.one(*({"stdout": each} for each in sides), bounds=Tolerance(atol=1e-6))
        assert result.status == "close" and [each.kind for each in result.raised] == ["wide-tolerance"]


def test_a_program_need_not_print_if_something_else_is_compared(judging):
    assert not judging.warnings({"stdout": "", "y.npy": [1, 2]})
    assert not judging.warnings({"stdout": "took 3 ms", "y.npy": [1, 2]}, keys={"ignore": ["took .* ms"]})
    assert not judging.warnings({"stdout": ""}, {"stdout": "1.5"}, kind="cmake")
    assert judging.warnings({"stdout": ""}, kind="cmake") == ["empty-output"]
    assert judging.warnings({"stdout": "1.5", "y.npy": []}) == ["empty-output"]


values = st.lists(st.sampled_from([0, -0.0, 1e-9, 1, 1.0001, -3, 1e30, INF, NAN]), min_size=3, max_size=3)
bounds = st.builds(
    Tolerance, atol=st.sampled_from([None, 1e-6, 2]), rtol=st.sampled_from([None, 1e-3]), ulp=st.sampled_from([None, 4])
)


def as_text(array):
    return " ".join(f"{value:.8e}" for value in floats(*array))


@seeded
@given(st.lists(st.tuples(values, values, bounds), min_size=1, max_size=4))
def test_it_agrees_with_numpy_for_arrays_and_text_whatever_it_has_judged_before(judging, rounds):
    judge = Judge(judging.spool)
    for got, reference, tolerance in [*rounds, *((*rounds[0][:2], each[2]) for each in rounds)]:
        a, b = floats(*got).astype(float), floats(*reference).astype(float)
        close = np.isclose(a, b, rtol=tolerance.rtol or 0, atol=tolerance.atol or 0, equal_nan=True).all()
        passes = close and not (tolerance.exact and (np.signbit(a) != np.signbit(b)).any())
        for form in (list, as_text):
            result = judging.one({"y": form(got)}, {"y": form(reference)}, bounds=tolerance, judge=judge)
            assert result.status.is_pass == passes


@seeded
@given(values, bounds)
def test_a_tolerance_is_warned_of_just_when_zeros_would_pass(judging, reference, tolerance):
    zeros = [0 if np.isfinite(value) else value for value in reference]
    for form in (list, as_text):
        passes = judging.one({"y": form(zeros)}, {"y": form(reference)}, bounds=tolerance).status.is_pass
        warned = "wide-tolerance" in judging.warnings({"y": form(reference)}, bounds=tolerance)
        assert warned == (passes and any(value and np.isfinite(value) for value in reference))
