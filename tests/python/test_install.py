"""`install` builds a project through its own backend, with the cell's compiler and profile."""

import json
import os
import subprocess
import tarfile

import pytest

from support import need

ASSERTION = "halves.h:13: Assertion `length % 4 == 0' failed"
BACKENDS = {"setuptools": "tests", "meson": "halves/tests", "scikit-build": "tests"}


def verdicts(run, cell):
    return {name.rpartition("::test_")[2]: status for name, status in run.statuses(cell).items()}


def expected(arch, profile):
    return {
        "top_half": "failed" if arch == "s390x" else "identical",
        "odd_length": "crashed" if profile == "debug" else "identical",
        "whole_blocks": "identical",
    }


def was_built(run, cell):
    return "xrun_inside.backend" in run.build_log(cell)


@pytest.mark.parametrize(
    "name", [name if name == "setuptools" else pytest.param(name, marks=pytest.mark.slow) for name in BACKENDS]
)
def test_the_planted_bugs_show_on_s390x_in_debug(halves, name):
    project = halves(name, BACKENDS[name]).matrix("s390x", py={"pytest": BACKENDS[name], "install": "."})
    run = project.run("-t", "s390x")
    assert verdicts(run, "s390x/debug") == expected("s390x", "debug"), run
    assert ASSERTION in run.stdout and not run.remarks


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKENDS)
def test_each_bug_shows_in_its_own_cells_and_a_warm_run_builds_nothing(halves, backend, name):
    project, targets = halves(name, BACKENDS[name]), {arch: backend.target(arch) for arch in ("x86_64", "s390x")}
    suites = {"py": {"pytest": BACKENDS[name], "install": "."}}
    project.write({"matrix.yaml": {"targets": targets, "reference": "x86_64", "suites": suites}})
    for is_cold in (True, False):
        run = project.run()
        for arch, profile in ((arch, profile) for arch in targets for profile in ("debug", "release")):
            assert verdicts(run, f"{arch}/{profile}") == expected(arch, profile), run
            assert was_built(run, f"{arch}/{profile}") == is_cold
        assert not run.remarks


@pytest.mark.slow
def test_a_build_on_the_ssh_host(halves, sshd):
    matrix = {"targets": {"there": sshd.target("x86_64", build="remote")}, "profiles": "debug", "reference": "there"}
    project = halves("setuptools").write(
        {"matrix.yaml": matrix | {"suites": {"py": {"pytest": "tests", "install": "."}}}}
    )
    assert verdicts(run := project.run(), "there/debug") == expected("x86_64", "debug"), run


@pytest.mark.slow
def test_a_warm_run_equals_a_cold_one(halves):
    project = halves("setuptools").matrix("x86_64", py={"pytest": "tests", "install": "."})
    assert project.run().code == 1
    test, header = project.folder / "tests/test_halves.py", project.folder / "halves.h"
    test.write_text(test.read_text() + "\n")
    assert not was_built(project.run(), "x86_64/debug")
    # setuptools itself knows nothing of the header, and would keep the old object.
    header.write_text(header.read_text().replace("length % 4 == 0", "length % 4 >= 0"))
    assert project.run().code == 0


IMPORTS_THE_BUILT_PACKAGE = """
    import subprocess, sys
    import pytest
    import halves
    from . import helper

    def test_here():
        assert halves.blocks(8) == helper.TWO and "/source/" not in halves.__file__

    def test_in_a_child():
        subprocess.run([sys.executable, "-c", "import halves; halves.blocks(8)"], cwd="src", check=True)

    def test_a_module_that_the_wheel_lacks():
        with pytest.raises(ImportError):
            import halves.forgotten
"""


def test_the_tests_import_the_built_package_and_never_the_sources(halves):
    files = {"__init__.py": "", "helper.py": "TWO = 2", "test_a.py": IMPORTS_THE_BUILT_PACKAGE}
    project = halves("setuptools").write({f"src/halves/tests/{name}": text for name, text in files.items()})
    project.write({"src/halves/forgotten/__init__.py": "", "pytest.ini": "[pytest]\npythonpath = src"})
    project.env["PYTHONPATH"] = str(project.folder / "src")
    run = project.matrix("x86_64", py={"pytest": "src/halves/tests", "install": "."}).run()
    assert (run.code, len(run.results["cases"])) == (0, 3), run


def test_an_sdist_with_its_own_tests_build_requirements_and_settings(project, index):
    index("helper", code="ANSWER = 42")
    index("late")
    index("needed", code="ANSWER = 42")
    backend = """
        import zipfile, helper
        def get_requires_for_build_wheel(settings): return ["late"]
        def build_wheel(folder, settings, metadata_directory=None):
            import late
            with zipfile.ZipFile(f"{folder}/own-1-py3-none-any.whl", "w") as wheel:
                wheel.writestr("own.py", f"BUILT = {helper.ANSWER, settings}")
                metadata = "Metadata-Version: 2.1\\nName: own\\nVersion: 1\\nRequires-Dist: needed"
                wheel.writestr("own-1.dist-info/METADATA", metadata)
                wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
                wheel.writestr("own-1.dist-info/RECORD", "")
            return "own-1-py3-none-any.whl"
    """
    test = "import own, needed\ndef test_a(): assert own.BUILT == (needed.ANSWER, {'one': 'a', 'two': ['b', 'c']})"
    pyproject = "[build-system]\nrequires = ['helper==9']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    files = {"backend.py": backend, "tests/test_a.py": test, "pyproject.toml": pyproject, "PKG-INFO": "", "own.py": ""}
    project.write({f"own-1/{name}": text for name, text in files.items()})
    with tarfile.open(project.folder / "own-1.tar.gz", "w:gz") as archive:
        archive.add(project.folder / "own-1", "own-1")
    suite = {"install": "own-1.tar.gz", "build_requires": "helper", "config_settings": {"one": "a", "two": ["b", "c"]}}
    for tests in ("tests", "own-1/tests"):  # in the sdist, and beside the matrix
        run = project.matrix("x86_64", py=suite | {"pytest": tests}).run()
        assert run.statuses("x86_64/debug") == {f"{tests}/test_a.py::test_a": "identical"}, run


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ("", 1, "core.c:1:2: error: #error broken"),
        ("optional=True", 3, "core.c did not compile, and the wheel was made without it"),
    ],
)
def test_an_extension_that_does_not_compile(project, change, code, words):
    setup = (
        f"from setuptools import *\nsetup(name='a', py_modules=[], ext_modules=[Extension('a', ['core.c'], {change})])"
    )
    project.write({"setup.py": setup, "core.c": "#error broken", "test_a.py": "def test_a(): pass"})
    run = project.matrix("x86_64", py={"pytest": "test_a.py", "install": "."}).run("--strict")
    assert run.code == code and words in run.stdout, run


def test_a_build_with_its_own_compiler_is_an_error(halves):
    project = halves("setuptools")
    setup = project.folder / "setup.py"
    setup.write_text("import os\nos.environ['CC'] = 'gcc'\n" + setup.read_text())
    run = project.matrix("x86_64", py={"pytest": "tests", "install": "."}).run()
    assert run.code == 3 and "a compiler of its own choice" in run.stdout, run


@pytest.mark.slow
@pytest.mark.parametrize(("arch", "compiler"), [("x86_64", "gcc"), ("aarch64", "gcc")])
def test_address_sanitizer(halves, arch, compiler):
    project = halves("setuptools")
    header = project.folder / "halves.h"
    header.write_text(header.read_text().replace("return halves[1]", "return halves[1 + (value == 1)]"))
    run = project.matrix({arch: {"compiler": compiler}}, "asan", py={"pytest": "tests", "install": "."}).run()
    assert "stack-buffer-overflow" in run.case(f"{arch}/asan", "tests/test_halves.py::test_top_half")["message"], run
    assert verdicts(run, f"{arch}/asan")["whole_blocks"] == "identical"


@pytest.mark.slow
def test_explain_finds_both_lines_and_a_bundle_needs_no_xrun(halves, tmp_path):
    need("gdb-multiarch")
    project = halves("setuptools").matrix(["x86_64", "s390x"], "debug", py={"pytest": "tests", "install": "."})
    run = project.run()
    explained = json.loads(project.xrun("explain", run.folder, "--json", "--budget", "600").stdout)
    found = {(each["case"].rpartition("::")[2], each["source"]) for each in explained if each["cell"] == "s390x/debug"}
    assert found == {("test_top_half", "halves.h:9"), ("test_odd_length", "halves.h:13")}, explained
    bundle = tmp_path / "bundle"
    assert project.xrun("repro", run.folder, "s390x/debug", "test_top_half", "--bundle", bundle).code == 1
    for wanted in (1, 0):
        done = subprocess.run(["sh", bundle / "reproduce.sh"], capture_output=True, timeout=900, env=os.environ)
        assert done.returncode == wanted, done
        header = bundle / "source/halves.h"
        header.write_text(header.read_text().replace("halves[1]", "halves[0]"))


def pure(project, packages, files, **keys):
    setup = f"from setuptools import setup\nsetup(name='pkg', packages={packages}, py_modules=[])"
    return project.write({"setup.py": setup} | files).matrix("x86_64", py={"pytest": "tests", "install": "."} | keys)


@pytest.mark.parametrize(
    ("packages", "code", "words"),
    [
        ([], 3, "It has no module at all"),
        (["pkg"], 3, "Gap (other-copy): py in x86_64/debug: the tests import helper.py from"),
    ],
)
def test_what_the_wheel_lacks_does_not_come_from_the_sources_unnoticed(project, packages, code, words):
    files = {"pkg/__init__.py": "import helper", "helper.py": "A = 1", "tests/own.py": "A = 1"}
    run = pure(project, packages, files | {"tests/test_a.py": "import pkg, own\ndef test_a(): pass"}).run()
    assert run.code == code and words in run.stdout, run


@pytest.mark.parametrize("mode", ["prepend", pytest.param("importlib", marks=pytest.mark.slow)])
@pytest.mark.parametrize("wheels", [[], pytest.param(["pytest"], marks=pytest.mark.slow)], ids=["debian", "newest"])
def test_doctests_and_import_modes_get_the_built_package(project, mode, wheels):
    module = "def f():\n  '''\n  >>> '/source/' in f.__code__.co_filename\n  False\n  '''"
    test = """
        import pytest, pkg
        def test_a():
            assert "/source/" not in pkg.__file__
            with pytest.raises(ImportError):
                from pkg import testing
    """
    files = {"__init__.py": "A = 1", "m.py": module, "tests/__init__.py": "", "tests/test_a.py": test}
    files = {f"pkg/{name}": text for name, text in (files | {"testing/__init__.py": ""}).items()}
    args = ["--doctest-modules", f"--import-mode={mode}", "--ignore=pkg/testing"]
    run = pure(project, ["pkg"], files, pytest="pkg", args=args, wheels=wheels).run("--strict")
    assert (run.code, len(run.results["cases"])) == (0, 2), run


@pytest.mark.slow
def test_cythonize_runs_natively_with_the_projects_settings(project):
    setup = """
        from setuptools import setup
        from Cython.Build import cythonize
        from Cython.Compiler import Options, Parsing
        Options.docstrings = False
        Parsing.p_module = None  # so that Cython fails if it runs in this Python
        setup(name="a", py_modules=[], ext_modules=cythonize("a.pyx", compiler_directives={"cdivision": True}))
    """
    project.write(
        {
            "setup.py": setup,
            "a.pyx": "def half(int n):\n  'Text.'\n  return n // 2",
            "test_a.py": "from a import half\ndef test_a(): assert (half(-3), half.__doc__) == (-1, None)",
        }
    )
    suite = {"pytest": "test_a.py", "install": ".", "build_requires": "cython"}
    assert (run := project.matrix("s390x", py=suite).run("-t", "s390x", "--strict")).code == 0, run


@pytest.mark.slow
def test_a_bundle_for_a_native_cell(halves, tmp_path):
    project = halves("meson").matrix("x86_64", py={"pytest": "tests", "install": "."})
    bundled = project.xrun("repro", project.run().folder, "x86_64/debug", "test_odd_length", "--bundle", tmp_path / "b")
    assert bundled.code == 1 and "reproduces" in bundled.stdout, bundled
