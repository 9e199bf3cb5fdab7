"""Gaps and warnings as a user meets them: what raises one, where it shows, and what silences it."""

import re

import junitparser
import pytest

import xrun
from support import ROOT, command_suite
from xrun.warning_kinds import ADVICE, WarningKind

FILES = {
    "main.c": '#include <stdio.h>\nint main(void) { puts("1.5"); }',
    "k/api.h": "int f(int x), plain(int x), g(unsigned char x);",
    "k/api.c": "int f(int x) { return x; } int plain(int x) { return x; } int g(unsigned char x) { return x; }",
    "k/api.py": """
        import numpy as np
        from xrun import Case, Sweep, kernel
        described = dict(sources="api.c", header="api.h", returns=np.int32)

        @kernel(**described)
        def f(rng):
            yield Case("1", {"x": 1}, expect={"return": 1})
    """,
}
MATRIX = {"targets": "x86_64", "suites": {"tool": command_suite()}}


@pytest.fixture
def run_with(project):
    def run(keys, *options):
        return project.write(FILES | {"matrix.yaml": MATRIX | keys}).run(*options)

    return run


def add_kernel(project, text):
    project.write(FILES)
    with (project.folder / "k/api.py").open("a") as file:
        file.write(text)


def test_every_kind_is_in_the_manual():
    gaps, advice = (
        {
            kind
            for cell in re.findall(r"(?m)^\| (`[a-z-]+`(?:, `[a-z-]+`)*) \|", part)
            for kind in re.findall("[a-z-]+", cell)
        }
        for part in (ROOT / "docs/warnings.md").read_text().split("## Warnings")
    )
    assert gaps == set(WarningKind) - ADVICE and advice >= ADVICE - {WarningKind.STORED_SECRET}


@pytest.mark.parametrize(
    ("keys", "options", "kind", "words"),
    [
        ({"exclude": {"suite": None, "target": []}}, [], "blank-key", "`suite` is blank on line"),
        ({}, ["-k", "run", "-k", "rnu"], "unmatched-glob", "-k 'rnu' matches no case"),
        ({"suites": {"t": command_suite(files=["main.c", "*.hh"])}}, [], "unmatched-glob", "'*.hh' under `files`"),
        (
            {"suites": {"a": command_suite(), "b": command_suite(run={"other": "./program"})}},
            ["-s", "a,b", "-k", "run"],
            "unmatched-glob",
            "-s 'b' selects nothing",
        ),
        (
            {
                "suites": {"a": command_suite(), "b": command_suite()},
                "exclude": [{"suite": "b", "profile": name} for name in ("debug", "release")],
            },
            [],
            "nothing-compared",
            "leave the suite b no cell",
        ),
    ],
)
def test_it_is_a_gap_until_it_is_allowed(run_with, keys, options, kind, words):
    run = run_with(keys, *options)
    assert run.code == 3 and re.search(rf"(?m)^Gap \({kind}\): .*{re.escape(words)}", run.stdout), run
    run = run_with(keys | {"allow": kind}, *options, "--strict")
    assert run.code == 0 and not run.remarks, run


def test_a_blank_key_is_named_with_its_line(project):
    project.write(FILES).write(
        {
            "matrix.yaml": """
                targets: x86_64
                suites:
                  t: {build: $CC main.c -o program, run: ./program, overrides: {target: , env: {A: }}}
                known:
                  - case:
                    tolerance: {ulp: }
                    reason: later
            """
        }
    )
    found = re.findall(r"Gap \(blank-key\): `(\w+)` is blank on line (\d)", project.run().stdout)
    assert found == [("case", "5"), ("ulp", "6"), ("target", "3")]


def test_a_warning_is_in_every_report_and_strict_makes_it_exit_3(run_with, project):
    keys = {"known": {"case": "gone", "reason": "long ago"}}
    for options, code, errors in (([], 0, 0), (["--strict"], 3, 1)):
        run = run_with(keys, *options)
        (line,) = run.remarks
        assert run.code == code and line.startswith("Warning: the known entry") and f"\n{line}\n" in run.stdout
        assert f">{line}</p>" in (run.folder / "report.html").read_text()
        assert f"\n{line}\n" in (run.folder / "junit.xml").read_text()
        assert re.search("(?m)^Warning: .*long ago", (run.folder / "summary.md").read_text())
        assert junitparser.JUnitXml.fromfile(str(run.folder / "junit.xml")).errors == errors
    results = xrun.run(project.folder / "matrix.yaml", strict=True)
    assert (results.ok, results.exit_status, results.warnings) == (False, 3, [line])


def test_a_filter_alone_is_no_warning(run_with):
    keys = {"strict": True, "suites": {"a": command_suite(), "b": command_suite(optional="run")}}
    run = run_with(keys | {"known": {"suite": "b", "reason": "not run here"}}, "-s", "a", "-p", "release")
    assert run.code == 0 and "Passed (filtered): " in run.stdout, run


def test_merge_keeps_the_gaps_of_its_shards_and_adds_its_own(project, tmp_path):
    suites = {"a": command_suite(files=["main.c", "*.hh"]), "b": command_suite()}
    project.write(FILES | {"matrix.yaml": MATRIX | {"suites": suites}})
    options = ("-k", "run", "-k", "rnu")
    shards = [project.run(*options, "--shard", f"{n}/2", out=tmp_path / str(n)).folder for n in (1, 2)]
    merged = project.xrun("merge", *shards, "--out", project.out)
    due = project.run(*options, out=tmp_path / "whole").remarks
    assert merged.code == 3 and merged.remarks == due and len(due) == 2


def test_a_kernel_that_has_only_a_sweep(project):
    add_kernel(project, '@kernel(**described)\ndef g(rng):\n    yield Sweep("all", "x", {"x": np.uint8(0)})\n')
    project.matrix("x86_64", ["debug", "release"], k={"kernels": "k"})
    run = project.run()
    assert run.code == 3 and "Gap (only-a-sweep): k: g did not run" in run.stdout, run
    assert project.run("--strict", "-k", "f").code == project.run("--strict", "--exhaustive").code == 0
    run = project.run("-k", "g")
    assert run.code == 2 and "--exhaustive" in run.stderr


def test_a_kernel_of_which_only_the_reference_function_ran(project):
    add_kernel(
        project,
        '@kernel(**described, function="f", reference="plain", archs="s390x")\n'
        'def vector(rng):\n    yield Case("1", {"x": 1}, expect={"return": 1})\n',
    )
    run = project.matrix("x86_64", ["debug", "release"], k={"kernels": "k"}).run()
    assert run.code == 3 and "vector: nothing was compared in any cell" in run.stdout, run


def test_an_expected_path_of_a_kernel_that_is_skipped_there(project):
    add_kernel(
        project,
        '@kernel(**described, function="f", path="taken", archs="s390x")\n'
        'def vector(rng):\n    yield Case("1", {"x": 1}, expect={"return": 1})\n',
    )
    run = project.matrix({"x86_64": {"expect": {"paths": {"vec*": "avx2"}}}}, k={"kernels": "k"}).run()
    assert run.code == 3 and "the target x86_64 expects a path for 'vec*', but no such" in run.stdout, run
