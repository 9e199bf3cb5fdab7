"""The names of cases. They are pytest's ids, made the same on every machine and in every process."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

import pytest

from .startup import FOLDERS, ROOT

_START = os.getcwd()
_SOURCE = os.path.realpath(f"{ROOT}/source")
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}")


@lru_cache(maxsize=None)  # noqa: UP033
def name_of_path(path: Path) -> str:
    """The path from the suite's folder, or for an installed file from the folder in which it is installed."""
    return os.path.relpath(path, next((each for each in FOLDERS if str(path).startswith(f"{each}/")), _START))


def name_of(node: pytest.Item | pytest.Collector) -> str:
    _, separator, inner = node.nodeid.partition("::")
    inner = _ADDRESS.sub("...", inner).replace(f"{_SOURCE}/", "")
    for folder in FOLDERS:
        inner = inner.replace(f"{folder}/", "")
    return name_of_path(node.path) + separator + inner


def by_name(items: list[pytest.Item]) -> dict[str, pytest.Item]:
    named, seen = {}, Counter[str]()
    for item in items:
        seen[name := name_of(item)] += 1
        named[name if seen[name] == 1 else f"{name}#{seen[name]}"] = item
    return named
