"""Wheels are chosen for the target, through pip's own configuration."""

import shutil

import pytest


def test_tags_markers_and_debians_packages(project, index):
    for arch in ("x86_64", "s390x"):
        index("fast", tag=f"cp311-abi3-manylinux2014_{arch}", requires=["big; platform_machine == 's390x'", "pluggy"])
    index("big")
    test = """
        import importlib.util, platform, fast
        def test_a():
            assert fast.TAG.endswith(platform.machine())
            assert bool(importlib.util.find_spec("big")) == (platform.machine() == "s390x")
    """
    # The folder `fast` stands for a checkout of the wheel's sources.
    project.write({"test_a.py": test, "fast/__init__.py": "TAG = 'source'"})
    run = project.matrix(["x86_64", "s390x"], py={"pytest": ".", "wheels": "fast"}).run()
    assert run.code == 0 and "not the sources in fast" in run.stdout, run
    assert run.cell("s390x/debug")["software"]["py"]["big"] == "1"


def test_an_architecture_without_a_wheel(project, index):
    index("fast", tag="cp311-abi3-manylinux_2_17_x86_64")
    project.write({"test_a.py": "def test_a(): pass"})
    run = project.matrix(["x86_64", "s390x"], py={"pytest": ".", "wheels": "fast"}).run()
    assert (run.code, run.red_cells()) == (3, {"s390x/debug"})
    assert "there is no wheel of fast for s390x" in run.stdout and "no package of Debian's" in run.stdout


@pytest.mark.slow
def test_the_package_that_replaces_a_wheel_is_named_and_works(project, index):
    index("needy", requires=["pyyaml>=5"])
    project.write({"test_a.py": "def test_a(): import yaml"})
    run = project.matrix("x86_64", py={"pytest": ".", "wheels": "needy"}).run()
    assert run.code == 3 and "add `packages: [python3-yaml]`" in run.stdout, run
    assert project.matrix("x86_64", py={"pytest": ".", "wheels": "needy", "packages": "python3-yaml"}).run().code == 0


@pytest.mark.slow
def test_a_wheel_that_is_built_again_is_fetched_again(project, index):
    project.write({"test_a.py": "import mine\ndef test_a(): assert mine.RIGHT"})
    project.matrix("x86_64", py={"pytest": ".", "wheels": "mine==1"})
    index("mine", code="RIGHT = 1")
    assert project.run().code == 0
    wheel = index("mine", code="RIGHT = 0")
    assert project.run().code == 1
    project.matrix("x86_64", py={"pytest": ".", "wheels": wheel.name})
    for right in (1, 0):
        shutil.copy(index("mine", code=f"RIGHT = {right}"), project.folder)
        assert project.run().code == 1 - right


def test_what_a_test_does_to_an_installed_wheel_does_not_last(project, index):
    index("fragile", code="FRESH = True")
    test = "import fragile\ndef test_a():\n  assert fragile.FRESH\n  open(fragile.__file__, 'a').write('FRESH = False')"
    project.write({"test_a.py": test}).matrix("x86_64", py={"pytest": ".", "wheels": "fragile"})
    assert [project.run().code for _ in range(2)] == [0, 0]
