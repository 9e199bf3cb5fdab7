"""Shared code never asks for a suite's kind or a cell's backend by name. import-linter checks the imports."""

import ast
import runpy

import pytest

from support import ROOT
from xrun.matrix.target_keys import BACKENDS
from xrun.suites.kinds import SUITE_KINDS

PACKAGE = ROOT / "runner/xrun"


def comparisons(source, attribute, names):
    """The lines that compare something called `attribute` with one of the names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare | ast.Match):
            parts = list(ast.walk(node))
            asked = any(attribute in (getattr(part, "attr", ""), getattr(part, "id", "")) for part in parts)
            if asked and any(isinstance(part, ast.Constant) and part.value in names for part in parts):
                yield node.lineno


@pytest.mark.parametrize(
    ("attribute", "names", "homes"), [("kind", SUITE_KINDS, ["suites"]), ("backend", BACKENDS, ["backends", "matrix"])]
)
def test_nothing_else_asks(attribute, names, homes):
    assert list(comparisons(f"x = 1\nif cell.{attribute} in {tuple(names)}: pass", attribute, names)) == [2]
    outside = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in homes]
    asking = [f"{path}:{line}" for path in outside for line in comparisons(path.read_text(), attribute, names)]
    assert len(outside) > 100 and not asking


@pytest.mark.parametrize(
    "code",
    [
        'env["LD_PRELOAD"] = path',
        'head.startswith(b"\\x7fELF")',
        '"clang" in facts.compiler',
        "toolchain.family.name == name",
        'run(["dpkg", "-s", name])',
        'release = "bookworm"',
        "bool(setup.build_launcher.prefix)",
    ],
)
def test_the_linter_finds_a_question_about_the_platform(code):
    faults_in = runpy.run_path(ROOT / ".ci/boundaries.py")["faults_in"]
    assert [line for line, _ in faults_in(f'"""LD_PRELOAD may be named here."""\n{code}')] == [2]
