"""`xrun init` builds a Python project, collects its tests, and adds what they lack."""

import shutil

import pytest
import yaml

PASSES = "def test_a(): pass"


def initialised(project):
    done = project.xrun("init")
    assert done.code == 0, done
    suite = yaml.safe_load((project.folder / "matrix.yaml").read_text())["suites"]["project"]
    return {key: value for key, value in suite.items() if key != "timeout"}, done.stdout


def test_declared_requirements_are_added_as_the_tests_need_them(project, index):
    for name in ("listed", "included", "helper", "linter"):
        index(name)
    index("pyhelper", requires=["helper"])
    pyproject = """
        tool.pytest.ini_options.testpaths = ["a", "b*", "docs"]
        [dependency-groups]
        base = ["included"]
        test = ["listed", "absent", {include-group = "base"}]
        dev = ["pyhelper", "linter"]
    """
    files = {"a/test_a.py": f"import helper\n{PASSES}\ndef test_b(): pass", "broken/test_b.py": "(", "docs/a.txt": ""}
    suite, printed = initialised(project.write(files | {"pyproject.toml": pyproject, "c/test_c.py": PASSES}))
    assert suite == {"pytest": ["a", "broken"], "wheels": ["listed", "included", "pyhelper"]}
    assert "Found 3 tests" in printed and "do without absent" in printed


@pytest.mark.slow
def test_tests_that_would_skip_without_numpy_get_it(project):
    suite, _ = initialised(project.write({"test_a.py": f"import pytest\npytest.importorskip('numpy')\n{PASSES}"}))
    assert suite["wheels"] == ["numpy"]


@pytest.mark.slow
def test_a_name_that_the_project_does_not_declare_is_not_fetched(project, index):
    index("undeclared")
    suite, printed = initialised(project.write({"test_a.py": f"import undeclared\n{PASSES}"}))
    assert suite == {"pytest": "."} and "No module named 'undeclared'" in printed


@pytest.mark.parametrize("text", ["[project", "project = 1", "dependency-groups.test = [{}]"])
def test_a_broken_pyproject(project, text):
    done = project.write({"pyproject.toml": text, "test_a.py": PASSES}).xrun("init")
    assert done.code == 2 and "pyproject.toml is not valid" in done.stderr, done


@pytest.mark.slow
def test_a_folder_of_wheels(project, index):
    for version, arch in (("1", "x86_64"), ("2", "x86_64"), ("2", "aarch64")):
        shutil.copy(index("fast", version, f"cp311-abi3-manylinux2014_{arch}"), project.folder)
    suite, printed = initialised(project.write({"test_a.py": f"import fast\n{PASSES}"}))
    files = {each["target"]: each["wheels"] for each in suite["overrides"]}
    assert files == {arch: [f"fast-2-cp311-abi3-manylinux2014_{arch}.whl"] for arch in ("x86_64", "aarch64")}
    assert "Found 1 test." in printed and "a wheel for s390x" in printed


@pytest.mark.slow
def test_a_project_whose_cmake_file_and_makefile_only_serve_its_build(project):
    pyproject = """
        project = {name = "p", version = "1", optional-dependencies.dev = ["absl-py", "pylint"]}
        tool.setuptools.packages = ["p"]
        tool.pytest.ini_options.addopts = "--cov=p"
    """
    files = {"CMakeLists.txt": "project(p)", "Makefile": "test:\n\tpytest\n", "third_party/test_b.py": "import pandas"}
    project.write(files | {"pyproject.toml": pyproject, "p/tests/a_test.py": f"import absl\n{PASSES}"})
    assert initialised(project)[0] == {"pytest": "p/tests", "install": ".", "wheels": ["pytest-cov", "absl-py"]}


@pytest.mark.slow
def test_the_extras_come_from_the_backend_and_s390x_gets_debians_package(project):
    setup = "import setuptools\nsetuptools.setup(name='a', py_modules=[], extras_require={'te' + 'st': ['numpy']})"
    suite, _ = initialised(project.write({"setup.py": setup, "tests/test_a.py": f"import numpy\n{PASSES}"}))
    overrides = [{"target": "s390x", "packages": ["python3-numpy"]}]
    assert suite == {"pytest": "tests", "install": ".", "wheels": ["numpy"], "overrides": overrides}
    assert (run := project.run("-t", "s390x", "-p", "release")).code == 0, run
