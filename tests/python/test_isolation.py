"""A wheel's build sees what it would under pip, and what the set-up lacks is not blamed on the code."""

import subprocess

import pytest

from support import need

PASSES = "def test_a(): import own"
BACKEND = """
    import zipfile
    def build_wheel(folder, settings, metadata_directory=None):
        files = {"own/__init__.py": ""}
        exec(open("steps.py").read())
        with zipfile.ZipFile(f"{folder}/own-1-py3-none-any.whl", "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)
            wheel.writestr("own-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: own\\nVersion: 1")
            wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr("own-1.dist-info/RECORD", "")
        return "own-1-py3-none-any.whl"
"""


def built_by(project, steps, requires=(), more="", target="x86_64", **keys):
    """A project whose backend runs `steps`, and then makes a wheel of `files`."""
    pyproject = f"[build-system]\nrequires = {list(requires)}\nbuild-backend = 'backend'\nbackend-path = ['.']\n{more}"
    project.write({"pyproject.toml": pyproject, "backend.py": BACKEND, "steps.py": steps, "test_a.py": PASSES})
    return project.matrix(target, py={"pytest": ".", "install": "."} | keys)


def test_the_build_sees_only_its_requirements(project, index):
    index("for_tests")
    steps = "from importlib.util import find_spec\nassert not any(map(find_spec, ['packaging', 'pytest', 'for_tests']))"
    assert (run := built_by(project, steps, wheels="for_tests").run()).code == 0, run


def test_a_build_requirement_that_the_project_forgot(project, index):
    index("helper")
    run = built_by(project, "import helper").run()
    assert run.code == 3 and "No module named 'helper'" in run.stdout and "`build_requires`" in run.stdout, run
    assert built_by(project, "import helper", build_requires="helper").run().code == 0


@pytest.mark.parametrize(("code", "status"), [("", 0), pytest.param("import fast.compiled", 3, marks=pytest.mark.slow)])
def test_a_build_requirement_with_no_wheel_for_the_target(project, index, code, status):
    index("fast", tag="cp311-abi3-manylinux2014_x86_64", code=code)
    run = built_by(project, "import fast", ["fast"], target="s390x").run("-t", "s390x")
    assert run.code == status and ("no wheel of fast for s390x" in run.stdout) == bool(status), run


def test_debians_package_replaces_only_the_wheel_that_the_target_lacks(project, index):
    index("pluggy", tag="cp311-abi3-manylinux2014_x86_64")
    steps = """
        import importlib.metadata, importlib.util, pluggy
        assert pluggy.HookspecMarker and importlib.metadata.version("pluggy") != "1"
        assert not importlib.util.find_spec("packaging")
    """
    run = built_by(project, steps, ["pluggy"], target="s390x").run("-t", "s390x")
    assert run.code == 0 and "built with Debian's pluggy" in run.stdout, run


def test_the_build_gets_the_version_that_the_tests_have(project, index):
    for version in "12":
        index("fast", version, "cp311-abi3-manylinux2014_x86_64", code=f"VERSION = {version}")
    run = built_by(project, "import fast\nassert fast.VERSION == 1", ["fast"], wheels="fast==1").run()
    assert run.code == 0, run


def test_a_build_that_asks_git_and_generates_a_test(project):
    need("git")
    steps = """
        import subprocess
        assert subprocess.check_output(["git", "describe", "--dirty"]) == b"v1.2\\n"
        files["own/test_made.py"] = "def test_made(): assert False"
    """
    built_by(project, steps).write({"own/__init__.py": ""})
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm a", "tag v1.2"):
        subprocess.run(["git", *words.split()], cwd=project.folder, check=True, timeout=30)
    run = project.run()
    assert run.statuses("x86_64/debug") == {"own/test_made.py::test_made": "failed", "test_a.py::test_a": "identical"}
    project.write({"test_a.py": f"{PASSES}\n\n"})
    assert "xrun_inside.backend" not in project.run().build_log("x86_64/debug")


@pytest.mark.parametrize(("module", "status"), [("absent", "error"), ("core", "failed"), ("json.absent", "failed")])
def test_a_missing_package_is_an_error_and_a_missing_part_of_the_project_is_a_finding(project, module, status):
    project.write({"test_a.py": f"def test_a(): import {module}", "core.c": ""})
    run = project.matrix("x86_64", py={"pytest": "."}).run()
    assert run.statuses("x86_64/debug") == {"test_a.py::test_a": status}, run


@pytest.mark.slow
def test_debians_numpy_headers_do_not_hide_those_of_the_wheel(project):
    setup = """
        import numpy, setuptools
        module = setuptools.Extension("own", ["own.c"], include_dirs=[numpy.get_include()])
        setuptools.setup(name="own", license_expression="MIT", ext_modules=[module], py_modules=[])
    """
    source = """
        #include <numpy/arrayobject.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "own"};
        PyMODINIT_FUNC PyInit_own(void) { import_array(); return PyModule_Create(&module); }
        _Static_assert(NPY_ABI_VERSION >= 0x02000000, "old headers");
    """
    pyproject = "[build-system]\nrequires = ['setuptools>=77', 'numpy>=2']"
    project.write({"setup.py": setup, "own.c": source, "pyproject.toml": pyproject, "test_a.py": PASSES})
    run = project.matrix("x86_64", py={"pytest": ".", "install": ".", "packages": "python3-numpy"}).run()
    assert run.code == 0, run


@pytest.mark.slow
def test_the_advice_for_a_newer_python_works(project):
    steps, needs = "import sys\nassert sys.version_info[:2] == (3, 13)", "[project]\nrequires-python = '>=3.12'"
    run = built_by(project, steps, more=needs).run()
    assert run.code == 3 and 'Give the suite `python: "3.13"`' in run.stdout, run
    run = built_by(project, steps, more=needs, python="3.13").run()
    assert run.code == 0 and run.cell("x86_64/debug")["software"]["py"]["Python"].startswith("3.13"), run


@pytest.mark.parametrize(
    ("target", "version", "code", "words"),
    [
        ("x86_64", 3.1, 2, "3.1 is not a version of Python"),
        pytest.param("x86_64", "3.99", 3, "no release of Debian has Python 3.99", marks=pytest.mark.slow),
        ({"x86_64": {"release": "host"}}, "3.99", 3, "the suite asks for Python 3.99"),
    ],
)
def test_a_python_that_cannot_be_had(project, target, version, code, words):
    run = project.write({"test_a.py": PASSES}).matrix(target, py={"pytest": ".", "python": version}).run()
    assert run.code == code and words in run.stdout + run.stderr, run
