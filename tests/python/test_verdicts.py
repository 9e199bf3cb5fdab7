"""Each pytest id is a case, with pytest's own meaning, and one crash costs one case."""

import subprocess

import pytest

from support import FIXTURES

FILE = "tests/test_outcomes.py::"
VERDICTS = {
    "tests/test_bad_import.py": ("error", "collection error: ModuleNotFoundError"),
    "tests/test_crash_on_import.py": ("crashed", "SIGABRT, called from tests/test_crash_on_import.py:3"),
    "tests/test_skipped_file.py": ("skipped", "could not import"),
    f"{FILE}test_passes": ("identical", ""),
    f"{FILE}test_fails": ("failed", "test_outcomes.py:26: assert (1 + 1) == 3"),
    f"{FILE}test_skipped": ("skipped", "not today"),
    f"{FILE}test_expected_failure": ("skipped", "expected to fail, and it does: bug 7"),
    f"{FILE}test_unexpected_pass": ("identical", ""),
    f"{FILE}test_strict_unexpected_pass": ("failed", "XPASS(strict)"),
    f"{FILE}test_error_in_setup": ("failed", "error in setup: test_outcomes.py:12: RuntimeError: no device"),
    f"{FILE}test_error_in_teardown": ("failed", "error in teardown"),
    f"{FILE}test_crashes": ("crashed", "SIGSEGV: bad memory access, called from tests/test_outcomes.py"),
    f"{FILE}test_hangs": ("timeout", "limit of 3 s"),
    f"{FILE}test_exits_with_zero": ("failed", "exited with status 0 in the middle of it"),
    f"{FILE}TestNames::test_with[<object object at 0x...>]": ("identical", ""),
    f"{FILE}TestNames::test_with[tests/test_outcomes.py]": ("identical", ""),
    f"{FILE}TestNames::test_with[a b]": ("identical", ""),
}
PASSES = "def test_a(): pass\n"


def native(project, files, **keys):
    return project.write(files).matrix("x86_64", py={"pytest": "."} | keys)


@pytest.mark.parametrize("arch", ["x86_64", pytest.param("s390x", marks=pytest.mark.slow)])
def test_each_way_to_end(project, arch):
    project.copy(FIXTURES / "python/verdicts").write({"pytest.ini": "[pytest]\naddopts = -x"})
    run = project.matrix(arch, py={"pytest": "tests", "timeout": 3}).run()
    assert (run.code, run.statuses(f"{arch}/debug")) == (1, {name: each[0] for name, each in VERDICTS.items()}), run
    for name, (_, words) in VERDICTS.items():
        assert words in run.case(f"{arch}/debug", name).get("message", "")
    assert run.case(f"{arch}/debug", f"{FILE}test_passes")["printed"] == "a line of output\n"


@pytest.mark.parametrize(
    ("files", "keys", "code", "words"),
    [
        ({"helper.py": ""}, {}, 3, "pytest found no tests"),
        ({"test_a.py": PASSES}, {"args": "-k nothing"}, 3, "pytest found no tests"),
        ({"test_a.py": PASSES}, {"args": "--setup-only"}, 3, "pytest did not call it"),
        ({"test_a.py": PASSES}, {"args": "--cov=a"}, 2, "name it under `wheels`"),
        ({"tests/test_a.py": PASSES}, {"pytest": "test"}, 2, "Did you mean 'tests'?"),
        ({"test_a.py": PASSES, "conftest.py": "import absent"}, {}, 3, "under `wheels` or `packages`"),
        ({"test_a.py": PASSES, "conftest.py": "1 / 0"}, {}, 1, "collection error in a conftest.py"),
        ({"test_a.py": f"import atexit, os\natexit.register(os.abort)\n{PASSES}"}, {}, 1, "after test_a had ended"),
        ({"test_a.py": "import pytest\ndef test_a(): pytest.exit('enough', 0)"}, {}, 1, "in the middle of it"),
        ({"test_a.py": PASSES}, {"wheels": ["numpy>=1", "<2"]}, 2, "is not a requirement"),
        ({"test_a.py": PASSES}, {"install": "."}, 2, "neither pyproject.toml nor setup.py"),
        ({"test_a.py": PASSES, "pyproject.toml": "[project"}, {"install": "."}, 2, "pyproject.toml: Expected"),
        ({"test_a.py": PASSES, "a.tar.gz": "text"}, {"install": "a.tar.gz"}, 2, "cannot unpack"),
        ({"test_a.py": PASSES}, {"tolerance": {"ulp": 1}}, 2, "Add `compare: arrays`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_pass(project, files, keys, code, words):
    run = native(project, files, **keys).run()
    assert run.code == code and words in run.stdout + run.stderr, run


def test_the_callers_settings_for_python_do_not_reach_the_tests(project):
    native(project, {"test_a.py": "import check\ndef test_a(): check.it()", "check.py": "def it(): assert False"})
    project.env |= {"PYTHONOPTIMIZE": "1", "PYTEST_ADDOPTS": "--collect-only"}
    assert project.run().statuses("x86_64/debug") == {"test_a.py::test_a": "failed"}


def test_an_edit_within_the_same_second_is_seen(project):
    assert native(project, {"test_a.py": "def test_a(): assert 1"}).run().code == 0
    assert project.write({"test_a.py": "def test_a(): assert 0"}).run().code == 1


def test_filters_known_and_failed(project):
    tests = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n): assert n == 1\n" + PASSES
    native(project, {"test_a.py": tests, "test_b.py": "import absent\n" + PASSES})
    assert list(project.run("-k", "test_a.py::test_n").statuses("x86_64/debug")) == [
        "test_a.py::test_n[1]",
        "test_a.py::test_n[2]",
    ]
    assert project.run().code == 1
    project.write({"test_b.py": PASSES})
    again = project.run("--failed")
    assert again.statuses("x86_64/debug") == {"test_a.py::test_n[2]": "failed", "test_b.py::test_a": "identical"}
    known = {"reason": "bug 1", "case": "test_n[2]", "status": "failed"}
    project.write({"matrix.yaml": {"targets": "x86_64", "suites": {"py": {"pytest": "."}}, "known": known}})
    assert project.run("--strict").code == 0


def test_a_file_that_one_cell_skips_or_lacks(project):
    in_release = "os.environ['XRUN_CELL'].endswith('release')"
    skips = f"import os, pytest\nif {in_release}: pytest.skip('no', allow_module_level=True)\n{PASSES}"
    project.write({"test_a.py": PASSES, "test_b.py": skips}).matrix("x86_64", "debug release", py={"pytest": "."})
    assert (run := project.run()).code == 3 and "Gap (skipped): py: test_b.py in x86_64/release" in run.stdout, run
    run = project.write({"conftest.py": f"import os\ncollect_ignore = ['test_b.py'] * ({in_release})"}).run()
    assert (run.code, run.statuses("x86_64/release")["test_b.py"]) == (3, "skipped"), run
    assert "Gap (missing-test): py: test_b.py in x86_64/release" in run.stdout


@pytest.mark.parametrize(("parallel", "processes"), [(True, 2), ("files", 1)])
def test_long_suites_use_the_idle_slots(project, parallel, processes):
    test = """
        import os, time, pytest
        @pytest.mark.parametrize("n", range(400))
        def test_n(n):
            print(os.getpid())
            open(f"ran-{os.getpid()}", "w").close()
            time.sleep(0 if sum(name.startswith("ran-") for name in os.listdir()) > 1 else float(os.environ["PAUSE"]))
    """
    pause = "0.2" if processes > 1 else "0.01"
    run = native(project, {"test_a.py": test}, parallel=parallel, env={"PAUSE": pause}).run("-j2")
    cases = run.results["cases"]
    assert [case["case"] for case in cases] == [f"test_a.py::test_n[{n}]" for n in range(400)]
    assert (run.code, len({case["printed"] for case in cases})) == (0, processes)


def test_check_and_stdout_see_each_tests_own_output(project):
    test = "import os\ndef test_a(): print('cell', os.environ['XRUN_CELL'].count('e'))"
    project.write({"test_a.py": test, "a.check": "CHECK: cell\nCHECK-NOT: passed"})
    project.matrix("x86_64", "debug release", py={"pytest": ".", "compare": "stdout", "check": "a.check"})
    case = project.run("-j1").case("x86_64/release", "test_a.py::test_a")
    assert (case["status"], case["check"]) == ("differs", "matched")


def test_newest_pytest_with_subtests_and_xdist(project):
    test = "def test_a(subtests):\n  for n in (0, 1):\n    with subtests.test(n=n): assert n\ndef test_b(): pass"
    run = native(project, {"test_a.py": test}, wheels=["pytest>=9", "pytest-xdist"], args="-n 2").run()
    assert run.statuses("x86_64/debug") == {"test_a.py::test_a": "failed", "test_a.py::test_b": "identical"}, run


WARNS = "import warnings\ndef test_a(): warnings.warn('x')"


@pytest.mark.parametrize(
    "files",
    [
        {"pytest.ini": "[pytest]\nfilterwarnings = error"},
        {"pyproject.toml": "[tool]\npytest.ini_options.filterwarnings = ['error']"},
        {"pytest.toml": "[pytest]\nfilterwarnings = ['error']"},
        {"conftest.py": "def pytest_runtest_setup(): assert 0"},
    ],
    ids=lambda files: next(iter(files)),
)
def test_the_configuration_above_the_matrix_holds(project, files):
    matrix = {"targets": "x86_64", "profiles": "debug", "suites": {"py": {"pytest": "../tests"}}}
    run = project.write(files | {"tests/test_a.py": WARNS, "ci/matrix.yaml": matrix}).run(matrix="ci/matrix.yaml")
    assert run.statuses("x86_64/debug") == {"../tests/test_a.py::test_a": "failed"}, run


@pytest.mark.parametrize(
    "conftest",
    [
        "import pytest\n@pytest.fixture(scope='session', autouse=True)\ndef leaks():\n  yield\n  assert 0",
        "def pytest_sessionfinish(session): session.exitstatus = 1",
    ],
    ids=["fixture", "hook"],
)
def test_a_known_failure_does_not_hide_one_of_the_session(project, conftest):
    known = {"reason": "bug 1", "case": "test_b", "status": "failed"}
    matrix = {"targets": "x86_64", "profiles": "debug", "suites": {"py": {"pytest": "."}}, "known": known}
    project.write({"test_a.py": f"{PASSES}def test_b(): assert 0", "conftest.py": conftest, "matrix.yaml": matrix})
    run = project.run()
    assert (run.code, run.statuses("x86_64/debug")["test_a.py"]) == (1, "failed"), run


def test_tests_that_disturb_the_process(project):
    tests = """
        import os, sys, pytest
        from unittest import mock
        @pytest.fixture(scope="module", autouse=True)
        def patches():
            with mock.patch("json.dumps"), mock.patch("json.loads"), mock.patch("os.getpid", side_effect=range(99)):
                with mock.patch("pathlib.Path.read_bytes"), mock.patch("time.sleep"):
                    yield
        def test_replaces_stdout(): sys.stdout = None
        def test_prints(): sys.stdout.write("a")
        def test_bad_bytes(): raise ValueError(os.fsdecode(b"caf\\xe9"))
        async def test_never_awaited(): assert 0
    """
    run = native(project, {"test_a.py": tests}).run()
    assert list(run.statuses("x86_64/debug").values()) == ["identical", "identical", "failed", "error"], run


def test_a_test_file_that_git_ignores_is_a_warning(project):
    native(project, {"test_a.py": PASSES, "test_local.py": PASSES, ".gitignore": "test_local.py"})
    subprocess.run(["git", "init", "-q", project.folder], check=True, timeout=30)
    run = project.run("--strict")
    assert run.code == 3 and "pytest did not get test_local.py" in run.stdout, run


def test_an_accepted_comparison_does_not_excuse_further_wrong_elements(project):
    def run(wrong):
        test = "from wrong import AT\ndef test_b(): assert [-1 if i in AT else i for i in range(99)] == [*range(99)]"
        return project.write({"test_a.py": PASSES + test, "wrong.py": f"AT = {wrong}"}).run()

    project.matrix("x86_64", py={"pytest": "."})
    assert project.xrun("accept", run([3]).folder, "--reason", "old").code == 0
    assert (run([3]).code, run([3, 50]).code) == (0, 1)


def test_an_accepted_failure_does_not_excuse_more_in_the_middle_of_a_long_array(project):
    def run(end):
        wrong = (
            f"import numpy as np\ndef got():\n    values = np.ones(5000)\n    values[99:{end}] = 0\n    return values"
        )
        return project.write({"wrong.py": wrong}).run()

    test = "from wrong import got, np\ndef test_b(): assert np.allclose(got(), 1)"
    project.write({"test_a.py": PASSES + test}).matrix("x86_64", py={"pytest": ".", "packages": "python3-numpy"})
    assert project.xrun("accept", run(100).folder, "--reason", "old").code == 0
    assert (run(100).code, run(4000).code) == (0, 1)


ARRAYS = """
import numpy as np

def test_random():
    x = np.random.default_rng().normal(size=(40, 3))
    np.testing.assert_array_equal(x * 0 + 2, x + 50)

def test_beside_a_random_array():
    noise, got = np.random.default_rng().normal(size=9), np.zeros(5000, np.longdouble)
    got[2000] = ERROR
    assert not got.any()

class TestInFields:
    def test_field(self):
        self.got = np.zeros(5000)
        self.got[2000] = ERROR
        if self.got.any():
            raise ValueError
"""


def test_a_random_array_stays_accepted_and_excuses_no_other(project):
    def run(error):
        return project.write({"test_a.py": f"ERROR = {error}\n{ARRAYS}\n{PASSES}"}).run()

    native(project, {}, packages="python3-numpy")
    assert project.xrun("accept", run(1).folder, "--reason", "old").code == 0
    assert (same := run(1)).code == 0, same
    new = [case["case"] for case in run(2).results["cases"] if case["status"] == "failed" and "known" not in case]
    assert sorted(new) == ["test_a.py::TestInFields::test_field", "test_a.py::test_beside_a_random_array"]


def test_a_skip_for_want_of_a_module_is_a_gap(project):
    files = {"test_a.py": f"import pytest\n{PASSES}def test_b(): pytest.importorskip('scipy')"}
    run = native(project, files).run()
    assert run.code == 3 and "the cell's Python could not import scipy" in run.stdout, run
    assert native(project, files, optional="*test_b").run().code == 0
