"""xrun's copy of CTest's rules gives what the real `ctest` gives, on seeded random projects and patterns."""

import os
import random
import re
import subprocess
from collections import Counter

import pytest

from ctest_projects import (
    CMAKES,
    RandomProject,
    build_and_run_ctest,
    literal,
    outcomes,
    path_with_cmake,
    random_pattern,
    random_text,
    run_ctest,
)
from support import need
from xrun.machines.base import Ending
from xrun.suites.listed import ctest

PASS = "PASS_REGULAR_EXPRESSION"
NOT_LISTED = re.compile("CONFIGURATIONS|CTEST_CUSTOM_TESTS_IGNORE")
"""CTest says nothing of these tests, and xrun says that they are skipped."""


def check_agreement(project, tmp_path, cmake, seed, target):
    project.env["PATH"] = path_with_cmake(cmake)
    project.write(RandomProject(seed, 120).files())
    theirs, ours = tmp_path / "theirs.txt", tmp_path / "ours.txt"
    in_container = target.get("backend") == "docker"  # which cannot write a journal here
    env = {"INHERITED": "given", "JOURNAL": "/dev/null" if in_container else str(ours)}
    matrix = {"targets": {"t": target}, "reference": "t", "profiles": "debug"}
    run = project.write({"matrix.yaml": matrix | {"suites": {"p": {"cmake": ".", "env": env}}}}).run()
    ctest_env = os.environ | project.env | env | {"JOURNAL": str(theirs)}
    _, expected = build_and_run_ctest(project.folder, tmp_path / "build", ctest_env)
    assert all(Counter(expected.values())[each] for each in ("passed", "failed", "skipped"))

    unlisted = {case["case"] for case in run.results["cases"] if NOT_LISTED.search(case["message"])}
    got = outcomes(run, "t/debug")
    assert {got.pop(name) for name in unlisted} == {"skipped"}, run
    assert got == expected, run
    cannot_list = any("CTEST_CUSTOM_PRE_TEST adds" in gap["message"] for gap in run.results["gaps"])
    assert cannot_list == ("ssh" in target)
    if in_container:
        return
    # The same tests started in the same order, with the same folder, environment and arguments.
    # After the post-test command, xrun runs the crashes again for their backtraces.
    started = theirs.read_text().splitlines()
    assert started[-1].startswith("post ") and ours.read_text().splitlines()[: len(started)] == started


@pytest.mark.parametrize("cmake", CMAKES)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_random_projects(project, tmp_path, cmake, seed):
    check_agreement(project, tmp_path, cmake, f"{cmake} {seed}", {"arch": "x86_64", "backend": "local"})


@pytest.mark.slow_on_docker
def test_a_random_project_on_another_architecture(project, tmp_path, backend):
    need("s390x-linux-gnu-gcc", "qemu-s390x-static")
    check_agreement(project, tmp_path, "system", "s390x", backend.target("s390x"))


@pytest.mark.parametrize("cmake", ["system", CMAKES[-1]])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_random_patterns(tmp_path, cmake, seed):
    count = 1000
    env, rng = os.environ | {"PATH": path_with_cmake(cmake)}, random.Random(seed)
    said = subprocess.run(["cmake", "--version"], env=env, capture_output=True, text=True, timeout=60).stdout
    settings = ctest.Settings(version=tuple(map(int, re.findall(r"\d+", said)[:2])))
    lines, verdicts, shown = [], {}, {}
    for name in map(str, range(count)):
        pattern = random_pattern(rng)
        text = (random_text(rng) + random_text(rng)).translate(str.maketrans("NRZ", "\n\r\0")).encode()
        (tmp_path / name).write_bytes(text)
        # A bracket argument loses a line break at its start, so it is given one to lose.
        written = literal("\n" + pattern)
        lines.append(f"add_test({name} cat {name})\nset_tests_properties({name} PROPERTIES {PASS} {written})")
        test = ctest.Test(name=name, command=[], properties={PASS: [pattern]}, settings=settings)
        verdicts[name], shown[name] = test.verdict(Ending(code=0), text)[0], (pattern, text)
    (tmp_path / "CTestTestfile.cmake").write_text("\n".join(lines))
    _, expected = run_ctest(tmp_path, env)
    assert min(Counter(expected.values())[each] for each in ("passed", "failed")) > count / 10
    assert not [(*shown[name], expected[name]) for name in verdicts if verdicts[name] != expected[name]]
