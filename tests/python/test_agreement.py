"""xrun's plugin gives what the real pytest gives without it, on seeded random projects."""

import random
import re
import sys
import textwrap
from collections import Counter

import pytest

from ctest_projects import outcomes
from real_tools import CELL, NATIVE, call, installed, seeds, strict_matrix, words_of

OLD = "7.2.1"
"""The version in Debian 12, which xrun runs by default."""
VERSIONS = [OLD, pytest.__version__]
PASSES = "def test_a(): pass\n"
CONFTEST = """
import os, pytest

def note(*words):
    with open(os.environ["JOURNAL"], "a") as journal:
        print(*words, os.environ.get("PYTEST_CURRENT_TEST"), os.environ["GIVEN"], file=journal)

@pytest.fixture(autouse=True)
def each_test(request):
    note(getattr(request.node, "callspec", None) and request.node.callspec.params, os.path.exists("conftest.py"))

@pytest.fixture(scope="module")
def shared():
    note("set up")
    yield
    note("torn down")

@pytest.fixture
def fails_first(): raise OSError

@pytest.fixture
def skips_first(): pytest.skip()

@pytest.fixture
def fails_last():
    yield
    raise OSError

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.when == "call" and report.passed and item.get_closest_marker("overruled"):
        report.outcome, report.longrepr = "failed", "the project says so"

@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    report = (yield).get_result()
    if report.skipped and collector.name == "test_required.py":
        report.outcome, report.longrepr = "failed", "the project says so"
"""
SESSIONS = [
    "",
    "def pytest_sessionfinish(session): session.exitstatus = 1",
    "def pytest_sessionfinish(session): session.exitstatus = 5",
    "def pytest_sessionfinish(): pytest.exit('no', 3)",
    "def pytest_unconfigure(): raise OSError",
    "def pytest_runtest_teardown(item): item.session.testsfailed += 1",
    "def pytest_runtest_teardown(item): item.session.shouldfail = 'no'",
    "def pytest_runtest_teardown(item): item.session.shouldstop = 'no'",
    "def pytest_collection_finish(session): session.shouldfail = 'no'",
    "@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtestloop(session):\n  yield\n  session.testsfailed += 1",
    "@pytest.hookimpl(hookwrapper=True)\ndef pytest_make_collect_report():\n  report = (yield).get_result()\n"
    "  if report.skipped: report.outcome, report.longrepr = 'failed', 'no skips'",
]
"""Hooks with which a project fails a session whose tests pass. The first does nothing."""


def wheels_for(version):
    return {} if version == OLD else {"wheels": f"pytest=={version}"}


def real_pytest(folder, version, env, *arguments):
    env = env | {"PYTHONPATH": str(installed("pytest", OLD)) if version == OLD else "", "PYTHONDONTWRITEBYTECODE": "1"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p no:cacheprovider"}
    done = call([sys.executable, "-m", "pytest", *arguments], folder, env, check=False)
    assert f"pytest-{version}" in done.stdout, done.stdout
    return done


class RandomProject:
    def __init__(self, seed, version):
        self._rng, self._has_subtests = random.Random(seed), version != OLD

    def files(self):
        rng = self._rng
        settings = ["xfail_strict = true", "filterwarnings = error::UserWarning", "empty_parameter_set_mark = xfail"]
        files = {f"test_{number}.py": self._file() for number in range(5)}
        files["test_broken.py"] = rng.choice(["import json.absent", "def (", "import pytest\npytest.skip()"])
        files["test_skipped.py"] = files["test_required.py"] = "import pytest\npytest.importorskip('absent')"
        ini = "\n".join(["[pytest]", "markers = overruled", *rng.sample(settings, 2)])
        return files | {"conftest.py": CONFTEST, "pytest.ini": ini}

    def _file(self):
        parts = ["import sys, unittest, warnings, pytest"]
        for number in range(25):
            parts.append(self._unittest(number) if self._rng.random() < 0.3 else self._function(number))
        return "\n".join(parts) + "\n"

    def _statement(self):
        others = ["pytest.skip()", "pytest.xfail()", "pytest.fail()", "raise KeyError", "sys.exit(0)"]
        return self._rng.choice(["pass"] * 8 + ["assert 0", "warnings.warn('x')", "raise unittest.SkipTest", *others])

    def _body(self, subtest):
        lines = [
            f"with {subtest}(n={n}): {self._statement()}" for n in range(self._rng.choice([0, 0, 1, 3])) if subtest
        ]
        return textwrap.indent("\n".join([*lines, self._statement()]), "    ")

    def _function(self, number):
        rng = self._rng
        marks = ["skip", "skipif(False, reason='')", "xfail", "xfail(strict=True)", "xfail(strict=False)", "overruled"]
        marks += ["xfail(raises=KeyError)", "xfail(run=False)", "filterwarnings('error')"]
        marks = rng.sample(marks, rng.choice([0, 0, 1, 2]))
        names = rng.sample(["shared", "shared", "fails_first", "skips_first", "fails_last"], rng.choice([0, 0, 1]))
        if rng.random() < 0.2:
            values = rng.choice(["[]", "[1, 1]", "['a b', pytest.param(2, marks=pytest.mark.xfail)]"])
            marks, names = [*marks, f"parametrize('n', {values})"], [*names, "n"]
        names += ["subtests"] * self._has_subtests
        head = "".join(f"@pytest.mark.{mark}\n" for mark in marks) + f"def test_{number}({', '.join(names)}):\n"
        return head + self._body("subtests.test" if self._has_subtests else "")

    def _unittest(self, number):
        rng = self._rng
        mark = rng.choice(["", "", "@unittest.expectedFailure\n", "@unittest.skip('')\n", "@pytest.mark.xfail\n"])
        other = rng.choice(["def setUp(self): ", "def tearDown(self): ", "@classmethod\ndef tearDownClass(cls): "])
        other += rng.choice(["pass", "pass", "assert 0"])
        members = f"{other}\n{mark}def test(self):\n{self._body('self.subTest')}"
        return f"class Test{number}(unittest.TestCase):\n" + textwrap.indent(members, "    ")


def verdicts_in(printed):
    """Passed, failed or skipped, for each test that `pytest -v` shows and each file that it could not collect."""
    said = {}
    for name, word in re.findall(r"(?m)^(\w+\.py::.*?) ([A-Z]{4,})\b", printed):
        said.setdefault(name, set()).add(word)
    for word, name in re.findall(r"(?m)^(ERROR|SKIPPED) (?:\[1\] )?(test_(?:broken|skipped|required)\.py)", printed):
        said[name] = {word}
    meanings = {
        "failed": {"FAILED", "SUBFAILED", "ERROR"},
        "skipped": {"SKIPPED", "XFAIL"},
        "passed": {"PASSED", "XPASS"},
    }
    return {name: next(verdict for verdict in meanings if words & meanings[verdict]) for name, words in said.items()}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("seed", seeds(8))
def test_random_projects(project, tmp_path, version, seed):
    theirs, ours = tmp_path / "theirs.txt", tmp_path / "ours.txt"
    project.write(RandomProject(f"{version} {seed}", version).files())
    suite = {"pytest": ".", "parallel": False, "env": {"GIVEN": "a b", "JOURNAL": str(ours)}, **wheels_for(version)}
    run = project.matrix(NATIVE, p=suite).run()
    # Without -s, pytest captures its own lines about unittest's subtests.
    options = ["--continue-on-collection-errors", "--tb=no", "-v", "-s", "-rEs"]
    expected = verdicts_in(
        real_pytest(project.folder, version, suite["env"] | {"JOURNAL": str(theirs)}, *options).stdout
    )
    # If the last test of a file fails and so does its teardown, xrun reports the file too.
    twice = {case["case"] for case in run.results["cases"] if "a fixture's teardown" in case.get("message", "")}
    got = {name: outcome for name, outcome in outcomes(run, CELL).items() if name not in twice}
    assert min(Counter(expected.values())[each] for each in ("passed", "failed", "skipped")) >= 10
    assert run.cell(CELL)["software"]["p"]["pytest"] == version
    assert got == expected
    assert ours.read_text() == theirs.read_text()


@pytest.mark.parametrize("version", [OLD, pytest.param(pytest.__version__, marks=pytest.mark.slow)])
def test_a_session_fails_exactly_if_pytests_does(project, version):
    suites, expected = {}, {}
    for number, hook in enumerate(SESSIONS):
        files = {"conftest.py": f"import pytest\n{hook}\n", "test_a.py": PASSES, "pytest.ini": ""}
        files["test_skipped.py"] = "import pytest\npytest.importorskip('absent')"
        project.write({f"s{number}/{name}": text for name, text in files.items()})
        suites[f"s{number}"] = {"pytest": f"s{number}", **wheels_for(version)}
        expected[hook] = real_pytest(project.folder / f"s{number}", version, {}).returncode != 0
    run = project.matrix(NATIVE, **suites).run()
    assert {hook: bool(run.red_cells(f"s{number}")) for number, hook in enumerate(SESSIONS)} == expected, run
    assert sum(expected.values()) == len(SESSIONS) - 1


GAPS = {
    "does not know the setting strict_xfail": (
        {"pyproject.toml": "[tool.pytest.ini_options]\nstrict_xfail = true"},
        {},
    ),
    "does not know the setting strict,": ({}, {"args": "-o strict=true -p no:warnings"}),
    "passes over settings in own.toml": ({"own.toml": "[tool.pytest]\nxfail_strict = true"}, {"args": "-c own.toml"}),
    "did not get the project's configuration": ({"pytest.ini": ""}, {"files": "*.py"}),
    "does not call the hook pytest_runtestloop": ({"conftest.py": "def pytest_runtestloop(): assert 0"}, {}),
    "tests that a plugin adds": (
        {"conftest.py": "def pytest_runtest_call(item): item.session.items.append(item.parent)"},
        {},
    ),
    "found no tests in empty": ({"empty/helper.py": ""}, {"pytest": ["test_a.py", "empty"]}),
}


def test_what_pytest_did_not_apply_is_a_gap(project):
    suites = {}
    for number, (files, keys) in enumerate(GAPS.values()):
        project.write({f"s{number}/{name}": text for name, text in (files | {"test_a.py": PASSES}).items()})
        suites[f"s{number}"] = {"source": f"s{number}", "pytest": ".", **keys}
    run = project.write(strict_matrix(**suites)).run()
    assert run.code == 3 and not [words for words in GAPS if words not in words_of(run)], run
    assert "a newer pytest, under `wheels`" in words_of(run)


def test_an_ordinary_project_has_no_gap(project):
    files = {
        "pyproject.toml": "[tool.pytest.ini_options]\nmarkers = ['slow']\nown = 1\ntestpaths = ['docs']",
        "conftest.py": "def pytest_addoption(parser): parser.addini('own', '')",
        "quick/test_a.py": PASSES,
        "slow/test_b.py": f"import pytest\npytestmark = pytest.mark.slow\n{PASSES}",
        "skipped/test_c.py": "import pytest\npytest.skip('for Windows', allow_module_level=True)",
    }
    suite = {"pytest": ["quick", "slow", "skipped"], "args": ["-m", "not slow", "-o", "xfail_strict=true"]}
    run = project.write(files | strict_matrix(p=suite)).run()
    assert run.code == 0, run
