"""Part of `make lint`: only the packages in HOMES may ask how one platform or compiler differs from another.

import-linter checks the imports. This checks the texts and attributes, which need no import.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "runner/xrun"
HOMES = ("platforms", "toolchains", "backends")
RULES = {
    r"\bLD_[A-Z]": "take the loader's variables from platforms/loader.py",
    r"\bELF\b|\breadelf\b": "ask `platform.binaries`",
    r"^(gcc|g\+\+|clang|clang\+\+)$|gcc\|clang": "ask `toolchain.family` what the compiler can do",
    r"\b(apt-get|dpkg)\b": "ask `toolchains` for the tool",
    r"^(bookworm|trixie|forky)$": "take the release from platforms/releases.py",
    r"^\w*launcher\.prefix$": "ask the launcher, as with `is_direct` or `argv`",
    r"^\w*family\.name ==": "ask `toolchain.family` what the compiler can do",
}


def phrases_in(source: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the text of each string that is not a docstring, each `a.b`, and each `a.b ==`."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node not in docstrings:
            yield node.lineno, node.value if isinstance(node.value, str) else node.value.decode("latin-1")
        elif isinstance(node, ast.Attribute):
            yield node.lineno, ".".join(ast.unparse(node).split(".")[-2:])
        elif isinstance(node, ast.Compare):
            yield node.lineno, ".".join(ast.unparse(node.left).split(".")[-2:]) + " =="


def faults_in(source: str) -> list[tuple[int, str]]:
    return [
        (line, advice) for line, text in phrases_in(source) for rule, advice in RULES.items() if re.search(rule, text)
    ]


if __name__ == "__main__":
    outside = [path for path in sorted(PACKAGE.rglob("*.py")) if path.relative_to(PACKAGE).parts[0] not in HOMES]
    faults = [f"{path}:{line}: {advice}" for path in outside for line, advice in faults_in(path.read_text())]
    sys.exit("\n".join(faults) or None)
